"""A model of a job's agents and of YARN, which drives the coordinator through random orders of events."""

import random
from collections import Counter
from types import SimpleNamespace

from submarine_py.common.protocol import EndRule, Reason, TaskState, role_of
from submarine_py.common.protocol.activity import Use, WasteLimits
from submarine_py.master.coordination import messages
from submarine_py.master.coordination.coordinator import Step
from submarine_py.master.coordination.gang import Gang

LEASE = 25
PROBLEMS = [(Reason.OUTPUTS_NOT_SAVED, "No room."), *[(Reason.TASK_TERMINATED, "SIGTERM.")] * 2]


def plan_of(rules, **fields):
    roles = [SimpleNamespace(name=f"r{number}", end_rule=rule) for number, rule in enumerate(rules)]
    limits = dict(start_timeout=100, finish_grace=5, stop_grace=5, heartbeat_timeout=LEASE - 5, last_copy_timeout=50)
    limits |= dict(retries=0, run_timeout=None, min_workers=None, resize_interval=10, preemption_grace=3)
    limits |= dict(limits=WasteLimits(), run_id="run", resume=False, pool=None)
    plan = SimpleNamespace(job="j", roles=roles, chief="r0-0", **limits | fields)
    plan.may_restart = bool(plan.retries or plan.min_workers)
    return plan


class Agent:
    """The agent in one container. It is absent, idle, running, exited, done or gone."""

    def __init__(self, number):
        self.container, self.state = f"container-{number}", "absent"
        self.is_told_to_stop = self.is_released = self.is_dismissed = self.has_ended = self.is_fetching = False


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.trouble = chance.choice([0, 0.03, 0.1, 0.3])
        self.has_master, is_elastic = bool(seed % 3), seed % 3 == 2
        self.has_data = seed % 4 == 3
        rules = [chance.choice(["awaited", "trailing"]), *chance.choices(list(EndRule), k=chance.randrange(4))]
        rules = ["awaited", "awaited", *["sidecar"] * chance.randrange(2)] if is_elastic else rules
        self.role_rules = {f"r{number}": rule for number, rule in enumerate(rules)}
        self.tasks = [f"{role}-{index}" for role in self.role_rules for index in range(chance.randint(1, 3))]
        self.plan = plan_of(
            rules,
            finish_grace=chance.choice([0, 5]),
            retries=chance.randrange(3),
            run_timeout=chance.choice([None, 200]),
            min_workers=chance.randint(1, 2) if is_elastic else None,
        )
        if seed % 5 == 4:
            self.plan.limits = WasteLimits(stall_notice=2, stall_timeout=4, partial_hold=3, queue_timeout=300)
        self.now, self.attempt, self.containers, self.stored, self.masters = 1, 0, 0, None, 1
        self.starts, self.members, self.failed, self.succeeded = Counter(), set(), set(), set()
        # How many restarts the cluster or the user has caused, and until when each lost command may run.
        self.excuses, self.lost_until = 0, {}
        self.start_coordinator()

    def start_coordinator(self):
        self.agents = {} if self.has_master else {task: self.new_agent() for task in self.tasks}
        self.storing, self.outcome_is_stored, self.owes_stacks = None, False, False
        now = messages.Time(self.now, self.now)
        self.coordinator = Gang(self.plan, self.tasks, now, self.has_master, seconds_to_start=100)

    def new_agent(self):
        self.containers += 1
        return Agent(self.containers)

    def rule(self, task):
        return "awaited" if task == "r0-0" else self.role_rules[role_of(task)]

    def send(self, event):
        for action in self.coordinator.handle(event, messages.Time(self.now, self.now)):
            if isinstance(action, messages.StoreOutcome | messages.StoreStart):
                self.storing, self.outcome_is_stored = type(action), False
            elif isinstance(action, messages.Dismiss):
                self.dismiss(action.task, self.agents[action.task])
            elif isinstance(action, messages.StoreStacks):
                self.owes_stacks = True
            elif not isinstance(action, messages.HurrySnapshot):
                self.tell(action)

    def dismiss(self, task, agent):
        """Closes the agent's link, after which it stops its command by itself."""
        agent.is_dismissed = True
        if agent.state in ("running", "exited") and self.rule(task) != "sidecar" and not agent.has_ended:
            self.lost_until[agent] = self.now + LEASE

    def tell(self, action):
        agents = [self.agents[task] for task in action.tasks]
        assert all(agent.state not in ("absent", "gone") for agent in agents), "it has no connection"
        if isinstance(action, messages.Start):
            self.start(action)
        elif isinstance(action, messages.Stop):
            assert self.outcome_is_stored, "the outcome is stored before anyone is signalled"
        for agent in agents:
            agent.is_told_to_stop = isinstance(action, messages.Stop)
            agent.is_released |= isinstance(action, messages.Release)

    def start(self, action):
        number, gang = action.attempt.number, {task for task in action.tasks if self.rule(task) != "sidecar"}
        if gang:
            assert number > self.attempt
            linked = {task: agent for task, agent in self.agents.items() if not agent.is_dismissed}
            running = [
                task for task, agent in linked.items() if agent.state in ("running", "exited") and not agent.has_ended
            ]
            assert all(self.rule(task) == "sidecar" for task in running), "the last attempt has not ended"
            assert all(until <= self.now for until in self.lost_until.values()), "a lost command may be running"
            least = self.plan.min_workers or sum(self.rule(task) != "sidecar" for task in self.tasks)
            assert sum(map(len, action.cluster.values())) == len(gang) >= least
            self.attempt, self.members, self.failed, self.succeeded = number, gang, set(), set()
        for task in action.tasks:
            assert self.agents[task].state in ("idle", "done") and not self.agents[task].is_released
            assert not self.agents[task].is_fetching
            self.starts[task, number] += 1
            self.agents[task].state = "running"

    def unlucky(self):
        return self.chance.random() < self.trouble

    def act(self, task):
        """Takes the next step of the task's agent or container, if it has one."""
        agent, problem = self.agents[task], self.chance.choice(PROBLEMS) if self.unlucky() else None
        state = agent.state
        if self.has_master and not agent.has_ended and (state == "gone" or (problem and self.unlucky())):
            self.end_container(task, agent)
        elif state == "absent" and (agent.is_dismissed or not self.coordinator.admits(task, agent.container)):
            agent.state = "gone"
        elif state == "absent":
            agent.state = "idle"
            agent.is_fetching = self.has_data and not problem and self.rule(task) != "sidecar"
            address = TaskState(ip="ip", node="node", container=agent.container)
            self.send(messages.Joined(task, address, 100, problem, agent.is_fetching))
        elif state != "gone" and (agent.is_released or agent.is_dismissed or agent.has_ended or self.unlucky()):
            self.disconnect(task, agent)
        elif state in ("running", "idle", "done") and problem:
            self.fail_if(state == "running", task)
            self.excuses += bool(self.plan.min_workers)
            agent.is_told_to_stop = True
            self.send(messages.Failed(task, problem))
        elif state == "idle" and agent.is_fetching:
            agent.is_fetching = self.chance.random() < 0.5
            self.send(messages.Fetching(task, 1, 2) if agent.is_fetching else messages.Fetched(task))
        elif state == "running" and self.plan.limits.stall_notice and self.chance.random() < 0.8:
            self.send(messages.Reported(task, Use(1, 1, 1), silent_seconds=1000))
            if self.owes_stacks:
                self.owes_stacks = False
                self.send(messages.StacksStored())
        elif state == "running" and (agent.is_told_to_stop or self.wants_to_exit(task)):
            code = self.chance.choice([0, 0, 0, 0, 1] if self.trouble else [0] * 5)
            self.fail_if(code or agent.is_told_to_stop, task)
            self.succeeded.add(task)
            agent.state = "exited"
            self.send(messages.Exited(task, code, agent.is_told_to_stop))
        elif state == "exited":
            self.fail_if(problem, task)
            # A SIGTERM during the last copy is the loss of a container, which an elastic job gets over for free.
            self.excuses += bool(self.plan.min_workers and problem and problem[0] == Reason.TASK_TERMINATED)
            agent.state = "done"
            self.send(messages.Done(task, problem))

    def wants_to_exit(self, task):
        return (self.rule(task) == "awaited" and self.chance.random() < 0.4) or self.unlucky()

    def disconnect(self, task, agent):
        was_silent = self.unlucky() and not agent.has_ended
        self.fail_if(agent.state in ("running", "exited"), task)
        self.excuses += bool(self.plan.min_workers) and not agent.is_released
        if was_silent and agent.state == "running" and self.rule(task) != "sidecar" and not agent.is_dismissed:
            self.lost_until[agent] = self.now + LEASE
        if not was_silent:
            self.lost_until.pop(agent, None)
        agent.state = "gone"
        self.send(messages.Disconnected(task, "it closed", was_silent))

    def end_container(self, task, agent):
        causes = [Reason.OVER_MEMORY, Reason.PREEMPTED, Reason.NODE_LOST]
        cause = self.chance.choice(causes) if self.unlucky() else None
        is_seen_by_node = cause in (None, Reason.OVER_MEMORY)
        self.excuses += cause == Reason.PREEMPTED or bool(cause and self.plan.min_workers)
        if is_seen_by_node:
            self.lost_until.pop(agent, None)
        agent.has_ended, agent.state = True, "gone" if agent.state == "absent" else agent.state
        problem = cause or self.chance.choice([Reason.LAUNCH_FAILED, Reason.TASK_LOST]), "It ended."
        self.send(messages.ContainerEnded(task, problem, bool(cause), is_seen_by_node))

    def fail_if(self, condition, task):
        if condition and self.coordinator.step != Step.ENDED:
            self.failed.add(task)

    def grant(self):
        task = self.chance.choice(self.coordinator.wanted)
        old = self.agents.get(task)
        assert not old or (old.state == "gone" and old.has_ended), "it still has a container"
        self.agents[task] = self.new_agent()
        self.send(messages.Granted(task, "node", self.agents[task].container))

    def store(self):
        kind, self.storing, self.stored = self.storing, None, self.coordinator.state()
        self.outcome_is_stored = kind is messages.StoreOutcome
        self.send(messages.OutcomeStored() if self.outcome_is_stored else messages.StartStored(True))

    def disturb(self, task):
        kind = self.chance.choice(["stop", "preempt", "preempt", "scale", "scale", "master", "master"])
        if kind == "stop":
            self.send(messages.StopRequested("Stopped.", self.chance.choice([None, 0])))
        elif kind == "preempt" and self.has_master and task and not self.agents[task].has_ended:
            self.excuses += 1
            self.send(messages.PreemptionAnnounced([task]))
        elif kind == "scale":
            self.excuses += bool(self.plan.min_workers)
            self.send(messages.Scaled(self.chance.randint(1, 6)))
        elif kind == "master" and self.has_master and self.plan.retries and self.masters < 4:
            running = [a for task, a in self.agents.items() if a.state == "running" and self.rule(task) != "sidecar"]
            self.lost_until |= dict.fromkeys(running, self.now + LEASE)
            self.masters += 1
            self.start_coordinator()
            self.send(messages.TookOver(self.stored) if self.stored else messages.TimePassed())

    def step(self, agents_are_frozen):
        choice, deadline = self.chance.random(), self.coordinator.deadline
        task = self.chance.choice([*self.agents] or [None])
        if self.storing and choice < 0.3:
            self.store()
        elif choice < 0.4:
            self.now = max(deadline, self.now) if deadline and (agents_are_frozen or self.unlucky()) else self.now + 1
            if deadline is not None and self.now >= deadline:
                self.send(messages.TimePassed())
        elif choice < 0.45 and self.unlucky():
            self.disturb(task)
        elif choice < 0.5 and task and (self.has_master or self.agents[task].state != "absent"):
            self.send(messages.Joined(task, TaskState(container="again"), 100))
        elif choice < 0.6 and self.has_master and self.coordinator.wanted:
            self.grant()
        elif task and not agents_are_frozen:
            self.act(task)

    def play(self):
        freezes = self.chance.random() < 0.2
        for _ in range(20000):
            # Agents that hang while they still send heartbeats must not hold up an end that was decided.
            self.step(agents_are_frozen=freezes and self.coordinator.is_ending)
            if self.coordinator.step == Step.ENDED:
                return self.coordinator.state()
        states = {task: agent.state for task, agent in self.agents.items()}
        raise AssertionError(f"It never ended: {self.coordinator.step}, with {states}")

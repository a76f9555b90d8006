"""The coordinator, driven through random orders of events by a model of the agents."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from submarine_py.agent.coordination import messages
from submarine_py.agent.coordination.coordinator import Coordinator, Step
from submarine_py.agent.protocol import EndRule, Reason, TaskState, role_of

PROBLEMS = [(Reason.OUTPUTS_NOT_SAVED, "No room."), (Reason.TASK_TERMINATED, "SIGTERM.")]


class World:
    """Each agent is absent, idle, running, exited, done or gone."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.trouble = chance.choice([0, 0.03, 0.3])
        rules = [chance.choice(["awaited", "trailing"]), *chance.choices(list(EndRule), k=chance.randrange(4))]
        roles = [SimpleNamespace(name=f"r{number}", end_rule=rule) for number, rule in enumerate(rules)]
        limits = dict(start_timeout=100, finish_grace=chance.choice([0, 5]), stop_grace=5, last_copy_timeout=50)
        self.plan = SimpleNamespace(
            roles=roles, chief="r0-0", retries=chance.randrange(3), run_timeout=chance.choice([None, 200]), **limits
        )
        self.rules = {f"{role.name}-{i}": role.end_rule for role in roles for i in range(chance.randint(1, 3))}
        self.rules["r0-0"] = "awaited"
        self.agents = dict.fromkeys(self.rules, "absent")
        self.now, self.attempt, self.is_storing, self.stored = 0, 0, False, 0
        self.starts, self.told_to_stop, self.released = Counter(), set(), set()
        self.failed, self.succeeded = set(), set()
        # With a master, each container is granted before its agent comes, and ends after it has gone.
        self.has_master, self.granted, self.ended = bool(seed % 2), set(), set()
        tasks = dict.fromkeys(self.rules, TaskState())
        self.coordinator = Coordinator(self.plan, tasks, messages.Time(0, 0), None if self.has_master else 100)

    def send(self, event):
        for action in self.coordinator.handle(event, messages.Time(self.now, self.now)):
            if isinstance(action, messages.StoreOutcome):
                assert self.coordinator.state().outcome and not self.is_storing
                self.is_storing = True
                continue
            assert all(self.agents[task] not in ("absent", "gone") for task in action.tasks), "it has no connection"
            if isinstance(action, messages.Start):
                self.start(action)
            elif isinstance(action, messages.Stop):
                assert self.stored and not self.is_storing, "the outcome is stored before anyone is signalled"
                self.told_to_stop.update(action.tasks)
            else:
                self.released.update(action.tasks)

    def start(self, action):
        gang = [task for task, rule in self.rules.items() if rule != "sidecar"]
        if action.attempt > self.attempt:
            assert {self.agents[task] for task in gang} == {"done" if self.attempt else "idle"}
            assert set(gang) <= set(action.tasks) - self.released
            self.attempt, self.failed, self.succeeded, self.told_to_stop = action.attempt, set(), set(), set()
        assert sum(map(len, action.cluster.values())) == len(gang) and role_of(gang[0]) in action.cluster
        for task in action.tasks:
            self.starts[task, action.attempt] += 1
            self.agents[task] = "running" if self.agents[task] in ("idle", "done") else self.agents[task]

    def unlucky(self):
        return self.chance.random() < self.trouble

    def act(self, task):
        """The agent's next step, if it has one."""
        state, problem = self.agents[task], self.chance.choice(PROBLEMS) if self.unlucky() else None
        if self.has_master and task not in self.granted:
            self.granted.add(task)
            self.send(messages.Granted(task, "node", task))
        elif self.has_master and task not in self.ended and (state == "gone" or (state == "absent" and problem)):
            self.fail_if(state == "absent", task)
            self.agents[task] = "gone"
            self.ended.add(task)
            is_explained = self.unlucky()
            reason = Reason.OVER_MEMORY if is_explained else Reason.LAUNCH_FAILED
            self.send(messages.ContainerEnded(task, (reason, "It ended."), is_explained))
        elif state == "absent":
            if self.coordinator.admits(task, task):
                self.agents[task] = "exited" if problem else "idle"
            self.fail_if(problem, task)
            self.send(messages.Joined(task, TaskState(ip="ip", port=1, container=task), 100, problem))
        elif state != "gone" and (task in self.released or self.unlucky()):
            self.fail_if(state != "done", task)
            self.agents[task] = "gone"
            self.send(messages.Disconnected(task, "it closed"))
        elif state == "running" and problem:
            self.fail_if(True, task)
            self.told_to_stop.add(task)
            self.send(messages.Failed(task, problem))
        elif state == "running" and (task in self.told_to_stop or self.rules[task] == "awaited" or self.unlucky()):
            stopped, code = task in self.told_to_stop, self.chance.choice([0, 0, 0, 0, 1]) * bool(self.trouble)
            self.fail_if(code or stopped, task)
            self.succeeded.add(task)
            self.agents[task] = "exited"
            self.send(messages.Exited(task, code, stopped))
        elif state == "exited" or (state == "idle" and task in self.told_to_stop):
            self.fail_if(problem, task)
            self.agents[task] = "done"
            self.send(messages.Done(task, problem))

    def fail_if(self, condition, task):
        if condition and self.coordinator.step != Step.ENDED:
            self.failed.add(task)

    def step(self, agents_are_frozen):
        choice, deadline = self.chance.random(), self.coordinator.deadline
        task = self.chance.choice(list(self.agents))
        if self.is_storing and choice < 0.3:
            self.is_storing, self.stored = False, self.stored + 1
            self.send(messages.OutcomeStored())
        elif choice < 0.4:
            self.now = deadline if deadline and (agents_are_frozen or self.unlucky()) else self.now + 1
            if deadline is not None and self.now >= deadline:
                self.send(messages.TimePassed())
        elif choice < 0.42 and self.unlucky():
            self.send(messages.StopRequested("Stopped.", self.chance.choice([None, 0])))
        elif choice < 0.5 and (self.has_master or self.agents[task] != "absent"):
            self.send(messages.Joined(task, TaskState(container="again"), 100))
        elif not agents_are_frozen:
            self.act(task)

    def play(self):
        freezes = self.chance.random() < 0.2
        for _ in range(5000):
            # Agents that hang while they still send heartbeats must not hold up an end that was decided.
            self.step(agents_are_frozen=freezes and bool(self.coordinator.state().outcome))
            if self.coordinator.step == Step.ENDED:
                return self.coordinator.state()
        raise AssertionError(f"It never ended: {self.coordinator.step}, with {self.agents}")


def check(seed):
    world = World(seed)
    state = world.play()
    assert state.outcome and state.ended is not None and not state.will_retry
    assert set(world.starts.values()) <= {1} and world.attempt <= world.plan.retries + 1
    assert all([each.id for each in task.containers] in ([], [name]) for name, task in state.tasks.items())
    if state.outcome.reason == Reason.COMPLETED:
        awaited = {task for task, rule in world.rules.items() if rule == "awaited"}
        assert awaited <= world.succeeded - world.failed
    return state.outcome.reason, state.attempt


def test_it_always_ends_starts_no_command_twice_and_reports_no_false_success():
    endings = Counter(map(check, range(2000)))
    reasons = (
        "completed",
        "task_failed",
        "task_lost",
        "outputs_not_saved",
        "stopped",
        "start_deadline",
        "run_deadline",
        "launch_failed",
        "over_memory",
    )
    assert {*((reason, 1) for reason in reasons), ("completed", 2), ("task_failed", 3)} <= endings.keys()


@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("_take_problem", lambda *_: None),
        ("admits", lambda *_: True),
        ("_is_due", lambda *_: False),
    ],
)
def test_the_model_catches_a_broken_rule(monkeypatch, method, broken):
    monkeypatch.setattr(Coordinator, method, broken)
    with pytest.raises(AssertionError):
        for seed in range(2000):
            check(seed)

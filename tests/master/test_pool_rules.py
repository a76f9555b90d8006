"""A model of the agents and of YARN drives a pool through random orders of events."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from submarine_py.common.protocol import Reason, TaskState
from submarine_py.common.protocol.formats import PoolPlan
from submarine_py.master.coordination import messages
from submarine_py.master.coordination.coordinator import Step
from submarine_py.master.coordination.pool import Pool
from tests.support.gang_model import plan_of


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.trouble, self.total = chance.choice([0, 0.05, 0.2]), chance.randint(1, 12)
        self.size, is_sweep = chance.randint(1, 4), bool(seed % 4)
        how = {"pool": PoolPlan(is_sweep and chance.random() < 0.2), "is_sweep": is_sweep, "is_executor": not is_sweep}
        self.plan = plan_of(["awaited", "sidecar"], retries=chance.randrange(3), **how)
        self.plan.roles[0].replicas = self.size
        names = [f"r0-{index}" for index in range(self.size)] + ["r1-0"] * chance.randrange(2)
        self.now, self.agents, self.is_storing = 0.0, {}, False
        self.starts, self.free_starts, self.succeeded, self.results = Counter(), Counter(), set(), {}
        self.tasks, self.stored_state, self.stored_results, self.stored_starts = names, None, {}, Counter()
        self.pool, self.masters = Pool(self.plan, names, messages.Time(0, 0)), 1
        first = [messages.Listed(None), *[messages.Called()] * self.total, messages.Closed()]
        for event in [messages.Listed(self.total)] if is_sweep else first:
            self.tell(event)

    def tell(self, event):
        for action in self.pool.handle(event, messages.Time(self.now, self.now)):
            if isinstance(action, messages.Assign):
                agent, number = self.agents[action.trial.starts[-1].task], action.trial.number
                assert agent.state == "working" and not agent.trial and not agent.is_stopped
                assert number not in self.results and all(other.trial != number for other in self.agents.values())
                agent.trial = number
                self.starts[number] += 1
            elif isinstance(action, messages.Accept):
                assert self.results.setdefault(action.trial.number, action.trial) is action.trial
                assert (action.trial.reason == Reason.COMPLETED) == (action.trial.number in self.succeeded)
            elif isinstance(action, messages.StoreOutcome):
                self.is_storing = True
            elif isinstance(action, messages.Dismiss):
                self.agents[action.task].is_dismissed = True
            elif not isinstance(action, messages.HurrySnapshot):
                for agent in map(self.agents.get, action.tasks):
                    assert agent.state in ("joined", "working", "done"), "it has no link"
                    agent.state = "working" if isinstance(action, messages.Start) else agent.state
                    agent.is_stopped |= isinstance(action, messages.Stop)
                    agent.is_released |= isinstance(action, messages.Release)

    def step(self):
        chance = self.chance
        self.now += chance.random() / 10
        if self.is_storing and chance.random() < 0.5:
            self.is_storing = False
            self.store()
            self.tell(messages.OutcomeStored())
        elif self.plan.is_sweep and self.plan.retries and self.masters < 4 and chance.random() < self.trouble / 10:
            self.change_master()
        elif self.trouble and chance.random() < 0.1:
            self.store()
        elif self.pool.wanted and chance.random() < 0.3:
            name = chance.choice(self.pool.wanted)
            assert name not in self.agents, "a task has one container at a time"
            flags = dict.fromkeys(("is_stopped", "is_released", "is_dismissed", "has_ended"), False)
            self.agents[name] = SimpleNamespace(state="absent", trial=None, **flags)
            self.tell(messages.Granted(name, "node"))
        elif chance.random() < self.trouble / 10:
            self.tell(chance.choice([*map(messages.Scaled, (1, 3, 5)), messages.StopRequested("Stopped.")]))
        elif self.agents:
            self.move(*chance.choice(sorted(self.agents.items())))

    def store(self):
        self.stored_state, self.stored_results = self.pool.state(), dict(self.results)
        self.stored_starts = self.starts.copy()

    def change_master(self):
        """Starts a master that knows only what was stored. Results are stored first, so they may be the newer."""
        if self.chance.random() < 0.5:
            self.stored_results = dict(self.results)
            self.stored_starts |= Counter({number: self.starts[number] for number in self.results})
        self.results, self.starts = dict(self.stored_results), self.stored_starts.copy()
        self.succeeded &= {number for number, each in self.results.items() if each.reason == Reason.COMPLETED}
        self.agents, self.is_storing, self.masters = {}, False, self.masters + 1
        self.pool = Pool(self.plan, self.tasks, messages.Time(self.now, self.now))
        if self.stored_state:
            self.tell(messages.TookOver(self.stored_state))
        self.tell(messages.Listed(self.total, list(self.results.values()), f".m{self.masters}"))

    def move(self, name, agent):
        is_unlucky = self.chance.random() < self.trouble
        if agent.state == "gone":
            del self.agents[name]
            if not agent.has_ended:
                self.tell(messages.ContainerEnded(name, (self.chance.choice(FAULTS), "Ended."), is_unlucky))
        elif is_unlucky and self.chance.random() < 0.2:
            self.free_starts[agent.trial] += 1
            self.tell(messages.PreemptionAnnounced([name]))
        elif is_unlucky and not agent.has_ended and self.chance.random() < 0.2 and agent.state != "absent":
            agent.has_ended = True
            self.tell(messages.ContainerEnded(name, (Reason.NODE_LOST, "Lost."), True, False))
        elif agent.is_dismissed or agent.is_released or (is_unlucky and self.chance.random() < 0.5):
            had_link, agent.state, agent.trial = agent.state != "absent", "gone", None
            if had_link:
                if agent.has_ended:
                    del self.agents[name]
                self.tell(messages.Disconnected(name, "it closed"))
        elif agent.state == "absent":
            agent.state = "joined" if self.pool.admits(name, None) else "gone"
            self.tell(messages.Joined(name, TaskState(ip="ip", node="node"), 1))
        elif agent.trial:
            number, agent.trial = agent.trial, None
            code, stopped = int(is_unlucky), agent.is_stopped and self.chance.random() < 0.5
            self.succeeded |= set() if code or stopped else {number}
            self.tell(messages.TrialEnded(name, code, stopped))
        elif agent.state == "working" and agent.is_stopped:
            agent.state = "done"
            self.tell(messages.Done(name))


FAULTS = [Reason.TASK_LOST, Reason.OVER_MEMORY, Reason.LAUNCH_FAILED]


def check(seed):
    """Plays one history and checks its end. The fault campaign runs this too, with many more seeds."""
    world = World(seed)
    for _ in range(20000):
        if world.pool.step == Step.ENDED:
            break
        world.step()
    state, retries = world.pool.state(), world.plan.retries
    assert state.ended, seed
    assert world.results.keys() == world.starts.keys(), seed
    assert {number for number, each in world.results.items() if each.reason == "completed"} == world.succeeded, seed
    free_starts = world.free_starts if retries else Counter()
    assert all(count <= 1 + retries + free_starts[n] for n, count in world.starts.items()), seed
    assert not [agent for agent in world.agents.values() if agent.state == "working" and not agent.is_stopped], seed
    if world.plan.is_sweep and state.outcome.reason == Reason.COMPLETED:
        assert len(world.succeeded) == world.total == state.trials.succeeded, seed
    assert world.trouble or (state.outcome.reason, sum(world.starts.values())) == ("completed", world.total), seed
    return state


@pytest.mark.parametrize("first_seed", [0, 500])
def test_each_trial_has_one_true_result_whatever_happens(first_seed):
    reasons = {check(seed).outcome.reason for seed in range(first_seed, first_seed + 500)}
    assert {"completed", "task_failed", "task_lost", "stopped", "launch_failed"} <= reasons

"""The coordinator's rules: under random orders of events, and in the cases that cost a retry or none."""

from collections import Counter

import pytest

from submarine_py.common.protocol import Reason, TaskState
from submarine_py.master.coordination import containers, messages
from submarine_py.master.coordination.containers import Containers
from submarine_py.master.coordination.gang import Gang
from submarine_py.master.coordination.history import Restarts
from tests.support.gang_model import LEASE, World, plan_of

# With the last seed, an elastic job loses a container during its last copy.
SEEDS = [*range(3000), 1_000_039_886]


def check(seed):
    """Plays one history and checks its end. The fault campaign runs this too, with many more seeds."""
    world = World(seed)
    state = world.play()
    assert state.outcome and state.ended is not None and not state.will_retry
    assert state.outcome.reason in list(Reason) and set(world.tasks) <= state.tasks.keys()
    assert set(world.starts.values()) <= {1}
    attempts = [attempt for attempt in state.attempts if attempt.reason != "resized"]
    assert len(attempts) <= 1 + (world.plan.retries + world.excuses if world.plan.may_restart else 0)
    assert world.attempt <= len(state.attempts) and all(attempt.ended for attempt in state.attempts)
    assert all(each.id != "again" for task in state.tasks.values() for each in task.containers)
    if state.outcome.reason == Reason.COMPLETED:
        awaited = {task for task in world.members if world.rule(task) == "awaited"}
        assert awaited and awaited <= world.succeeded - world.failed
    return state


def test_it_always_ends_starts_no_command_twice_and_reports_no_false_success():
    states = list(map(check, SEEDS))
    endings = Counter((state.outcome.reason, state.attempt) for state in states)
    first = "completed task_failed task_lost outputs_not_saved stopped start_deadline run_deadline launch_failed"
    assert {*((reason, 1) for reason in first.split()), ("completed", 2), ("task_failed", 3)} <= endings.keys()
    survived = {each.reason for state in states if state.outcome.reason == "completed" for each in state.attempts}
    assert {"task_failed", "task_lost", "preempted", "resized", "application_failed", "stalled"} <= survived
    gave_back = (state for state in states if any("given them back" in event.message for event in state.events))
    assert "completed" in {state.outcome.reason for state in gave_back}


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (Gang, "_take_problem", lambda *_: None),
        (containers, "admits", lambda *_: True),
        (Gang, "_is_due", lambda *_: False),
        (Containers, "leases_end", 0),
        (Restarts, "spend", lambda *_: None),
    ],
    ids=["problems", "admission", "deadlines", "leases", "retries"],
)
def test_the_model_catches_a_broken_rule(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            check(seed)


class Script:
    """Two workers under a master, whose store answers at once."""

    def __init__(self, **fields):
        self.now, self.actions = 1, []
        self.coordinator = Gang(plan_of(["awaited"], **fields), ["r0-0", "r0-1"], messages.Time(1, 1))

    def send(self, *events):
        answers = {messages.StoreStart: messages.StartStored(1), messages.StoreOutcome: messages.OutcomeStored()}
        for event in events:
            actions = self.coordinator.handle(event, messages.Time(self.now, self.now))
            self.actions += actions
            self.send(*(answers[type(action)] for action in actions if type(action) in answers))
        return self.coordinator.state()

    def provide(self, node="good"):
        for task in self.coordinator.wanted:
            self.send(messages.Granted(task, node), messages.Joined(task, TaskState(node=node), 100))
        return self.send()

    def lose(self, task, reason, was_silent=False):
        ended = messages.ContainerEnded(task, (reason, "Gone."), True, reason not in ("preempted", "node_lost"))
        return self.send(messages.Disconnected(task, "it closed", was_silent), ended)

    def stop(self, task):
        return self.send(messages.Exited(task, 143, stopped=True), messages.Done(task))


def test_a_preemption_spends_no_retry_even_if_none_is_left_and_a_peer_crashes_first():
    job = Script(retries=1)
    job.provide()
    job.send(messages.Exited("r0-0", 1), messages.Done("r0-0"))
    assert job.stop("r0-1").retries_left == 0
    job.send(messages.Exited("r0-0", 1), messages.Done("r0-0"))
    state = job.lose("r0-1", Reason.PREEMPTED)
    assert [attempt.reason for attempt in state.attempts] == ["task_failed", "preempted"]
    assert job.provide().attempts[-1].number == 3


def test_an_announced_preemption_shortens_the_grace_of_that_task_alone():
    job = Script(retries=1)
    job.provide()
    job.send(messages.PreemptionAnnounced(["r0-1"]))
    stops = {(*action.tasks, action.grace) for action in job.actions if isinstance(action, messages.Stop)}
    assert stops == {("r0-1", 3), ("r0-0", 5)}
    job.stop("r0-0")
    assert job.stop("r0-1").attempts[-1].reason == "preempted"


@pytest.mark.parametrize("is_spared", [True, False])
def test_with_no_retry_a_job_takes_a_snapshot_and_runs_on_until_yarn_acts(is_spared):
    job = Script()
    job.provide()
    state = job.send(*[messages.PreemptionAnnounced(["r0-1"])] * 2)
    assert not state.outcome and any(isinstance(action, messages.HurrySnapshot) for action in job.actions)
    assert sum("may preempt" in event.message for event in state.events) == 1
    if is_spared:
        assert job.send(messages.Exited("r0-0", 0), messages.Exited("r0-1", 0)).outcome.reason == "completed"
    else:
        assert job.lose("r0-1", Reason.PREEMPTED).outcome.reason == "preempted"


@pytest.mark.parametrize(("reason", "containers"), [("node_lost", 4), ("image_refused", 1), ("launch_failed", 1)])
def test_before_the_start_only_a_lost_container_is_replaced_and_only_a_few_times(reason, containers):
    job = Script()
    while "r0-1" in job.coordinator.wanted:
        state = job.send(messages.Granted("r0-1", "bad"), messages.ContainerEnded("r0-1", (reason, "Gone."), True))
    assert (state.outcome.reason, len(state.tasks["r0-1"].containers)) == (reason, containers)
    assert job.coordinator.avoided_nodes == (["bad"] if reason == "node_lost" else [])


def test_a_command_on_a_silent_node_is_not_started_again_until_its_lease_is_over():
    job = Script(retries=1)
    job.provide()
    job.lose("r0-1", Reason.NODE_LOST, was_silent=True)
    job.stop("r0-0")
    assert job.provide().is_between_attempts and job.coordinator.deadline == 1 + LEASE
    job.now += LEASE
    assert not job.send(messages.TimePassed()).is_between_attempts


def test_waiting_for_a_replacement_has_the_start_deadline():
    job = Script(retries=1)
    job.provide()
    job.lose("r0-1", Reason.PREEMPTED)
    job.stop("r0-0")
    job.now += 100
    assert job.send(messages.TimePassed()).outcome.reason == "start_deadline"
    assert messages.Release(["r0-0"]) in job.actions


def test_a_job_is_stopped_for_good_before_its_tokens_end_unless_it_gets_fresh_ones():
    job = Script(retries=1)
    job.provide()
    job.send(messages.TokensChanged(job.now + 86400))
    assert job.coordinator.deadline == job.now + 86400 - 605
    job.now += 80000
    job.send(messages.TokensChanged(job.now + 400))
    job.now += 299
    assert not job.send(messages.TimePassed()).outcome
    job.now += 1
    state = job.send(messages.TimePassed())
    assert (state.outcome.reason, state.will_retry, job.coordinator.wanted) == ("tokens_ended", False, [])


def test_an_elastic_job_whose_command_kills_its_agent_is_not_started_for_ever():
    job = Script(min_workers=1)
    while not job.provide().outcome:
        job.lose("r0-1", Reason.TASK_LOST)
        state = job.stop("r0-0")
    assert (state.outcome.reason, state.attempt) == ("task_lost", 4)


@pytest.mark.parametrize("flags", [{"retries": 1}, {"min_workers": 1}, {}], ids=["retry", "elastic", "neither"])
def test_a_container_that_is_lost_during_the_last_copy_is_a_loss_like_any_other(flags):
    job = Script(**flags)
    job.provide()
    state = job.send(messages.Exited("r0-1", 0), messages.Done("r0-1"), messages.Exited("r0-0", 0))
    assert (state.outcome.reason, state.will_retry) == ("completed", False)
    job.lose("r0-0", Reason.NODE_LOST)
    job.now += LEASE
    job.provide()
    for task in ("r0-0", "r0-1") if flags else ():
        job.send(messages.Exited(task, 0), messages.Done(task))
    state = job.send(messages.Disconnected("r0-0", "it closed"), messages.Disconnected("r0-1", "it closed"))
    reasons = ["node_lost", "completed"] if flags else ["node_lost"]
    assert state.ended and [each.reason for each in state.attempts] == reasons

"""Which witness is believed, once the application is over."""

import pytest

from submarine_py import Reason, State
from submarine_py.agent.protocol.formats import Outcome, RunState
from submarine_py.operations.status import rules as verdict
from submarine_py.runtimes.base import Phase, Report


def state(reason=None, ended=None):
    return RunState({}, [], outcome=Outcome(reason, "", 0) if reason else None, ended=ended)


@pytest.mark.parametrize(
    ("seen", "note", "phase", "reason"),
    [
        (state("completed", ended=1), None, Phase.FAILED, "completed"),
        (state("completed"), None, Phase.FAILED, "application_failed"),
        (state("completed"), None, None, "forgotten"),
        (state("task_failed"), None, Phase.SUCCEEDED, "task_failed"),
        (state("task_failed"), None, Phase.KILLED, "task_failed"),
        (state("task_lost", ended=1), None, Phase.KILLED, "killed"),
        (state("task_lost", ended=1), None, Phase.SUCCEEDED, "task_lost"),
        (state("task_terminated"), None, None, "task_terminated"),
        (state(), "task_lost", Phase.FAILED, "task_lost"),
        (state(), None, Phase.SUCCEEDED, "completed"),
        (None, None, Phase.SUCCEEDED, "launch_failed"),
        (None, "start_deadline", Phase.KILLED, "start_deadline"),
    ],
)
def test_verdict(seen, note, phase, reason):
    report = Report(phase=phase) if phase else None
    outcome = verdict.leaders_own(seen) or verdict.without_leader(seen, note and Outcome(note, "", 0), report, None)
    assert outcome.reason == reason


def test_the_clients_own_tidying_up_is_not_a_kill():
    report = Report(phase=Phase.KILLED, diagnostics=f"Killed by alice. Diagnostic: {verdict.ENDED_BY_CLIENT}")
    assert verdict.without_leader(state("task_lost", ended=1), None, report, None).reason == "task_lost"


@pytest.mark.parametrize(("phase", "reason"), [(Phase.FAILED, "over_memory"), (Phase.KILLED, "killed")])
def test_the_agents_measure_of_memory_counts_only_if_yarn_gives_no_other_cause(phase, reason):
    seen = RunState({}, [], outcome=Outcome("task_terminated", "", 0, over_memory="Too much."), ended=1)
    assert verdict.without_leader(seen, None, Report(phase=phase), None).reason == reason


def test_one_reason_alone_is_success():
    assert [reason for reason in Reason if reason.state == State.SUCCEEDED] == [Reason.COMPLETED]
    assert all(reason.state.ended for reason in Reason)

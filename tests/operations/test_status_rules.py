"""Which evidence decides a run's outcome, once its application has ended."""

import copy
import os
import shutil

import pytest

from submarine_py import Reason, State
from submarine_py.common.protocol import StorePath
from submarine_py.common.protocol.formats import Outcome, RunState
from submarine_py.operations.run import ENDED_BY_CLIENT, Run
from submarine_py.operations.status import reading, rules
from submarine_py.runtimes.base import Phase, Report
from submarine_py.settings import Settings
from submarine_py.store import Record, Records, RoleRecord
from tests.support.parts import REPOSITORY
from tests.support.simulation import MemoryCluster

RECORD = Record("j", 1, "run", "alice", "tensorflow", [], application_id="id")


def decide(state, report, note=None):
    return rules.decide(rules.Evidence(record=RECORD, now=1000, state=state, report=report, noted=note))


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
def test_outcome(seen, note, phase, reason):
    report = Report(phase=phase) if phase else None
    outcome = decide(seen, report, note and Outcome(note, "", 0))
    assert outcome.reason == reason


def test_the_clients_own_tidying_up_is_not_a_kill():
    report = Report(phase=Phase.KILLED, diagnostics=f"Killed by alice. Diagnostic: {ENDED_BY_CLIENT}")
    assert decide(state("task_lost", ended=1), report).reason == "task_lost"


@pytest.mark.parametrize(("phase", "reason"), [(Phase.FAILED, "over_memory"), (Phase.KILLED, "killed")])
def test_the_agents_measure_of_memory_counts_only_if_yarn_gives_no_other_cause(phase, reason):
    seen = RunState({}, [], outcome=Outcome("task_terminated", "", 0, over_memory="Too much."), ended=1)
    assert decide(seen, Report(phase=phase)).reason == reason


def test_one_reason_alone_is_success():
    assert [reason for reason in Reason if reason.state == State.SUCCEEDED] == [Reason.COMPLETED]
    assert all(reason.state.ended for reason in Reason)


def test_reading_writes_nothing_and_settling_keeps_what_the_runtime_forgets():
    cluster = MemoryCluster(Settings())
    record = RECORD._replace(roles=[RoleRecord("worker", 1, "awaited", 1, 1, {})])
    Records(cluster.store).claim(record, None)
    run = Run(cluster, record)
    cluster.files.put(run.path("logins/keytab"), b"secret")
    cluster.phases["run"] = Phase.KILLED
    before = copy.deepcopy(cluster.files.root)
    seen = reading.read(run)
    assert (seen.status.reason, cluster.files.root) == ("killed", before)
    reading.settle(run, seen)
    cluster.forget_finished()
    assert (reading.read(run).status.reason, cluster.files.find(run.path("logins"))) == ("killed", None)


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_status_finishes_the_commit_in_which_the_master_ended(tmp_path, is_forgotten):
    folder = shutil.copytree(REPOSITORY / "tests/stored/snapshots/checkpoint_path", tmp_path / "outputs")
    for path in folder.rglob("*"):
        os.utime(path, (1_800_000_000,) * 2)
    cluster, run_id = MemoryCluster(Settings()), "20270101-000000-abcdef"
    roles = [RoleRecord("worker", 1, "awaited", 1, 1, {})]
    record = RECORD._replace(run_id=run_id, roles=roles, outputs=StorePath({}, str(folder)))
    Records(cluster.store).claim(record, None)
    cluster.phases[run_id] = Phase.KILLED
    if is_forgotten:
        cluster.forget_finished()
    assert reading.observe(Run(cluster, record)).status.reason == ("forgotten" if is_forgotten else "killed")
    found = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert found == {"latest": "step-2!\n", "step-2/rank-0": "2\n", "step-2/rank-1": "2\n"}
    assert (folder / f"._submarine-{run_id}/uploads").exists() == is_forgotten

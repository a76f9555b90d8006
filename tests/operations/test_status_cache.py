"""The index of ended jobs gives back what it was given, or nothing."""

import pytest

from submarine_py import Client, Event, JobStatus, Reason, Resources, State, TaskStatus
from submarine_py.operations.status import index

TASK = TaskStatus(role="worker", index=1, state="Error", resources=Resources.parse("memory=1G,gpu=2"), exit_code=3)
STATUS = JobStatus(
    name="j",
    state=State.FAILED,
    message="é \udcff",
    reason=Reason.TASK_FAILED,
    runtime="local",
    user="alice",
    framework="pytorch",
    labels={"team": "a"},
    tasks=(TASK,),
    events=(Event(time=1.5, source="job", message="Submitted"),),
)
JOBS = {"j": index.IndexedJob(1.25, [(1, STATUS)])}


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(tmp_path))
    runtime = Client("local")._runtime
    index.write(runtime.store, index.LATEST, JOBS)
    return runtime


def test_a_status_comes_back_whole(runtime):
    assert index.read(runtime.store, index.LATEST) == JOBS
    assert index.read(runtime.store, index.LATEST)["j"].runs[0][1].state.ended


@pytest.mark.parametrize(
    ("old", "new"), [("]", ""), ('"stderr_tail"', '"other"'), ('"FAILED"', "7"), ("1024", "0"), ('"alice",', "")]
)
def test_a_damaged_file_or_one_of_another_release_is_passed_over(runtime, tmp_path, old, new):
    [path] = tmp_path.glob("finished/*")
    path.write_text(path.read_text().replace(old, new))
    assert index.read(runtime.store, index.LATEST) == {}

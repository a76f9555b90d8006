import pytest

from submarine_py import InvalidInput, JobStatus, Resources, State, TaskStatus

TASKS = tuple(
    TaskStatus(role=role, index=index, state="Running", resources=Resources(memory_mb=1), container_id=f"container_{n}")
    for n, (role, index) in enumerate([("worker", 0), ("worker", 1), ("ps", 0)])
)
JOB = JobStatus(name="j", state=State.RUNNING, message="", runtime="local", user="a", framework="", tasks=TASKS)


@pytest.mark.parametrize("instance", ["ps-0", "j-ps-0", " PS-0", "ps", "j-ps", "container_2"])
def test_a_task_has_several_names(instance):
    assert JOB.task(instance) is TASKS[2]


@pytest.mark.parametrize("instance", ["worker", "worker-2", ""])
def test_a_name_that_means_no_one_task_is_refused(instance):
    with pytest.raises(InvalidInput, match="Its instances are worker-0, worker-1, ps-0"):
        JOB.task(instance)

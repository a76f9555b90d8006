"""Ends that the one-node cluster cannot be made to show. The lines follow ComponentInstance's own format."""

import pytest

from submarine_py.runtimes.yarn import logs
from submarine_py.store.records import Record, RoleRecord

ROLES = [RoleRecord(name, 2, rule, 512, 1, {}) for name, rule in (("worker", "awaited"), ("tensorboard", "sidecar"))]
RECORD = Record(name="j", number=1, run_id="r", user="u", framework="tensorflow", roles=ROLES)


def line(task, status, said=""):
    return (
        f"INFO  instance.ComponentInstance - [COMPINSTANCE {task} : container_e01_1_0001_01_000002] failed without "
        f"retry, exitStatus=ContainerStatus: [ContainerId: c, Diagnostics: {said}, ExitStatus: {status}, IP: null]\n"
    )


@pytest.mark.parametrize(
    ("status", "said", "reason", "words"),
    [
        (-102, "Container preempted by scheduler", "preempted", "--resume"),
        (-100, "Container released on a *lost* node", "node_lost", "node of worker-1"),
        (-103, "is running 9B beyond the 'VIRTUAL' memory limit.\nDump", "over_virtual_memory", "vmem-pmem-ratio"),
    ],
)
def test_yarns_own_reason_is_found_among_other_ends(status, said, reason, words):
    text = line("tensorboard-0", -102) + line("worker-0", 1, "Exit code: 1") + line("worker-1", status, said)
    fault = logs.first_fault(RECORD, text)
    assert (fault.task, fault.reason) == ("worker-1", reason)
    assert words in fault.message


def test_a_memory_kill_counts_even_if_the_agent_left_with_code_0():
    text = line("worker-1", 0, "is running 9B beyond the 'PHYSICAL' memory limit.").replace("failed", "succeeded")
    assert logs.first_fault(RECORD, line("worker-0", 0).replace("failed", "succeeded") + text).task == "worker-1"


def test_a_master_that_mapped_too_much_is_told_from_a_task_that_did():
    said = "failed 1 times due to AM Container for appattempt_1_0003_000001 exited with  exitCode: -103\nFailing this"
    fault = logs.fault_in_diagnostics(RECORD, said)
    assert (fault.task, fault.reason) == (None, "application_failed") and "submit=direct" in fault.message


def test_a_master_that_no_node_could_start_says_why():
    said = (
        "failed 2 times due to AM Container for appattempt_1_0005_000002 exited with  exitCode: -1000\n"
        "Failing this attempt.Diagnostics: [2026-01-02 03:04:05.678]Not able to initialize {user} directories\n"
        "For more detailed output, check the application tracking page"
    )
    assert logs.fault_in_diagnostics(RECORD, said).message.endswith("master: Not able to initialize {user} directories")

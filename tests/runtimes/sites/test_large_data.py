"""With no TLS, which the test cluster's quickly started JVMs are too slow at for this much."""

import os

import psutil
import pytest

from tests.support.user import processes_with, until

pytestmark = [pytest.mark.variation, pytest.mark.timeout(1200)]
PATIENT = "--conf", "submarine.agent.heartbeat-timeout-seconds=500"


def test_five_gibibytes_reach_a_task_through_a_failover_and_not_through_the_client(site):
    cluster, alice = site(ha=True, kerberos=True, services_api=False)
    for number in range(40):
        with open(alice.write(f"large/{number:02}", f"{number}\n"), "ab") as sparse:
            sparse.truncate(2**27)
    alice.run("data", "put", "large").ok()
    command = "echo $(head -qn1 large/*) $(cat large/* | wc -c)"
    submit = alice.start_job("large", command, "--data", "large", *PATIENT, wait=False)
    os.waitid(os.P_PID, submit.process.pid, os.WEXITED | os.WNOWAIT)
    assert psutil.Process(submit.process.pid).io_counters().read_chars < 2**27
    submit.result().ok()
    container = until(lambda: alice.get("large")["instances"][0].get("containerId"), "the container")
    until(lambda: " of 5.0 GiB" in alice.run("get", "large").out, "the fetch")
    # The fetch could otherwise be over before the failover is.
    paused = processes_with("CONTAINER_ID", container)
    for process in paused:
        process.suspend()
    cluster.fail_over("namenode")
    assert " of 5.0 GiB" in alice.run("get", "large").ok().out, "the failover came in mid-fetch"
    for process in paused:
        process.resume()
    alice.run("wait", "large").ok()
    assert alice.run("logs", "large").out.split() == [*map(str, range(40)), str(5 * 2**30)]

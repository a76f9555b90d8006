"""The master, over the local runtime's processes."""

import json
import signal

import psutil
import pytest

from tests.support.parts import REPOSITORY
from tests.support.scenarios import FOREVER, ME
from tests.support.user import processes_with, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_without_their_master_all_tasks_stop_and_the_job_fails(local, number):
    impatient = {"SUBMARINE_AGENT_HEARTBEAT_TIMEOUT_SECONDS": "3"}
    local.job(
        "j", f"trap 'exit 0' TERM; echo > $SPOT/{ME}; {FOREVER} & wait", workers=2, wait=False, env=impatient
    ).ok()
    local.evidence("master-0"), local.evidence("worker-0")
    (record,) = local.home.glob("jobs/j/runs/*/supervisor.json")
    psutil.Process(json.loads(record.read_text())["pid"]).send_signal(number)
    until(lambda: not local.processes() and not processes_with("SPOT", str(local.folder)), "every process to end", 60)
    assert local.run("wait", "j").code == 1
    assert local.ending("j")[0] == "FAILED"
    assert "master" in local.get("j")["message"]


def test_a_mistake_in_the_coordinator_ends_the_job_and_is_named(local):
    local.write(
        "site/sitecustomize.py",
        """import sys
if sys.orig_argv[1:3] == ["-P", "-c"]:
    from submarine_py.master.server import CoordinatorServer
    CoordinatorServer._on_store_outcome = lambda *_: 1 / 0
""",
    )
    command = f"[ $SUBMARINE_RANK = 0 ] || exit 1; {FOREVER}"
    assert local.job("j", command, workers=2, env={"PYTHONPATH": f"{local.folder}/site:{REPOSITORY}"}).code == 1
    until(lambda: not local.processes(), "every process to end", 60)
    assert local.ending("j")[0] == "FAILED"
    assert "ZeroDivisionError" in next(local.home.glob("jobs/j/runs/*/result.json")).read_text()


def test_the_route_is_local(local):
    assert local.job("j", "true", "--dry-run").json()["route"] == "local"
    local.job("j", "true").ok()
    assert local.get("j")["route"] == "local"

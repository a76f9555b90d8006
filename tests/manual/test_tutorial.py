"""The tutorial's commands, in order, must print the results that it shows."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import hadoop, manual
from tests.support.parts import REPOSITORY, on_yarn_only_with_all, require, shared_cluster
from tests.support.user import User, until

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
SCRIPT = "\n".join(block.script for block in manual.shell_blocks(PAGE) if block.tags[1:] == ["anywhere"])
SECONDS = 500


def results(lines):
    """The lines that are the same on every runtime. Durations, a run's name and the step of the kill may differ."""
    kept = (line for line in lines if re.search(r'^[^+].*(I am task|rows|SUCCEEDED|files[,.]|loss":)', line))
    return {" ".join(re.sub(r"\b\d+s |(?<=refit-)\d+|(?<=at step )[1-9]\d*", "N ", line).split()) for line in kept}


def check_results(printed):
    shown = results(manual.shown_lines(PAGE))
    assert "rank 0 of 4 has 1000 rows, and starts at step N" in shown
    assert shown - results(printed.splitlines()) == set(), printed


def follow(user, script):
    try:
        return manual.run_script(user, script, seconds=SECONDS)
    finally:
        # After a failure, these would go on beside later tests.
        user.run("cron", "delete", "refit")
        user.run("delete", "fit", "tune")


@pytest.mark.slow
@on_yarn_only_with_all
def test_the_tutorial(anywhere):
    check_results(follow(anywhere, SCRIPT))


@pytest.mark.variation
@pytest.mark.timeout(900)
def test_the_tutorial_with_a_node_manager_killed_in_place_of_the_container(tmp_path):
    require(os.geteuid() == 0, "root, for network namespaces")
    script, count = re.subn(r"submarine attach .*", "touch ../ready", SCRIPT)
    assert count == 1
    variable = "SUBMARINE_TEST_THREE_NODE_CLUSTER"
    with shared_cluster(variable, nodes=3, services_api=False) as cluster, cluster.network():
        # The lost node's tasks are waited for this long, and 30 s more.
        user = User(tmp_path, cluster.environment() | {"SUBMARINE_AGENT_HEARTBEAT_TIMEOUT_SECONDS": "15"})
        # Two such workers fill a node, so one node has neither the chief nor the job's master.
        script = script.replace("--detach", "--detach --memory 3Gi")
        with ThreadPoolExecutor() as pool:
            following = pool.submit(follow, user, script)
            until(lambda: (tmp_path / "ready").exists() or following.done(), "the job's first step", SECONDS)
            assert not following.done(), following.result()
            nodes = [each["ip"] for each in user.get("fit")["instances"]]
            (application,) = [each for each in hadoop.applications_named(cluster, "fit") if each["state"] == "RUNNING"]
            node = next(
                node for node in nodes if node not in (nodes[0], application["amHostHttpAddress"].split(":")[0])
            )
            daemon = cluster.node_managers[cluster.node_addresses.index(node)]
            os.kill(cluster.pid_of(daemon), signal.SIGKILL)
            try:
                printed = following.result()
            finally:
                cluster.start_daemon(daemon)
    assert node in printed
    check_results(printed)

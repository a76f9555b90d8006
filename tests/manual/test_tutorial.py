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
SECONDS = 500
RESUMED = "rank 0 of 4 has 1000 rows, and starts at step N"


def script_of(page):
    return "\n".join(block.script for block in manual.shell_blocks(page) if block.tags[1:] == ["anywhere"])


def results(lines):
    """The lines that are the same on every runtime. Durations, a run's name and the step of the kill may differ."""
    kept = (line for line in lines if re.search(r'^[^+].*(I am task|rows|SUCCEEDED|files[,.]|loss":)', line))
    return {" ".join(re.sub(r"\b\d+s |(?<=refit-)\d+|(?<=at step )[1-9]\d*", "N ", line).split()) for line in kept}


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
    shown, printed = results(manual.shown_lines(PAGE)), follow(anywhere, script_of(PAGE))
    assert RESUMED in shown
    assert shown - results(printed.splitlines()) == set(), printed


@pytest.mark.variation
@pytest.mark.timeout(900)
def test_the_job_of_step_6_also_survives_a_killed_node_manager(tmp_path):
    require(os.geteuid() == 0, "root, for network namespaces")
    page = PAGE[: PAGE.index("## 7. Sweep")]
    script, count = re.subn(r"submarine attach .*", "touch ../ready", script_of(page))
    assert count == 1
    # Two such workers fill a node, so some are away from the job's master.
    script = script.replace("--detach", "--detach --memory 3Gi")
    model = "/user/alice/submarine/jobs/fit/staging/checkpoint_path/model.json"
    three_nodes = shared_cluster("SUBMARINE_TEST_THREE_NODE_CLUSTER", nodes=3, services_api=False)
    with three_nodes as cluster, cluster.network(), ThreadPoolExecutor() as pool:
        user = User(tmp_path, cluster.environment())
        following = pool.submit(follow, user, script)
        # The node may be the chief's, which then makes no last copy.
        until(
            lambda: following.done() or ((tmp_path / "ready").exists() and hadoop.hdfs(cluster, model, "OPEN").ok),
            "a checkpoint on HDFS",
            SECONDS,
        )
        assert not following.done(), following.result()
        (application,) = [each for each in hadoop.applications_named(cluster, "fit") if each["state"] == "RUNNING"]
        nodes = {each["ip"] for each in user.get("fit")["instances"]}
        node = max(nodes - {application["amHostHttpAddress"].partition(":")[0]})
        daemon = cluster.node_managers[cluster.node_addresses.index(node)]
        os.kill(cluster.pid_of(daemon), signal.SIGKILL)
        try:
            after_the_kill = following.result().partition("+ touch ../ready")[2]
        finally:
            cluster.start_daemon(daemon)
    assert "was lost" in after_the_kill, after_the_kill
    assert {RESUMED, manual.shown_lines(page)[-1]} <= results(after_the_kill.splitlines()), after_the_kill

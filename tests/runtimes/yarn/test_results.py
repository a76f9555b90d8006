"""Outputs and records on real HDFS."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from submarine_py import Client
from tests.support import hadoop, ownership, scenarios
from tests.support.scenarios import FOREVER
from tests.support.user import Started, unique

pytestmark = pytest.mark.cluster
OUT = "$SUBMARINE_OUTPUT_DIR"
# Hadoop's master then logs nothing, so YARN's reason for a kill is out of reach.
WITH_A_SILENT_MASTER = """
from submarine_py.cli.main import main
from submarine_py.runtimes.yarn import services

services._OURS += ("-Dlog4j.defaultInitOverride=true",)
main()
"""


@pytest.fixture(scope="module")
def jobs(new_user):
    silent = new_user(route="services")
    silent.program = [sys.executable, "-c", WITH_A_SILENT_MASTER]
    hog = """python3 -c 'import time; held = b"x" * (900 << 20); time.sleep(600)'"""
    with ThreadPoolExecutor() as pool:
        yield {
            "odd": pool.submit(scenarios.assert_odd_outputs_are_saved_or_named, new_user(), unique("odd")),
            "hog": Started(silent, "hog", hog),
            "refused": Started(new_user(), "refused", f"cd {OUT}; echo good > model; touch .snapshot {':' * 100}"),
            "newer": Started(new_user(), "newer", FOREVER, wait=False),
        }


def test_a_memory_kill_is_named_without_the_masters_log(jobs):
    job = jobs["hog"]
    assert "more than its 256 MiB of physical memory" in job.result().out
    assert job.ending()[:3] == ("FAILED", "over_memory", "master-0")
    assert "PHYSICAL" not in job.user.run("logs", job.name, "--diagnose").ok().out


def test_a_name_that_hdfs_refuses_fails_the_job_and_costs_no_other_file(jobs):
    job = jobs["refused"]
    assert f"could not save its outputs: .snapshot, {':' * 100}" in job.result().out
    job.user.run("download", job.name, "got").ok()
    assert job.user.evidence("got/model") == "good"


def test_a_live_job_with_a_newer_record_keeps_its_name_and_can_be_deleted(cluster, jobs):
    job = jobs["newer"]
    job.user.await_state(job.name, "RUNNING")
    hadoop.put(cluster, f"/user/alice/submarine/jobs/{job.name}/record-1.json", json.dumps({"version": 2}))
    job.user.run("wait", job.name).refused(1, "upgrade submarine-py")
    job.user.job(job.name, "true").refused(2, "held by a job")
    job.user.run("delete", job.name).ok()
    assert hadoop.final_status(cluster, job.name) == "KILLED"
    assert job.name not in hadoop.names_in(cluster, "/user/alice/submarine/jobs")


def test_an_odd_entry_is_saved_or_named_and_costs_no_other(jobs):
    jobs["odd"].result(timeout=500)


@pytest.mark.variation
def test_any_order_of_commands_agrees_with_a_model_of_who_owns_each_file(cluster, monkeypatch):
    hadoop.make_home(cluster, user := unique("owner"))
    monkeypatch.setenv("HADOOP_USER_NAME", user)
    ownership.play(Client("yarn", hadoop_conf_dir=cluster.conf_dir), monkeypatch, games=4)

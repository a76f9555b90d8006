import pytest

from tests.support import hadoop
from tests.support.scenarios import FOREVER, fill_tiny_queue
from tests.support.user import unique

pytestmark = pytest.mark.cluster


def test_prune_takes_finished_jobs_and_spares_live_ones(cluster, new_user):
    # A user of its own, since prune takes all of a user's jobs.
    name = unique("tidy")
    hadoop.make_home(cluster, name)
    user = new_user(name)
    for job, command in {"succeeded": "true", "failed": "false", "running": FOREVER, "killed": FOREVER}.items():
        user.write(job, job)
        user.job(job, command, "--localization", job, wait=False).ok()
    holder = fill_tiny_queue(other := new_user())
    user.job("pending", "true", "--queue", "tiny", resources="memory=1G", wait=False).ok()
    user.run("stop", "killed").ok()
    for job in ("succeeded", "failed", "running", "pending"):
        user.await_state(job, job.upper())
    for job in ("succeeded", "failed"):
        hadoop.final_status(cluster, job)

    pruned = user.run("prune", "--since", "0s", "-o", "json").json()
    assert sorted(item["name"] for item in pruned if item["type"] == "job") == ["failed", "killed", "succeeded"]
    assert sorted(item["bytes"] for item in pruned if item["type"] == "cache") == [6, 6, 9]
    assert hadoop.names_in(cluster, f"/user/{name}/.yarn/services", user=name) == ["pending", "running"]
    assert [job["name"] for job in user.run("list", "-o", "json").json()] == ["pending", "running"]
    user.run("delete", "pending", "running").ok()
    other.run("delete", holder).ok()

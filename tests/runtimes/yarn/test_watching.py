"""Every command on jobs in every state, on the real cluster."""

import hashlib
import re

import pytest

from tests.support import hadoop, logs
from tests.support.scenarios import FOREVER, after, by_role, fill_tiny_queue
from tests.support.terminal import assert_attach_is_a_real_terminal
from tests.support.user import Started, until

pytestmark = pytest.mark.cluster
HOG = "python3 -c 'import time; data = b\"x\" * (400 << 20); time.sleep(600)'"


def test_logs_at_the_end_and_after_aggregation_are_hadoops_own(cluster, alice):
    logs.assert_logs_match_hadoops(cluster, logs.start_talkers(alice))


@pytest.fixture(scope="module")
def jobs(new_user):
    user = new_user()
    big = "head -c 100000000 /dev/urandom > big; sha256sum < big > $SPOT/sum"
    holder = fill_tiny_queue(user)
    holding = "--conf", "submarine.yarn.submit=direct", "--conf", "submarine.job.partial-hold-seconds=3600"
    yield {
        "running": Started(user, "running", f"echo hello; {big}; {FOREVER}"),
        "pending": Started(user, "pending", "true", "--queue", "tiny", *holding, workers=2, resources="memory=512M"),
        "succeeded": Started(user, "succeeded", "echo hello"),
        "failed": Started(user, "failed", "echo hello; exit 3"),
        "hog": Started(new_user(route="direct"), "hog", by_role(master=FOREVER, worker=HOG), workers=2),
        "services hog": Started(new_user(route="services"), "hog", by_role(master=FOREVER, worker=HOG), workers=2),
        "bob": Started(new_user("bob", "direct"), "bobs", FOREVER, wait=False),
    }
    user.run("delete", holder).ok()


def test_follow_waits_for_the_task_and_gives_each_byte_once(new_user, jobs):
    # Hadoop's master is slow enough for two commands to come before the task.
    alice = new_user(route="services")
    count = "for n in $(seq {} {}); do seq ${{n}}000 ${{n}}999; sleep 0.02; done"
    job = Started(alice, "follow", f"{count.format(1, 100)}; {after('go')}; {count.format(101, 200)}", wait=False)
    job.result().ok()
    assert "Use -f" in alice.run("logs", job.name).refused(1, "no logs of master-0 yet").err
    following = alice.start("logs", job.name, "-f")
    first = following.process.stdout.raw.read(1)
    alice.write("go")
    assert (first + following.result().ok().raw).split() == [b"%d" % n for n in range(1000, 201000)]
    assert "Waiting for master-0" in following.result().err


def test_a_waiting_job_says_why(jobs):
    job = jobs["pending"]
    until(lambda: "Waiting for worker" in job.user.run("get", job.name).out, "the leader")
    assert re.search(r"Waiting for worker-\d.* The queue tiny is full", job.user.run("get", job.name).out)


@pytest.mark.parametrize("name", ["hog", "services hog"])
def test_a_task_over_its_memory_is_explained(cluster, jobs, name):
    job = jobs[name]
    assert job.result().code == 1
    amounts = r"worker-0 was killed for using ([\d.]+) MiB, more than its 256 MiB of physical memory"
    assert 256 < float(re.search(amounts, job.user.run("get", job.name).out)[1]) < 500
    assert job.ending()[:3] == ("FAILED", "over_memory", "worker-0")
    assert hadoop.final_status(cluster, job.name) == "FAILED"
    assert "beyond the 'PHYSICAL' memory limit" in job.user.run("logs", job.name, "--diagnose").ok().out


def test_attach_returns_a_large_file_byte_for_byte_and_is_a_terminal(jobs):
    job = jobs["running"]
    expected = job.user.evidence("sum").split()[0]
    result = job.user.run("attach", job.name, "--", "sh", "-c", "cat big; exit 42")
    assert (result.code, len(result.raw), hashlib.sha256(result.raw).hexdigest()) == (42, 10**8, expected)
    assert_attach_is_a_real_terminal(job.user, job.name)


def test_list_and_top_show_other_users_too(jobs):
    alice, bobs = jobs["running"].user, jobs["bob"].name
    jobs["bob"].user.await_state(bobs, "RUNNING")
    assert bobs not in alice.run("list").ok().out
    assert re.search(rf"{bobs} +RUNNING .* bob ", alice.run("list", "--all-users").ok().out)
    assert re.search(rf"{bobs} +Running +0 +2 +384Mi +bob", alice.run("top", "node", "-d").ok().out)
    assert [job["name"] for job in alice.run("list", "-n", "tiny", "-s", "pending", "-o", "json").json()] == [
        jobs["pending"].name
    ]
    jobs["bob"].user.run("delete", bobs).ok()


@pytest.mark.parametrize(
    ("name", "state", "last"),
    [
        ("pending", "PENDING", "KILLED"),
        ("running", "RUNNING", "KILLED"),
        ("succeeded", "SUCCEEDED", "SUCCEEDED"),
        ("failed", "FAILED", "FAILED"),
    ],
)
def test_every_command_on_a_job(cluster, jobs, name, state, last):
    job, user = jobs[name], jobs[name].user

    def use_all(now):
        user.await_state(job.name, now)
        commands = {
            "list": ["list"],
            "get": ["get", job.name, "-e", "-g"],
            "top": ["top", "job", job.name],
            "logs": ["logs", job.name],
            "attach": ["attach", job.name, "true"],
            "wait": ["wait", job.name, "--timeout", "1s"],
        }
        results = {key: command.result() for key, command in {k: user.start(*w) for k, w in commands.items()}.items()}
        assert re.search(rf"{job.name} +{now}", results["list"].ok().out)
        assert all(re.search(rf"Status: +{now}", results[key].ok().out) for key in ("get", "top"))
        assert results["logs"].ok().out.replace("Terminated\n", "") == ("" if name == "pending" else "hello\n")
        assert (results["attach"].code, results["wait"].code) == (int(now != "RUNNING"), int(now != "SUCCEEDED"))

    use_all(state)
    assert f"{job.name} {last}" in user.run("stop", job.name).ok().out
    assert hadoop.final_status(cluster, job.name) == last
    assert job.result().code == int(last != "SUCCEEDED")
    if last != state:
        use_all(last)
        assert user.get(job.name)["message"] == "Stopped by alice."
    user.run("delete", job.name).ok()
    user.run("get", job.name).refused(4)
    assert job.name not in hadoop.names_in(cluster, "/user/alice/.yarn/services")


def test_a_name_can_be_run_again_after_hadoops_destroy(cluster, new_user):
    alice = new_user(route="services")
    job = Started(alice, "destroyed", f"echo > $SPOT/up; {after('go')}")
    alice.evidence("up")
    for action in ("-stop", "-destroy"):
        assert cluster.yarn("app", action, job.name).returncode == 0
    assert job.result().code == 1
    assert job.ending()[:2] == ("KILLED", "killed")
    alice.job(job.name, "true").ok()

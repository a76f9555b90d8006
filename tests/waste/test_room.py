"""Gangs that have only a part of their containers: the rule, and what it does on YARN."""

import itertools
import re
import shutil
from pathlib import Path

import pytest

import submarine_py
from submarine_py.common.protocol import Reason
from submarine_py.common.protocol.activity import WasteLimits
from submarine_py.master.coordination import messages
from submarine_py.master.coordination.gang import Gang
from tests.support import hadoop
from tests.support.gang_model import plan_of
from tests.support.parts import shared_cluster, write_xml
from tests.support.scenarios import FOREVER, fill_tiny_queue
from tests.support.user import Started, User, unique, until

DIRECT = ("--conf", "submarine.yarn.submit=direct")
TINY = ("--queue", "tiny", *DIRECT)


def rounds_of(run_id, queue_timeout=86400):
    """Plays a gang of two that only ever gets one container. Yields how long it holds it, and then does without."""
    limits = WasteLimits(partial_hold=60, queue_timeout=queue_timeout)
    gang, now = Gang(plan_of(["awaited"], limits=limits, run_id=run_id, start_timeout=1800), ["r0-0", "r0-1"], at(0)), 0
    while not gang.is_ending:
        began = now
        gang.handle(messages.Granted("r0-0", "node", "container"), at(now))
        actions = gang.handle(messages.TimePassed(), at(now := gang.deadline))
        held = now - began
        if not gang.is_ending:
            assert actions == [messages.Dismiss("r0-0")] and "1 of 2" in gang.state().gave_back
            gang.handle(messages.ContainerEnded("r0-0", (Reason.TASK_LOST, "Released.")), at(now))
            assert gang.wanted == [] == gang.withheld(at(now)) and gang.withheld(at(now + 40)) == ["r0-0", "r0-1"]
            gang.handle(messages.TimePassed(), at(now := gang.deadline))
            yield held, now - began - held
    assert (gang.state().outcome.reason, now) == (Reason.START_DEADLINE, queue_timeout)


def at(seconds):
    return messages.Time(seconds, seconds)


def test_it_holds_on_for_longer_each_time_and_gives_up_after_a_day():
    rounds = list(rounds_of("run"))
    assert 60 <= rounds[0][0] <= 90 and all(held < 180 for held, _ in rounds[:4])
    assert rounds[-2][0] >= 900 and all(pause > held / 2 for held, pause in rounds[:-1])


def test_two_gangs_do_not_keep_step():
    first = [next(rounds_of(f"20261231-202633-{number:06x}"))[0] for number in range(200)]
    assert sum(abs(one - other) > 1 for one, other in itertools.pairwise(first)) > 170


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment())


@pytest.fixture
def holder(alice):
    yield (name := fill_tiny_queue(alice))
    alice.run("delete", name).ok()


@pytest.mark.cluster
def test_a_half_placed_job_gives_back_says_why_and_starts_once_there_is_room(cluster, alice, holder):
    name, soon = unique("half"), ("--conf", "submarine.job.partial-hold-seconds=6")
    run = alice.start(
        "run", "--name", name, "--code", "", "-n", "tiny", "--workers", 2, "--memory", "512Mi", *soon, "echo ran"
    )
    until(lambda: "has given them back" in alice.run("get", name).out, "the first container to go")
    assert re.search(r"1 of 2 containers.* The queue tiny is full: .* needs 1024 more", alice.get(name)["message"])
    until(lambda: hadoop.applications_named(cluster, name)[0]["allocatedMB"] == 128, "YARN to have it back")
    alice.run("stop", holder).ok()
    assert sorted(run.result().ok().out.splitlines()) == ["[worker-0] ran", "[worker-1] ran"]
    assert alice.get(name)["attempt"] == 1


@pytest.mark.variation
def test_room_in_the_queue_ends_a_long_pause(alice, holder, client_of):
    job = Started(
        alice,
        "half",
        "true",
        *TINY,
        "--conf",
        "submarine.job.partial-hold-seconds=2",
        workers=2,
        resources="memory=512M",
    )
    until(lambda: alice.run("get", job.name, "-e").out.count("has given them back") > 5, "a pause of half a minute")
    alice.run("stop", holder).ok()
    job.result().ok()
    status = client_of(alice).status(job.name)
    gave_back = [event.time for event in status.events if "given them back" in event.message]
    # The fifth pause would last for over 16 times the first hold.
    assert len(gave_back) == 5 and status.started - gave_back[-1] < 32


@pytest.mark.cluster
def test_the_start_timeout_ends_a_job_with_no_container_though_nobody_waits(cluster, alice, holder):
    job = Started(alice, "late", "true", *TINY, "--start_timeout", 3, resources="memory=1536M", wait=False)
    job.result().ok()
    assert hadoop.final_status(cluster, job.name) == "FAILED"
    assert job.ending()[1] == "start_deadline"


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--memory", "2000Mi"], "needs 2176 MiB of memory at once, and the queue tiny gives at most"),
        (["--memory", "512Mi", "--workers", 5], "--min-workers"),
    ],
)
def test_a_job_that_can_never_fit_beside_its_master_is_refused(cluster, alice, flags, words):
    name = unique("large")
    alice.run("submit", "plain", "--name", name, "-n", "tiny", *flags, "true").refused(2, words)
    assert not hadoop.applications_named(cluster, name)
    alice.run(
        "submit",
        "plain",
        "--name",
        name,
        "-n",
        "tiny",
        "--memory",
        "512Mi",
        "--workers",
        5,
        "--min-workers",
        2,
        "--dry-run",
        "true",
    ).ok()


@pytest.mark.cluster
def test_a_master_that_froze_as_it_started_is_ended(cluster, alice):
    package = shutil.copytree(Path(submarine_py.__file__).parent, alice.folder / "copy/submarine_py")
    launcher = package / "master/launcher.sh"
    launcher.write_text(launcher.read_text().replace("probe=", "kill -STOP $$\nprobe="))
    alice.env["PYTHONPATH"] = str(package.parent)
    job = Started(alice, "frozen", "true", *DIRECT, "--start_timeout", 2)
    assert "master did not start within 2 s" in job.result().err
    assert (job.ending()[1], hadoop.final_status(cluster, job.name)) == ("start_deadline", "KILLED")


@pytest.mark.cluster
def test_the_sites_ceilings_hold(alice):
    write_xml(alice.write("submarine-home/submarine.xml"), {"submarine.job.max-stall-timeout-seconds": 3})
    for value in ("1h", "0"):
        alice.job("j", "true", "--stall_timeout", value).refused(2, "at most 3 s")
    job = Started(alice, "capped", FOREVER, *DIRECT)
    assert (job.result().code, job.ending()[1]) == (1, "stalled")


@pytest.mark.variation
@pytest.mark.timeout(3000)
def test_two_jobs_that_each_need_most_of_a_queue_both_succeed_ten_times(tmp_path, client_of):
    """Under fair ordering, YARN splits the queue between them. All of our settings are the defaults."""
    capacity = "yarn.scheduler.capacity.root"
    settings = {f"{capacity}.tiny.ordering-policy": "fair", f"{capacity}.tiny.maximum-capacity": 8}
    with shared_cluster(settings=settings) as cluster:
        alice, longest, splits = User(tmp_path, cluster.environment()), 0, 0
        for _ in range(10):
            # The queue has 3,932 MiB. Both masters wait for a holder to end, so that they ask at the same moment.
            holder = Started(alice, "holder", FOREVER, *TINY, resources="memory=3200M", wait=False)
            alice.await_state(holder.name, "RUNNING")
            jobs = [Started(alice, "greedy", "sleep 2", *TINY, workers=4, resources="memory=704M") for _ in range(2)]
            for job in jobs:
                alice.await_state(job.name, "PENDING")
            alice.run("stop", holder.name).ok()
            for job in jobs:
                job.result().ok()
                holds = partial_holds(client_of(alice).status(job.name))
                longest, splits = max(longest, *holds), splits + (len(holds) > 1)
        print(f"{splits} jobs gave containers back, and the longest hold of a part was {longest:.0f} s.")
        assert splits and longest < 180


def partial_holds(status):
    """For how long the job held a part of its containers, each time."""
    holds, began = [], None
    for when, message in ((event.time, event.message) for event in status.events):
        if message.startswith("Got a container"):
            began = began or when
        elif "given them back" in message or "starting the commands" in message:
            holds, began = [*holds, when - began], None
    return holds

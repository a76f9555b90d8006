"""Handing jobs to the real cluster."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from submarine_py import ClusterUnavailable, Job, Resources, Role, State, WaitTimeout
from tests.support import hadoop, scenarios
from tests.support.relay import Relay, unused_port
from tests.support.scenarios import after, fill_tiny_queue
from tests.support.user import Started, unique, until

pytestmark = pytest.mark.cluster
JOBS = "/user/alice/submarine/jobs"


@pytest.fixture(scope="module")
def jobs(new_user):
    user = new_user()
    flags = [*scenarios.AWKWARD_FLAGS, *scenarios.make_awkward_folder(user), "--queue", "research"]
    return {
        "text": Started(user, "text", f"env -0 > $SPOT/env; {scenarios.LOOK_AT_AWKWARD_FOLDER}", *flags),
    }


@pytest.mark.usefixtures("jobs")
@pytest.mark.parametrize(
    ("flags", "resources", "words"),
    [
        (["--queue", "reserch"], "memory=1G", "Use one of: default, research, tiny"),
        (["--queue", "root"], "memory=1G", "no queue root that takes jobs"),
        ([], "memory=9G", "at most 8192"),
        ([], "memory=1G,vcores=99", "at most 8"),
        ([], "memory=1G,gpu=1", "no resource type yarn.io/gpu"),
    ],
)
def test_a_refused_job_leaves_no_record_and_no_application(cluster, alice, flags, resources, words):
    name = unique("refused")
    alice.job(name, "true", *flags, resources=resources).refused(2, words)
    assert name not in hadoop.names_in(cluster, JOBS)
    assert not hadoop.applications_named(cluster, name)


def test_an_unreachable_name_node_exits_3(cluster, alice):
    nowhere = f"localhost:{unused_port()}"
    env = hadoop.configuration_with(cluster, alice.folder / "conf", {hadoop.address(cluster.namenode_url): nowhere})
    alice.job("j", "true", env=env).refused(3, f"Cannot reach the NameNode at {nowhere}")
    assert not hadoop.applications_named(cluster, "j")


def test_a_user_with_no_home_is_told_so(new_user):
    new_user("carol").job("j", "true").refused(1, "Permission denied", "home folder")


def test_a_dry_run_changes_nothing_and_keeps_user_text_out_of_the_spec(cluster, alice):
    name = unique("dry")
    alice.write("marker.txt", name)
    flags = [
        "--env",
        "A=marker",
        "--env",
        "MY_TOKEN=marker",
        "--localization",
        "marker.txt:./a/marker",
        "--dry-run",
    ]
    cached = hadoop.names_in(cluster, "/user/alice/submarine/cache")
    plan = alice.job(name, "echo marker", *flags, workers=3, ps="echo marker").json()
    components = plan["service"]["components"]
    assert [(c["name"], c["number_of_containers"]) for c in components] == [
        ("master", 1),
        ("worker", 2),
        ("ps", 1),
    ]
    assert "marker" not in json.dumps(plan["service"])
    assert plan["roles"][0]["env"]["MY_TOKEN"] == "***"
    assert plan["files"] == [{"source": "marker.txt", "target": "a/marker", "bytes": len(name), "upload": True}]
    assert name not in hadoop.names_in(cluster, JOBS)
    assert components[0]["configuration"]["files"][-1]["src_file"].rpartition("/")[2] not in cached


def test_another_tools_service_is_left_alone(cluster, alice):
    name = unique("foreign")
    spec = f"/user/alice/.yarn/services/{name}/{name}.json"
    hadoop.put(cluster, spec, json.dumps({"name": name}))
    alice.job(name, "true").refused(2, f"yarn app -destroy {name}")
    assert hadoop.hdfs(cluster, spec, "GETFILESTATUS").ok
    alice.run("job", "show", "--name", name).refused(4)


def test_text_and_files_arrive_byte_for_byte(cluster, jobs):
    job = jobs["text"]
    job.result().ok()
    scenarios.assert_awkward_values_arrived(job.user.folder / "env")
    scenarios.assert_awkward_folder_arrived(job.user)
    assert hadoop.applications_named(cluster, job.name)[0]["queue"] == "root.research"
    run = f"{JOBS}/{job.name}/runs/" + hadoop.names_in(cluster, f"{JOBS}/{job.name}/runs")[0]
    assert {s["permission"] for s in hadoop.hdfs(cluster, run, "LISTSTATUS").json()["FileStatuses"]["FileStatus"]} == {
        "600"
    }
    assert hadoop.hdfs(cluster, JOBS, "LISTSTATUS", user="bob").status_code == 403


@pytest.mark.parametrize(("route", "memory"), [("direct", "memory=768M"), ("services", "memory=256M")])
def test_a_job_that_cannot_get_all_its_tasks_lets_go_of_the_rest(cluster, alice, new_user, route, memory):
    holder, flags = fill_tiny_queue(alice, "memory=512M"), ("--queue", "tiny", "--start_timeout", 5)
    job = Started(new_user(route=route), "crowded", "true", *flags, workers=2, resources=memory)
    assert job.result().code == 1
    alice.run("delete", holder).ok()
    assert job.ending()[:2] == ("FAILED", "start_deadline")
    assert hadoop.final_status(cluster, job.name) == "FAILED"


@pytest.mark.variation
def test_of_twenty_submits_one_wins_and_the_name_is_free_after_its_end(cluster, alice):
    name = unique("race")
    submits = [alice.start_job(name, f"echo {n} >> $SPOT/ran; {after('go')}", wait=False) for n in range(20)]
    codes = [submit.result().code for submit in submits]
    assert sorted(codes) == [0] + [2] * 19
    assert alice.evidence("ran") == str(codes.index(0))
    assert len(hadoop.applications_named(cluster, name)) == 1
    alice.write("go")
    until(lambda: alice.show(name)["state"] == "SUCCEEDED", "the winner's end")
    alice.job(name, "echo again >> $SPOT/ran").ok()
    assert alice.evidence("ran").splitlines() == [str(codes.index(0)), "again"]


@pytest.mark.parametrize(
    ("route", "submit"), [("direct", b"POST /ws/v1/cluster/apps?"), ("services", b"POST /app/v1/services")]
)
def test_a_lost_reply_and_failed_polls_lose_no_job(cluster, new_user, route, submit):
    alice = new_user(route=route)
    with Relay(hadoop.address(cluster.rm_url)) as relay:
        env = hadoop.configuration_with(cluster, alice.folder / "conf", {hadoop.address(cluster.rm_url): relay.address})
        job = Started(alice, "polled", f"echo > $SPOT/up; {after('go')}", env=env)
        until(lambda: hadoop.applications_named(cluster, job.name), "the submit")
        unanswered, relay.mute = unique("unanswered"), submit
        alice.job(unanswered, "true", env=env).ok()
        assert relay.cuts

        alice.evidence("up")
        relay.down, relay.cuts = True, 0
        until(lambda: relay.cuts >= 3, "polls to fail")
        relay.down = False
        alice.write("go")
        assert "Still waiting" in job.result().ok().err
    assert hadoop.final_status(cluster, unanswered) == "SUCCEEDED"
    assert [alice.show(unanswered)["applicationId"]] == [
        a["id"] for a in hadoop.applications_named(cluster, unanswered)
    ]


@pytest.mark.parametrize("route", ["direct", "services"])
def test_a_record_that_lacks_its_application_id_still_leads_to_the_job(cluster, new_user, route):
    alice = new_user(route=route)
    job = Started(alice, "unrecorded", f"echo > $SPOT/up; {scenarios.FOREVER}", wait=False)
    alice.evidence("up")
    path = f"{JOBS}/{job.name}/record-1.json"
    record = hadoop.hdfs(cluster, path, "OPEN").json()
    assert record["application_id"]
    hadoop.put(cluster, path, json.dumps(record | {"application_id": None}))
    assert alice.show(job.name)["applicationId"] == record["application_id"]
    alice.run("stop", job.name).ok()
    assert hadoop.final_status(cluster, job.name) == "KILLED"


def test_a_host_name_that_docker_would_refuse_is_refused_on_either_route(new_user):
    for route in ("direct", "services"):
        new_user(route=route).job("n" * 50, "true", "--docker_image", "tf:1").refused(2, "Shorten the job's name")


def test_following_a_status_outlasts_an_outage_that_began_before_it(cluster, new_user, client_of, caplog):
    alice, name_node = new_user(), hadoop.address(cluster.namenode_url)
    with Relay(name_node) as relay, ThreadPoolExecutor() as pool:
        alice.env |= hadoop.configuration_with(cluster, alice.folder / "conf", {name_node: relay.address})
        client, role = client_of(alice), Role(name="worker", command="echo hi", resources=Resources(memory_mb=256))
        submitted = client.submit(Job(name=unique("early"), roles=[role]))
        # The tasks use the relay too, so it stays up until they are done.
        client.wait(submitted, timeout=120)
        relay.down = True
        with pytest.raises(ClusterUnavailable):
            client.wait(submitted.name, timeout=60)
        with pytest.raises(WaitTimeout):
            client.wait(submitted, timeout=0)
        with pytest.raises(ClusterUnavailable):
            client.logs(submitted.name, follow=True)
        caplog.clear()
        waiting = pool.submit(client.wait, submitted, timeout=120)
        following = pool.submit(client_of(alice).logs, submitted, follow=True)
        until(lambda: waiting.done() or following.done() or caplog.text.count("Still waiting") == 2, "both to fail")
        relay.down = False
        assert waiting.result().state == State.SUCCEEDED
        assert b"".join(chunk.data for chunk in following.result()) == b"hi\n"


@pytest.mark.variation
def test_ten_jobs_at_once_get_no_port_clash(alice):
    started = [Started(alice, "ports", scenarios.bind_own_port(20), workers=2) for _ in range(10)]
    for job in started:
        job.result().ok()

"""Our master on the real cluster: its route, its page, its end, and what happens without it."""

import http.client
import re
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
import requests

import submarine_py
from tests.support import browser, hadoop
from tests.support.scenarios import FOREVER, ME, after, by_role
from tests.support.user import Started, processes_with, unique, until

pytestmark = pytest.mark.cluster
LABEL = "Caf\u00e9 notes"
IMPATIENT = ("--conf", "submarine.agent.heartbeat-timeout-seconds=15")


def application(cluster, job):
    (found,) = until(lambda: hadoop.applications_named(cluster, job.name), f"the submit of {job.name}")
    return found


@pytest.fixture(scope="module")
def new_user(new_user):
    """These tests start their jobs with `job run`, which would prefer Hadoop's master."""
    return partial(new_user, route="direct")


@pytest.fixture(scope="module")
def jobs(new_user):
    secrets = ("--env", "MY_SETTING=plainvalue", "--quicklink", f"{LABEL}=http://master-0:7007")
    say = by_role(master=FOREVER, worker="echo private words >&2; exit 3")
    return {
        "shown": Started(new_user(), "shown", f"echo commandword; {after('go')}", *secrets, workers=2),
        "failed": Started(new_user(), "failed", say, workers=2),
        **{
            name: Started(new_user(), name, f"echo > $SPOT/{ME}; {FOREVER}", *IMPATIENT, workers=2)
            for name in ("killed", "frozen")
        },
    }


JOB_RUN = ["job", "run", "--name", "j", "--worker_resources", "memory=1G", "--worker_launch_cmd", "true", "--dry-run"]
AS_IN_JAVAS_MANUAL = [
    *("--docker_image", "tf:1", "--num_workers", 2, "--tensorboard", "--tensorboard_docker_image", "tf:1"),
    *("--num_ps", 1, "--ps_resources", "memory=1G", "--ps_launch_cmd", "true"),
]


@pytest.mark.parametrize(
    ("words", "route"),
    [
        (["submit", "pytorch", "--name", "j", "--dry-run", "true"], "direct"),
        (["run", "--dry-run", "--", "true"], "direct"),
        (["notebook", "--name", "j", "--dry-run"], "direct"),
        ([*JOB_RUN, *AS_IN_JAVAS_MANUAL], "services"),
        ([*JOB_RUN, "--retry", 1], "direct"),
    ],
    ids=["submit", "run", "notebook", "job run", "job run with a retry"],
)
def test_auto_takes_hadoops_master_only_for_a_job_run_that_loses_nothing_by_it(new_user, words, route):
    alice = new_user(route="auto")
    alice.write("train.py")
    plan = alice.run(*words).json()
    assert plan["route"] == route and plan["service"]["components"]


def test_a_job_has_no_jvm_and_says_its_route(cluster, jobs):
    job = jobs["shown"]
    job.user.await_state(job.name, "RUNNING")
    assert job.user.get(job.name)["route"] == "direct"
    # The master, and an agent and a guard for each task.
    assert [process.name() for process in hadoop.processes_of(application(cluster, job))] == ["python3"] * 5
    assert application(cluster, job)["allocatedMB"] == 128 + 2 * 256


def test_the_page_opens_in_a_browser_through_the_proxy(cluster, jobs):
    job = jobs["shown"]
    job.user.await_state(job.name, "RUNNING")
    page = browser.open_page(application(cluster, job)["trackingUrl"] + "?user.name=alice")
    assert page.findtext(".//title") == f"{job.name}: RUNNING"
    assert page.xpath("//meta[@http-equiv='refresh']")
    rows = [[cell.text_content() for cell in row] for row in page.xpath("//table[1]//tr[td]")]
    assert [row[:3] for row in rows] == [[task, "Running", "localhost"] for task in ("master-0", "worker-0")]
    assert all(row[4].endswith(" of 256 MiB") for row in rows)
    assert "Every task is ready" in page.text_content()

    links = {link.text_content(): link.get("href") for link in page.xpath("//a")}
    assert links.keys() == {LABEL, "logs"} and not page.xpath("//script | //*[@src] | //link")
    assert links[LABEL] == "http://127.0.0.1:7007/"
    assert "stdout.txt" in requests.get(links["logs"], params={"user.name": "alice"}, timeout=60).text
    assert not [word for word in ("commandword", "MY_SETTING", "plainvalue") if word in page.text_content()]


def test_the_page_answers_only_the_proxy_and_changes_nothing(cluster, jobs):
    job = jobs["shown"]
    job.user.await_state(job.name, "RUNNING")
    found = application(cluster, job)
    proxied = (requests.get(found["trackingUrl"], params={"user.name": name}, timeout=60) for name in ("alice", "bob"))
    assert [(reply.status_code, "master-0" in reply.text) for reply in proxied] == [(200, True), (403, False)]
    # Only YARN's own log has the path that the master registered.
    accesses = (cluster.folder / "logs/resourcemanager.log").read_text()
    path = re.search(rf"unchecked http://{found['amRPCAddress']}(/\w+/)", accesses)[1]

    def ask(method, source, path=path):
        connection = http.client.HTTPConnection(found["amRPCAddress"], timeout=60, source_address=(source, 0))
        connection.request(method, path, headers={"Cookie": "proxy-user=alice"})
        reply = connection.getresponse()
        return reply.status, job.name.encode() in reply.read()

    # The proxy is at 127.0.0.1.
    assert (ask("GET", "127.0.0.1"), ask("PUT", "127.0.0.1")) == ((200, True), (405, False))
    assert ask("GET", "127.0.0.2") == ask("GET", "127.0.0.1", "/") == (403, False)
    job.user.write("go")
    assert "Route: direct" in job.result().ok().err
    assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"


def test_yarns_diagnostics_give_the_cause_but_not_the_tasks_words(cluster, jobs):
    job = jobs["failed"]
    assert "private words" in job.result().err
    assert hadoop.final_status(cluster, job.name) == "FAILED"
    assert application(cluster, job)["diagnostics"] == "worker-0 exited with code 3."


@pytest.mark.parametrize(("name", "number"), [("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)])
def test_without_their_master_all_tasks_stop_and_the_job_fails(cluster, jobs, name, number):
    job = jobs[name]
    job.user.evidence("master-0"), job.user.evidence("worker-0")
    hadoop.process_of(application(cluster, job), "--master").send_signal(number)
    until(lambda: not processes_with("SUBMARINE_JOB", job.name), "the tasks to stop", seconds=60)
    assert job.result().code == 1
    assert job.ending()[0] == "FAILED"
    assert "master" in job.user.get(job.name)["message"]
    assert "Assigned container" in job.user.run("logs", job.name, "--diagnose").ok().out, "the first master's log"
    assert hadoop.final_status(cluster, job.name) == "FAILED"


def test_a_second_master_takes_over_and_spends_a_retry(cluster, alice):
    quick = ("--conf", "submarine.job.stop-grace-seconds=1")
    log = f"echo $SUBMARINE_ATTEMPT | tee -a $SUBMARINE_OUTPUT_DIR/{ME} > $SPOT/{ME}.$SUBMARINE_ATTEMPT; {FOREVER}"
    job = Started(alice, "orphan", log, "--retry", 1, *IMPATIENT, *quick, workers=2)
    saved = f"/user/alice/submarine/jobs/{job.name}/staging/checkpoint_path/worker-0"
    until(lambda: hadoop.hdfs(cluster, saved, "OPEN").text == "1\n", "the first copy")
    hadoop.process_of(application(cluster, job), "--master").kill()
    until(lambda: hadoop.hdfs(cluster, saved, "OPEN").text == "1\n2\n", "the second attempt's copy")
    assert [each["reason"] for each in alice.get(job.name)["attempts"]] == ["application_failed", None]
    assert alice.run("logs", job.name, "--previous", "--diagnose").ok().out.count("master-0 of orphan") == 1
    assert "KILLED: Stopped by alice" in (stopped := alice.run("stop", job.name).ok()).out and not stopped.err
    assert hadoop.final_status(cluster, job.name) == "KILLED"


def test_the_services_route_says_what_it_cannot_do(new_user):
    alice = new_user(route="services")
    alice.job("j", "true", "--min_workers", 1).refused(2, "no elastic job", "submarine.yarn.submit to auto")
    assert "no lost container" in alice.job("j", "true", "--retry", 1, "--dry-run").ok().err


def with_no_python_for_masters(alice, queue):
    # The nodes' answer is remembered for each spelling of a queue, and this one must not reach other tests.
    alice.env["SUBMARINE_JOB_DEFAULT_QUEUE"] = queue
    # The test's node has a Python, so this copy's launcher overlooks it when it is to start a master.
    package = shutil.copytree(Path(submarine_py.__file__).parent, alice.folder / "copy/submarine_py")
    launcher = package / "master/launcher.sh"
    only_shipped = '    case "$1:$python" in --master:[!.]*) continue ;; esac\n'
    launcher.write_text(launcher.read_text().replace('    if "$python"', f'{only_shipped}    if "$python"'))
    alice.env["PYTHONPATH"] = str(package.parent)
    return alice


def test_on_a_node_with_no_python_the_master_gets_the_jobs_own(cluster, new_user):
    alice = with_no_python_for_masters(new_user("bob"), "root.research")
    for name in ("python", "python3"):
        alice.write(f"env/bin/{name}", '#!/bin/sh\nexec /usr/bin/python3 "$@"', 0o755)
    environment = shutil.make_archive(alice.folder / "env", "gztar", alice.folder / "env")
    job, bare = (
        Started(alice, "fallback", after("go"), "--python_env", environment, workers=2),
        Started(alice, "bare", "true"),
    )
    alice.await_state(job.name, "RUNNING")
    assert Path(hadoop.process_of(application(cluster, job), "--master").cwd(), "__submarine_python/bin").is_dir()
    alice.write("go")
    job.result().ok()
    assert bare.result().code == 1
    assert "submarine install-python" in bare.result().err


@pytest.mark.variation
def test_nodes_with_no_python_are_asked_with_one_that_is_sent(cluster, new_user):
    user = with_no_python_for_masters(new_user("bob"), "research")
    user.job(unique("built"), "python -c 'import ssl'", "--python", "3.12").ok()

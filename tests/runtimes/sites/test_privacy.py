"""What bob can learn of alice's jobs, on a Kerberised cluster with ACLs."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import browser, events
from tests.support.parts import conda_env, require
from tests.support.scenarios import FOREVER
from tests.support.user import User, processes_with, until

pytestmark = pytest.mark.variation
PRIVATE = ["acme-merger", "0.91828", "private-words", "loss", "master-0", "worker-0", "Scheduler-"]
QUEUE_ADMINS = {"yarn.scheduler.capacity.root.acl_administer_queue": "yarn"}


def curl(url, env=None, account=None, *flags):
    words = ["curl", "-s", "-L", "-m", "30", "--negotiate", "-u", ":", "-b", "/dev/null", *flags, url]
    return subprocess.run(words, env=env, user=account, cwd="/", capture_output=True, timeout=60).stdout.decode(
        "latin-1"
    )


def listening_ports(application_id):
    """Every port of the application's processes, which bob could find by scanning the node."""
    ports = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if application_id.removeprefix("application") in process.environ().get("CONTAINER_ID", ""):
                ports |= {each.laddr.port for each in process.net_connections("tcp") if each.status == "LISTEN"}
    return ports


@pytest.mark.timeout(900)
def test_bob_learns_nothing_that_yarn_does_not_list(site, tmp_path):
    require(os.geteuid() == 0, "root, to call as another account")
    cluster, alice = site(kerberos=True, settings=QUEUE_ADMINS)
    (tmp_path / "bob").mkdir()
    bob = User(tmp_path / "bob", cluster.environment("bob"))
    alice.write("write.py", events.WRITER)
    train = f"echo private-words; echo 0.91828 | {sys.executable} {alice.folder}/write.py; {FOREVER}"
    board = ["--tensorboard", "--env", f"PATH={sys.prefix}/bin:/usr/bin:/bin", *events.OFTEN]
    engines = ["--memory", "1Gi", "--env", f"PATH={conda_env('engines')}/bin:/usr/bin:/bin"]
    score = f"""echo '{{"auc": 0.91828}}' > $SUBMARINE_OUTPUT_DIR/metrics.json; {FOREVER}"""
    submits = [
        alice.start("submit", "pytorch", "--name", "fit", "--memory", "1Gi", *board, train),
        alice.start("submit", "plain", "--name", "open", "--memory", "1Gi", "--share", *board, train),
        alice.start_job("java", train, *board, resources="memory=1G", wait=False),
        alice.start("sweep", "--name", "tune", "--memory", "256Mi", "--param", "customer=acme-merger", score),
        alice.start("submit", "dask", "--name", "sums", *engines, FOREVER),
    ]
    notebook = alice.start("notebook", *engines)
    notebook_url = notebook.process.stdout.readline().decode().strip()
    for submit in submits:
        submit.result().ok()
    boards = {name: events.tensorboard_url(alice, name) for name in ("fit", "open", "java")}
    for url in boards.values():
        until(lambda url=url: events.scalars(url), "alice's curves", 90)
    forwards = [alice.start("port-forward", *words) for words in (("sums", "dashboard"), ("fit", "tensorboard"))]
    dashboard, forwarded = (f"http://{each.process.stdout.readline().decode().strip()}/" for each in forwards)

    # Alice opens hers, just as they are shown.
    with browser.Tab(boards["fit"]) as tab:
        until(lambda: "loss" in (tab.evaluate("document.body?.innerText") or ""), "the curve's card", 120)
    until(lambda: "Scheduler-" in curl(f"{dashboard}json/identity.json"), "Dask's page", 60)
    assert "loss" in curl(f"{forwarded}data/plugin/scalars/tags")
    listed = {
        each["name"]: each for each in json.loads(curl(f"{cluster.rm_url}/ws/v1/cluster/apps", bob.env))["apps"]["app"]
    }
    assert "acme-merger" in curl(listed["tune"]["trackingUrl"], alice.env)
    assert boards["fit"] in curl(listed["fit"]["trackingUrl"], alice.env)

    def try_as_bob(name):
        """Returns all that he is told, at each address that YARN or the product shows and at each open port."""
        application = listed[name]
        said = [bob.run(*words, application["id"]) for words in (["get", "-e"], ["logs", "--all"], ["trials"])]
        texts = [each.out + each.err for each in said] + [json.dumps(application)]
        urls = set(re.findall(r"https?://[^\s\"',]+", " ".join(texts))) - {cluster.rm_url}
        urls |= {f"{application['trackingUrl']}?proxyapproved=true", f"{cluster.rm_url}/app/v1/services/{name}"}
        urls |= {f"{cluster.rm_url}/cluster/app/{application['id']}"}
        for container in (f"{application['id'].replace('application', 'container')}_01_00000{n}" for n in (1, 2, 3)):
            urls |= {f"{cluster.nodemanager_url}/ws/v1/node/containerlogs/{container}/stdout.txt"}
        # After the proxy's warning, its cookie lets the second request through.
        texts += [curl(url, bob.env, None, url) for url in urls]
        for port in listening_ports(application["id"]):
            for path in ("", "data/plugin/scalars/tags", "json/identity.json", "api/contents"):
                texts.append(
                    curl(f"http://127.0.0.1:{port}/{path}", None, "nobody", "-m", "2", "-H", "Cookie: proxy-user=alice")
                )
        return {word for word in PRIVATE if word in " ".join(texts)}

    assert try_as_bob("open") >= {"loss", "worker-0"}, "what is shared, he finds"
    learnt = {name: try_as_bob(name) for name in ("fit", "java", "tune", "sums", "notebook")}
    assert not any(learnt.values()), learnt
    assert "JupyterLab" in curl(notebook_url)
    assert [curl(url, None, "nobody") for url in (dashboard, forwarded, notebook_url)] == [""] * 3
    bob.run("logs", listed["fit"]["id"], "--all").refused(1, "YARN refused to show bob the logs")
    bob.run("data", "ls", "/user/alice/submarine/jobs").refused(1, "denied")

    notebook.process.send_signal(signal.SIGINT)
    alice.run("stop", "fit", "open", "java", "tune", "sums", "--grace", "1s")
    assert all("came from another user" in each.result().err for each in (*forwards, notebook))
    until(lambda: not processes_with("SUBMARINE_JOB", "sums"), "the jobs to end")

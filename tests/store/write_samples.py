"""Writes this release's folder in tests/stored, by running jobs on the local runtime.

Run it once for each release that adds a format or a field: python -m tests.store.write_samples
"""

import copy
import getpass
import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path
from unittest import mock

from submarine_py import Client, Job, Role, __version__
from submarine_py.common.files import documents
from submarine_py.common.files.tokens import HDFS_KIND, Token
from submarine_py.common.protocol import formats
from submarine_py.common.protocol.calls import CallFiles
from submarine_py.runtimes.base import Launch
from submarine_py.runtimes.yarn.containers import SiteFacts
from submarine_py.runtimes.yarn.direct import master_plan
from submarine_py.settings import Settings
from submarine_py.store.locations import Locations
from tests.support import schedules
from tests.support.parts import REPOSITORY, write_xml
from tests.support.pipelines import receiver
from tests.support.user import User, until

TARGET = REPOSITORY / f"tests/stored/release-{__version__.rpartition('.')[0]}"
# Git keeps no times, and manifests know a file by its size and time.
TIMES_FILE = "times.txt"
SMALL = ("--memory", "256Mi", "--code", "")
PLAIN_PATH = ("--env", "PATH=/usr/bin:/bin")
# Keys, working directories, locks, and what only saves time.
LEFT_OUT = re.compile(
    r"(^|/)(key\.pem|submit-count|work|lock|starting|localized|reserve|hashes|finished|submitting|\w+\.log)(/|$)"
)
KILLED_AFTER_THE_CLAIM = """
import os
from submarine_py.cli.main import main
from submarine_py.cron.ticking.runs import Runs

Runs.publish_draft = lambda *_: os._exit(9)
main()
"""


def run_folder(user, name):
    return max((user.home / "jobs" / name / "runs").iterdir())


def write_gangs(user):
    for name in "ab":
        user.write(f"{user.home}/datasets/digits/{name}", f"{name}\n")
    user.write("note.txt", "localized\n")
    command = "echo rank $RANK $(cat note.txt digits/*); [ $RANK = 1 ] || echo weights > $SUBMARINE_OUTPUT_DIR/model"
    files = ("--localization", "note.txt", "--data-shard", user.home / "datasets/digits")
    own = ("--workers", 2, "--label", "team=vision", "--conf", "submarine.job.stop-grace-seconds=7")
    user.run("submit", "pytorch", "--name", "trained", *SMALL, *files, *own, "--wait", command).ok()
    user.run("submit", "plain", "--name", "crashed", *SMALL, "--retry", 1, "--wait", "echo boom >&2; exit 3")

    elastic = ("--workers", 2, "--min-workers", 1, "[ $SUBMARINE_ATTEMPT = 2 ] || exec sleep 600")
    for name, words in {"resized": elastic, "stopped": ["exec sleep 600"], "lost": ["exec sleep 600"]}.items():
        user.run("submit", "plain", "--name", name, *SMALL, *words).ok()
        user.await_state(name, "RUNNING")
    user.run("scale", "resized", "--workers", 1).ok()
    user.run("wait", "resized").ok()
    user.run("stop", "stopped").ok()
    os.kill(json.loads((run_folder(user, "lost") / "supervisor.json").read_text())["pid"], signal.SIGKILL)
    user.run("wait", "lost")


def write_sweep(user):
    """Its second trial succeeds only when the sweep is resumed."""
    command = """cd $SUBMARINE_OUTPUT_DIR; echo trial %n%; echo '{"loss": 0.'%n%} > metrics.json; """
    command += "[ %n% != 2 ] || [ -e tried ] || { touch tried; exit 3; }"
    user.run("sweep", "--name", "tuned", "--param", "n=1,2,3", *SMALL, "--wait", command)
    user.run("rerun", "tuned", "--resume", "--wait").ok()


def write_search(user):
    """Its third trial is stopped early, and its fourth by hand."""
    command = """echo '{"step": 1, "loss": '%n%} > $SUBMARINE_OUTPUT_DIR/metrics.jsonl; """
    command += "[ %n% -lt 3 ] && sleep 3 || exec sleep 600"
    rule = "--metric", "loss", "--goal", "min", "--early-stop", "asha"
    user.run("sweep", "--name", "searched", "--param", "n=2,1,3,4", *rule, *SMALL, command).ok()
    user.run("stop", "searched", "--trial", 4).ok()
    user.run("wait", "searched").ok()


def write_pipeline(user):
    user.run(
        "run", "--detach", "--name", "prepare", *SMALL, "sleep 3; cd $SUBMARINE_OUTPUT_DIR; echo 1 > a; echo 2 > b"
    )
    with receiver() as hook:
        own = "--key", "monday", "--notify", hook.url, "--checkpoint-path", user.home / "staging/scores"
        user.run(
            "map", "--name", "score", *own, *SMALL, "--wait", "job:prepare", "cp %file% $SUBMARINE_OUTPUT_DIR"
        ).ok()
    by_hand = {"SUBMARINE_CRON_SCHEDULER": "none"}
    user.run("cron", "run", "--name", "up", "--schedule", "@yearly", *SMALL, *PLAIN_PATH, "true", env=by_hand).ok()
    chained = "--after", "up", "--data", "job:up"
    user.run("cron", "run", "--name", "down", *chained, *SMALL, *PLAIN_PATH, "true", env=by_hand).ok()


def write_functions(user):
    """A built-in function is pickled by its name, so its pickle has no path and fits every Python."""
    client, messages = Client(settings={"submarine.executor.route": "store"}), {}
    client.result(client.submit(Job.from_function(pow, args=[2, 10], name="called", resources="memory=256M")))
    read, write = CallFiles.read, CallFiles.write

    def read_and_keep(files, name):
        return messages.setdefault(name, read(files, name))

    def write_and_keep(files, name, data):
        write(files, name, messages.setdefault(name, data))

    # Each message is deleted as soon as it is read.
    keeping = mock.patch.multiple(CallFiles, read=read_and_keep, write=write_and_keep)
    with keeping, client.executor(name="pool", resources="memory=256M") as executor:
        assert executor.submit(pow, 2, 5).result() == 32
    for name, data in messages.items():
        user.write(run_folder(user, "pool") / "calls" / name, data)


def write_schedules(user):
    user.run("cron", "plain", "--name", "gone", "--schedule", "@yearly", *SMALL, "true").ok()
    user.run("cron", "delete", "gone").ok()
    until(lambda: not user.processes(), "the scheduler's end")

    user.env["SUBMARINE_CRON_SCHEDULER"] = "none"
    often = ("--schedule", "@every 1s", *SMALL, *PLAIN_PATH)
    own = ("--timezone", "Europe/Berlin", "--concurrency-policy", "Forbid", "--deadline", "2200-01-01T00:00:00Z")
    user.run("cron", "tf", "--name", "nightly", *often, *own, "--localization", "note.txt", "cat note.txt").ok()
    user.run("cron", "tf", "--name", "brief", *often, "--history-limit", 0, "echo x > %checkpoint_path%/x").ok()
    names = schedules.tick(user)
    user.run("wait", *names).ok()
    for name in ("nightly", "brief"):
        user.run("cron", "suspend", name).ok()
    schedules.tick(user)

    user.write("project/try.sh", "echo tried $1\n")
    sweep = ("--param", "n=4", "--code", "project", "sh try.sh %n%")
    user.run("cron", "sweep", "--name", "drafted", "--schedule", "@every 1s", *SMALL[:2], *PLAIN_PATH, *sweep).ok()
    killed = copy.copy(user)
    killed.program = [sys.executable, "-c", KILLED_AFTER_THE_CLAIM]
    until(lambda: killed.run("cron", "tick").code == 9, "the first slot")
    user.run("cron", "suspend", "drafted").ok()


def write_what_only_yarn_has(user):
    """No local run has these, so the product's own functions make them for a site that is never called."""
    addresses = {"yarn.resourcemanager.hostname": "resourcemanager", "yarn.web-proxy.address": "proxy:9046"}
    write_xml(user.folder / "site/yarn-site.xml", addresses)
    write_xml(user.folder / "site/core-site.xml", {})
    site = Locations(Settings(user.folder / "site"), tasks_are_local=False).site
    resource_manager = mock.Mock(setting=site.configuration.get, scheduler_addresses=lambda: ["resourcemanager:8030"])
    plan = formats.read_plan(str(run_folder(user, "stopped") / formats.PLAN_FILE))
    role = Role(name="worker", command="true", resources="memory=256M,gpu=1", image="library/python:3", link="Page")
    files = {"worker": [formats.StoredFile(formats.PLAN_LINK, f"{plan.run_folder}/{formats.PLAN_FILE}")]}
    launch = Launch(Job(name=plan.job, roles=[role]), "", plan.run_folder, files, None)
    facts = SiteFacts(user="alice", home="", has_visibility=True, kerberos=True, dns_domain="", on_default_fs=str)
    plan = plan._replace(yarn=master_plan(launch, facts, site, resource_manager, "hdfs://namenode:8020"))
    token = formats.FreshToken(Token(b"sample", b"no password", HDFS_KIND, b"namenode:8020").url_form(), 1800000000.0)
    user.write(user.home / "yarn-only" / formats.PLAN_FILE, documents.encode(plan))
    user.write(user.home / "yarn-only" / formats.TOKENS_FILE, documents.encode(formats.FreshTokens([token])))


def copy_out(user, own_user):
    jobs = [json.loads(path.read_text()) for path in user.home.rglob("job.json")]
    users_uploads = {Path(file["path"]) for job in jobs for file in job["kept"].values()}
    stand_ins = {str(user.home): "/STORE", sys.executable: "/usr/bin/python3", socket.gethostname(): "node1"}
    own = [str(user.folder), str(REPOSITORY), sys.prefix, socket.gethostname(), f'user":"{own_user}', "PRIVATE KEY"]
    times = []
    for path in sorted(path for path in user.home.rglob("*") if path.is_file()):
        name = path.relative_to(user.home)
        is_empty_log = path.name in (formats.STDOUT_LOG, formats.STDERR_LOG) and not path.stat().st_size
        if LEFT_OUT.search(str(name)) or is_empty_log or (name.parts[0] == "cache" and path not in users_uploads):
            continue
        data = path.read_bytes()
        for text, stand_in in stand_ins.items():
            data = re.sub(rb"(?<!\w)%s\b" % re.escape(text.encode()), stand_in.encode(), data)
        assert not [text for text in own if re.search(rb"(?<!\w)%s(?!\w)" % re.escape(text.encode()), data)], name
        (TARGET / name).parent.mkdir(parents=True, exist_ok=True)
        (TARGET / name).write_bytes(data)
        times.append(f"{path.stat().st_mtime_ns} {name}\n")
    (TARGET / TIMES_FILE).write_text("".join(times))


def main():
    if TARGET.exists():
        sys.exit(f"{TARGET} exists, and a release's samples never change. Raise the version first.")
    folder, own_user = Path(tempfile.mkdtemp()).resolve(), getpass.getuser()
    (folder / "no-hadoop").mkdir()
    env = {"SUBMARINE_RUNTIME_CLASS": "local", "HADOOP_CONF_DIR": str(folder / "no-hadoop"), "LOGNAME": "alice"}
    with User(folder, env) as user, mock.patch.dict(os.environ, user.env):
        jobs = write_gangs, write_sweep, write_search, write_functions
        for write in (*jobs, write_schedules, write_pipeline, write_what_only_yarn_has):
            write(user)
    copy_out(user, own_user)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

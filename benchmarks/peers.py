"""The same two-task job, as curl and skein submit it."""

import json
import os
from typing import NamedTuple

from .bench import TASK_MEMORY_MB, Bench
from .timing import Timing

CURL = ("curl", "--disable", "--silent", "--show-error", "--fail")


class Lifetime(NamedTuple):
    start: float
    """From the command's start until both tasks have run their first instruction."""
    end: float
    """From the last task's exit until YARN has the final status."""


def post_bare_service(bench: Bench, name: str, command: str) -> Timing:
    component = {
        "name": "worker",
        "number_of_containers": 2,
        "launch_command": command,
        "restart_policy": "NEVER",
        "resource": {"cpus": 1, "memory": str(TASK_MEMORY_MB)},
    }
    # Masters of different users collide in the default folder.
    configuration = {"properties": {"hadoop.tmp.dir": f"/user/{bench.user}/tmp"}}
    spec = {"name": name, "version": "1", "configuration": configuration, "components": [component]}
    url = f"{bench.cluster.rm_url}/app/v1/services?user.name={bench.user}"
    return bench.run(*CURL, "--header", "Content-Type: application/json", "--data", json.dumps(spec), url)


def bare_service_lifetime(bench: Bench) -> Lifetime:
    name, marks = bench.new_name("bare"), bench.new_marks()
    # YARN adds redirections of its own to the end of the command.
    posted = post_bare_service(bench, name, f"{marks.command('ran')}; true")
    last = marks.times("ran", 2)[-1]
    finished = bench.finish_time(name)
    bench.settle()
    bench.bare_starts.append(last - posted.began)
    return Lifetime(last - posted.began, finished - last)


def skein_lifetime(bench: Bench) -> Lifetime:
    name, marks = bench.new_name("skein"), bench.new_marks()
    submitted = _run_skein(bench, name, marks.command("ran"))
    last = marks.times("ran", 2)[-1]
    finished = bench.finish_time(name)
    bench.settle()
    return Lifetime(last - submitted.began, finished - last)


def submit_with_skein(bench: Bench) -> Timing:
    timing = _run_skein(bench, bench.new_name("skein"), "true")
    bench.settle()
    return timing


def _run_skein(bench: Bench, name: str, command: str) -> Timing:
    service = {"instances": 2, "resources": {"memory": TASK_MEMORY_MB, "vcores": 1}, "script": command}
    spec = bench.scratch / "skein.json"
    spec.write_text(json.dumps({"name": name, "services": {"worker": service}}))
    own_folder = f"SKEIN_CONFIG={bench.scratch / 'skein'}"
    return bench.run("env", own_folder, os.environ.get("SKEIN", "skein"), "application", "submit", spec)

"""`run`, a project's defaults, and the commands that scripts need beside them."""

import os
import re
import signal
import socket

import pytest

from submarine_py.cli.commands import job
from submarine_py.cli.java import job_file
from tests.support import manual, schedules
from tests.support.parts import on_yarn_only_with_all
from tests.support.user import unique, until

SMALL = "--memory", "256Mi"
PROJECT = """\ufeff[tool.submarine]\r
Workers = 2\r
framework = "pytorch"\r
python_env = ""\r
tensorboard = true\r
fail-fast = true\r
env = { A = 1, B = "two words" }\r
conf.submarine.job.stop-grace-seconds = 1\r
param = { lr = [0.1, "a,b"] }\r
"""


@pytest.mark.slow
def test_it_is_like_running_the_command_here(anywhere):
    anywhere.write("bin/tool", '#!/bin/sh\nprintf "[%s]" "$@"; cat lib/café; echo oops >&2; touch new; exit 7', 0o755)
    anywhere.write("lib/café", "text")
    anywhere.write(".gitignore", "ignored")
    anywhere.write("ignored")
    name = unique("run")
    result = anywhere.run("run", "--name", name, *SMALL, "--", "bin/tool", "--lr", "two words", "$HOME", "")
    assert (result.code, result.out) == (7, "[--lr][two words][$HOME][]text")
    assert "Sending 3 files" in result.err and result.err.count("oops") == 1
    assert anywhere.get(name)["route"] != "services"
    anywhere.write("lib/café", "edited")
    assert anywhere.run("rerun", name, "--wait").code == 1 and "text" in anywhere.run("logs", name).out
    assert anywhere.run(
        "run", "--name", name, *SMALL, "--workers", 2, "ls ignored 2>/dev/null; cat lib/*"
    ).ok().out in (
        "[worker-0] edited\n[worker-1] edited\n",
        "[worker-1] edited\n[worker-0] edited\n",
    )


@pytest.mark.slow
def test_ctrl_c_stops_the_job_and_detach_leaves_it(local):
    local.write("My Project_2/a")
    flags = "--code", "My Project_2", "-l", "team=a"
    running = local.start("run", *flags, "echo > $SUBMARINE_OUTPUT_DIR/one; echo began; sleep 600")
    assert running.process.stdout.readline() == b"began\n"
    running.process.send_signal(signal.SIGINT)
    assert running.result().code == 130 and local.get("my-project-2")["status"] == "KILLED"
    local.run("run", "--name", "other", "--detach", "-l", "team=b", "ls $SUBMARINE_OUTPUT_DIR; nowhere").ok()
    waited = local.run("wait", "my-project-2", "other")
    assert waited.code == 1 and "other FAILED" in waited.out and "--python-env" in waited.err
    local.run("wait", "other", "nobody").refused(4, "nobody")
    assert [each["name"] for each in local.run("list", "-l", "team=b", "-o", "json").json()] == ["other"]


@pytest.mark.slow
def test_a_rerun_needs_nothing_of_this_folder_and_may_resume(local):
    local.write("step.sh", "echo $A >> $SUBMARINE_OUTPUT_DIR/steps; cat $SUBMARINE_OUTPUT_DIR/steps")
    local.job("j", "sh step.sh", "--localization", "step.sh", "--env", "A=a").ok()
    (local.folder / "step.sh").unlink()
    for flags, steps in ((["--resume"], "a\na\n"), ([], "a\n")):
        local.run("rerun", "j", "--wait", *flags).ok()
        assert local.run("logs", "j").out == steps
    for stored in local.home.rglob("job.json"):
        stored.unlink()
    local.run("rerun", "j").refused(1, "submit it anew", "--worker_launch_cmd")


@pytest.mark.slow
def test_a_schedule_keeps_the_folder_as_it_was(local):
    local.write("project/a", "then")
    schedules.create(local, "s", "@every 1s", "cat a", "--code", "project", *schedules.BY_HAND).ok()
    local.write("project/a", "later")
    (name,) = until(lambda: schedules.tick(local), "a run")
    local.run("wait", name).ok()
    assert local.run("logs", name).out == "then"
    local.run("cron", "delete", "s").ok()


def test_a_project_has_defaults_and_a_flag_overrides_them(in_process):
    in_process.write("pyproject.toml", PROJECT)
    roles = in_process.run("run", "--dry-run", "true").json()["roles"]
    assert [role["name"] for role in roles] == ["master", "worker", "tensorboard"]
    (role,) = in_process.run("run", "--workers", 1, "--tensorboard=false", "-e", "A=3", "--dry-run", "true").json()[
        "roles"
    ]
    assert role["env"].items() >= {("A", "3"), ("B", "two words")}
    assert in_process.run("sweep", "--name", "j", "--dry-run", "true").json()["trials"] == [
        {"lr": "0.1"},
        {"lr": "a,b"},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wokers = 2", "Did you mean workers? The keys are: after, "),
        ("memory = 'lots'", "memory in [tool.submarine] of pyproject.toml: 'lots' is not"),
        ("resume = 'yes'", "true or false"),
        ("gpus = [1]", "one text or number"),
        ("gpus = ", "Cannot read pyproject.toml"),
    ],
)
def test_a_bad_default_is_named(in_process, line, message):
    in_process.write("pyproject.toml", f"[tool.submarine]\n{line}\n")
    in_process.run("run", "true").refused(2, message)


def test_a_job_file_has_a_key_for_each_flag():
    def fields(layout):
        for entry in layout.values():
            yield from fields(entry) if isinstance(entry, dict) else [entry[0]]

    flags = {option.name for option in job.run.params if not option.hidden}
    said_otherwise = {"env", "conf", "tensorboard"}
    of_the_command = {"job_file", "dry_run", "insecure", "verbose", "loglevel"}
    assert flags - set(fields(job_file._LAYOUT)) == said_otherwise | of_the_command


def test_a_job_file_says_what_only_submit_has_flags_for(in_process):
    in_process.write("project/a")
    in_process.write(
        "job.yaml",
        """
        spec: {name: j}
        configs: {code: project, working_dir: sub, labels: {a: b}, conf: {submarine.job.stop-grace-seconds: 2}}
        scheduling: {start_timeout: 90, finish_grace: 1s}
        roles:
          worker: {replicas: 1, resources: memory=1G, launch_cmd: 'pwd; ls'}
          evaluator: {replicas: 1, resources: memory=1G, launch_cmd: 'true'}
        """,
    )
    in_process.run("job", "run", "-f", "job.yaml", "--wait_job_finish").ok()
    assert in_process.run("logs", "j").out.endswith("/sub\na\n") and in_process.get("j")["labels"] == {"a": "b"}


@pytest.mark.slow
@on_yarn_only_with_all
def test_a_forward_carries_any_bytes_and_listens_on_loopback_alone(anywhere):
    echo = """import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["SUBMARINE_PORT"]))); print("up", flush=True)
connection = server.accept()[0]; connection.sendall(connection.makefile("rb").read()[::-1]); connection.close()
server.accept()"""
    name = unique("echo")
    running = anywhere.start("run", "--name", name, *SMALL, "--", "python3", "-c", echo)
    assert running.process.stdout.readline() == b"up\n"
    anywhere.run("port-forward", name, "nope").refused(2, "The job has: main")
    anywhere.run("port-forward", name, "0.0.0.0:1:main").refused(2, "always 127.0.0.1")
    forward = anywhere.start("port-forward", name, anywhere.get(name)["instances"][0]["ports"]["main"])
    host, port = forward.process.stdout.readline().decode().split(":")
    assert socket.socket().connect_ex(("127.0.0.2", int(port))) != 0
    with socket.create_connection((host, int(port)), 60) as connection:
        connection.sendall(data := os.urandom(20 * 2**20))
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == data[::-1]
    with socket.create_connection((host, int(port)), 60):
        assert running.result().code == 0
    assert "SUCCEEDED" in forward.result().ok().err


def test_no_status_line_comes_before_the_output_that_it_follows_or_names_a_task_twice(local):
    command = "echo said $SUBMARINE_ATTEMPT; exit $((2 - SUBMARINE_ATTEMPT))"
    words = f"run --name j --code '' --memory 256Mi --workers 2 --retry 1 '{command}'"
    printed = manual.run_script(local, f"submarine {words}").partition("Submitted")[2]
    assert printed.rindex("] said 2") < printed.index("exited with code 0")
    assert not re.search(r"(worker-\d): \1|ING: \w+ing: ", printed)

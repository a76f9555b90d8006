"""The agent, in real processes, on the oldest Python that it supports and on the client's."""

import getpass
import json
import os
import random
import signal
import socket
import ssl
import subprocess
import sys

import psutil
import pytest

from submarine_py.staging import run_key
from tests.support import scenarios
from tests.support.parts import conda_env
from tests.support.scenarios import FOREVER, ME, after, by_role
from tests.support.user import until

pytestmark = pytest.mark.slow
TELL_AGENT = f"echo $PPID > $SPOT/{ME}"
DETACH = "(env -i SUBMARINE_HOME=$SUBMARINE_HOME setsid sleep 600 &)"
SAVED = "submarine-home/jobs/j/staging/checkpoint_path"
PAUSE_IN_A_FILE = f"""
cd $SUBMARINE_OUTPUT_DIR
if [ $SUBMARINE_ATTEMPT = 2 ]; then cat new/* > $SPOT/loaded; exit; fi
mkdir new; echo whole > new/model
until test -e $SPOT/{SAVED}/new/model; do sleep 0.05; done
exec 3> new/model 4> new/optimizer; echo half of it >&3; echo half of it >&4
sleep 1.5; echo $$ > $SPOT/paused; exec sleep 600
"""


@pytest.fixture(params=["3.6", "current"])
def user(request, local):
    python = str(conda_env("python3.6") / "bin/python3") if request.param == "3.6" else sys.executable
    local.env["PATH"] = os.path.dirname(python) + os.pathsep + local.env["PATH"]
    # As in a YARN container, on a node that lacks the locale.
    local.env |= {"LC_ALL": "xx_XX.UTF-8", "HOME": "/home/", "MALLOC_ARENA_MAX": "4"}
    local.python = python
    return local


def run_folder(user, name="j"):
    return next((user.home / "jobs" / name / "runs").iterdir())


def agent_of(user, task):
    return psutil.Process(int(user.evidence(task)))


def launch(user, role, index, plan=None):
    """Start a task's agent as Hadoop's service master does, so that the chief's coordinates."""
    run, work = run_folder(user), user.folder / f"again-{role}"
    work.mkdir()
    agent = next((user.home / "cache").iterdir())
    for link, source in {"agent": agent, "plan": plan or run / "plan.json", "key": run / "key.pem"}.items():
        (work / f"__submarine_{link}").symlink_to(source)
    command = ["/bin/sh", "__submarine_agent", role, str(index)]
    return subprocess.Popen(command, cwd=work, env=user.env | {"LOG_DIR": str(work)}, stderr=subprocess.PIPE)


def relaunch(user, role, index):
    with launch(user, role, index) as agent:
        return agent.wait(60)


def test_tasks_get_their_variables_and_files(user):
    flags = [*scenarios.AWKWARD_FLAGS, *scenarios.make_awkward_folder(user), "--wait_all_workers"]
    dump = f"readlink /proc/$PPID/exe > $SPOT/python; touch ~/x && env -0 > $SPOT/{ME}"
    command = f"{dump}; test {ME} != master-0 || {{ {after('ps-0')}; {scenarios.LOOK_AT_AWKWARD_FOLDER}\n}}"
    user.job("j", command, *flags, workers=3, ps=f"{dump}; {FOREVER}").ok()

    assert user.evidence("python") == os.path.realpath(user.python)
    scenarios.assert_awkward_values_arrived(user.folder / "worker-1")
    scenarios.assert_awkward_folder_arrived(user)
    seen = {task: scenarios.environment_in(user.folder / task) for task in ("master-0", "worker-1", "ps-0")}
    configs = {task: json.loads(env[b"TF_CONFIG"]) for task, env in seen.items()}
    cluster = configs["ps-0"]["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {"chief": 1, "worker": 2, "ps": 1}
    assert configs["master-0"] == {
        "cluster": cluster,
        "task": {"type": "chief", "index": 0},
        "environment": "cloud",
    }
    assert configs["worker-1"]["task"] == {"type": "worker", "index": 1}
    chief = seen["master-0"]
    assert (chief[b"_TASK_TYPE"], seen["worker-1"][b"_TASK_INDEX"]) == (b"PRIMARY_WORKER", b"1")
    assert chief[b"HOME"] != b"/home/"
    assert chief[b"LANG"].endswith(b"UTF-8")
    assert not {b"MALLOC_ARENA_MAX", b"LC_ALL"} & chief.keys()


def test_the_first_failure_is_blamed_with_its_stderr(user):
    fail = f"{after('ready')}; seq 100 >&2; echo login $API_TOKEN refused >&2; exit 3"
    stubborn = f"trap '' TERM; {DETACH}; echo > $SPOT/ready; {FOREVER}"
    result = user.job(
        "j",
        by_role(master=stubborn, worker=fail),
        *("--env", "API_TOKEN=hunter2!"),
        workers=2,
        env={"SUBMARINE_JOB_STOP_GRACE_SECONDS": "0.3"},
    )
    assert result.code == 1
    assert "worker-0 exited with code 3" in result.err
    assert "  100\n  login *** refused" in result.err
    assert user.ending("j") == ("FAILED", "task_failed", "worker-0", 3)
    assert not user.processes()


def test_servers_get_sigterm_and_time_to_finish_once_the_chief_is_done(user):
    serve = f"""bash -c 'trap "sleep 0.3; echo saved > $SPOT/{ME}; exit" TERM; touch $SPOT/up-{ME}; sleep 600 & wait'"""
    chief = f"{after('up-ps-0')}; {after('up-worker-0')}; {DETACH}"
    result = user.job("j", by_role(master=chief, worker=serve), "--finish_grace", 0.1, workers=2, ps=serve).ok()
    assert "Stopped, as still running 0.1 s later: worker-0" in result.out
    assert user.evidence("ps-0") == user.evidence("worker-0") == "saved"
    assert not user.processes()


@pytest.mark.parametrize(
    ("victim", "process", "number", "reason"),
    [
        ("worker-0", "agent", signal.SIGKILL, "task_lost"),
        ("master-0", "agent", signal.SIGKILL, "task_lost"),
        ("worker-0", "guard", signal.SIGKILL, "task_terminated"),
        ("master-0", "guard", signal.SIGTERM, "task_terminated"),
        ("worker-0", "agent", signal.SIGSTOP, "task_lost"),
    ],
)
def test_a_task_that_is_ended_from_outside_fails_the_job(user, victim, process, number, reason):
    # The command exits 0 at SIGTERM, which must not pass for success.
    command = f"trap 'exit 0' TERM; {DETACH}; {TELL_AGENT}; sleep 600 & wait"
    impatient = {"SUBMARINE_AGENT_HEARTBEAT_TIMEOUT_SECONDS": "3"} if number == signal.SIGSTOP else {}
    waiting = user.start_job("j", command, workers=2, env=impatient)
    agents = {task: agent_of(user, task) for task in ("master-0", "worker-0")}
    (agents[victim] if process == "agent" else agents[victim].parent()).send_signal(number)
    assert waiting.result().code == 1
    assert user.ending("j")[:3] == ("FAILED", reason, victim)
    assert not user.processes()


def test_a_lone_agent_that_freezes_is_killed_with_nobody_waiting(user):
    impatient = {"SUBMARINE_AGENT_HEARTBEAT_TIMEOUT_SECONDS": "3"}
    user.start_job("j", f"{DETACH}; {TELL_AGENT}; {FOREVER}", wait=False, env=impatient).result().ok()
    agent_of(user, "master-0").suspend()
    until(lambda: not user.processes(), "the frozen task's end", seconds=60)
    assert user.ending("j")[:3] == ("FAILED", "task_lost", "master-0")

    # With no master of ours, only its guard can notice.
    (user.folder / "master-0").unlink()
    plan = json.loads((run_folder(user) / "plan.json").read_text()) | {"run_folder": str(user.folder / "unclaimed")}
    with launch(user, "master", 0, user.write("plan.json", json.dumps(plan))) as guard:
        agent_of(user, "master-0").suspend()
        assert b"agent froze" in guard.communicate(timeout=60)[1]
        assert guard.returncode


@pytest.mark.parametrize(("late_role", "missing"), [("worker", "worker-0, worker-1"), ("master", "master-0")])
def test_the_start_deadline_names_the_missing_tasks(user, late_role, missing):
    # A python3 that keeps one role's agents from starting, as a full queue would.
    user.write("bin/python3", f'#!/bin/sh\n[ "$4" = {late_role} ] && exec sleep 600\nexec {user.python} "$@"', 0o755)
    path = {"PATH": f"{user.folder}/bin:{user.env['PATH']}"}
    result = user.job("j", "echo > $SPOT/ran", "--start_timeout", 6, workers=3, env=path)
    assert result.code == 1
    assert f"{missing} did not start within 6 s" in result.err
    assert user.ending("j")[:2] == ("FAILED", "start_deadline")
    assert not (user.folder / "ran").exists()


def test_finished_work_never_runs_twice(user):
    command = by_role(master=after("go"), worker="echo once >> $SPOT/runs")
    waiting = user.start_job("j", command, workers=2)
    user.evidence("runs")
    assert relaunch(user, "worker", 0) == 0
    assert relaunch(user, "master", 0) == 1
    user.write("go")
    waiting.result().ok()
    for folder in user.folder.glob("again-*"):
        folder.rename(folder.with_name(f"first-{folder.name}"))
    assert relaunch(user, "worker", 0) == relaunch(user, "master", 0) == 0
    assert user.evidence("runs") == "once"


def test_attach_passes_bytes_and_the_exit_code(user):
    waiting = user.start_job("j", FOREVER, "--env", "GREETING=caf\u00e9", workers=2)
    user.await_state("j", "RUNNING")
    data = random.Random(1).randbytes(5_000_000)
    script = "cat; echo $GREETING $SUBMARINE_ROLE $(test $PWD = $WORK_DIR && echo work) >&2; exit 7"
    result = user.run("attach", "j", "-i", "j-worker-0", "--", "sh", "-c", script, stdin=data)
    assert (result.code, result.raw == data, result.err) == (7, True, "caf\u00e9 worker work\n")
    assert user.run("attach", "j", "--", "head", "-c", "3", stdin=data).raw == data[:3]
    assert user.run("attach", "j", "no-such-program").code == 127

    reader = user.start("attach", "j", "--", "yes", "endless")
    reader.process.stdout.read(10)
    reader.process.stdout.close()
    assert reader.process.wait(60) == 141
    until(lambda: all(process.name() != "yes" for process in user.processes()), "the abandoned command's end")
    assert user.get("j")["status"] == "RUNNING"
    user.run("stop", "j").ok()
    assert waiting.result().code == 1


def test_stop_gives_time_to_save_and_keeps_what_was_saved(user):
    save = "sleep 0.5; echo saved > $SUBMARINE_OUTPUT_DIR/model; exit 0"
    waiting = user.start_job("j", f"""bash -c 'trap "{save}" TERM; echo > $SPOT/up; sleep 600 & wait'""")
    user.evidence("up")
    for _ in range(2):
        assert user.run("stop", "j").ok().out == f"j KILLED: Stopped by {getpass.getuser()}.\n"
    assert user.evidence("submarine-home/jobs/j/staging/checkpoint_path/model") == "saved"
    assert waiting.result().code == 1
    assert user.ending("j")[:2] == ("KILLED", "stopped")


def test_a_retry_keeps_the_agent_and_the_outputs(user):
    command = "cd $SUBMARINE_OUTPUT_DIR; echo $PPID >> agents; [ $SUBMARINE_ATTEMPT = 2 ] && uniq -d agents | grep -q ."
    user.run("submit", "pytorch", "--name", "j", "--retry", 1, "--wait", command).ok()


def test_the_remote_shell_of_mpi_runs_in_the_worker(user):
    there = "'echo $SUBMARINE_INDEX' \\; 'test . -ef $LOG_DIR/work && echo own'"
    command = f"$OMPI_MCA_plm_rsh_agent worker-1 {there} | xargs | grep -x '1 own'"
    user.run("submit", "mpi", "--name", "j", "--workers", 2, "--wait", command).ok()


def test_only_a_holder_of_the_runs_key_is_heard(user):
    waiting = user.start_job("j", f"{TELL_AGENT}; {after('go')}")
    user.evidence("master-0")
    leader = json.loads((run_folder(user) / "leader.json").read_text())

    def answer_to_joining(key_file):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if key_file:
            context.load_cert_chain(key_file)
        message = b'{"type": "join", "task": "nobody-0", "place": {}}'
        try:
            with context.wrap_socket(socket.create_connection((leader["ip"], leader["port"]), 30)) as link:
                link.sendall(bytes([0, 0, 0, 0, len(message)]) + message)
                return link.recv(100)
        except (ssl.SSLError, ConnectionError):
            return b""

    assert answer_to_joining(None) == b""
    assert answer_to_joining(user.write("other.pem", run_key.create("other"))) == b""
    assert b"release" in answer_to_joining(run_folder(user) / "key.pem")
    user.write("go")
    waiting.result().ok()
    until(lambda: not user.processes(), "the job's processes to end")


def start_pausing(user, *flags):
    often = ("--conf", "submarine.outputs.interval-seconds=0.1")
    waiting = user.start(
        "submit", "pytorch", "--name", "j", "--wait", "--env", f"SPOT={user.folder}", *often, *flags, PAUSE_IN_A_FILE
    )
    return waiting, int(user.evidence("paused"))


def saved(user):
    return {path.name: path.read_text() for path in (user.folder / SAVED / "new").iterdir()}


@pytest.mark.parametrize("how", ["killed", "stopped"])
def test_half_a_file_is_not_saved(user, how):
    waiting, pid = start_pausing(user)
    if how == "killed":
        os.kill(pid, signal.SIGKILL)
    else:
        user.run("stop", "j").ok()
    assert waiting.result().code == 1
    assert saved(user) == {"model": "whole\n"}
    assert "may not have finished: new/model, new/optimizer" in user.run("get", "j", "--events").ok().out


def test_a_retry_loads_the_last_whole_checkpoint(user):
    waiting, pid = start_pausing(user, "--retry", 1)
    os.kill(pid, signal.SIGKILL)
    waiting.result().ok()
    assert user.evidence("loaded") == "whole"
    assert saved(user) == {"model": "whole\n"}


def test_a_server_that_is_stopped_in_a_file_does_not_save_it(user):
    server = "cd $SUBMARINE_OUTPUT_DIR; mkdir new; echo whole > new/a; exec 3> new/b; echo > $SPOT/up; exec sleep 600"
    user.job("j", after("up"), workers=2, ps=server).ok()
    assert saved(user) == {"a": "whole\n"}

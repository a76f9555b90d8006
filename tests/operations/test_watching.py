"""list, get, logs and top, on jobs in every state."""

import re

import pytest
import yaml

from tests.support.scenarios import FOREVER, ME, after, by_role
from tests.support.terminal import Terminal, assert_attach_is_a_real_terminal
from tests.support.user import User

# One pytest worker runs this module, so that its jobs start only once.
pytestmark = pytest.mark.xdist_group("watching")
# There is no GPU here. These lines are in the format that nvidia-smi's manual gives.
NVIDIA_SMI = (
    "#!/bin/sh\necho '0, GPU-a, 98, 15641, 16276'\necho '1, GPU-b, [N/A], 3, 16276'\necho '2, GPU-c, 5, 0, 16276'"
)
ARENA_FIELDS = """uuid name namespace duration status trainer tensorboard chiefName instances priority
requestGPUs allocatedGPUs creationTimestamp"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    with User(
        tmp_path_factory.mktemp("watching"), {"SUBMARINE_RUNTIME_CLASS": "local", "CUDA_VISIBLE_DEVICES": "0,1"}
    ) as user:
        user.write("bin/nvidia-smi", NVIDIA_SMI, 0o755)
        user.env["PATH"] = f"{user.folder}/bin:{user.env['PATH']}"
        talk = rf"seq 3; printf '%s \xff no end' {ME}; echo err >&2"
        done = user.start_job("done", talk, "--queue", "research", workers=2)
        broken = user.start_job(
            "broken", by_role(master=FOREVER, worker=r"printf 'bad\033[2J\a\n' >&2; exit 3"), workers=2
        )
        user.job("live", FOREVER, "--framework", "pytorch", workers=2, resources="memory=1G,gpu=1", wait=False).ok()
        done.result().ok()
        broken.result()
        user.await_state("live", "RUNNING")
        user.write("submarine-home/jobs/bent\x1b[2J/record-1.json", "{")
        yield user
        user.run("stop", "live").ok()


def rows(text):
    header, *lines = (re.split(r"\s{2,}", line.strip()) for line in text.splitlines() if line.strip())
    return {line[header.index("NAME")]: dict(zip(header, line, strict=False)) for line in lines}


def test_list_shows_every_job_in_spite_of_a_damaged_record(user):
    result = user.run("list").ok()
    jobs = rows(result.out)
    assert result.out.startswith("NAME ") and "\x1b" not in result.out + result.err
    assert {name: job["STATUS"] for name, job in jobs.items()} == {
        "live": "RUNNING",
        "done": "SUCCEEDED",
        "broken": "FAILED",
        "bent\\x1b[2J": "UNKNOWN",
    }
    assert (jobs["live"]["TRAINER"], jobs["live"]["GPU(Allocated)"], jobs["live"]["MEMORY"]) == (
        "PYTORCHJOB",
        "2",
        "2Gi",
    )
    assert (jobs["broken"]["GPU(Allocated)"], jobs["broken"]["REASON"]) == ("N/A", "task_failed (3)")


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["list", "-s", "failed"], ["broken"]),
        (["ls", "-T", "PyTorch"], ["live"]),
        (["-n", "research", "job", "list"], ["done"]),
    ],
)
def test_list_filters(user, words, names):
    assert [job["name"] for job in user.run(*words, "-o", "json").json()] == names


def test_get_says_why_a_job_ended(user):
    out = user.run("get", "broken", "-e").ok().out
    assert re.search(r"Status: +FAILED\n.*Reason: +task_failed\nMessage: +worker-0 exited with code 3", out, re.DOTALL)
    assert re.search(r"broken-master-0 +Stopped .*\n +broken-worker-0 +Error .* 3 .*\n", out)
    assert "bad\\x1b[2J\\x07" in out
    assert re.search(r"worker-0 +Warning +\d+\w +worker-0 exited", out)


def test_get_has_arenas_fields_in_json_and_yaml(user):
    job = user.get("done")
    assert list(job)[:13] == ARENA_FIELDS.split()
    assert [(task["name"], task["chief"], task["exitCode"]) for task in job["instances"]] == [
        ("done-master-0", True, 0),
        ("done-worker-0", False, 0),
    ]
    assert yaml.safe_load(user.run("get", job["applicationId"], "-o", "yaml").ok().out) == job
    user.run("get", "done", "-T", "mpi").refused(4, "is a tensorflow job")


def test_each_task_shows_its_own_gpus(user):
    assert re.search(
        r"live-master-0 +127.0.0.1 +1 +0 +98.0% +15641.0/16276.0\(MiB\)", user.run("get", "live", "-g").ok().out
    )
    worker = user.run("top", "job", "live", "-o", "json").json()["instances"][1]
    assert worker["gpuMetrics"] == {
        "1": {"gpuDutyCycle": None, "usedGPUMemory": 3 << 20, "totalGPUMemory": 16276 << 20}
    }
    assert worker["usedMemory"] > 0


def test_top_sums_up(user):
    assert "Allocated/Total GPUs In Cluster:\n2/2 (100.0%)" in user.run("top", "node").ok().out
    assert [
        job["name"] for job in user.run("top", "node", "-d", "-o", "json").json()["gpuExclusiveNodes"][0]["instances"]
    ] == ["live"]
    out = user.run("top", "job").ok().out
    assert next(iter(rows(out.partition("\n\n")[0]))) == "live"
    assert out.endswith("Total Allocated/Requested GPUs of Training Jobs: 2/2\n")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["logs", "done"], b"1\n2\n3\nmaster-0 \xff no enderr\n"),
        (["job", "logs", "-name", "done", "-i", "worker", "--stream", "stdout", "-t", "2"], b"3\nworker-0 \xff no end"),
        (
            ["logs", "done", "--all", "--tail", "1", "-f"],
            b"[master-0] err\n[worker-0] err\n[master-0] master-0 \xff no end\n[worker-0] worker-0 \xff no end\n",
        ),
    ],
)
def test_logs(user, words, expected):
    assert user.run(*words).ok().raw == expected


def test_diagnose_shows_the_logs_of_the_agents_and_the_master(user):
    logs = user.run("logs", "broken", "--diagnose").ok().out
    assert re.search(r"\[master-0 agent.log\] .* master-0 of broken listens", logs)
    assert re.search(r"\[application-master supervisor.log\] .* outcome: worker-0 exited", logs)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["logs", "dnoe"], 4, "Did you mean done?"),
        (["logs", "done", "-i", "ps-0"], 2, "Its instances are master-0, worker-0"),
        (["logs", "done", "--since", "1h"], 2, "Use --tail"),
        (["attach", "done"], 1, "done is SUCCEEDED"),
        (["attach", "live", "-c", "init"], 2, "has one container"),
        (["wait", "live", "--timeout", "5"], 2, "with units"),
        (["top", "node", "nowhere"], 2, "no node"),
    ],
)
def test_bad_input(user, words, code, message):
    user.run(*words).refused(code, message)


def test_wait(user):
    assert [user.run("wait", name, "--timeout", "1s").code for name in ("done", "broken", "live")] == [0, 1, 1]


def test_job_names_complete(user):
    env = {"_SUBMARINE_COMPLETE": "bash_complete", "COMP_WORDS": "submarine logs br", "COMP_CWORD": "2"}
    assert user.run(env=env).ok().out == "plain,broken\n"
    assert "_SUBMARINE_COMPLETE" in user.run("completion", "zsh").ok().out


@pytest.mark.slow
def test_attach_and_top_in_a_terminal(user):
    assert_attach_is_a_real_terminal(user, "live")
    with Terminal(user) as terminal:
        terminal.type(f"{terminal.submarine} top job live -r")
        terminal.expect("98.0% \u2588\u2588")
        assert terminal.screen().count("Instances:") == 1


def test_follow_gives_each_byte_once_and_ends_with_the_job(local):
    local.job("j", f"seq 50000; {after('go')}; seq 50001 100000; exit 1", wait=False).ok()
    following = local.start("logs", "j", "-f")
    first = following.process.stdout.raw.read(1)
    local.write("go")
    assert (first + following.result().ok().raw).split() == [b"%d" % n for n in range(1, 100001)]
    assert local.run("logs", "j", "--tail", 60000).out.split() == [str(n) for n in range(40001, 100001)]

    head = local.start("logs", "j")
    head.process.stdout.close()
    assert (head.process.wait(60), head.process.stderr.read()) == (141, b"")

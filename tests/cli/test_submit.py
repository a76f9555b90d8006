"""Arena's flags, retries and deadlines."""

import json

import pytest

from tests.support import frameworks
from tests.support.frameworks import Submitted
from tests.support.scenarios import FOREVER, ME, after, by_role

OUT = "$SUBMARINE_OUTPUT_DIR"


@pytest.mark.parametrize(
    ("words", "roles"),
    [
        (["tfjob"], {"chief": 1}),
        (
            ["tf", "--chief", "--workers=3", "--ps=2", "--evaluator=true", "--tensorboard=false"],
            {"chief": 1, "worker": 3, "ps": 2, "evaluator": 1},
        ),
        (["pytorchjob", "--workers", "3", "--tensorboard"], {"master": 1, "worker": 2, "tensorboard": 1}),
        (["horovod", "--workers", "2", "--gang", "--clean-task-policy", "All"], {"launcher": 1, "worker": 2}),
        (["jax", "--workers", "2"], {"worker": 2}),
    ],
)
def test_roles(in_process, words, roles):
    plan = in_process.run("submit", *words, "--name=j", "python", "train.py", "--dry-run").json()
    assert {role["name"]: role["replicas"] for role in plan["roles"]} == roles
    assert plan["roles"][0]["command"] == "python train.py"


def test_quantities_round_up_and_the_site_sets_the_defaults(in_process):
    words = [
        "--ps",
        1,
        "--workerCpu",
        "1500m",
        "--worker-memory",
        "1G",
        "-l",
        "team=a=b",
        "--shell",
        "sh",
        "--working-dir",
        "a/b",
    ]
    env = {"SUBMARINE_JOB_DEFAULT_RESOURCES": "memory=3G,vcores=5"}
    command = "echo $workers ${PWD#$WORK_DIR} > $SPOT/seen"
    result = in_process.run(
        "submit", "tf", "--name", "j", *words, "-e", f"SPOT={in_process.folder}", "--wait", command, env=env
    ).ok()
    assert "--workerCpu is an old spelling" in result.err
    assert (
        "1 x worker: memory=954M,vcores=2\n  1 x ps: memory=3072M,vcores=5\n  In all: 2 tasks, 0 GPUs, 7 vcores"
        in result.err
    )
    assert (in_process.evidence("seen"), in_process.get("j")["labels"]) == ("1 /a/b", {"team": "a=b"})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tf", "--env", "A"], "names A with no value"),
        (["tf", "--config-file", "gone.json:/etc/x.json"], "gone.json is not a file"),
        (["tf", "--config-file", "/etc/hostname:conf/x"], "must be a file's absolute path"),
        (["tf", "--config-file", "/etc/hostname:/etc/x"], "needs Docker"),
        (["tf", "--data", "volume:/data"], "needs Docker"),
        (["tf", "--worker-port=2222"], "free port"),
        (["tf", "--hostIPC"], "belongs to Kubernetes"),
        (["tf", "--ps-memory", "1Gi"], "Add --ps"),
        (["tf", "--memory", "512m"], "512Mi"),
        (["tf", "--memory", "4096"], "Add a unit"),
        (["tf", "--workers", "1", "--workers", "2"], "given twice"),
        (["tf", "--queue", "--wait"], "--queue needs a value"),
        (["tf", "--selector", "gpu_type=v100"], "partition=LABEL"),
        (["tf", "--sync-source", "x"], "needs --sync-mode"),
        (["pytorch", "--ps", "1"], "has no flag --ps"),
        (["pytorch", "--lr", "1"], "put the whole command in quotes"),
        (["mpi", "--nproc-per-node", "auto"], "a number above 0"),
        (["sparkjob"], "No such command"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused(in_process, words, message):
    in_process.run("submit", *words, "--name", "j", "true").refused(2, message)
    assert not in_process.home.exists()


def test_an_evaluator_is_sent_the_checkpoints_and_is_stopped(in_process):
    chief = f"echo $TF_CONFIG > $SPOT/config; echo weights > {OUT}/ckpt; {after('read')}"
    evaluator = (
        f"until [ -e {OUT}/ckpt ]; do sleep 0.1; done; cp {OUT}/ckpt {OUT}/score; cp {OUT}/ckpt $SPOT/read; {FOREVER}"
    )
    often = ("--conf", "submarine.outputs.interval-seconds=0.3")
    job = Submitted(
        in_process,
        "tf",
        "--chief",
        "--evaluator",
        "--finish-grace",
        0,
        *often,
        by_role(chief=chief, evaluator=evaluator),
    )
    assert "still running 0 s later: evaluator-0" in job.result().ok().out
    assert "evaluator" not in json.loads(in_process.evidence("config"))["cluster"]
    assert in_process.evidence(f"submarine-home/jobs/{job.name}/staging/checkpoint_path/score") == "weights"


def test_a_logdir_is_copied_out(in_process):
    job = Submitted(in_process, "pytorch", "--logdir", "runs", "echo event > runs/x.tfevents")
    job.result().ok()
    assert in_process.evidence(f"submarine-home/jobs/{job.name}/staging/checkpoint_path/runs/x.tfevents") == "event"


def test_a_retry_starts_every_task_again_with_the_checkpoint(in_process):
    first = by_role(master=f"echo 1 > {OUT}/step; touch $SPOT/saved", worker=f"{after('saved')}; sleep 0.3; exit 3")
    command = f"echo $PPID >> $SPOT/{ME}; if [ $SUBMARINE_ATTEMPT = 1 ]; then {first}; else cat {OUT}/step; fi"
    job = Submitted(in_process, "pytorch", "--workers", 2, "--retry", 1, command)
    assert job.output() == "[master-0] 1\n[worker-0] 1\n"
    assert [len(set(in_process.evidence(task).split())) for task in ("master-0", "worker-0")] == [1, 1]
    events = in_process.run("get", job.name, "-e").out.partition("Events:")[2]
    assert events.index("attempt 1 of 2") < events.index("worker-0 exited with code 3") < events.index("attempt 2 of 2")
    assert "attempt 2 of 2" in in_process.run("logs", job.name).out


def test_retries_run_out(in_process):
    job = Submitted(in_process, "jax", "--retry", 2, "echo $SUBMARINE_ATTEMPT >> $SPOT/attempts; exit 3")
    assert job.result().code == 1
    assert in_process.evidence("attempts").split() == ["1", "2", "3"]
    assert in_process.ending(job.name) == ("FAILED", "task_failed", "worker-0", 3)


def test_the_running_timeout_ends_a_job_that_would_retry_for_ever(in_process):
    job = Submitted(in_process, "jax", "--retry", 9999, "--running-timeout", "1s", "sleep 0.2; false")
    assert job.result().code == 1
    assert job.get()["reason"] == "run_deadline"


def test_a_missing_mpirun_is_named(in_process):
    for tool in ("tr", "grep", "sleep"):
        in_process.write(f"bin/{tool}", f'#!/bin/sh\nPATH=/usr/bin:/bin exec {tool} "$@"', 0o755)
    job = Submitted(in_process, "mpi", "--env", f"PATH={in_process.folder}/bin", "mpirun hostname")
    assert "there is no mpirun on the PATH" in job.result().err


@pytest.mark.slow
@pytest.mark.parametrize("flavour", ["openmpi4", "mpich"])
def test_mpi(local, flavour):
    frameworks.assert_allreduce(frameworks.start_mpi(local, flavour))

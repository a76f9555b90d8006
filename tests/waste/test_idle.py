"""Idle GPUs, executors and TensorBoards. With `scripts/test --gpu`, the GPUs and nvidia-smi are real."""

import os
import re
import sys
import time

import pytest
import requests

from tests.support.parts import require
from tests.support.scenarios import FOREVER, after
from tests.support.user import Started, until

ONE_GPU = "memory=2G,gpu=1"
# The lines are in the format that nvidia-smi's manual gives. A file says what each GPU does.
NVIDIA_SMI = """#!/bin/sh
for n in 0 1; do echo "$n, GPU-$n, $(cat $SPOT/busy-$n 2>/dev/null || echo 0), 3, 16276"; done
"""
CUDA_JOB = """
import os, torch
matrix = torch.ones(4096, 4096, device="cuda")
while not os.path.exists(os.environ["SPOT"] + "/rest"):
    (matrix @ matrix).sum().item()
"""


def with_stand_in(user):
    user.write("bin/nvidia-smi", NVIDIA_SMI, 0o755)
    user.env |= {"PATH": f"{user.folder}/bin:{user.env['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1"}
    return user


@pytest.fixture
def gpu_work(local):
    """A command that keeps one GPU busy until the file `rest` appears."""
    if python := os.environ.get("SUBMARINE_TEST_CUDA_PYTHON"):
        require(os.system("nvidia-smi -L") == 0, "a GPU, and nvidia-smi")
        return f"{python} {local.write('cuda.py', CUDA_JOB)}"
    with_stand_in(local)
    return f"echo 90 > $SPOT/busy-0; {after('rest')}; rm $SPOT/busy-0"


@pytest.mark.gpu
def test_a_job_that_stops_using_its_gpu_gets_a_notice_and_ends_after_a_snapshot(local, gpu_work):
    command = f"echo saved > $SUBMARINE_OUTPUT_DIR/model; {gpu_work}; while echo .; do sleep 0.2; done"
    timeout = "40s" if "cuda.py" in gpu_work else "6s"
    job = Started(local, "j", command, "--idle_gpu_timeout", timeout, "--retry", 1, resources=ONE_GPU)
    local.await_state(job.name, "RUNNING")
    until(lambda: local.get(job.name)["instances"][0]["meanGPUPercent"], "the GPU's use")
    assert local.get(job.name)["idleGPUs"] == 0
    local.write("rest")
    assert re.search(r"GPUs idle since .*: 1 of 1", job.result().err)
    shown = local.get(job.name)
    assert (shown["status"], shown["reason"], shown["attempt"]) == ("FAILED", "idle_gpus", 1)
    assert shown["gpuHours"] > 6 / 3600 and "MEAN_GPU" in local.run("get", job.name).out
    local.run("download", job.name, "got").ok()
    assert local.evidence("got/model") == "saved"


@pytest.mark.gpu
def test_a_job_that_uses_its_gpu_is_left_alone(local, gpu_work):
    seconds = 40 if "cuda.py" in gpu_work else 3
    command = f"(sleep {2 * seconds}; touch $SPOT/rest) & {gpu_work}"
    local.job("j", command, "--idle_gpu_timeout", f"{seconds}s", resources=ONE_GPU).ok()


def test_one_idle_gpu_of_two_is_only_a_notice(local):
    with_stand_in(local).write("busy-1", "50")
    job = Started(local, "j", after("go"), "--idle_gpu_timeout", "2s", resources="memory=256M,gpu=2")
    until(lambda: re.search(r"GPU\(Idle\).*\n.* 1 for [5-9]s", local.run("top", "job").out), "the notice")
    assert "1 GPU idle since" in local.run("list").out
    local.write("go")
    job.result().ok()


def test_a_gpu_whose_use_cannot_be_read_is_not_idle(local):
    with_stand_in(local).write("busy-0", "[N/A]")
    assert "idle" not in local.job("j", "sleep 4", "--idle_gpu_timeout", "1s", resources=ONE_GPU).ok().err


def test_the_sites_default_applies_unless_the_job_turns_it_off(local):
    with_stand_in(local).env["SUBMARINE_JOB_IDLE_GPU_TIMEOUT_SECONDS"] = "1"
    assert "none of its GPUs for 1 s" in local.job("usual", FOREVER, resources=ONE_GPU).err
    local.job("exempt", "sleep 4", "--idle_gpu_timeout", "0", resources=ONE_GPU).ok()


def test_an_idle_executor_gives_its_workers_back_and_gets_them_again(anywhere, client_of):
    client = client_of(anywhere)
    fields = {"env": {"SUBMARINE_PYTHON": sys.executable}}
    with client.executor(workers=2, resources="memory=256M", idle_timeout=3, **fields) as pool:
        first = pool.submit(os.getpid).result(timeout=120)
        until(lambda: "given its workers back" in client.status(pool.job).message, "the idle time")
        until(lambda: not any(task.held_since for task in client.status(pool.job).tasks), "the workers to go")
        assert client.status(pool.job).state == "RUNNING"
        assert first not in [future.result(timeout=120) for future in [pool.submit(os.getpid) for _ in range(4)]]
    assert client.status(pool.job).state == "SUCCEEDED"


@pytest.mark.variation
def test_a_lone_tensorboard_lasts_while_it_is_opened_and_then_ends(local):
    local.env["PATH"] = f"{os.path.dirname(sys.executable)}:{local.env['PATH']}"
    flags = "--tensorboard", "--num_workers", 0, "--conf", "submarine.tensorboard.unopened-timeout-seconds=20"
    local.run("job", "run", "--name", "board", *flags).ok()
    url, deadline = local.get("board")["tensorboard"], time.monotonic() + 30
    while time.monotonic() < deadline:
        time.sleep(1)
        try:
            requests.get(url, timeout=60)
        except requests.ConnectionError:
            deadline += 1
            assert local.get("board")["status"] == "RUNNING"
    assert local.get("board")["status"] == "RUNNING"
    local.await_state("board", "KILLED")
    assert "Nobody opened it for 20 s" in local.get("board")["message"]

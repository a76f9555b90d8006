"""Replaced containers and changes of size, on the local runtime."""

import contextlib
import json
import os
import signal

import psutil
import pytest

from submarine_py import InvalidInput, Job, Role
from tests.support.frameworks import Submitted
from tests.support.scenarios import FOREVER, ME, after
from tests.support.user import processes_with, until

pytestmark = pytest.mark.slow
OUT = "$SUBMARINE_OUTPUT_DIR"
OFTEN = ("--conf", "submarine.outputs.interval-seconds=0.2")
AT_ONCE = ("--conf", "submarine.job.resize-interval-seconds=0")
TELL_AGENT = f"echo $PPID > $SPOT/{ME}.$SUBMARINE_ATTEMPT"


def kill_container(user, evidence):
    agent = psutil.Process(int(user.evidence(evidence)))
    for process in (agent.parent(), agent):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def saved(job):
    folder = job.user.home / f"jobs/{job.name}/staging/checkpoint_path"
    return {path.name: path.read_text().split() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("victim", ["master-0", "worker-0"])
def test_a_killed_container_is_replaced_and_loses_no_output(local, victim):
    command = f"echo $SUBMARINE_ATTEMPT | tee -a {OUT}/{ME}; {TELL_AGENT}; [ $SUBMARINE_ATTEMPT = 2 ] || {FOREVER}"
    job = Submitted(local, "pytorch", "--workers", 2, "--retry", 1, *OFTEN, command)
    until(lambda: len(saved(job)) == 2, "the first copies")
    following = local.start("logs", job.name, "-i", victim, "--stream", "stdout", "-f")
    assert following.process.stdout.raw.read(2) == b"1\n"
    kill_container(local, f"{victim}.1")
    job.result().ok()
    assert saved(job) == {"master-0": ["1", "2"], "worker-0": ["1", "2"]}
    assert following.result().ok().out == "2\n"

    (other,) = {"master-0", "worker-0"} - {victim}
    assert local.evidence(f"{other}.1") == local.evidence(f"{other}.2"), "it kept its container"
    attempts = job.get()["attempts"]
    assert [(each["reason"], each["workers"]) for each in attempts][1:] == [("completed", 2)]
    assert victim in attempts[0]["message"] and attempts[0]["nodes"]
    assert attempts[0]["message"] in local.run("get", job.name).out.partition("Attempts:")[2]

    def logs(task, *flags):
        return local.run("logs", job.name, "-i", task, "--stream", "stdout", *flags)

    shown = [logs(victim, *flags).ok().out for flags in ([], ["--previous"], ["--attempt", 1], ["--attempt", 2])]
    assert shown == ["2\n", "1\n", "1\n", "2\n"]
    logs(other, "--previous").refused(2, "no earlier container")
    logs(other, "--attempt", 3).refused(2, "Its latest is attempt 2")
    assert "Leaving" not in local.run("delete", job.name, "--purge").ok().err and not saved(job)


def test_a_checkpoint_that_was_deleted_just_before_a_crash_is_back_for_the_retry(local):
    first = f"echo whole > old; {after('copied')}; rm old; exit 1"
    command = f"cd {OUT}; [ $SUBMARINE_ATTEMPT = 2 ] || {{ {first}; }}; mv old new"
    job = Submitted(local, "jax", "--retry", 1, *OFTEN, command)
    until(lambda: saved(job), "the first copy")
    local.write("copied")
    job.result().ok()
    assert saved(job) == {"new": ["whole"]}


def test_with_no_retry_left_a_loss_ends_the_job(local):
    job = Submitted(local, "jax", "--workers", 2, "--retry", 1, f"{TELL_AGENT}; {FOREVER}")
    for attempt in (1, 2):
        kill_container(local, f"worker-1.{attempt}")
    assert job.result().code == 1
    assert (job.get()["failedInstance"], job.get()["attempt"]) == (f"{job.name}-worker-1", 2)


def test_a_container_that_is_lost_before_the_start_is_replaced_with_no_retry(local):
    # A python3 that is killed the first time that it is to be a worker's agent.
    first = '[ "$4" = worker ] && mkdir "$SPOT/once" 2>/dev/null && kill -9 $$'
    local.write("bin/python3", f'#!/bin/sh\n{first}\nexec /usr/bin/python3 "$@"', 0o755)
    env = {"PATH": f"{local.folder}/bin:{local.env['PATH']}", "SPOT": str(local.folder)}
    said = local.job("j", f"echo {ME} >> $SPOT/ran", workers=2, env=env).ok().err
    assert "worker-0 ended with status 137" in said
    assert sorted(local.evidence("ran").split()) == ["master-0", "worker-0"]


def test_a_command_does_not_survive_the_killing_of_both_its_agent_and_its_guard(local):
    # With its master frozen, only the task's own container can end it.
    job = Submitted(local, "jax", f"setsid {FOREVER} & {TELL_AGENT}; wait")
    agent = psutil.Process(int(local.evidence("worker-0.1")))
    guard, master = agent.parents()[:2]
    for process in (master, guard, agent):
        process.suspend()
    assert len(processes_with("SUBMARINE_JOB", job.name)) == 2
    for process in (agent, guard):
        process.kill()
    until(lambda: not processes_with("SUBMARINE_JOB", job.name), "the commands' end", 30)
    master.resume()
    assert job.result().code == 1


def ranks(user, attempt, count):
    path = user.folder / f"ranks.{attempt}"
    until(lambda: path.exists() and path.read_text().count("\n") >= count, f"{count} workers in attempt {attempt}")
    return sorted(path.read_text().splitlines())


NOTE_RANK = f"echo $RANK/$WORLD_SIZE {ME} >> $SPOT/ranks.$SUBMARINE_ATTEMPT"


def test_scale_starts_an_attempt_with_new_ranks(local):
    command = f"{NOTE_RANK}; {after('go')}"
    job = Submitted(local, "pytorch", "--workers", 3, "--min-workers", 2, *AT_ONCE, command)
    assert ranks(local, 1, 3) == ["0/3 master-0", "1/3 worker-0", "2/3 worker-1"]
    local.run("scale", job.name, "--workers", 1).refused(2, "at least its --min-workers of 2")
    assert local.run("scale", job.name, "--workers", 2).ok().out == f"{job.name} now aims for 2 workers\n"
    assert ranks(local, 2, 2) == ["0/2 master-0", "1/2 worker-0"]

    # The store alone is enough, where the channel is out of reach.
    (run,) = local.home.glob(f"jobs/{job.name}/runs/*")
    (run / "scale.json").write_text(json.dumps({"version": 1, "workers": 4}))
    assert ranks(local, 3, 4)[2:] == ["2/4 worker-1", "3/4 worker-2"]
    local.write("go")
    job.result().ok()
    shown = job.get()
    assert [(each["workers"], each["reason"]) for each in shown["attempts"]] == [
        (3, "resized"),
        (2, "resized"),
        (4, "completed"),
    ]
    assert (shown["workers"], shown["minWorkers"], len(shown["instances"])) == (4, 2, 4)
    local.run("scale", job.name, "--workers", 2).refused(1, "is SUCCEEDED")


def test_an_elastic_job_goes_on_without_its_chief_and_hands_the_checkpoint_back(local):
    # A python3 that keeps the chief's second container from starting, as a full queue would.
    late = '[ "$4" = master ] && ! mkdir "$SPOT/once" 2>/dev/null && until [ -e "$SPOT/room" ]; do sleep 0.1; done'
    local.write("bin/python3", f'#!/bin/sh\n{late}\nexec /usr/bin/python3 "$@"', 0o755)
    local.env |= {"PATH": f"{local.folder}/bin:{local.env['PATH']}", "SPOT": str(local.folder)}
    save = f"[ $RANK != 0 ] || echo {ME} >> {OUT}/model"
    read = f"cp {OUT}/model $SPOT/loaded.{ME}.$SUBMARINE_ATTEMPT"
    command = f"{read}; {save}; {TELL_AGENT}; {NOTE_RANK}; {after('go')}"
    job = Submitted(local, "pytorch", "--workers", 3, "--min-workers", 2, *AT_ONCE, *OFTEN, command)
    until(lambda: saved(job), "the first copy")
    kill_container(local, "master-0.1")
    assert ranks(local, 2, 2) == ["0/2 worker-0", "1/2 worker-1"]
    until(lambda: "(attempt 2, 2 of 3 workers)" in job.get()["message"], "the status")
    # A file that was written in the last second before a kill is not trusted.
    until(lambda: len(saved(job)["model"]) == 2, "the worker's copy")
    local.write("room")
    assert ranks(local, 3, 3)[0] == "0/3 master-0"
    until(lambda: len(saved(job)["model"]) == 3, "the chief's copy")
    local.run("scale", job.name, "--workers", 2).ok()
    ranks(local, 4, 2)
    local.write("go")
    job.result().ok()
    assert saved(job) == {"model": ["master-0", "worker-0", "master-0", "master-0"]}
    assert local.evidence("loaded.worker-0.4").split() == ["master-0", "worker-0", "master-0"]


def test_a_frozen_agents_container_is_ended_and_replaced(local):
    impatient = ("--conf", "submarine.agent.heartbeat-timeout-seconds=4")
    command = f"flock --nonblock $SPOT/{ME}.lock sh -c 'echo $0 > $SPOT/{ME}.$SUBMARINE_ATTEMPT; "
    command += f"[ $SUBMARINE_ATTEMPT = 2 ] || {FOREVER}' $PPID"
    job = Submitted(local, "jax", "--workers", 2, "--retry", 1, *impatient, command)
    os.kill(int(local.evidence("worker-1.1")), signal.SIGSTOP)
    job.result().ok()
    assert job.get()["attempts"][0]["reason"] == "task_lost"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pytorch", "--workers", 2, "--min-workers", 3], "from 1 to the job's 2 workers"),
        (["pytorch", "--min-workers", 0], "--min-workers"),
        (["mpi", "--workers", 2, "--min-workers", 1], "not for an MPI or Horovod job"),
        (["tf", "--workers", 2, "--ps", 1, "--min-workers", 1], "ps is not"),
    ],
)
def test_a_job_that_cannot_change_size_is_refused(local, words, message):
    local.run("submit", *words, "--name", "j", "true").refused(2, message)


def test_the_api_checks_the_minimum_too():
    with pytest.raises(InvalidInput, match="from 1 to"):
        Job(name="j", roles=[Role(name="worker", command="true", resources="memory=1G")], min_workers=0)


def test_scale_and_renew_say_why_a_job_cannot_take_them(local):
    local.job("j", FOREVER, wait=False).ok()
    local.run("scale", "j", "--workers", 2).refused(2, "fixed size", "--min-workers")
    local.run("renew", "j").refused(2, "Kerberised")
    local.run("renew").refused(2, "--all")
    local.run("renew", "nobody").refused(4)
    assert local.run("renew", "--all").ok().out == ""
    local.run("stop", "j").ok()


def test_job_run_and_a_job_file_can_say_the_same(local):
    fail_once = f"[ $SUBMARINE_ATTEMPT = 2 ] && {FOREVER}"
    local.write("job.yaml", "scheduling:\n  retry: 1\n  min_workers: 1\n  running_timeout: 3s\n")
    flags = ["--retry", 1, "--min_workers", 1, "--running_timeout", "3s"]
    waits = {
        name: local.start_job(name, fail_once, *how) for name, how in {"a": flags, "b": ["-f", "job.yaml"]}.items()
    }
    for name, wait in waits.items():
        assert wait.result().code == 1
        assert [local.get(name)[key] for key in ("reason", "attempt", "minWorkers")] == ["run_deadline", 2, 1]
    local.write("job.yaml", "scheduling:\n  running_timeout: 3\n")
    local.job("c", "true", "-f", "job.yaml").refused(2, "scheduling.running_timeout must be a duration with units")

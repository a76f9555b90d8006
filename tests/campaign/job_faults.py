"""Faults that hit one job. Each submits the job, and says on the trial whether it landed."""

import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from .processes import Process
from .trial import Trial, within
from .workload import CHIEF


def kill_task(trial: Trial) -> None:
    task = trial.dice.choice(trial.workload.tasks)

    def command() -> list[Process]:
        pids = [entry.pid for entry in trial.workload.diary("began") if entry.task == task]
        return [process for process in trial.processes() if process.pid in pids]

    if _strike(trial, command, signal.SIGKILL):
        trial.land(f"the command of {task}", fatal=True)


def kill_agent(trial: Trial) -> None:
    _kill_agent_of(trial, trial.dice.choice(trial.workload.tasks[1:]))


def kill_chiefs_agent(trial: Trial) -> None:
    _kill_agent_of(trial, CHIEF)


def kill_master(trial: Trial) -> None:
    def master() -> list[Process]:
        return list(filter(trial.site.is_master, trial.processes()))

    if _strike(trial, master, signal.SIGKILL):
        trial.land("the master", fatal=True)


def freeze_agent(trial: Trial) -> None:
    task = trial.dice.choice(trial.workload.tasks)
    seconds = trial.dice.choice([None, None, 2, trial.site.heartbeat_seconds + 2])
    if frozen := _strike(trial, lambda: _agent(trial, task, "agent"), signal.SIGSTOP):
        trial.land(f"the agent of {task}, for {seconds or 'good'}", fatal=not seconds)
        if seconds:
            time.sleep(seconds)
            frozen.signal(signal.SIGCONT)


def kill_client(trial: Trial) -> None:
    stage = trial.dice.choice(["uploading", "claiming", "claiming", "waiting"])
    command = [sys.executable, "-m", f"{__package__}.submitter"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            client.stdin.write(pickle.dumps((trial.client_options, trial.workload.job())))
            client.stdin.close()
            client.stdout.readline()
            if stage == "claiming":
                within(60, lambda: "record-1.json" in trial.site.names_in(f"jobs/{trial.name}"), pause=0.005)
            if stage == "waiting":
                trial.await_moment()
            else:
                time.sleep(trial.dice.uniform(0, trial.site.launch_seconds * 0.05))
        finally:
            client.kill()
    if client.returncode == -signal.SIGKILL:
        trial.land(f"the client, {stage}", fatal=False)
    # A request that was already on its way may still start the job.
    time.sleep(trial.site.launch_seconds)


def _kill_agent_of(trial: Trial, task: str) -> None:
    half = trial.dice.choice(["agent", "agent", "guard"])
    if _strike(trial, lambda: _agent(trial, task, half), signal.SIGKILL):
        trial.land(f"the {half} of {task}", fatal=True)


def _agent(trial: Trial, task: str, half: str) -> list[Process]:
    pair = {process.pid: process for process in trial.processes() if process.agent_of == task}
    guards = [process for process in pair.values() if process.parent not in pair]
    return guards if half == "guard" else [process for process in pair.values() if pair.get(process.parent) in guards]


def _strike(trial: Trial, find: Callable[[], list[Process]], number: int) -> Process | None:
    trial.submit()
    trial.await_moment()
    return next((victim for victim in trial.await_while_live(find) if victim.signal(number)), None)


JOB_FAULTS = {
    "Kill a task": kill_task,
    "Kill an agent": kill_agent,
    "Kill the chief's agent": kill_chiefs_agent,
    "Kill the master": kill_master,
    "Kill the client": kill_client,
    "Freeze an agent": freeze_agent,
}

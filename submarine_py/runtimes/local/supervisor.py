"""The local stand-in for YARN's master and node: it localizes files, starts agents and ends the run."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from ...agent.files import Json, LocalFileSystem, documents
from ...agent.protocol import formats, task_name
from ...agent.system import process_tree
from . import run_folder
from .run_folder import KillRequest, Result, SupervisorIdentity

_PR_SET_PDEATHSIG = 1
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
# As under YARN, the coordinator has a moment to say why a job failed before everything is killed.
_SECONDS_AFTER_FAILURE = 5
_SECONDS_AFTER_SIGTERM = 1
_SECONDS_TO_REMOVE_CONTAINERS = 120


def main(run: str, lock: int) -> None:
    """Returns in the caller's child as soon as the supervisor proper is detached and can be signalled."""
    os.chdir(run)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    pid = os.fork()
    if pid == 0:
        Supervisor(Path(run), lock).run()
    elif process := process_tree.look_up(pid):
        identity = SupervisorIdentity(pid, process.start_ticks)
        LocalFileSystem().save(os.path.join(run, run_folder.SUPERVISOR), identity, replace=True)


class Supervisor:
    def __init__(self, run: Path, lock: int) -> None:
        self._run = run
        self._lock = lock
        self._files = LocalFileSystem()
        self._localized = run / "localized"
        self._agents: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}
        self._sidecars: set[str] = set()
        self._grace_seconds = _SECONDS_AFTER_SIGTERM

    def run(self) -> None:
        process_tree.adopt_orphans()
        try:
            for role in documents.decode((self._run / run_folder.REQUEST).read_bytes())["roles"]:
                for index in range(role["replicas"]):
                    self._start_agent(role, index)
            phase, diagnostics = self._watch()
        except (OSError, subprocess.SubprocessError) as error:
            phase, diagnostics = "FAILED", f"The tasks could not be started: {error}"
        finally:
            self._end_agents()
        shutil.rmtree(self._localized, ignore_errors=True)
        self._files.delete(str(self._run / formats.RESERVE_FILE))
        self._files.save(str(self._run / run_folder.RESULT), Result(phase, diagnostics, time.time()), True)

    def _start_agent(self, role: Json, index: int) -> None:
        name = task_name(role["name"], index)
        logs = run_folder.task_folder(self._run, name)
        work = logs / "work"
        work.mkdir(parents=True)
        for stored in role["files"]:
            (work / stored["link"]).symlink_to(self._localize(stored))
        env = {**os.environ, "LOG_DIR": str(logs), "WORK_DIR": str(work), "PWD": str(work)}
        words = ["/bin/sh", f"./{formats.AGENT_LINK}", role["name"], str(index)]
        if role["image"]:
            words = self._words_for_docker(role, index, logs)
            env["PYTHONPATH"] = os.pathsep.join(sys.path)
            self._grace_seconds = _SECONDS_TO_REMOVE_CONTAINERS
        elif role["gpus"][index]:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(role["gpus"][index])
        with open(logs / formats.STDOUT_LOG, "ab") as out, open(logs / formats.STDERR_LOG, "ab") as err:
            agent = subprocess.Popen(
                words, cwd=work, env=env, stdout=out, stderr=err, pass_fds=[self._lock], preexec_fn=_end_with_supervisor
            )
        self._agents[agent.pid] = name, agent
        if role["is_sidecar"]:
            self._sidecars.add(name)

    def _words_for_docker(self, role: Json, index: int, logs: Path) -> list[str]:
        mounted = [stored for stored in role["files"] if stored["mount_at"]]
        mounts = [(str(self._localize(stored)), stored["mount_at"], not stored["reusable"]) for stored in mounted]
        order = {"role": role, "index": index, "logs": str(logs), "mounts": role["mounts"] + mounts}
        return [sys.executable, "-P", "-m", f"{__package__}.container", json.dumps(order)]

    def _localize(self, stored: Json) -> Path:
        """A copy that the run's tasks share, so that none of them can spoil the cache."""
        copy: Path = self._localized / stored["link"]
        if not copy.exists():
            self._localized.mkdir(exist_ok=True)
            if stored["unpack"]:
                copy.mkdir()
                subprocess.run(["tar", "-xf", stored["path"], "-C", copy], check=True)
            else:
                shutil.copyfile(stored["path"], copy)
                copy.chmod(0o500)
        return copy

    def _watch(self) -> tuple[str, str]:
        """The exit of the chief's agent ends the run, as does, a moment later, any other agent's failure."""
        chief = next(iter(self._agents))
        failure, deadline = "", None
        while True:
            if deadline is None:
                received = signal.sigwait(_SIGNALS)
            elif info := signal.sigtimedwait(_SIGNALS, max(0, deadline - time.monotonic())):
                received = info.si_signo
            else:
                return "FAILED", failure
            if received == signal.SIGTERM:
                request = self._files.load(str(self._run / run_folder.KILL_REQUEST), KillRequest)
                return "KILLED", request.diagnostics if request else "Its supervisor got SIGTERM."
            for pid, (name, code) in self._reap().items():
                if pid == chief and code == 0:
                    return "SUCCEEDED", ""
                if code and not failure and name not in self._sidecars:
                    failure = self._describe_failure(name, code)
                    deadline = time.monotonic() + _SECONDS_AFTER_FAILURE
            if failure and not self._agents:
                return "FAILED", failure

    def _describe_failure(self, name: str, code: int) -> str:
        failure = f"The agent of {name} ended with exit code {code}."
        if code == run_folder.DOCKER_COULD_NOT_START:
            said = (run_folder.task_folder(self._run, name) / formats.STDERR_LOG).read_text(errors="replace")
            failure += f" {said[-1000:]}"
        return failure

    def _reap(self) -> dict[int, tuple[str, int]]:
        ended = {}
        for pid, code in process_tree.reap().items():
            if pid in self._agents:
                name, agent = self._agents.pop(pid)
                agent.returncode = code
                ended[pid] = name, code
        return ended

    def _end_agents(self) -> None:
        for pid in self._agents:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + self._grace_seconds
        while self._agents and signal.sigtimedwait({signal.SIGCHLD}, max(0, deadline - time.monotonic())):
            self._reap()
        process_tree.kill_descendants()


def _end_with_supervisor() -> None:
    """With no supervisor, nothing could kill the run, so it must not go on."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])

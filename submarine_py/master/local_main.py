"""The life of a job's master on this machine: a detached process that leaves its result in the run's folder."""

import asyncio
import contextlib
import ctypes
import json
import logging
import os
import shutil
import signal
import socket
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Awaitable, Callable, Dict, List, Set, Tuple

from ..common.files import Json, LocalFileSystem, documents
from ..common.protocol import Reason, TaskPhase, formats, role_of, run_folder
from ..common.protocol.run_folder import KillRequest, MasterIdentity, Result
from ..common.system import process_tree, startup
from ..common.system.processes import Processes
from ..common.system.text import from_native
from ..common.system.waiting import first_of, in_thread
from .coordination import messages
from .master import Master

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_CLEAN_UP = 60
_SECONDS_AFTER_SIGTERM = 1
_SECONDS_TO_REMOVE_CONTAINERS = 120
_prctl = ctypes.CDLL(None).prctl
log = logging.getLogger(__name__)


class LocalContainers:
    def __init__(self, master: Master, run: Path, lock: int) -> None:
        self._master = master
        self._run = run
        self._lock = lock
        roles = documents.decode((run / run_folder.REQUEST).read_bytes())["roles"]
        self._roles: Dict[str, Json] = {role["name"]: role for role in roles}
        # How many containers each task has had, and the tasks whose latest has no process yet.
        self._counts: Dict[str, int] = Counter()
        self._unstarted: Set[str] = set()
        self._processes = Processes()
        self._pids: Dict[str, int] = {}
        self._reports: Dict[str, asyncio.Future[None]] = {}
        self._is_ending = False

    async def provide(self) -> None:
        """Starts the containers that the coordinator wants, until it is cancelled."""
        server, changed = self._master.server, asyncio.Event()
        server.on_change, server.dismiss = changed.set, self._dismiss
        await self._master.has_claimed.wait()
        while True:
            changed.clear()
            granted = []
            for name in server.coordinator.wanted:
                role, index = self._roles[role_of(name)], int(name.rpartition("-")[2])
                # A job that is scaled up gets no more GPUs than it was submitted with.
                if index < role["replicas"] or not role["gpus"][0]:
                    self._counts[name] += 1
                    self._unstarted.add(name)
                    server.handle(messages.Granted(name, socket.gethostname()))
                    granted.append((name, role, role["gpus"][min(index, role["replicas"] - 1)]))
            for name, role, gpus in granted:
                await self._launch(name, role, gpus)
            await changed.wait()

    async def _launch(self, name: str, role: Json, gpus: List[str]) -> None:
        try:
            files = {stored["link"]: await self._localize(stored) for stored in role["files"]}
            if name in self._unstarted and not self._is_ending and not self._master.server.coordinator.is_ending:
                self._start(name, role, gpus, files)
        except OSError as error:
            if name in self._unstarted:
                self._master.fail_to_start(name, f"{name} could not be started: {error}")
        self._unstarted.discard(name)
        await asyncio.sleep(0)  # Starting many must not hold up the heartbeats.

    def _dismiss(self, name: str) -> None:
        """Sends SIGTERM and soon SIGKILL, as a node does. The process that runs Docker sends SIGKILL by itself."""
        loop, pid = asyncio.get_event_loop(), self._pids.get(name)

        def send(number: int) -> None:
            if pid and self._pids.get(name) == pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGTERM)
        if not self._roles[role_of(name)]["image"]:
            loop.call_later(_SECONDS_AFTER_SIGTERM, send, signal.SIGKILL)
        if name in self._unstarted:
            self._unstarted.discard(name)
            loop.call_soon(self._master.fail_to_start, name, f"{name} was not started.")

    async def await_released_agents(self) -> None:
        """Gives the released agents time to remove their copies of the outputs that were saved."""
        tasks = self._master.server.coordinator.state().tasks
        released = [
            report
            for name, report in self._reports.items()
            if tasks[name].ip and tasks[name].phase != TaskPhase.LOST and not self._roles[role_of(name)]["is_sidecar"]
        ]
        if released:
            await asyncio.wait(released, timeout=_SECONDS_TO_CLEAN_UP)

    async def end_all(self) -> None:
        self._is_ending = True
        for pid in self._pids.values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        in_docker = any(role["image"] for role in self._roles.values())
        if self._reports:
            grace = _SECONDS_TO_REMOVE_CONTAINERS if in_docker else _SECONDS_AFTER_SIGTERM
            await asyncio.wait(self._reports.values(), timeout=grace)

    def _start(self, name: str, role: Json, gpus: List[str], files: Dict[str, Path]) -> None:
        logs = run_folder.task_folder(self._run, name, self._counts[name])
        work, arguments = logs / "work", self._master.agent_arguments(name)
        work.mkdir(parents=True)
        for link, copy in files.items():
            (work / link).symlink_to(copy)
        env = {**os.environ, "LOG_DIR": str(logs), "WORK_DIR": str(work), "PWD": str(work)}
        env["LOCAL_DIRS"] = str(self._run / run_folder.LOCALIZED)
        words = ["/bin/sh", f"./{formats.AGENT_LINK}", *arguments]
        if role["image"]:
            mounted = [stored for stored in role["files"] if stored["mount_at"]]
            mounts = role["mounts"] + [(str(files[m["link"]]), m["mount_at"], not m["reusable"]) for m in mounted]
            mounts += [(str(path), str(path), False) for path in files.values() if self._run not in path.parents]
            mounts += [(str(work), role["fixed_folder"], True)] if role.get("fixed_folder") else []
            order = {"role": dict(role, gpus=gpus), "arguments": arguments, "logs": str(logs), "mounts": mounts}
            words = [sys.executable, "-P", "-m", "submarine_py.runtimes.local.docker_container", json.dumps(order)]
            env["PYTHONPATH"] = os.pathsep.join(sys.path)
        elif gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        env = {from_native(key): from_native(value) for key, value in env.items()}
        with open(logs / formats.STDOUT_LOG, "ab") as out, open(logs / formats.STDERR_LOG, "ab") as err:
            self._pids[name], exit_code = self._processes.start(
                words, env, cwd=work, stdout=out, stderr=err, pass_fds=[self._lock], preexec_fn=_end_with_master
            )
        self._reports[name] = asyncio.ensure_future(self._report_exit(name, exit_code))

    async def _report_exit(self, name: str, exit_code: "asyncio.Future[int]") -> None:
        code, said = await exit_code, ""
        del self._pids[name]
        if code == run_folder.DOCKER_COULD_NOT_START:
            stderr = run_folder.task_folder(self._run, name, self._counts[name]) / formats.STDERR_LOG
            said = stderr.read_text(errors="replace")[-1000:]
        await self._master.report_exit(name, code, said)

    async def _localize(self, stored: Json) -> Path:
        """Makes a copy of the file that the run's tasks share. A layer's copy stays for later runs, as on a node."""
        copy: Path = self._run / run_folder.LOCALIZED / stored["link"]
        target = Path(stored["path"] + run_folder.UNPACKED_SUFFIX) if _is_layer(stored) else copy
        if target.exists():
            return target
        copy.parent.mkdir(exist_ok=True)
        if stored["unpack"]:
            copy.mkdir()
            words = ["tar", "-xf", from_native(stored["path"]), "-C", from_native(str(copy))]
            code = await self._processes.start(words, {"PATH": os.environ.get("PATH", os.defpath)})[1]
            if code:
                raise OSError(f"tar could not unpack {stored['path']}, and exited with code {code}")
            # Another run may have been faster.
            with contextlib.suppress(OSError):
                copy.rename(target)
        else:
            await in_thread(shutil.copyfile, stored["path"], copy)
            copy.chmod(0o500)
        return target if target.exists() else copy


def _is_layer(stored: Json) -> bool:
    return bool(stored["link"].startswith((formats.LAYER_LINK, formats.MODEL_LINK)))


def _end_with_master() -> None:
    """Has this process signalled when the master dies, since nothing could kill the run after that."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


def main(run: str, lock: int) -> None:
    """Returns in the caller's child as soon as the master proper is detached and can be signalled."""
    os.chdir(run)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    pid = os.fork()
    if pid == 0:
        startup.new_event_loop(logging.StreamHandler()).run_until_complete(_run(Path(run), lock))
        os._exit(0)
    process = process_tree.look_up(pid)
    if process:
        identity = MasterIdentity(pid, process.start_ticks)
        LocalFileSystem().save(os.path.join(run, run_folder.MASTER), identity, replace=True)


async def _run(run: Path, lock: int) -> None:
    process_tree.adopt_orphans()
    last_steps: List[Callable[[], Awaitable[None]]] = []
    try:
        phase, diagnostics = await _run_until_killed(run, lock, last_steps)
    except (OSError, ValueError) as error:
        log.exception("the master cannot go on")
        phase, diagnostics = "FAILED", f"The job's master cannot go on: {error}"
    finally:
        process_tree.kill_descendants()
    await in_thread(shutil.rmtree, run / run_folder.LOCALIZED, True)
    LocalFileSystem().delete(str(run / formats.RESERVE_FILE))
    LocalFileSystem().save(str(run / run_folder.RESULT), Result(phase, diagnostics, time.time()), True)
    os.close(lock)
    for step in last_steps:
        await step()


async def _run_until_killed(run: Path, lock: int, last_steps: List[Callable[[], Awaitable[None]]]) -> Tuple[str, str]:
    """Returns the phase and the diagnostics. It adds to `last_steps` what must not delay the run's end."""
    killed = asyncio.Event()
    asyncio.get_event_loop().add_signal_handler(signal.SIGTERM, killed.set)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    master = Master(formats.read_plan(str(run / formats.PLAN_FILE)), str(run / formats.KEY_FILE))
    containers = LocalContainers(master, run, lock)
    running = asyncio.ensure_future(master.run(containers.provide()))
    try:
        await first_of(running, killed.wait())
        if not running.done():
            request = LocalFileSystem().load(str(run / run_folder.KILL_REQUEST), KillRequest)
            return "KILLED", request.diagnostics if request else "Its master got SIGTERM."
        outcome = running.result()
        last_steps.append(lambda: master.post_end(outcome))
        await first_of(containers.await_released_agents(), killed.wait())
        return "SUCCEEDED" if outcome.reason == Reason.COMPLETED else "FAILED", master.diagnostics(outcome)
    finally:
        await containers.end_all()

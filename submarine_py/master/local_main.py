"""The life of a job's master on this machine: a detached process that leaves its result in the run's folder."""

import asyncio
import logging
import os
import shutil
import signal
import time
from pathlib import Path
from typing import Tuple

from ..common.files import LocalFileSystem
from ..common.protocol import Reason, formats, run_folder
from ..common.protocol.run_folder import KillRequest, MasterIdentity, Result
from ..common.system import process_tree, startup
from ..common.system.waiting import first_of, in_thread
from .local_containers import LocalContainers
from .master import Master

log = logging.getLogger(__name__)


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
    try:
        phase, diagnostics = await _run_until_killed(run, lock)
    except (OSError, ValueError) as error:
        log.exception("the master cannot go on")
        phase, diagnostics = "FAILED", f"The tasks could not be started: {error}"
    finally:
        process_tree.kill_descendants()
    await in_thread(shutil.rmtree, run / run_folder.LOCALIZED, True)
    LocalFileSystem().delete(str(run / formats.RESERVE_FILE))
    LocalFileSystem().save(str(run / run_folder.RESULT), Result(phase, diagnostics, time.time()), True)


async def _run_until_killed(run: Path, lock: int) -> Tuple[str, str]:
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
        await first_of(containers.await_released_agents(), killed.wait())
        return "SUCCEEDED" if outcome.reason == Reason.COMPLETED else "FAILED", master.diagnostics(outcome)
    finally:
        await containers.end_all()

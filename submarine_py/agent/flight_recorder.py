"""Keeps the dumps of PyTorch's flight recorder, which lists each rank's last NCCL calls."""

import asyncio
import contextlib
import glob
import logging
import os
import posixpath
from typing import Dict, List

from ..common.files import content_of
from ..common.protocol import Plan
from ..common.protocol.stacks import FLIGHT_RECORDER_FOLDER
from ..common.protocol.stores import open_store
from ..common.system.text import from_native
from ..common.system.waiting import in_thread, wait_until

log = logging.getLogger(__name__)
_FOLDER = "__submarine_flight_recorder"
_DUMP, _PIPE = f"{_FOLDER}/rank_", f"{_FOLDER}/pipe_"
# PyTorch looks at its pipe once a second.
_DUMP_SECONDS, _WRITE_SECONDS = 2.5, 0.5


def variables(plan: Plan) -> Dict[str, str]:
    """The variables that turn the recorder on, for a job whose GPUs can wait for each other."""
    if max(role.gpus for role in plan.roles) < 2 and (plan.pool or sum(r.gpus * r.replicas for r in plan.roles) < 2):
        return {}
    os.makedirs(_FOLDER, exist_ok=True)
    dump, pipe = (from_native(os.path.abspath(path)) for path in (_DUMP, _PIPE))
    # PyTorch 2.8 renamed the size and the file. It opens the pipe only if the size has its old name.
    return {
        "TORCH_NCCL_TRACE_BUFFER_SIZE": "2000",
        "TORCH_NCCL_DUMP_ON_TIMEOUT": "1",
        "TORCH_NCCL_DEBUG_INFO_TEMP_FILE": dump,
        "TORCH_NCCL_DEBUG_INFO_PIPE_FILE": pipe,
    }


async def ask_for_dumps() -> bool:
    """Has each rank that listens write its dump, and waits a moment for those. Returns whether any listens."""
    asked = 0
    for pipe in glob.glob(f"{_PIPE}*.pipe"):
        # With no reader, the open fails.
        with contextlib.suppress(OSError), open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb") as file:
            file.write(b"1")
            asked += 1
    if asked:
        await wait_until(lambda: len(_dumps()) >= asked, _DUMP_SECONDS)
        await asyncio.sleep(_WRITE_SECONDS)
    return bool(asked)


async def store_dumps(plan: Plan, task: str, attempt: int) -> None:
    """Moves the dumps to the run's folder. A failure is only logged, since they are no result of the job."""

    def store(path: str) -> None:
        name = f"{task if plan.pool else f'attempt-{attempt}'}/{os.path.basename(path)}"
        with open(path, "rb") as file:
            content = content_of(file.read())
        target = posixpath.join(plan.run_folder, FLIGHT_RECORDER_FOLDER, name)
        open_store(plan, plan.store).publish(target, content, replace=True)
        os.unlink(path)

    for path in _dumps():
        try:
            await in_thread(store, path)
        except OSError as error:
            log.warning("cannot store %s: %s", path, error)
            return


def _dumps() -> List[str]:
    return glob.glob(f"{_DUMP}*")

"""Fetches the value that a job's function returned in its chief."""

from typing import Any

from ..common.protocol import State
from ..common.runner import RESULT_FILE
from ..common.runner.loading import load_result
from ..errors import InvalidInput, SubmarineError
from ..store import Manifests
from .run import Run
from .run_outputs import RunOutputs
from .wait import wait


def result(run: Run, timeout: float | None) -> Any:
    record = run.record
    if not record.has_result:
        raise InvalidInput(f"{record.name} ran a command, which returns nothing. Make the job with Job.from_function.")
    status = wait(run.runtime, run, timeout, None)
    if status.state != State.SUCCEEDED:
        stderr = status.stderr_tail and f" The end of {status.failed_task}'s stderr:\n{status.stderr_tail}"
        raise SubmarineError(f"{record.name} is {status.state}, so it has no result: {status.message}{stderr}")
    outputs = RunOutputs(run, RESULT_FILE.__eq__)
    source, entry = outputs.list().get(RESULT_FILE, ("", None))
    # Loading a pickle runs code, and others may be able to write to the checkpoint path.
    manifests = Manifests(run.runtime.store).read(record.manifest_folder)
    if not entry or all(entry.version not in each.written.get(RESULT_FILE, ()) for each in manifests):
        raise SubmarineError(f"{RESULT_FILE} in the outputs of {record.name} is gone, or is not the one that it wrote.")
    return load(b"".join(outputs.files.read(source)))


def load(data: bytes) -> Any:
    try:
        return load_result(data)
    except Exception as error:
        raise SubmarineError(
            f"The function's result cannot be loaded here: {error!r}. Use the task's version of Python and its "
            "libraries, or return plain data."
        ) from error

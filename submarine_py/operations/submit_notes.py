"""Lets `get` say what a submit is doing while it builds an environment, which is before its run has a record."""

import contextlib
import posixpath
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..common.files import FormatError
from ..common.protocol import State
from ..common.protocol.wording import size_text
from ..errors import SubmarineError
from ..job import Job, JobStatus, is_name
from ..runtimes import Runtime
from ..staging.cache import Progress

_WRITE_SECONDS = 3
# A submit that was killed leaves its note behind.
_STALE_SECONDS = 20


class SubmitNote(NamedTuple):
    time: float
    began: float
    framework: str
    message: str


@contextlib.contextmanager
def noting(runtime: Runtime, job: Job, progress: Progress | None) -> Iterator[Progress]:
    """Yields a `Progress` whose latest news is stored every few seconds, so a quick submit stores nothing."""
    files, path, began, ended = runtime.store.files, _path(runtime, job.name), time.time(), threading.Event()
    latest = "Reading its environment"

    def note(name: str, done: int, total: int | None) -> None:
        nonlocal latest
        latest = f"Uploading {name}: {size_text(done)}{f' of {size_text(total)}' if total else ''}" if done else name
        if progress:
            progress(name, done, total)

    def write() -> None:
        has_written = False
        while not ended.wait(_WRITE_SECONDS):
            with contextlib.suppress(OSError, SubmarineError):
                has_written = True
                files.save(path, SubmitNote(time.time(), began, job.framework, latest), replace=True)
        with contextlib.suppress(OSError, SubmarineError):
            if has_written:
                files.delete(path)

    (writer := threading.Thread(target=write, daemon=True)).start()
    try:
        yield note
    finally:
        ended.set()
        writer.join(_STALE_SECONDS)


def status_of_submit(runtime: Runtime, name: str) -> JobStatus | None:
    with contextlib.suppress(FormatError):
        note = runtime.store.files.load(_path(runtime, name), SubmitNote) if is_name(name) else None
        if note and time.time() - note.time < _STALE_SECONDS:
            return JobStatus(
                name=name,
                state=State.QUEUING,
                message=f"Being submitted. {note.message}.",
                runtime=runtime.name,
                user=runtime.user,
                framework=note.framework,
                created=note.began,
            )
    return None


def _path(runtime: Runtime, name: str) -> str:
    return posixpath.join(runtime.store.root, "submits", f"{name}.json")

"""Bringing a job's outputs to this machine: all of them, or its event files for TensorBoard."""

import contextlib
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import settings
from ..agent.mirror import Mirror
from ..agent.outputs import is_event_file
from ..errors import InvalidInput, SubmarineError
from ..staging.locations import Location
from .run import Run

log = logging.getLogger(__name__)


def download(run: Run, folder: Path) -> list[Path]:
    outputs = _outputs(run)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} exists and is not an empty folder. Name another, so that nothing is overwritten.")
    if not outputs.files.list(outputs.path):
        raise SubmarineError(
            f"{run.record.name} has no outputs in {run.record.checkpoint_path}. "
            "A job's outputs are what its tasks write to $SUBMARINE_OUTPUT_DIR."
        )
    folder.mkdir(parents=True, exist_ok=True)
    # Apart until it is whole, so that an interrupted download is never taken for the job's outputs.
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as unfinished:
        mirror = Mirror(outputs.files, outputs.path, unfinished)
        mirror.update()
        for entry in Path(unfinished).iterdir():
            entry.rename(folder / entry.name)
    return [folder / outputs.files.unescape(path) for path in sorted(mirror.copied)]


def serve_tensorboard(runs: Sequence[Run], host: str, port: int, on_start: Callable[[str], None]) -> None:
    program = shutil.which("tensorboard", path=f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', '')}")
    if not program:
        raise SubmarineError("TensorBoard is not installed on this machine. Run: pip install tensorboard")
    interval = runs[0].runtime.settings.get(settings.COPY_INTERVAL)
    with tempfile.TemporaryDirectory(prefix="submarine-events-") as folder:
        mirrors = {}
        for run in runs:
            outputs = _outputs(run)
            mirrors[run] = Mirror(outputs.files, outputs.path, os.path.join(folder, run.record.name), is_event_file)
        _update(mirrors)
        port = _free_port(host, port)
        words = [program, "--logdir", folder, "--host", host, "--port", str(port)]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL) as server:
            try:
                on_start(f"http://{host}:{port}/")
                while server.poll() is None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        server.wait(interval)
                    _update(mirrors)
            finally:
                server.terminate()
    raise SubmarineError(f"TensorBoard exited with code {server.returncode}.")


def _update(mirrors: dict[Run, Mirror]) -> None:
    """A job that has ended is fetched once more, and then left alone."""
    for run, mirror in list(mirrors.items()):
        try:
            ended = run.status().state.ended
            mirror.update()
        except OSError as error:
            log.warning("Cannot fetch the events of %s, and will try again: %s", run.record.name, error)
        else:
            if ended:
                del mirrors[run]


def _free_port(host: str, wanted: int) -> int:
    with socket.socket() as probe:
        try:
            probe.bind((host, 0))
            spare = int(probe.getsockname()[1])
        except OSError as error:
            raise InvalidInput(f"Cannot listen on {host}: {error.strerror}. Give an address of this machine.") from None
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind((host, wanted))
        return int(probe.getsockname()[1])
    return spare


def _outputs(run: Run) -> Location:
    record = run.record
    if not record.outputs:
        raise SubmarineError(
            f"{record.name} has no checkpoint path that this client can read ({record.checkpoint_path})."
        )
    return run.runtime.locations.reopen(record.outputs)

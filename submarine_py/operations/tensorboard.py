"""Serves the event files of jobs with a TensorBoard on this machine."""

import contextlib
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence

from .. import settings
from ..common import web_login
from ..common.checkpoints.mirror import Mirror
from ..common.checkpoints.scan import is_event_file
from ..errors import InvalidInput, SubmarineError
from .run import Run
from .run_outputs import RunOutputs
from .status.reading import observe

log = logging.getLogger(__name__)


def serve_tensorboard(
    runs: Sequence[Run], host: str, port: int, is_shared: bool, on_start: Callable[[str], None]
) -> None:
    program = shutil.which("tensorboard", path=f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', '')}")
    if not program:
        raise SubmarineError("TensorBoard is not installed on this machine. Run: pip install tensorboard")
    interval = runs[0].runtime.settings.get(settings.COPY_INTERVAL)
    with tempfile.TemporaryDirectory(prefix="submarine-events-") as folder:
        mirrors = {}
        for run in runs:
            outputs, name = RunOutputs(run, is_event_file), run.record.name
            if len({other.record.run_id for other in runs if other.record.name == name}) > 1:
                name += f".{run.record.number}"
            mirrors[run] = Mirror(outputs.files, outputs.list, os.path.join(folder, name))
        _update(mirrors)
        port = _free_port(host, port)
        words = [program, "--logdir", folder, "--host", host, "--port", str(port)]
        url, env = f"http://{host}:{port}/", dict(os.environ)
        if not is_shared:
            env |= web_login.install(os.path.join(folder, web_login.FOLDER), token := web_login.new_token(), env)
            url += f"{token}/"
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, env=env) as server:
            try:
                on_start(url)
                while server.poll() is None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        server.wait(interval)
                    _update(mirrors)
            finally:
                server.terminate()
    raise SubmarineError(f"TensorBoard exited with code {server.returncode}.")


def _update(mirrors: dict[Run, Mirror]) -> None:
    """Fetches each job's new events. A job that has ended is fetched once more, and then dropped from `mirrors`."""
    for run, mirror in list(mirrors.items()):
        try:
            ended = observe(run).status.state.ended
            mirror.update()
        except OSError as error:
            log.warning("Cannot fetch the events of %s, and will try again: %s", run.record.name, error)
        else:
            if ended:
                del mirrors[run]


def _free_port(host: str, wanted: int) -> int:
    with socket.socket() as probe:
        try:
            probe.bind((host, wanted))
        except OSError as error:
            if wanted:
                return _free_port(host, 0)
            raise InvalidInput(f"Cannot listen on {host}: {error.strerror}. Give an address of this machine.") from None
        return int(probe.getsockname()[1])

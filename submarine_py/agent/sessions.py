"""Runs a caller's command beside the task's own: the agent's side of `attach` and of MPI's remote shell."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import struct
import termios
from typing import Any, Callable, Dict, List

from ..common.files import Json
from ..common.protocol.channel import DATA, ERROR_DATA, MESSAGE, Link, decode_message
from ..common.system.waiting import first_of
from .task import Task

_CHUNK_BYTES = 256 * 1024
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126
# A pipe holds at most this much. Any more output after the command's end comes from a process that it left running.
_LEFT_IN_PIPE_BYTES = 1024 * 1024


async def serve(task: Task, link: Link, request: Json) -> None:
    if not await task.command.await_running(request.get("wait", 0)):
        link.send("refused", why=f"{task.name} is not running its command.")
        await link.drain()
        return
    link.send_heartbeats(task.plan.heartbeat_timeout)
    to_close: List[int] = []
    try:
        link.send("exit", code=await _run(task, link, request, to_close))
        await link.drain()
    finally:
        for descriptor in to_close:
            os.close(descriptor)


async def _run(task: Task, link: Link, request: Json, to_close: List[int]) -> int:
    words = request["words"] or [shutil.which("bash") or "/bin/sh"]
    terminal, env = request.get("terminal"), dict(task.env)
    options: Dict[str, Any] = {"cwd": task.working_dir}
    if terminal:
        stdin, their_end = os.openpty()
        _resize(stdin, terminal)
        outputs, theirs = {DATA: os.dup(stdin)}, [their_end] * 3
        env["TERM"] = request["term"]
        options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    else:
        (their_in, stdin), (stdout, their_out), (stderr, their_err) = os.pipe(), os.pipe(), os.pipe()
        outputs, theirs = {DATA: stdout, ERROR_DATA: stderr}, [their_in, their_out, their_err]
    to_close += [stdin, *outputs.values()]
    for descriptor in to_close:
        os.set_blocking(descriptor, False)
    try:
        pid, exit_code = task.processes.start(
            words, env, hang_up=bool(terminal), stdin=theirs[0], stdout=theirs[1], stderr=theirs[2], **options
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        link.send_frame(ERROR_DATA, f"Cannot run {words[0]!a} in {task.name}: {reason}\r\n".encode())
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    finally:
        for descriptor in set(theirs):
            os.close(descriptor)

    def close_stdin() -> None:
        if not terminal and stdin in to_close:
            to_close.remove(stdin)
            os.close(stdin)

    feeding = asyncio.ensure_future(_write_stdin(link, stdin, close_stdin))
    sending = asyncio.gather(*(_send_output(link, kind, source, exit_code) for kind, source in outputs.items()))
    try:
        await first_of(feeding, sending)
        if not feeding.done():
            sending.result()
            await first_of(feeding, exit_code)
        if feeding.done():
            feeding.result()
        return exit_code.result()
    finally:
        if not exit_code.done():  # The caller is gone.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGHUP)
        feeding.cancel()
        sending.cancel()
        await asyncio.gather(feeding, sending, return_exceptions=True)


async def _write_stdin(link: Link, stdin: int, close_stdin: Callable[[], None]) -> None:
    """Passes the caller's input and terminal size on to the command. It ends only by raising `LinkLost`."""
    is_open = True
    while True:
        kind, payload = await link.receive_frame()
        if kind == MESSAGE:
            message = decode_message(payload)
            if message["type"] == "resize" and is_open:
                _resize(stdin, message["terminal"])
        elif not payload:
            is_open = False
            close_stdin()
        while kind == DATA and payload and is_open:
            try:
                payload = payload[os.write(stdin, payload) :]
            except BlockingIOError:
                await _ready(stdin, to_write=True)
            except OSError:  # The command reads no more.
                break


async def _send_output(link: Link, kind: int, source: int, exit_code: "asyncio.Future[int]") -> None:
    left = _LEFT_IN_PIPE_BYTES
    while left > 0:
        try:
            chunk = os.read(source, _CHUNK_BYTES)
        except BlockingIOError:
            if exit_code.done():
                return
            await first_of(_ready(source, to_write=False), exit_code)
            continue
        except OSError:  # A terminal raises this once it has closed.
            return
        if not chunk:
            return
        left -= len(chunk) if exit_code.done() else 0
        link.send_frame(kind, chunk)
        await link.drain()
        await asyncio.sleep(0)  # A fast writer must not hold up the heartbeats.


async def _ready(descriptor: int, to_write: bool) -> None:
    loop, ready = asyncio.get_event_loop(), asyncio.Event()
    (loop.add_writer if to_write else loop.add_reader)(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(descriptor)


def _resize(terminal: int, size: List[int]) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))

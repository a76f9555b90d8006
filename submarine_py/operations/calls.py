"""An executor's calls and their futures, from the submit until the result is read."""

import base64
import contextlib
import hashlib
import itertools
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..common import runner
from ..common.files import Json
from ..common.protocol.calls import MOST_INLINE_BYTES, CallFiles, is_stored, pieces_of
from ..common.runner.loading import load_result
from ..errors import ExecutorBroken, SubmarineError
from .error_translation import Outage, translate_errors
from .result import load

# This keeps a message well below the size of a frame.
_MOST_CALLS_PER_MESSAGE = 100
# This many stored pieces that no call needs now are kept, as the next call may.
_MOST_SPARE_PIECES = 8


@dataclass(frozen=True)
class _StoredPiece:
    """A part of a call that goes through the store. The calls that have it in common hold one object."""

    name: str
    data: bytes


_Call = list[bytes | _StoredPiece]


class RemoteTraceback(Exception):
    """The traceback of a function's exception, as text. It is set as that exception's `__cause__`."""


class _SentCall(NamedTuple):
    future: Future[Any]
    text: str


class Calls:
    """The calls and their futures. A call stays here, and can be cancelled, until a worker is free for it.

    Any thread may add and close, and only the connection's thread does the rest.
    """

    def __init__(self, files: CallFiles, outage: Outage) -> None:
        self._files = files
        self._outage = outage
        self._pieces = weakref.WeakValueDictionary[str, _StoredPiece]()
        # The texts of the pieces in the store, the last used last.
        self._stored: dict[str, None] = {}
        # The results that have come, and could not yet be read from the store.
        self._unread: dict[int, Json] = {}
        self.is_held_up = False
        """Whether a call or a result waits for the store to come back."""
        self._lock = threading.RLock()
        self._queue: deque[tuple[Future[Any], _Call]] = deque()
        self._sent: dict[int, _SentCall] = {}
        self._last_number = 0
        self._broken_by = ""
        self.is_closed = False
        self.workers = 0

    @property
    def awaits_results(self) -> bool:
        return bool(self._sent)

    @property
    def is_finished(self) -> bool:
        return self.is_closed and not self._sent and all(future.cancelled() for future, _ in list(self._queue))

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._broken_by:
            raise ExecutorBroken(self._broken_by)

    def add(self, future: Future[Any], pieces: list[bytes]) -> None:
        call: _Call = []
        # Pieces that are small together go in the message.
        is_small = sum(len(each) for each in pieces if len(each) <= MOST_INLINE_BYTES) <= MOST_INLINE_BYTES
        for is_large, group in itertools.groupby(pieces, lambda each: len(each) > MOST_INLINE_BYTES):
            parts = list(group)
            parts = parts if is_large else [b"".join(parts)]
            call += parts if is_small and not is_large else map(self._share, parts)
        with self._lock:
            self.refuse_if_closed()
            self._queue.append((future, call))

    def _share(self, data: bytes) -> _StoredPiece:
        name = f"piece-{hashlib.sha256(data).hexdigest()[:32]}"
        with self._lock:
            return self._pieces.setdefault(name, _StoredPiece(name, data))

    def close(self, cancel: bool) -> None:
        with self._lock:
            self.is_closed = True
        for future, _ in list(self._queue) if cancel else ():
            future.cancel()

    def fail_all(self, why: str) -> None:
        with self._lock:
            self._broken_by = why
        futures = [sent.future for sent in self._sent.values()]
        futures += [future for future, _ in self._queue if future.set_running_or_notify_cancel()]
        self._sent, self._unread, self._queue = {}, {}, deque()
        for future in futures:
            future.set_exception(ExecutorBroken(why))

    def next_message(self, calls_per_worker: int, resend: bool = False) -> Json:
        """The next message for the master. With `resend`, it repeats all the calls that have no result yet."""
        known, most = 0 if resend else self._last_number, len(self._sent) + _MOST_CALLS_PER_MESSAGE
        self._read_results()
        while self._queue and not self.is_held_up:
            if not self._queue[0][0].cancelled() and len(self._sent) >= min(self.workers * calls_per_worker, most):
                break
            self._send_next()
        calls = [(number, sent.text) for number, sent in self._sent.items() if number > known]
        return {"calls": calls, "awaited": list(self._sent), "is_last": self.is_finished}

    def take(self, message: Json) -> None:
        self.workers = message["workers"]
        self._unread |= {result["number"]: result for result in message["results"] if result["number"] in self._sent}
        self._read_results()

    def _send_next(self) -> None:
        """Takes the first call out of the queue, unless the store is out of reach."""
        (future, call), text, fault = self._queue[0], None, None
        try:
            with self._outage.tolerated():
                text = "" if future.cancelled() else " ".join(map(self._text_of, call))
        except SubmarineError as error:
            fault = SubmarineError(f"The call could not be stored: {error}")
        self.is_held_up = text is None and not fault
        if not self.is_held_up and self._queue.popleft()[0].set_running_or_notify_cancel():
            if text:
                self._last_number += 1
                self._sent[self._last_number] = _SentCall(future, text)
            else:
                future.set_exception(fault)

    def _text_of(self, piece: bytes | _StoredPiece) -> str:
        if isinstance(piece, bytes):
            return base64.b64encode(piece).decode()
        if (text := f"@{piece.name}") not in self._stored:
            self._files.write(piece.name, piece.data)
        self._stored[text] = self._stored.pop(text, None)
        return text

    def _read_results(self) -> None:
        self.is_held_up = False
        for number, result in list(self._unread.items()):
            try:
                self._complete(self._sent[number].future, result)
            except SubmarineError as error:
                self._sent[number].future.set_exception(error)
            if not self._sent[number].future.done():
                self.is_held_up = True
                return
            del self._sent[number], self._unread[number]
            self._discard(result["returned"] or "")

    def _complete(self, future: Future[Any], result: Json) -> None:
        if result["fault"]:
            raise SubmarineError(f"The call {result['fault']}")
        reply = None
        try:
            with self._outage.tolerated() if is_stored(result["returned"]) else translate_errors():
                reply = self._files.unpack(result["returned"])
        except SubmarineError as error:
            raise SubmarineError(f"The call's result could not be read from the store: {error}") from error
        if reply is None:
            return
        kind, text, data = load(reply)
        if kind == runner.VALUE:
            future.set_result(load(data))
        else:
            future.set_exception(SubmarineError(text) if kind == runner.FAULT else _exception_of(kind, text, data))

    def _discard(self, returned: str) -> None:
        """Deletes a result that was read, and the pieces that have not been needed for longest."""
        spare = []
        if len(self._stored) > _MOST_SPARE_PIECES:
            needed = {text for sent in self._sent.values() for text in pieces_of(sent.text)}
            spare = [text for text in self._stored if text not in needed][:-_MOST_SPARE_PIECES]
        for text in (returned, *spare):
            self._stored.pop(text, None)
            with contextlib.suppress(SubmarineError):
                self._files.discard(text)


def _exception_of(kind: int, traceback: str, data: bytes) -> BaseException:
    error: BaseException = SubmarineError(f"The function raised an exception that cannot be loaded here:\n{traceback}")
    with contextlib.suppress(Exception):
        if kind == runner.EXCEPTION:
            error = load_result(data)
        else:
            error_class, arguments, attributes = load_result(data)
            error = error_class.__new__(error_class)
            error.args = arguments
            vars(error).update(attributes)
        error.__cause__ = RemoteTraceback(f"\n{traceback}")
    return error

"""An executor's calls and their futures. A call stays here, and can be cancelled, until a worker is free for it."""

import contextlib
import pickle
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any, NamedTuple

from ...common import runner
from ...common.files import Json
from ...common.protocol.calls import CallFiles
from ...errors import ExecutorBroken, SubmarineError
from ..result import load

# Keeps a message well below the size of a frame.
_MOST_IN_A_MESSAGE = 100


class RemoteTraceback(Exception):
    """The cause of each exception that a function raised."""


class _Sent(NamedTuple):
    future: Future[Any]
    text: str


class Calls:
    """Any thread may add and close. The rest is for the one that talks to the master."""

    def __init__(self, files: CallFiles) -> None:
        self._files = files
        self._lock = threading.RLock()
        self._queue: deque[tuple[Future[Any], bytes]] = deque()
        self._sent: dict[int, _Sent] = {}
        self._last_number = 0
        self._fault = ""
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
        if self._fault:
            raise ExecutorBroken(self._fault)

    def add(self, future: Future[Any], call: bytes) -> None:
        with self._lock:
            self.refuse_if_closed()
            self._queue.append((future, call))

    def close(self, cancel: bool) -> None:
        with self._lock:
            self.is_closed = True
        for future, _ in list(self._queue) if cancel else ():
            future.cancel()

    def fail_all(self, fault: str) -> None:
        with self._lock:
            self._fault = fault
        futures = [sent.future for sent in self._sent.values()]
        futures += [future for future, _ in self._queue if future.set_running_or_notify_cancel()]
        self._sent, self._queue = {}, deque()
        for future in futures:
            future.set_exception(ExecutorBroken(fault))

    def next_message(self, calls_a_worker: int, again: bool = False) -> Json:
        """With `again`, it has all the calls that have no result yet."""
        known, most = 0 if again else self._last_number, len(self._sent) + _MOST_IN_A_MESSAGE
        while self._queue:
            future, call = self._queue[0]
            if not future.cancelled() and len(self._sent) >= min(self.workers * calls_a_worker, most):
                break
            self._queue.popleft()
            if future.set_running_or_notify_cancel():
                self._send(future, call)
        calls = [(number, sent.text) for number, sent in self._sent.items() if number > known]
        return {"calls": calls, "awaited": list(self._sent), "is_last": self.is_finished}

    def take(self, message: Json) -> None:
        self.workers = message["workers"]
        for result in message["results"]:
            if sent := self._sent.get(result["number"]):
                try:
                    sent.future.set_result(self._value_of(result))
                except _Raised as raised:
                    sent.future.set_exception(raised.args[0])
                except SubmarineError as error:
                    sent.future.set_exception(error)
                del self._sent[result["number"]]
                for text in filter(None, (sent.text, result["returned"])):
                    self._files.discard(text)

    def _send(self, future: Future[Any], call: bytes) -> None:
        try:
            text = self._files.pack(call, f"call-{self._last_number + 1}")
        except (OSError, SubmarineError) as error:
            future.set_exception(SubmarineError(f"The call could not be stored: {error}"))
        else:
            self._last_number += 1
            self._sent[self._last_number] = _Sent(future, text)

    def _value_of(self, result: Json) -> Any:
        if result["fault"]:
            raise SubmarineError(f"The call {result['fault']}")
        try:
            kind, text, data = load(self._files.unpack(result["returned"]))
        except OSError as error:
            raise SubmarineError(f"The call's result could not be read from the store: {error}") from error
        if kind == runner.VALUE:
            return load(data)
        raise SubmarineError(text) if kind == runner.FAULT else _Raised(_exception_of(kind, text, data))


class _Raised(Exception):
    """Carries a function's exception, which may be of any class."""


def _exception_of(kind: int, traceback: str, data: bytes) -> BaseException:
    error: BaseException = SubmarineError(f"The function raised an exception that cannot be loaded here:\n{traceback}")
    with contextlib.suppress(Exception):
        if kind == runner.EXCEPTION:
            error = pickle.loads(data)
        else:
            error_class, arguments, attributes = pickle.loads(data)
            error = error_class.__new__(error_class)
            error.args = arguments
            vars(error).update(attributes)
        error.__cause__ = RemoteTraceback(f"\n{traceback}")
    return error

"""The executor that users hold, and the job behind it."""

import atexit
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from ...common.protocol import Reason
from ...errors import InvalidInput, SubmarineError
from ...job import PLAIN_FRAMEWORK, Job, JobStatus, Resources, Role
from ...job.functions import pickle_call, runner_command
from ...runtimes import Runtime
from ..lookup import find_ours
from ..submitting.draft import Draft
from ..submitting.sequence import submit
from .connection import Connection

P = ParamSpec("P")
T = TypeVar("T")
_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def start(
    runtime: Runtime, workers: int, resources: Resources, idle_timeout: float, fields: dict[str, Any]
) -> "PoolExecutor":
    worker = Role(name="worker", replicas=workers, resources=resources, command=runner_command(True))
    defaults: dict[str, Any] = {"name": f"executor-{os.urandom(3).hex()}", "framework": PLAIN_FRAMEWORK}
    status = submit(Draft(runtime, Job(roles=[worker], executor_idle_timeout=idle_timeout, **defaults | fields)), None)
    return PoolExecutor(status, Connection(find_ours(runtime, status), idle_timeout))


class PoolExecutor(Executor):
    def __init__(self, job: JobStatus, connection: Connection) -> None:
        self.job = job
        """As it was at the submit, for the methods of `Client`."""
        self._connection = connection
        _connections.add(connection)
        # One that is dropped finishes its calls, and frees its containers.
        weakref.finalize(self, connection.close)

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future, calls = Future[T](), self._connection.calls
        calls.refuse_if_closed()
        try:
            calls.add(future, pickle_call(function, args, kwargs))
        except InvalidInput as error:
            future.set_exception(error)
        self._connection.wake()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `wait`, it returns once the containers are free, and raises if the workers' outputs were not saved."""
        self._connection.close(cancel_futures)
        if wait:
            _await_end(self._connection)
            status = self._connection.last_status
            if status and status.reason == Reason.OUTPUTS_NOT_SAVED:
                raise SubmarineError(status.message)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._connection.close(abort=isinstance(error, KeyboardInterrupt))
        self.shutdown()


def _await_end(connection: Connection) -> None:
    try:
        connection.await_end()
    except KeyboardInterrupt:
        connection.close(abort=True)
        connection.await_end()
        raise


def _finish_all() -> None:
    for connection in list(_connections):
        connection.close()
        _await_end(connection)


atexit.register(_finish_all)
# A child has the connections, but not their threads.
os.register_at_fork(after_in_child=_connections.clear)

"""Importing this gives joblib the backend `submarine`. Its options are those of `Client.executor`."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from .. import Client
from .project import fields_in_project

_DEFAULT_WORKERS = 4
# The workers stay for this long, since a program often makes one parallel call after another.
_IDLE_SECONDS = 60
# These have pickles that fit only their own version. Each module comes with the name that it is installed by.
_LIBRARIES = {"joblib": "joblib", "sklearn": "scikit-learn", "numpy": "numpy", "scipy": "scipy", "pandas": "pandas"}


class SubmarineBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, nesting_level: int | None = None, client: Client | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._client = client
        self._options = {"idle_timeout": _IDLE_SECONDS} | options
        self._executor: Any = None
        self._workers = 0

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0.")
        return n_jobs if n_jobs and n_jobs > 0 else _DEFAULT_WORKERS

    def configure(self, n_jobs: int = 1, parallel: object = None, **_: Any) -> int:
        self.parallel, workers = parallel, self.effective_n_jobs(n_jobs)
        # With one job, joblib does the work in this process.
        if workers > 1 and workers != self._workers:
            self._client = client = self._client or Client()
            if self._executor:
                self._executor.shutdown()
            libraries = [name for module, name in _LIBRARIES.items() if module in sys.modules]
            fields = fields_in_project(client, os.getcwd(), libraries, self._options)
            self._executor, self._workers = client.executor(workers, **fields), workers
        return workers

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None] | None = None) -> Future[Any]:
        future: Future[Any] = self._executor.submit(func)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        executor, workers, self._executor, self._workers = self._executor, self._workers, None, 0
        if executor and self._client:
            executor.shutdown(wait=False, cancel_futures=True)
            self._client.stop(executor.job)
        if ensure_ready and workers:
            self.configure(workers, self.parallel)


joblib.register_parallel_backend("submarine", SubmarineBackend)

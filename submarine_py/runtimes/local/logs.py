"""A local run's log files stay in its folder."""

from functools import partial
from pathlib import Path

from ...agent.files.filesystem import LocalFileSystem
from ...agent.protocol.formats import TaskState
from ..log_files import APPLICATION_MASTER, LogFile, LogFiles
from . import run_folder


class LocalLogFiles(LogFiles):
    master_files = (run_folder.SUPERVISOR_LOG,)

    def __init__(self, run: Path) -> None:
        self._run = run

    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        folder = self._run if task == APPLICATION_MASTER else run_folder.task_folder(self._run, task)
        files, path = LocalFileSystem(), str(folder / name)
        entry = files.stat(path)
        return LogFile(entry.size, partial(files.read, path)) if entry else None

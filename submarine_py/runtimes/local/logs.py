"""A local run's log files stay in its folder."""

import re
from functools import partial
from pathlib import Path

from ...agent.files import LocalFileSystem
from ...agent.protocol import TaskState, launch_faults
from ...store import Record
from ..log_files import APPLICATION_MASTER, LogFile, LogFiles
from ..report import Report
from . import run_folder


class LocalLogFiles(LogFiles):
    master_files = (run_folder.MASTER_LOG,)

    def __init__(self, run: Path) -> None:
        self._run = run

    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        container = len(known.containers) if known else 1
        folder = self._run if task == APPLICATION_MASTER else run_folder.task_folder(self._run, task, container)
        files, path = LocalFileSystem(), str(folder / name)
        entry = files.stat(path)
        return LogFile(entry.size, partial(files.read, path)) if entry else None

    def find_failure_cause(self, record: Record, report: Report) -> launch_faults.Fault | None:
        if unsaved := launch_faults.outcome_in_diagnostics(report.diagnostics):
            return unsaved
        # Only a run of release 0.1 ends like this.
        failed = re.match(r"The agent of ((\S+)-\d+) ", report.diagnostics)
        role = record.role(failed[2]) if failed else None
        return launch_faults.explain(failed[1], role.image, report.diagnostics) if failed and role else None

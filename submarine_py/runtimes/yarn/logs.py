"""A run's log files on YARN, on the nodes and then on HDFS, and what they say of a failure."""

import contextlib
import logging
import re
import time
from functools import partial
from typing import NamedTuple

from ...common.protocol import EndRule, Reason, TaskState, formats, launch_faults
from ...common.protocol.launch_faults import Fault
from ...errors import ClusterUnavailable, SubmarineError
from ...hadoop.node_manager import LogGone, NodeManagers
from ...hadoop.resource_manager import ResourceManager
from ...settings import SUBMIT_ROUTE
from ...store import Location, Record
from ..base import APPLICATION_MASTER, LogFile, LogFiles, Report
from .aggregated_logs import Aggregated

# A container that YARN is killing has "succeeded" if its agent reports and leaves before the SIGKILL.
_END = re.compile(
    r"\[COMPINSTANCE (\S+)-(\d+) : \S+\] (?:failed|succeeded) without retry, "
    r"exitStatus=(?:null|(.*?), ExitStatus: (-?\d+), IP)",
    re.DOTALL,
)
log = logging.getLogger(__name__)
_MASTER_TAIL_BYTES = 16 * 1024 * 1024
_SKIP_SECONDS, _SEARCH_SECONDS = 15, 60
_ASSIGNMENT = re.compile(r"Assigned (container_\w+) to (?:component instance )?(\S+) (?:and launch on host|on) (\S+)")
# Which of these Hadoop's service master logs to depends on the site's log4j settings.
_SERVICE_MASTER_LOGS = ("serviceam.log", "serviceam-out.txt", "serviceam-err.txt")
# What the exit status of the master's container means, where it is not the master's own.
_MASTER_EXITS = {
    launch_faults.NO_PYTHON: (
        Reason.LAUNCH_FAILED,
        f"The master's node {formats.NO_PYTHON_TEXT}. Run `submarine install-python` once, or give the job an "
        "environment with --python or --python-env.",
    ),
    launch_faults.OVER_VIRTUAL_MEMORY: (
        Reason.APPLICATION_FAILED,
        f"YARN killed the job's master for its virtual memory. Try --conf {SUBMIT_ROUTE.name}=direct, "
        "or ask the admin to turn off yarn.nodemanager.vmem-check-enabled.",
    ),
    launch_faults.NEVER_STARTED: (Reason.LAUNCH_FAILED, "The node could not fetch the files of the master: {cause}"),
}


def fault_in_diagnostics(record: Record, diagnostics: str) -> Fault | None:
    """Find the fault in the report's diagnostics. They name a container only if it made the master give up."""
    if told := launch_faults.outcome_in_diagnostics(diagnostics):
        return told
    exited = re.search(r"AM Container for \S+ exited with +exitCode: (-?\d+)", diagnostics)
    if exited and (known := _MASTER_EXITS.get(int(exited[1]))):
        cause = launch_faults.cause_in(diagnostics.partition("For more detailed output")[0])
        return Fault(None, known[0], known[1].format(cause=cause))
    failed = re.search(r"\[COMPINSTANCE (\S+)-(\d+) ", diagnostics)
    role = record.role(failed[1]) if failed else None
    return launch_faults.explain(f"{role.name}-{failed[2]}", role.image, diagnostics) if failed and role else None


def first_fault(record: Record, text: str) -> Fault | None:
    """Find the first fault in the service master's log. Agents' own exits and sidecars do not count."""
    for failure in _END.finditer(text):
        role = record.role(failure[1])
        if role and role.end_rule == EndRule.SIDECAR and role is not record.roles[0]:
            continue
        task, said = f"{failure[1]}-{failure[2]}", failure[3]
        if said is None:
            errors = re.findall(r"ERROR .*? - (.*(?:\n[\w.]+(?:Exception|Error)\b.*)?)", text[: failure.start()])
            cause = " ".join(errors[-1].split())[:500] if errors else "see `submarine logs --diagnose`"
            return Fault(task, Reason.LAUNCH_FAILED, f"YARN could not launch {task}: {cause}")
        image, memory_mb = (role.image, role.memory_mb) if role else (None, 0)
        if fault := launch_faults.explain_exit(task, image, memory_mb, int(failure[4]), said):
            return fault
    return launch_faults.outcome_in_diagnostics(text)


class _Container(NamedTuple):
    id: str
    host: str | None
    web_address: str | None


class YarnLogFiles(LogFiles):
    master_files = (formats.MASTER_LOG, formats.STDERR_LOG, *_SERVICE_MASTER_LOGS, "prelaunch.err")

    def __init__(
        self,
        application_id: str,
        resource_manager: ResourceManager,
        nodes: NodeManagers,
        aggregated: Aggregated,
        copies: Location | None,
    ) -> None:
        """`copies` is where the job's containers may have stored their own logs."""
        self._copies = copies
        self._next_search = 0.0
        self._application_id = application_id
        self._resource_manager = resource_manager
        self._nodes = nodes
        self._aggregated = aggregated
        self._containers: dict[str, _Container | None] = {}
        self._unreachable: ClusterUnavailable | None = None
        # Behind a firewall, each try costs a whole timeout.
        self._skipped_until: dict[str, float] = {}

    def find(self, task: str, known: TaskState | None, name: str) -> LogFile | None:
        container = self._container(task, known)
        if not container:
            return None
        # The node deletes its copy only after the one on HDFS is whole, so this order misses nothing.
        node = container.web_address
        if node and time.monotonic() >= self._skipped_until.get(node, 0):
            try:
                size = self._nodes.log_size(node, container.id, name)
                return LogFile(size, lambda offset: self._nodes.read_log(node, container.id, name, offset, size))
            except LogGone:
                pass
            except ClusterUnavailable as fault:
                self._unreachable = fault
                self._skipped_until[node] = time.monotonic() + _SKIP_SECONDS
        # A live job's logs are seldom on HDFS, and each search there takes several requests.
        if self.job_is_live and time.monotonic() < self._next_search:
            return None
        found = [self._aggregated.find(container.host, container.id, name), self._find_copy(container.id, name)]
        if not any(found):
            self._next_search = time.monotonic() + _SEARCH_SECONDS
        return max(filter(None, found), key=lambda file: file.size, default=None)

    def _find_copy(self, container: str, name: str) -> LogFile | None:
        if self._copies and (entry := self._copies.files.stat(path := f"{self._copies.path}/{container}/{name}")):
            return LogFile(entry.size, partial(self._copies.files.read, path))
        return None

    def find_failure_cause(self, record: Record, report: Report) -> Fault | None:
        try:
            fault = fault_in_diagnostics(record, report.diagnostics)
            return fault or first_fault(record, self._master_text(*_SERVICE_MASTER_LOGS))
        except (SubmarineError, OSError) as error:
            log.debug("Cannot read the master's log: %s", error)
            return None

    def tasks(self) -> list[str]:
        if tasks := list(dict.fromkeys(task for _, task, _ in self._assignments())):
            return tasks
        # The scheduler is its own master.
        return [APPLICATION_MASTER] if self._master_text(formats.STDERR_LOG) else []

    def _assignments(self) -> list[tuple[str, str, str]]:
        return _ASSIGNMENT.findall(self._master_text(formats.MASTER_LOG) or self._master_text(*_SERVICE_MASTER_LOGS))

    def _master_text(self, *names: str) -> str:
        files = filter(None, (self.find(APPLICATION_MASTER, None, name) for name in names))
        tails = (b"".join(file.read(max(0, file.size - _MASTER_TAIL_BYTES))) for file in files if file.size)
        return b"".join(tails).decode(errors="replace")

    def may_still_come(self) -> bool:
        return self._aggregation() in ("NOT_START", "RUNNING", "RUNNING_WITH_FAILURE")

    def why_missing(self) -> str:
        if self._unreachable:
            return str(self._unreachable)
        if self._aggregation() == "DISABLED":
            return "This cluster does not aggregate logs, and nodes keep them for only a few hours."
        return ""

    def _aggregation(self) -> str:
        return str((self._resource_manager.application(self._application_id) or {}).get("logAggregationStatus"))

    def _container(self, task: str, known: TaskState | None) -> _Container | None:
        if known and known.container:
            return _Container(known.container, known.node, f"{known.node}:{known.node_http_port}")
        if not self._containers.get(task):
            self._containers[task] = self._find_master() if task == APPLICATION_MASTER else self._find_in_log(task)
        return self._containers[task]

    def _find_master(self) -> _Container | None:
        attempts = self._resource_manager.attempts(self._application_id)
        if attempts is None:
            # The ResourceManager has forgotten the application, so there is only the usual name to go by.
            return _Container(f"{self._application_id.replace('application', 'container')}_01_000001", None, None)
        masters = [
            _Container(each["containerId"], each["nodeId"].rpartition(":")[0], each["nodeHttpAddress"])
            for each in attempts
            if each.get("containerId")
        ]
        if attempts and not masters:
            self._raise_if_refused()
        if len(masters) > 1:
            # If the last one only found that the job has no retry, the cause is in the log of the one before.
            self._containers[APPLICATION_MASTER] = masters[-1]
            if formats.RAN_NOTHING in self._master_text(formats.MASTER_LOG):
                return masters[-2]
        return masters[-1] if masters else None

    def _raise_if_refused(self) -> None:
        """The ResourceManager gives no error to a user whom its ACLs refuse. It only leaves out the containers."""
        application = self._resource_manager.application(self._application_id) or {}
        if application.get("state") in ("RUNNING", "FINISHED") and application.get("user") != self._nodes.user:
            raise self._nodes.refusal(self._application_id)

    def _find_in_log(self, task: str) -> _Container | None:
        """Find a task's container in the master's log, for a task whose agent never reported."""
        found = None
        for container, assigned, node_id in self._assignments():
            if assigned == task:
                found = _Container(container, node_id.rpartition(":")[0], None)
                with contextlib.suppress(ClusterUnavailable):
                    found = found._replace(web_address=self._resource_manager.node_web_address(node_id))
        return found

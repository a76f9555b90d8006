"""Why containers ended, from the application's diagnostics and from the service master's log."""

import re

from ....agent.protocol import EndRule, Reason, over_memory_message
from ....settings import SERVICES_JAR
from ....store import Record
from ... import launch_faults
from ...launch_faults import Fault

# A container that YARN is killing has "succeeded" if its agent reports and leaves before the SIGKILL.
_END = re.compile(
    r"\[COMPINSTANCE (\S+)-(\d+) : \S+\] (?:failed|succeeded) without retry, "
    r"exitStatus=(?:null|(.*?), ExitStatus: (-?\d+), IP)",
    re.DOTALL,
)
_ABORTED, _DISKS_FAILED, _PREEMPTED, _NEVER_STARTED = -100, -101, -102, -1000


def fault_in_diagnostics(record: Record, diagnostics: str) -> Fault | None:
    """The application's report names a container only if that made the master give up."""
    if told := launch_faults.outcome_in_diagnostics(diagnostics):
        return told
    failed = re.search(r"\[COMPINSTANCE (\S+)-(\d+) ", diagnostics)
    role = record.role(failed[1]) if failed else None
    return launch_faults.explain(f"{role.name}-{failed[2]}", role.image, diagnostics) if failed and role else None


def first_fault(record: Record, text: str) -> Fault | None:
    """Passes over ordinary exits, which are the agents' own doing, and over sidecars, which fail no job."""
    if "Could not find or load main class" in text:
        message = (
            "The nodes' class path lacks YARN's service master. "
            f"Set {SERVICES_JAR.name} to where hadoop-yarn-services-core's jar is on the nodes."
        )
        return Fault(None, Reason.LAUNCH_FAILED, message)
    for failure in _END.finditer(text):
        role = record.role(failure[1])
        if role and role.end_rule == EndRule.SIDECAR and role is not record.roles[0]:
            continue
        task, said = f"{failure[1]}-{failure[2]}", failure[3]
        if said is None:
            errors = re.findall(r"ERROR .*? - (.*(?:\n[\w.]+(?:Exception|Error)\b.*)?)", text[: failure.start()])
            cause = " ".join(errors[-1].split())[:500] if errors else "see `submarine logs --diagnose`"
            return Fault(task, Reason.LAUNCH_FAILED, f"YARN could not launch {task}: {cause}")
        memory_mb = role.memory_mb if role else 0
        fault = _fault_caused_by_yarn(task, int(failure[4]), said, memory_mb)
        if fault := fault or launch_faults.explain(task, role.image if role else None, said):
            return fault
    return launch_faults.outcome_in_diagnostics(text)


def _fault_caused_by_yarn(task: str, status: int, said: str, memory_mb: int) -> Fault | None:
    if "beyond the 'VIRTUAL' memory limit" in said:
        message = (
            f"{task} went over YARN's limit on virtual memory: ask for more than {memory_mb} MiB, or ask the admin "
            "to raise yarn.nodemanager.vmem-pmem-ratio or turn off yarn.nodemanager.vmem-check-enabled."
        )
        return Fault(task, Reason.OVER_VIRTUAL_MEMORY, message)
    if "beyond the 'PHYSICAL' memory limit" in said:
        return Fault(task, Reason.OVER_MEMORY, over_memory_message(task, memory_mb))
    if status == _PREEMPTED:
        message = f"{task} was preempted, to give its resources to another queue: submit again, with --resume."
        return Fault(task, Reason.PREEMPTED, message)
    if status == _DISKS_FAILED or (status == _ABORTED and "lost" in said):
        message = f"The node of {task} was lost or became unhealthy: submit again, with --resume."
        return Fault(task, Reason.NODE_LOST, message)
    if status == _NEVER_STARTED:
        first_line = said.partition("Diagnostics: ")[2].strip().partition("\n")[0][:500]
        return Fault(task, Reason.LAUNCH_FAILED, f"The node could not fetch the files of {task}: {first_line}")
    return None

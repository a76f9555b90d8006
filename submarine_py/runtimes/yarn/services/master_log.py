"""Why a run failed: from the application's diagnostics, under either master, and from the service master's log."""

import re

from ....common.protocol import EndRule, Reason, launch_faults
from ....common.protocol.launch_faults import Fault
from ....settings import SUBMIT_ROUTE
from ....store import Record

# A container that YARN is killing has "succeeded" if its agent reports and leaves before the SIGKILL.
_END = re.compile(
    r"\[COMPINSTANCE (\S+)-(\d+) : \S+\] (?:failed|succeeded) without retry, "
    r"exitStatus=(?:null|(.*?), ExitStatus: (-?\d+), IP)",
    re.DOTALL,
)


def fault_in_diagnostics(record: Record, diagnostics: str) -> Fault | None:
    """Find the fault in the report's diagnostics. They name a container only if it made the master give up."""
    if told := launch_faults.outcome_in_diagnostics(diagnostics):
        return told
    if re.search(rf"AM Container for \S+ exited with +exitCode: {launch_faults.NO_PYTHON}\b", diagnostics):
        fix = "Run `submarine install-python` once, or ship one with --python_env."
        return Fault(None, Reason.LAUNCH_FAILED, f"The master's node has no Python 3.6 or later with ssl. {fix}")
    if re.search(r"AM Container for \S+ exited with +exitCode: -103\b", diagnostics):
        fix = (
            f"Try --conf {SUBMIT_ROUTE.name}=direct, or ask the admin to turn off yarn.nodemanager.vmem-check-enabled."
        )
        return Fault(None, Reason.APPLICATION_FAILED, f"YARN killed the job's master for its virtual memory. {fix}")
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

"""Names and messages that both the agents and the client give."""

import signal
from typing import Iterable, Optional

from .states import Reason

RESUME_ADVICE = ": submit again, with --resume."
# In a map's outcome, the name of a file follows this.
FILES_FAILED = " files failed: "


def task_name(role: str, index: int) -> str:
    return f"{role}-{index}"


def role_of(task: str) -> str:
    return task.rpartition("-")[0]


def start_deadline_message(seconds: float, missing: Iterable[str]) -> str:
    return (
        f"{name_list(missing)} did not start within {seconds:g} s. "
        "Ask for less than the queue has free, or raise --starting-timeout (in `job run`, --start_timeout)."
    )


def run_deadline_message(seconds: Optional[float]) -> str:
    return f"It ran for longer than its limit of {seconds:g} s."


def over_memory_message(task: str, memory_mb: int, used: str = "") -> str:
    """`used` is the amount that the task had reached, if that is known."""
    return (
        f"{task} was killed for using {used + ', ' if used else ''}more than its {memory_mb} MiB of physical memory: "
        "ask for more, with memory= in its resources or with --memory."
    )


def preempted_message(task: str) -> str:
    return f"{task} was preempted, to give its resources to another queue{RESUME_ADVICE}"


def without_advice(message: str) -> str:
    """Removes the advice to submit again, for a job that goes on by itself."""
    return message.replace(RESUME_ADVICE, ".")


def public_message(reason: str, message: str) -> str:
    """Returns the message for where other users can read it, without a quoted error that may name the user's files."""
    quotes_error = reason in (Reason.LAUNCH_FAILED, Reason.NODE_LOST, Reason.OUTPUTS_NOT_SAVED) and ": " in message
    is_private = quotes_error or FILES_FAILED in message
    return message.partition(": ")[0] + ". `submarine get` says more." if is_private else message


def name_list(names: Iterable[str], most: int = 10) -> str:
    ordered = sorted(names, key=lambda name: (role_of(name), len(name), name))
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more


def exit_code_text(code: int) -> str:
    names = {128 + number: number.name for number in signal.Signals}
    return f"{code} ({names[code]})" if code in names else str(code)


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"

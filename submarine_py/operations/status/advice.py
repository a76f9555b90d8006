"""Says where a run's request was far from what it used, and what to ask for."""

import math
from collections.abc import Iterator

from ...common.protocol import EndRule, Reason, RunState, role_of
from ...common.protocol.activity import Use
from ...common.protocol.wording import size_text
from ...store import Record, RoleRecord

# The agent and the peaks that the samples missed need room too.
_HEADROOM, _AGENT_MIB = 1.25, 128
_LEAST_SAVING_MIB = 1024
# Means over a shorter time show only the start.
_LEAST_SECONDS = 60
_UNUSED_GPU_PERCENT = 1
_OWN_FLAGS = ("ps", "evaluator")


def advice_on(record: Record, state: RunState, reason: Reason | None) -> str:
    """Only a run that came to its end shows what the job needs, and only a kill that it needs more."""
    if reason not in (Reason.COMPLETED, Reason.OVER_MEMORY):
        return ""
    uses: dict[str, list[Use]] = {}
    for name, task in state.tasks.items():
        role = record.role(role_of(name))
        if task.use and role and role.end_rule != EndRule.SIDECAR:
            uses.setdefault(role.name, []).append(task.use)
    # A master or a chief takes the workers' flags.
    groups: dict[tuple[str, int, int], tuple[RoleRecord, list[Use]]] = {}
    for role in (role for role in record.roles if role.name in uses):
        prefix = f"{role.name}-" if role.name in _OWN_FLAGS else ""
        groups.setdefault((prefix, role.memory_mb, role.vcores), (role, []))[1].extend(uses[role.name])
    is_killed = reason == Reason.OVER_MEMORY
    return " ".join(line for (prefix, *_), group in groups.items() for line in _lines(prefix, *group, is_killed))


def _lines(prefix: str, role: RoleRecord, uses: list[Use], is_killed: bool) -> Iterator[str]:
    who, peak = f"A {prefix[:-1]} task" if prefix else "A task", max(use.peak_memory for use in uses)
    peak_mb, had = peak / 2**20, f"{size_text(peak)} of its {size_text(role.memory_mb << 20)}"
    enough = _rounded_mb(peak_mb * _HEADROOM + _AGENT_MIB)
    if is_killed:
        if peak_mb + _AGENT_MIB > 0.8 * role.memory_mb:
            yield f"{who} had reached {had}: try --{prefix}memory {_flag(max(enough, 2 * role.memory_mb))}."
        return
    if peak_mb > 0.95 * role.memory_mb:
        yield f"{who} used {had}: --{prefix}memory {_flag(enough)} is safer."
    elif 2 * enough <= role.memory_mb >= enough + _LEAST_SAVING_MIB:
        yield f"{who} used at most {had}: --{prefix}memory {_flag(enough)} would do."
    long = [use for use in uses if use.seconds >= _LEAST_SECONDS]
    cores = max((use.cores for use in long), default=role.vcores)
    if role.vcores >= 4 * max(cores, 1) or cores > 2 * role.vcores:
        better = math.ceil(cores * _HEADROOM) or 1
        yield f"{who} used {cores:.1f} cores of its {role.vcores} on average: --{prefix}cpu {better} would fit."
    gpus = role.resources.gpus
    measured = [use.gpu_percents for use in long if gpus and len(use.gpu_percents) == gpus]
    used = max((sum(percent >= _UNUSED_GPU_PERCENT for percent in each) for each in measured), default=gpus)
    if used < gpus:
        yield f"{who} used {used} of its {gpus} GPUs: --{'ps-' * (prefix == 'ps-')}gpus {used} would do."


def _rounded_mb(mebibytes: float) -> int:
    step = 1024 if mebibytes > 2048 else 256
    return math.ceil(mebibytes / step) * step


def _flag(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"

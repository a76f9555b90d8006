"""Measures what a task uses: processor, memory, GPUs and disk."""

import asyncio
import contextlib
import itertools
import math
import os
import time
from typing import Dict, Iterable, List, Optional

from ..common.files import Json
from ..common.system import process_tree
from ..common.system.process_tree import Process
from ..common.system.processes import Processes
from ..common.system.text import from_native

_SAMPLE_SECONDS = 0.5
_NVIDIA_SMI_SECONDS = 10
_GPU_QUERY = "--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total"
_MIB = 1024 * 1024
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


async def measure(processes: Processes, env: Dict[str, str], has_gpus: bool) -> Json:
    began, before = time.monotonic(), cpu_seconds(process_tree.descendants())
    await asyncio.sleep(_SAMPLE_SECONDS)
    running = process_tree.descendants()
    cores = (cpu_seconds(running) - before) / (time.monotonic() - began)
    gpus = await measure_gpus(processes, env) if has_gpus else []
    return {"cores": max(cores, 0), "memory": memory_of(running), "gpus": gpus}


async def measure_gpus(processes: Processes, env: Dict[str, str]) -> List[Json]:
    with contextlib.suppress(OSError):
        words = ["nvidia-smi", _GPU_QUERY, "--format=csv,noheader,nounits"]
        return _parse_gpus(await processes.capture(words, env, _NVIDIA_SMI_SECONDS), env.get("CUDA_VISIBLE_DEVICES"))
    return []


def memory_of(processes: Iterable[Optional[Process]]) -> int:
    """The sum of their resident memory. It counts a shared page for each process, as YARN's monitor does."""
    return sum(process.resident_pages for process in processes if process) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(running: List[Process]) -> float:
    # A process that ends adds its time to its parent's, which may be us.
    reaped = os.times().children_user + os.times().children_system
    return reaped + sum(process.cpu_ticks for process in running) / os.sysconf("SC_CLK_TCK")


def _parse_gpus(table: str, visible: Optional[str]) -> List[Json]:
    """The GPUs in nvidia-smi's table that the task may use. That tool ignores CUDA_VISIBLE_DEVICES."""
    rows = [[field.strip() for field in line.split(",")] for line in table.splitlines()]
    return [
        {"index": row[0], "percent": _number(row[2], 1), "used": _number(row[3], _MIB), "total": _number(row[4], _MIB)}
        for row in rows
        if len(row) == 5 and (visible is None or set(row[:2]) & set(visible.split(",")))
    ]


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed in this control group for want of memory."""
    own = _control_group("memory")
    # These are the files of cgroups version 2, of version 1, and of version 1 as a container sees it.
    for path in (f"{own}/memory.events", f"/memory{own}/memory.oom_control", "/memory/memory.oom_control"):
        with contextlib.suppress(OSError), open(f"/sys/fs/cgroup{path}") as file:
            return next((int(line.split()[1]) for line in file if line.startswith("oom_kill ")), 0)
    return 0


def container_memory() -> int:
    """The container's memory in bytes. Like YARN's monitor, it counts the agent and its guard too."""
    return memory_of([*process_tree.descendants(), *map(process_tree.look_up, (os.getpid(), os.getppid()))])


def full_disk_remark() -> str:
    """A sentence that names a full disk, if any. A command often cannot say so, since its stderr is on that disk."""
    for folder in (os.environ["LOG_DIR"], "."):
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            if disk.f_blocks and not disk.f_bavail:
                return f" The disk that holds {from_native(os.path.abspath(folder))} is full."
    return ""


def _number(text: str, unit: int) -> Optional[float]:
    """The number times `unit`, or None for text such as [N/A]."""
    return float(text) * unit if text.replace(".", "", 1).isdecimal() else None


def most_cores() -> Optional[int]:
    """The cores that the kernel lets this container use at a time, if it sets a limit."""
    group = _control_group("cpu")
    # These are the files of cgroups version 2 and of version 1, each also as a container sees it.
    for folder, names in itertools.product((group, "", f"/cpu{group}", "/cpu"), _QUOTA_FILES):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(_read(f"/sys/fs/cgroup{folder}/{name}") for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def _control_group(controller: str) -> str:
    with contextlib.suppress(OSError):
        lines = (line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines())
        groups = {name: path for _, names, path in lines for name in names.split(",")}
        return groups.get(controller) or groups.get("", "")
    return ""


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()

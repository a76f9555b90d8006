"""How the cost of gathering a job's tasks grows with their number, where the chief's agent coordinates.

Agents are plain processes on the real HDFS.
"""

import contextlib
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from submarine_py.common.files import documents
from submarine_py.common.protocol import formats
from submarine_py.common.protocol.formats import CoordinatorAddress, Plan
from submarine_py.staging import agent_bundle, run_key
from tests.cluster.waiting import became_true

from .bench import Bench
from .counting_relay import relay_to
from .marks import Marks
from .report import Row, verdict
from .timing import LIMIT_SECONDS, running

_SIZES = {"simulated": (20, 200, 2000, 10_000), "real": (2, 20, 200)}
# For each task, from one size to the next. A cost that grew with the square would give 10.
_MOST_GROWTH, _MOST_GROWTH_TO_LARGEST = 2, 1
_MAP_ENTRY = '"127.0.0.1:40000",'


class Cost(NamedTuple):
    tasks: int
    seconds: float
    link_bytes: float
    """For each task, without the cluster map."""
    requests: int
    coordinator_mib: float

    @property
    def for_each_task(self) -> tuple[float, float, float, float]:
        return self.seconds / self.tasks, self.coordinator_mib / self.tasks, self.link_bytes, self.requests / self.tasks


def measure(bench: Bench) -> Iterator[Row]:
    model = submitted_plan(bench)
    for kind, sizes in _SIZES.items():
        smaller = None
        for size in sizes:
            cost = _gather(bench, model, size, is_real=kind == "real")
            yield _row(kind, cost, smaller)
            smaller = cost


def _row(kind: str, cost: Cost, smaller: Cost | None) -> Row:
    row = Row(
        f"Rendezvous of {cost.tasks:,} {kind} agents",
        f"{cost.seconds:.1f} s; {cost.link_bytes:,.0f} B a task, and a map of {_map_bytes(cost.tasks):,} B; "
        f"{cost.requests:,} NameNode requests; coordinator {cost.coordinator_mib:.0f} MiB",
    )
    if not smaller:
        return row
    growth = [now / before for now, before in zip(cost.for_each_task, smaller.for_each_task, strict=True)]
    is_largest = cost.tasks == _SIZES["simulated"][-1]
    return row._replace(
        peer=f"{smaller.tasks:,} agents",
        ratio="for each task: time {:.2f}, memory {:.2f}, bytes {:.2f}, requests {:.2f}".format(*growth),
        target=f"time and memory at most {_MOST_GROWTH_TO_LARGEST}" if is_largest else f"each at most {_MOST_GROWTH}",
        result=verdict(max(growth[:2]) <= _MOST_GROWTH_TO_LARGEST if is_largest else max(growth) <= _MOST_GROWTH),
    )


def _map_bytes(tasks: int) -> int:
    return tasks * len(_MAP_ENTRY)


def _gather(bench: Bench, model: bytes, tasks: int, is_real: bool) -> Cost:
    marks = bench.new_marks()
    with relay_to(bench.cluster.namenode_url) as relay, contextlib.ExitStack() as stack:
        with marks.gate() as wait:
            plan = plan_for(bench, model, tasks, f"{marks.command('ran')}; {wait}", relay.url)
            launches = _launches(plan, marks, is_real)
            bench.settle()
            began = time.time()
            processes = [
                stack.enter_context(running(words, environment(bench, folder), sys.stderr.fileno(), folder))
                for words, folder in launches
            ]
            _await_start(marks, tasks, processes)
            seconds = marks.times("ran", tasks)[-1] - began
            requests = len(relay.requests)
            link_bytes = _bytes_of_coordinator(bench, plan) / tasks - _map_bytes(tasks)
            # The guard's other child is a shell.
            children = psutil.Process(processes[0].pid).children()
            coordinator_mib = max(child.memory_info().rss for child in children) / 2**20
        if codes := {process.wait(LIMIT_SECONDS) for process in processes} - {0}:
            raise RuntimeError(f"The job of {tasks} tasks did not succeed: agents exited with {sorted(codes)}.")
    return Cost(tasks, seconds, link_bytes, requests, coordinator_mib)


def _await_start(marks: Marks, tasks: int, processes: list[subprocess.Popen[bytes]]) -> None:
    def is_decided() -> bool:
        return marks.count("ran") >= tasks or any(process.poll() is not None for process in processes)

    became_true(is_decided, LIMIT_SECONDS)
    if marks.count("ran") < tasks:
        logged = (line for log in marks.folder.glob(f"*/{formats.AGENT_LOG}") for line in log.read_text().splitlines())
        troubles = sorted(line for line in logged if " INFO " not in line or "outcome" in line)
        raise RuntimeError("\n".join([f"Only {marks.count('ran')} of {tasks} tasks started.", *troubles[:10]]))


def submitted_plan(bench: Bench) -> bytes:
    name = bench.new_name("model")
    bench.job_run(name, "true")
    runs = f"/user/{bench.user}/submarine/jobs/{name}/runs"
    return b"".join(bench.hdfs.read(f"{runs}/{bench.hdfs.list(runs)[0].name}/{formats.PLAN_FILE}"))


def plan_for(bench: Bench, model: bytes, tasks: int, command: str, namenode_url: str) -> Plan:
    relayed = model.replace(bench.cluster.namenode_url.encode(), namenode_url.encode())
    plan = documents.from_json(Plan, documents.decode(relayed))
    chief, worker = (role._replace(command=command) for role in plan.roles)
    folder = f"/user/{bench.user}/{bench.new_name('rendezvous')}"
    # TensorFlow's variable could not hold the largest job's addresses.
    return plan._replace(framework="pytorch", roles=[chief, worker._replace(replicas=tasks - 1)], run_folder=folder)


def _launches(plan: Plan, marks: Marks, is_real: bool) -> list[tuple[list[str], Path]]:
    """Each process's command and working directory, the coordinator's first."""
    chief, worker = plan.roles
    commands = [["sh", formats.AGENT_LINK, chief.name, "0"]]
    if is_real:
        commands += [["sh", formats.AGENT_LINK, worker.name, str(index)] for index in range(worker.replicas)]
    else:
        commands.append([sys.executable, "-m", "benchmarks.simulated_agents", str(marks.folder)])
    return list(zip(commands, working_folders(plan, marks, len(commands)), strict=True))


def working_folders(plan: Plan, marks: Marks, count: int) -> list[Path]:
    files = {
        formats.AGENT_LINK: agent_bundle.build(),
        formats.PLAN_LINK: documents.encode(plan),
        formats.KEY_LINK: run_key.create("bench"),
    }
    folders = [marks.folder / f"task-{number}" for number in range(count)]
    for folder in folders:
        folder.mkdir()
    for name, data in files.items():
        (marks.folder / name).write_bytes(data)
        for folder in folders:
            (folder / name).symlink_to(marks.folder / name)
    return folders


def environment(bench: Bench, folder: Path) -> dict[str, str]:
    return bench.environment() | {"LOG_DIR": str(folder), "PYTHONPATH": str(Path(__file__).parent.parent)}


def _bytes_of_coordinator(bench: Bench, plan: Plan) -> int:
    """Both ways on all its links, TLS included, as the kernel counted them."""
    address = bench.hdfs.load(f"{plan.run_folder}/{formats.COORDINATOR_FILE}", CoordinatorAddress)
    query = ["ss", "--tcp", "--info", "--numeric", f"sport = :{address and address.port}"]
    sockets = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    return sum(map(int, re.findall(r"bytes_(?:acked|received):(\d+)", sockets)))

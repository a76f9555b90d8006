"""`submarine top job` and `submarine top node`, which show the use of GPUs, vcores and memory."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from ... import Client, InvalidInput, JobStatus, Node, NodeJob, Resources, State, TaskStatus, TaskUsage
from ..output import Columns, as_text, block, memory, show_frames, table, table_of
from ..output import job_view as view
from ..shared import options

_BARS = "▁▂▃▄▅▆▇█"
_HISTORY = 10
_TASK_TITLES = ("NAME", "STATUS", "GPU(Request)", "NODE")
_GPU_TITLES = ("GPU(DeviceIndex)", "GPU(DutyCycle)", "GPU_MEMORY(Used/Total)")
_USAGE_TITLES = ("CPU(Used/Request)", "MEMORY(Used/Request)")
_STATUS = {"RUNNING": "Ready", "DECOMMISSIONING": "Ready,SchedulingDisabled"}
_TITLES = {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "Memory"}


@click.command("job")
@options.example("submarine top job mnist -r")
@options.job_argument(required=False)
@click.option("-i", "--instance", metavar="NAME", help="Only this one, such as worker-0 or JOB-worker-0.")
@click.option("-r", "--refresh", is_flag=True, help="Go on until Ctrl-C or the job's end, with each value's history.")
@click.option("--all-users", is_flag=True, help="Other users' jobs too, with the GPUs that they hold idle.")
@options.stack(options.output, options.all_queues, options.filters, options.common)
def top_job(
    job: str | None, instance: str | None, refresh: bool, all_users: bool, output: str, all_queues: bool
) -> None:
    """Show your jobs' GPUs or, for one job, each task's processor, memory and GPU use."""
    client = options.client()
    if job and all_users:
        raise InvalidInput("--all-users shows every job, so it takes no job's name. Keep one.")
    if job:
        show_frames(_one_job(client, options.selected(client, job), instance, output, refresh), refresh)
    elif instance:
        raise InvalidInput("-i needs a job: submarine top job JOB -i INSTANCE")
    else:
        show_frames(_all_jobs(client, all_queues, all_users, output), refresh)


def _all_jobs(client: Client, all_queues: bool, all_users: bool, output: str) -> Iterator[str]:
    while True:
        jobs = [job for job in client.list(all_users=all_users) if options.passes_filters(job, all_queues)]
        # A cluster remembers thousands of jobs that hold nothing any more.
        jobs = [job for job in jobs if not (all_users and job.state.ended)]
        jobs.sort(key=lambda job: (-job.idle_gpus, -_gpus_of(job)))
        if output == "wide":
            yield _jobs_table(jobs, all_queues, all_users)
        else:
            yield as_text([view.document(job) for job in jobs], output)


def _gpus_of(job: JobStatus) -> int:
    return view.requested(job, "gpus") or job.held_gpus or 0


def _jobs_table(jobs: list[JobStatus], all_queues: bool, all_users: bool) -> str:
    running = [job for job in jobs if job.state == State.RUNNING]
    allocated, requested = sum(view.allocated_gpus(job) or 0 for job in running), sum(map(_gpus_of, running))
    columns = view.shared_columns(all_queues, "AGE")
    if all_users:
        columns["USER"] = lambda job: job.user
    if all_users or any(job.idle_gpus for job in jobs):
        columns["GPU(Idle)"] = view.idle_gpus
    return f"{table_of(jobs, columns)}\n\nTotal Allocated/Requested GPUs of Training Jobs: {allocated}/{requested}"


def _one_job(client: Client, name: str, instance: str | None, output: str, with_history: bool) -> Iterator[str]:
    history = _History(with_history)
    job = client.status(name)
    while True:
        tasks = job.tasks if instance is None else [job.task(instance)]
        usage = client.usage(job)
        if output != "wide":
            yield as_text(view.document(job, usage), output)
        else:
            rows = [row for task in tasks for row in _task_rows(job, task, usage.get(task.name), history)]
            instances = table([*_TASK_TITLES, *_GPU_TITLES, *_USAGE_TITLES], rows, nested=True)
            yield f"{view.heading(job)}\n\nInstances:\n{instances}\n\nGPUs:\n  {view.gpu_totals(job)}"
        if job.state.ended:
            return
        job = client.status(job)


class _History:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bars: defaultdict[object, deque[str]] = defaultdict(lambda: deque(maxlen=_HISTORY))

    def add(self, key: object, fraction: float) -> str:
        self._bars[key].append(_BARS[min(int(fraction * len(_BARS)), len(_BARS) - 1)])
        return " " + "".join(self._bars[key]) if self._shown else ""


def _task_rows(job: JobStatus, task: TaskStatus, usage: TaskUsage | None, history: _History) -> Iterator[list[object]]:
    wanted = task.resources
    own: list[str | None] = [None, None]
    if usage:
        used_mb = usage.memory_bytes / 2**20
        cpu_bars = history.add((task.name, "cpu"), usage.cores / wanted.vcores)
        memory_bars = history.add((task.name, "memory"), used_mb / wanted.memory_mb)
        own[0] = f"{usage.cores:.2f}/{wanted.vcores}{cpu_bars}"
        own[1] = f"{memory(used_mb)}/{memory(wanted.memory_mb)}{memory_bars}"
    for gpu in (usage.gpus if usage else ()) or [None]:
        index, duty, gpu_memory = view.gpu_columns(gpu)
        if gpu and gpu.percent is not None:
            duty = f"{duty}{history.add((task.name, gpu.index), gpu.percent / 100)}"
        yield [f"{job.name}-{task.name}", task.state, wanted.gpus, task.node, index, duty, gpu_memory, *own]


@click.command("node")
@options.example("submarine top node -d")
@click.argument("names", metavar="[NODE...]", nargs=-1)
@click.option("-d", "--details", is_flag=True, help="Show the jobs on each node.")
@click.option("-r", "--refresh", is_flag=True, help="Go on until Ctrl-C.")
@options.stack(options.output, options.common)
def top_node(names: tuple[str, ...], details: bool, refresh: bool, output: str) -> None:
    """Show each node's GPUs, vcores and memory: allocated and total."""
    show_frames(_node_frames(options.client(), names, details, output), refresh)


def _node_frames(client: Client, names: Sequence[str], details: bool, output: str) -> Iterator[str]:
    while True:
        nodes = client.nodes(with_jobs=details)
        if unknown := set(names) - {node.name for node in nodes}:
            raise InvalidInput(f"There is no node {min(unknown)!r}. `submarine top node` lists them.")
        nodes = [node for node in nodes if not names or node.name in names]
        if output != "wide":
            yield as_text(_document(nodes), output)
        else:
            body = "\n\n".join(map(_details, nodes)) if details else _nodes_table(nodes)
            yield "\n".join([body, "-" * 80, *_totals(nodes)])


def _status(node: Node) -> str:
    return _STATUS.get(node.state, "NotReady")


def _role(node: Node) -> str:
    return ",".join(node.labels) or "<none>"


def _share(kind: str, used: int, total: int) -> str:
    return f"{memory(used)}/{memory(total)}" if kind == "memory-mb" else f"{used}/{total}"


def _node_share(node: Node, kind: str) -> str:
    return _share(kind, node.used.get(kind, 0), node.total.get(kind, 0))


def _nodes_table(nodes: list[Node]) -> str:
    columns: Columns[Node] = {
        "NAME": lambda node: node.name,
        "IPADDRESS": lambda node: node.ip,
        "ROLE": _role,
        "STATUS": _status,
        "GPU(Total)": lambda node: node.total.get(Resources.GPU, 0),
        "GPU(Allocated)": lambda node: node.used.get(Resources.GPU, 0),
        "VCORES": lambda node: _node_share(node, "vcores"),
        "MEMORY": lambda node: _node_share(node, "memory-mb"),
    }
    return table_of(nodes, columns)


def _details(node: Node) -> str:
    fields = {"Name": node.name, "Status": _status(node), "Role": _role(node), "Type": _type(node), "Address": node.ip}
    fields["Description"] = node.health_report
    fields |= {title: _node_share(node, kind) for kind, title in _TITLES.items()}
    columns: Columns[NodeJob] = {
        "NAMESPACE": lambda job: job.queue,
        "NAME": lambda job: job.name,
        "STATUS": lambda _: "Running",
        "GPU(Requested)": lambda job: job.used.get(Resources.GPU, 0),
        "VCORES": lambda job: job.used["vcores"],
        "MEMORY": lambda job: memory(job.used["memory-mb"]),
        "USER": lambda job: job.user,
        "APPLICATION": lambda job: job.application_id,
    }
    return f"{block(fields)}\nInstances:\n{table_of(node.jobs, columns, nested=True)}"


def _totals(nodes: list[Node]) -> Iterator[str]:
    working = [node for node in nodes if node.state in _STATUS]
    for kind, title in _TITLES.items():
        used, total = (sum(getattr(node, side).get(kind, 0) for node in working) for side in ("used", "total"))
        yield f"Allocated/Total {title} In Cluster:\n{_share(kind, used, total)} ({used / (total or 1):.1%})"


def _type(node: Node) -> str:
    return "GPUExclusive" if node.total.get(Resources.GPU) else "Normal"


def _amounts(side: str, amounts: Mapping[str, int]) -> dict[str, int]:
    names = {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "MemoryMB"}
    return {side + name: amounts.get(kind, 0) for kind, name in names.items()}


def _document(nodes: list[Node]) -> dict[str, list[dict[str, Any]]]:
    normal = [_node_document(node) for node in nodes if _type(node) == "Normal"]
    with_gpus = [_node_document(node) for node in nodes if _type(node) == "GPUExclusive"]
    return {"normalNodes": normal, "gpuExclusiveNodes": with_gpus, "gpuShareNodes": [], "gpuTopologyNodes": []}


def _node_document(node: Node) -> dict[str, Any]:
    instances = [
        {"name": job.name, "namespace": job.queue, "user": job.user, "applicationId": job.application_id}
        | _amounts("request", job.used)
        for job in node.jobs
    ]
    return {
        "name": node.name,
        "description": node.health_report,
        "ip": node.ip,
        "status": _status(node),
        "role": _role(node),
        "type": _type(node),
        **_amounts("total", node.total),
        **_amounts("allocated", node.used),
        "unhealthyGPUs": 0 if node.state in _STATUS else node.total.get(Resources.GPU, 0),
        "gpuMetrics": [],
        "instances": instances,
    }

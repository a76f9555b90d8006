"""`submarine top job`"""

from collections import defaultdict, deque
from collections.abc import Iterator

import click

from ... import Client, InvalidInput, JobStatus, State, TaskStatus, TaskUsage
from ..output import as_text, memory, show_frames, table, table_of
from ..output import job_view as view
from ..shared import options

_BARS = "▁▂▃▄▅▆▇█"
_HISTORY = 10
_TASK_TITLES = ("NAME", "STATUS", "GPU(Request)", "NODE")
_GPU_TITLES = ("GPU(DeviceIndex)", "GPU(DutyCycle)", "GPU_MEMORY(Used/Total)")
_USAGE_TITLES = ("CPU(Used/Request)", "MEMORY(Used/Request)")


@click.command("job")
@options.example("submarine top job mnist -r")
@options.job_argument(required=False)
@click.option("-i", "--instance", metavar="NAME", help="Only this one, such as worker-0 or JOB-worker-0.")
@click.option("-r", "--refresh", is_flag=True, help="Go on until Ctrl-C or the job's end, with each value's history.")
@options.stack(options.output, options.all_queues, options.filters, options.common)
def command(job: str | None, instance: str | None, refresh: bool, output: str, all_queues: bool) -> None:
    """Show your jobs' GPUs or, for one job, each task's processor, memory and GPU use."""
    client = options.client()
    if job:
        show_frames(_one_job(client, options.selected(client, job), instance, output, refresh), refresh)
    elif instance:
        raise InvalidInput("-i needs a job: submarine top job JOB -i INSTANCE")
    else:
        show_frames(_all_jobs(client, all_queues, output), refresh)


def _all_jobs(client: Client, all_queues: bool, output: str) -> Iterator[str]:
    while True:
        jobs = [job for job in client.list() if options.passes_filters(job, all_queues)]
        jobs.sort(key=lambda job: -(view.requested(job, "gpus") or 0))
        if output == "wide":
            yield _jobs_table(jobs, all_queues)
        else:
            yield as_text([view.document(job) for job in jobs], output)


def _jobs_table(jobs: list[JobStatus], all_queues: bool) -> str:
    running = [job for job in jobs if job.state == State.RUNNING]
    allocated = sum(view.allocated_gpus(job) or 0 for job in running)
    requested = sum(view.requested(job, "gpus") or 0 for job in running)
    listing = table_of(jobs, view.shared_columns(all_queues, "AGE"))
    return f"{listing}\n\nTotal Allocated/Requested GPUs of Training Jobs: {allocated}/{requested}"


def _one_job(client: Client, name: str, instance: str | None, output: str, with_history: bool) -> Iterator[str]:
    history = _History(with_history)
    job = client.status(name)
    while True:
        tasks = job.tasks if instance is None else [job.task(instance)]
        usage = client.usage(job)
        if output != "wide":
            yield as_text(view.document(job, usage), output)
        else:
            rows = [row for task in tasks for row in _rows(job, task, usage.get(task.name), history)]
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


def _rows(job: JobStatus, task: TaskStatus, usage: TaskUsage | None, history: _History) -> Iterator[list[object]]:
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

"""The commands that show the status of jobs: `list` and `get`."""

import logging
import time
from collections.abc import Iterator

import click

from ... import Attempt, Client, ClusterUnavailable, JobStatus, State, TaskStatus, TaskUsage
from ..output import Columns, duration, memory, moment, plain, print_document, run_view, table, table_of
from ..output import job_view as view
from ..shared import options

log = logging.getLogger(__name__)
_DAY = 86400
_MOST_NODES = 4
_MOST_METRICS = 3


@click.command("list")
@options.example("submarine list --state running", "submarine list --runs mnist --since 7d --sort loss")
@options.stack(options.output, options.all_queues, options.filters)
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    type=click.Choice([state.value for state in State], case_sensitive=False),
    help="Only jobs in this state. Repeatable.",
)
@click.option("-l", "--label", "labels", multiple=True, metavar="KEY[=VALUE]", help="Only jobs with it. Repeatable.")
@click.option("--all-users", is_flag=True, help="Other users' YARN services too.")
@click.option("--runs", is_flag=True, help="Every run, or those of NAME, with its id, commit, numbers and cost.")
@click.argument("name", required=False)
@click.option("--since", type=options.Duration(), help="Only those that are live, or ended at most this long ago.")
@click.option("--sort", metavar="[-]KEY", help="By a metric, duration or gpu-hours: lowest first or, with -, highest.")
@options.common
def list_jobs(
    output: str,
    all_queues: bool,
    states: tuple[str, ...],
    labels: tuple[str, ...],
    all_users: bool,
    runs: bool,
    name: str | None,
    since: float | None,
    sort: str | None,
) -> None:
    """List your jobs: those that wait first, then the newest."""
    if name is not None and not runs:
        raise click.UsageError(f"For the runs of one job, add --runs. For its latest, use: submarine get {name}")
    if runs and all_users:
        raise click.UsageError("Only your own runs have records, so --runs takes no --all-users.")
    jobs = options.client().runs(name) if runs else options.client().list(all_users=all_users)
    jobs = [job for job in jobs if options.passes_filters(job, all_queues) and (not states or job.state in states)]
    jobs = [job for job in jobs if since is None or not job.ended or time.time() - job.ended <= since]
    for key, equals, value in (label.partition("=") for label in labels):
        jobs = [job for job in jobs if key in job.labels and (not equals or job.labels[key] == value)]
    jobs = run_view.sort(jobs, sort) if sort else jobs
    if output != "wide":
        print_document([view.document(job) for job in jobs], output)
    else:
        click.echo(run_view.as_table(jobs, sort or "") if runs else _jobs_table(jobs, all_queues, all_users))


def _jobs_table(jobs: list[JobStatus], all_queues: bool, all_users: bool) -> str:
    columns = view.shared_columns(all_queues, "DURATION")
    if not all_queues:
        columns["QUEUE"] = lambda job: job.queue
    if all_users:
        columns["USER"] = lambda job: job.user
    columns["APPLICATION"] = lambda job: job.application_id
    columns["REASON"] = lambda job: (
        f"{job.reason} ({job.exit_code})" if job.exit_code else job.reason or view.waste(job)
    )
    if any("step" in job.metrics for job in jobs):
        columns["STEP"] = view.progress
    if any(view.metrics_text(job, _MOST_METRICS) for job in jobs):
        columns["METRICS"] = lambda job: view.metrics_text(job, _MOST_METRICS) or None
    return table_of(jobs, columns)


@click.command("get")
@options.example("submarine get mnist -e")
@options.job_argument()
@options.output
@click.option("-e", "--events", is_flag=True, help="Show what has happened so far.")
@click.option("-g", "--gpus", is_flag=True, help="Show each GPU's use.")
@options.stack(options.filters, options.common)
def get(job: str, output: str, events: bool, gpus: bool) -> None:
    """Show a job, its tasks, and why it waits or ended."""
    client = options.client()
    status = client.status(options.selected(client, job))
    gpus = gpus and bool(view.requested(status, "gpus")) and status.state != State.SUCCEEDED
    usage = _usage(client, status) if gpus else {}
    _warn_of_tokens(status)
    if output != "wide":
        print_document(view.document(status, usage), output)
        return
    blocks = [view.heading(status), _instances(status)]
    if status.attempts and status.attempt > 1:
        blocks.append(_attempts(status))
    if status.stderr_tail:
        lines = (f"  {plain(line.expandtabs())}" for line in status.stderr_tail.splitlines())
        blocks.append("\n".join([f"The end of {status.failed_task}'s stderr:", *lines]))
    if gpus:
        blocks.append(_gpus(status, usage))
    blocks += [*_links(status), *_ports(status)]
    if events:
        blocks.append(_events(status))
    click.echo("\n\n".join(blocks))


def _warn_of_tokens(job: JobStatus) -> None:
    left = job.tokens_end - time.time() if job.tokens_end else _DAY
    if left < _DAY and not job.renews_tokens:
        message = "The job's HDFS tokens end in %s, and it stops shortly before. Run `submarine renew %s` before then."
        log.warning(message, duration(max(0, left)), job.name)


def _attempts(job: JobStatus) -> str:
    columns: Columns[Attempt] = {
        "ATTEMPT": lambda attempt: attempt.number,
        "STARTED": lambda attempt: moment(attempt.started),
        "DURATION": lambda attempt: duration(view.elapsed(attempt, attempt.started)),
        "WORKERS": lambda attempt: attempt.workers,
        "NODES": lambda attempt: (
            ",".join(attempt.nodes[:_MOST_NODES]) + (",..." if attempt.nodes[_MOST_NODES:] else "")
        ),
        "REASON": lambda attempt: attempt.reason,
        "MESSAGE": lambda attempt: attempt.message,
    }
    return "Attempts:\n" + table_of(job.attempts, columns, nested=True)


def _usage(client: Client, job: JobStatus) -> dict[str, TaskUsage]:
    try:
        return client.usage(job)
    except ClusterUnavailable as fault:
        log.warning("%s", fault)
        return {}


def _instances(job: JobStatus) -> str:
    columns: Columns[TaskStatus] = {
        "NAME": lambda task: f"{job.name}-{task.name}",
        "STATUS": lambda task: task.state,
        "AGE": lambda task: duration(view.elapsed(task, task.started)),
        "IS_CHIEF": lambda task: str(task is job.tasks[0]).lower(),
        "GPU(Requested)": lambda task: task.resources.gpus,
        "NODE": lambda task: task.node,
        "VCORES": lambda task: task.resources.vcores,
        "MEMORY": lambda task: memory(task.resources.memory_mb),
        "EXIT_CODE": lambda task: task.exit_code,
    }
    if any(task.peak_memory for task in job.tasks):
        columns["PEAK_MEMORY"] = lambda task: task.peak_memory and memory(task.peak_memory / 2**20)
        columns["MEAN_CORES"] = lambda task: None if task.mean_cores is None else f"{task.mean_cores:.2f}"
    if any(task.mean_gpu_percent is not None for task in job.tasks):
        columns["MEAN_GPU"] = lambda task: None if task.mean_gpu_percent is None else f"{task.mean_gpu_percent:.0f}%"
    return "Instances:\n" + table_of(job.tasks, columns, nested=True)


def _gpus(job: JobStatus, usage: dict[str, TaskUsage]) -> str:
    rows = [
        [f"{job.name}-{task.name}", task.ip, task.resources.gpus, *view.gpu_columns(gpu)]
        for task in job.tasks
        for gpu in (usage[task.name].gpus if task.name in usage else ()) or [None]
    ]
    header = ["INSTANCE", "NODE(IP)", "GPU(Requested)", "GPU(IndexId)", "GPU(DutyCycle)", "GPU Memory(Used/Total)"]
    return f"GPUs:\n{table(header, rows, nested=True)}\n  {view.gpu_totals(job)}"


def _links(job: JobStatus) -> Iterator[str]:
    if job.tensorboard_url:
        yield f"Tensorboard:\n  Your tensorboard will be available on:\n  {job.tensorboard_url}"
    elif len(job.tasks) > 1 and any(task.is_tensorboard for task in job.tasks):
        yield f"Tensorboard:\n  Not running. To serve the curves on this machine:\n  submarine tensorboard {job.name}"
    if others := [f"  {label}: {url}" for label, url in job.links.items() if url != job.tensorboard_url]:
        yield "\n".join(["Links:", *others])


def _ports(job: JobStatus) -> Iterator[str]:
    rows = [
        [f"{job.name}-{task.name}", *port] for task in job.tasks for port in task.ports.items() if port[0] != "main"
    ]
    if rows:
        yield "Ports, for `submarine port-forward`:\n" + table(["INSTANCE", "NAME", "PORT"], rows, nested=True)


def _events(job: JobStatus) -> str:
    rows = [
        [event.source, "Warning" if event.warning else "Normal", duration(time.time() - event.time), event.message]
        for event in job.events
    ]
    return "Events:\n" + table(["SOURCE", "TYPE", "AGE", "MESSAGE"], rows, nested=True)

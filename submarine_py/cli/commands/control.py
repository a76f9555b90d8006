"""The commands that act on jobs that exist: `wait`, `scale`, `renew`, `rerun`, `stop`, `delete` and `prune`."""

import time

import click

from ... import InvalidInput, JobStatus, SubmarineError
from ..java.syntax import java_form
from ..output import counted, duration, moment, print_document, say, table
from ..shared import options, reporting
from ..shared.launching import after_submit, announce


@click.command("wait")
@options.example("submarine wait mnist --timeout 2h && submarine download mnist")
@options.jobs_argument
@click.option("--timeout", type=options.Duration(), help="Give up after this long, and leave the jobs running.")
@options.stack(options.filters, options.common)
def wait(jobs: tuple[str, ...], timeout: float | None) -> int:
    """Wait for the end of each job. Exits 0 only if all succeeded."""
    client, began = options.client(), time.monotonic()
    names = [options.selected(client, job) for job in dict.fromkeys(jobs)]
    # Look the later jobs up now, so that a wrong name fails at once and a resubmitted name still means this run.
    runs: list[str | JobStatus] = [names[0], *map(client.status, names[1:])]
    codes = [reporting.wait_and_report(client, runs[0], timeout)]
    for run in runs[1:]:
        codes.append(
            reporting.wait_and_report(client, run, timeout and max(0, round(began + timeout - time.monotonic(), 1)))
        )
    return max(codes)


@click.command("scale")
@options.example("submarine scale ddp --workers 8")
@options.job_argument()
@click.option(
    "--workers", "--parallel", type=click.IntRange(min=1), required=True, metavar="N", help="The chief counts too."
)
@options.stack(options.filters, options.common)
def scale(job: str, workers: int) -> None:
    """Change the size of a sweep, an executor, or a job that has --min-workers, which starts again from its outputs."""
    client = options.client()
    status = client.scale(options.selected(client, job), workers)
    click.echo(f"{status.name} now aims for {counted(status.workers, 'worker')}")


@click.command("renew")
@options.example("submarine renew mnist", "submarine renew --all   # from a crontab, several times a day")
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@click.option("--all", "every", is_flag=True, help="Every job of yours that can take them.")
@options.stack(options.filters, options.common)
def renew(jobs: tuple[str, ...], every: bool) -> int:
    """Give running jobs fresh HDFS tokens from your Kerberos login, so that they can go on saving."""
    if bool(jobs) == every:
        raise InvalidInput("Name the jobs to renew, or give --all.")
    client = options.client()

    def act(job: str | JobStatus) -> str:
        status = client.renew(options.selected(client, job) if isinstance(job, str) else job)
        return f"The tokens of {status.name} last until {moment(status.tokens_end)}"

    chosen: list[str | JobStatus] = [job for job in client.list() if job.tokens_end] if every else list(jobs)
    return reporting.for_each(chosen, act)


@click.command("rerun")
@options.example("submarine rerun mnist --resume")
@options.job_argument()
@click.option("--resume", is_flag=True, help="Go on from its outputs. A sweep runs only what has not succeeded.")
@click.option("--wait", is_flag=True, help="Wait for the end, and exit 0 only on success.")
@options.stack(options.filters, options.common)
def rerun(job: str, resume: bool, wait: bool) -> int:
    """Submit a job again, with the same flags and the very files that it had."""
    client = options.client()
    with reporting.if_interrupted(f"Interrupted. To see whether the job was started: submarine get {job}"):
        status = client.rerun(options.selected(client, job), resume=resume)
    announce(client, status)
    return after_submit(client, status, wait)


@click.command("stop")
@options.example("submarine stop mnist --grace 2m")
@options.jobs_argument
@click.option("--grace", type=options.Duration(), help="The time to save after SIGTERM. Default: 30s.")
@options.trial("Stop only that trial of a sweep, which does not fail it.")
@options.stack(options.filters, options.common)
def stop(jobs: tuple[str, ...], grace: float | None, trial: int | str | None) -> int:
    """Stop jobs: SIGTERM, time to save, then a last snapshot. Exits 1 if outputs could not be saved."""
    client = options.client()

    def act(job: str) -> str:
        status = client.stop(options.selected(client, job), grace=grace, trial=trial)
        if trial is not None:
            stopped = next(
                each for each in client.trials(status) if (each.rank == 1 if trial == "best" else each.number == trial)
            )
            return f"Trial {stopped.number} of {status.name} is {stopped.state if status.started else 'to be stopped'}."
        reporting.report_outputs(status)
        if status.has_unsaved_outputs:
            raise SubmarineError(f"{status.name} is {status.state}, but not all of its outputs were saved.")
        return reporting.state_line(status)

    return reporting.for_each(jobs, act)


@click.command("delete")
@options.example("submarine delete mnist mnist-wide")
@options.jobs_argument
@click.option("--purge", is_flag=True, help="Also delete the outputs that the job wrote.")
@options.stack(options.filters, options.common)
def delete(jobs: tuple[str, ...], purge: bool) -> int:
    """Stop jobs and remove their records. Outputs stay, unless you add --purge."""
    client = options.client()

    def act(job: str) -> str:
        client.delete(options.selected(client, job), purge=purge)
        return f"Deleted {job}"

    return reporting.for_each(jobs, act)


java_stop = java_form(stop, "Stop a job", without=("namespace", "type"))
java_delete = java_form(delete, "Delete a job", without=("namespace", "type"))


@click.command("prune")
@options.example("submarine prune --since 30d --dry-run")
@click.option("-s", "--since", required=True, type=options.Duration(), help="How long ago a job must have ended.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-A", "--all-namespaces", is_flag=True, expose_value=False, help="Every queue, as is the default.")
@options.stack(options.output, options.common)
def prune(since: float, dry_run: bool, output: str) -> None:
    """Remove old finished jobs, and uploads that no other job uses. Outputs stay."""
    if "namespace" in click.get_current_context().meta:
        raise click.UsageError("prune covers all your jobs, so it takes no -n.")
    pruned = options.client().prune(since, dry_run=dry_run)
    if output != "wide":
        print_document(
            [{"type": p.kind, "name": p.name, "age": f"{int(p.age)}s", "bytes": p.size} for p in pruned], output
        )
    elif pruned:
        click.echo(table(["TYPE", "NAME", "AGE", "BYTES"], [[p.kind, p.name, duration(p.age), p.size] for p in pruned]))
    say("Nothing to prune." if not pruned else f"{'Would remove' if dry_run else 'Removed'} {len(pruned)} items.")

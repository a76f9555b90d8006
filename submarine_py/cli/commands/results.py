"""The commands that give what a job has produced: `logs`, `trials` and `download`."""

import math
from pathlib import Path
from typing import Any

import click

from ... import InvalidInput
from ..java.syntax import java_form
from ..output import counted, open_stdout, plain, print_document, say
from ..output import trial_view as view
from ..output.printing import prefixed
from ..shared import options, reporting


@click.command("logs")
@options.example("submarine logs mnist -i worker-0 -f")
@options.job_argument()
@options.instance
@click.option("--all", "all_instances", is_flag=True, help="Every instance, with its name before each line.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option("-t", "--tail", type=int, default=-1, metavar="N", help="Only the last N lines of each stream.")
@click.option("--stream", type=click.Choice(["stdout", "stderr"]), help="Only this one. Default: both, in turn.")
@click.option("-p", "--previous", is_flag=True, help="The last container that the instance lost.")
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="The container that it had in that attempt.")
@options.trial("That trial of a sweep. -p and --attempt choose an earlier start.")
@click.option("--diagnose", is_flag=True, help="The agent's and the application master's own logs.")
@click.option("--since", "--since-time", "since", hidden=True)
@click.option("--timestamps", is_flag=True, hidden=True)
@options.stack(options.filters, options.common)
def logs(
    job: str,
    instance: str | None,
    container: str | None,
    all_instances: bool,
    tail: int,
    since: str | None,
    timestamps: bool,
    **how: Any,
) -> None:
    """Print a task's output, the chief's by default. JOB may be an application's id."""
    if since or timestamps:
        raise InvalidInput("YARN keeps no time for a log's lines, so --since and --timestamps cannot work. Use --tail.")
    if all_instances and instance:
        raise InvalidInput("--all and -i contradict each other. Keep one.")
    output, client = open_stdout().buffer, options.client()
    chunks = client.logs(
        options.selected(client, job),
        instance=options.choose_instance(instance, container),
        all_instances=all_instances,
        tail=tail if tail > 0 else None,
        **how,
    )
    with_names = all_instances or how["diagnose"]
    for data in prefixed(chunks, how["diagnose"]) if with_names else (chunk.data for chunk in chunks):
        output.write(data)
        output.flush()


java_logs = java_form(logs, "Print a task's output")


@click.command("trials")
@options.example("submarine trials tune --sort loss", "submarine trials tune --sort -accuracy -o csv")
@options.job_argument()
@click.option("--sort", metavar="[-]KEY", help="By a metric, a parameter or time: lowest first or, with -, highest.")
@options.output_in("json", "yaml", "csv")
@options.stack(options.filters, options.common)
def trials(job: str, sort: str | None, output: str) -> None:
    """Show a sweep's trials, with their parameters and their numbers. With a metric, the best is first."""
    client = options.client()
    found = client.trials(options.selected(client, job))
    found = view.sort(found, sort) if sort else sorted(found, key=lambda trial: trial.rank or math.inf)
    if output == "wide":
        click.echo(view.as_table(found, (sort or "").removeprefix("-")))
    elif output == "csv":
        click.echo(view.as_csv(found), nl=False)
    else:
        print_document(list(map(view.document, found)), output)


@click.command("download")
@options.example("submarine download mnist results")
@options.job_argument()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@options.trial("Only those of that trial of a sweep.")
@options.common
def download(job: str, folder: Path | None, trial: int | str | None) -> None:
    """Fetch a job's outputs into FOLDER, which is ./JOB by default and must be new or empty."""
    target = folder or job.replace("/", "-")
    with reporting.if_interrupted("Interrupted, so nothing was downloaded."):
        files = options.client().download(job, target, trial=trial)
    say(f"Downloaded {counted(len(files), 'file')}.")
    click.echo(plain(str(target)))

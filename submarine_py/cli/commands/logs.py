"""`submarine logs` and `submarine job logs`"""

from typing import Any

import click

from ... import InvalidInput
from ..java.forms import java_form
from ..output.log_lines import prefixed
from ..output.streams import open_stdout
from ..shared import help_text, options


@click.command("logs")
@help_text.example("submarine logs mnist -i worker-0 -f")
@options.job_argument()
@options.instance
@click.option("--all", "everyone", is_flag=True, help="Every instance, with its name before each line.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option("-t", "--tail", type=int, default=-1, metavar="N", help="Only the last N lines of each stream.")
@click.option("--stream", type=click.Choice(["stdout", "stderr"]), help="Only this one. Default: both, in turn.")
@click.option("-p", "--previous", is_flag=True, help="The last container that the instance lost.")
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="The container that it had in that attempt.")
@click.option("--trial", type=int, metavar="N", help="That trial of a sweep. -p and --attempt choose an earlier start.")
@click.option("--diagnose", is_flag=True, help="The agent's and the application master's own logs.")
@click.option("--since", "--since-time", "since", hidden=True)
@click.option("--timestamps", is_flag=True, hidden=True)
@options.stack(options.filters, options.common)
def command(
    job: str,
    instance: str | None,
    container: str | None,
    everyone: bool,
    tail: int,
    since: str | None,
    timestamps: bool,
    **how: Any,
) -> None:
    """Print a task's output, the chief's by default. JOB may be an application's id."""
    if since or timestamps:
        raise InvalidInput("YARN keeps no time for a log's lines, so --since and --timestamps cannot work. Use --tail.")
    if everyone and instance:
        raise InvalidInput("--all and -i contradict each other. Keep one.")
    output, client = open_stdout().buffer, options.client()
    chunks = client.logs(
        options.selected(client, job),
        instance=options.choose_instance(instance, container),
        all_instances=everyone,
        tail=tail if tail > 0 else None,
        **how,
    )
    for data in prefixed(chunks, how["diagnose"]) if everyone or how["diagnose"] else (chunk.data for chunk in chunks):
        output.write(data)
        output.flush()


java_command = java_form(command, "Print a task's output")

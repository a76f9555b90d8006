"""`submarine stop` and `submarine delete`, and their forms under `submarine job`"""

from collections.abc import Callable, Sequence

import click

from ... import Client, JobNotFound
from ..java.syntax import JavaCommand
from ..output import plain, say
from ..shared import help_text, options

_grace = click.option("--grace", type=options.Duration(), help="The time to save after SIGTERM. Default: 30s.")
_purge = click.option("--purge", is_flag=True, help="Also delete the outputs that the job wrote.")
_names = options.job_argument("jobs", metavar="JOB...", nargs=-1, required=True)
_name = click.option("--name", required=True, metavar="NAME", help="The job's name.")


@click.command("stop")
@help_text.example("submarine stop mnist --grace 2m")
@options.stack(_names, _grace, options.filters, options.common)
def stop(jobs: tuple[str, ...], grace: float | None) -> int:
    """Stop jobs: SIGTERM, time to save, a last copy of the outputs, then a kill."""
    return _stop(jobs, grace)


@click.command("stop", cls=JavaCommand)
@help_text.example("submarine job stop --name mnist")
@options.stack(_name, _grace, options.common)
def java_stop(name: str, grace: float | None) -> int:
    """Stop a job, as `submarine stop` does."""
    return _stop([name], grace)


@click.command("delete")
@help_text.example("submarine delete mnist mnist-wide")
@options.stack(_names, _purge, options.filters, options.common)
def delete(jobs: tuple[str, ...], purge: bool) -> int:
    """Stop jobs and remove their records. Outputs stay, unless you add --purge."""
    return _delete(jobs, purge)


@click.command("delete", cls=JavaCommand)
@help_text.example("submarine job delete --name mnist")
@options.stack(_name, _purge, options.common)
def java_delete(name: str, purge: bool) -> int:
    """Delete a job, as `submarine delete` does."""
    return _delete([name], purge)


def _stop(jobs: Sequence[str], grace: float | None) -> int:
    def act(client: Client, job: str) -> str:
        status = client.stop(job, grace=grace)
        return f"{status.name} {status.state}: {status.message}"

    return _each(jobs, act)


def _delete(jobs: Sequence[str], purge: bool) -> int:
    def act(client: Client, job: str) -> str:
        client.delete(job, purge=purge)
        return f"Deleted {job}"

    return _each(jobs, act)


def _each(jobs: Sequence[str], act: Callable[[Client, str], str]) -> int:
    """One unknown name does not spare the others."""
    client, exit_code = options.client(), 0
    for job in jobs:
        try:
            click.echo(plain(act(client, options.selected(client, job))))
        except JobNotFound as error:
            say(f"Error: {error}")
            exit_code = error.exit_code
    return exit_code

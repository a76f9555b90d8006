"""`submarine stop` and `submarine delete`, and their forms under `submarine job`"""

import click

from ... import SubmarineError
from ..java.forms import java_form
from ..shared import help_text, options, reporting, waiting


@click.command("stop")
@help_text.example("submarine stop mnist --grace 2m")
@options.jobs_argument
@click.option("--grace", type=options.Duration(), help="The time to save after SIGTERM. Default: 30s.")
@options.stack(options.filters, options.common)
def stop(jobs: tuple[str, ...], grace: float | None) -> int:
    """Stop jobs: SIGTERM, time to save, then a last snapshot. Exits 1 if outputs could not be saved."""
    client = options.client()

    def act(job: str) -> str:
        status = client.stop(options.selected(client, job), grace=grace)
        waiting.tell_of_outputs(status)
        if status.has_unsaved_outputs:
            raise SubmarineError(f"{status.name} is {status.state}, but not all of its outputs were saved.")
        return f"{status.name} {status.state}: {status.message}"

    return reporting.for_each(jobs, act)


@click.command("delete")
@help_text.example("submarine delete mnist mnist-wide")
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

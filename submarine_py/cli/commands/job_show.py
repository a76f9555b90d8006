"""`submarine job show`"""

import click

from ..java.syntax import JavaCommand
from ..output import plain, print_document
from ..shared import help_text, options

# Java's labels in Java's order, then ours.
_LABELS = {
    "applicationId": "Application Id",
    "inputPath": "Input Path",
    "savedModelPath": "Saved Model Path",
    "checkpointPath": "Checkpoint Path",
    "runParameters": "Run Parameters",
    "state": "State",
    "reason": "Reason",
    "message": "Message",
}


@click.command("show", cls=JavaCommand)
@help_text.example("submarine job show --name mnist")
@click.option("--name", required=True, metavar="NAME", help="The job's name.")
@options.stack(options.output, options.common)
def command(name: str, output: str) -> None:
    """Show how a job was submitted, its state, and why it ended."""
    status = options.client().status(name)
    fields = {
        "name": status.name,
        "applicationId": status.application_id,
        "inputPath": status.input_path,
        "savedModelPath": status.saved_model_path,
        "checkpointPath": status.checkpoint_path,
        "runParameters": status.run_parameters,
        "state": status.state,
        "reason": status.reason,
        "message": status.message,
        "failedTask": status.failed_task,
        "exitCode": status.exit_code,
        "links": status.links,
    }
    if output != "wide":
        print_document(fields, output)
        return
    click.echo("Job Meta Info:")
    for key, label in _LABELS.items():
        if fields[key]:
            click.echo(f"\t{label}: {plain(str(fields[key]))}")
    for label, url in status.links.items():
        click.echo(f"\t{label}: {url}")

"""`submarine job show`"""

import click

from ..java.syntax import JavaCommand
from ..output import plain, print_document
from ..shared import help_text, options


@click.command("show", cls=JavaCommand)
@help_text.example("submarine job show --name mnist")
@click.option("--name", required=True, metavar="NAME", help="The job's name.")
@options.stack(options.output, options.common)
def command(name: str, output: str) -> None:
    """Show how a job was submitted, its state, and why it ended."""
    status = options.client().status(name)
    # Each field's key in JSON, its label and its value: Java's fields in Java's order, then ours.
    fields = [
        ("applicationId", "Application Id", status.application_id),
        ("inputPath", "Input Path", status.input_path),
        ("savedModelPath", "Saved Model Path", status.saved_model_path),
        ("checkpointPath", "Checkpoint Path", status.checkpoint_path),
        ("runParameters", "Run Parameters", status.run_parameters),
        ("state", "State", status.state),
        ("reason", "Reason", status.reason),
        ("message", "Message", status.message),
    ]
    if output != "wide":
        document = {"name": status.name} | {key: value for key, _, value in fields}
        more = {"failedTask": status.failed_task, "exitCode": status.exit_code, "links": status.links}
        print_document(document | more, output)
        return
    click.echo("Job Meta Info:")
    for _, label, value in fields:
        if value:
            click.echo(f"\t{label}: {plain(str(value))}")
    for label, url in status.links.items():
        click.echo(f"\t{label}: {url}")

"""`submarine env`, which shows and drops the cached environments."""

import time

import click

from ... import Environment
from ..output import Columns, duration, print_document, table_of
from ..output.tables import size
from ..shared import options, reporting


@click.group("env")
@options.example("submarine env list")
def command() -> None:
    """Manage the environments that your jobs have left in the upload cache."""


@command.command("list")
@options.example("submarine env list -o json")
@options.stack(options.output, options.common)
def list_environments(output: str) -> None:
    """List them, the last used first. Environments share layers, so their sizes do not add up."""
    environments = options.client().environments()
    if output != "wide":
        print_document(environments, output)
        return
    columns: Columns[Environment] = {
        "ID": lambda each: each.id,
        "PYTHON": lambda each: each.python or None,
        "PACKAGES": lambda each: len(each.packages),
        "SIZE": lambda each: size(each.size or 0),
        "LAST_USE": lambda each: f"{duration(time.time() - (each.last_use or 0))} ago",
        "SOURCE": lambda each: ", ".join(filter(None, [each.source, *(m.partition("@")[0] for m in each.models)])),
    }
    click.echo(table_of(environments, columns))


@command.command()
@options.example("submarine env remove 3f2a9c01d4e7")
@options.stack(click.argument("ids", metavar="ID...", nargs=-1, required=True), options.common)
def remove(ids: tuple[str, ...]) -> int:
    """Drop the layers that only these environments have. Their next submit takes the newest versions again."""
    client = options.client()
    return reporting.for_each(ids, lambda each: f"Removed {each}, which freed {size(client.remove_environment(each))}")

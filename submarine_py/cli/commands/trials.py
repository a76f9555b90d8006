"""`submarine trials`"""

import click

from ..output import print_document
from ..output import trial_view as view
from ..shared import help_text, options


@click.command("trials")
@help_text.example("submarine trials tune --sort loss", "submarine trials tune --sort -accuracy -o csv")
@options.job_argument()
@click.option("--sort", metavar="[-]KEY", help="By a metric, a parameter or time: lowest first or, with -, highest.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["wide", "json", "yaml", "csv"], case_sensitive=False),
    default="wide",
    help="The output's format.",
)
@options.stack(options.filters, options.common)
def command(job: str, sort: str | None, output: str) -> None:
    """Show a sweep's trials, with their parameters and the numbers that each wrote to its metrics.json."""
    client = options.client()
    trials = client.trials(options.selected(client, job))
    trials = view.sort(trials, sort) if sort else trials
    if output == "wide":
        click.echo(view.as_table(trials))
    elif output == "csv":
        click.echo(view.as_csv(trials), nl=False)
    else:
        print_document(list(map(view.document, trials)), output)

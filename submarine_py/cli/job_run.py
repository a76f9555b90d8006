"""`submarine job run`"""

from typing import Any

import click

from . import options
from .java_job import JavaJob
from .java_syntax import JavaCommand
from .launching import launch

_COUNT = click.IntRange(min=0)


@click.command("run", cls=JavaCommand)
@click.option("--name", metavar="NAME", help="Lower-case letters, digits and dashes. Required.")
@click.option("--num_workers", type=_COUNT, metavar="N", help="Workers, the chief among them. Default: 1.")
@click.option("--worker_resources", metavar="LIST", help="For each worker, such as memory=4G,vcores=2,gpu=1.")
@click.option("--worker_launch_cmd", metavar="COMMAND", help="What each worker runs, in bash.")
@click.option("--num_ps", type=_COUNT, metavar="N", help="Parameter servers. Default: 0.")
@click.option("--ps_resources", metavar="LIST", help="For each parameter server.")
@click.option("--ps_launch_cmd", metavar="COMMAND", help="What each parameter server runs.")
@click.option("--input_path", metavar="PATH", help="Replaces %input_path% in the commands.")
@click.option("--checkpoint_path", metavar="PATH", help="Replaces %checkpoint_path%. Default: in the job's folder.")
@click.option("--saved_model_path", metavar="PATH", help="Replaces %saved_model_path%. Default: the checkpoint path.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for every task. Repeatable.")
@click.option(
    "--localization",
    multiple=True,
    metavar="SOURCE:TARGET[:ro]",
    help="A file or folder for every task, such as train.py:. Repeatable.",
)
@click.option("--queue", metavar="NAME", help="The YARN queue.")
@click.option(
    "--tf_chief_name",
    type=click.Choice(["chief", "master"], case_sensitive=False),
    help="The first worker's type in TF_CONFIG. Java Submarine used master, which TensorFlow 2 refuses.",
)
@click.option(
    "--start_timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="How long tasks wait for each other to start. Default: 1800.",
)
@click.option(
    "--finish_grace",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="With parameter servers: how long workers may outlast the chief. Default: 30.",
)
@click.option("--wait_all_workers", is_flag=True, help="With parameter servers: wait for every worker to exit 0.")
@click.option("--wait_job_finish", is_flag=True, help="Wait for the end, and exit 0 only on success.")
@click.option("--dry-run", "--dry_run", "dry_run", is_flag=True, help="Print what would be sent; change nothing.")
@options.runtime
@options.verbose
@click.pass_context
def command(ctx: click.Context, /, wait_job_finish: bool, dry_run: bool, **flags: Any) -> int:
    """Submit a training job. Flags take one dash or two, with or without `=`.

    \b
    Example:
      submarine job run --name mnist --num_workers 2 --worker_resources memory=4G,vcores=2 \\
          --localization train.py:. --worker_launch_cmd "python3 train.py" --wait_job_finish
    """
    given = {name: value for name, value in flags.items() if value is not None}
    return launch(JavaJob(**given).to_job(ctx.meta["words"]), dry_run=dry_run, wait=wait_job_finish)

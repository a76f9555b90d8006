"""The Java client's commands: `job run` and `job show`."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import click

from ... import DEFAULT_FRAMEWORK, FRAMEWORKS, Data, InvalidInput, Localization
from ..java.job import to_job
from ..java.syntax import JavaCommand
from ..output import plain, print_document
from ..shared import job_options, options
from ..shared.launching import launch

log = logging.getLogger(__name__)
_COUNT = click.IntRange(min=0)
_FRAMEWORKS = [f"{name} (the default)" if name == DEFAULT_FRAMEWORK else name for name in FRAMEWORKS]
_MXNET_FLAGS = ("num_schedulers", "scheduler_resources", "scheduler_launch_cmd", "scheduler_docker_image")


@click.command("run", cls=JavaCommand)
@options.example(
    "submarine job run --name mnist --num_workers 2 --worker_resources memory=4G,vcores=2 \\",
    '    --localization train.py:. --worker_launch_cmd "python3 train.py" --wait_job_finish',
)
@click.option("--name", metavar="NAME", help="Lower-case letters, digits and dashes. Required.")
@click.option("-f", "--f", "job_file", metavar="FILE", help="A YAML job file. A flag overrides it.")
@click.option("--framework", metavar="NAME", help=options.one_of(_FRAMEWORKS))
@click.option("--num_workers", type=_COUNT, metavar="N", help="Workers, the chief among them. Default: 1.")
@click.option("--worker_resources", metavar="LIST", help="For each worker, such as memory=4G,vcores=2,gpu=1.")
@click.option("--worker_launch_cmd", metavar="COMMAND", help="What each worker runs, in bash.")
@click.option("--num_ps", type=_COUNT, metavar="N", help="Parameter servers. Default: 0.")
@click.option("--ps_resources", metavar="LIST", help="For each parameter server.")
@click.option("--ps_launch_cmd", metavar="COMMAND", help="What each parameter server runs.")
@click.option("--saved_model_path", metavar="PATH", help="Replaces %saved_model_path%. Default: the checkpoint path.")
@click.option("--env", multiple=True, metavar="NAME[=VALUE]", help="A variable for every task. Repeatable.")
@click.option("--queue", metavar="NAME", help="The YARN queue.")
@click.option("--docker_image", metavar="IMAGE", help="Run the tasks in this image.")
@click.option("--worker_docker_image", metavar="IMAGE", help="The workers' own image.")
@click.option("--ps_docker_image", metavar="IMAGE", help="The parameter servers' own image.")
@click.option("--mount", multiple=True, metavar="SOURCE:TARGET[:ro]", help="A node's folder, in Docker. Repeatable.")
@click.option("--tensorboard", is_flag=True, help="Run TensorBoard too; with --num_workers 0, for all your jobs.")
@click.option("--tensorboard_resources", metavar="LIST", help="Default: memory=4G,vcores=1.")
@click.option("--tensorboard_docker_image", metavar="IMAGE", help="TensorBoard's own image.")
@click.option("--quicklink", multiple=True, metavar="LABEL=URL", help="Such as Notebook=http://master-0:8888.")
@click.option(
    "--start_timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="How long the job waits for its tasks. Default: a day for room, and then 1800.",
)
@click.option("--wait_all_workers", is_flag=True, help="With parameter servers: wait for every worker to exit 0.")
@click.option("--wait_job_finish", is_flag=True, help="Wait for the end, and exit 0 only on success.")
@job_options.shared
@click.option("--insecure", is_flag=True, help="Has no effect; it belonged to the TonY runtime.")
@options.stack(*(click.option(f"--{flag}", hidden=True) for flag in _MXNET_FLAGS))
@options.common
@click.pass_context
def run(ctx: click.Context, /, job_file: str | None, dry_run: bool, conf: Sequence[str], **flags: Any) -> int:
    """Submit a training job. Flags take one dash or two, with or without `=`."""
    given = {name: value for name, value in flags.items() if value is not None and value is not False and value != ()}
    given |= dict.fromkeys(ctx.meta.get("switched off", set()) & flags.keys(), False)
    fields = _merged_with_job_file(job_file, given) if job_file is not None else given
    if fields.get("insecure"):
        log.warning("--insecure has no effect: the tasks' channel always uses TLS.")
    if any(fields.get(flag, "0") != "0" for flag in _MXNET_FLAGS):
        raise InvalidInput("Schedulers belong to MXNet, which does not run on YARN Services. Leave those flags out.")
    for name in fields.keys() & {"keytab", "principal", "runtime"}:
        ctx.meta.setdefault(name, fields[name])
    if "namespace" in ctx.meta:
        fields.setdefault("queue", ctx.meta["namespace"])
    job = to_job(fields, ctx.meta["words"])
    conf = [*map("=".join, fields.get("settings", {}).items()), *conf]
    return launch(options.client(conf), job, dry_run=dry_run, wait=fields.get("wait_job_finish", False))


def _merged_with_job_file(path: str, flags: dict[str, Any]) -> dict[str, Any]:
    """The file's fields under the flags. A repeatable flag adds to a list, and replaces only items that clash."""
    from ..java import job_file

    fields = job_file.read(path)
    identities: dict[str, Callable[[str], str]] = {
        "localization": lambda text: Localization.parse(text).path,
        "data": lambda text: Data.parse(text).path,
        "data_shard": lambda text: Data.parse(text).path,
        "save": str,
        "mount": lambda text: text.split(":")[:2][-1],
        "quicklink": lambda text: text.partition("=")[0],
    }
    for name, identity in identities.items():
        added = flags.get(name, ())
        replaced = {identity(text) for text in added}
        flags[name] = [*(text for text in fields.get(name, ()) if identity(text) not in replaced), *added]
    return fields | flags


@click.command("show", cls=JavaCommand)
@options.example("submarine job show --name mnist")
@click.option("--name", required=True, metavar="NAME", help="The job's name.")
@options.stack(options.output, options.common)
def show(name: str, output: str) -> None:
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

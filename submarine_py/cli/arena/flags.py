"""Arena's flags for each type of job. Every command that submits a job, except `job run`, builds on them."""

import math
import re
from fractions import Fraction
from typing import Any

import click

from ... import Client, Framework, Job, Sweep
from ..shared import job_options, options
from .job import to_job

_QUANTITY = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?([A-Za-z]*)")
_BYTES = {"": 1} | {f"{p}{i}": (1024 if i else 1000) ** n for n, p in enumerate("KMGT", 1) for i in ("", "I")}
_MIB = 1024 * 1024
_COUNT = click.IntRange(min=0)
_option = click.option


def vcores(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[2] not in ("", "m") or not Fraction(match[1]):
        raise click.BadParameter(f"{text!r} is not an amount of processor cores. Write 2, 0.5 or 500m.")
    return math.ceil(Fraction(match[1]) / (1000 if match[2] else 1))


def mebibytes(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    unit = match[2].upper().removesuffix("B") if match else None
    # To Kubernetes a small m is a thousandth of a byte, which nobody means.
    if not match or unit not in _BYTES or match[2] == "m":
        raise click.BadParameter(f"{text!r} is not an amount of memory. Write 4Gi or 512Mi.")
    size = Fraction(match[1]) * _BYTES[unit]
    if size < _MIB:
        raise click.BadParameter(f"{text!r} is less than 1 MiB. Add a unit, as in 4Gi or 512Mi.")
    return math.ceil(size / _MIB)


def _resources(prefix: str, whose: str) -> list[Any]:
    return [
        _option(f"--{prefix}cpu", type=vcores, metavar="N", help=f"{whose} cores, such as 2 or 500m."),
        _option(f"--{prefix}memory", type=mebibytes, metavar="SIZE", help=f"{whose} memory, such as 4Gi."),
    ]


NAME = _option("--name", required=True, metavar="NAME", help="Lower-case letters, digits and dashes.")
WORKERS = _option("--workers", type=_COUNT, default=1, metavar="N", help="Default: 1. PyTorch counts its master in.")
_COMMON = [
    click.argument("command", nargs=-1),
    _option("--image", metavar="IMAGE", help="Run the tasks in this Docker image."),
    _option("--gpus", type=_COUNT, default=0, metavar="N", help="For each task, but not a ps or an MPI launcher."),
    *_resources("", "Each task's"),
    _option("--device", multiple=True, metavar="NAME=N", help="Another YARN resource type. Repeatable."),
    _option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for every task. Repeatable."),
    _option("--working-dir", metavar="PATH", help="Where the command starts. Default: the container's own folder."),
    _option("--shell", type=click.Choice(["bash", "sh"]), default="bash", help="What runs the command."),
    _option("--data-dir", multiple=True, metavar="NODE[:PATH]", help="Mount a node's folder. Repeatable."),
    _option("--config-file", multiple=True, metavar="LOCAL[:/PATH]", help="A file for every task, in Docker."),
    _option("--sync-mode", type=click.Choice(["git", "rsync", "hdfs"]), help="Fetch code into ./code, at submit."),
    _option("--sync-source", metavar="URL", help="Where from. --env GIT_SYNC_BRANCH=NAME chooses a branch."),
    _option("--tensorboard", is_flag=True, help="Run TensorBoard beside the job."),
    _option("--tensorboard-image", metavar="IMAGE", help="TensorBoard's own image."),
    _option("--logdir", metavar="PATH", help="Where the tasks write events. Default in Docker: /training_logs."),
    _option("--queue", metavar="NAME", help="The YARN queue; the same as -n."),
    _option("-p", "--priority", type=_COUNT, metavar="N", help="The application's priority in its queue."),
    _option("--selector", multiple=True, metavar="partition=LABEL", help="Run on the nodes with this YARN label."),
    _option("-l", "--label", multiple=True, metavar="NAME=VALUE", help="Kept with the job, and shown by get."),
    _option("-a", "--annotation", multiple=True, metavar="NAME=VALUE", help="The same as --label."),
    _option("--hostNetwork", "--host-network", "host_network", is_flag=True, help="Use the node's network."),
    _option("--gang", is_flag=True, expose_value=False, help="Start all tasks or none, as every job does."),
    _option("--starting-timeout", type=options.Duration(), help="How long tasks wait for each other. Default: 30m."),
    _option("--wait", is_flag=True, help="Wait for the end, and exit 0 only on success."),
]
PARAMETER_SERVER_FLAGS = [
    _option("--ps", type=_COUNT, default=0, metavar="N", help="Parameter servers."),
    _option("--ps-gpus", type=_COUNT, metavar="N", help="GPUs for each parameter server."),
    _option("--chief", is_flag=True, help="Add a chief. Without one, worker 0 is the chief."),
    _option("--evaluator", is_flag=True, help="Add an evaluator, which is sent the job's checkpoints."),
    *(flag for role in ("worker", "ps", "chief", "evaluator") for flag in _resources(f"{role}-", f"Each {role}'s")),
    _option("--worker-image", metavar="IMAGE", help="The image of the workers, the chief and the evaluator."),
    _option("--ps-image", metavar="IMAGE", help="The parameter servers' image."),
    _option(
        "--success-policy",
        type=click.Choice(["ChiefWorker", "AllWorkers"], case_sensitive=False),
        help="Who must exit 0. Default: ChiefWorker with parameter servers, else AllWorkers.",
    ),
]


def job_flags(framework: Framework) -> options.Decorator:
    own = [*PARAMETER_SERVER_FLAGS] if framework.has_parameter_servers else []
    if framework.processes_help:
        own.append(_option("--nproc-per-node", metavar="N", help=framework.processes_help))
    return with_common_flags(NAME, WORKERS, *own)


def with_common_flags(*own: options.Decorator) -> options.Decorator:
    return options.stack(*own, *_COMMON, job_options.shared, options.namespace, options.common)


def client_and_job(
    ctx: click.Context, kind: str, flags: dict[str, Any], sweep: Sweep | None = None
) -> tuple[Client, Job]:
    if len({flags["queue"], ctx.meta.get("namespace")} - {None}) > 1:
        ctx.fail("--queue and -n both name the YARN queue. Keep one.")
    flags = flags | {"queue": flags["queue"] or ctx.meta.get("namespace")}
    client = options.client(flags["conf"])
    return client, to_job(options.FRAMEWORK_OF_TYPE[kind], flags, client.default_resources, ctx.meta["words"], sweep)

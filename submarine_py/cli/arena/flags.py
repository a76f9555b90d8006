"""Arena's flags and their syntax. Every command that submits a job, except `job run`, builds on them."""

import difflib
import logging
import math
import re
from fractions import Fraction
from typing import Any

import click

from ... import FRAMEWORKS, Client, Framework, Job
from ..shared import job_options, options
from ..shared.options import COMMAND_ALIASES, FRAMEWORK_OF_TYPE
from .job import to_job

log = logging.getLogger(__name__)
_KUBERNETES = "it belongs to Kubernetes"
_ROLES = "(?:worker|ps|chief|evaluator)"
# Each row has a flag's pattern, the values that ask for what happens anyway, and why any other is refused.
_REFUSED = [
    (r"image-pull-secret", (), "give the registry's login with --docker-client-config"),
    (r"image-pull-policy", ("IfNotPresent",), "the site decides when nodes pull"),
    (rf"{_ROLES}-(?:cpu|memory)-limit", (), "on YARN the request is the limit"),
    (rf"(?:{_ROLES}|ssh)-port", ("0",), "each task is given a free port"),
    (rf"{_ROLES}-selector", (), "YARN takes one node label for the whole job. Use --selector"),
    (rf"{_ROLES}-affinity-policy", ("none",), "most clusters have YARN's placement handler off"),
    (rf"{_ROLES}-affinity-constraint", ("preferred",), "most clusters have YARN's placement handler off"),
    (r"role-sequence", (), "all tasks start together"),
    (r"ttl-after-finished", (), "a finished job holds nothing. Remove old records with `submarine prune`"),
    (r"clean-task-policy", ("Running", "All"), "containers are always freed, and logs are kept"),
    (r"share-memory", (), "YARN cannot size /dev/shm. Docker tasks get a large one anyway"),
    (r"model-(?:name|source)", (), "there is no model registry"),
    (r"toleration|scheduler|rdma|host-?ipc|host-?pid|sync-image|gputopology|mounts-on-launcher", (), _KUBERNETES),
    (r"config|arena-namespace|pprof|trace|helm-binary", (), _KUBERNETES),
]
_QUANTITY = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?([A-Za-z]*)")
_BYTES = {"": 1} | {f"{p}{i}": (1024 if i else 1000) ** n for n, p in enumerate("KMGT", 1) for i in ("", "I")}
_MIB = 1024 * 1024
_COUNT = click.IntRange(min=0)
_option = click.option


class ArenaGroup(click.Group):
    """Finds a command by any of its aliases. A framework's command is named like `tf` or like `tfjob`."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if framework := FRAMEWORK_OF_TYPE.get(cmd_name.lower()):
            kind = FRAMEWORKS[framework].aliases[0]
            return self.commands.get(kind) or self.commands.get(f"{kind}job")
        return self.commands.get(COMMAND_ALIASES.get(cmd_name, cmd_name))


class ArenaCommand(click.Command):
    """Rewrites Arena's syntax into click's own, and keeps the words as typed in `ctx.meta["words"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        options = {flag: o for o in self.get_params(ctx) if isinstance(o, click.Option) for flag in o.opts}
        words, rewritten, seen = list(args), [], set()
        while words and words[0] != "--":
            word = words.pop(0)
            flag, equals, value = word.partition("=")
            if not re.fullmatch(r"--[\w-]+|-\w", flag):
                rewritten.append(word)
                continue
            option = options.get(flag)
            if not option and flag.startswith("--") and (option := options.get(_dashed(flag))):
                log.warning("%s is an old spelling of %s.", flag, _dashed(flag))
            if not option:
                _ignore_or_refuse(ctx, flag, value if equals else words.pop(0) if words else "")
                continue
            if option in seen and not option.multiple:
                ctx.fail(f"{flag} is given twice. Keep the one that you mean.")
            seen.add(option)
            if not option.is_flag:
                if not equals and (not words or words[0].partition("=")[0] in options):
                    ctx.fail(f"{flag} needs a value.")
                rewritten += [option.opts[0], value if equals else words.pop(0)]
            elif not equals or click.BOOL.convert(value, option, ctx):
                rewritten.append(option.opts[0])
        defaults = self.default_words(ctx, {str(option.name) for option in seen})
        ctx.meta["words"][:0] = defaults
        return super().parse_args(ctx, defaults + rewritten + words)

    def default_words(self, ctx: click.Context, given: set[str]) -> list[str]:
        """The flags to put before the typed ones. `given` holds the names of those that were typed."""
        return []


def _dashed(flag: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", r"-\g<0>", flag).lower()


def _ignore_or_refuse(ctx: click.Context, flag: str, value: str) -> None:
    for pattern, harmless, why in _REFUSED:
        if re.fullmatch(pattern, _dashed(flag).lstrip("-")):
            if value not in harmless:
                ctx.fail(f"{flag} cannot be honoured: {why}.")
            return
    known = [name for option in ctx.command.params for name in option.opts]
    near = difflib.get_close_matches(flag, known, n=1, cutoff=0.8)
    hint = f"Did you mean {near[0]}?" if near else "If it belongs to your command, put the whole command in quotes."
    ctx.fail(f"`{ctx.command_path.partition(' ')[2]}` has no flag {flag}. {hint}")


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


def _priority(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", text.strip()):
        raise click.BadParameter(f"YARN has no priority classes such as {text!r}. Write a number from 0, the lowest.")
    return int(text)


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
    _option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="A variable for every task. Repeatable."),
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
    _option("-p", "--priority", type=_priority, metavar="N", help="The application's priority in its queue."),
    _option("--selector", multiple=True, metavar="partition=LABEL", help="Run on the nodes with this YARN label."),
    _option("-l", "--label", multiple=True, metavar="NAME=VALUE", help="Kept with the job, and shown by get."),
    _option("-a", "--annotation", multiple=True, metavar="NAME=VALUE", help="The same as --label."),
    _option("--hostNetwork", "--host-network", "host_network", is_flag=True, help="Use the node's network."),
    _option("--gang", is_flag=True, expose_value=False, help="Start all tasks or none, as every job does."),
    _option(
        "--starting-timeout",
        type=options.Duration(),
        help="How long the job waits for its tasks. Default: 1d for room in the queue, and then 30m.",
    ),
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


def client_and_job(ctx: click.Context, kind: str, flags: dict[str, Any], **pool: Any) -> tuple[Client, Job]:
    if len({flags["queue"], ctx.meta.get("namespace")} - {None}) > 1:
        ctx.fail("--queue and -n both name the YARN queue. Keep one.")
    flags = flags | {"queue": flags["queue"] or ctx.meta.get("namespace")}
    client = options.client(flags["conf"])
    return client, to_job(options.FRAMEWORK_OF_TYPE[kind], flags, client.default_resources, ctx.meta["words"], **pool)

"""The flags of the commands that run a project, and the jobs that they describe. Most flags are those of `submit`."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

import click

from ... import FRAMEWORKS, PLAIN_FRAMEWORK, Client, FileMap, InvalidInput, Job, Sweep
from ..arena.flags import PARAMETER_SERVER_FLAGS, WORKERS, client_and_job, with_common_flags
from ..shared import options

_ROLE_NAMES = ("worker", "master", "chief", "launcher", "driver", "ps", "evaluator", "tensorboard")


def _name_flag(suffix: str = "") -> options.Decorator:
    return click.option("--name", metavar="NAME", help=f"Default: the folder's{suffix and f', with {suffix} added'}.")


def _pool_flags(unit: str) -> list[options.Decorator]:
    return [
        click.option(
            *("--parallel", "--workers", "workers"),
            type=click.IntRange(min=1),
            default=1,
            metavar="N",
            help=f"The most {unit}s at a time, each in a container. Default: 1.",
        ),
        click.option(f"--{unit}-timeout", type=options.Duration(), help=f"Fail a {unit} once it has run this long."),
        click.option("--fail-fast", is_flag=True, help=f"Stop all {unit}s once one has failed."),
        options.framework(f"Give each {unit} its variables, as to a job of one task. Default: {PLAIN_FRAMEWORK}."),
    ]


run_flags = with_common_flags(
    _name_flag(),
    options.framework(
        f"{options.one_of([each.aliases[0] for each in FRAMEWORKS.values()])} Default: {PLAIN_FRAMEWORK}."
    ),
    WORKERS,
    click.option("--detach", is_flag=True, help="Return once the job is submitted, and leave it running."),
    click.option("--nproc-per-node", metavar="N", help="Each task's ranks. With no --framework, they are PyTorch's."),
    *PARAMETER_SERVER_FLAGS,
)
RUN_EXAMPLE = "--framework pytorch --workers 2 --gpus 1 -- python train.py --lr 0.1"
SWEEP_EXAMPLE = "--param lr=0.1,0.01 --param depth=3,5 --parallel 4 -- python train.py %lr% %depth%"
MAP_EXAMPLE = "--parallel 4 /data/reviews -- python score.py %file%"
# This is the most that Linux passes in one argument.
MAX_PARAM_CHARACTERS = 128 * 1024
# A pool takes these flags only so that its job can say why they do not fit.
_NOT_FOR_POOLS = ("min_workers", "data_shard", "logdir", "finish_grace", "tf_chief_name")
# A project's defaults for these are those of its training, whose name and outputs other jobs must not take.
_OF_TRAINING = ("name", "checkpoint_path", "after", "key")
# These say how each command differs from `run`, as arguments of `ProjectCommand`.
SWEEP: dict[str, Any] = {
    "hidden_flags": _NOT_FOR_POOLS,
    "own_help": {
        "retry": "Start a trial again from its outputs, up to N times, if it fails or is lost.",
        "resume": "Run only the trials that have not succeeded in this name's last run.",
    },
}
MAP: dict[str, Any] = {
    "hidden_flags": _NOT_FOR_POOLS,
    "passed_over": _OF_TRAINING,
    "own_help": {
        "retry": "Start a file or a batch again, up to N times, if it fails or is lost.",
        "resume": "Keep the results so far, and do only the files that are new, changed or failed.",
        "checkpoint_path": "The folder of results. Default: in the job's folder.",
    },
}
NOTEBOOK: dict[str, Any] = {"hidden_flags": _NOT_FOR_POOLS, "passed_over": (*_OF_TRAINING, "detach")}

sweep_flags = with_common_flags(
    _name_flag("-sweep"),
    click.option(
        "--param",
        multiple=True,
        metavar="NAME=A,B",
        help="Values for %NAME% in the command, or uniform(A,B), loguniform(A,B) or randint(A,B). Repeatable.",
    ),
    click.option("--trials", metavar="FILE", help="In place of --param: a CSV or JSON-lines file, a row for each."),
    click.option("--max-trials", type=click.IntRange(min=1), metavar="N", help="Draw this many trials at random."),
    click.option("--seed", type=int, metavar="N", help="The same seed draws the same trials. Default: 0."),
    click.option("--metric", metavar="NAME", help="The number in a trial's metrics.json or .jsonl that is its score."),
    click.option("--goal", type=click.Choice(["min", "max"], case_sensitive=False), help="Which score is the best."),
    click.option(
        "--early-stop",
        type=click.Choice(["asha"], case_sensitive=False),
        help="Stop poor trials, by the step in their metrics.jsonl.",
    ),
    click.option("--min-steps", type=float, metavar="N", help="The first step at which a trial may be stopped."),
    *_pool_flags("trial"),
)
map_flags = with_common_flags(
    click.argument("source"),
    _name_flag("-map"),
    click.option("--batch-size", type=int, default=1, metavar="N", help="How many files %files% is. Default: 1."),
    *_pool_flags("file"),
)
notebook_flags = with_common_flags(
    click.option(
        "--name", default="notebook", metavar="NAME", help="Each name has its own notebooks. Default: notebook."
    ),
    click.option(
        "--idle-timeout", type=options.Duration(), default="1h", help="End after this long with no use. Default: 1h."
    ),
    click.option("--port", type=click.IntRange(0, 65535), help="The local port. Default: a free one."),
    click.option(
        "--detach", is_flag=True, help="Leave the job running at Ctrl-C. The same command then connects again."
    ),
)


def in_project(flags: dict[str, Any], suffix: str = "") -> dict[str, Any]:
    """Fills in the folder to send and the job's name, and joins the command's words."""
    if not (words := flags["command"]):
        raise InvalidInput("There is no command to run. Put it last, as in: -- python train.py")
    code = "." if flags["code"] is None and not flags["sync_source"] else flags["code"]
    # One word is a line for the shell. Several are the very words that the program gets.
    command = words[0] if len(words) == 1 else shlex.join(words)
    return flags | {"code": code, "command": [command], "name": flags["name"] or _name_after(code or ".") + suffix}


def client_and_run(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    flags, framework = in_project(flags), FRAMEWORKS[options.FRAMEWORK_OF_TYPE[flags["framework"]]]
    if not framework.has_parameter_servers and any(flags[role] for role in ("ps", "chief", "evaluator")):
        raise InvalidInput(f"{framework.title.capitalize()} job has no --ps, --chief or --evaluator. Leave them out.")
    lacks_ranks = flags["nproc_per_node"] not in (None, "1") and not framework.processes_help
    if not (kind := framework.with_processes if lacks_ranks else flags["framework"]):
        raise InvalidInput(f"A{framework.title[1:]} job has one process in each task. Leave out --nproc-per-node.")
    return client_and_job(ctx, kind, flags)


def _name_after(folder: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(os.path.abspath(os.path.expanduser(folder))).lower()).strip("-")
    return (name if name[:1].isalpha() and name not in _ROLE_NAMES else f"run-{name}")[:40].rstrip("-")


def client_and_sweep(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    if bool(flags["param"]) == bool(flags["trials"]):
        ctx.fail("Give the trials either as --param NAME=A,B or as --trials FILE.")
    sweep = _sweep(flags)
    flags = in_project(flags, "-sweep") | {"workers": min(flags["workers"], len(sweep.trials))}
    return client_and_job(ctx, flags["framework"], flags, sweep=sweep)


def client_and_map(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    file_map = FileMap(flags["source"], flags["batch_size"], flags["fail_fast"], flags["file_timeout"] or None)
    return client_and_job(ctx, flags["framework"], in_project(flags, "-map"), map=file_map)


def _sweep(flags: dict[str, Any]) -> Sweep:
    how = {name: flags[name] for name in ("fail_fast", "metric", "goal", "early_stop", "min_steps")}
    how["trial_timeout"], space = flags["trial_timeout"] or None, _grid(flags["param"])
    if flags["max_trials"] and space:
        return Sweep.random(space, flags["max_trials"], flags["seed"] or 0, **how)
    if flags["max_trials"] or flags["seed"] is not None:
        raise InvalidInput(
            "Random trials need --param and --max-trials. Add those, or leave out --seed and --max-trials."
        )
    for name in (name for name in space if isinstance(space[name], str)):
        raise InvalidInput(f"The parameter {name} is a range, so say how many trials to draw, with --max-trials N.")
    return Sweep.grid(space, **how) if space else Sweep.read(flags["trials"], **how)


def _grid(assignments: Sequence[str]) -> dict[str, list[str] | str]:
    grid = {}
    for name, equals, text in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise InvalidInput("Each --param needs an =. Write NAME=VALUE,VALUE.")
        if (name := name.strip()) in grid:
            raise InvalidInput(f"The parameter {name} is given twice. List all its values in one: --param {name}=A,B")
        if len(text) > MAX_PARAM_CHARACTERS:
            raise InvalidInput(f"One --param may have {MAX_PARAM_CHARACTERS:,} characters. Use --trials FILE.")
        grid[name] = Sweep.parse_values(name, text)
    return grid

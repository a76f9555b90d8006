"""The flags of `run` and of sweeps, and the jobs that they describe. Most flags are those of `submit`."""

import csv
import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

import click

from ... import FRAMEWORKS, PLAIN_FRAMEWORK, Client, InvalidInput, Job, Sweep
from ..arena.flags import NAME, PARAMETER_SERVER_FLAGS, WORKERS, client_and_job, with_common_flags
from ..shared import options

_ROLE_NAMES = ("worker", "master", "chief", "launcher", "driver", "ps", "evaluator", "tensorboard")

run_flags = with_common_flags(
    click.option("--name", metavar="NAME", help="Default: the folder's."),
    options.framework(
        f"{options.one_of([each.aliases[0] for each in FRAMEWORKS.values()])} Default: {PLAIN_FRAMEWORK}."
    ),
    WORKERS,
    click.option("--detach", is_flag=True, help="Return once the job is submitted, and leave it running."),
    click.option("--nproc-per-node", metavar="N", help="Each task's ranks. With no --framework, they are PyTorch's."),
    *PARAMETER_SERVER_FLAGS,
)
SWEEP_EXAMPLE = (
    '--param lr=0.1,0.01 --param depth=3,5 --parallel 4 --localization train.py "python3 train.py %lr% %depth%"'
)
# This is the most that Linux passes in one argument, and that Python's CSV reader takes in one value.
MAX_PARAM_CHARACTERS = 128 * 1024
_NOT_FOR_SWEEPS = ("min_workers", "data_shard", "logdir", "finish_grace", "tf_chief_name")
_SWEEP_HELP = {
    "retry": "Start a trial again from its outputs, up to N times, if it fails or is lost.",
    "resume": "Run only the trials that have not succeeded in this name's last run.",
}

sweep_flags = with_common_flags(
    NAME,
    click.option("--param", multiple=True, metavar="NAME=A,B", help="Values for %NAME% in the command. Repeatable."),
    click.option("--trials", metavar="FILE", help="In place of --param: a CSV or JSON-lines file, a row for each."),
    click.option(
        *("--parallel", "--workers", "workers"),
        type=click.IntRange(min=1),
        default=1,
        metavar="N",
        help="The most trials at a time, each in a container. Default: 1.",
    ),
    click.option("--trial-timeout", type=options.Duration(), help="Fail a trial once it has run this long."),
    click.option("--fail-fast", is_flag=True, help="Stop all trials once one has failed."),
    options.framework(f"Give each trial its variables, as to a job of one task. Default: {PLAIN_FRAMEWORK}."),
)


def client_and_run(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    words, framework = flags["command"], FRAMEWORKS[options.FRAMEWORK_OF_TYPE[flags["framework"]]]
    if not words:
        raise InvalidInput("There is no command to run. Put it last: submarine run -- python train.py")
    if not framework.has_parameter_servers and any(flags[role] for role in ("ps", "chief", "evaluator")):
        raise InvalidInput(f"{framework.title.capitalize()} job has no --ps, --chief or --evaluator. Leave them out.")
    lacks_ranks = flags["nproc_per_node"] not in (None, "1") and not framework.processes_help
    if not (kind := framework.with_processes if lacks_ranks else flags["framework"]):
        raise InvalidInput(f"A{framework.title[1:]} job has one process in each task. Leave out --nproc-per-node.")
    code = "." if flags["code"] is None and not flags["sync_source"] else flags["code"]
    # One word is a line for the shell. Several are the very words that the program gets.
    command = words[0] if len(words) == 1 else shlex.join(words)
    own = {"code": code, "command": [command], "name": flags["name"] or _name_after(code or ".")}
    return client_and_job(ctx, kind, flags | own)


def _name_after(folder: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(os.path.abspath(os.path.expanduser(folder))).lower()).strip("-")
    return (name if name[:1].isalpha() and name not in _ROLE_NAMES else f"run-{name}")[:40].rstrip("-")


def with_sweeps_help(command: click.Command) -> click.Command:
    """Fits the help to a sweep. Flags that it hides are still taken, so that the job can say why they do not fit."""
    for option in command.params:
        if isinstance(option, click.Option):
            option.hidden = option.name in _NOT_FOR_SWEEPS
            option.help = _SWEEP_HELP.get(str(option.name), option.help)
    return command


def client_and_sweep(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    if bool(flags["param"]) == bool(flags["trials"]):
        ctx.fail("Give the trials either as --param NAME=A,B or as --trials FILE.")
    how = {"fail_fast": flags["fail_fast"], "trial_timeout": flags["trial_timeout"] or None}
    sweep = Sweep.read(flags["trials"], **how) if flags["trials"] else Sweep.grid(_grid(flags["param"]), **how)
    return client_and_job(ctx, flags["framework"], flags | {"workers": min(flags["workers"], len(sweep.trials))}, sweep)


def _grid(assignments: Sequence[str]) -> dict[str, list[str]]:
    grid = {}
    for name, equals, text in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise InvalidInput("Each --param needs an =. Write NAME=VALUE,VALUE.")
        if (name := name.strip()) in grid:
            raise InvalidInput(f"The parameter {name} is given twice. List all its values in one: --param {name}=A,B")
        if len(text) > MAX_PARAM_CHARACTERS:
            raise InvalidInput(f"One --param may have {MAX_PARAM_CHARACTERS:,} characters. Use --trials FILE.")
        try:
            (row,) = csv.reader([text], skipinitialspace=True, strict=True)
        except csv.Error:
            raise InvalidInput(f"The values of {name} have a stray quote or line end. Quote them as in CSV.") from None
        grid[name] = [value.strip() for value in row]
        if "" in grid[name] and '""' not in text:
            raise InvalidInput(f'The parameter {name} has an empty value. Remove the comma, or write "" for it.')
    return grid

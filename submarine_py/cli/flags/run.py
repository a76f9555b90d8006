"""The flags of `run`. Most are those of `submit`."""

import os
import re
import shlex
from typing import Any

import click

from ... import FRAMEWORKS, PLAIN_FRAMEWORK, Client, InvalidInput, Job
from ..arena.flags import PARAMETER_SERVER_FLAGS, WORKERS, client_and_job, with_common_flags
from ..shared import options

_ROLES = ("worker", "master", "chief", "launcher", "driver", "ps", "evaluator", "tensorboard")

run_flags = with_common_flags(
    click.option("--name", metavar="NAME", help="Default: the folder's."),
    options.framework(
        f"{options.one_of([each.aliases[0] for each in FRAMEWORKS.values()])} Default: {PLAIN_FRAMEWORK}."
    ),
    WORKERS,
    click.option("--detach", is_flag=True, help="Return once the job is submitted, and leave it running."),
    click.option("--nproc-per-node", metavar="N", help="Each task's processes, for its framework's launcher."),
    *PARAMETER_SERVER_FLAGS,
)


def client_and_run(ctx: click.Context, flags: dict[str, Any]) -> tuple[Client, Job]:
    words, framework = flags["command"], FRAMEWORKS[options.FRAMEWORK_OF_TYPE[flags["framework"]]]
    if not words:
        raise InvalidInput("There is no command to run. Put it last: submarine run -- python train.py")
    if not framework.has_parameter_servers and any(flags[role] for role in ("ps", "chief", "evaluator")):
        raise InvalidInput(f"{framework.title.capitalize()} job has no --ps, --chief or --evaluator. Leave them out.")
    code = "." if flags["code"] is None and not flags["sync_source"] else flags["code"]
    # One word is a line for the shell. Several are the very words that the program gets.
    command = words[0] if len(words) == 1 else shlex.join(words)
    own = {"code": code, "command": [command], "name": flags["name"] or _name_after(code or ".")}
    return client_and_job(ctx, flags["framework"], flags | own)


def _name_after(folder: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(os.path.abspath(os.path.expanduser(folder))).lower()).strip("-")
    return (name if name[:1].isalpha() and name not in _ROLES else f"run-{name}")[:40].rstrip("-")

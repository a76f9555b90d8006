"""The flags that describe a job in the same way in every command that submits one."""

import io
import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from ... import CodeSync, Data, InvalidInput
from .options import Decorator, Duration, parse_each, stack

_MOST_ENV_FILE_CHARACTERS = 2**20


def _option(name: str, **details: Any) -> Decorator:
    """A flag that takes both underscores, as Java's do, and dashes, as Arena's do."""
    return click.option(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), name, **details)


def data_of(flags: Mapping[str, Any]) -> list[Data]:
    whole = parse_each(Data.parse, flags.get("data", ()), "--data")
    return whole + parse_each(partial(Data.parse, sharded=True), flags.get("data_shard", ()), "--data-shard")


def folder_of(flags: Mapping[str, Any]) -> CodeSync | None:
    if flags.get("code") and (flags.get("sync_mode") or flags.get("sync_source")):
        raise InvalidInput('The code comes either from a folder or from --sync-source. For the latter, add --code "".')
    return CodeSync.parse(flags["code"]) if flags.get("code") else None


def environment_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Job` that say what its environment is."""
    fields = {name: flags.get(name) for name in ("python_env", "requirements", "packages", "extras")}
    return fields | {"python": flags.get("python") or None, "hf_models": flags.get("hf_model")}


def pipeline_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Job` that make it a step of a pipeline."""
    cases = [case.strip().lower() for text in flags.get("notify_on", ()) for case in text.split(",")]
    if unknown := set(cases).difference(("success", "failure", "stall")):
        raise InvalidInput(f"--notify-on takes success, failure and stall, not {min(unknown)[:20]!r}.")
    return {name: flags.get(name) for name in ("after", "key", "notify")} | {"notify_on": cases}


def unseen_variables(flags: Mapping[str, Any]) -> dict[str, str]:
    """The variables whose values were not typed, and so are never shown: those of --env-file and of `--env NAME`."""
    variables: dict[str, str | None] = {}
    for file in flags.get("env_file", ()):
        variables |= _read_env_file(file)
    typed = [text.partition("=") for text in flags.get("env", ())]
    variables = {name: value for name, value in variables.items() if all(name != each[0] for each in typed)}
    variables |= dict.fromkeys(name for name, equals, _ in typed if not equals)
    if unset := [name for name, value in variables.items() if value is None and name not in os.environ]:
        # What was taken for a name may be a part of a secret.
        name = unset[0] if re.fullmatch(r"[A-Z][A-Z0-9_]{0,40}", unset[0]) else "a variable"
        raise InvalidInput(f"--env or --env-file names {name} with no value, and it is not set here. Write NAME=VALUE.")
    return {name: os.environ[name] if value is None else value for name, value in variables.items()}


def _read_env_file(name: str) -> dict[str, str | None]:
    import dotenv.parser

    try:
        with open(os.path.expanduser(name), encoding="utf-8-sig") as file:
            text = file.read(_MOST_ENV_FILE_CHARACTERS + 1)
    except (OSError, UnicodeError) as error:
        why = "it is not UTF-8. Save it as that" if isinstance(error, UnicodeError) else error.strerror
        raise InvalidInput(f"Cannot read --env-file {name}: {why}.") from None
    if len(text) > _MOST_ENV_FILE_CHARACTERS:
        raise InvalidInput(f"--env-file {name} is larger than the 1 MiB that a job's variables may take.")
    # The library would only warn of such a line, and leave its variable out.
    if bad := next((each.original for each in dotenv.parser.parse_stream(io.StringIO(text)) if each.error), None):
        line = bad.line + bad.string[: -len(bad.string.lstrip())].count("\n")
        raise InvalidInput(f"Line {line} of --env-file {name} is not NAME=VALUE. Check its quotes.")
    return dict(dotenv.dotenv_values(stream=io.StringIO(text)))


shared = stack(
    _option("code", metavar="DIR", help="Send this folder as the working directory, without what .gitignore lists."),
    _option(
        "localization",
        multiple=True,
        metavar="SOURCE:TARGET[:ro]",
        help="A file or folder for every task, from this machine or a URL, such as train.py:. Repeatable.",
    ),
    click.option(
        "-d",
        "--data",
        multiple=True,
        metavar="SOURCE[:TARGET]",
        help="A file, folder or glob on HDFS, or job:NAME[/PATH], which every task fetches first. Repeatable.",
    ),
    _option("data_shard", multiple=True, metavar="SOURCE[:TARGET]", help="The same, with a share for each worker."),
    _option("input_path", metavar="PATH", help="Replaces %input_path% in the commands."),
    _option("python_env", metavar="PATH", help="A conda or virtual environment, or a .tar.gz of one, to run in."),
    _option(
        "requirements",
        metavar="FILE",
        help='Build the environment from this file. Default: the one that the code folder has. "" builds none.',
    ),
    click.option("--with", "packages", multiple=True, metavar="PACKAGE", help="One more package for it. Repeatable."),
    click.option("--extra", "extras", multiple=True, metavar="NAME", help="An extra of the project. Repeatable."),
    _option("python", metavar="X.Y", help="The version of its Python. Default: the project's, or this one's."),
    _option("hf_model", multiple=True, metavar="ID[@REVISION]", help="A Hugging Face model to send along. Repeatable."),
    _option("env_file", multiple=True, metavar="FILE", help="Variables for every task, from a .env file. Repeatable."),
    _option("checkpoint_path", metavar="PATH", help="Where outputs are stored. Default: in the job's folder."),
    _option(
        "save", multiple=True, metavar="PATH", help="A folder of the working directory that is an output. Repeatable."
    ),
    _option("resume", is_flag=True, help="Start with the outputs that the checkpoint path holds."),
    _option("docker_network", metavar="NAME", help="The containers' network. Default: the site's, usually host."),
    _option("docker_client_config", metavar="FILE", help="A Docker config.json with a private registry's login."),
    _option(
        "tf_chief_name",
        type=click.Choice(["chief", "master"], case_sensitive=False),
        help="The chief's type in TF_CONFIG. Java Submarine used master, which TensorFlow 2 refuses.",
    ),
    _option(
        "finish_grace",
        type=click.FloatRange(min=0),
        metavar="SECONDS",
        help="With parameter servers: how long workers may outlast the chief. Default: 30.",
    ),
    _option(
        "retry",
        type=click.IntRange(min=0),
        metavar="N",
        help="Start all tasks again from the outputs, up to N times, if one fails or is lost.",
    ),
    _option(
        "min_workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Run with as few as N workers, and start again from the outputs at each change of size.",
    ),
    _option("running_timeout", type=Duration(), help="Fail the job once it has run this long, such as 12h."),
    _option(
        "stall_timeout", type=Duration(), help="End an attempt that shows no progress for this long. It spends a retry."
    ),
    _option("idle_gpu_timeout", type=Duration(), help="End the job once it has used none of its GPUs for this long."),
    _option("after", multiple=True, metavar="JOB", help="Start once this job has succeeded. Repeatable."),
    _option("key", metavar="TEXT", help="Start nothing if a run of this name and key is live or has succeeded."),
    _option("notify", metavar="URL", help="Post a JSON message there when the job ends or stalls."),
    _option("notify_on", multiple=True, metavar="CASES", help="Only for some of: success,failure,stall."),
    _option("distribute_keytab", is_flag=True, help="Give the job your --keytab, to renew its tokens and log in with."),
    _option("share", is_flag=True, help="Let anyone see the job's page and its TensorBoard."),
    _option("conf", multiple=True, metavar="KEY=VALUE", help="A submarine.* setting for this job. Repeatable."),
    _option("dry_run", is_flag=True, help="Print what would be sent, as JSON, and change nothing."),
)

"""The flags that describe a job in the same way in every command that submits one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click

from ... import CodeSync, Data, InvalidInput
from .options import Decorator, Duration, parse_each, stack


def _option(name: str, **details: Any) -> Decorator:
    """A flag that takes both underscores, as Java's do, and dashes, as Arena's do."""
    return click.option(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), name, **details)


def data_of(flags: Mapping[str, Any]) -> list[Data]:
    whole = parse_each(Data.parse, flags.get("data", ()), "--data")
    return whole + parse_each(partial(Data.parse, sharded=True), flags.get("data_shard", ()), "--data-shard")


def folder_of(flags: Mapping[str, Any]) -> CodeSync | None:
    if flags.get("code") and (flags.get("sync_mode") or flags.get("sync_source")):
        raise InvalidInput('The code comes either from a folder or from --sync-source. For the latter, add --code "".')
    return CodeSync(mode="folder", source=flags["code"]) if flags.get("code") else None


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
    _option("distribute_keytab", is_flag=True, help="Give the job your --keytab, to renew its tokens and log in with."),
    _option("share", is_flag=True, help="Let anyone see the job's page and its TensorBoard."),
    _option("conf", multiple=True, metavar="KEY=VALUE", help="A submarine.* setting for this job. Repeatable."),
    _option("dry_run", is_flag=True, help="Print what would be sent, as JSON, and change nothing."),
)

"""The commands for setting up: `check`, `install-python` and `completion`."""

from collections.abc import Iterator
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from ... import ClusterUnavailable, Finding, SubmarineError
from ..output import plain, print_document, say
from ..shared import options

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("check")
@options.example("submarine check --run -n research")
@click.option("--run", "run_job", is_flag=True, help="Also run a tiny two-task job, and attach to it.")
@options.stack(options.output, options.namespace, options.common)
@click.pass_context
def check(ctx: click.Context, run_job: bool, output: str) -> int:
    """Check that jobs can run from here, and say what to change if not. Exits 1 if a check fails."""
    findings = []
    for finding in _findings(ctx.meta.get("namespace"), run_job):
        findings.append(finding)
        if output == "wide":
            click.echo(f"{finding.level.upper():5} {finding.name + ':':17} {plain(finding.message)}")
    if output != "wide":
        print_document(findings, output)
    return int(any(finding.level == "fail" for finding in findings))


def _findings(queue: str | None, run_job: bool) -> Iterator[Finding]:
    try:
        client = options.client()
    except SubmarineError as fault:
        name = "login" if isinstance(fault, ClusterUnavailable) else "configuration"
        yield Finding(name=name, level="fail", message=str(fault))
    else:
        yield from client.check(queue=queue, run_job=run_job)


@click.command("install-python")
@options.example("submarine install-python")
@click.option(
    "--from",
    "prefix",
    type=click.Path(path_type=Path),
    help="A conda environment to take. Default: a new one from conda-forge.",
)
@options.common
def install_python(prefix: Path | None) -> None:
    """Store a spare Python, so that jobs run in images and on nodes that have none. Needed once."""
    location = options.client().install_python(prefix)
    say("Your jobs will use it wherever they find no Python.")
    click.echo(plain(location))


@click.command("completion")
@options.example('eval "$(submarine completion bash)"')
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and job names."""
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "submarine", "_SUBMARINE_COMPLETE").source())

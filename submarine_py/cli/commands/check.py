"""`submarine check`"""

import dataclasses
from collections.abc import Iterator

import click

from ... import ClusterUnavailable, Finding, SubmarineError
from ..output import plain, print_document
from ..shared import help_text, options


@click.command("check")
@help_text.example("submarine check --run -n research")
@click.option("--run", "run_job", is_flag=True, help="Also run a tiny two-task job, and attach to it.")
@options.stack(options.output, options.namespace, options.common)
@click.pass_context
def command(ctx: click.Context, run_job: bool, output: str) -> int:
    """Check that jobs can run from here, and say what to change if not. Exits 1 if a check fails."""
    findings = []
    for finding in _findings(ctx.meta.get("namespace"), run_job):
        findings.append(finding)
        if output == "wide":
            click.echo(f"{finding.level.upper():5} {finding.name + ':':17} {plain(finding.message)}")
    if output != "wide":
        print_document([dataclasses.asdict(finding) for finding in findings], output)
    return int(any(finding.level == "fail" for finding in findings))


def _findings(queue: str | None, run_job: bool) -> Iterator[Finding]:
    try:
        client = options.client()
    except SubmarineError as fault:
        name = "login" if isinstance(fault, ClusterUnavailable) else "configuration"
        yield Finding(name=name, level="fail", message=str(fault))
    else:
        yield from client.check(queue=queue, run_job=run_job)

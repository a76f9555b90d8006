"""`submarine prune`"""

import click

from ..output import duration, print_document, say, table
from ..shared import help_text, options


@click.command("prune")
@help_text.example("submarine prune --since 30d --dry-run")
@click.option("-s", "--since", required=True, type=options.Duration(), help="How long ago a job must have ended.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-A", "--all-namespaces", is_flag=True, expose_value=False, help="Every queue, as is the default.")
@options.stack(options.output, options.common)
def command(since: float, dry_run: bool, output: str) -> None:
    """Remove old finished jobs, and uploads that no other job uses. Outputs stay."""
    if "namespace" in click.get_current_context().meta:
        raise click.UsageError("prune covers all your jobs, so it takes no -n.")
    pruned = options.client().prune(since, dry_run=dry_run)
    if output != "wide":
        print_document(
            [{"type": p.kind, "name": p.name, "age": f"{int(p.age)}s", "bytes": p.size} for p in pruned], output
        )
    elif pruned:
        click.echo(table(["TYPE", "NAME", "AGE", "BYTES"], [[p.kind, p.name, duration(p.age), p.size] for p in pruned]))
    say("Nothing to prune." if not pruned else f"{'Would remove' if dry_run else 'Removed'} {len(pruned)} items.")

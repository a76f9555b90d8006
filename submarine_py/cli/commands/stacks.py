"""`submarine stacks`, which shows where each of a job's Pythons is."""

from collections.abc import Iterator, Sequence

import click

from ... import StackGroup, Stacks
from ..output import counted, moment, plain, print_document
from ..shared import options

_MOST_NAMES = 8


@click.command("stacks")
@options.example("submarine stacks mnist")
@options.job_argument()
@click.option("--stored", is_flag=True, help="Those stored at a stall or a failure, as is the default after the end.")
@options.stack(options.output, options.filters, options.common)
def stacks(job: str, stored: bool, output: str) -> None:
    """Show the Python stacks of all tasks, with equal ones grouped and the odd one first."""
    client = options.client()
    found = client.stacks(options.selected(client, job), stored=stored)
    if output == "wide":
        click.echo("\n".join(plain(line) for each in found for line in _lines(each)).rstrip())
    else:
        print_document(list(map(_document, found)), output)


def _lines(found: Stacks) -> Iterator[str]:
    if found.cause:
        yield from (f"Stored at {moment(found.time)}. {found.cause}", "")
    if not found.groups:
        yield "No Python is running in its tasks."
    for group in found.groups:
        yield f"{'DIFFERS: ' * group.is_odd}{_names(group.processes)}{group.place and f', at {group.place}'}"
        yield from (f"    {frame}" for frame in group.frames)
        for thread in group.other_threads:
            yield f"  Another thread of {group.processes[0]}:"
            yield from (f"    {frame}" for frame in thread)
        yield from [f"  {group.remark}"] if group.remark else []
        yield ""
    if found.missing_tasks:
        yield f"No answer from {_names(found.missing_tasks)}."


def _names(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {counted(rest, 'other')}" if rest > 0 else "")


def _document(found: Stacks) -> dict[str, object]:
    return {
        "timestamp": int(found.time),
        "cause": found.cause,
        "groups": list(map(_group, found.groups)),
        "missingTasks": found.missing_tasks,
    }


def _group(group: StackGroup) -> dict[str, object]:
    return {
        "processes": group.processes,
        "differs": group.is_odd,
        "place": group.place,
        "frames": group.frames,
        "otherThreads": group.other_threads,
        "remark": group.remark,
    }

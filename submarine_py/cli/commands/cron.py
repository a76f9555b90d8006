"""`submarine cron`, and its commands for schedules that exist"""

import click

from ... import FRAMEWORKS, JobNotFound
from ..arena.syntax import ArenaGroup
from ..output import cron_view as view
from ..output import print_document, say
from ..shared import help_text, options, reporting
from .cron_create import command_for, sweep_command


@click.group("cron", cls=ArenaGroup, commands=[*map(command_for, FRAMEWORKS.values()), sweep_command()])
@help_text.example(
    'submarine cron pytorchjob --name nightly --schedule "0 22 * * *" --localization train.py "python3 train.py"'
)
def command() -> None:
    """Run training jobs on a schedule."""


@command.command("list")
@help_text.example("submarine cron list -o json")
@options.stack(options.output, options.all_queues, options.namespace, options.common)
def list_schedules(output: str, all_queues: bool) -> None:
    """List your schedules, with their next runs."""
    schedules = [each for each in options.client().cron.list() if all_queues or options.is_chosen_queue(each.queue)]
    if output == "wide":
        click.echo(view.listing(schedules, all_queues))
    else:
        print_document([view.summary(each) for each in schedules], output)


@command.command()
@help_text.example("submarine cron get nightly")
@options.stack(click.argument("name"), options.output, options.namespace, options.common)
def get(name: str, output: str) -> None:
    """Show a schedule, its next run and its history."""
    schedule = options.client().cron.status(_selected(name))
    if output == "wide":
        click.echo(view.details(schedule))
    else:
        print_document(view.document(schedule), output)


@command.command()
@help_text.example("submarine cron suspend nightly")
@options.stack(click.argument("name"), options.namespace, options.common)
def suspend(name: str) -> None:
    """Start no more runs. Those that have started go on."""
    options.client().cron.suspend(_selected(name))
    click.echo(f"cron {name} suspend success")


@command.command()
@help_text.example("submarine cron resume nightly")
@options.stack(click.argument("name"), options.namespace, options.common)
def resume(name: str) -> None:
    """Start runs again, with one for all that were missed. Also starts your scheduler, if none runs."""
    options.client().cron.resume(_selected(name))
    click.echo(f"cron {name} resume success")


@command.command()
@help_text.example("submarine cron delete nightly")
@options.stack(click.argument("names", metavar="NAME...", nargs=-1, required=True), options.namespace, options.common)
def delete(names: tuple[str, ...]) -> int:
    """Remove schedules, stop their runs, and remove those runs' records. Outputs stay."""

    def act(name: str) -> str:
        options.client().cron.delete(_selected(name))
        return f"cron {name} delete success"

    return reporting.for_each(names, act)


@command.command()
@help_text.example("submarine cron tick --loglevel warn")
@options.common
def tick() -> None:
    """Start the runs that are due, and print their names. For a crontab, where no scheduler can be hosted."""
    for name in options.client().cron.tick():
        click.echo(name)


@command.command()
@help_text.example("submarine cron serve")
@options.common
def serve() -> None:
    """Start runs as they fall due, in the foreground, until interrupted."""
    client = options.client()
    say(f"Ticking your schedules on {client.location}. Ctrl-C stops this, and leaves the runs going.")
    client.cron.serve()


def _selected(name: str) -> str:
    """The name, if the schedule is in the queue that -n names."""
    if "namespace" in click.get_current_context().meta:
        queue = options.client().cron.status(name).queue
        if not options.is_chosen_queue(queue):
            raise JobNotFound(f"The schedule {name} is in the queue {queue or 'default'}. Check -n.")
    return name

"""`submarine cron`, with the commands that make schedules and those that manage them."""

import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import click

from ... import (
    FRAMEWORKS,
    Client,
    ConcurrencyPolicy,
    Framework,
    Job,
    JobNotFound,
    Schedule,
    ScheduleStatus,
    SubmarineError,
)
from ..arena.flags import ArenaCommand, ArenaGroup, client_and_job, job_flags
from ..flags import run
from ..flags.project import ProjectCommand
from ..output import cron_view as view
from ..output import print_document, progress_bars, say
from ..shared import options, reporting

_FIRST_RUN_MARGIN_SECONDS = 1800


def _deadline(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = datetime.min
    if not 1970 < moment.year < 9999:
        raise ValueError(f"{text!r} is not a time. Write it like 2027-06-30T18:00:00Z, or with +02:00 for the Z.")
    return moment


_SCHEDULE_FLAGS = [
    click.option("--schedule", metavar="CRON", help='Such as "0 22 * * *", "0 0 22 * * ?" or @daily.'),
    click.option("--timezone", metavar="ZONE", help="The schedule's, such as Europe/Berlin. Default: UTC."),
    click.option(
        "--concurrency-policy",
        type=click.Choice([policy.value for policy in ConcurrencyPolicy], case_sensitive=False),
        default="Allow",
        metavar="Allow|Forbid|Replace",
        help="If the last run is still going: run beside it (the default), wait for its end, or stop it.",
    ),
    click.option("--deadline", type=_deadline, metavar="TIME", help="Start no run after it: 2027-06-30T18:00:00Z."),
    click.option("--history-limit", type=int, default=10, metavar="N", help="Finished runs to keep. Default: 10."),
    click.option("--suspend", is_flag=True, help="Start no run until `cron resume`."),
]


def _framework_command(framework: Framework) -> click.Command:
    kind = framework.aliases[0]
    summary, flags = f"Run {framework.title} job on a schedule.", job_flags(framework)
    return _create_command(
        f"{kind}job", summary, framework.example, flags, lambda ctx, given: client_and_job(ctx, kind, given)
    )


def _project_commands() -> Iterator[click.Command]:
    create, summary = (
        partial(_create_command, cls=ProjectCommand),
        "Run a command on a schedule, in this folder as it is.",
    )
    yield create(
        "run",
        summary,
        run.RUN_EXAMPLE,
        run.run_flags,
        run.client_and_run,
        hidden_flags=["detach"],
        passed_over=["after", "key"],
    )
    summary = "Run a sweep on a schedule. A file of trials is read now, once."
    yield create("sweep", summary, run.SWEEP_EXAMPLE, run.sweep_flags, run.client_and_sweep, **run.SWEEP)
    summary = "Run a command for each of a source's files, on a schedule."
    yield create("map", summary, run.MAP_EXAMPLE, run.map_flags, run.client_and_map, **run.MAP)


def _create_command(
    name: str,
    summary: str,
    example: str,
    own_flags: options.Decorator,
    to_job: Callable[[click.Context, dict[str, Any]], tuple[Client, Job]],
    cls: type[click.Command] = ArenaCommand,
    **details: Any,
) -> click.Command:
    usage = f'submarine cron {name} --name nightly --schedule "0 22 * * *" {example}'

    @click.command(name, cls=cls, help=options.with_example(summary, usage), **details)
    @options.stack(*_SCHEDULE_FLAGS, own_flags)
    @click.pass_context
    def create(ctx: click.Context, /, **flags: Any) -> int:
        if flags["wait"] and flags["suspend"]:
            ctx.fail("--wait waits for the first run, which --suspend holds back. Keep one.")
        client, job = to_job(ctx, flags | {"after": flags["after"][1:]})
        schedule = Schedule(
            job=job,
            expression=flags["schedule"] or "",
            after=next(iter(flags["after"]), None),
            timezone=flags["timezone"],
            concurrency_policy=ConcurrencyPolicy(flags["concurrency_policy"]),
            deadline=flags["deadline"],
            history_limit=flags["history_limit"],
            suspended=flags["suspend"],
        )
        if flags["dry_run"]:
            print_document(client.cron.dry_run(schedule), "json")
            return 0
        advice = f"Interrupted. To see whether the schedule was stored: submarine cron get {job.name}"
        with reporting.if_interrupted(advice), progress_bars() as on_progress:
            created = client.cron.create(schedule, on_progress=on_progress)
        click.echo(f"Scheduled {job.name} on {client.location}{', suspended' if created.suspended else ''}")
        if created.after:
            click.echo(f"It runs after each successful run of {created.after}.")
        if created.next_runs:
            click.echo(f"Next runs ({created.timezone}):")
            click.echo("\n".join(f"  {view.in_zone(created, slot)}" for slot in created.next_runs))
        return reporting.wait_and_report(client, _first_run(client, created)) if flags["wait"] else 0

    for option in create.params:
        if isinstance(option, click.Option) and option.name in ("after", "key"):
            option.help, option.metavar = "In place of --schedule: run after each success of this one.", "SCHEDULE"
            option.hidden = option.name == "key"
    return create


def _first_run(client: Client, schedule: ScheduleStatus) -> str:
    due = schedule.next_runs[0] if schedule.next_runs else 0
    time.sleep(max(0, due - time.time()))
    while schedule.after or time.time() < due + _FIRST_RUN_MARGIN_SECONDS:
        for first in client.cron.status(schedule.name).history[:1]:
            with contextlib.suppress(LookupError):
                return client.status(first.name).name
            if first.state.ended:
                raise SubmarineError(f"{first.name}: {first.message}")
        time.sleep(2)
    raise SubmarineError(f"No run of {schedule.name} has started. See `submarine cron get {schedule.name}`.")


@click.group("cron", cls=ArenaGroup, commands=[*_project_commands(), *map(_framework_command, FRAMEWORKS.values())])
@options.example('submarine cron run --name nightly --schedule "0 22 * * *" -- python train.py')
def command() -> None:
    """Run training jobs on a schedule."""


@command.command("list")
@options.example("submarine cron list -o json")
@options.stack(options.output, options.all_queues, options.namespace, options.common)
def list_schedules(output: str, all_queues: bool) -> None:
    """List your schedules, with their next runs and last results."""
    schedules = [each for each in options.client().cron.list() if all_queues or options.is_chosen_queue(each.queue)]
    if output == "wide":
        click.echo(view.listing(schedules, all_queues))
    else:
        print_document([view.summary(each) for each in schedules], output)


@command.command()
@options.example("submarine cron get nightly")
@options.stack(click.argument("name"), options.output, options.namespace, options.common)
def get(name: str, output: str) -> None:
    """Show a schedule, its next run and its history."""
    schedule = options.client().cron.status(_selected(name))
    if output == "wide":
        click.echo(view.details(schedule))
    else:
        print_document(view.document(schedule), output)


@command.command()
@options.example("submarine cron suspend nightly")
@options.stack(click.argument("name"), options.namespace, options.common)
def suspend(name: str) -> None:
    """Start no more runs. Those that have started go on."""
    options.client().cron.suspend(_selected(name))
    click.echo(f"cron {name} suspend success")


@command.command()
@options.example("submarine cron resume nightly")
@options.stack(click.argument("name"), options.namespace, options.common)
def resume(name: str) -> None:
    """Start runs again, with one for all that were missed. Also starts your scheduler, if none runs."""
    options.client().cron.resume(_selected(name))
    click.echo(f"cron {name} resume success")


@command.command()
@options.example("submarine cron delete nightly")
@options.stack(click.argument("names", metavar="NAME...", nargs=-1, required=True), options.namespace, options.common)
def delete(names: tuple[str, ...]) -> int:
    """Remove schedules, stop their runs, and remove those runs' records. Outputs stay."""

    def act(name: str) -> str:
        options.client().cron.delete(_selected(name))
        return f"cron {name} delete success"

    return reporting.for_each(names, act)


@command.command()
@options.example("submarine cron tick --loglevel warn")
@options.common
def tick() -> None:
    """Start the runs that are due, and print their names. For a crontab, where no scheduler can be hosted."""
    for name in options.client().cron.tick():
        click.echo(name)


@command.command()
@options.example("submarine cron serve")
@options.common
def serve() -> None:
    """Start runs as they fall due, in the foreground, until interrupted."""
    client = options.client()
    say(f"Ticking your schedules on {client.location}. Ctrl-C stops this, and leaves the runs going.")
    client.cron.serve()


def _selected(name: str) -> str:
    """Returns the name, and raises if the schedule is not in the queue that -n names."""
    if "namespace" in click.get_current_context().meta:
        queue = options.client().cron.status(name).queue
        if not options.is_chosen_queue(queue):
            raise JobNotFound(f"The schedule {name} is in the queue {queue or 'default'}. Check -n.")
    return name

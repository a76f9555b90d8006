"""The subcommands of `submarine cron` that make a schedule, one for each framework and one for sweeps"""

import contextlib
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from ... import Client, ConcurrencyPolicy, Framework, Job, Schedule, ScheduleStatus, SubmarineError
from ..arena.flags import client_and_job, job_flags
from ..arena.syntax import ArenaCommand
from ..flags import sweep
from ..output import print_document, progress_bars
from ..output.cron_view import in_zone
from ..shared import help_text, options, reporting
from ..shared.waiting import wait_and_report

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
    click.option("--schedule", required=True, metavar="CRON", help='Such as "0 22 * * *", "0 0 22 * * ?" or @daily.'),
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


def command_for(framework: Framework) -> click.Command:
    kind = framework.aliases[0]
    summary, flags = f"Run {framework.title} job on a schedule.", job_flags(framework)
    return _command(
        f"{kind}job", summary, framework.example, flags, lambda ctx, given: client_and_job(ctx, kind, given)
    )


def sweep_command() -> click.Command:
    summary = "Run a sweep on a schedule. A file of trials is read now, once."
    return sweep.with_sweeps_help(_command("sweep", summary, sweep.EXAMPLE, sweep.sweep_flags, sweep.client_and_sweep))


def _command(
    name: str,
    summary: str,
    example: str,
    own_flags: options.Decorator,
    to_job: Callable[[click.Context, dict[str, Any]], tuple[Client, Job]],
) -> click.Command:
    usage = f'submarine cron {name} --name nightly --schedule "0 22 * * *" {example}'

    @click.command(name, cls=ArenaCommand, help=help_text.with_example(summary, usage))
    @options.stack(*_SCHEDULE_FLAGS, own_flags)
    @click.pass_context
    def create(ctx: click.Context, /, **flags: Any) -> int:
        if flags["wait"] and flags["suspend"]:
            ctx.fail("--wait waits for the first run, which --suspend holds back. Keep one.")
        client, job = to_job(ctx, flags)
        schedule = Schedule(
            job=job,
            expression=flags["schedule"],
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
        click.echo(f"Scheduled {job.name} on {client.location}" + ", suspended" * created.suspended)
        if created.next_runs:
            click.echo(f"Next runs ({created.timezone}):")
            click.echo("\n".join(f"  {in_zone(created, slot)}" for slot in created.next_runs))
        return wait_and_report(client, _first_run(client, created)) if flags["wait"] else 0

    return create


def _first_run(client: Client, schedule: ScheduleStatus) -> str:
    due = schedule.next_runs[0] if schedule.next_runs else 0
    time.sleep(max(0, due - time.time()))
    while time.time() < due + _FIRST_RUN_MARGIN_SECONDS:
        for run in client.cron.status(schedule.name).history[:1]:
            with contextlib.suppress(LookupError):
                return client.status(run.name).name
            if run.state.ended:
                raise SubmarineError(f"{run.name}: {run.message}")
        time.sleep(2)
    raise SubmarineError(f"No run of {schedule.name} has started. See `submarine cron get {schedule.name}`.")

"""Shows a schedule with Arena's fields, and with its next run."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from ... import FRAMEWORKS, ScheduleStatus
from .tables import Columns, block, table, table_of


def _kind(schedule: ScheduleStatus) -> str:
    return FRAMEWORKS[schedule.framework].kind if schedule.framework in FRAMEWORKS else schedule.framework


def in_zone(schedule: ScheduleStatus, moment: float | None) -> str:
    """The time in RFC 3339 form, in the schedule's own time zone."""
    if moment is None:
        return ""
    return datetime.fromtimestamp(int(moment), ZoneInfo(schedule.timezone)).isoformat().replace("+00:00", "Z")


def listing(schedules: list[ScheduleStatus], with_queue: bool) -> str:
    columns: Columns[ScheduleStatus] = {
        "NAMESPACE": lambda each: each.queue or "default",
        "NAME": lambda each: each.name,
        "TYPE": _kind,
        "SCHEDULE": lambda each: each.expression or f"after {each.after}",
        "SUSPEND": lambda each: str(each.suspended).lower(),
        "DEADLINE": lambda each: in_zone(each, each.deadline) or None,
        "CONCURRENCYPOLICY": lambda each: each.concurrency_policy,
        "TIMEZONE": lambda each: each.timezone,
        "NEXT": lambda each: _next_run(each) or None,
        "LAST": lambda each: each.last_run and each.last_run.state.capitalize(),
    }
    if not with_queue:
        del columns["NAMESPACE"]
    return table_of(schedules, columns)


def details(schedule: ScheduleStatus) -> str:
    fields = {key[0].upper() + key[1:]: value for key, value in summary(schedule).items() if key != "uuid"}
    rows = [
        [run["name"], run["status"], fields["Type"], run["createTime"], run["finishTime"] or None, run["message"]]
        for run in _history(schedule)
    ]
    history = table(["NAME", "STATUS", "TYPE", "CREATETIME", "FINISHTIME", "MESSAGE"], rows, nested=True)
    return f"{block(fields | {'Suspend': str(schedule.suspended).lower()})}\n\nHistory:\n{history}"


def document(schedule: ScheduleStatus) -> dict[str, Any]:
    fields, history = summary(schedule), _history(schedule)
    # Kubernetes' API group has no counterpart here.
    arenas_fields = {"namespace": fields["namespace"], "group": "", "kind": fields["type"]}
    return fields | {"history": history, "cronHistory": [run | arenas_fields for run in history] or None}


def summary(schedule: ScheduleStatus) -> dict[str, Any]:
    return {
        "name": schedule.name,
        "namespace": schedule.queue or "default",
        "type": _kind(schedule),
        "schedule": schedule.expression,
        "suspend": schedule.suspended,
        "concurrencyPolicy": schedule.concurrency_policy,
        "creationTimestamp": in_zone(schedule, schedule.created),
        "lastScheduleTime": in_zone(schedule, schedule.last_due),
        "deadline": in_zone(schedule, schedule.deadline),
        "timeZone": schedule.timezone,
        "historyLimit": schedule.history_limit,
        "nextScheduleTime": _next_run(schedule),
        "lastTickTime": in_zone(schedule, schedule.last_tick),
        "after": schedule.after or "",
        "lastResult": schedule.last_run.state.capitalize() if schedule.last_run else "",
        "uuid": schedule.id,
    }


def _history(schedule: ScheduleStatus) -> list[dict[str, str]]:
    return [
        {
            "name": run.name,
            "status": run.state.capitalize(),
            "scheduleTime": in_zone(schedule, run.due),
            "createTime": in_zone(schedule, run.created),
            "finishTime": in_zone(schedule, run.ended),
            "message": run.message,
        }
        for run in schedule.history
    ]


def _next_run(schedule: ScheduleStatus) -> str:
    return in_zone(schedule, schedule.next_runs[0]) if schedule.next_runs and not schedule.suspended else ""

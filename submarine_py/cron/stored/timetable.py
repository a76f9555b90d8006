"""When a schedule is due: the grammar of its expression, and its slots in Unix seconds."""

import bisect
import contextlib
import re
import zoneinfo
from collections.abc import Iterator
from datetime import datetime

from cronsim import CronSim, CronSimError

from ...errors import InvalidInput
from ...job import parse_duration

_NAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_EXAMPLE = 'Write MINUTE HOUR DAY MONTH WEEKDAY, such as "0 22 * * MON-FRI"; a sixth field, first, is the second.'
# Run names have ten digits for the time.
_END_OF_TIME = 10**10


class Timetable:
    def __init__(self, expression: str, zone: str | None, created: float) -> None:
        self._created = int(created)
        fields = expression.split()
        prefix = re.fullmatch(r"(?:CRON_)?TZ=(.*)", fields[0], re.IGNORECASE) if fields else None
        zones = {_find_zone(name) for name in (zone, prefix and prefix[1]) if name is not None}
        if len(zones) > 1:
            raise InvalidInput(f"The schedule names the time zone {fields[0]}, and --timezone another. Keep one.")
        self.zone = zones.pop() if zones else zoneinfo.ZoneInfo("UTC")
        self._interval, self._minutes = 0, ""
        if not expression:
            return  # The schedule follows another, and so has no slots of its own.
        text = " ".join(fields[1:] if prefix else fields).lower()
        if text.startswith("@every"):
            self._interval = _interval(text.removeprefix("@every").replace(" ", ""))
            return
        if text.startswith("@") and text not in _NAMES:
            raise InvalidInput(f"Unknown schedule {text!r}. Use one of: {', '.join(_NAMES)}, or @every 1h30m.")
        try:
            self._seconds, self._minutes = _split(_NAMES.get(text, text))
        except (CronSimError, ValueError, TypeError) as error:
            cause = str(error).lower() if isinstance(error, CronSimError) else "bad field"
            raise InvalidInput(f"{expression!r} is not a schedule that can fire: {cause}. {_EXAMPLE}") from None

    def slots_after(self, moment: float) -> Iterator[int]:
        last = int(moment)
        if self._interval:
            first = last + self._interval - (last - self._created) % self._interval
            yield from range(first, _END_OF_TIME, self._interval)
            return
        if not self._minutes:
            return
        # With 6 fields, cronsim skips or repeats a daily job when the clocks change. So the seconds are added here.
        for minute in CronSim(self._minutes, datetime.fromtimestamp(last - 60, self.zone)):
            for slot in (int(minute.timestamp()) + second for second in self._seconds):
                if slot >= _END_OF_TIME:
                    return
                # From inside a repeated hour, cronsim can name a past time.
                if slot > last:
                    yield (last := slot)

    def next_slot(self, moment: float) -> int | None:
        return next(self.slots_after(moment), None)

    def latest_slot(self, after: float, until: float) -> int | None:
        """Returns the last slot between the two times. It stands for all that were missed."""
        first = self.next_slot(after)
        if not first or first > until:
            return None
        # A year of downtime can hold millions of slots.
        moments = range(first, int(until) + 1)
        return moments[bisect.bisect_right(moments, until, key=lambda moment: self.next_slot(moment) or _END_OF_TIME)]


def _split(text: str) -> tuple[list[int], str]:
    """Returns the seconds, and the other five fields in the form that cronsim needs."""
    fields = text.replace("?", "*").split()
    if len(fields) not in (5, 6):
        raise CronSimError("it has 1 field" if len(fields) == 1 else f"it has {len(fields)} fields")
    second, minute, hour, day, month, weekday = ["0", *fields][-6:]
    # Under Arena, a day field with a step is a restriction, and then either day field may match.
    day, weekday = (re.sub(r"^\*/(?!1$)", f"{span}/", field) for field, span in ((day, "1-31"), (weekday, "0-6")))
    five = " ".join([minute, hour, day, month, weekday])
    return sorted(CronSim(f"{second} {five}", datetime.now()).seconds), five


def _interval(text: str) -> int:
    valid = re.fullmatch(r"([0-9]{1,6}[smhd])+", text)
    seconds = int(parse_duration(text)) if valid else 0
    if not seconds:
        raise InvalidInput("@every needs a duration above 0 in whole units, such as @every 1h30m.")
    return seconds


def _find_zone(name: str) -> zoneinfo.ZoneInfo:
    wanted = name.strip().replace(" ", "_")
    # `localtime` is a file too, but means another zone on the scheduler's node.
    if re.fullmatch(r"[A-Z][\w+-]*(/[\w+-]+)*", wanted, re.ASCII):
        with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            return zoneinfo.ZoneInfo(wanted)
    known = {key.lower(): key for key in zoneinfo.available_timezones() - {"localtime"}}
    if wanted.lower() in known:
        return zoneinfo.ZoneInfo(known[wanted.lower()])
    near = next((key for lower, key in sorted(known.items()) if lower.endswith(f"/{wanted.lower()}")), "Europe/Berlin")
    raise InvalidInput(f"Unknown time zone {name!r}. Use a name from the tz database, such as {near}.")

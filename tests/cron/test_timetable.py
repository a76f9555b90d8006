import contextlib
import itertools
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py import InvalidInput
from submarine_py.cron.stored.timetable import Timetable

FRIDAY_NOON = datetime.fromisoformat("2026-01-02T12:00Z").timestamp()


def slots(expression, count, start=FRIDAY_NOON, zone=None):
    timetable = Timetable(expression, zone, start)
    first = itertools.islice(timetable.slots_after(start), count)
    return [datetime.fromtimestamp(slot, timetable.zone).isoformat()[5:] for slot in first]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 22 * * *", "01-02T22:00:00 01-03T22:00:00"),
        ("0 0 22 * * ?", "01-02T22:00:00 01-03T22:00:00"),
        ("\t0  22\u00a0* * mon-Fri \r\n", "01-02T22:00:00 01-05T22:00:00"),
        ("*/40 * * * * *", "01-02T12:00:40 01-02T12:01:00"),
        ("@Weekly", "01-04T00:00:00 01-11T00:00:00"),
        ("@every 1h 30m", "01-02T13:30:00 01-02T15:00:00"),
        ("0 0 13 * 1", "01-05T00:00:00 01-12T00:00:00 01-13T00:00:00"),
        ("0 0 */10 * 1", "01-05T00:00:00 01-11T00:00:00"),
        ("0 0 */10 * *", "01-11T00:00:00 01-21T00:00:00"),
        ("0 0 L * *", "01-31T00:00:00 02-28T00:00:00"),
        ("CRON_TZ=asia/tokyo 0 9 * * *", "01-03T09:00:00"),
    ],
)
def test_the_grammar(expression, expected):
    assert [slot[:14] for slot in slots(expression, len(expected.split()))] == expected.split()


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 30 2 * * ?"])
def test_a_daily_job_runs_once_on_both_days_when_the_clocks_change(expression):
    def after(moment, count):
        return slots(expression, count, datetime.fromisoformat(moment).timestamp(), "Europe/Berlin")

    assert after("2026-03-28T12:00Z", 2) == ["03-29T03:00:00+02:00", "03-30T02:30:00+02:00"]
    assert after("2026-10-24T12:00Z", 2) == ["10-25T02:30:00+02:00", "10-26T02:30:00+01:00"]
    assert after("2026-10-25T02:10+01:00", 1) == ["10-26T02:30:00+01:00"]


@pytest.mark.parametrize(
    ("expression", "zone", "words"),
    [
        ("* *", None, "2 fields"),
        ("0 0 0 * * ? 2026", None, "7 fields"),
        ("61 * * * *", None, "bad minute"),
        ("0 0 30 2 *", None, "bad day-of-month"),
        ("@reboot", None, "@hourly"),
        ("@every 0s", None, "above 0"),
        ("@daily", "Berlin", "such as Europe/Berlin"),
        ("@daily", "../etc/passwd", "Unknown time zone"),
        ("@daily", "localtime", "Unknown time zone"),
        ("TZ=UTC @daily", "Asia/Tokyo", "Keep one"),
    ],
)
def test_refusals(expression, zone, words):
    with pytest.raises(InvalidInput, match=words):
        Timetable(expression, zone, 0)


FIELD = st.sampled_from(
    ["*", "?", "1", "0", "5-7", "*/7", "1,2", "L", "2#1", "1#1/2", "5L,3", "jan", "-", "²", "9" * 5000]
)


@given(st.lists(FIELD, min_size=5, max_size=6).map(" ".join) | st.text(), st.integers(0, 4 * 86400))
def test_the_latest_slot_is_the_last_of_those_missed(expression, downtime):
    with contextlib.suppress(InvalidInput):
        timetable, now = Timetable(expression, "America/New_York", 0), FRIDAY_NOON + downtime
        latest = timetable.latest_slot(FRIDAY_NOON, now)
        assert (timetable.next_slot(latest or FRIDAY_NOON) or now + 1) > now
        assert latest is None or (FRIDAY_NOON < latest <= now and timetable.next_slot(latest - 1) == latest)

"""A sweep's trials as a table, as CSV and as documents."""

import csv
import io
import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ... import InvalidInput, Trial
from .tables import duration, table

_MOST_METRICS = 6
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def seconds(trial: Trial) -> float | None:
    return max(0.0, (trial.ended or time.time()) - trial.started) if trial.started else None


def sort(trials: Sequence[Trial], key: str) -> list[Trial]:
    """Sorts by a column, highest first if the key starts with -. Failed trials and missing values come last."""
    name, metrics = key.removeprefix("-"), _metric_names(trials)
    wanted = [each for each in metrics if name.lower() in (each.lower(), f"metrics.{each.lower()}")]
    columns = _columns(trials, wanted or metrics[:_MOST_METRICS])
    column = next((values for title, values in columns if title == name), None)
    column = column or next((values for title, values in columns if title.lower() == name.lower()), None)
    if not column:
        raise InvalidInput(f"No trial has {name} to sort by. They have: {', '.join(title for title, _ in columns)}.")
    pairs = [(_comparable(value), trial) for value, trial in zip(column, trials, strict=True)]
    known = sorted(((value, trial) for value, trial in pairs if value), key=lambda pair: pair[0], reverse=key != name)
    # The numbers that an unfinished trial left must not pass for the best.
    known.sort(key=lambda pair: bool(wanted) and pair[1].state in ("FAILED", "KILLED", "STOPPED"))
    return [trial for _, trial in known] + [trial for value, trial in pairs if not value]


def _comparable(value: object) -> tuple[float, str] | None:
    if isinstance(value, str):
        return (float(value), "") if _NUMBER.fullmatch(value) else (math.inf, value)
    return (value, "") if isinstance(value, int | float) and not math.isnan(value) else None


def _metric_names(trials: Sequence[Trial]) -> list[str]:
    """The names of the trials' numbers, those that most trials have first."""
    return [name for name, _ in Counter(name for trial in trials for name in trial.metrics).most_common()]


def _columns(trials: Sequence[Trial], metrics: Sequence[str]) -> list[tuple[str, list[Any]]]:
    """Each column's title and cells. A parameter or metric whose name is taken gets its kind as a prefix."""
    columns: dict[str, list[Any]] = {
        "trial": [t.number for t in trials],
        "state": [t.state for t in trials],
        "time": list(map(seconds, trials)),
        "attempts": [t.attempts for t in trials],
    }
    for kind, names in (("parameters", trials[0].parameters if trials else ()), ("metrics", metrics)):
        for name in names:
            title = f"{kind}.{name}" if name in columns or name == "message" else name
            columns[title] = [getattr(trial, kind).get(name) for trial in trials]
    return [*columns.items(), ("message", list(map(_remark, trials)))]


def _remark(trial: Trial) -> str:
    return " ".join(filter(None, [trial.message, trial.metrics_error and f"Bad metrics.json: {trial.metrics_error}."]))


def as_table(trials: Sequence[Trial], sorted_by: str = "") -> str:
    names = _metric_names(trials)
    shown = names if len(names) <= _MOST_METRICS else sorted(names, key=lambda name: name.lower() != sorted_by.lower())
    columns = dict(_columns(trials, shown[:_MOST_METRICS]))
    columns["time"] = [None if value is None else duration(value) for value in columns["time"]]
    for title, says_nothing in (("attempts", max(columns["attempts"]) <= 1), ("message", not any(columns["message"]))):
        if says_nothing:
            del columns[title]
    header = [
        title.upper() if title in ("trial", "state", "time", "attempts", "message") else title for title in columns
    ]
    rows = zip(*columns.values(), strict=True)
    text = table(header, [[f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row] for row in rows])
    left_out = len(names) - _MOST_METRICS
    return f"{text}\n{left_out} more metrics are in -o json and -o csv." if left_out > 0 else text


def as_csv(trials: Sequence[Trial]) -> str:
    columns, text = dict(_columns(trials, _metric_names(trials))), io.StringIO()
    columns["time"] = [None if value is None else round(value, 3) for value in columns["time"]]
    csv.writer(text).writerows(map(_without_formula, row) for row in (columns, *zip(*columns.values(), strict=True)))
    return text.getvalue()


def _without_formula(cell: object) -> object:
    """Puts a quote before a cell that starts like a formula, which a spreadsheet would run."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def document(trial: Trial) -> dict[str, Any]:
    return {
        "trial": trial.number,
        "state": trial.state,
        "rank": trial.rank,
        "parameters": trial.parameters,
        # JSON has no NaN and no infinity.
        "metrics": {name: value if math.isfinite(value) else None for name, value in trial.metrics.items()},
        "metricsError": trial.metrics_error,
        "reason": trial.reason,
        "message": trial.message,
        "exitCode": trial.exit_code,
        "attempts": trial.attempts,
        "seconds": seconds(trial),
        "startTimestamp": int(trial.started or 0),
        "endTimestamp": int(trial.ended or 0),
        "instance": trial.task,
        "node": trial.node,
        "folder": trial.folder,
    }

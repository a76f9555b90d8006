"""The history of runs as a table, with each run's numbers and cost."""

import math
from collections.abc import Callable, Sequence

from ... import InvalidInput, JobStatus, State
from . import job_view
from .tables import Columns, duration, moment, number, table_of

_MOST_METRICS = 6
_SORT_KEYS: dict[str, Callable[[JobStatus], float | str | None]] = {
    "name": lambda run: run.name,
    "created": lambda run: run.created,
    "duration": job_view.job_duration,
    "vcore-hours": lambda run: run.vcore_hours,
    "gib-hours": lambda run: run.gib_hours,
    "gpu-hours": lambda run: run.gpu_hours,
}


def sort(runs: Sequence[JobStatus], key: str) -> list[JobStatus]:
    """Sorts by a metric or a column, highest first if the key starts with -. Runs that lack it come last."""
    name, metrics = key.removeprefix("-"), _metric_names(runs)
    metric = name if name in metrics else next((each for each in metrics if each.lower() == name.lower()), None)
    column = _SORT_KEYS.get(name.lower().replace("_", "-"))
    if runs and not metric and not column:
        raise InvalidInput(f"No run has {name} to sort by. They have: {', '.join([*_SORT_KEYS, *metrics])}.")
    pairs = [(run.metrics.get(metric) if metric else column and column(run), run) for run in runs]
    known = [(value, run) for value, run in pairs if _is_known(value)]
    known.sort(key=lambda pair: pair[0], reverse=key != name)  # type: ignore[arg-type, return-value]
    # The numbers that a failed run left must not pass for the best.
    known.sort(key=lambda pair: bool(metric) and pair[1].state in (State.FAILED, State.KILLED))
    return [run for _, run in known] + [run for value, run in pairs if not _is_known(value)]


def _is_known(value: object) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _metric_names(runs: Sequence[JobStatus]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.metrics))


def as_table(runs: Sequence[JobStatus], sort_key: str) -> str:
    columns: Columns[JobStatus] = {
        "NAME": lambda run: run.name,
        "RUN": lambda run: run.run_id or None,
        "STATUS": lambda run: run.state,
        "CREATED": lambda run: moment(run.created) or None,
        "DURATION": lambda run: duration(job_view.job_duration(run)) if run.created else None,
        "COMMIT": lambda run: run.commit and run.commit[:10] + "".join(run.commit.partition("-")[1:]),
        "VCORE_HOURS": lambda run: job_view.hours(run, run.vcore_hours),
        "GIB_HOURS": lambda run: job_view.hours(run, run.gib_hours),
        "GPU_HOURS": lambda run: job_view.hours(run, run.gpu_hours),
    }
    names = sorted(_metric_names(runs), key=lambda name: name.lower() != sort_key.removeprefix("-").lower())
    for name in [name for name in names if name != "total_steps"][:_MOST_METRICS]:
        columns[f"metrics.{name}" if name in columns else name] = _cell_of(name)
    if any(not run.created for run in runs):
        columns["NOTE"] = lambda run: "" if run.created else run.message
    return table_of(runs, columns)


def _cell_of(metric: str) -> Callable[[JobStatus], object]:
    return lambda run: number(run.metrics[metric]) if metric in run.metrics else None

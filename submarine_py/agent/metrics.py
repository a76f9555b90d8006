"""Reads the numbers that a command writes to metrics.json, or line by line to metrics.jsonl."""

import asyncio
import contextlib
import json
import math
import os
from typing import Callable, Dict, Iterator, List, Optional, Tuple

from ..common.files import Json
from ..common.protocol.activity import HISTORY_FILE, METRICS_FILE

Numbers = Dict[str, float]
# Metrics are limited, since the master and every client hold those of thousands of trials.
_MOST_BYTES, _LONGEST_LINE = 1024 * 1024, 64 * 1024
_MOST_NUMBERS = 100
_LONGEST_NAME = 100
_POLL_SECONDS, _SCORE_SECONDS = 2, 0.1
_STEP_GROWTH = 1.02
# How many lines of the history are sent for the curves: at first, and of those that it has gained.
_FIRST_POINTS, _LATER_POINTS = 200, 10


class MetricsFiles:
    """The files of one start of a command. Make it before that start."""

    def __init__(self, output_folder: str, working_folder: str) -> None:
        names = (METRICS_FILE, HISTORY_FILE)
        self._outputs = [os.path.join(output_folder, name) for name in names]
        # A file that came with the code is from a run at home.
        self._sent = {path: _version(path) for path in (os.path.join(working_folder, name) for name in names)}
        self._offset = 0

    def read(self) -> Tuple[Optional[Numbers], str]:
        """Returns the latest numbers, and what is wrong with metrics.json, if anything."""
        numbers: Optional[Numbers] = None
        fault = ""
        for _, path in self._present():
            found, error = (_last_line(path), "") if path.endswith(HISTORY_FILE) else _read_file(path)
            numbers = numbers if found is None else dict([*(numbers or {}).items(), *found.items()][-_MOST_NUMBERS:])
            fault = fault or error
        return numbers, fault

    async def follow(self, send: Callable[..., None]) -> None:
        """Sends the numbers whenever they change, until it is cancelled."""
        known: object = []
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            present = self._present()
            if present != known:
                known = present
                self.send(send)

    def send(self, send: Callable[..., None]) -> None:
        # The command may be writing a file just now, so a fault counts only at its end.
        numbers = self.read()[0]
        if numbers:
            send("measured", metrics=numbers, points=self._new_points())

    def histories(self) -> List[str]:
        """The history's path, in a list that is empty if there is none."""
        return [path for _, path in self._present() if path.endswith(HISTORY_FILE) and os.path.isfile(path)]

    def _present(self) -> List[Tuple[Tuple[int, ...], str]]:
        """The files that count, each with its version, the newest last."""
        found = [(_version(path), path) for path in self._outputs]
        if not any(version for version, _ in found):
            found = [(_version(path), path) for path, sent in self._sent.items() if _version(path) != sent]
        return sorted(each for each in found if each[0])

    def _new_points(self) -> List[Numbers]:
        """Lines at even distances in what the history has gained, so that the work does not grow with its size."""
        points = []
        for path in self.histories():
            with contextlib.suppress(OSError), open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                start = self._offset if self._offset <= size else 0
                count = _LATER_POINTS if start else _FIRST_POINTS
                file.seek(start)
                for place in (start + (size - start) * number // count for number in range(count)):
                    if place > file.tell():
                        file.seek(place - 1)
                        file.readline(_LONGEST_LINE)
                    points.append(_parse_line(file.readline(_LONGEST_LINE)))
                self._offset = size
            last = _last_line(path)
            points += [] if last in points else [last]
        return [point for point in points if point]


class Scores:
    """Follows one metric through every line that a trial adds to its history."""

    def __init__(self, files: MetricsFiles, metric: str) -> None:
        self._files = files
        self._metric = metric
        self._offset, self._last_step = 0, 0.0
        self.latest: Optional[float] = None

    async def follow(self, send: Callable[..., None]) -> None:
        while True:
            await asyncio.sleep(_SCORE_SECONDS)
            self.send(send, _MOST_BYTES)

    def send(self, send: Callable[..., None], most_bytes: int = -1) -> None:
        history, total_steps = [], None
        for numbers in self._new_lines(most_bytes):
            self.latest, step = numbers[self._metric], numbers.get("step", 0)
            # A long history is thinned in the same way for every trial, however its lines fall between two looks.
            if 0 < step < math.inf and not self._last_step <= step < self._last_step * _STEP_GROWTH:
                history.append((step, self.latest))
                self._last_step, total = step, numbers.get("total_steps", 0)
                total_steps = total if 0 < total < math.inf else None
        if history:
            send("scored", history=history, total_steps=total_steps)

    def reported_at(self) -> Optional[float]:
        """When the history last grew."""
        with contextlib.suppress(OSError):
            return max(map(os.path.getmtime, self._files.histories()), default=None)
        return None

    def _new_lines(self, most_bytes: int) -> Iterator[Numbers]:
        """The whole lines that have the metric. One that is half written is left for the next look."""
        for path in self._files.histories():
            with contextlib.suppress(OSError), open(path, "rb") as file:
                start = self._offset = self._offset if self._offset <= os.fstat(file.fileno()).st_size else 0
                file.seek(start)
                for line in iter(lambda: file.readline(_LONGEST_LINE), b""):
                    numbers = _parse_line(line)
                    if not (numbers or line.endswith(b"\n") or len(line) == _LONGEST_LINE):
                        return
                    self._offset += len(line)
                    if numbers and self._metric in numbers:
                        yield numbers
                    if 0 <= most_bytes < self._offset - start:
                        return


def _version(path: str) -> Tuple[int, ...]:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size, status.st_ino
    return ()


def _read_file(path: str) -> Tuple[Optional[Numbers], str]:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES:
            return None, "it is not a file of at most 1 MiB"
        with open(path, "rb") as file:
            return _parse(file.read())
    except OSError as error:
        return None, f"it cannot be read as JSON: {error.strerror}"


def _last_line(path: str) -> Optional[Numbers]:
    """The numbers of the last whole line that has any."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _LONGEST_LINE))
                return next(filter(None, map(_parse_line, file.read(_LONGEST_LINE).splitlines()[::-1])), None)
    return None


def _parse_line(line: bytes) -> Optional[Numbers]:
    return _parse(line)[0]


def _parse(text: bytes) -> Tuple[Optional[Numbers], str]:
    try:
        document = json.loads(text, parse_int=_whole_number)
        if not isinstance(document, dict):
            return None, 'it is not an object, such as {"loss": 0.1}'
        numbers = list(_numbers(document, ""))
    except (ValueError, RecursionError) as error:
        return None, f"it cannot be read as JSON: {error}"
    if document and not numbers:
        return None, "none of its values is a number"
    too_many = f"it has over {_MOST_NUMBERS} numbers" if len(numbers) > _MOST_NUMBERS else ""
    return dict(numbers[:_MOST_NUMBERS]), too_many


def _numbers(document: Json, prefix: str) -> Iterator[Tuple[str, float]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            yield (prefix + name)[:_LONGEST_NAME], value


def _whole_number(text: str) -> float:
    """Parses a JSON integer. A very long one becomes a float here, since a client could not convert it."""
    return int(text) if len(text) < 20 else float(text)

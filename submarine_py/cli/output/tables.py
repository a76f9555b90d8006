"""Arena's layouts: left-aligned tables, blocks of keys and values, and one-unit durations."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from .printing import plain

T = TypeVar("T")
# Each column's title, and the function that gives an item's cell in it.
Columns = dict[str, Callable[[T], object]]
UNKNOWN = "N/A"
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))


def table(header: Sequence[str], rows: Sequence[Sequence[object]], *, nested: bool = False) -> str:
    """Lays rows out in columns. A nested table is indented, and has dashes under its header."""
    cells = [list(map(plain, header)), *([["-" * len(title) for title in header]] if nested else [])]
    cells += [[UNKNOWN if value is None else plain(str(value)) for value in row] for row in rows]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    lines = (
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)) for row in cells
    )
    return "\n".join(("  " if nested else "") + line.rstrip() for line in lines)


def table_of(items: Iterable[T], columns: Columns[T], *, nested: bool = False) -> str:
    return table(list(columns), [[cell(item) for cell in columns.values()] for item in items], nested=nested)


def block(fields: Mapping[str, object]) -> str:
    width = max(map(len, fields)) + 3
    lines = (f"{key + ':':{width}}{UNKNOWN if value is None else plain(str(value))}" for key, value in fields.items())
    return "\n".join(line.rstrip() for line in lines)


def counted(count: int | None, noun: str) -> str:
    return f"{count or 0:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    return next(
        (f"{int(seconds // size)}{unit}" for unit, size in _UNITS if seconds >= size), f"{max(0, int(seconds))}s"
    )


def number(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def moment(when: float | None) -> str:
    return datetime.fromtimestamp(when).strftime("%Y-%m-%d %H:%M:%S") if when else ""


def memory(mebibytes: float) -> str:
    return f"{mebibytes / 1024:.1f}".removesuffix(".0") + "Gi" if mebibytes >= 1024 else f"{mebibytes:.0f}Mi"


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:.1f}".removesuffix(".0") + ("B", "Ki", "Mi", "Gi", "Ti", "Pi")[power]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)

"""A sweep's trials from a CSV or JSON-lines file. Each value keeps the spelling that it has there."""

import csv
import itertools
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import InvalidInput
from .csv_text import csv_header


def read_trials(path: str, most: int) -> list[dict[str, str]]:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            trials = list(itertools.islice(_rows(file), most))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not CSV or JSON lines in UTF-8. Save it as one of those.") from None
    except (csv.Error, InvalidInput) as error:
        raise InvalidInput(f"Cannot take trials from {path}: {error}") from None
    if not trials:
        raise InvalidInput(f"{path} has no trials. Write a header line and a line for each, or a JSON object for each.")
    return trials


def _rows(lines: Iterator[str]) -> Iterator[dict[str, str]]:
    number, first = next(((number, line) for number, line in enumerate(lines, 1) if line.strip()), (0, ""))
    if "\0" in first:
        raise UnicodeError
    if first.lstrip().startswith(("#", "//", "```")):
        raise InvalidInput(f"line {number} is a comment or a code fence. Start with the header, or the first object.")
    if first.lstrip().startswith("["):
        raise InvalidInput("it is one JSON array. Write one object on each line.")
    if first.lstrip().startswith("{"):
        return _json_rows(enumerate(itertools.chain([first], lines), number))
    return _csv_rows(first, lines, number - 1)


def _csv_rows(first: str, rest: Iterator[str], skipped: int) -> Iterator[dict[str, str]]:
    delimiter, header = csv_header(first, rest)
    lines = (line.rstrip(" \n") + "\n" for line in itertools.chain([header], rest))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    skipped += header is not first
    try:
        titles = next(reader, [])
        names = _names(title for title in titles if title.strip())
        for row in ([cell.strip() for cell in row] for row in reader if "".join(row).strip()):
            # A spreadsheet may save empty columns too.
            cells = list(itertools.zip_longest((bool(title.strip()) for title in titles), row))
            if any(cell is None if is_named else cell for is_named, cell in cells):
                raise InvalidInput(
                    f"the values in line {reader.line_num + skipped} do not match the header's {len(names)} names. "
                    f"Give one for each name, in quotes if it has a {delimiter!r} in it."
                )
            yield dict(zip(names, (cell for is_named, cell in cells if is_named), strict=True))
    except csv.Error as error:
        raise InvalidInput(f"check the quotes in line {reader.line_num + skipped} and before: {error}.") from None


def _json_rows(lines: Iterable[tuple[int, str]]) -> Iterator[dict[str, str]]:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            whole: Any = json.loads(line)
            as_written = json.loads(line, parse_float=str, parse_int=str, object_pairs_hook=list)
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", "it is too large")
            raise InvalidInput(f"line {number} is not JSON ({why}). Write one whole object on each line.") from None
        if not isinstance(whole, dict):
            raise InvalidInput(f'line {number} is not an object, such as {{"lr": 0.1}}.')
        texts = [text if isinstance(text, str) else json.dumps(whole[name]) for name, text in as_written]
        yield dict(zip(_names(name for name, _ in as_written), texts, strict=True))


def _names(titles: Iterable[str]) -> list[str]:
    names = [unicodedata.normalize("NFC", title.strip()) for title in titles]
    if len(set(names)) < len(names):
        raise InvalidInput(f"the parameter {max(names, key=names.count)} is given twice. Keep one.")
    return names

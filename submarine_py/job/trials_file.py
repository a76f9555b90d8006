"""The limits on a sweep's size, and its trials from a CSV or JSON-lines file, with values spelt as they are there."""

import csv
import itertools
import json
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TextIO, TypeVar

from ..errors import InvalidInput
from .placeholders import PARAMETER_NAME

# With the wrong separator a line is one value, and the reader refuses a very long one.
_SAMPLE_CHARACTERS = 64 * 1024
T = TypeVar("T")
MAX_TRIALS = 20_000
MAX_PARAMETERS = 1_000
MAX_NAME_CHARACTERS = 200
# This limits the trials times the parameters.
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 16 * 2**20
MAX_TRIAL_CHARACTERS = 30_000
MAX_FILE_CHARACTERS = 64 * 2**20
# A spreadsheet may save all its 1,048,576 rows, though they are empty.
MAX_LINES = 1_100_000
MAX_ROW_CHARACTERS = 2**20
MAX_JSON_DEPTH = 100
_SEPARATORS = ",\t;|"
_SEPARATOR_LINE = re.compile(r'"?sep=([,;|\t])"?\n', re.IGNORECASE)
_MOST_TITLE_LINES, _ROWS_TO_COMPARE = 5, 100
_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d++)([eE][+-]?\d++)?")
# A trial may well have one of these where the others have a number.
_USUAL_WORDS = {"", "none", "null", "auto", "default", "all", "true", "false", "inf", "nan"}
_JSON_TEXT = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_JSON_VALUE_START = re.compile(r"[^\s:,]")
# Python refuses to build a whole number of thousands of digits.
_DECODER = json.JSONDecoder(parse_int=str)


def csv_header(first_line: str, rest: Iterator[str]) -> tuple[str, str]:
    """The separator and the header line. Excel may name the separator on a line before that."""
    if named := _SEPARATOR_LINE.fullmatch(first_line):
        return named[1], next(rest, "")
    sample = [first_line[:_SAMPLE_CHARACTERS]]
    return max(_SEPARATORS, key=lambda each: len(next(csv.reader(sample, delimiter=each)))), first_line


def within_limits(trials: Iterable[T]) -> Iterator[T]:
    """Yields the trials, and raises at the first that passes a limit, so that the rest are never built."""
    values = characters = 0
    for count, trial in enumerate(trials, 1):
        row = trial.values() if isinstance(trial, Mapping) else ()
        check_parameter_count(len(row))
        size = sum(len(value) for value in row if isinstance(value, str))
        values, characters = values + len(row), characters + size
        check_size(count, values)
        if size > MAX_TRIAL_CHARACTERS or characters > MAX_CHARACTERS:
            raise InvalidInput(
                f"The parameters may have {MAX_TRIAL_CHARACTERS:,} characters for a trial, and {MAX_CHARACTERS:,} in "
                "all. Put long values in files, and give their names."
            )
        yield trial


def check_size(trials: int, values: int) -> None:
    if trials > MAX_TRIALS:
        raise InvalidInput(f"A sweep may have {MAX_TRIALS:,} trials, and this has more. Split it into several.")
    if values > MAX_VALUES:
        raise InvalidInput(
            f"A sweep may have {MAX_VALUES:,} values, which is its trials times its parameters. "
            "Split it, or put those that never change in the command."
        )


def check_parameter_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InvalidInput(
            f"A sweep may have {MAX_PARAMETERS:,} parameters. Put the rest in a file, and give its name."
        )


def check_name_sizes(names: Collection[str]) -> None:
    check_parameter_count(len(names))
    if any(len(name) > MAX_NAME_CHARACTERS for name in names):
        raise InvalidInput(f"A parameter's name may have {MAX_NAME_CHARACTERS} characters. Shorten it.")


def read_trials(path: str) -> list[dict[str, str]]:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            trials = list(within_limits(_rows(_lines(file))))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not CSV or JSON lines in UTF-8. Save it as one of those.") from None
    except (csv.Error, InvalidInput) as error:
        raise InvalidInput(f"Cannot take trials from {path}: {error}") from None
    if not trials:
        raise InvalidInput(f"{path} has no trials. Write a header line and a line for each, or a JSON object for each.")
    return trials


def _lines(file: TextIO) -> Iterator[str]:
    characters = 0
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        # A NUL means another encoding, such as UTF-16 with no byte order mark.
        if "\0" in line:
            raise UnicodeError
        _check_row(len(line), number)
        characters += len(line)
        if number > MAX_LINES or characters > MAX_FILE_CHARACTERS:
            raise InvalidInput(f"it may have {MAX_LINES:,} lines and {MAX_FILE_CHARACTERS:,} characters. Split it.")
        yield line


def _check_row(characters: int, line_number: int) -> None:
    if characters > MAX_ROW_CHARACTERS:
        raise InvalidInput(
            f"the row in line {line_number} has over {MAX_ROW_CHARACTERS:,} characters. Write one trial on each line."
        )


def _rows(lines: Iterator[str]) -> Iterator[dict[str, str]]:
    number, first, lines = _after_titles(lines)
    if first.lstrip().startswith(("#", "//", "```")):
        raise InvalidInput(f"line {number} is a comment or a code fence. Start with the header, or the first object.")
    if first.lstrip().startswith("["):
        raise InvalidInput("it is one JSON array. Write one object on each line.")
    if first.lstrip().startswith("{"):
        return _json_rows(enumerate(itertools.chain([first], lines), number))
    return _without_units(_csv_rows(first, lines, number - 1))


def _after_titles(lines: Iterator[str]) -> tuple[int, str, Iterator[str]]:
    """Returns the first line that is neither empty nor a title, after its number and before the remaining lines."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    number, first = next(filled, (0, ""))
    head = [first, *itertools.islice(lines, _MOST_TITLE_LINES)]
    is_text = not first.lstrip().startswith(("{", "[", "#", "//", "```")) and not _SEPARATOR_LINE.fullmatch(first)
    for index, line in enumerate(head if is_text else ()):
        # A title has fewer cells than the header, all of whose cells are names.
        cells, widest = _cells(line), max(map(len, map(_cells, head[:index])), default=math.inf)
        is_header = len(cells) > widest and all(re.fullmatch(PARAMETER_NAME, cell) for cell in cells)
        if is_header or (widest <= 1 and line.lstrip().startswith("{")):
            return number + index, line, itertools.chain(head[index + 1 :], lines)
    return number, first, itertools.chain(head[1:], lines)


def _cells(line: str) -> list[str]:
    sample = [line[:_SAMPLE_CHARACTERS]]
    rows = (next(csv.reader(sample, delimiter=each, skipinitialspace=True), []) for each in _SEPARATORS)
    return [cell.strip() for cell in max(rows, key=len) if cell.strip()]


def _without_units(rows: Iterator[dict[str, str]]) -> Iterator[dict[str, str]]:
    """Refuses a first row that has no number, and a word above a column of numbers."""
    first, *later = list(itertools.islice(rows, _ROWS_TO_COMPARE)) or [{}]
    if later and not any(map(_NUMBER.fullmatch, first.values())):
        for name, cell in first.items():
            if cell.lower() not in _USUAL_WORDS and all(_NUMBER.fullmatch(row[name]) for row in later):
                raise InvalidInput(
                    f"the row below the header looks like units: it has {cell[:30]!r} for {name}, where the others "
                    "have numbers. Remove that row or, if it is a trial, move it down."
                )
    yield from filter(None, [first, *later])
    yield from rows


def _csv_rows(first: str, rest: Iterator[str], skipped: int) -> Iterator[dict[str, str]]:
    delimiter, header = csv_header(first, rest)
    if header is not first:
        skipped += 1
    row_characters = 0

    def lines() -> Iterator[str]:
        nonlocal row_characters
        quotes = 0
        for number, line in enumerate(itertools.chain([header], rest), skipped + 1):
            # Quotes let a row span lines.
            quotes = line.count('"') + (quotes if row_characters else 0)
            row_characters += len(line)
            _check_row(row_characters, number)
            # The strict reader takes no space after a closing quote.
            yield line if quotes % 2 else line.rstrip(" \n") + "\n"

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        # A spreadsheet may save empty columns and rows too.
        titles = {column: title for column, title in enumerate(next(reader, [])) if title.strip()}
        names, row_characters = _names(titles.values()), 0
        for row in reader:
            row_characters = 0
            if not "".join(row).strip():
                continue
            cells = [row[column].strip() for column in titles if column < len(row)]
            has_unnamed = sum(map(len, cells)) < sum(map(len, map(str.strip, filter(None, row))))
            if len(cells) < len(names) or has_unnamed:
                raise InvalidInput(
                    f"the values in line {reader.line_num + skipped} do not match the header's {len(names)} names. "
                    f"Give one for each name, in quotes if it has a {delimiter!r} in it."
                )
            yield dict(zip(names, cells, strict=True))
    except csv.Error as error:
        raise InvalidInput(f"check the quotes in line {reader.line_num + skipped} and before: {error}.") from None


def _json_rows(lines: Iterable[tuple[int, str]]) -> Iterator[dict[str, str]]:
    for number, line in lines:
        if not line.strip():
            continue
        if line.count("[") + line.count("{") > MAX_JSON_DEPTH and _is_too_deep(line):
            raise InvalidInput(f"line {number} is nested over {MAX_JSON_DEPTH} deep. Put that value in a file.")
        try:
            is_object = isinstance(_DECODER.decode(line), dict)
        except json.JSONDecodeError as error:
            raise InvalidInput(
                f"line {number} is not JSON ({error.msg}). Write one whole object on each line."
            ) from None
        if not is_object:
            raise InvalidInput(f'line {number} is not an object, such as {{"lr": 0.1}}.')
        texts = list(_as_written(line.strip()[1:-1]))
        yield dict(zip(_names(texts[::2]), texts[1::2], strict=True))


def _is_too_deep(line: str) -> bool:
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", _JSON_TEXT.sub("", line)))
    return any(depth > MAX_JSON_DEPTH for depth in itertools.accumulate(steps))


def _as_written(members: str) -> Iterator[str]:
    """The names and values of a valid object in turn. Only a text loses its quotes and escapes."""
    end = 0
    while start := _JSON_VALUE_START.search(members, end):
        value, end = _DECODER.raw_decode(members, start.start())
        yield value if isinstance(value, str) else members[start.start() : end]


def _names(titles: Iterable[str]) -> list[str]:
    names = [title.strip() for title in titles]
    # This comes first, since normalizing a very long name takes minutes.
    check_name_sizes(names)
    names = [unicodedata.normalize("NFC", name) for name in names]
    if len(set(names)) < len(names):
        raise InvalidInput(f"the parameter {max(names, key=names.count)} is given twice. Keep one.")
    return names

"""CSV as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator

# With the wrong separator a line is one value, and the reader refuses a very long one.
_SAMPLE_CHARACTERS = 64 * 1024


def csv_header(first_line: str, rest: Iterator[str]) -> tuple[str, str]:
    """The separator and the header line. Excel may name the separator on a line before that."""
    if named := re.fullmatch(r'"?sep=([,;|\t])"?\n', first_line, re.IGNORECASE):
        return named[1], next(rest, "")
    sample = [first_line[:_SAMPLE_CHARACTERS]]
    return max(",\t;|", key=lambda each: len(next(csv.reader(sample, delimiter=each)))), first_line

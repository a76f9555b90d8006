"""CSV as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator


def csv_header(first_line: str, rest: Iterator[str]) -> tuple[str, str]:
    """The separator and the header line. Excel may name the separator on a line before that."""
    if named := re.fullmatch(r'"?sep=([,;|\t])"?\n', first_line, re.IGNORECASE):
        return named[1], next(rest, "")
    return max(",\t;|", key=lambda each: len(next(csv.reader([first_line], delimiter=each)))), first_line

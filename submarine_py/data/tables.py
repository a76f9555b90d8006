"""Reads the first rows of a Parquet, ORC, CSV or JSON-lines file, and no more of it than they need."""

import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow

from ..common.files import transfer
from ..common.files.globs import is_hidden
from ..errors import InvalidInput
from ..job.trials_file import csv_header
from ..store import listing
from .paths import Match

_READ_BYTES = 256 * 1024
# A column's type is guessed from this many rows at least.
_SAMPLE_ROWS = 100
_MOST_TEXT_CHARACTERS = 64 * 1024 * 1024
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_KINDS = "Parquet, ORC, CSV or JSON lines"


class _SeekableFile(io.RawIOBase):
    """A file that fetches only the ranges that are read."""

    def __init__(self, match: Match, path: str, size: int) -> None:
        self._files, self._path, self._size, self._position = match.files, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = b"".join(transfer.read_exactly(self._files, self._path, self._position, end))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def head(matches: list[Match], rows: int) -> Any:
    path, size = _first_file(matches)
    file = _SeekableFile(matches[0], path, size)
    try:
        magic = file.read(4) or b""
        file.seek(0)
        if magic == b"PAR1":
            return _parquet(file, rows)
        if magic[:3] == b"ORC" and not magic[3:].isalnum() and magic[3:] not in b",;\t_ ":
            return _orc(file, rows)
        stream: Any = io.BufferedReader(file, _READ_BYTES)
        if codec := _CODECS.get(path.rpartition(".")[2].lower()):
            stream = pyarrow.input_stream(stream, compression=codec)
        return _text(io.TextIOWrapper(stream, "utf-8-sig"), max(rows, _SAMPLE_ROWS)).slice(0, rows)
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not {_KINDS} in UTF-8. If it is text, save it as UTF-8.") from None
    except (pyarrow.ArrowException, csv.Error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InvalidInput(f"Cannot read {path} as {_KINDS}: {str(error).splitlines()[0][:300]}") from None


def _first_file(matches: list[Match]) -> tuple[str, int]:
    """Returns the path and size to read. In a folder or a glob, that is the first file that is not hidden or empty."""
    files, pending = matches[0].files, [(match.path, match.entry) for match in reversed(matches)]
    if len(matches) == 1 and not matches[0].entry.is_folder and not listing.is_special(matches[0].entry):
        return matches[0].path, matches[0].entry.size
    while pending:
        path, entry = pending.pop()
        if is_hidden(entry.name) and (len(matches) > 1 or path != matches[0].path):
            continue
        if entry.is_folder:
            pending += sorted(listing.children(files, [path]), reverse=True)
        elif entry.size:
            return path, entry.size
    raise InvalidInput(f"{matches[0].path} holds no file with data.")


def _parquet(file: _SeekableFile, rows: int) -> Any:
    from pyarrow import parquet

    opened, batches = parquet.ParquetFile(file, buffer_size=_READ_BYTES, pre_buffer=False), []
    for batch in opened.iter_batches(batch_size=rows, use_threads=False) if rows else ():
        batches.append(batch)
        if sum(map(len, batches)) >= rows:
            break
    return pyarrow.Table.from_batches(batches, opened.schema_arrow).slice(0, rows)


def _orc(file: _SeekableFile, rows: int) -> Any:
    from pyarrow import orc

    opened, stripes = orc.ORCFile(file), list[Any]()
    while len(stripes) < opened.nstripes and sum(map(len, stripes)) < rows:
        stripes.append(opened.read_stripe(len(stripes)))
    return pyarrow.Table.from_batches(stripes, opened.schema).slice(0, rows)


def _text(text: io.TextIOWrapper, rows: int) -> Any:
    from pyarrow import csv as arrow_csv
    from pyarrow import json as arrow_json

    taken: list[str] = []

    def lines() -> Iterator[str]:
        left = _MOST_TEXT_CHARACTERS
        while line := text.readline(left):
            left -= len(line)
            if not left or "\0" in line:
                raise csv.Error("it is not text in UTF-8." if left else "its first rows have over 64 MiB.")
            yield line

    def keep(line: str) -> str:
        taken.append(line)
        return line

    rest = lines()
    first = next((line for line in rest if line.strip()), None)
    if first is None:
        raise csv.Error("it is empty.")
    if first.lstrip().startswith("[") and first.lstrip("[ \t")[:1] in "{\n":
        raise csv.Error("it is one JSON array. Write one object on each line.")
    if first.lstrip().startswith("{"):
        data = "".join([first, *itertools.islice(filter(str.strip, rest), rows - 1)]).encode()
        return arrow_json.read_json(
            io.BytesIO(data), arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        )
    delimiter, first = csv_header(first, rest)
    # A quoted value may span lines, so only a reader knows where a row ends.
    csv.field_size_limit(max(csv.field_size_limit(), _MOST_TEXT_CHARACTERS))
    records, whole = csv.reader(map(keep, itertools.chain([first], rest)), delimiter=delimiter), list[str]()
    while len(whole) <= rows and next(records, None) is not None:
        whole += filter(str.strip, ["".join(taken)])
        taken.clear()
    data = ("".join(whole).removesuffix("\n") + "\n").encode()
    how = arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    table = arrow_csv.read_csv(
        io.BytesIO(data), arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1), how
    )
    return table.rename_columns([name.strip() for name in table.column_names])

"""`submarine data`, with the commands for files on HDFS."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from ... import Copied, DiskUse, FileInfo
from ..output import Columns, counted, moment, open_stdout, plain, print_document, progress_bars, say, table, table_of
from ..output.tables import size
from ..shared import options, reporting

_LONGEST_CELL = 40
_INTERRUPTED = "Interrupted. No file is half copied; the same command goes on with the rest."
_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
_paths_or_home = click.argument("paths", metavar="[PATH]...", nargs=-1)
_sources_and_target = click.argument("paths", metavar="SOURCE... [TARGET]", nargs=-1, required=True)


@click.group("data")
@options.example("submarine data put ./digits datasets/digits", "submarine data head datasets/digits")
def command() -> None:
    """Work with files on HDFS. Paths are relative to your home there, and may be globs in quotes."""


@command.command()
@options.example("submarine data ls 'datasets/*/year=2026'")
@click.option("-R", "--recursive", is_flag=True, help="Also what the folders hold, at any depth.")
@options.stack(_paths_or_home, options.output, options.common)
def ls(paths: tuple[str, ...], recursive: bool, output: str) -> None:
    """List a folder, or a glob's matches."""
    found = options.client().data.ls(paths or ".", recursive=recursive)
    if output != "wide":
        print_document(list(map(_document, found)), output)
        return
    columns: Columns[FileInfo] = {
        "PERMISSIONS": lambda each: each.permissions,
        "OWNER": lambda each: each.owner,
        "GROUP": lambda each: each.group,
        "SIZE": lambda each: "-" if each.is_folder else size(each.size),
        "MODIFIED": lambda each: moment(each.modified),
        "PATH": lambda each: each.path,
    }
    click.echo(table_of(found, columns))


@command.command()
@options.example("submarine data du 'datasets/*'")
@options.stack(_paths_or_home, options.output, options.common)
def du(paths: tuple[str, ...], output: str) -> None:
    """Show how much each path holds."""
    found = options.client().data.du(paths or ".")
    if output != "wide":
        print_document(list(map(_document, found)), output)
        return
    columns: Columns[DiskUse] = {
        "SIZE": lambda each: size(each.size),
        "WITH_REPLICAS": lambda each: size(each.stored_size),
        "FILES": lambda each: each.files,
        "PATH": lambda each: each.path,
    }
    click.echo(table_of(found, columns))


@command.command()
@options.example("submarine data cat results/summary.txt")
@options.stack(_paths, options.common)
def cat(paths: tuple[str, ...]) -> None:
    """Print files as they are."""
    stdout = open_stdout().buffer
    stdout.writelines(options.client().data.cat(paths))
    stdout.flush()


@command.command()
@options.example("submarine data put ./digits datasets/digits", "submarine data put a.csv b.csv datasets/")
@options.stack(_sources_and_target, options.common)
def put(paths: tuple[str, ...]) -> None:
    """Copy files and folders to HDFS, but not those that are there already.

    TARGET is the copy's path. If it ends in /, it is the folder to put the copy in, by default your home.
    """
    _copy(options.client().data.put, paths)


@command.command()
@options.example("submarine data get datasets/digits ./digits")
@options.stack(_sources_and_target, options.common)
def get(paths: tuple[str, ...]) -> None:
    """Copy files and folders from HDFS, but not those that are here already.

    TARGET is the copy's path. If it ends in /, it is the folder to put the copy in, by default the current one.
    """
    _copy(options.client().data.get, paths)


@command.command()
@options.example("submarine data rm -r datasets/digits")
@click.option("-r", "-R", "--recursive", is_flag=True, help="Remove folders, with all that they hold.")
@click.option("--skip-trash", "-skipTrash", "skip_trash", is_flag=True, help="Remove for good, at once.")
@options.stack(_paths, options.common)
def rm(paths: tuple[str, ...], recursive: bool, skip_trash: bool) -> None:
    """Remove files, into the trash where the site has one."""
    for each in options.client().data.rm(paths, recursive=recursive, skip_trash=skip_trash):
        click.echo(plain(f"Moved {each.path} to {each.trash_path}" if each.trash_path else f"Removed {each.path}"))


@command.command()
@options.example("submarine data head datasets/digits -n 5")
@click.option("-n", "--rows", type=click.IntRange(min=0), default=10, metavar="N", help="Default: 10.")
@options.stack(click.argument("path"), options.output, options.common)
def head(path: str, rows: int, output: str) -> None:
    """Show the schema and first rows of Parquet, ORC, CSV or JSON lines. Of a folder, those of its first file."""
    found = options.client().data.head(path, rows)
    schema = [[field.name, str(field.type)] for field in found.schema]
    cells = [list(map(_plain_cell, row)) for row in zip(*(column.to_pylist() for column in found.columns), strict=True)]
    if output != "wide":
        print_document({"columns": [{"name": name, "type": kind} for name, kind in schema], "rows": cells}, output)
        return
    shown = [[_shortened("" if cell is None else str(cell)) for cell in row] for row in cells]
    click.echo(table(["COLUMN", "TYPE"], schema) + "\n\n" + table([plain(name) for name, _ in schema], shown))


def _copy(copy: Callable[..., Copied], paths: tuple[str, ...]) -> None:
    sources, target = (paths[:-1], paths[-1]) if len(paths) > 1 else (paths, ".")
    with reporting.if_interrupted(_INTERRUPTED), progress_bars() as on_progress:
        copied = copy(sources, target, on_progress=on_progress)
    skipped = f" Skipped {copied.skipped}, as already there." if copied.skipped else ""
    say(f"Copied {counted(copied.files, 'file')}, {size(copied.size)}.{skipped}")
    click.echo("\n".join(map(plain, copied.targets)))


def _document(item: FileInfo | DiskUse) -> dict[str, Any]:
    names = {"is_folder": "isFolder", "stored_size": "storedSize", "modified": "modifiedTimestamp"}
    return {names.get(name, name): value for name, value in asdict(item).items()}


def _plain_cell(value: Any) -> Any:
    """A table's cell with text in place of what JSON lacks, such as a date, NaN or infinity."""
    if isinstance(value, dict):
        return {str(key): _plain_cell(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain_cell, value))
    is_plain = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."

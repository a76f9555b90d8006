"""Packs a project's folder as one archive, and names its commit."""

import contextlib
import dataclasses
import logging
import os
import stat
import subprocess
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import IO

from ... import settings
from ...common.files import CHUNK_BYTES, Content
from ...common.protocol.wording import name_list, size_text
from ...errors import InvalidInput
from ...job.localization import YARNS_FILES
from .. import archive
from ..cache import Item
from .ignoring import MOST_FILES, OWN_IGNORE_FILE, Selection, git
from .local import Found, item_from, member_of

log = logging.getLogger(__name__)
_KEPT_IN_MEMORY_BYTES = 24 * 2**20


def open_project(source: str, taken: Collection[str], site_settings: settings.Settings) -> Item:
    """Opens the folder. It leaves out `taken`, the paths at which the job puts something else."""
    root = Path(os.path.realpath(os.path.expanduser(source)))
    if not root.is_dir():
        raise InvalidInput(f"The code {source} is not a folder on this machine. For one file, use --localization.")
    is_home = Path(os.path.realpath(Path.home())).is_relative_to(root)
    own_home = os.path.relpath(os.path.realpath(site_settings.home), root)
    selection = Selection(root, {*taken, *YARNS_FILES, own_home}, is_home)
    files = [(path, info) for path, info in selection.found if not stat.S_ISDIR(info.st_mode)]
    size, limit = sum(info.st_size for _, info in files), site_settings.get(settings.CODE_SIZE_LIMIT)
    amount, advice = f"{_files(len(files))} of {size_text(size)}", f"list them in .gitignore or {OWN_IGNORE_FILE}"
    if is_home:
        raise InvalidInput(
            f"{root} holds your whole home, with any keys and logins in it. {_largest_parts(files)} Go to your "
            f"project's own folder, or name it with --code DIR. To leave out parts of that, {advice}."
        )
    if size > limit * 2**20 or len(files) > MOST_FILES:
        raise InvalidInput(
            f"{root} has at least {amount} to send, and the most is {MOST_FILES:,} of {limit:g} MiB. "
            f"{_largest_parts(files)} To leave parts out, {advice}. Data belongs on HDFS, for --data. Or raise "
            f"{settings.CODE_SIZE_LIMIT.name}."
        )
    log.info("Sending %s from %s", amount, root)
    if logins := selection.logins:
        message = "Not sent, as keys or logins: %s. To send one, add a line such as !%s to %s."
        log.info(message, name_list(logins), logins[0], OWN_IGNORE_FILE)
    item, content = item_from(str(root), selection.found), _packed_once(str(root), selection.found)
    # The agent unpacks it, which is much quicker than YARN, and gives each task a copy of its own.
    return dataclasses.replace(item, content=content, archive_suffix="", executables=[])


def _packed_once(root: str, found: Found) -> Content:
    """The archive, made at its first use. Each file is taken as it is at its turn, since a log may be growing."""

    def members() -> Iterator[archive.Member]:
        for path, _ in found:
            with contextlib.suppress(FileNotFoundError):
                yield member_of(root, path, os.lstat(f"{root}/{path}"), may_grow=True)

    @cache
    def packed() -> IO[bytes]:
        file = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES)  # noqa: SIM115
        for piece in archive.pieces_of(members()):
            file.write(piece)
        return file

    def chunks() -> Iterator[bytes]:
        packed().seek(0)
        yield from iter(lambda: packed().read(CHUNK_BYTES), b"")

    return Content(chunks)


def commit_of(source: str) -> str | None:
    """Returns the folder's commit, with -dirty if the folder differs. Without a repository or git, returns None."""
    words = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--", "."]
    try:
        lines = git(os.path.expanduser(source), *words).splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    suffix = "" if all(line.startswith(b"#") for line in lines) else "-dirty"
    return commit + suffix if commit.isalnum() else None


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def _largest_parts(files: Found) -> str:
    sizes, counts = Counter[str](), Counter[str]()
    for path, info in files:
        top, slash, _ = path.partition("/")
        sizes[top + slash] += info.st_size
        counts[top + slash] += 1
    # Very many small files are a large part too.
    largest = sorted(sizes, key=lambda top: -(sizes[top] + 4096 * counts[top]))[:5]
    in_files = {top: f" in {_files(counts[top])}" for top in largest if top.endswith("/")}
    parts = (f"{top} ({size_text(sizes[top])}{in_files.get(top, '')})" for top in largest)
    return f"Its largest parts are {', '.join(parts)}." if largest else "It is empty."

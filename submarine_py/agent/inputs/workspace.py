"""Puts localized items where the user asked. YARN never sees those names: it would paste them into bash."""

import contextlib
import os
import shutil
from typing import List

from ..protocol.formats import PROJECT_LINK, FileLink
from ..system.text import from_native, to_native

# Python looks for a script's modules beside its real path, so a link would cut it off from its neighbours.
_COPY_UP_TO_BYTES = 16 * 1024 * 1024


def place_all(items: List[FileLink]) -> None:
    for item in sorted(items, key=lambda item: os.path.isabs(item.target)):
        _place(item)


def unpack_project(folder: str) -> None:
    if os.path.exists(PROJECT_LINK):
        import tarfile

        with tarfile.open(PROJECT_LINK, "r:") as archive:
            # Our own client made it. From Python 3.14, the default would refuse a link that leads out.
            archive.extraction_filter = lambda member, path: member
            archive.extractall(folder)


def _place(item: FileLink) -> None:
    source, target = os.path.realpath(item.link), to_native(item.target)
    if os.path.isdir(source) and item.writable:
        _restore_modes(source, item)
    elif item.writable:
        os.chmod(source, _mode(item, executable=item.executables != []))
    if os.path.isabs(target):
        # Docker has mounted it. As in Java, it is in the working directory too, if the name is free.
        with contextlib.suppress(FileExistsError):
            os.symlink(target, os.path.basename(target))
        return
    os.makedirs(os.path.dirname(target) or ".", exist_ok=True)
    if os.path.isdir(source) or os.path.getsize(source) > _COPY_UP_TO_BYTES:
        os.symlink(source, target)
    else:
        shutil.copyfile(source, target)
        os.chmod(target, _mode(item, executable=item.executables != []))


def _restore_modes(folder: str, item: FileLink) -> None:
    """YARN leaves every file read-only and executable."""
    executables = set(item.executables or [])
    for path in [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]:
        relative = from_native(os.path.relpath(path, folder))
        with contextlib.suppress(FileNotFoundError):
            # The folder is shared by the job's tasks on this node: another may have been here first.
            if not os.path.islink(path) and not os.stat(path).st_mode & 0o200:
                os.chmod(path, _mode(item, item.executables is None or relative in executables))


def _mode(item: FileLink, executable: bool) -> int:
    return 0o400 | (0o200 if item.writable else 0) | (0o100 if executable else 0)

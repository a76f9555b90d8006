"""Puts localized items where the user asked. YARN never sees those names: it would paste them into bash."""

import contextlib
import errno
import os
import shutil
from typing import List, Sequence

from ...common.protocol.formats import PROJECT_LINK, FileLink
from ...common.system.text import from_native, to_native

# Python looks for a script's modules beside its real path, so a link would cut it off from its neighbours.
_COPY_UP_TO_BYTES = 16 * 1024 * 1024
# YARN makes these in each container. They give way to a project's file or link of that name.
_YARNS_FOLDERS = ("tmp", "sysfs")


def place_all(items: List[FileLink]) -> None:
    for item in sorted(items, key=lambda item: os.path.isabs(item.target)):
        _place(item)


def make_own_folder(folder: str) -> None:
    """Makes a relative path a real folder of this task's, so that nothing is replaced through a link.

    A link on the way becomes a folder of links to the same entries.
    """
    path = "."
    for name in filter(None, folder.split("/")):
        path = os.path.join(path, name)
        if os.path.islink(path):
            target = os.path.realpath(path)
            os.unlink(path)
            os.mkdir(path)
            _link_entries(target, path)
        os.makedirs(path, exist_ok=True)


def unpack_project(folder: str, only: Sequence[str] = ()) -> None:
    """Unpacks the job's code folder. With `only`, it puts back just what is missing at or below those paths.

    Our own client made the archive, parents first. `extractall` takes twice as long, and every `run` waits.
    """
    if not os.path.exists(PROJECT_LINK):
        return
    import tarfile

    os.makedirs(folder, exist_ok=True)
    with open(PROJECT_LINK, "rb") as stored, tarfile.open(fileobj=stored, mode="r:") as archive:
        for member in archive:
            path = f"{folder}/{member.name}"
            is_asked = any(f"{member.name}/".startswith(f"{each}/") for each in only)
            if only and (not is_asked or os.path.lexists(path) or not _is_real_folder(os.path.dirname(path))):
                continue
            if member.name in _YARNS_FOLDERS and not member.isdir() and not only and os.path.isdir(path):
                os.rename(path, f"{folder}/__submarine_{member.name}")
            if member.isdir():
                os.makedirs(path, member.mode, exist_ok=True)
            elif member.issym() and _is_real_folder(path):
                # A localized item has made this folder.
                _link_entries(os.path.realpath(os.path.join(os.path.dirname(path), member.linkname)), path)
            elif member.issym():
                os.symlink(member.linkname, path)
            else:
                _copy_part(stored.fileno(), member.offset_data, member.size, path, member.mode)


def _link_entries(source: str, folder: str) -> None:
    for name in os.listdir(source) if os.path.isdir(source) else ():
        with contextlib.suppress(FileExistsError):
            os.symlink(os.path.join(source, name), os.path.join(folder, name))


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _copy_part(source: int, start: int, size: int, path: str, mode: int) -> None:
    target, end = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), start + size
    try:
        while start < end:
            sent = os.sendfile(target, source, start, end - start)
            if not sent:
                raise OSError(errno.EIO, "the project's archive is cut short", path)
            start += sent
    finally:
        os.close(target)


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
    make_own_folder(os.path.dirname(target))
    if os.path.isdir(source) or os.path.getsize(source) > _COPY_UP_TO_BYTES:
        os.symlink(source, target)
    else:
        shutil.copyfile(source, target)
        os.chmod(target, _mode(item, executable=item.executables != []))


def _restore_modes(folder: str, item: FileLink) -> None:
    """Restores the files' modes, since YARN leaves every file read-only and executable."""
    executables = set(item.executables or [])
    for path in [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]:
        relative = from_native(os.path.relpath(path, folder))
        with contextlib.suppress(FileNotFoundError):
            # The folder is shared by the job's tasks on this node: another may have been here first.
            if not os.path.islink(path) and not os.stat(path).st_mode & 0o200:
                os.chmod(path, _mode(item, item.executables is None or relative in executables))


def _mode(item: FileLink, executable: bool) -> int:
    return 0o400 | (0o200 if item.writable else 0) | (0o100 if executable else 0)

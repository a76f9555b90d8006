"""Keeps downloads within the share of a disk that YARN allows. Past that, it gives up the disk, and then the node."""

import contextlib
import errno
import os
import shutil
import tempfile
import threading
from typing import Callable, NamedTuple, Sequence

from ...common.files import FileSystem, transfer
from ...common.files.transfer import Download
from ...common.protocol.wording import size_text
from ...common.system.text import to_native

_BLOCK_BYTES = 4096
_RELEASE_STEP_BYTES = 1024 * 1024


class DiskRoom(NamedTuple):
    most_share: float = 1
    least_free_bytes: int = 0

    def left_in(self, folder: str) -> int:
        """The bytes that may still be written. As YARN does, it counts the blocks that are kept for root as used."""
        disk = shutil.disk_usage(folder)
        return int(disk.free - max(disk.total * (1 - self.most_share), self.least_free_bytes))

    def check(self, folder: str, needed: int, reserved: int = 0) -> None:
        left = self.left_in(folder) + reserved
        if needed and needed > left:
            limit = f", as YARN lets it be {self.most_share * 100:g}% full" if self.most_share < 1 else ""
            message = f"it needs {size_text(needed)}, and the node's disk has {size_text(max(left, 0))} free{limit}"
            raise OSError(errno.ENOSPC, message)

    def download(
        self,
        files: FileSystem,
        downloads: Sequence[Download],
        on_bytes: Callable[[int], None],
        cancelled: threading.Event,
        patience: float,
    ) -> None:
        """Downloads files to one disk. A file holds their room meanwhile, so that other tasks count with it."""
        if not downloads:
            return
        folder = os.path.dirname(to_native(downloads[0].target))
        os.makedirs(folder, exist_ok=True)
        held = to_come = sum(each.size for each in downloads)
        needed = to_come + sum(-each.size % _BLOCK_BYTES for each in downloads)
        self.check(folder, needed)
        with tempfile.TemporaryFile(dir=folder) as reserve:

            def count(size: int) -> None:
                nonlocal held, to_come
                to_come -= size
                if held - to_come >= _RELEASE_STEP_BYTES:
                    held = reserve.truncate(to_come)
                on_bytes(size)

            if held >= _RELEASE_STEP_BYTES:
                with contextlib.suppress(OSError):  # Some file systems cannot hold room.
                    os.posix_fallocate(reserve.fileno(), 0, held)
                # Another task may have passed the first check at the same moment.
                self.check(folder, needed, held)
            transfer.download_all(files, downloads, count, cancelled, patience)

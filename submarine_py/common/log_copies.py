"""Copies a container's logs to the run's folder. YARN has only the submit's tokens, which may have ended."""

import asyncio
import logging
import os
import posixpath
import threading
from functools import partial
from typing import Dict, Optional

from .files import Content, FileSystem, LocalFileSystem, transfer
from .protocol import Plan, formats
from .system.text import from_native
from .system.waiting import in_thread

log = logging.getLogger(__name__)
_PAUSE_SECONDS = 600
# Until the end, a larger file is copied again only when it has grown by a tenth.
_SMALL_BYTES = 16 * 1024 * 1024


class LogCopies:
    def __init__(self, plan: Plan, store: FileSystem) -> None:
        self._plan = plan
        self._store = store
        self._sizes: Dict[str, int] = {}
        self._turn = threading.Lock()
        self._repeating: Optional[asyncio.Future[None]] = None

    def begin(self) -> None:
        """Starts to copy, now and then. Call it when the job gets fresh tokens."""
        self._repeating = self._repeating or asyncio.ensure_future(self._repeat())

    async def update(self, is_final: bool = True) -> None:
        try:
            if self._repeating:
                await in_thread(transfer.despite_outages, partial(self._copy, is_final))
        except OSError as error:
            log.warning("cannot store a copy of the logs: %s", error)

    async def _repeat(self) -> None:
        while True:
            await self.update(is_final=False)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _copy(self, is_final: bool) -> None:
        own, disk = from_native(os.environ["LOG_DIR"]), LocalFileSystem()
        folder = posixpath.join(self._plan.run_folder, formats.LOGS_FOLDER, os.environ["CONTAINER_ID"])
        with self._turn:
            if not self._sizes:
                self._store.make_folder(folder)
            for entry in disk.list(own):
                copied = self._sizes.get(entry.name, -1)
                is_due = is_final or entry.size < _SMALL_BYTES or entry.size > 1.1 * copied
                if is_due and entry.size != copied and not entry.is_folder and self._store.takes_name(entry.name):
                    content = Content(partial(disk.read, f"{own}/{entry.name}", 0, entry.size))
                    self._store.publish(f"{folder}/{entry.name}", content, replace=True, via=self._plan.write_via)
                    self._sizes[entry.name] = entry.size

"""The upload cache: content is stored once, under its hash, and appears only when it is whole."""

import contextlib
import hashlib
import os
import posixpath
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from ..agent.filesystem import Content
from ..errors import SubmarineError
from .item import Item
from .store import Store

Progress = Callable[[str, int, int | None], None]
"""Called with what is being moved, the bytes done so far, and the total if it is known."""
_PARALLEL_UPLOADS = 4


@dataclass(frozen=True)
class Located:
    item: Item
    path: str
    """Where it is in the store, or will be."""
    present: bool


class Cache:
    def __init__(self, store: Store, hash_folder: Path, *, remember: bool) -> None:
        """`hash_folder` maps fingerprints to hashes, so that unchanged content is not read again."""
        self._store = store
        self._hash_folder = hash_folder
        self._remember = remember

    def path_of(self, item: Item) -> str:
        if item.in_place:
            return item.in_place
        # With no way to tell whether a download has changed, it is fetched each time.
        name = self._hash(item) if item.is_local else item.fingerprint or os.urandom(32).hex()
        return posixpath.join(self._store.cache, name + (f"-{item.copy}" if item.copy else "") + item.archive_suffix)

    def locate(self, item: Item) -> Located:
        return self.look_again(Located(item, self.path_of(item), present=False))

    def look_again(self, located: Located) -> Located:
        return Located(located.item, located.path, bool(located.item.in_place or self._store.files.stat(located.path)))

    def upload(self, wanted: Sequence[Located], progress: Progress | None) -> None:
        missing = {located.path: located.item for located in wanted if not located.present}
        cancelled = threading.Event()
        with ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
            uploads = [pool.submit(self._put, path, item, progress, cancelled) for path, item in missing.items()]
            try:
                for upload in as_completed(uploads):
                    upload.result()
            finally:
                cancelled.set()

    def _put(self, path: str, item: Item, progress: Progress | None, cancelled: threading.Event) -> None:
        def chunks() -> Iterator[bytes]:
            sent = 0
            for chunk in item.content.chunks():
                if cancelled.is_set():
                    raise SubmarineError("The upload was cancelled.")
                yield chunk
                sent += len(chunk)
                if progress:
                    progress(item.source, sent, item.content.size)

        # Another submit was faster. Replacing its file would change the time that YARN checks it by.
        with contextlib.suppress(FileExistsError):
            self._store.files.publish(path, Content(chunks, item.content.size), replace=False)

    def _hash(self, item: Item) -> str:
        memo = self._hash_folder / item.fingerprint if item.fingerprint else None
        digest = hashlib.sha256()
        if memo and memo.is_file() and len(known := memo.read_text()) == 2 * digest.digest_size:
            return known
        for chunk in item.content.chunks():
            digest.update(chunk)
        if memo and self._remember:
            # It only saves time, so a read-only home must not stop a submit.
            with contextlib.suppress(OSError):
                memo.parent.mkdir(parents=True, exist_ok=True)
                memo.write_text(digest.hexdigest())
        return digest.hexdigest()

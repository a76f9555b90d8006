"""The upload cache: content is stored once, under its hash, and appears only when it is whole."""

import contextlib
import hashlib
import os
import posixpath
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from ..common.files import Content, content_of, temporary_beside
from ..errors import SubmarineError
from ..store import Store

# File times are coarse, so a file this young could change again and keep its time.
_SETTLED_SECONDS = 2
Progress = Callable[[str, int, int | None], None]
"""Called with what is being moved, the bytes done so far, and the total if it is known."""
_PARALLEL_UPLOADS = 4
_SLOW_TO_HASH_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Item:
    source: str
    """Its name in messages, with secrets masked."""
    size: int | None
    """The size of its data, if that is known."""
    content: Content
    archive_suffix: str = ""
    """`.tar` or the like, if it is an archive. YARN unpacks a file by its suffix."""
    executables: list[str] | None = None
    """Its executable files, or None if they are not known. An item that is one file has the name ""."""
    fingerprint: str | None = None
    """A value that is cheap to find and changes whenever the content may have, if there is one."""
    is_local: bool = True
    """Whether it is cheap to read twice. If so, it is named for its content's hash, and else for its fingerprint."""
    in_place: str | None = None
    """Its path on the store's own file system, if it can be used from there."""
    copy: int = 0
    """A number that tells equal items of one job apart."""
    build: Callable[[Progress], AbstractContextManager[Content]] | None = None
    """Makes the bytes to upload, if the cache lacks them. `content` then only gives the item its name."""


def item_of(source: str, data: bytes) -> Item:
    return Item(source=source, size=len(data), content=content_of(data), executables=[])


def fingerprint_of(facts: object, times: Iterable[float] = ()) -> str | None:
    now = time.time()
    if any(abs(now - changed) < _SETTLED_SECONDS for changed in times):
        return None
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def changed_meanwhile(source: str) -> SubmarineError:
    return SubmarineError(f"{source} changed while it was being read. Submit again once it is still.")


def exactly(size: int, chunks: Iterable[bytes], source: str) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        if size < 0:
            break
        yield chunk
    if size:
        raise changed_meanwhile(source)


@dataclass(frozen=True)
class Located:
    item: Item
    path: str
    """Where it is in the store, or will be."""
    present: bool


class Cache:
    def __init__(self, store: Store, home: Path, *, remember: bool) -> None:
        """If `remember`, each fingerprint's hash is kept in `home`, so that unchanged content is not read again."""
        self._store = store
        self._hash_folder = home / "hashes"
        self._remember = remember

    def path_of(self, item: Item) -> str:
        if item.in_place:
            return item.in_place
        # With no way to tell whether a download has changed, it is fetched each time.
        name = self._hash(item) if item.is_local else item.fingerprint or os.urandom(32).hex()
        return self._path(name, item)

    def locate(self, item: Item) -> Located:
        return self.look_again(Located(item, self.path_of(item), present=False))

    def locate_or_send(self, item: Item, progress: Progress | None) -> Located:
        """Like `locate`, but large content that is certainly new is uploaded while it is hashed, not afterwards."""
        size = item.content.size or 0
        if not item.is_local or item.in_place or item.build or size < _SLOW_TO_HASH_BYTES or self._known_hash(item):
            return self.locate(item)
        if any(entry.size == size for entry in self._store.files.list(self._store.cache)):
            return self.locate(item)
        return Located(item, self._put_and_hash(item, progress), present=True)

    def look_again(self, located: Located) -> Located:
        """Finds out anew whether the item is in the store."""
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

    def _path(self, name: str, item: Item) -> str:
        return posixpath.join(self._store.cache, name + (f"-{item.copy}" if item.copy else "") + item.archive_suffix)

    def _put(self, path: str, item: Item, progress: Progress | None, cancelled: threading.Event) -> None:
        def report(name: str, done: int, total: int | None) -> None:
            if cancelled.is_set():
                raise SubmarineError("The upload was cancelled.")
            if progress:
                progress(name, done, total)

        def check(content_hash: str) -> None:
            # The name may come from a fingerprint, and the files may have changed since that was taken.
            if content_hash != (self._known_hash(item) or content_hash):
                raise changed_meanwhile(item.source)

        def chunks() -> Iterator[bytes]:
            read = _reported(item, report)
            return _hashed(read, check) if item.is_local and item.content.size is None else read

        if item.build:
            report(item.source, 0, None)
            with item.build(report) as built:
                return self._put(path, replace(item, content=built, build=None, is_local=False), progress, cancelled)
        # Another submit was faster. Replacing its file would change the time that YARN checks it by.
        with contextlib.suppress(FileExistsError):
            self._store.files.publish(path, Content(chunks, item.content.size), replace=False)

    def _put_and_hash(self, item: Item, progress: Progress | None) -> str:
        files, hashes = self._store.files, list[str]()
        temporary = temporary_beside(self._path("unnamed", item))
        content = Content(lambda: _hashed(_reported(item, progress), hashes.append), item.content.size)
        try:
            files.write(temporary, content)
            self._note_hash(item, hashes[-1])
            path = self._path(hashes[-1], item)
            with contextlib.suppress(FileExistsError):
                files.rename(temporary, path, replace=False)
            return path
        finally:
            with contextlib.suppress(Exception):
                files.delete(temporary)

    def _hash(self, item: Item) -> str:
        if known := self._known_hash(item):
            return known
        digest = hashlib.sha256()
        for chunk in item.content.chunks():
            digest.update(chunk)
        self._note_hash(item, digest.hexdigest())
        return digest.hexdigest()

    def _known_hash(self, item: Item) -> str | None:
        memo = self._hash_folder / item.fingerprint if item.fingerprint else None
        known = memo.read_text() if memo and memo.is_file() else ""
        return known if len(known) == 2 * hashlib.sha256().digest_size else None

    def _note_hash(self, item: Item, content_hash: str) -> None:
        if item.fingerprint and self._remember:
            # It only saves time, so a read-only home must not stop a submit.
            with contextlib.suppress(OSError):
                self._hash_folder.mkdir(parents=True, exist_ok=True)
                (self._hash_folder / item.fingerprint).write_text(content_hash)


def _reported(item: Item, progress: Progress | None) -> Iterator[bytes]:
    sent = 0
    for chunk in item.content.chunks():
        yield chunk
        sent += len(chunk)
        if progress:
            progress(item.source, sent, item.content.size)


def _hashed(chunks: Iterable[bytes], on_end: Callable[[str], None]) -> Iterator[bytes]:
    """Yields the chunks, and hashes each in another thread while the caller sends it."""
    digest = hashlib.sha256()
    with ThreadPoolExecutor(1) as hasher:
        for chunk in chunks:
            hashing = hasher.submit(digest.update, chunk)
            yield chunk
            hashing.result()
    on_end(digest.hexdigest())

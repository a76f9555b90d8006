"""Uploads the files of one task's views under hidden names, from where a commit renames them into place."""

import itertools
import os
import posixpath
import zlib
from typing import Callable, Dict, Iterator, List, Set, Tuple

from ...common.checkpoints.scan import LocalFile, cause_of
from ...common.files import Content, FileSystem, content_of
from ...common.protocol.snapshots import Part, SentFile
from ...common.system.text import to_bytes
from .disk import Changed, Disk, Unreadable
from .watching import Held, View


class Sender:
    """Uploads the views of one attempt, and each version of a file only once."""

    def __init__(self, disk: Disk, files: FileSystem, uploads: str, has_peers: bool) -> None:
        """`uploads` is the folder for them. With `has_peers`, a checksum tells whether two tasks wrote the same."""
        self._disk = disk
        self._files = files
        self._uploads = uploads
        self._has_peers = has_peers
        self._names = map((os.urandom(6).hex() + "-{}").format, itertools.count())
        self.sent: Dict[Tuple[str, LocalFile], SentFile] = {}
        self._logs: Dict[str, SentFile] = {}
        # The uploads that are in no part, so that the coordinator knows nothing of them.
        self._unreported: Set[str] = set()

    def send(self, view: View, on_sent: Callable[[str], None] = lambda source: None) -> Part:
        """Uploads a view, oldest file first, so that times keep their order. Raises `Changed` or `OSError`."""
        files, unreadable = {}, dict(view.unreadable)
        for path, held in sorted(view.files.items(), key=lambda item: (item[1].file.modified, item[0])):
            try:
                if (path, held.file) not in self.sent:
                    self.sent[path, held.file] = self.upload(held)
                    on_sent(held.source)
                files[path] = self.sent[path, held.file]._replace(stands_alone=held.is_log)
            except Unreadable as error:
                unreadable[path] = cause_of(error.args[0])
            except Changed:
                if not held.is_log:
                    raise
                files.update({path: self._logs[path]} if path in self._logs else {})
        self._logs = {path: file for path, file in files.items() if file.stands_alone}
        self._unreported.difference_update(file.upload for file in files.values())
        superseded = {path: version for path, version in view.superseded.items() if version}
        return Part(view.id, files, superseded, view.removed_folders, unreadable)

    def has_sent(self, view: View) -> bool:
        return all(held.is_log or (path, held.file) in self.sent for path, held in view.files.items())

    def forget_all_but(self, view: View) -> None:
        """Drops the uploads of spoilt views, which would pile up. Call it before a later view is sent."""
        self.sent = {key: file for key, file in self.sent.items() if _is_in(view, *key)}
        for name in self._unreported - {file.upload for file in self.sent.values()}:
            self._files.delete(posixpath.join(self._uploads, name))
            self._unreported.discard(name)

    def upload(self, held: Held) -> SentFile:
        name = next(self._names)
        path, checksums = posixpath.join(self._uploads, name), [0]
        self._unreported.add(name)
        self._files.write(path, self.content(held, checksums), mode_of(held.file))
        entry = self._files.stat(path)
        if not entry:
            raise FileNotFoundError(f"{path} was removed")
        checksum = f"{entry.size}:{checksums[0]:x}" if self._has_peers else ""
        return SentFile(name, entry.version, held.file.modified, checksum, held.since, held.is_log)

    def content(self, held: Held, checksums: List[int]) -> Content:
        """Yields the file's bytes, and then adds their checksum to the list."""
        link = held.file.link and content_of(to_bytes(held.file.link))

        def chunks() -> Iterator[bytes]:
            checksums[0] = 0
            for chunk in link.chunks() if link else self._disk.chunks(held.source, held.file, held.is_log):
                if self._has_peers:
                    checksums[0] = zlib.crc32(chunk, checksums[0])
                yield chunk

        return Content(chunks, link.size if link else held.file.size)


def mode_of(file: LocalFile) -> int:
    return 0o755 if file.executable else 0o644


def _is_in(view: View, path: str, file: LocalFile) -> bool:
    return path in view.files and view.files[path].file == file

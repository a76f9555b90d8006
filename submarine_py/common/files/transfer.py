"""Repeating work during an outage of HDFS, and copying many files to the local disk at once."""

import contextlib
import errno
import fcntl
import logging
import os
import shutil
import threading
import time
from collections import Counter
from typing import Callable, Generator, Iterable, Iterator, NamedTuple, Optional, Sequence, Tuple, TypeVar

from ..system.retry import Backoff
from ..system.text import from_native, to_native
from .filesystem import Entry, FileSystem, LocalFileSystem, temporary_beside

_FOLDER = "__submarine_fetched"
_LOCK_POLL_SECONDS = 0.1
log = logging.getLogger(__name__)
T = TypeVar("T")
THREADS = 8
OUTAGE_SECONDS = 120
# This is HDFS's usual block size, so that each part comes from a DataNode that holds it.
_PART_BYTES = 128 * 1024 * 1024
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5


def node_folder() -> str:
    """Returns the node's folder for fetched files. The first task there puts it on the application's emptiest disk."""
    listed = os.environ["LOCAL_DIRS"]
    # The local runtime has one folder, whose path may have a comma.
    disks = [listed] if os.path.isdir(listed) else sorted(listed.split(","))
    link = os.path.join(disks[0], f"{_FOLDER}.link")
    with contextlib.suppress(FileExistsError):
        os.symlink(os.path.join(max(disks, key=lambda disk: shutil.disk_usage(disk).free), _FOLDER), link)
    os.makedirs(os.readlink(link), 0o700, exist_ok=True)
    return from_native(os.readlink(link))


@contextlib.contextmanager
def locked(path: str, cancelled: threading.Event) -> Iterator[None]:
    with open(to_native(path), "ab") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if cancelled.wait(_LOCK_POLL_SECONDS):
                raise Cancelled()
        yield


class Cancelled(Exception):
    """The caller has no more use for the work."""


class Download(NamedTuple):
    source: str
    target: str
    size: int
    modified: float
    mode: int
    file_id: int = 0


def changed(path: str) -> OSError:
    return OSError(errno.ESTALE, "it has changed since it was listed", path)


def is_outage(error: Exception) -> bool:
    """Whether HDFS is out of reach, in safe mode or short of DataNodes. Only the local disk's errors name a file."""
    if isinstance(error, OSError) and error.errno in (errno.EIO, errno.EROFS):
        return not error.filename
    return isinstance(error, ConnectionError)


def despite_outages(
    step: Callable[[], T], patience: float = OUTAGE_SECONDS, cancelled: Optional[threading.Event] = None
) -> T:
    """Repeats the step for up to `patience` seconds, as a NameNode may restart or be in safe mode."""
    backoff = Backoff(patience, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
    while True:
        try:
            return step()
        except OSError as error:
            if not is_outage(error) or backoff.is_over:
                raise
            log.warning("the store is out of reach, trying again: %s", error)
        if (cancelled or threading.Event()).wait(backoff.next_pause()):
            raise Cancelled()


def read_exactly(
    files: FileSystem, path: str, start: int, end: int, patience: float = OUTAGE_SECONDS, file_id: int = 0
) -> Generator[bytes, None, None]:
    """Reads a range, and resumes after an outage until nothing has come for `patience` seconds. Pauses yield b"".

    Give the `file_id` to read up to the file's listed end. It then fails if a longer file has taken the path.
    """
    backoff, is_in_doubt = Backoff(patience, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS), False
    while start < end:
        try:
            # One more byte shows a longer file, with no further request.
            for chunk in files.read(path, start, end - start + (1 if file_id else 0)):
                is_in_doubt |= len(chunk) > end - start
                chunk = chunk[: end - start]
                start += len(chunk)
                yield chunk
                backoff.reset()
            if start != end:
                raise changed(path)
        except OSError as error:
            if "out of the range" in str(error):
                raise changed(path) from None
            if not is_outage(error) or backoff.is_over:
                raise OSError(error.errno or errno.EHOSTDOWN, error.strerror or str(error), path) from error
            log.info("cannot read %s, and will try again: %s", path, error)
            yield b""
            is_in_doubt = True
            time.sleep(backoff.next_pause())
    if is_in_doubt and file_id:
        # On HDFS, a file that keeps its id can only have been appended to. On a disk, it may have been rewritten.
        now = files.stat(path)
        if isinstance(files, LocalFileSystem) or not now or now.file_id != file_id:
            raise changed(path)


def read_whole(files: FileSystem, path: str, entry: Entry) -> Iterator[bytes]:
    """Reads a file as it was listed, and fails if it has been replaced."""
    return filter(None, read_exactly(files, path, 0, entry.size, file_id=entry.file_id))


def in_parallel(work: Callable[[T], None], items: Iterable[T], cancelled: threading.Event) -> None:
    """Works on the items in threads, with no memory kept for each. The first fault sets `cancelled`, and is raised."""
    pending, lock, faults = iter(items), threading.Lock(), []

    def work_through_items() -> None:
        try:
            while not cancelled.is_set():
                with lock:
                    item = next(pending)
                work(item)
        except (StopIteration, Cancelled):
            pass
        except BaseException as fault:
            faults.append(fault)
            cancelled.set()

    threads = [threading.Thread(target=work_through_items, daemon=True) for _ in range(THREADS)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException:
        cancelled.set()
        # Give the threads time to remove what they left half written.
        deadline = time.monotonic() + _LONGEST_PAUSE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
        raise
    if cancelled.is_set():
        raise faults[0] if faults else Cancelled()


def download_all(
    files: FileSystem,
    downloads: Sequence[Download],
    on_bytes: Callable[[int], None],
    cancelled: threading.Event,
    patience: float = OUTAGE_SECONDS,
) -> None:
    """Downloads each file whole or not at all, with its source's time. Large files come in several parts at once."""
    lock, parts_left = threading.Lock(), Counter()  # type: Tuple[threading.Lock, Counter[str]]

    def parts() -> Iterator[Tuple[Download, str, int]]:
        for download in downloads:
            starts, temporary = range(0, download.size or 1, _PART_BYTES), temporary_beside(download.target)
            parts_left[temporary] = len(starts)
            yield from ((download, temporary, start) for start in starts)

    def fetch(part: Tuple[Download, str, int]) -> None:
        download, temporary, start = part
        end, file_id = min(start + _PART_BYTES, download.size), download.file_id if download.size <= _PART_BYTES else 0
        chunks = read_exactly(files, download.source, start, end, patience, file_id)
        with _errors_naming(download.target, temporary), contextlib.closing(chunks):
            os.makedirs(os.path.dirname(to_native(temporary)), exist_ok=True)
            with open(os.open(to_native(temporary), os.O_WRONLY | os.O_CREAT, download.mode | 0o200), "wb") as file:
                file.seek(start)
                for chunk in chunks:
                    if cancelled.is_set():
                        raise Cancelled()
                    file.write(chunk)
                    with lock:
                        on_bytes(len(chunk))
            with lock:
                parts_left[temporary] -= 1
                is_whole = not parts_left[temporary]
            if is_whole:
                _publish(files, download, to_native(temporary))
                del parts_left[temporary]

    try:
        in_parallel(fetch, parts(), cancelled)
    finally:
        for temporary in list(parts_left):
            with contextlib.suppress(OSError):
                os.unlink(to_native(temporary))


def _publish(files: FileSystem, download: Download, temporary: str) -> None:
    if download.size > _PART_BYTES:
        # Its parts could otherwise be those of two files.
        now = files.stat(download.source)
        if not now or (now.size, now.modified) != (download.size, download.modified):
            raise changed(download.source)
    if not download.mode & 0o200:
        os.chmod(temporary, download.mode)
    os.utime(temporary, (download.modified, download.modified))
    os.replace(temporary, to_native(download.target))


@contextlib.contextmanager
def _errors_naming(target: str, temporary: str) -> Iterator[None]:
    """Makes errors name the target, since that of a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, to_native(temporary)):
            error.filename, error.filename2 = target, None
        raise

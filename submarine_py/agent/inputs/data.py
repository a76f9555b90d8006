"""Fetches a job's data once for each node, and gives each task a folder of links to its part."""

import asyncio
import contextlib
import errno
import logging
import os
import posixpath
import threading
from typing import Callable, Dict, List, Optional, Tuple

from ...common.checkpoints.scan import cause_of
from ...common.files import Entry, FileSystem, LocalFileSystem, transfer
from ...common.files.transfer import Download, locked, node_folder
from ...common.protocol import ClusterMap, Plan, Problem, Reason, RolePlan
from ...common.protocol.data import DATA_LINK, DataFile, DataList, DataSet, Share, deal
from ...common.protocol.stores import open_store
from ...common.system.text import from_native, to_native
from ...common.system.waiting import in_thread
from .disk_room import DiskRoom
from .workspace import make_own_folder

log = logging.getLogger(__name__)
_REPORT_SECONDS = 1
# With fewer files of a folder to check, asking for each costs less than listing it.
_WORTH_A_LISTING = 8


class TaskData:
    def __init__(self, plan: Plan, role: RolePlan, task: str) -> None:
        self._plan = plan
        self._role = role
        self._task = task
        # An outage is given up on early enough to name the file before the start deadline ends the job.
        self._patience = min(transfer.OUTAGE_SECONDS, plan.start_timeout / 2)
        self._has_unsharded = False
        self._linked_shares: List[Optional[Share]] = []
        self._fetched = self._total = 0
        # Progress goes to the coordinator through this, once there is a link.
        self.send: Callable[..., None] = lambda kind, **fields: None

    async def fetch(self, index: int, cluster: Optional[ClusterMap], stopping: asyncio.Event) -> Optional[Problem]:
        """Fetches the task's data, and reports progress. With no `cluster`, it assumes the job's submitted size."""
        cancelled, reported = threading.Event(), None
        work = asyncio.ensure_future(in_thread(self._fetch_share, self._share(index, cluster), cancelled))
        try:
            while not work.done():
                await asyncio.wait([work], timeout=min(_REPORT_SECONDS, self._plan.start_timeout / 4))
                if stopping.is_set():
                    return None
                if self._fetched != reported and (self._fetched or not work.done()):
                    reported = self._fetched
                    self.send("fetching", fetched=reported, total=self._total)
            work.result()
            self.send("fetched")
        except (OSError, ValueError) as error:
            log.warning("cannot fetch the data: %r", error)
            return Reason.LAUNCH_FAILED, f"{self._task} could not fetch its data: {_explain(error)}."
        finally:
            cancelled.set()
            work.cancel()
        return None

    def _share(self, index: int, cluster: Optional[ClusterMap]) -> Optional[Share]:
        takers = [role for role in self._plan.roles if role.takes_shard]
        counts = [role.replicas if cluster is None else len(cluster.get(role.name, [])) for role in takers]
        if self._role not in takers or index >= counts[takers.index(self._role)]:
            return None
        return Share(sum(counts[: takers.index(self._role)]) + index, sum(counts))

    def _fetch_share(self, share: Optional[Share], cancelled: threading.Event) -> None:
        """Downloads and links the data. It may be repeated with another share. With none, shards are left empty."""
        if self._linked_shares == [share]:
            return
        self._linked_shares, listed = [], LocalFileSystem().load(DATA_LINK, DataList)
        assert listed
        wanted = {
            number: (data, (deal(data.files, share) if share else []) if data.sharded else data.files)
            for number, data in enumerate(listed.sets)
            if data.sharded or not self._has_unsharded
        }
        node = node_folder()
        self._fetched, self._total = 0, sum(file.size for _, files in wanted.values() for file in files)
        for number, (data, files) in wanted.items():
            # Shards do not overlap, so their tasks need not take turns.
            with contextlib.ExitStack() if data.sharded else locked(f"{node}/{number}.lock", cancelled):
                self._download(data, files, f"{node}/{number}", cancelled)
            _link_into_task(data, files, f"{node}/{number}", f"{node}/{self._task}.{number}")
        self._linked_shares, self._has_unsharded = [share], True

    def _download(self, data: DataSet, files: List[DataFile], folder: str, cancelled: threading.Event) -> None:
        def count(size: int) -> None:
            self._fetched += size

        store = open_store(self._plan, data.store)
        every = []
        for file in files:
            target, mode = f"{folder}/{_name_of(data, file)}", 0o555 if file.executable else 0o444
            every.append(Download(data.source_of(file), target, file.size, file.modified, mode))
        missing = [each for each in every if not os.path.exists(to_native(each.target))]
        self._fetched += sum(file.size for file in files) - sum(each.size for each in missing)
        room = DiskRoom(self._plan.most_disk_share, self._plan.least_free_bytes)
        try:
            room.download(store, missing, count, cancelled, self._patience)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            fix = "Use --data-shard with more workers, or read it in place through hdfs://"
            raise OSError(errno.ENOSPC, f"{error.strerror}. {fix}", data.root) from None
        # Every file is checked, since the task that fetched the others may have died before it checked them.
        by_folder: Dict[str, List[Download]] = {}
        for each in every:
            by_folder.setdefault(posixpath.dirname(each.source), []).append(each)
        transfer.in_parallel(lambda item: self._check_unchanged(store, item), by_folder.items(), cancelled)

    def _check_unchanged(self, store: FileSystem, item: Tuple[str, List[Download]]) -> None:
        folder, downloads = item
        entries = transfer.despite_outages(lambda: _entries(store, folder, downloads), self._patience)
        for each in downloads:
            now = entries.get(posixpath.basename(each.source))
            if not now or (now.size, now.modified) != (each.size, each.modified):
                raise transfer.changed(each.source)


def _explain(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error).rstrip(".")
    cause = "it was deleted or moved after the submit" if isinstance(error, FileNotFoundError) else cause_of(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def _entries(store: FileSystem, folder: str, downloads: List[Download]) -> Dict[str, Entry]:
    if len(downloads) < _WORTH_A_LISTING:
        return {entry.name: entry for entry in (store.stat(each.source) for each in downloads) if entry}
    names = {posixpath.basename(each.source) for each in downloads}
    return {entry.name: entry for entry in store.list_in_pages(folder) if entry.name in names}


def _name_of(data: DataSet, file: DataFile) -> str:
    return file.path or posixpath.basename(data.root)


def _link_into_task(data: DataSet, files: List[DataFile], copies: str, own: str) -> None:
    """Links the node's copies into a folder of the task's own, so that its changes there affect no other task."""
    target, is_mounted = to_native(data.target), os.path.isabs(data.target)
    is_one_file = any(not file.path for file in data.files) and not is_mounted
    # Docker has mounted an empty folder in memory there, which only symbolic links can lead out of.
    view, link = (target, os.symlink) if is_mounted else (to_native(own), os.link)
    os.makedirs(view, exist_ok=True)
    for name in os.listdir(view):
        LocalFileSystem().delete(from_native(os.path.join(view, name)))
    names = [to_native(_name_of(data, file)) for file in files]
    for folder in {*map(os.path.dirname, names), *map(to_native, data.folders)}:
        os.makedirs(os.path.join(view, folder), exist_ok=True)
    for name in names:
        link(os.path.join(to_native(copies), name), os.path.join(view, name))
    if not is_mounted:
        make_own_folder(os.path.dirname(target))
        LocalFileSystem().delete(data.target)
        os.symlink(os.path.join(view, to_native(posixpath.basename(data.root))) if is_one_file else view, target)

"""Turns a listing into a job's list of data. A submit does this, or the master once the job that it waits for ends."""

import logging
import posixpath
import re
from typing import Collection, Dict, Optional, Tuple

from .checkpoints.scan import LINK_SUFFIX, local_name
from .files import Entry, FileSystem, globs
from .protocol import StorePath, name_list
from .protocol.data import DataFile, DataRequest, DataSet
from .protocol.snapshots import CONFLICTS, UNFINISHED
from .protocol.trials import BEST, Objective, TrialRecord, best_of
from .refusals import Refusal

log = logging.getLogger(__name__)
_MARKERS = re.compile(r"(^|/)(_SUCCESS|_temporary|_(common_)?metadata|_(started|committed)_\w+|\..*\.crc)(/|$)")
# This maps a path below the target to the stored path and entry of that file or folder.
Found = Dict[str, Tuple[str, Entry]]


def part_of_outputs(
    files: FileSystem,
    job: str,
    outputs: Found,
    wanted: str,
    trials: Optional[Collection[TrialRecord]],
    objective: Optional[Objective],
) -> Tuple[str, Found]:
    """Returns what `job:JOB/WANTED` stands for, and the folder that holds it all. Only a sweep has `trials`."""
    # The folders of unfinished and conflicting files are included only if the source names them.
    aside = {UNFINISHED, CONFLICTS}.difference(wanted.split("/"))
    listed = {path: item for path, item in outputs.items() if aside.isdisjoint(path.split("/")[:2])}
    if trials is not None:
        first, slash, below = wanted.partition("/")
        wanted = best_of(job, trials, objective).starts[-1].folder + slash + below if first == BEST else wanted
        # Each start of a trial has a folder, and only the last one has its result.
        counted = {trial.starts[-1].folder for trial in trials if trial.starts}
        listed = {path: item for path, item in listed.items() if path.partition("/")[0] in counted}
    found = _part_of(_with_links_followed(files, listed), posixpath.normpath(f"/{wanted}").lstrip("/"))
    if not found:
        raise Refusal(f"{job} has no outputs{f' at {wanted}' if wanted else ''}. See `submarine download {job}`.")
    root = posixpath.commonpath([stored for stored, _ in found.values()])
    return posixpath.dirname(root) if len(found) == 1 and "" not in found else root, found


def data_set_of(request: DataRequest, place: StorePath, found: Found) -> DataSet:
    files = {path: item for path, item in found.items() if not item[1].is_folder}
    files = _without_hidden(request, files) if request.sharded else files
    _check_count(request, files)
    root, listed = place.path.rstrip("/"), []
    for path, (stored, entry) in sorted(files.items()):
        below = stored[len(root) + 1 :]
        listed.append(DataFile(path, entry.size, entry.modified, entry.executable, None if below == path else below))
    empty = set() if request.sharded else found.keys() - files.keys() - set(map(posixpath.dirname, found)) - {""}
    return DataSet(place.store, place.path, request.target, request.sharded, listed, sorted(empty))


def _with_links_followed(files: FileSystem, found: Found) -> Found:
    """Replaces each link, such as `latest`, with the files that it leads to. A link is stored as a small file."""
    followed = {path: item for path, item in found.items() if not path.endswith(LINK_SUFFIX)}
    for path in sorted(found.keys() - followed.keys()):
        link = b"".join(files.read(found[path][0], 0, 4096)).decode("utf-8", "surrogateescape")
        inside = _part_of(followed, posixpath.normpath(posixpath.join(posixpath.dirname(path), link)))
        followed.update((posixpath.join(local_name(path), below).rstrip("/"), item) for below, item in inside.items())
    return followed


def _part_of(found: Found, wanted: str) -> Found:
    if not wanted:
        return found
    root, is_wanted, wildcard = wanted, globs.matcher(wanted), globs.GLOB.search(wanted)
    if wildcard and wanted not in found:
        root = posixpath.dirname(wanted[: wildcard.start()])
    return {
        path[len(root) :].lstrip("/"): item
        for path, item in found.items()
        if (f"{path}/".startswith(f"{root}/") if root == wanted else is_wanted(path))
    }


def _without_hidden(request: DataRequest, files: Found) -> Found:
    hidden = set(filter(globs.is_hidden, files))
    unusual = [path for path in hidden if not _MARKERS.search(path)]
    if unusual:
        log.warning("Left out of %s, as Hadoop hides such names: %s", request.source, name_list(unusual, 5))
    # Through a link, one file can have two paths.
    once = {stored: path for path, (stored, _) in sorted(files.items(), reverse=True) if path not in hidden}
    return {path: files[path] for path in once.values()}


def _check_count(request: DataRequest, files: Found) -> None:
    count, filled = len(files), sum(1 for _, entry in files.values() if entry.size)
    if not count:
        raise Refusal(f"The data {request.source} has no files. See `submarine data ls`.")
    if filled < request.shards:
        empty = f" and {count - filled} empty" if filled < count else ""
        raise Refusal(
            f"{request.source} has {filled} {'file' if filled == 1 else 'files'}{empty}, too few for {request.shards} "
            "workers to get one each. Use fewer workers, split the files, or use --data."
        )
    if count > request.most_files:
        raise Refusal(
            f"{request.source} has over {request.most_files:,} files. Pack them, or take a part of them with a glob."
        )

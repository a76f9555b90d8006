"""Lists a job's data at the submit, and refuses data that its tasks could not fetch."""

import logging
import os
import posixpath
import re
from dataclasses import replace

from ...common.checkpoints.scan import LINK_SUFFIX, cause_of, local_name
from ...common.files import Entry
from ...common.protocol import State, name_list
from ...common.protocol.data import DataFile, DataSet
from ...common.protocol.snapshots import CONFLICTS, UNFINISHED
from ...errors import InvalidInput, JobNotFound
from ...job import Data, Job, is_url, mask_text
from ...job.data import ANY_END, GLOB, JOB_PREFIX
from ...runtimes import Runtime
from ...store import Location, listing
from ..lookup import find_ours
from ..run_outputs import RunOutputs
from ..status.reading import observe
from ..trials import RunTrials

log = logging.getLogger(__name__)
_MOST_FILES = 1_000_000
_MARKERS = re.compile(r"(^|/)(_SUCCESS|_temporary|_(common_)?metadata|_(started|committed)_\w+|\..*\.crc)(/|$)")
# This maps a path below the target to the stored path and entry of that file or folder.
_Found = dict[str, tuple[str, Entry]]


def resolve(runtime: Runtime, job: Job, data: Data) -> tuple[Data, DataSet]:
    """Returns `data` with a source that names its file system, and the list of its files."""
    source = runtime.settings.data_path(data.source)
    try:
        if source.startswith(JOB_PREFIX):
            location, found, source = _outputs_of(runtime, job, source.removeprefix(JOB_PREFIX))
        else:
            location, found = _at_path(runtime, source)
        files = {path: item for path, item in found.items() if not item[1].is_folder}
        files = _without_hidden(data, files) if data.sharded else files
        _check_count(job, data, files)
        _check_readable(location, files)
    except (PermissionError, NotADirectoryError) as error:
        where = f" ({error.filename})" if error.filename else ""
        message = f"Cannot read the data {mask_text(data.source)}: {cause_of(error)}{where}. Ask its owner for access."
        raise InvalidInput(message) from None
    root = location.path.rstrip("/")
    listed = []
    for path, (stored, entry) in sorted(files.items()):
        below = stored[len(root) + 1 :]
        listed.append(DataFile(path, entry.size, entry.modified, entry.executable, None if below == path else below))
    empty = found.keys() - files.keys() - set(map(posixpath.dirname, found)) - {""}
    data_set = DataSet(*location.place, data.path, data.sharded, listed, [] if data.sharded else sorted(empty))
    return replace(data, source=source, target=data.path), data_set


def _at_path(runtime: Runtime, source: str) -> tuple[Location, _Found]:
    location = runtime.locations.for_agents(source)
    if not location:
        raise InvalidInput(
            f"Tasks cannot fetch {mask_text(source)} by themselves. Copy it with `submarine data put`, "
            "or send it with --localization."
        )
    root, matches = listing.matches(location.files, location.path)
    if not matches:
        raise InvalidInput(_why_missing(location, source))
    inside = listing.below(location.files, [path for path, entry in matches.items() if entry.is_folder])
    every = {path: entry for path, entry in (*matches.items(), *inside) if not listing.is_special(entry)}
    found = {path[len(root) :].lstrip("/"): (path, entry) for path, entry in every.items()}
    return replace(location, path=root), found


def _why_missing(location: Location, source: str) -> str:
    where = location.uri_prefix + location.path
    missing = f"Nothing matches {where}." if GLOB.search(source) else f"The data {where} does not exist."
    if location.description and not is_url(source) and os.path.exists(os.path.expanduser(source)):
        return f"{missing} It is on this machine: copy it with `submarine data put`, or send it with --localization."
    if re.fullmatch(r"[\w.-]+", source):
        return f"{missing} Nor does a setting submarine.data.{source} say what that name stands for."
    return f"{missing} See `submarine data ls`."


def _outputs_of(runtime: Runtime, job: Job, text: str) -> tuple[Location, _Found, str]:
    spelt, _, wanted = text.partition("/")
    name = spelt.removesuffix(ANY_END)
    if name == job.name:
        raise InvalidInput(f"{name} cannot be its own data. To go on from its outputs, use --resume.")
    try:
        run = find_ours(runtime, name)
    except JobNotFound as error:
        raise InvalidInput(str(error)) from None
    seen = observe(run)
    if not (state := seen.status.state).ended:
        raise InvalidInput(f"{name} is {state}, so its outputs are not final. Run `submarine wait {name}` first.")
    if state != State.SUCCEEDED and name == spelt:
        raise InvalidInput(
            f"{name} is {state}, so its outputs may be incomplete. To use them all the same, write "
            f"{JOB_PREFIX}{name}{ANY_END}."
        )
    outputs = RunOutputs(run)
    # The folders of unfinished and conflicting files are included only if the source names them.
    aside = {UNFINISHED, CONFLICTS}.difference(wanted.split("/"))
    listed = {path: item for path, item in outputs.list().items() if aside.isdisjoint(path.split("/")[:2])}
    if run.record.trials:
        # Each start of a trial has a folder, and only the last one has its result.
        counted = {trial.starts[-1].folder for trial in RunTrials(run).records(seen.state).values() if trial.starts}
        listed = {path: item for path, item in listed.items() if path.partition("/")[0] in counted}
    found = _with_links_followed(outputs, listed)
    for notice in outputs.notices:
        log.warning("%s: %s", name, notice)
    if not (found := _part_of(found, posixpath.normpath(f"/{wanted}").lstrip("/"))):
        where = f" at {wanted}" if wanted else ""
        raise InvalidInput(f"{name} has no outputs{where}. See `submarine download {name}`.")
    assert run.record.outputs
    location = runtime.locations.reopen(run.record.outputs)
    root = posixpath.commonpath([stored for stored, _ in found.values()])
    if len(found) == 1 and "" not in found:
        root = posixpath.dirname(root)
    return replace(location, path=root), found, str(run.record.checkpoint_path)


def _with_links_followed(outputs: RunOutputs, found: _Found) -> _Found:
    """Replaces each link, such as `latest`, with the files that it leads to. A link is stored as a small file."""
    followed = {path: item for path, item in found.items() if not path.endswith(LINK_SUFFIX)}
    for path in sorted(found.keys() - followed.keys()):
        link = os.fsdecode(b"".join(outputs.files.read(found[path][0], 0, 4096)))
        inside = _part_of(followed, posixpath.normpath(posixpath.join(posixpath.dirname(path), link)))
        followed |= {posixpath.join(local_name(path), below).rstrip("/"): item for below, item in inside.items()}
    return followed


def _part_of(found: _Found, wanted: str) -> _Found:
    if not wanted:
        return found
    root, is_wanted = wanted, listing.matcher(wanted)
    if (wildcard := GLOB.search(wanted)) and wanted not in found:
        root = posixpath.dirname(wanted[: wildcard.start()])
    return {
        path[len(root) :].lstrip("/"): item
        for path, item in found.items()
        if (f"{path}/".startswith(f"{root}/") if root == wanted else is_wanted(path))
    }


def _without_hidden(data: Data, files: _Found) -> _Found:
    hidden = {path for path in files if listing.is_hidden(path)}
    if unusual := [path for path in hidden if not _MARKERS.search(path)]:
        log.warning("Left out of the shards of %s, as Hadoop hides such names: %s", data.path, name_list(unusual, 5))
    # Through a link, one file can have two paths.
    once = {stored: path for path, (stored, _) in sorted(files.items(), reverse=True) if path not in hidden}
    return {path: files[path] for path in once.values()}


def _check_count(job: Job, data: Data, files: _Found) -> None:
    count, filled = len(files), sum(1 for _, entry in files.values() if entry.size)
    source, workers = mask_text(data.source), sum(role.replicas for role in job.roles if job.takes_shard(role))
    if not count:
        raise InvalidInput(f"The data {source} has no files. See `submarine data ls`.")
    if data.sharded and filled < workers:
        empty = f" and {count - filled} empty" if filled < count else ""
        raise InvalidInput(
            f"{source} has {filled} {'file' if filled == 1 else 'files'}{empty}, too few for {workers} workers to get "
            "one each. Use fewer workers, split the files, or use --data."
        )
    if count > _MOST_FILES:
        raise InvalidInput(f"{source} has over {_MOST_FILES:,} files. Pack them, or read them through hdfs://.")


def _check_readable(location: Location, files: _Found) -> None:
    """Opens one file for each combination of owner, group and mode. It reads none of the bytes."""
    for stored in {(entry.owner, entry.group, entry.mode): stored for stored, entry in files.values()}.values():
        b"".join(location.files.read(stored, 0, 0))

"""What local files add to a submit, against curl."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from .bench import Bench
from .peers import CURL
from .report import Row, capped, within
from .timing import Timing, interleaved, peaks, seconds

_MIB, _GIB = 2**20, 2**30
_SMALL_FILES, _SMALL_BYTES = 2000, 20_000
# The client trusts the times of files only once they are this old.
_SETTLED_SECONDS = 2


def measure(bench: Bench) -> Iterator[Row]:
    large, small = _make_large_file(bench), _make_small_files(bench)
    time.sleep(_SETTLED_SECONDS)
    bench.submit_only()
    first = interleaved(
        bench.rounds,
        {
            "none": bench.submit_only,
            "large": lambda: _submit_afresh(bench, large),
            "curl": lambda: put_by_curl(bench, large),
            "small": lambda: _submit_afresh(bench, small),
            "tar": lambda: put_by_curl(bench, small),
        },
    )
    yield within("Upload of 1 GiB", _added(first["large"], first["none"]), "`curl -T`", seconds(first["curl"]), 1.2)
    added = _added(first["small"], first["none"])
    yield within("Upload of 2,000 small files", added, "`tar` and `curl`", seconds(first["tar"]), 5)
    yield capped("Peak memory of those submits", peaks(first["large"] + first["small"]), 100, "MiB")

    both = ("--localization", f"{large}:large", "--localization", f"{small}:small")
    bench.submit_only(*both)
    again = interleaved(bench.rounds, {"none": bench.submit_only, "both": lambda: bench.submit_only(*both)})
    _forget_uploads(bench)
    large.unlink()
    yield within("The same submit again, with both", seconds(again["both"]), "no files", seconds(again["none"]), 1.15)


def measure_huge(bench: Bench) -> Iterator[Row]:
    if shutil.disk_usage(bench.cluster.folder).free < 15 * _GIB:
        raise RuntimeError(f"This section needs 15 GiB free in {bench.cluster.folder}.")
    huge = bench.scratch / "huge"
    with open(huge, "wb") as sparse:
        sparse.truncate(10 * _GIB)
    timing = _submit_afresh(bench, huge, "--conf", "submarine.localization.max-allowed-file-size-mb=20000")
    yield capped(f"Peak memory of a submit with 10 GiB, which took {timing.seconds:.0f} s", peaks([timing]), 100, "MiB")


def _added(with_files: Sequence[Timing], without: Sequence[Timing]) -> list[float]:
    return [one.seconds - other.seconds for one, other in zip(with_files, without, strict=True)]


def _submit_afresh(bench: Bench, source: Path, *flags: str) -> Timing:
    try:
        return bench.submit_only("--localization", f"{source}:data", *flags)
    finally:
        _forget_uploads(bench)


def _forget_uploads(bench: Bench) -> None:
    """The agent stays, as it does for a submit with no files."""
    shutil.rmtree(bench.scratch / "home/hashes", ignore_errors=True)
    cache = f"/user/{bench.user}/submarine/cache"
    for entry in bench.hdfs.list(cache):
        if entry.size > 10 * _MIB:
            bench.hdfs.delete(f"{cache}/{entry.name}")
    bench.flush_disk()


def put_by_curl(bench: Bench, source: Path) -> Timing:
    target = f"/user/{bench.user}/by-curl"
    url = f"{bench.cluster.namenode_url}/webhdfs/v1{target}?op=CREATE&user.name={bench.user}"
    # With --location, curl would send the NameNode a part of the body too.
    curl = " ".join(CURL)
    put = f"""{curl} -T "$1" "$({curl} -X PUT -w '%{{redirect_url}}' '{url}')" """
    if source.is_dir():
        timing = bench.run("sh", "-c", f'tar -cf "$1" -C "$2" . && {put}', "sh", bench.scratch / "small.tar", source)
    else:
        timing = bench.run("sh", "-c", put, "sh", source)
    bench.hdfs.delete(target)
    bench.flush_disk()
    return timing


def _make_large_file(bench: Bench) -> Path:
    path, block = bench.scratch / "large", os.urandom(_MIB)
    with open(path, "wb") as file:
        file.writelines([block] * (_GIB // _MIB))
    return path


def _make_small_files(bench: Bench) -> Path:
    folder = bench.scratch / "small"
    for number in range(_SMALL_FILES):
        path = folder / f"part-{number // 100}" / f"file-{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(_SMALL_BYTES))
    return folder

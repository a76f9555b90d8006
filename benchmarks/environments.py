"""A project with CUDA torch and transformers: its first run, the same again, and after one more small package."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from uv import find_uv_bin

from .bench import Bench
from .peers import CURL
from .report import Row, capped, within
from .timing import interleaved, running

_PACKAGES = ["torch", "transformers"]
_LIMIT_SECONDS = 2400
_PACK = "import sys, cluster_pack.packaging as p; p.pack_in_pex(sys.argv[2:], sys.argv[1], allow_large_pex=True)"


class Run(NamedTuple):
    started: float
    """The seconds from the command to the task's first instruction."""
    imported: float
    peak_mib: float
    """Of the client and the programs that it starts, together."""


def measure(bench: Bench) -> Iterator[Row]:
    (project := bench.scratch / "torch-project").mkdir()
    (project / "requirements.txt").write_text("\n".join(_PACKAGES))
    caches = {"UV_CACHE_DIR": str(bench.scratch / "uv"), "RATTLER_CACHE_DIR": str(bench.scratch / "rattler")}

    def run(*flags: str, imports: str = "true") -> Run:
        marks, began = bench.new_marks(), time.time()
        command = f"{marks.command('started')} && {imports} && {marks.command('imported')}"
        words = [sys.executable, "-m", "submarine_py", "run", "--name", bench.new_name("env"), *flags, command]
        peak_mib = _peak_of(words, bench.environment() | caches, project)
        bench.settle()
        return Run(marks.times("started", 1)[0] - began, marks.times("imported", 1)[0] - began, peak_mib)

    def cached_mib() -> float:
        return sum(entry.size for entry in bench.hdfs.list(f"/user/{bench.user}/submarine/cache")) / 2**20

    empty, first, full = cached_mib(), run(imports="python -c 'import torch'"), cached_mib()
    print(f"The first run reached its first instruction after {first.started:.0f} s", file=sys.stderr)
    bench.flush_disk()
    again = interleaved(bench.rounds, {"with": run, "without": lambda: run("--requirements", "")})
    extra = [ours.started - bare.started for ours, bare in zip(again["with"], again["without"], strict=True)]
    yield capped("The same run again, beyond a job with no environment", extra, 1, "s")

    (project / "requirements.txt").write_text("\n".join([*_PACKAGES, "tabulate"]))
    before, added = cached_mib(), run(imports="python -c 'import torch, tabulate'")
    yield within("After adding one small package", [added.imported], "the first run", [first.imported], 0.1)
    yield within("The bytes sent for that", [cached_mib() - before], "the first run", [full - empty], 0.05, "MiB")
    yield capped("The client's memory in those runs", [first.peak_mib, added.peak_mib], 300, "MiB")
    bench.flush_disk()
    peer = [_with_cluster_pack(bench)]
    yield within("From nothing cached to `import torch` in a task", [first.imported], "cluster-pack", peer, 1)


def _peak_of(words: list[str], env: dict[str, str], folder: Path) -> float:
    peak, deadline = 0, time.monotonic() + _LIMIT_SECONDS
    with running(words, env, sys.stderr.fileno(), folder) as process:
        client = psutil.Process(process.pid)
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (client, *client.children(recursive=True))))
            time.sleep(0.1)
        if process.poll() != 0:
            raise RuntimeError(f"{words} ended with {process.poll()}")
    return peak / 2**20


def _with_cluster_pack(bench: Bench) -> float:
    """Installs the packages with uv, packs them, uploads the archive with curl, and runs it with skein."""
    folder, marks = bench.scratch / "cluster-pack", bench.new_marks()
    env = bench.environment() | {"C_PACK_LAYOUT_OPTIMIZATION": "FAST_MID_BIG", "PEX_ROOT": str(folder / "pex")}
    env |= {"UV_CACHE_DIR": str(bench.scratch / "peers-uv"), "SKEIN_CONFIG": str(bench.scratch / "skein")}
    env |= {"PATH": f"{folder}/bin:{env['PATH']}", "VIRTUAL_ENV": str(folder)}

    def call(*words: str | Path) -> None:
        began = time.monotonic()
        subprocess.run(words, env=env, stdout=sys.stderr, check=True, timeout=_LIMIT_SECONDS)
        print(f"{Path(words[0]).name} took {time.monotonic() - began:.0f} s", file=sys.stderr)

    call(find_uv_bin(), "venv", "--quiet", "--seed", "--python", sys.executable, folder)
    call(find_uv_bin(), "pip", "install", "--quiet", os.environ.get("CLUSTER_PACK", "cluster-pack"))
    path = f"/user/{bench.user}/env.pex.zip"
    script = f"PEX_ROOT=./.pex python3 env/__main__.py -c 'import torch' && {marks.command('imported')}"
    service = {"resources": {"memory": 4096, "vcores": 1}, "script": script, "files": {"env": f"hdfs://{path}"}}
    (folder / "skein.json").write_text(json.dumps({"name": bench.new_name("pack"), "services": {"worker": service}}))
    began = time.time()
    call(find_uv_bin(), "pip", "install", "--quiet", *_PACKAGES)
    call(folder / "bin/python", "-c", _PACK, folder / "env.pex", *_PACKAGES)
    url = f"{bench.cluster.namenode_url}/webhdfs/v1{path}?op=CREATE&user.name={bench.user}"
    call(*CURL, "--location", "--upload-file", folder / "env.pex.zip", url)
    call(os.environ.get("SKEIN", "skein"), "application", "submit", folder / "skein.json")
    return marks.times("imported", 1, _LIMIT_SECONDS)[0] - began

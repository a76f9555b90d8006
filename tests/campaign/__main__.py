"""The campaign's command line."""

import argparse
import compileall
import contextlib
import logging
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import submarine_py

from . import histories
from .cluster_faults import CLUSTER_FAULTS
from .job_faults import JOB_FAULTS
from .runner import Runner
from .sites import LocalSite, YarnSite
from .tally import Tally


def main() -> int:
    parser = argparse.ArgumentParser("scripts/campaign", description="Hit jobs with faults, and check what is left.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--local", type=int, default=2000, metavar="N", help="local jobs that a fault must land on")
    parser.add_argument("--yarn", type=int, default=140, metavar="N", help="the same on two nodes of YARN")
    parser.add_argument("--kerberos", type=int, default=30, metavar="N", help="the same on a Kerberised cluster")
    parser.add_argument("--docker", type=int, default=30, metavar="N", help="the same in Docker on YARN")
    parser.add_argument("--histories", type=int, default=100_000, metavar="N", help="runs of the coordinator alone")
    at_once = f"jobs that overlap; by default {LocalSite.at_once} locally and {YarnSite.at_once} on YARN"
    parser.add_argument("--at-once", type=int, metavar="N", help=at_once)
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the faults whose names match")
    options = parser.parse_args()
    faults = [fault for fault in JOB_FAULTS | CLUSTER_FAULTS if re.search(options.only, fault, re.IGNORECASE)]
    if not faults:
        parser.error(f"no fault's name matches {options.only!r}")
    # The clusters come first, so that one that cannot start shows early.
    wanted = {runtime: getattr(options, runtime) for runtime in ("docker", "yarn", "kerberos", "local")}
    if min(*wanted.values(), options.histories) < 0:
        parser.error("the numbers of jobs and histories must be 0 or more")
    if options.at_once is not None and options.at_once < 1:
        parser.error("--at-once must be 1 or more")
    if (options.local or options.kerberos or options.docker) and not JOB_FAULTS.keys() & faults:
        parser.error(f"{options.only!r} matches only faults of a cluster. Add --local 0 --kerberos 0 --docker 0.")
    if (options.yarn or options.docker) and os.geteuid():
        parser.error("two nodes and Docker need root. Run as root, or with --yarn 0 --docker 0.")

    folder = Path(tempfile.mkdtemp(prefix="submarine-campaign-"))
    folder.chmod(0o755)
    _isolate(folder)
    # As an installed copy is. Otherwise each master and agent may spend most of its time compiling.
    compileall.compile_dir(Path(submarine_py.__file__).parent, quiet=2)
    logging.basicConfig(filename=folder / "clients.log", format="%(asctime)s %(message)s")
    tally, began = Tally(), time.monotonic()
    histories.run(options.histories, options.seed, tally)
    for runtime in filter(wanted.get, wanted):
        local = contextlib.nullcontext(LocalSite(folder / "home"))
        with local if runtime == "local" else YarnSite.started(runtime, folder / runtime) as site:
            Runner(site, folder, options.seed, tally, faults, options.at_once).run(wanted[runtime])
    print(f"{tally.table()}\n\nSeed {options.seed}: {tally.violations} violations in {time.monotonic() - began:.0f} s.")
    short = [runtime for runtime, count in wanted.items() if tally.landed[runtime] < count]
    for runtime in short:
        print(f"Faults landed on only {tally.landed[runtime]} jobs of --{runtime}.", file=sys.stderr)
    if tally.violations or short:
        print(f"The tasks' diaries and the local jobs' logs are in {folder}", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


def _isolate(folder: Path) -> None:
    """The campaign must not find the developer's own cluster, jobs or proxy."""
    for name in list(os.environ):
        if name.startswith(("HADOOP_", "SUBMARINE_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    (folder / "no-hadoop").mkdir()
    os.environ.update(SUBMARINE_HOME=str(folder / "home"), HADOOP_CONF_DIR=str(folder / "no-hadoop"))


if __name__ == "__main__":
    sys.exit(main())

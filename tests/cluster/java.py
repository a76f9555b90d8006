"""The Java that each Hadoop version runs on."""

import shutil
import sys
from pathlib import Path

from .cache import cached_folder
from .errors import ClusterError
from .tools import java_home, run
from .variation import Variation

# These JVMs are short-lived and share few cores, so start-up time is all that counts.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m")


def java_home_for(variation: Variation) -> Path:
    return cached_folder("openjdk-8", _download_java_8) / "env" if variation.needs_java_8 else java_home()


def jvm_options(variation: Variation) -> tuple[str, ...]:
    return QUICK_START if variation.needs_java_8 else ("--add-opens=java.base/java.lang=ALL-UNNAMED", *QUICK_START)


def _download_java_8(target: Path) -> None:
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        raise ClusterError("Hadoop before 3.3 runs on conda-forge's Java 8, which needs micromamba, mamba or conda.")
    print("Fetching Java 8 (about 100 MB, once)...", file=sys.stderr)
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(installer, "create", "--yes", "--quiet", "--prefix", target / "env", *channel, "openjdk=8", timeout=900)

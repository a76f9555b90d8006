"""The table's rows, and how a measurement is held against its target."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple
from xml.etree import ElementTree

from tests.cluster import Cluster

FAILED = "**not measured**"
MASTER_OPTIONS = "yarn.service.am.java.opts"


class Row(NamedTuple):
    work: str
    ours: str = ""
    peer: str = ""
    ratio: str = ""
    target: str = ""
    result: str = ""


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def spread(samples: Sequence[float], unit: str = "s") -> str:
    """The median and the range."""
    middle = median(samples)
    digits = 3 if abs(middle) < 0.1 and unit == "s" else 2 if middle < 10 else 1
    extremes = f" ({min(samples):.{digits}f} to {max(samples):.{digits}f})" if len(samples) > 1 else ""
    return f"{middle:.{digits}f} {unit}{extremes}"


def faster(work: str, ours: Sequence[float], peer_name: str, peer: Sequence[float], times: float) -> Row:
    ratio = median(peer) / median(ours)
    against = f"{peer_name}: {spread(peer)}"
    return Row(work, spread(ours), against, f"{ratio:.1f}x faster", f"{times:g}x faster", verdict(ratio >= times))


def within(
    work: str, ours: Sequence[float], peer_name: str, peer: Sequence[float], share: float, unit: str = "s"
) -> Row:
    ratio = median(ours) / median(peer)
    against = f"{peer_name}: {spread(peer, unit)}"
    return Row(work, spread(ours, unit), against, f"{ratio:.2f}", f"at most {share:g}", verdict(ratio <= share))


def capped(work: str, ours: Sequence[float], limit: float, unit: str, peer: str = "") -> Row:
    """A limit holds for the worst sample, not for the median."""
    return Row(work, spread(ours, unit), peer, "", f"at most {limit:g} {unit}", verdict(max(ours) <= limit))


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(rows: Iterable[Row]) -> str:
    header = ["Work", "Ours: median (range)", "Peer: median (range)", "Ratio", "Target", "Result"]
    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def conditions(cluster: Cluster) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    site = ElementTree.parse(cluster.conf_dir / "yarn-site.xml")
    options = site.findtext(f"property[name='{MASTER_OPTIONS}']/value")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Python {platform.python_version()}, Hadoop {cluster.variation.version} on the same machine. "
        f"The site's `{MASTER_OPTIONS}`: `{options}`."
    )

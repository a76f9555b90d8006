"""The commands that only read, against Hadoop's own."""

from collections.abc import Iterator
from functools import partial

from .bench import Bench
from .report import Row, capped, faster, spread
from .timing import interleaved, peaks, seconds


def measure(bench: Bench) -> Iterator[Row]:
    name = bench.finished_job
    application_id = bench.application(name)["id"]
    ours = {
        "`job show`": ("job", "show", "--name", name),
        "`get`": ("get", name),
        "`list`": ("list",),
        "`logs`": ("logs", name, "--all"),
    }
    theirs = {
        "`yarn app -status`": ("app", "-status", application_id),
        "`yarn app -list`": ("app", "-list", "-appStates", "ALL"),
        "`yarn logs`": ("logs", "-applicationId", application_id, "-log_files", "stdout.txt,stderr.txt"),
    }
    contenders = {label: partial(bench.submarine, *words) for label, words in ours.items()}
    interleaved(1, contenders)  # Writes the bytecode.
    contenders |= {label: partial(bench.run, "yarn", *words) for label, words in theirs.items()}
    results = interleaved(bench.rounds, contenders)
    status, *others = theirs
    for work, peer in zip(ours, [status, status, *others], strict=True):
        yield faster(
            work, seconds(results[work]), peer, seconds(results[peer]), 5 if work in ("`get`", "`list`") else 3
        )
    our_peaks, their_peaks = ([peak for label in side for peak in peaks(results[label])] for side in (ours, theirs))
    yield capped("Peak memory of those four", our_peaks, 50, "MiB", f"`yarn`: {spread(their_peaks, 'MiB')}")

"""How soon a crash stops the other task, and how soon a retry runs. One job is hit once in each round."""

import os
import signal
import time
from collections.abc import Iterator

from . import peers
from .bench import TASK_MEMORY_MB, Bench
from .report import Row, within


def measure(bench: Bench) -> Iterator[Row]:
    marks = bench.new_marks()
    # The worker crashes, so that its message has to travel to the coordinator.
    command = f"""
        {marks.command("ran")}
        ((SUBMARINE_ATTEMPT > {bench.rounds})) && exit 0
        if [[ $SUBMARINE_ROLE == worker ]]; then sleep 1.5; {marks.command("crashed")}; exit 1; fi
        trap '{marks.command("signalled")}; exit' TERM
        sleep 600 & wait
    """
    bench.submarine(
        *("submit", "pytorch", "--name", bench.new_name("crash"), "--workers", "2", "--memory", f"{TASK_MEMORY_MB}Mi"),
        *("--retry", str(bench.rounds), "--wait", command),
    )
    crashes, signals = marks.times("crashed", bench.rounds), marks.times("signalled", bench.rounds)
    both_run_again = marks.times("ran", 2 * bench.rounds + 2)[3::2]
    bench.settle()
    if not bench.bare_starts:
        peers.bare_service_lifetime(bench)
    for work, moments, share in (
        ("A crash to the other command being signalled", signals, 0.1),
        ("A crash to `--retry` running again", both_run_again, 0.3),
    ):
        delays = [moment - crash for crash, moment in zip(crashes, moments, strict=True)]
        yield within(work, delays, "a bare service's start", bench.bare_starts, share)


def measure_replacement(bench: Bench) -> Iterator[Row]:
    marks, kills = bench.new_marks(), []
    # The guard is the container's own process, and the command's grandparent.
    note_guard = f"[[ $SUBMARINE_ROLE == master ]] || cut -d ' ' -f 4 /proc/$PPID/stat > {marks.folder}/guard"
    bench.submarine(
        *("submit", "pytorch", "--name", bench.new_name("lost"), "--workers", "2", "--memory", f"{TASK_MEMORY_MB}Mi"),
        *("--retry", str(bench.rounds), f"{note_guard}; {marks.command('ran')}; exec sleep 600"),
    )
    for number in range(1, bench.rounds + 1):
        marks.times("ran", 2 * number)
        time.sleep(3)
        kills.append(time.time())
        os.kill(int((marks.folder / "guard").read_text()), signal.SIGKILL)
    both_run_again = marks.times("ran", 2 * bench.rounds + 2)[3::2]
    bench.settle()
    if not bench.bare_starts:
        peers.bare_service_lifetime(bench)
    delays = [moment - kill for kill, moment in zip(kills, both_run_again, strict=True)]
    work = "A container's kill to all commands running again"
    yield within(work, delays, "a bare service's start", bench.bare_starts, 0.4)

"""Progress bars, on a terminal only."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from .printing import plain

_WORTH_A_BAR_BYTES = 1024 * 1024


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(name: str, done: int, total: int | None) -> None:
        if name not in tasks and (total or done) >= _WORTH_A_BAR_BYTES:
            bars.start()
            tasks[name] = bars.add_task(plain(name[-60:]))
        if name in tasks:
            bars.update(tasks[name], completed=done, total=total)

    try:
        yield show
    finally:
        bars.stop()

"""A view that refreshes until Ctrl-C: in place on a terminal, and one after another elsewhere."""

import contextlib
import time
from collections.abc import Iterable

import click

from .streams import open_stdout

_REFRESH_SECONDS = 2


def show(frames: Iterable[str], refresh: bool) -> None:
    if not refresh:
        click.echo(next(iter(frames)))
        return
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        view = None
        if open_stdout().isatty():
            from rich.live import Live
            from rich.text import Text

            view = stack.enter_context(Live(auto_refresh=False))
        for frame in frames:
            if view:
                view.update(Text(frame, no_wrap=True, overflow="ellipsis"), refresh=True)
            else:
                click.echo(frame + "\n")
            time.sleep(_REFRESH_SECONDS)

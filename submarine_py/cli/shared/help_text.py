"""The parts of a command's help that are written in the same way everywhere."""

import inspect
from collections.abc import Callable
from typing import Any

from .options import Decorator


def with_example(summary: str, *lines: str, title: str = "Example") -> str:
    # The \b tells click not to wrap the paragraph that follows it.
    return "\n  ".join([f"{summary}\n\n\b\n{title}:", *lines])


def example(*lines: str, title: str = "Example") -> Decorator:
    """Adds these lines to a command's docstring, which click shows as its help."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__doc__ = with_example(inspect.cleandoc(function.__doc__ or ""), *lines, title=title)
        return function

    return add

"""`%input_path%` and its siblings in commands. Whatever a path holds, the shell takes it as text."""

import re
import shlex
from collections.abc import Mapping

from ..errors import InvalidInput

_TOKEN = re.compile(r"""%(input_path|checkpoint_path|saved_model_path)%|\\["'\\]|["']""")


def variable_of(placeholder: str) -> str:
    return f"SUBMARINE_{placeholder.upper()}"


def fill(command: str, paths: Mapping[str, str | None]) -> str:
    """Put in each plain path as it is, and any other as a quoted reference to its variable."""
    quote = ""

    def replace(token: re.Match[str]) -> str:
        nonlocal quote
        if token[1]:
            return _as_text(token[1], paths[token[1]], quote)
        # A backslash escapes nothing between single quotes.
        mark = token[0][-1] if quote == "'" else token[0]
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        return token[0]

    return _TOKEN.sub(replace, command)


def _as_text(placeholder: str, path: str | None, quote: str) -> str:
    if not path:
        raise InvalidInput(f"A command uses %{placeholder}%, but the job has none. Add --{placeholder}.")
    if shlex.quote(path) == path:
        return path
    reference = f"${{{variable_of(placeholder)}}}"
    return reference if quote == '"' else f'{quote}"{reference}"{quote}'

"""`%input_path%`, its siblings and a sweep's parameters in commands. Whatever they hold, the shell takes it as text."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping

from ..errors import InvalidInput

PATHS = ("input_path", "checkpoint_path", "saved_model_path")
PARAMETER_NAME = r"[^\W\d][\w.-]*"
# As in `date +%Y-%m-%dT%H` and `printf %s%%`.
_FORMAT = re.compile(r"%[A-Za-z][T_.-]*%[A-Za-z%]")


def variable_of(placeholder: str) -> str:
    if placeholder in PATHS:
        return f"SUBMARINE_{placeholder.upper()}"
    # A shell's variables have only ASCII letters.
    letters = (each for each in unicodedata.normalize("NFKD", placeholder.upper()) if not unicodedata.combining(each))
    return "SUBMARINE_PARAM_" + "".join(c if c.isascii() and c.isalnum() else _spelt(c) for c in letters)


def _spelt(character: str) -> str:
    return "_" if character.isascii() else f"U{ord(character):X}"


def fill(command: str, paths: Mapping[str, str | None], parameters: Collection[str] = ()) -> str:
    """Put in each plain path as it is, and any other and each parameter as a quoted reference to its variable."""
    quote = ""

    def replace(token: re.Match[str]) -> str:
        nonlocal quote
        if token[1] in PATHS:
            return _path_as_text(token[1], paths[token[1]], quote)
        if token[1]:
            return _reference(token[1], quote)
        # A backslash escapes nothing between single quotes.
        mark = token[0][-1] if quote == "'" else token[0]
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        return token[0]

    return re.sub(rf"""{_any_of(parameters)}|\\["'\\]|["']""", replace, command)


def check_parameters(command: str, parameters: Collection[str]) -> None:
    rest = re.sub(_any_of(parameters), " ", command)
    for found in re.finditer(f"%(?=({PARAMETER_NAME})%)", rest):
        if not _FORMAT.match(rest, found.start()):
            raise InvalidInput(
                f"The command uses %{found[1]}%, but the parameters are {', '.join(parameters)}. Add it, or, if it is "
                f"no placeholder, break it with a pair of quotes: %''{found[1]}%."
            )


def _any_of(parameters: Collection[str]) -> str:
    """A parameter's letter case does not count, since it may come from a spreadsheet's header."""
    return f"%({'|'.join([*PATHS, *(f'(?i:{re.escape(name)})' for name in parameters)])})%"


def _path_as_text(placeholder: str, path: str | None, quote: str) -> str:
    if not path:
        raise InvalidInput(f"A command uses %{placeholder}%, but the job has none. Add --{placeholder}.")
    return path if shlex.quote(path) == path else _reference(placeholder, quote)


def _reference(placeholder: str, quote: str) -> str:
    reference = f"${{{variable_of(placeholder)}}}"
    return reference if quote == '"' else f'{quote}"{reference}"{quote}'

"""Placeholders in commands, for paths, parameters and a map's files. The shell takes their values only as text."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping

from ..errors import InvalidInput

PATHS = ("input_path", "checkpoint_path", "saved_model_path")
# These are the shell's names for a map's file, and for its batch, which is the arguments of the command's script.
FILES = {"file": "SUBMARINE_FILE", "files": "@"}
PARAMETER_NAME = r"[^\W\d][\w.-]*"
# Formats such as those in `date +%Y-%m-%dT%H` and `printf %s%%` are not placeholders.
_FORMAT = re.compile(r"%[A-Za-z][T_.-]*%[A-Za-z%]")


def variable_of(placeholder: str) -> str:
    if placeholder in PATHS:
        return f"SUBMARINE_{placeholder.upper()}"
    # A shell's variables have only ASCII letters.
    letters = (each for each in unicodedata.normalize("NFKD", placeholder.upper()) if not unicodedata.combining(each))
    return "SUBMARINE_PARAM_" + "".join(c if c.isascii() and c.isalnum() else _in_ascii(c) for c in letters)


def _in_ascii(character: str) -> str:
    return "_" if character.isascii() else f"U{ord(character):X}"


def fill(command: str, paths: Mapping[str, str | None], variables: Mapping[str, str] | None = None) -> str:
    """Replaces a plain path with itself, and any other placeholder with a quoted reference to its variable."""
    by_name = {name.casefold(): variable for name, variable in (variables or {}).items()}
    quote = ""

    def replace(token: re.Match[str]) -> str:
        nonlocal quote
        if token[1] in PATHS:
            return _path_as_text(token[1], paths[token[1]], quote)
        if token[1]:
            return _reference(by_name.get(token[1].casefold()) or variable_of(token[1]), quote)
        # A backslash escapes nothing between single quotes.
        mark = token[0][-1] if quote == "'" else token[0]
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        return token[0]

    return re.sub(rf"""{_pattern(variables or ())}|\\["'\\]|["']""", replace, command)


def check_parameters(command: str, parameters: Collection[str]) -> None:
    rest = re.sub(_pattern(parameters), " ", command)
    for found in re.finditer(f"%(?=({PARAMETER_NAME})%)", rest):
        if not _FORMAT.match(rest, found.start()):
            raise InvalidInput(
                f"The command uses %{found[1]}%, but the parameters are {', '.join(parameters)}. Add it, or, if it is "
                f"no placeholder, break it with a pair of quotes: %''{found[1]}%."
            )


def check_files(command: str, batch_size: int) -> None:
    used = {name.lower() for name in re.findall(_pattern(FILES), command)}
    if batch_size > 1 and "file" in used:
        raise InvalidInput("%file% is one file, and a batch has several. Write %files%, or leave out --batch-size.")
    if used.isdisjoint(FILES) and "SUBMARINE_INPUT_DIR" not in command:
        raise InvalidInput("The command does not use its file. Put %file% in it or, with --batch-size, %files%.")


def _pattern(parameters: Collection[str]) -> str:
    """A pattern for any placeholder. It ignores a parameter's case, which may come from a spreadsheet's header."""
    return f"%({'|'.join([*PATHS, *(f'(?i:{re.escape(name)})' for name in parameters)])})%"


def _path_as_text(placeholder: str, path: str | None, quote: str) -> str:
    if not path:
        raise InvalidInput(f"A command uses %{placeholder}%, but the job has none. Add --{placeholder}.")
    return path if shlex.quote(path) == path else _reference(variable_of(placeholder), quote)


def _reference(variable: str, quote: str) -> str:
    reference = f"${{{variable}}}"
    return reference if quote == '"' else f'{quote}"{reference}"{quote}'

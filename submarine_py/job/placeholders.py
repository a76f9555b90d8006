"""Placeholders in commands, for paths, parameters and a map's files. The shell takes their values only as text."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping

from ..errors import InvalidInput
from .shell_quoting import Quoting, substitute

PATHS = ("input_path", "checkpoint_path", "saved_model_path")
# These are the shell's names for a map's file, and for its batch, which is the arguments of the command's script.
FILES = {"file": "SUBMARINE_FILE", "files": "@"}
PARAMETER_NAME = r"[^\W\d][\w.-]*"
# Formats such as those in `date +%Y-%m-%dT%H` and `printf %s%%` are not placeholders.
_FORMAT = re.compile(r"%[A-Za-z][T_.-]*%[A-Za-z%]")
# How a variable's value becomes a part of one word.
_REFERENCES = {
    Quoting.NONE: '"{}"',
    Quoting.DOUBLE: "{}",
    Quoting.SINGLE: "'\"{}\"'",
    Quoting.ESCAPES: "'\"{}\"$'",
    Quoting.DOCUMENT: "{}",
    Quoting.ARITHMETIC: "{}",
}


def variable_of(placeholder: str) -> str:
    if placeholder in PATHS:
        return f"SUBMARINE_{placeholder.upper()}"
    # A shell's variables have only ASCII letters.
    letters = (each for each in unicodedata.normalize("NFKD", placeholder.upper()) if not unicodedata.combining(each))
    return "SUBMARINE_PARAM_" + "".join(c if c.isascii() and c.isalnum() else _in_ascii(c) for c in letters)


def _in_ascii(character: str) -> str:
    return "_" if character.isascii() else f"U{ord(character):X}"


def fill(
    command: str,
    paths: Mapping[str, str | None],
    variables: Mapping[str, str] | None = None,
    switches: Collection[str] = (),
) -> str:
    """Replaces a plain path with itself, and any other placeholder with a quoted reference to its variable.

    One of the `switches` is no word at all while its value is empty.
    """
    by_name = {name.casefold(): variable for name, variable in (variables or {}).items()}
    optional = {variable_of(name) for name in switches}

    def replace(name: str, quoting: Quoting) -> str:
        if name in PATHS and not paths[name]:
            raise InvalidInput(f"A command uses %{name}%, but the job has none. Add --{name}.")
        if name in PATHS and shlex.quote(path := str(paths[name])) == path:
            return path
        if quoting == Quoting.LITERAL_DOCUMENT:
            raise InvalidInput(
                f"%{name}% is in a here-document whose word has quotes, where the shell fills in nothing. Take those "
                f"quotes away, or have the program read the variable {by_name.get(name.casefold(), variable_of(name))}."
            )
        variable = by_name.get(name.casefold()) or variable_of(name)
        if variable in optional and quoting == Quoting.NONE:
            return f'${{{variable}:+"${{{variable}}}"}}'
        return _REFERENCES[quoting].format(f"${{{variable}}}")

    return substitute(command, _pattern(variables or ()), replace)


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

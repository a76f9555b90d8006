"""The commands that run a project. They take default flags from `[tool.submarine]` in its `pyproject.toml`."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from ... import InvalidInput
from ..arena.flags import ArenaCommand
from .help import format_in_groups
from .run import map_flags, notebook_flags, run_flags, sweep_flags

_FILE = Path("pyproject.toml")
MAX_FILE_CHARACTERS = 2**20
MAX_DEPTH = 32
MAX_KEY_CHARACTERS = 500
# The time and memory that tomllib takes for a key grow with the square of its dots.
_DEEP_KEY = re.compile(
    rf"""(?:^|[\[{{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{MAX_DEPTH}}}""", re.MULTILINE
)
# Text from a web page has these, and tomllib does not name them.
_PASTED = {
    "\xa0": "Replace its non-breaking spaces with plain ones",
    "\u201c": "Replace its curly quotes with straight ones",
    "```": "Remove its code fences",
}
# A typed flag adds to these keys, and overrides only the entry of the same name.
_MERGED = ("env", "label", "annotation", "conf", "device")
_OVERRIDDEN_BY = {"param": "trials", "trials": "param", "queue": "namespace", "namespace": "queue"}


class ProjectCommand(ArenaCommand):
    def __init__(
        self,
        *arguments: Any,
        hidden_flags: Collection[str] = (),
        passed_over: Collection[str] = (),
        own_help: Mapping[str, str] | None = None,
        **details: Any,
    ) -> None:
        """The project gives no default for the flags that are hidden or `passed_over`. All are named as in Python."""
        super().__init__(*arguments, **details)
        self._passed_over = {*hidden_flags, *passed_over}
        helps = {"code": 'The folder to send as the working directory. Default: this one. "" sends none.'}
        for option in self.params:
            if isinstance(option, click.Option):
                option.hidden = option.name in hidden_flags
                option.help = (helps | dict(own_help or {})).get(str(option.name), option.help)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        format_in_groups(self.get_params(ctx), ctx, formatter)

    def default_words(self, ctx: click.Context, given: set[str]) -> list[str]:
        table, own, words = _read_table(), _by_key(self), list[str]()
        # ctx.meta holds the flags that stood before the command's name.
        given = given | ctx.meta.keys()
        if "help" in given:
            return []
        spellings: dict[object, str] = {}
        for typed, value in table.items():
            if (other := spellings.setdefault(own.get(_key(typed), _key(typed)), typed)) != typed:
                raise InvalidInput(f"[tool.submarine] in {_FILE} has both {other} and {typed}. Keep one.")
            if not (option := own.get(_key(typed))):
                _refuse_if_unknown(typed)
            elif option.name in self._passed_over:
                continue
            elif option.name in _MERGED or given.isdisjoint({option.name, _OVERRIDDEN_BY.get(str(option.name))}):
                words += _words_for(ctx, option, typed, value)
        return words


def _read_table() -> dict[str, Any]:
    tools = [each for name, each in _read_file().items() if name.lower() == "tool" and isinstance(each, dict)]
    table, *others = [each for tool in tools for name, each in tool.items() if name.lower() == "submarine"] or [{}]
    if others:
        raise InvalidInput(f"{_FILE} has [tool.submarine] twice, in different letter case. Keep one.")
    if not isinstance(table, dict):
        raise InvalidInput(f"tool.submarine in {_FILE} must be a table, with a key for each flag.")
    _check_limits(table)
    return table


def _read_file() -> dict[str, Any]:
    try:
        if not _FILE.is_file():
            return {}
        with _FILE.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
        if len(text) > MAX_FILE_CHARACTERS:
            raise ValueError(f"it has over {MAX_FILE_CHARACTERS:,} characters")
        if _DEEP_KEY.search(text):
            raise RecursionError
        # A number keeps its spelling, so that version 3.10 does not become 3.1.
        return tomllib.loads(text, parse_float=lambda number: number.replace("_", ""))
    except RecursionError:
        why: object = f"it is nested over {MAX_DEPTH} deep"
    except tomllib.TOMLDecodeError as error:
        why = ". ".join([str(error), *(fix for pasted, fix in _PASTED.items() if pasted in text)])
    except (OSError, ValueError) as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
    raise InvalidInput(f"Cannot read {_FILE}, which may have this project's defaults: {why}.")


def _check_limits(value: object, depth: int = 0, key_characters: int = 0) -> None:
    if depth > MAX_DEPTH or key_characters > MAX_KEY_CHARACTERS:
        limits = f"be nested {MAX_DEPTH} deep, and have keys of {MAX_KEY_CHARACTERS} characters"
        raise InvalidInput(f"[tool.submarine] in {_FILE} may {limits}.")
    if isinstance(value, int) and value.bit_length() > 64:
        raise InvalidInput(f"[tool.submarine] in {_FILE} has a number of over 64 bits. Put quotes around it.")
    if isinstance(value, dict):
        for key, item in value.items():
            _check_limits(item, depth + 1, key_characters + len(key))
    elif isinstance(value, list):
        for item in value:
            _check_limits(item, depth + 1, key_characters)


def _key(text: str) -> str:
    return re.sub(r"[\s_]", "-", text.strip().lstrip("-").lower())


def _by_key(command: click.Command) -> dict[str, click.Option]:
    options = (each for each in command.params if isinstance(each, click.Option))
    return {_key(flag): option for option in options for flag in option.opts if flag.startswith("--")}


def _refuse_if_unknown(typed: str) -> None:
    """Raises for a key that none of these commands has. One that only another of them has is ignored."""
    every = run_flags, sweep_flags, map_flags, notebook_flags
    valid = sorted({key for flags in every for key in _by_key(click.command()(flags(lambda: None)))})
    if _key(typed) not in valid:
        near = "".join(f" Did you mean {key}?" for key in difflib.get_close_matches(_key(typed), valid, n=1))
        raise InvalidInput(f"[tool.submarine] in {_FILE} has no key {typed}.{near} The keys are: {', '.join(valid)}.")


def _words_for(ctx: click.Context, option: click.Option, typed: str, value: Any) -> list[str]:
    where = f"{typed} in [tool.submarine] of {_FILE}"
    if option.is_flag:
        if not isinstance(value, bool):
            raise InvalidInput(f"{where} must be true or false, with no quotes.")
        return [option.opts[0]] if value else []
    items = list(_assignments(value, "")) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    has_bad_item = any(isinstance(item, dict | list | bool) for item in items)
    if has_bad_item or (isinstance(value, dict | list) and not option.multiple):
        raise InvalidInput(f"{where} must be {'a list of texts' if option.multiple else 'one text or number'}.")
    try:
        for item in items:
            option.type.convert(str(item), option, ctx)
    except click.BadParameter as error:
        raise InvalidInput(f"{where}: {error.message}") from None
    return [word for item in items for word in (option.opts[0], str(item))]


def _assignments(table: dict[str, Any], prefix: str) -> Iterator[str]:
    """Flattens a table into NAME=VALUE texts. TOML reads a key with dots as tables within tables."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            if any(isinstance(each, dict | list) for each in value):
                raise InvalidInput(f"{prefix}{name} in {_FILE} has a list or table in its list. Put quotes around it.")
            quoted = ('"{}"'.format(_as_text(each).replace('"', '""')) for each in value)
            yield f"{prefix}{name}={','.join(quoted)}"
        else:
            yield f"{prefix}{name}={_as_text(value)}"


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

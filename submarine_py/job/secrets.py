"""Keeps secrets out of records and output. A secret is known by its name, or by its place in a URL."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

_PIECE = re.compile(
    r"""(?P<single>\$?'[^']*+')|(?P<double>"(?:\\.|[^"\\])*+")|(?P<escaped>\\[^\n])|[^\s;&|'"\\$]++|['"$]""", re.DOTALL
)
_WORD = re.compile(f"(?:{re.sub('P<[a-z]+>', ':', _PIECE.pattern)})++", re.DOTALL)
_IN_DOUBLE_QUOTES = re.compile(r"""\\["\\$`]|.""", re.DOTALL)
MASK = "***"
_SECRET_WORDS = {"apikey", "auth", "authorization", "credential", "credentials", "pass", "pat", "pwd", "sas"}
_SECRET_ENDINGS = ("key", "passphrase", "passwd", "password", "secret", "sig", "signature", "token")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]+(?=@)|(?<=http://)[^/\s:]+(?=@)|(?<=https://)[^/\s:]+(?=@)")
_JSON_MEMBER = re.compile(r'"([\w.-]++)"\s*+:\s*+"((?:\\.|[^"\\])++)"')
# NAME=VALUE, or a header's NAME: VALUE.
_NAME_BEFORE_VALUE = re.compile(r"(?<![\w.-])([\w.-]++)(?:=|: ++)(?=.)", re.DOTALL)
_ASSIGNING_FLAG = r"(?:--?(?:env|conf|label|annotation|param)|-[ela])"
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_DEEPEST_QUOTING = 6
# Masking shorter values would hide too much of a task's output, or of text where no name precedes the value.
_SHORTEST_IN_OUTPUT, SHORTEST_IN_TEXT = 4, 8


def pasteable(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = re.sub(r"[\\']", r"\\\g<0>", word).replace("\n", r"\n")
    return "$'" + "".join(c if c.isprintable() else _as_bytes(c) for c in escaped) + "'"


def _as_bytes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def words_of(line: str) -> Iterator[re.Match[str]]:
    """Splits a shell line into words as they are written. A quote that is never closed is an ordinary character."""
    return _WORD.finditer(line)


def unquoted(word: str) -> tuple[str, Sequence[int]]:
    """The word as a shell reads it before any expansion, and the index in `word` of each character of that."""
    if not re.search(r"""['"\\]""", word):
        return word, range(len(word))
    kept: list[int] = []
    for piece in _PIECE.finditer(word):
        start, end = piece.span()
        if piece["single"]:
            kept += range(word.index("'", start) + 1, end - 1)
        elif piece["double"]:
            kept += (character.end() - 1 for character in _IN_DOUBLE_QUOTES.finditer(word, start + 1, end - 1))
        else:
            kept += range(start + bool(piece["escaped"]), end)
    return "".join(word[index] for index in kept), kept


class _Secret(NamedTuple):
    start: int
    end: int
    value: str
    """The secret as the program gets it, with no quotes."""


def is_secret(name: str) -> bool:
    if name == "GIT_SYNC_USERNAME":  # It is often a token.
        return True
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(word.lower() in _SECRET_WORDS or word.lower().endswith(_SECRET_ENDINGS) for word in words)


def mask_text(text: str, known: Collection[str] = ()) -> str:
    """Mask URL logins, `SECRET_NAME=...` and `--secret-name ...` in a command or URL, and any `known` value."""
    return _masked(text, _in_text(text), known)


def mask_env(env: Mapping[str, str], known: Collection[str] = ()) -> dict[str, str]:
    return {name: MASK if value and is_secret(name) else mask_text(value, known) for name, value in env.items()}


def mask_arguments(words: Sequence[str], known: Collection[str] = ()) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [_masked(word, _in_argument(before, word), known) for before, word in pairs]


def secret_values(env: Mapping[str, str], texts: Iterable[str] = (), words: Sequence[str] = ()) -> set[str]:
    """The secrets to mask in a task's output before it is stored. `texts` are commands and URLs."""
    found = [each for text in (*texts, *env.values()) for each in _in_text(text)]
    found += [each for before, word in zip(["", *words], words, strict=False) for each in _in_argument(before, word)]
    # A switch such as --use-auth may be given a value that is no secret.
    values = {each.value for each in found if each.value.lower() not in ("true", "false", "none")}
    values |= {env.get(variable[1], "") for variable in map(_VARIABLE.fullmatch, values) if variable}
    values |= {value for name, value in env.items() if is_secret(name)}
    return {value for value in values if len(value) >= _SHORTEST_IN_OUTPUT}


def _masked(text: str, found: Iterable[_Secret], known: Collection[str]) -> str:
    spans = [(each.start, each.end) for each in found]
    for value in known:
        if len(value) >= SHORTEST_IN_TEXT and value in text:
            spans += [match.span() for match in re.finditer(re.escape(value), text)]
    pieces, copied = [], 0
    for start, end in sorted(spans):
        if start >= copied:
            pieces += [text[copied:start], MASK]
        copied = max(copied, end)
    return "".join(pieces) + text[copied:]


def _in_argument(before: str, word: str) -> Iterator[_Secret]:
    """Finds secrets in one argument. Unlike in a shell command, a flag's secret runs to the end of the word."""
    flag = "" if re.fullmatch(_ASSIGNING_FLAG, before) else f"(?:{_ASSIGNING_FLAG}=?|(?=-))"
    assignment = re.match(rf"{flag}([\w.-]+)=(?=.)", word, re.DOTALL)
    start = assignment.end() if assignment and is_secret(assignment[1]) else len(word)
    if not word.startswith("-") and _is_secret_flag("".join(before.split()[-1:])):
        start = 0
    if value := word[start:]:
        # A command's words are joined for the shell, which may split the value and complain about a part.
        yield from (_Secret(start, len(word), part) for part in {value, *(each[0] for each in words_of(value))})
    yield from _in_text(word)


def _in_text(text: str, depth: int = 0) -> Iterator[_Secret]:
    for login in _URL_LOGIN.finditer(text):
        password = login[0].partition(":")[2] or login[0]
        yield from (_Secret(*login.span(), value) for value in {password, unquote(password)})
    yield from (_Secret(*member.span(2), member[2]) for member in _JSON_MEMBER.finditer(text) if is_secret(member[1]))
    before, before_end = "", 0
    for word in words_of(text):
        start, end = word.span()
        plain, places = unquoted(word[0])
        if re.search(r"[;&|]|(?<!\\)\n", text[before_end:start]):
            before = ""
        if plain and not plain.startswith("-") and _is_secret_flag(before):
            yield from _with_variants(start, end, plain)
        # What follows a shell's -c is a command, in which the value ends sooner.
        elif not (re.fullmatch(r"-[a-z]{0,2}c", before) and word[0][0] in "'\"") and (value := _value_start(plain)):
            quote_opened = places[value - 1] != value - 1
            last = start + places[-1] + 1 if quote_opened else end
            yield from _with_variants(start + places[value - 1] + 1, last, plain[value:])
        if plain != word[0] and depth < _DEEPEST_QUOTING:
            for inner in _in_text(plain, depth + 1):
                yield _Secret(start + places[inner.start], start + places[inner.end - 1] + 1, inner.value)
        before, before_end = plain, end


def _with_variants(start: int, end: int, value: str) -> Iterator[_Secret]:
    """The secret, and the same without a `Bearer` before it or a bracket, redirection or list item after it."""
    for variant in {value, re.split(r"[)`<>,]", value, maxsplit=1)[0], re.sub(r"^(?:Bearer|Basic|token) ", "", value)}:
        yield _Secret(start, end, variant)


def _value_start(word: str) -> int | None:
    """Where the value of the word's first secret name starts. Names after a space are in a quoted command."""
    first_space = len(re.split(r"\s", word, maxsplit=1)[0])
    names = _NAME_BEFORE_VALUE.finditer(word)
    return next((name.end() for name in names if name.start() < first_space and is_secret(name[1])), None)


def _is_secret_flag(word: str) -> bool:
    return bool(re.fullmatch(r"-[\w.-]+", word)) and is_secret(word)

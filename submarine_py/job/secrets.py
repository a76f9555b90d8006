"""Keeps secrets out of records and output. A secret is known by its name, or by its place in a URL."""

import re
from collections.abc import Mapping, Sequence

MASK = "***"
_SECRET_WORDS = {"apikey", "auth", "authorization", "credential", "credentials", "pass", "pat", "pwd", "sas"}
_SECRET_ENDINGS = ("key", "passphrase", "passwd", "password", "secret", "sig", "signature", "token")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]+(?=@)|(?<=http://)[^/\s:]+(?=@)|(?<=https://)[^/\s:]+(?=@)")
_NAME_BEFORE_VALUE = re.compile(r"(?<![\w.-])(?:(--[\w.-]+) +(?!-)|([\w.-]+)=)")
_ASSIGNING_FLAG = r"(?:--?(?:env|conf|label|annotation)|-[ela])"
# The last choice is for a quote that is never closed.
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s;&|'"]+|['"][^\s;&|'"]+)++""")


def is_secret(name: str) -> bool:
    if name == "GIT_SYNC_USERNAME":  # Often a token.
        return True
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(word.lower() in _SECRET_WORDS or word.lower().endswith(_SECRET_ENDINGS) for word in words)


def mask_text(text: str) -> str:
    """Mask URL logins, and the values of `SECRET_NAME=...` and `--secret-name ...`, in a command or URL."""
    text = _URL_LOGIN.sub(MASK, text)
    pieces, copied = [], 0
    for name in _NAME_BEFORE_VALUE.finditer(text):
        if name.start() >= copied and is_secret(name[1] or name[2]):
            value = _SHELL_WORD.match(text, name.end())
            if value:
                pieces += [text[copied : value.start()], MASK]
                copied = value.end()
    return "".join(pieces) + text[copied:]


def mask_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if value and is_secret(name) else mask_text(value) for name, value in env.items()}


def mask_arguments(words: Sequence[str]) -> list[str]:
    """In a flag's `NAME=VALUE`, unlike in a command, a secret's value runs to the end of the word."""
    masked = []
    for before, word in zip(["", *words], words, strict=False):
        flag = "" if re.fullmatch(_ASSIGNING_FLAG, before) else f"{_ASSIGNING_FLAG}=?"
        assignment = re.match(rf"{flag}([\w.-]+)=(?=.)", word, re.DOTALL)
        masked.append(assignment[0] + MASK if assignment and is_secret(assignment[1]) else mask_text(word))
    return masked


def secret_values(env: Mapping[str, str]) -> list[str]:
    """What to blank out of a task's output before it is stored. Very short values would blank too much."""
    return [value for name, value in env.items() if is_secret(name) and len(value) >= 4]

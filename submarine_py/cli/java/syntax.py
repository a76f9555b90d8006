"""The Java client's flag syntax: one dash or two, with or without `=`. Nothing is dropped silently."""

import difflib
import re
from collections import deque

import click

_BOOLEANS = {"true": True, "false": False}


class JavaCommand(click.Command):
    """Rewrites the words into click's own syntax, and keeps them as typed in `ctx.meta["words"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        options = {
            flag.lstrip("-"): option
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for flag in option.opts
        }
        if not args or {"-h", "--h", "-help", "--help"} & set(args):
            return super().parse_args(ctx, ["--help"])
        return super().parse_args(ctx, _Rewriter(ctx, options, args).rewrite())


class _Rewriter:
    def __init__(self, ctx: click.Context, options: dict[str, click.Option], words: list[str]) -> None:
        self._ctx = ctx
        self._options = options
        self._words = deque(words)

    def rewrite(self) -> list[str]:
        rewritten: list[str] = []
        seen: list[click.Option] = []
        while self._words:
            option, value = self._next_flag(seen[-1] if seen else None)
            flag = _spelling(option)
            if not option.multiple and option in seen:
                self._ctx.fail(f"{flag} is given twice. Keep the one that you mean.")
            seen.append(option)
            if not option.is_flag:
                rewritten += [flag, self._next_value(flag) if value is None else value]
            elif self._is_on(flag, value):
                rewritten.append(flag)
            else:
                self._ctx.meta.setdefault("switched off", set()).add(option.name)
        return rewritten

    def _next_flag(self, previous: click.Option | None) -> tuple[click.Option, str | None]:
        word = self._words.popleft()
        name, equals, value = word.partition("=")
        if option := self._option(word):
            return option, value if equals else None
        if not word.startswith("-") or word == "--":
            # Only up to the =, since what follows may be a secret.
            after = f" after {_spelling(previous)}" if previous else ""
            self._ctx.fail(
                f"Stray word {name + equals!r}{after}. A flag takes one value: "
                "put quotes around a value that has spaces, and repeat the flag for another value."
            )
        near = difflib.get_close_matches(name.lstrip("-").lower().replace("-", "_"), self._options, n=1)
        if "f" in self._options and not self._options["f"].is_flag and re.match(r"-f[^=]", word) and not near:
            return self._options["f"], word[2:]
        self._ctx.fail(f"Unknown flag {name}." + (f" Did you mean --{near[0]}?" if near else ""))

    def _option(self, word: str) -> click.Option | None:
        flag = re.match(r"--?([^-=][^=]*)", word)
        return self._options.get(flag[1]) if flag else None

    def _next_value(self, flag: str) -> str:
        if not self._words or self._option(self._words[0]):
            self._ctx.fail(f"{flag} needs a value.")
        return self._words.popleft()

    def _is_on(self, flag: str, value: str | None) -> bool:
        if value is None:
            given = self._words and self._words[0].lower() in _BOOLEANS
            value = self._words.popleft() if given else "true"
        if value.lower() not in _BOOLEANS:
            self._ctx.fail(f"{flag} is a switch: it takes true, false or no value.")
        return _BOOLEANS[value.lower()]


def _spelling(option: click.Option) -> str:
    return max(option.opts, key=len)

"""The Java client's flag syntax: one dash or two, with or without `=`. Nothing is dropped silently."""

import difflib
import re
from collections.abc import Collection

import click

from ..shared.options import with_example

_Options = dict[str, click.Option]
_BOOLEANS = {"true": True, "false": False}


class JavaCommand(click.Command):
    """Rewrites the words into click's own syntax, and keeps them as typed in `ctx.meta["words"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if not args or {"-h", "--h", "-help", "--help"} & set(args):
            return super().parse_args(ctx, ["--help"])
        options = {flag.lstrip("-"): o for o in self.get_params(ctx) if isinstance(o, click.Option) for flag in o.opts}
        words, rewritten = list(args), []
        seen: list[click.Option] = []
        while words:
            option, value = _parse_flag(ctx, words.pop(0), options, seen[-1] if seen else None)
            flag = _spelling(option)
            if not option.multiple and option in seen:
                ctx.fail(f"{flag} is given twice. Keep the one that you mean.")
            seen.append(option)
            if not option.is_flag:
                if value is None and (not words or _option_named(words[0], options)):
                    ctx.fail(f"{flag} needs a value.")
                rewritten += [flag, words.pop(0) if value is None else value]
            elif _is_on(ctx, flag, value, words):
                rewritten.append(flag)
            else:
                ctx.meta.setdefault("switched off", set()).add(option.name)
        return super().parse_args(ctx, rewritten)


def _parse_flag(
    ctx: click.Context, word: str, options: _Options, previous: click.Option | None
) -> tuple[click.Option, str | None]:
    name, equals, value = word.partition("=")
    if option := _option_named(word, options):
        return option, value if equals else None
    if not word.startswith("-") or word == "--":
        # Only up to the =, since what follows may be a secret.
        after = f" after {_spelling(previous)}" if previous else ""
        ctx.fail(
            f"Stray word {name + equals!r}{after}. A flag takes one value: "
            "put quotes around a value that has spaces, and repeat the flag for another value."
        )
    near = difflib.get_close_matches(name.lstrip("-").lower().replace("-", "_"), options, n=1)
    if "f" in options and not options["f"].is_flag and re.match(r"-f[^=]", word) and not near:
        return options["f"], word[2:]
    ctx.fail(f"Unknown flag {name}." + (f" Did you mean --{near[0]}?" if near else ""))


def _option_named(word: str, options: _Options) -> click.Option | None:
    flag = re.match(r"--?([^-=][^=]*)", word)
    return options.get(flag[1]) if flag else None


def _is_on(ctx: click.Context, flag: str, value: str | None, words: list[str]) -> bool:
    """Whether the switch is on. If it has no `=`, this takes a following true or false out of `words`."""
    if value is None:
        value = words.pop(0) if words and words[0].lower() in _BOOLEANS else "true"
    if value.lower() not in _BOOLEANS:
        ctx.fail(f"{flag} is a switch: it takes true, false or no value.")
    return _BOOLEANS[value.lower()]


def _spelling(option: click.Option) -> str:
    return max(option.opts, key=len)


def java_form(command: click.Command, summary: str, without: Collection[str] = ()) -> click.Command:
    """Derives `job stop --name JOB` from `stop JOB`, and likewise for others. `without` names flags to leave out."""
    argument, *flags = command.params
    name = click.Option(
        ["--name", str(argument.name)],
        required=True,
        metavar="NAME",
        help="The job's name.",
        callback=lambda _ctx, _option, job: job if argument.nargs == 1 else (job,),
    )
    params = [name, *(flag for flag in flags if flag.name not in without)]
    text = with_example(f"{summary}, as `submarine {command.name}` does.", f"submarine job {command.name} --name mnist")
    return JavaCommand(command.name, callback=command.callback, params=params, help=text)

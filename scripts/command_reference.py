"""Prints docs/commands.md, from what each command's --help says.

Usage: .venv/bin/python scripts/command_reference.py > docs/commands.md
"""

import inspect
import re
from collections.abc import Iterator

import click

from submarine_py import FRAMEWORKS
from submarine_py.cli.groups import submarine

INTRODUCTION = """# Commands

Every command explains itself:

```sh
submarine run --help
```

This page has the same text, with each shared flag given once. Do not edit it: change the help, and run
`.venv/bin/python scripts/command_reference.py > docs/commands.md`."""
KINDS = [framework.aliases[0] for framework in FRAMEWORKS.values()]
# Commands that differ only in their framework share a section, which has PyTorch's example.
SECTION_OF = {f"submit {kind}": "submit TYPE" for kind in KINDS} | {f"cron {kind}job": "cron TYPEjob" for kind in KINDS}
# These list only the flags in which they differ from another section.
BASE_OF = {
    "run": "submit TYPE",
    "sweep": "submit TYPE",
    "notebook": "submit TYPE",
    "cron TYPEjob": "submit TYPE",
    "cron sweep": "sweep",
    "job list": "list",
    "job logs": "logs",
}
# Many commands have these flags of `list`, so the sections only name them.
FREQUENT = ("-o,", "-n,", "-T,")
# A flag as it is typed, and its help.
Flag = tuple[str, str]


def commands_below(group: click.Group, path: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands_below(command, f"{path}{name} ")
        elif command and not command.hidden:
            yield path + name, command


def flags_of(command: click.Command) -> list[Flag]:
    flags = []
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            # Of two spellings, the one with dashes is enough.
            names = [name for name in option.opts if "_" not in name or name.replace("_", "-") not in option.opts]
            value = "" if option.is_flag else f" {option.make_metavar(click.Context(command))}"
            flags.append((", ".join(names) + value, (option.help or "") + " Required." * option.required))
    return flags


def flags_of_section(commands: dict[str, click.Command]) -> list[Flag]:
    owners: dict[Flag, list[str]] = {}
    for path, command in commands.items():
        for flag in flags_of(command):
            owners.setdefault(flag, []).append(path.split()[-1].removesuffix("job"))
    return [
        (typed, text if len(kinds) == len(commands) else f"{text} Only for {', '.join(kinds)}.")
        for (typed, text), kinds in owners.items()
    ]


def table(flags: list[Flag]) -> str:
    rows = ([f"`{typed}`", escaped(text)] for typed, text in flags)
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Flag | Meaning |", "|---|---|", *lines]) if lines else ""


def escaped(text: str) -> str:
    """Markdown would take these for mathematics, emphasis or a tag."""
    return re.sub(r"`[^`]*`|([$*<])", lambda found: "\\" * bool(found[1]) + found[0], " ".join(text.split()))


def link(title: str) -> str:
    return f"[`{title}`](#{title.lower().replace(' ', '-')})"


def name_of(flag: Flag) -> str:
    return f"`{flag[0].split()[0].rstrip(',')}`"


def introduction_to(title: str, commands: dict[str, click.Command]) -> list[str]:
    command = commands.get(title) or commands[title.replace("TYPE", "pytorch")]
    summary, example = re.split(r"\x08\nExamples?:(?=\n)", command.help or "")
    if len(commands) > 1:
        summary = summary.replace("PyTorch ", "") + f"TYPE is one of {', '.join(KINDS)}."
    usage = " ".join(["submarine", title, *command.collect_usage_pieces(click.Context(command))])
    return [f"## {title}", f"`{usage}`", escaped(summary), f"```sh\n{inspect.cleandoc(example)}\n```"]


def flags_text(title: str, flags: dict[str, list[Flag]], frequent: list[Flag]) -> list[str]:
    own = flags[title]
    if title not in BASE_OF:
        named = ", ".join(name_of(flag) for flag in own if flag in frequent)
        return [table([flag for flag in own if flag not in frequent]), named and f"Shared flags: {named}."]
    base = flags[BASE_OF[title]]
    own_words = {f"`{word}`" for typed, _ in own for word in re.split(",? ", typed)}
    lacked = [flag for flag in base if name_of(flag) not in own_words]
    exceptions = [name_of(flag) for flag in lacked if "Only for" not in flag[1]]
    every_type = " that every type has" * (len(exceptions) < len(lacked))
    sentence = f"It takes the flags of {link(BASE_OF[title])}{every_type}"
    sentence += f", except {', '.join(exceptions)}." if exceptions else "."
    return [sentence, table([flag for flag in own if flag not in base])]


def page() -> str:
    sections: dict[str, dict[str, click.Command]] = {}
    # Java's commands come last, since a new user needs the others.
    for path, command in sorted(
        commands_below(submarine), key=lambda item: (item[0][:4] == "job ", item[0][:4] == "top ")
    ):
        sections.setdefault(SECTION_OF.get(path, path), {})[path] = command
    flags = {title: flags_of_section(commands) for title, commands in sections.items()}
    common = [flag for flag in flags["run"] if flag in flags["data ls"]]
    frequent = [flag for flag in flags["list"] if flag[0].startswith(FREQUENT)]
    without = [link(title) for title, own in flags.items() if not set(common) <= set(own)]
    flags = {title: [flag for flag in own if flag not in common] for title, own in flags.items()}
    parts = [INTRODUCTION, ", ".join(map(link, sections)), "## Shared flags"]
    parts += [f"Every command takes these, except {' and '.join(without)}.", table(common)]
    parts += ["A command takes these where its section says so.", table(frequent)]
    for title, commands in sections.items():
        parts += [*introduction_to(title, commands), *flags_text(title, flags, frequent)]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(page())

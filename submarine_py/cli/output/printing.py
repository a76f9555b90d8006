"""Results go to stdout, and all else to stderr."""

import json
from typing import Any

import click


def plain(text: str, keep: str = "") -> str:
    """Control characters, which could garble a terminal, shown as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def say(message: str) -> None:
    click.echo(plain(message, keep="\n\t"), err=True)


def as_text(document: Any, output_format: str) -> str:
    if output_format == "json":
        return json.dumps(document, indent=4)
    import yaml

    # Through JSON, so that enums and tuples come out as plain values.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, allow_unicode=True).rstrip("\n")


def print_document(document: Any, output_format: str) -> None:
    click.echo(as_text(document, output_format))

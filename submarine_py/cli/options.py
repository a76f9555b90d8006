"""Flags that several commands share."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click

from .. import Client

F = TypeVar("F", bound=Callable[..., Any])


def stack(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _remember(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value:
        ctx.meta[str(parameter.name)] = value


def _be_verbose(_ctx: click.Context, _parameter: click.Parameter, verbose: bool) -> None:
    if verbose:
        logging.getLogger("submarine_py").setLevel(logging.DEBUG)


runtime = click.option(
    "--runtime",
    metavar="NAME",
    expose_value=False,
    callback=_remember,
    help="yarn or local. Default: yarn where Hadoop is configured.",
)
verbose = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_be_verbose,
    help="Show each request to the cluster.",
)
output = click.option(
    "-o",
    "--output",
    type=click.Choice(["wide", "json", "yaml"], case_sensitive=False),
    default="wide",
    help="The output's format.",
)


def client(settings: dict[str, str] | None = None) -> Client:
    return Client(click.get_current_context().meta.get("runtime"), settings=settings)

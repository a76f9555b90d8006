"""The flags, arguments and help that several commands share, and the client that those flags choose."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from ... import (
    FRAMEWORKS,
    PLAIN_FRAMEWORK,
    Client,
    InvalidInput,
    JobNotFound,
    JobStatus,
    SubmarineError,
    parse_duration,
)

log = logging.getLogger(__name__)
T = TypeVar("T")
# Arena gives these names to a pod's main container. A task has no other container.
_MAIN_CONTAINERS = (*FRAMEWORKS, "tensorboard")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
COMMAND_ALIASES = {"ls": "list", "log": "logs", "del": "delete"}
FRAMEWORK_OF_TYPE = {alias: name for name, framework in FRAMEWORKS.items() for alias in framework.aliases}
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}


def with_example(summary: str, *lines: str, title: str = "Example") -> str:
    # The \b tells click not to wrap the paragraph that follows it.
    return "\n  ".join([f"{summary}\n\n\b\n{title}:", *lines])


def example(*lines: str, title: str = "Example") -> Decorator:
    """Adds these lines to a command's docstring, which click shows as its help."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__doc__ = with_example(inspect.cleandoc(function.__doc__ or ""), *lines, title=title)
        return function

    return add


def parse_each(parse: Callable[[str], T], texts: Sequence[str], flag: str) -> list[T]:
    """Parses each of a flag's values, and names the flag in a refusal."""
    try:
        return [parse(text) for text in texts]
    except InvalidInput as error:
        raise InvalidInput(f"{flag}: {error}") from None


def choose_instance(instance: str | None, container: str | None) -> str | None:
    if container is None or container in _MAIN_CONTAINERS:
        return instance
    if instance or not container.startswith("container_"):
        raise InvalidInput(
            f"An instance has one container, so -c {container} chooses nothing. "
            "Use -i alone, or -c alone with a container's id from `get -o json`."
        )
    return container


def stack(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class Duration(click.types.StringParamType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return parse_duration(str(value))
        except InvalidInput as error:
            self.fail(str(error), param, ctx)


def _remember(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
    """Keeps a flag's value in `ctx.meta`, so that the flag may stand before the command's name or after it."""
    if value:
        ctx.meta[str(parameter.name)] = value


def _set_level(_ctx: click.Context, _parameter: click.Parameter, level: str | bool | None) -> None:
    if level:
        logging.getLogger("submarine_py").setLevel(_LEVELS.get(str(level), logging.DEBUG))


def _remembered(*names: str, **details: Any) -> Decorator:
    return click.option(*names, expose_value=False, callback=_remember, **details)


def output_in(*formats: str) -> Decorator:
    choice = click.Choice(["wide", *formats], case_sensitive=False)
    return click.option("-o", "--output", type=choice, default="wide", help="The output's format.")


def one_of(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}."


common = stack(
    _remembered("--runtime", metavar="NAME", help="yarn or local. Default: yarn where Hadoop is configured."),
    _remembered("--keytab", metavar="FILE", help="Log in with this keytab, not with kinit's ticket."),
    _remembered("--principal", metavar="NAME", help="The keytab's principal."),
    click.option("--verbose", is_flag=True, expose_value=False, callback=_set_level, help="Show each request."),
    click.option(
        "--loglevel",
        type=click.Choice(list(_LEVELS), case_sensitive=False),
        expose_value=False,
        callback=_set_level,
        help="How much to say on stderr.",
    ),
)
namespace = _remembered("-n", "--namespace", metavar="QUEUE", help="The YARN queue.")
_TYPES = click.Choice(list(FRAMEWORK_OF_TYPE), case_sensitive=False)
_TYPES_HELP = one_of([framework.aliases[0] for framework in FRAMEWORKS.values()])
filters = stack(namespace, _remembered("-T", "--type", type=_TYPES, metavar="TYPE", help=_TYPES_HELP))
output = output_in("json", "yaml")
all_queues = click.option("-A", "--all-namespaces", "all_queues", is_flag=True, help="Put the queue first; ignore -n.")


def framework(help_text: str) -> Decorator:
    return click.option("--framework", type=_TYPES, default=PLAIN_FRAMEWORK, metavar="TYPE", help=help_text)


def _job_names(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    logging.disable()
    try:
        jobs = Client(ctx.meta.get("runtime"), settings={"submarine.http.timeout-seconds": "3"}).list()
    except SubmarineError:
        return []
    return [job.name for job in jobs if job.name.startswith(typed)]


def job_argument(required: bool = True) -> Decorator:
    return click.argument("job", required=required, shell_complete=_job_names)


jobs_argument = click.argument("jobs", metavar="JOB...", nargs=-1, required=True, shell_complete=_job_names)


def client(conf: Sequence[str] = ()) -> Client:
    """The client that the common flags choose. `conf` holds the values of --conf."""
    settings, meta = {}, click.get_current_context().meta
    for key, equals, value in (assignment.partition("=") for assignment in conf):
        if not key.startswith("submarine."):
            log.warning("--conf %s has no effect: only submarine.* settings do.", key)
        elif not equals:
            raise InvalidInput(f"--conf {key} needs a value. Write --conf {key}=VALUE.")
        else:
            settings[key] = value
    login = {f"submarine.kerberos.{name}": meta[name] for name in ("keytab", "principal") if name in meta}
    return Client(meta.get("runtime"), settings=settings | login)


def is_chosen_queue(queue: str | None) -> bool:
    chosen = click.get_current_context().meta.get("namespace")
    return not chosen or f".{queue or 'default'}".endswith(f".{chosen.removeprefix('root.')}")


def passes_filters(status: JobStatus, any_queue: bool = False) -> bool:
    meta = click.get_current_context().meta
    in_queue = any_queue or is_chosen_queue(status.queue)
    return in_queue and ("type" not in meta or status.framework == FRAMEWORK_OF_TYPE[meta["type"]])


def selected(chosen: Client, job: str) -> str:
    """Returns the job's name, and raises if the job does not match -n and -T."""
    if {"namespace", "type"} & click.get_current_context().meta.keys():
        status = chosen.status(job)
        if not passes_filters(status):
            raise JobNotFound(
                f"{job} is a {status.framework} job in the queue {status.queue or 'default'}. Check -T and -n."
            )
    return job


instance = stack(
    click.option("-i", "--instance", metavar="NAME", help="Such as worker-0 or JOB-worker-0. Default: the chief."),
    click.option("-c", "--container", metavar="ID", help="A YARN container's id, in place of -i."),
)


def _trial(text: str) -> int | str:
    try:
        return "best" if text.strip().lower() == "best" else int(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a trial's number nor best.") from None


def trial(help_text: str) -> Decorator:
    return click.option("--trial", type=_trial, metavar="N|best", help=help_text)

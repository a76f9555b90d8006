"""Makes the fields and arguments of the public API what their annotations say, or refuses them by name.

`Annotated[KIND, converter]` gives a field a converter of its own.
"""

import dataclasses
import functools
import inspect
import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, BinaryIO, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from ..errors import InvalidInput
from . import values

P = ParamSpec("P")
T = TypeVar("T")
Converter = Callable[[Any, str], Any]
"""Takes a value, and the name by which to refuse it."""

Word = Annotated[str, values.word]
TrialName = Annotated[int | str, values.trial_name]
"""A trial's number, or `best`."""
_PLAIN: dict[Any, Converter] = {
    str: values.text,
    int: values.whole_number,
    float: values.seconds,
    bool: values.switch,
    datetime: values.moment,
}


def convert_fields(owner: Any, instance: object) -> None:
    """Converts a dataclass's fields in `__post_init__`. It copies lists and mappings, as the caller may change them."""
    for field in dataclasses.fields(owner):
        kind: Any = field.type
        value = _converter(kind)(getattr(instance, field.name), f"{owner.__name__}.{field.name}")
        object.__setattr__(instance, field.name, value)


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a function convert its arguments to what their annotations say."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        bound, kinds = inspect.signature(function).bind(*arguments, **options), function.__annotations__
        for name, value in bound.arguments.items():
            if name in kinds:
                bound.arguments[name] = _converter(kinds[name])(value, f"The argument {name}")
        return function(*bound.args, **bound.kwargs)

    return call


@functools.cache
def _converter(kind: Any) -> Converter:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value, name: value
    if origin is Annotated:
        own: Converter = parts[1]
        return own
    if origin in (Union, UnionType):
        return functools.partial(_union, parts)
    if origin is Sequence:
        return functools.partial(_list, _converter(parts[0]))
    if origin is Mapping:
        return functools.partial(_mapping, _converter(parts[1]))
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        return functools.partial(_choice, parts or tuple(kind))
    if origin is Callable:
        return _function
    if kind is BinaryIO:
        return _stream
    return _PLAIN.get(kind) or functools.partial(_instance, kind)


def _union(kinds: tuple[Any, ...], value: object, name: str) -> Any:
    """Converts a value to a union's first type, unless it already has one of the other types."""
    classes = tuple(kind for kind in kinds[1:] if isinstance(kind, type))
    if isinstance(value, classes):
        return value
    if kinds[0] is str:
        others = [f"a {(get_origin(kind) or kind).__name__}" for kind in kinds[1:] if kind is not NoneType]
        return values.text(value, name, " or ".join(["text", *others]))
    return _converter(kinds[0])(value, name)


def _list(convert: Converter, value: Any, name: str) -> Sequence[Any]:
    if value is not None and not values.is_list(value):
        raise values.refusal(value, name, "a list, even of one item")
    items = [convert(item, f"{name}[{index}]") for index, item in enumerate(() if value is None else value)]
    # A tuple never equals a list, and the field should equal what was given.
    return tuple(items) if value is None or isinstance(value, tuple) else items


def _mapping(convert: Converter, value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise values.refusal(value, name, "a dict")
    converted = {}
    for key, item in (value or {}).items():
        key = values.text(key, f"A key of {name.removeprefix('The argument ')}")
        # A key such as "TOKEN=abc" has the value in it.
        converted[key] = convert(item, f"{name}[{re.split('[= ]', key, maxsplit=1)[0]!r}]")
    return converted


def _choice(choices: tuple[str, ...], value: object, name: str) -> str:
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise values.UnusableValue(f"{name} must be one of: {', '.join(choices)}.")


def _function(value: object, name: str) -> object:
    if not callable(value):
        raise values.refusal(value, name, "a function")
    return value


def _stream(value: object, name: str) -> object:
    if isinstance(value, io.TextIOBase) or not any(hasattr(value, method) for method in ("read", "write", "fileno")):
        raise values.refusal(value, name, "a binary file, such as io.BytesIO() or sys.stdout.buffer")
    return value


def _instance(kind: Any, value: object, name: str) -> object:
    """Converts a value to a class: from text if the class has `parse`, and from a path if it has `_of_path`."""
    if isinstance(value, kind):
        return value
    build = getattr(kind, "_of_path" if isinstance(value, os.PathLike) else "parse", None)
    if not build or not isinstance(value, str | os.PathLike):
        raise values.refusal(value, name, f"a {kind.__name__}" + (", or its text" if hasattr(kind, "parse") else ""))
    text = values.text(value, name)
    try:
        return build(text)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None

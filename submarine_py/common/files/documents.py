"""Named tuples as versioned JSON documents, and back."""

import json
from typing import Any, Dict, Type, TypeVar

Json = Dict[str, Any]
T = TypeVar("T")
# The version of every document that has no `version` field of its own.
VERSION = 1


class FormatError(ValueError):
    """A stored file is damaged, or from a newer release."""


class NewerFormat(FormatError):
    """A stored file is from a newer release."""


def encode(document: Any) -> bytes:
    return json.dumps(dict({"version": VERSION}, **to_json(document)), separators=(",", ":")).encode()


def decode(content: bytes, newest: int = VERSION) -> Json:
    try:
        document: Json = json.loads(content.decode())
        newer = document["version"] > newest
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise FormatError("it is damaged") from error
    if newer:
        raise NewerFormat("a newer release wrote it; upgrade submarine-py")
    return document


def to_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    return value


def from_json(kind: Type[T], value: Any) -> T:
    """Builds `kind` by its annotations. Unknown fields are ignored, so that a later release may add some."""
    try:
        built: T = _build(kind, value)
    except (TypeError, AttributeError) as error:
        raise FormatError("it is damaged") from error
    return built


def _build(kind: Any, value: Any) -> Any:
    arguments: Any = getattr(kind, "__args__", None) or ()
    if type(None) in arguments:
        return None if value is None else _build(arguments[0], value)
    if hasattr(kind, "_fields"):
        fields = kind.__annotations__
        return kind(**{name: _build(fields[name], item) for name, item in value.items() if name in fields})
    if len(arguments) == 2:
        return {key: _build(arguments[1], item) for key, item in value.items()}
    if len(arguments) == 1:
        if isinstance(value, (str, dict)):
            raise TypeError(kind)
        return [_build(arguments[0], item) for item in value]
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)  # Release 0.1 stored amounts as they were given.
    if kind in (str, bool, int, float) and not isinstance(value, (int, float) if kind is float else kind):
        raise TypeError(kind)
    return value

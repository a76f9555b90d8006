"""A job file's YAML as mappings, lists and text, within limits that aliases cannot get round."""

import os
import re
from typing import Any, ClassVar

import yaml

from ... import InvalidInput

MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 30_000
MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"


class _Refused(yaml.MarkedYAMLError):
    """Valid YAML, but no job file."""


class _TextLoader(yaml.SafeLoader):
    """Keeps `010`, `1.10` and `yes` as typed. `<<` still merges."""

    yaml_implicit_resolvers: ClassVar = {"<": [(_TAG + "merge", re.compile("^<<$"))]}  # type: ignore[misc]
    yaml_constructors: ClassVar = {
        **{_TAG + kind: yaml.SafeLoader.construct_yaml_str for kind in ("str", "int", "float", "bool", "null")},
        _TAG + "seq": yaml.SafeLoader.construct_yaml_seq,
        _TAG + "map": yaml.SafeLoader.construct_yaml_map,
        None: yaml.SafeLoader.construct_undefined,
    }

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._depth = self._values = self._characters = 0
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Counts each alias as all that it stands for."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        values, characters = self._values, self._characters
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refusal(event, f"it is nested over {MAX_DEPTH} deep. Check its brackets and indentation")
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node not in self._sizes:
                raise _refusal(event, "this alias is inside its own anchor. Write the value out")
            self._count(event, *self._sizes[node])
            return node
        if isinstance(node, yaml.ScalarNode):
            node.value = _whole_characters(node.value, event)
        self._count(event, 1, len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        self._sizes[node] = self._values - values, self._characters - characters
        return node

    def _count(self, event: yaml.Event, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise _refusal(
                event,
                f"with its aliases written out, it is over {MAX_VALUES:,} keys and values or {MAX_BYTES >> 20} MiB. "
                "Put data in a file of its own, and localize that",
            )


def _whole_characters(text: str, event: yaml.Event) -> str:
    """JSON, which is YAML too, escapes some characters as two halves, and PyYAML leaves them apart."""
    try:
        if "\0" not in text:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        pass
    raise _refusal(event, "an escape gives NUL or half a character. To keep a backslash, use single quotes")


def _refusal(event: Any, problem: str) -> _Refused:
    return _Refused(problem=problem, problem_mark=event.start_mark)


def load(path: str) -> object:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read the job file {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"The job file {path} is over {MAX_BYTES >> 20} MiB. Is it the right file?")
    try:
        return yaml.load(data, _TextLoader)
    except yaml.MarkedYAMLError as error:
        # Not PyYAML's own text, which quotes the line and so perhaps a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        if isinstance(error, _Refused):
            raise InvalidInput(f"{path}{line}: {error.problem}.") from None
        raise InvalidInput(f"{path}{line}: not valid YAML: {error.problem}.{_hints(error, data)}") from None
    except yaml.YAMLError:
        raise InvalidInput(f"{path} is not YAML text. Save it as UTF-8, with no control characters.") from None
    except (ValueError, OverflowError):
        raise InvalidInput(f"{path}: a number in a \\U escape or a %YAML line is too large. Remove it.") from None


def _hints(error: yaml.MarkedYAMLError, data: bytes) -> str:
    hints = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
    if "\N{NO-BREAK SPACE}".encode() in data:
        hints += " The file has non-breaking spaces, as text from a web page often does: replace them with plain ones."
    return hints

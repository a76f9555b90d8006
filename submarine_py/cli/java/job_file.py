"""Reads the Java client's YAML job file (`job run -f`) into the fields that `job.to_job` takes.

Values stay text as they were typed, and the size limits count what aliases expand to.
"""

import contextlib
import logging
import os
import re
from datetime import timedelta
from typing import Any, ClassVar

import yaml

from ... import InvalidInput, parse_duration

log = logging.getLogger(__name__)
_NULLS = ("", "~", "null", "Null", "NULL")
_TIMEOUTS_WITH_UNITS = ("running_timeout", "stall_timeout", "idle_gpu_timeout")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 30_000
MAX_DEPTH = 20
_TAG = "tag:yaml.org,2002:"


def _role_keys(role: str, count: str) -> dict[str, tuple[str, type]]:
    return {
        "replicas": (count, int),
        "resources": (f"{role}_resources", str),
        "launch_cmd": (f"{role}_launch_cmd", str),
        "docker_image": (f"{role}_docker_image", str),
        "envs": (f"{role}_envs", dict),
        "localizations": (f"{role}_localizations", list),
        "mounts": (f"{role}_mounts", list),
    }


# Each key is a further section, or a field and its type.
_LAYOUT: dict[str, Any] = {
    "spec": {
        "name": ("name", str),
        "framework": ("framework", str),
        "job_type": (None, str),
        "runtime": ("runtime", str),
    },
    "configs": {
        **{key: (key, str) for key in ("input_path", "checkpoint_path", "saved_model_path", "docker_image")},
        **{key: (key, str) for key in ("python_env", "docker_network", "docker_client_config")},
        **{key: (key, str) for key in ("code", "sync_mode", "sync_source", "sync_ref")},
        **{key: (key, str) for key in ("working_dir", "shell", "logdir", "tf_chief_name")},
        **{key: (key, str) for key in ("requirements", "python")},
        "with": ("packages", list),
        "extras": ("extras", list),
        "hf_models": ("hf_model", list),
        "env_files": ("env_file", list),
        "nproc_per_node": ("processes_per_task", str),
        "conf": ("settings", dict),
        "labels": ("labels", dict),
        "wait_job_finish": ("wait_job_finish", bool),
        "resume": ("resume", bool),
        "share": ("share", bool),
        "envs": ("envs", dict),
        "localizations": ("localization", list),
        "save": ("save", list),
        "data": ("data", list),
        "data_shards": ("data_shard", list),
        "quicklinks": ("quicklink", list),
        "mounts": ("mount", list),
    },
    "roles": {
        "worker": _role_keys("worker", "num_workers"),
        "ps": _role_keys("ps", "num_ps"),
        "evaluator": _role_keys("evaluator", "num_evaluators"),
    },
    "scheduling": {
        "queue": ("queue", str),
        **{key: (key, list) for key in ("after", "notify_on")},
        **{key: (key, str) for key in ("key", "notify")},
        "retry": ("retry", int),
        "min_workers": ("min_workers", int),
        **{key: (key, timedelta) for key in (*_TIMEOUTS_WITH_UNITS, "start_timeout", "finish_grace")},
        "wait_all_workers": ("wait_all_workers", bool),
        "priority": ("priority", int),
        "node_label": ("node_label", str),
    },
    "security": {
        "keytab": ("keytab", str),
        "principal": ("principal", str),
        "distribute_keytab": ("distribute_keytab", bool),
    },
    "tensorBoard": {"resources": ("tensorboard_resources", str), "docker_image": ("tensorboard_docker_image", str)},
}


def read(path: str) -> dict[str, Any]:
    document = load_yaml(path)
    if not document:
        raise InvalidInput(f"The job file {path} is empty.")
    fields: dict[str, Any] = {}
    try:
        _read_section(document, _LAYOUT, "", fields)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    return fields


def _read_section(section: object, layout: dict[str, Any], where: str, fields: dict[str, Any]) -> None:
    valid = ", ".join(layout)
    if not isinstance(section, dict):
        raise InvalidInput(f"{where.rstrip('.') or 'the file'} must be a mapping with the keys {valid}.")
    names = {_plain_key(key): key for key in layout}
    for typed, value in section.items():
        key = names.get(_plain_key(str(typed)))
        if not key:
            raise InvalidInput(f"unknown key {where}{typed}. The valid keys there are {valid}.")
        if value in _NULLS:
            continue
        entry = layout[key]
        if isinstance(entry, dict):
            _read_section(value, entry, f"{where}{key}.", fields)
            if key == "tensorBoard":
                fields["tensorboard"] = True
            elif "replicas" in entry and entry["replicas"][0] not in fields:
                log.warning("roles.%s has no replicas, so it has 0, as in Java Submarine.", key)
                fields[entry["replicas"][0]] = 0
        elif entry[0]:
            fields[entry[0]] = _convert(value, entry[1], where + key)


def _plain_key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _convert(value: Any, kind: type, where: str) -> object:
    if kind is list and isinstance(value, list) and all(isinstance(item, str) for item in value):
        return [item for item in value if item]
    if kind is dict and isinstance(value, dict) and all(isinstance(x, str) for pair in value.items() for x in pair):
        return value
    if isinstance(value, str):
        if kind is str:
            return value
        if kind is int and re.fullmatch(r"[0-9]{1,9}", value.strip()):
            return int(value)
        if kind is timedelta:
            # The other flags take bare seconds, so their keys do too.
            is_bare = not where.endswith(_TIMEOUTS_WITH_UNITS) and value.strip()[-1:].isdigit()
            with contextlib.suppress(InvalidInput):
                return parse_duration(f"{value}s" if is_bare else value)
        if kind is bool and value.strip().lower() in _TRUTH:
            return _TRUTH[value.strip().lower()]
    expected = {
        list: "a list of texts, each on a line that starts with '- ', and with no space after a colon",
        dict: "a mapping of NAME: VALUE lines, with quotes around a value that starts with [ or {",
        str: "text: put quotes around it",
        int: "a whole number, 0 or more",
        timedelta: "a duration with units, such as 90m or 2d",
        bool: "true or false",
    }
    raise InvalidInput(f"{where} must be {expected[kind]}.")


class _Refused(yaml.MarkedYAMLError):
    """The text is valid YAML, but cannot be a job file."""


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
    """Joins surrogate pairs. JSON, which is YAML too, escapes some characters so, and PyYAML leaves them apart."""
    try:
        if "\0" not in text:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        pass
    raise _refusal(event, "an escape gives NUL or half a character. To keep a backslash, use single quotes")


def _refusal(event: Any, problem: str) -> _Refused:
    return _Refused(problem=problem, problem_mark=event.start_mark)


def load_yaml(path: str) -> object:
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
        # PyYAML's own message quotes the line, which may hold a secret.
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

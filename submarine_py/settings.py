"""The `submarine.*` settings: the site's files, then the user's own, then environment variables."""

import copy
import difflib
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, Self, TypeVar
from urllib.parse import urlsplit

from .errors import InvalidInput
from .hadoop.configuration import Configuration, find_folder
from .job import Resources, mask_text, values
from .job.platform import Platform
from .job.secrets import MASK

log = logging.getLogger(__name__)
T = TypeVar("T")
_DATA_PREFIX = "submarine.data."
_SITE_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml", "submarine.xml", "submarine-site.xml")


@dataclass(frozen=True)
class Key(Generic[T]):
    name: str
    default: str
    convert: Callable[[str], T]
    expected: str = "text"


def _amount(name: str, default: str, *, may_be_zero: bool = False) -> Key[float]:
    def convert(text: str) -> float:
        number = float(text)
        if not math.isfinite(number) or number < 0 or (number == 0 and not may_be_zero):
            raise ValueError(text)
        return number

    return Key(name, default, convert, "a number, 0 or more" if may_be_zero else "a number above 0")


def _choice(name: str, *choices: str) -> Key[str]:
    return Key(name, choices[0], lambda text: choices[choices.index(text.lower())], " or ".join(choices))


def _web_address(text: str) -> str:
    # With one of / ? # \ in it, a password would be taken for the host, and shown as such.
    if not re.fullmatch(r"(https?://[^/?#\\\s]+(/[^@\s]*)?)?", text):
        raise ValueError(text)
    urlsplit(text).port  # noqa: B018 - raises ValueError for a bad host or port
    return text.rstrip("/").removesuffix("/webhdfs/v1")


RUNTIME = Key("submarine.runtime.class", "", str)
TF_CHIEF_NAME = _choice("submarine.tensorflow.chief-name", "chief", "master")
START_TIMEOUT = _amount("submarine.job.start-timeout-seconds", "1800")
FINISH_GRACE = _amount("submarine.job.finish-grace-seconds", "30", may_be_zero=True)
STOP_GRACE = _amount("submarine.job.stop-grace-seconds", "30", may_be_zero=True)
RESIZE_INTERVAL = _amount("submarine.job.resize-interval-seconds", "300", may_be_zero=True)
HEARTBEAT_TIMEOUT = _amount("submarine.agent.heartbeat-timeout-seconds", "60")
HTTP_TIMEOUT = _amount("submarine.http.timeout-seconds", "60")
OUTAGE_LIMIT = _amount("submarine.wait.outage-limit-seconds", "900", may_be_zero=True)
SIZE_LIMIT = _amount("submarine.localization.max-allowed-file-size-mb", "2048", may_be_zero=True)
CODE_SIZE_LIMIT = _amount("submarine.code.max-size-mb", "256")
ENVIRONMENT_SIZE_LIMIT = _amount("submarine.environment.max-size-mb", "51200")
PLATFORM = Key(
    "submarine.environment.platform",
    "",
    lambda text: Platform.parse(text) if text else None,
    "like x86_64,glibc=2.28 or aarch64,glibc=2.34,driver=550.54, with a glibc of 2.17 or later",
)
CONDA_CHANNEL = Key("submarine.environment.conda-channel", "conda-forge", str)
COPY_INTERVAL = _amount("submarine.outputs.interval-seconds", "30")
LAST_COPY_TIMEOUT = _amount("submarine.outputs.last-copy-timeout-seconds", "1800")
WORKING_DIR_LIMIT = _amount("submarine.outputs.working-dir-max-size-mb", "5120", may_be_zero=True)
FIXED_PATH = _choice("submarine.outputs.fixed-path", "mount", "link")
AGENT_PYTHON = Key("submarine.agent.python", "", str)
TENSORBOARD_IMAGE = Key("submarine.tensorboard.docker-image", "", str)
PROVIDED_FILES = Key(
    "submarine.docker.provided-files", "/etc/passwd,/etc/hosts", lambda text: re.split(r"[,\s]+", text)
)
DEFAULT_RESOURCES = Key(
    "submarine.job.default-resources", "memory=4G,vcores=1", Resources.parse, "like memory=4G,vcores=1"
)
DEFAULT_QUEUE = Key("submarine.job.default-queue", "", str)
DEFAULT_IMAGE = Key("submarine.job.default-image", "", str)
DEFAULT_PYTHON_ENV = Key("submarine.job.default-python-env", "", str)
MAX_RUNNING = _amount("submarine.job.max-running-seconds", "0", may_be_zero=True)
MAX_IDLE = _amount("submarine.job.max-idle-seconds", "0", may_be_zero=True)
STALL_TIMEOUT = _amount("submarine.job.stall-timeout-seconds", "0", may_be_zero=True)
MAX_STALL_TIMEOUT = _amount("submarine.job.max-stall-timeout-seconds", "0", may_be_zero=True)
IDLE_GPU_TIMEOUT = _amount("submarine.job.idle-gpu-timeout-seconds", "0", may_be_zero=True)
MAX_IDLE_GPU_TIMEOUT = _amount("submarine.job.max-idle-gpu-timeout-seconds", "0", may_be_zero=True)
WASTE_NOTICE = _amount("submarine.job.waste-notice-seconds", "600")
PARTIAL_HOLD = _amount("submarine.job.partial-hold-seconds", "60")
UNOPENED_TIMEOUT = _amount("submarine.tensorboard.unopened-timeout-seconds", "43200", may_be_zero=True)
SUBMIT_ROUTE = _choice("submarine.yarn.submit", "auto", "services", "direct")
KEYTAB = Key("submarine.kerberos.keytab", "", str)
PRINCIPAL = Key("submarine.kerberos.principal", "", str)
CA_BUNDLE = Key("submarine.http.ca-bundle", "", str)
VERIFY_CERTIFICATES = Key(
    "submarine.http.verify-certificates",
    "true",
    lambda text: bool(("false", "true").index(text.lower())),
    "true or false",
)
HTTPFS = Key(
    "submarine.hdfs.httpfs-address", "", _web_address, "a URL such as https://gateway:14000, with any login %-encoded"
)
EXECUTOR_ROUTE = _choice("submarine.executor.route", "auto", "store")
CRON_SCHEDULER = _choice("submarine.cron.scheduler", "auto", "none")
KEYS: list[Key[Any]] = [value for value in list(globals().values()) if isinstance(value, Key)]


def _as_setting_text(value: object, name: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return str(value) if isinstance(value, Resources) else values.word(value, name)


SettingValue = Annotated[str, _as_setting_text]


def is_about_connecting(key: Key[Any]) -> bool:
    """Whether the key sets up the client itself. Such a key is not stored with a job."""
    return key.name.split(".")[1] in ("runtime", "kerberos", "http", "hdfs", "wait", "cron", "executor")


def data_key(source: str) -> Key[str]:
    """The `submarine.data.NAME` key that would define the first part of this path."""
    return Key(_DATA_PREFIX + source.partition("/")[0], "", str)


class Settings:
    def __init__(self, hadoop_folder: Path | None = None, overrides: Mapping[str, str] | None = None) -> None:
        self._overrides = overrides or {}
        self.hadoop_folder = hadoop_folder or find_folder()
        self.configuration = Configuration()
        site_files = [self.hadoop_folder / name for name in _SITE_FILES] if self.hadoop_folder else []
        for path in [*site_files, self.home / "submarine.xml"]:
            if os.path.lexists(path):
                self.configuration.load(path)
        self._warn_of_typos()

    @cached_property
    def home(self) -> Path:
        """The folder for the user's own settings and caches, and for all files of the local runtime."""
        return Path(os.environ.get("SUBMARINE_HOME") or "~/.submarine").expanduser().absolute()

    def get(self, key: Key[T], chosen: T | None = None) -> T:
        """The key's value. `chosen`, from a flag, wins unless the site made the key final."""
        variable = _variable_of(key)
        final = self.configuration.is_final(key.name)
        source = self.configuration.source(key.name)
        if key.name in self._overrides:
            overridden = _convert(key, self._overrides[key.name], "the job's options")
            chosen = overridden if chosen is None else chosen
        elif chosen is not None:
            chosen = _convert(key, str(chosen), "the job's options")
        if os.environ.get(variable) and not final:
            value = _convert(key, os.environ[variable].strip(), f"the variable {variable}")
        else:
            value = _convert(key, self.configuration.get(key.name, key.default), str(source))
        if chosen is None:
            return value
        if final and chosen != value:
            raise InvalidInput(f"{source} makes {key.name} final at {_shown(value)}, so it cannot be {_shown(chosen)}.")
        return chosen

    def is_set(self, key: Key[Any]) -> bool:
        """Whether the site or the user gave the key another value than its default."""
        return bool(self.get(key) != key.convert(key.default))

    def data_path(self, source: str) -> str:
        """The path, with its first part replaced by the value of `submarine.data.NAME` if that is set."""
        name, slash, rest = source.partition("/")
        path = self.get(data_key(source)) if re.fullmatch(r"\w[\w.-]*", name) else ""
        return (path.rstrip("/") + slash + rest if slash else path) if path else source

    def own_texts(self, keys: Iterable[Key[Any]]) -> dict[str, str]:
        """The values that the user, and not the site, gave to any of these keys, by key name."""
        texts = {}
        for key in keys:
            in_own_file = self.configuration.source(key.name) == self.home / "submarine.xml"
            from_file = self.configuration.get(key.name) if in_own_file else ""
            text = os.environ.get(_variable_of(key), "").strip() or from_file
            if (text or key.name in self._overrides) and not self.configuration.is_final(key.name):
                texts[key.name] = self._overrides.get(key.name, text)
        return texts

    def overridden(self, overrides: Mapping[str, str]) -> Self:
        other = copy.copy(self)
        other._overrides = {**self._overrides, **overrides}
        return other

    def _warn_of_typos(self) -> None:
        known = [key.name for key in KEYS]
        for name in [*self.configuration, *self._overrides]:
            if name.lower().startswith("submarine") and name not in known and not name.startswith(_DATA_PREFIX):
                meant = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.85)
                hint = f" Did you mean {meant[0]}?" if meant else ""
                where = "" if name in self._overrides else f" in {self.configuration.source(name)}"
                log.warning("%s%s is not a setting, so it has no effect.%s", name, where, hint)


def _variable_of(key: Key[Any]) -> str:
    return re.sub(r"[.-]", "_", key.name).upper()


def _shown(value: object) -> str:
    """The value with any login masked. All before an @ may be one, even in a malformed address."""
    return mask_text(re.sub(r"^(\w+://)?+[^:]*+:.*@", rf"\1{MASK}@", str(value), flags=re.DOTALL))


def _convert(key: Key[T], text: str, source: str) -> T:
    try:
        return key.convert(text)
    except ValueError:
        raise InvalidInput(f"{key.name} is {_shown(text)!r} in {source}. It must be {key.expected}.") from None

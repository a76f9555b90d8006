"""Installs Python, and the packages of an environment.yml, into a folder on this machine that never changes."""

import contextlib
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from .. import settings
from ..errors import InvalidInput, SubmarineError
from ..job import mask_text
from ..job.platform import Platform
from . import tools
from .needs import read_text

# Packages are told that they are here, so that their files are the same wherever they were installed.
_PREFIX = "/opt/submarine-environment"
_SUBDIRS = {"x86_64": "64", "aarch64": "aarch64", "arm64": "arm64"}
_DEFAULTS = "https://repo.anaconda.com/pkgs/main"
# The other fields of a package's record have its URL, which may hold a login, and paths on this machine.
_RECORD_FIELDS = ("name", "version", "build", "depends", "paths_data")
# A node sets the mode of each file in turn, and these thousands are of no use in a task.
UNUSED = ("share/terminfo", "lib/terminfo", "share/man", "man")


class EnvironmentFile(NamedTuple):
    channels: Sequence[str] = ()
    specs: Sequence[str] = ()
    pip: Sequence[str] = ()
    variables: dict[str, str] = {}  # noqa: RUF012

    def with_python(self, version: str, is_forced: bool) -> "EnvironmentFile":
        others = [spec for spec in self.specs if not re.match(r"(.*::)?python(?![\w.-])", spec.lower())]
        is_named = len(others) < len(self.specs)
        return self if is_named and not is_forced else self._replace(specs=[f"python={version}", *others])


def read(file: Path) -> EnvironmentFile:
    try:
        # Every value stays text, so that 3.10 does not become 3.1.
        document = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InvalidInput(f"Cannot read {file}: {' '.join(mask_text(str(error)).split())}.") from None
    fields = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    listed, channels, variables = (
        fields.get("dependencies"),
        fields.get("channels") or [],
        fields.get("variables") or {},
    )
    if not (isinstance(listed, list) and isinstance(channels, list) and isinstance(variables, dict)):
        raise InvalidInput(f"{file} is not a conda environment's file, which has lists of dependencies and channels.")
    sections = [each.get("pip") or [] if list(each) == ["pip"] else None for each in listed if isinstance(each, dict)]
    specs = [each for each in listed if not isinstance(each, dict)]
    lists = [specs, channels, list(variables.values()), *sections]
    if not all(isinstance(each, list) and all(isinstance(item, str) for item in each) for each in lists):
        raise InvalidInput(f"Each dependency in {file} must be a package, or `pip:` with a list of packages below it.")
    pip = [line for section in sections for line in section or ()]
    return EnvironmentFile(channels, [spec.strip() for spec in specs if spec.strip()], pip, variables)


def install(
    wanted: EnvironmentFile, target: Platform | None, site_settings: settings.Settings, say: Callable[[str], None]
) -> Path:
    """Returns the folder. It is solved once for the same wishes. With no `target`, it is for this machine."""
    named = [*wanted.channels, *(spec.partition("::")[0] for spec in wanted.specs if "::" in spec)]
    channels = [_url_of(each, site_settings) for each in named if each != "nodefaults"]
    machine, system = (target.machine, "linux") if target else (platform.machine(), sys.platform)
    if system == "darwin":
        subdir, virtual = f"osx-{_SUBDIRS[machine]}", {"__unix": "0", "__osx": platform.mac_ver()[0]}
    else:
        glibc = target.glibc if target else platform.libc_ver()[1]
        subdir, virtual = (
            f"linux-{_SUBDIRS.get(machine, machine)}",
            {"__unix": "0", "__linux": "3.10", "__glibc": glibc},
        )
    if target and target.cuda and len(wanted.specs) > 1:
        virtual["__cuda"] = str(target.cuda)
    channels = list(dict.fromkeys(channels or [_url_of("conda-forge", site_settings)]))
    order = {"channels": channels, "specs": sorted(wanted.specs), "subdir": subdir, "virtual": virtual}
    folder = tools.solutions_folder(site_settings.home) / tools.name_for(order, wanted.variables)
    if folder.is_dir():
        return folder
    what = wanted.specs[0] if len(wanted.specs) == 1 else f"{len(wanted.specs)} conda packages"
    say(f"Fetching {what} from {mask_text(channels[0])}")
    with tools.temporary_folder(site_settings.home) as work:
        (work / "order").write_text(json.dumps(order | {"folder": str(work / "prefix"), "prefix": _PREFIX}))
        words = [sys.executable, "-P", Path(__file__).with_name("rattler_main.py"), work / "order"]
        try:
            tools.run(words, os.environ, work, lambda: None)
        except tools.ToolFailed as failure:
            raise _explain(str(failure), what, subdir) from None
        for record in work.glob("prefix/conda-meta/*.json"):
            fields = json.loads(record.read_bytes())
            record.write_text(json.dumps({name: fields[name] for name in _RECORD_FIELDS if name in fields}))
        (work / "prefix/conda-meta/history").unlink(missing_ok=True)
        if wanted.variables:
            (work / "prefix/conda-meta/state").write_text(json.dumps({"env_vars": wanted.variables}))
        try:
            (work / "prefix").rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another submit was faster.
                raise
    return folder


def _url_of(channel: str, site_settings: settings.Settings) -> str:
    channel = {"conda-forge": site_settings.get(settings.CONDA_CHANNEL), "defaults": _DEFAULTS}.get(channel, channel)
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    with contextlib.suppress(OSError, yaml.YAMLError, AttributeError):
        own_file = Path(os.environ.get("CONDARC") or "~/.condarc").expanduser()
        alias = alias or yaml.safe_load(own_file.read_bytes()).get("channel_alias")
    return f"{str(alias).rstrip('/')}/{channel}" if alias and "/" not in channel else channel


def _explain(said: str, what: str, subdir: str) -> SubmarineError:
    kind, _, cause = said[:3000].partition(": ")
    if "MatchSpec" in kind or cause.startswith("Cannot solve"):
        return InvalidInput(f"Cannot solve {what} for {subdir}. Change the versions, or use --python-env.\n{cause}")
    return SubmarineError(
        f"Cannot fetch {what}: {' '.join(cause.split()).rstrip('.') or kind}. Name a mirror of conda-forge in "
        f"{settings.CONDA_CHANNEL.name}, or use --python-env."
    )

"""Hadoop's XML configuration files, read as `org.apache.hadoop.conf.Configuration` reads them."""

import getpass
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lxml import etree

from ..errors import InvalidInput
from .site_file import SiteFile

_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_ENVIRONMENT_VARIABLE = re.compile(r"env\.([^-]+?)(?:(:?-)(.*))?")
_MAX_SUBSTITUTIONS = 20
_NEW_NAMES = {
    "fs.default.name": "fs.defaultFS",
    "dfs.http.address": "dfs.namenode.http-address",
    "dfs.https.address": "dfs.namenode.https-address",
    "dfs.federation.nameservices": "dfs.nameservices",
    "dfs.encryption.key.provider.uri": "hadoop.security.key.provider.path",
}
# Those of Hadoop's own defaults that site files refer to without setting them.
_DEFAULTS = {
    "hadoop.tmp.dir": "/tmp/hadoop-${user.name}",
    "fs.defaultFS": "file:///",
    "dfs.user.home.dir.prefix": "/user",
    "dfs.namenode.http-address": "0.0.0.0:9870",
    "dfs.namenode.https-address": "0.0.0.0:9871",
    "yarn.resourcemanager.hostname": "0.0.0.0",
    "yarn.resourcemanager.address": "${yarn.resourcemanager.hostname}:8032",
    "yarn.resourcemanager.webapp.address": "${yarn.resourcemanager.hostname}:8088",
    "yarn.resourcemanager.webapp.https.address": "${yarn.resourcemanager.hostname}:8090",
    "yarn.nodemanager.hostname": "0.0.0.0",
    "yarn.timeline-service.hostname": "0.0.0.0",
    "yarn.nodemanager.remote-app-log-dir": "/tmp/logs",
    "yarn.nodemanager.remote-app-log-dir-suffix": "logs",
}
_FOLDER_VARIABLES = {
    "HADOOP_CONF_DIR": "",
    "YARN_CONF_DIR": "",
    "HADOOP_HOME": "etc/hadoop",
    "HADOOP_PREFIX": "etc/hadoop",
}


def find_folder() -> Path | None:
    """The Hadoop configuration folder, if this machine has one. One that is named but absent is an error."""
    for variable, below in _FOLDER_VARIABLES.items():
        if os.environ.get(variable):
            folder = Path(os.environ[variable], below).expanduser()
            if folder.is_dir():
                return folder
            # Distributions point HADOOP_HOME at the jars and keep the files in /etc.
            if not below or not os.path.isdir("/etc/hadoop/conf"):
                raise InvalidInput(
                    f"{variable} leads to {folder}, which is not a folder. Set HADOOP_CONF_DIR to the "
                    f"folder that holds core-site.xml, or unset {variable} to run jobs on this machine."
                )
    return Path("/etc/hadoop/conf") if os.path.isdir("/etc/hadoop/conf") else None


class Configuration:
    """Properties from files loaded in turn. A later file wins, except over a `<final>` property."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._sources: dict[str, Path] = {}
        self._final: set[str] = set()
        self._keys_by_file: dict[str, list[str]] = {}

    def load(self, path: Path) -> None:
        for written_name, value, is_final, source in SiteFile(path).properties():
            name = _NEW_NAMES.get(written_name, written_name)
            self._keys_by_file.setdefault(path.name, []).append(name)
            if name and name not in self._final:
                if value:
                    self._values[name], self._sources[name] = value, source
                if is_final:
                    self._final.add(name)
                    self._sources[name] = source

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def is_final(self, key: str) -> bool:
        return key in self._final

    def source(self, key: str) -> Path | None:
        return self._sources.get(key)

    def get(self, key: str, default: str = "") -> str:
        return self._expand(key, self._values.get(key, default)).strip()

    def get_list(self, key: str, default: str = "") -> list[str]:
        return [item.strip() for item in self.get(key, default).split(",") if item.strip()]

    def is_true(self, key: str) -> bool:
        return self.get(key).lower() == "true"

    def as_files(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the named files that were loaded, made to stand alone: their includes stay on this machine."""
        files = {}
        for name in self._keys_by_file.keys() & set(names):
            root = etree.Element("configuration")
            for key in filter(self._values.__contains__, dict.fromkeys(self._keys_by_file[name])):
                item = etree.SubElement(root, "property")
                etree.SubElement(item, "name").text = key
                etree.SubElement(item, "value").text = self._values[key]
            files[name] = etree.tostring(root, encoding="unicode", pretty_print=True)
        return files

    def _expand(self, key: str, raw: str) -> str:
        text = raw
        for _ in range(_MAX_SUBSTITUTIONS):
            variable = _VARIABLE.search(text)
            value = self._look_up(variable[1]) if variable else None
            if not variable or value is None:
                return text
            if variable[0] in value:
                return raw
            text = text[: variable.start()] + value + text[variable.end() :]
        raise InvalidInput(
            f"{key} in {self.source(key)} needs more than {_MAX_SUBSTITUTIONS} substitutions of ${{...}}. "
            "Look for properties that refer to each other."
        )

    def _look_up(self, name: str) -> str | None:
        if variable := _ENVIRONMENT_VARIABLE.fullmatch(name):
            value = os.environ.get(variable[1])
            unset = value is None or (variable[2] == ":-" and not value)
            return variable[3] if unset else value
        # The Java system properties that site files use.
        if name == "user.name":
            return getpass.getuser()
        if name == "user.home":
            return str(Path.home())
        name = _NEW_NAMES.get(name, name)
        return self._values.get(name, _DEFAULTS.get(name))

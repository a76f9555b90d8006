"""Hadoop's XML configuration files, read as `org.apache.hadoop.conf.Configuration` reads them."""

import contextlib
import getpass
import os
import re
import socket
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from ..errors import InvalidInput

_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)
_WILDCARD = re.compile(r"0\.0\.0\.0|\[[0:]+\]")
MAX_BYTES = 4 * 1024 * 1024
MAX_INCLUDES = 100
_XINCLUDE = "{http://www.w3.org/2001/XInclude}"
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
# These are the defaults of Hadoop's that site files refer to without setting them.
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


class Address(NamedTuple):
    host: str
    """This is empty for a wildcard, which says where a daemon listens but not where it is."""
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def url(self, secure: bool) -> str:
        return f"{'https' if secure else 'http'}://{self}"


def parse(text: str, key: str, default_port: int) -> Address:
    match = _HOST_AND_PORT.fullmatch(text or "0.0.0.0")
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInput(f"{key} is {text!r} in the Hadoop configuration. It must be HOST:PORT.")
    return Address("" if _WILDCARD.fullmatch(match[1]) else match[1], int(match[2] or default_port))


def ip_of(host: str) -> str:
    """Returns the host's IP address, or the name itself if it does not resolve."""
    with contextlib.suppress(OSError, UnicodeError):
        return socket.gethostbyname(host)
    return host


def is_same_host(one: str, other: str) -> bool:
    return one.lower() == other.lower() or bool(one and other and ip_of(one) == ip_of(other))


def find_folder() -> Path | None:
    """Returns the Hadoop configuration folder, if this machine has one. One that is named but absent is an error."""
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
        for written_name, value, is_final, source in _SiteFile(path).properties():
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
        """Returns those of the named files that were loaded, with their includes written out, for use on a node."""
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


class _SiteFile:
    """One file with all that it includes. They share its limits, since a few includes can multiply."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes_read = 0
        self._includes = 0

    def properties(self) -> Iterator[tuple[str, str, bool, Path]]:
        """Yields each property's name and value, whether it is final, and the file that has it."""
        characters = 0
        for element, source in self._elements(self._path, within=()):
            name, value = _field(element, "name").strip(), _field(element, "value")
            # Entities make these longer than the file.
            characters += len(name) + len(value)
            self._check_size(characters)
            yield name, value, _field(element, "final").strip().lower() == "true", source

    def _elements(self, path: Path, within: tuple[str, ...]) -> Iterator[tuple[etree._Element, Path]]:
        """Yields each property's element. It follows includes itself, so that a broken one's error names its file."""
        within = (*within, os.path.realpath(path))
        unvisited = [_parse(self._read(path), path)]
        while unvisited:
            element = unvisited.pop()
            if element.tag == _XINCLUDE + "include" and (included := self._included(element, path, within)):
                yield from self._elements(included, within)
            elif etree.QName(element).localname == "property":
                yield element, path
            else:
                unvisited += element.iterchildren("*", reversed=True)

    def _included(self, include: etree._Element, path: Path, within: tuple[str, ...]) -> Path | None:
        """Returns the included file, or None if its fallback is to be used."""
        href = include.get("href", "")
        included = path.parent / re.sub(r"^file:(//)?", "", href)
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise InvalidInput(f"{self._path} leads to more than {MAX_INCLUDES} includes. Merge some of those files.")
        if os.path.isfile(included):
            if os.path.realpath(included) in within:
                raise InvalidInput(f"{path} includes itself, by way of {href}. Remove that include.")
            return included
        if include.find(_XINCLUDE + "fallback") is None:
            raise InvalidInput(
                f"{path} includes {href}, which is not a file on this machine. Mend the href, or add an <xi:fallback>."
            )
        return None

    def _read(self, path: Path) -> bytes:
        try:
            # Opening a pipe would wait for ever.
            if not stat.S_ISREG(path.stat().st_mode):
                raise InvalidInput(f"{path} is not a regular file. Replace it with one, or remove it.")
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
        self._bytes_read += len(data)
        self._check_size(self._bytes_read)
        return data

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise InvalidInput(
                f"{self._path} is over {MAX_BYTES >> 20} MiB, counting its includes and entities. "
                "Check that each is the right one, and remove those that a client does not need."
            )


def _parse(data: bytes, path: Path) -> etree._Element:
    options: dict[str, Any] = {"resolve_entities": "internal", "no_network": True}
    parser = etree.XMLParser(remove_comments=True, remove_pis=True, **options)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        # libxml2's own words for these advise changing its options.
        if re.search("amplification|entity reference loop|entity nesting", error.msg):
            raise InvalidInput(f"{path} has entities that multiply, or never end. Write their text out.") from error
        if "Excessive depth" in error.msg:
            raise InvalidInput(f"{path} is nested over 256 deep. Put each <property> in <configuration>.") from error
        raise InvalidInput(f"{path} is not well-formed XML: {error.msg}. Mend that line.") from error
    if etree.QName(root).localname not in ("configuration", "property"):
        raise InvalidInput(f"{path} starts with <{root.tag}>. It must be a <configuration> of <property> items.")
    return root


def _field(element: etree._Element, name: str) -> str:
    return element.findtext("{*}" + name) or element.get(name, "")

"""The properties in one of Hadoop's XML files, and in those that it includes."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from ..errors import InvalidInput

MAX_BYTES = 4 * 1024 * 1024
MAX_INCLUDES = 100
_XINCLUDE = "{http://www.w3.org/2001/XInclude}"


class Property(NamedTuple):
    name: str
    value: str
    is_final: bool
    source: Path


class SiteFile:
    """One file with all that it includes. They share its limits, since a few includes can multiply."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes_read = 0
        self._includes = 0

    def properties(self) -> Iterator[Property]:
        characters = 0
        for element, source in self._elements(self._path, within=()):
            name, value = _field(element, "name").strip(), _field(element, "value")
            # Entities make these longer than the file.
            characters += len(name) + len(value)
            self._check_size(characters)
            yield Property(name, value, _field(element, "final").strip().lower() == "true", source)

    def _elements(self, path: Path, within: tuple[str, ...]) -> Iterator[tuple[etree._Element, Path]]:
        """Includes are followed here, not by lxml, so that a broken one is an error that names its file."""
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
        """None if its fallback is to be used."""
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

"""Packs a part of an environment as a layer, and decides which packages share one."""

import contextlib
import dataclasses
import os
import posixpath
import re
import stat
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from ..common.checkpoints.scan import parents
from ..common.files import CHUNK_BYTES, Content, documents
from ..common.protocol.formats import LAYER_INDEX, PROJECT_MARK, LayerIndex
from ..staging import archive
from ..staging.archive import Member
from ..staging.cache import Item, changed_meanwhile, exactly, fingerprint_of
from ..staging.sources.local import Found, member_of

# This goes into each layer's name, so that layers that were packed in another way are not used.
PACKING = b"layer 1\n"
SITE_PACKAGES = re.compile(r"lib/python3[^/]*/site-packages/")
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_LARGE_BYTES, _SMALL_BYTES = 128 * 2**20, 2 * 2**20
# Each layer costs every task's start a little, so packages of middle size share this many.
_SHARED_LAYERS = 3


def label_of(package: str, size: int) -> str:
    """The layer for a package of this installed size. No other package has a say, so a change moves none of them."""
    if size >= _LARGE_BYTES:
        return package
    return "small packages" if size < _SMALL_BYTES else f"packages {zlib.crc32(package.encode()) % _SHARED_LAYERS + 1}"


@dataclasses.dataclass
class Layer:
    root: Path
    found: Found = dataclasses.field(default_factory=list)
    """The entries below `root` that are packed as they are."""
    rewritten: dict[str, bytes] = dataclasses.field(default_factory=dict)
    """The files that are packed with this content, by path."""

    def as_item(self, label: str, may_change: bool = True) -> Item:
        """The item is named for what its files hold. Bytecode does not count, since merely running adds some."""
        own = self._without_bytecode()
        files = [(path, info) for path, info in own.found if not stat.S_ISDIR(info.st_mode)]
        changes = [info.st_ctime for _, info in files] if may_change else []
        versions = [(info.st_mode, *_version(info)) for _, info in files]
        facts = PACKING, str(self.root), [path for path, _ in own.found], versions, changes, self.rewritten
        return Item(
            source=label,
            size=sum(info.st_size for _, info in files) + sum(map(len, self.rewritten.values())),
            content=Content(own._identity),
            archive_suffix=".tar",
            fingerprint=fingerprint_of(facts, changes),
            build=lambda _: contextlib.nullcontext(self.content()),
        )

    def content(self) -> Content:
        members = self._members()
        index = _index_of(members, self.rewritten)
        # Python writes bytecode beside a module. In a folder that the agent makes, it would be lost with the task.
        with_modules = {posixpath.dirname(each.path) for each in members if each.path.endswith(".py")}
        caches = [Member(f"{folder}/__pycache__") for folder in index.real_folders if folder in with_modules]
        return archive.tar([_file(LAYER_INDEX, documents.encode(index)), *members, *caches])

    def _without_bytecode(self) -> "Layer":
        return dataclasses.replace(self, found=[each for each in self.found if "__pycache__" not in each[0]])

    def _identity(self) -> Iterator[bytes]:
        yield PACKING
        for member in self._members():
            yield repr((member.path, member.size, member.executable, member.link)).encode()
            yield from member.read() if member.read else ()

    def _members(self) -> list[Member]:
        members = []
        for path, info in self.found:
            member = member_of(str(self.root), path, info)
            read = partial(_read, self.root / path, info) if member.read else None
            # Python takes bytecode only while its source has the same time.
            members.append(dataclasses.replace(member, read=read, modified=int(info.st_mtime), is_private=False))
        return members + [_file(path, data) for path, data in sorted(self.rewritten.items())]


def _file(path: str, data: bytes) -> Member:
    return Member(path, len(data), path.startswith("bin/"), read=partial(list, [data]))


def _index_of(members: list[Member], rewritten: Mapping[str, bytes]) -> LayerIndex:
    """Lists the folders from which a relative path may lead into another layer, as from torch to CUDA's libraries."""
    project_files, own = [path for path, data in rewritten.items() if PROJECT_MARK in data], {m.path for m in members}

    def may_lead_out(member: Member) -> bool:
        if member.link:
            return posixpath.normpath(posixpath.join(posixpath.dirname(member.path), member.link)) not in own
        return bool(_SHARED_LIBRARY.search(member.path) and SITE_PACKAGES.match(member.path))

    paths = [member.path for member in members if may_lead_out(member)] + project_files
    # What a task installs must land in its own folders, and not in a layer.
    paths += [f"{path}/_" for path in own if path == "bin" or SITE_PACKAGES.fullmatch(f"{path}/")]
    return LayerIndex(sorted({folder for path in paths for folder in parents(path)}), project_files)


def _read(path: Path, seen: os.stat_result) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from exactly(seen.st_size, iter(lambda: file.read(CHUNK_BYTES), b""), str(path))
        if _version(os.fstat(file.fileno())) != _version(seen):
            raise changed_meanwhile(str(path))


def _version(info: os.stat_result) -> tuple[int, int, int]:
    """This leaves out the change time, which moves whenever an installer links the file into another environment."""
    return info.st_ino, info.st_size, info.st_mtime_ns

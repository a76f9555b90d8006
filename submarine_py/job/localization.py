"""The files and code that the client fetches at submit, and that tasks then find on their own disks."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from ..errors import InvalidInput
from .fields import checked, convert_fields
from .secrets import mask_text

RESERVED_PREFIX = "__submarine"
# YARN puts these in every container's working directory.
YARNS_FILES = ("container_tokens", "launch_container.sh")
TAKEN_BY_YARN = {*YARNS_FILES, "tmp", "sysfs"}
_MODES = {"rw": True, "wr": True, "ro": False}
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]*://|file:/")
_MAX_NAME_BYTES = 255
_SYNC_MODES = ("git", "rsync", "hdfs", "folder")


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


@dataclass(frozen=True)
class Localization:
    """Put `source`, a local path or a URL, at `target`.

    The target `.` keeps the source's name. A relative target is inside the working directory; an
    absolute one needs Docker.
    """

    source: str
    target: str = "."
    writable: bool = True

    def __post_init__(self) -> None:
        convert_fields(Localization, self)
        if not self.source:
            raise InvalidInput("The source is empty. Write SOURCE:TARGET, such as train.py:.")
        if ".." in self.target.split("/"):
            raise InvalidInput(f"The target {self.target!r} has '..' in it. Use '.', './name' or './a/b'.")
        names = self.path.split("/")
        if names[-1] in ("", ".") or "\0" in self.path:
            raise InvalidInput(f"The target {self.target!r} gives the item no name. Write one, as in ./name.")
        if any(len(name.encode(errors="surrogateescape")) > _MAX_NAME_BYTES for name in names):
            raise InvalidInput(f"A file's name may have {_MAX_NAME_BYTES} bytes. Give a shorter target, as in ./name.")
        first = names[0]
        if first in TAKEN_BY_YARN or first.startswith(RESERVED_PREFIX):
            raise InvalidInput(
                f"The name {first!r} is taken in a container's working directory. "
                f"Choose another target, such as ./my-{first.strip('_')}."
            )

    @property
    def path(self) -> str:
        """Where the item lands: relative to the working directory, or absolute."""
        path = self.target
        if path.endswith("/") or path in ("", "."):
            name = self._source_name
            # Taken as a step of the path, such a name would land on the folder itself, or above it.
            path = "." if name in ("", ".", "..") else posixpath.join(path, name)
        # normpath keeps two slashes at the start.
        return posixpath.normpath(path).replace("//", "/")

    @property
    def _source_name(self) -> str:
        if not is_url(self.source):
            return os.path.basename(os.path.abspath(os.path.expanduser(self.source)))
        if self.source.lower().startswith(("http://", "https://")):
            try:
                return posixpath.basename(unquote(urlsplit(self.source).path).rstrip("/"))
            except ValueError:
                raise InvalidInput("The source is not a valid URL. Check its host, and %-encode its login.") from None
        return posixpath.basename(self.source.rstrip("/"))

    @classmethod
    @checked
    def parse(cls, text: str) -> Self:
        """Read `SOURCE[:TARGET[:ro|rw]]`. The source may hold colons, as in `hdfs://nn:8020/data:.`."""
        rest, colon, mode = text.rpartition(":")
        if not colon or mode.lower() not in _MODES:
            rest, mode = text, "rw"
        source, colon, target = rest.rpartition(":")
        if not colon or is_part_of_url(source, target):
            source, target = rest, "."
        return cls(source, target, _MODES[mode.lower()])

    @classmethod
    def _of_path(cls, path: str) -> Self:
        return cls(path)


def is_part_of_url(before: str, after: str) -> bool:
    """Whether the colon between the two belongs to a URL's scheme, login or port."""
    if ":" not in before:
        return is_url(f"{before}:{after}")
    return is_url(before) and not before.startswith("file:") and "/" not in before.partition("://")[2]


@dataclass(frozen=True, kw_only=True)
class CodeSync:
    """A git repository lands in `target/REPOSITORY`, and what rsync or HDFS gives in `target`.

    A `folder` of this machine lands in the working directory itself, without what its `.gitignore` files leave out.
    `ref` is a branch, a tag or a full commit id. The login is used for the fetch alone, and never stored.
    """

    mode: str
    source: str = field(repr=False)
    target: str = "code"
    ref: str | None = None
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """A folder of this machine, as `--code` names it."""
        return cls(mode="folder", source=text)

    _of_path = parse

    @property
    def is_folder(self) -> bool:
        return self.mode == "folder"

    def __post_init__(self) -> None:
        convert_fields(CodeSync, self)
        if self.mode not in _SYNC_MODES:
            raise InvalidInput(f"Unknown sync mode {mask_text(self.mode)!r}. Use one of: {', '.join(_SYNC_MODES)}.")
        if not self.source:
            raise InvalidInput("Code sync needs a source. Add --sync-source URL.")

"""A viewfs mount table: which HDFS holds each of its paths."""

import contextlib
import re
from pathlib import Path

from ..errors import InvalidInput
from .configuration import Configuration

_PREFIX = "fs.viewfs.mounttable"
_OVERLOADING_CLASSES = ("ViewFileSystemOverloadScheme", "ViewDistributedFileSystem")
# What comes between a key's kind of link and its mount point is that link's options.
_UNFOLLOWED = re.compile(r"link(?:Merge|Nfly\.[^.]*)\.(?P<point>/.*)|linkRegex\.(?:.*#\.)?(?P<pattern>.*)")


class MountTable:
    def __init__(self, configuration: Configuration, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name
        prefix = f"{_PREFIX}.{name}."
        self._entries = {
            key.removeprefix(prefix): configuration.get(key) for key in configuration if key.startswith(prefix)
        }
        self.home_prefix = self._entries.pop("homedir", "/user")
        self._stored_at = configuration.get(f"{_PREFIX}.path")
        links = {key.removeprefix("link."): target for key, target in self._entries.items() if key.startswith("link./")}
        if everything_else := self._entries.get("linkMergeSlash") or self._entries.get("linkFallback"):
            links[""] = everything_else
        self._links = sorted(((point.rstrip("/"), target.rstrip("/")) for point, target in links.items()), reverse=True)

    @classmethod
    def of(cls, configuration: Configuration, folder: Path, scheme: str, authority: str) -> "MountTable | None":
        """Returns the table that Hadoop applies to such URLs, if any. A site can put one in front of `hdfs://` too."""
        is_overloaded = scheme == "hdfs" and configuration.get("fs.hdfs.impl").endswith(_OVERLOADING_CLASSES)
        if scheme != "viewfs" and not is_overloaded:
            return None
        ignores_port = configuration.get("fs.viewfs.ignore.port.in.mount.table.name", str(is_overloaded))
        name = authority.partition(":")[0] if ignores_port.lower() == "true" else authority
        table = cls(configuration, folder, name or configuration.get(f"{_PREFIX}.default.name.key", "default"))
        return table if scheme == "viewfs" or table._entries or table._stored_at else None

    def follow(self, path: str) -> str:
        """Returns the `hdfs://` URI that the path stands for."""
        for key in self._entries:
            if _is_unfollowed_link_to(key, path):
                raise InvalidInput(
                    f"{path} is under {_PREFIX}.{self._name}.{key}, a kind of link that this client does not follow. "
                    "Give the hdfs:// URL that it leads to."
                )
        for point, target in self._links:
            if f"{path}/".startswith(f"{point}/"):
                if not re.match("hdfs://[^/]", target):
                    raise InvalidInput(f"{path} in the mount table {self._name} leads to {target}, which is not HDFS.")
                return target + path[len(point) :]
        fix = (
            f"Copy the table from {self._stored_at} into"
            if self._stored_at
            else f"Set {_PREFIX}.{self._name}.link.PATH in"
        )
        raise InvalidInput(f"The mount table {self._name} has no link for {path}. {fix} {self._folder}/core-site.xml.")

    def path_to(self, uri: str) -> str | None:
        """Returns the path in this table that stands for the `hdfs://` URI."""
        for point, target in self._links:
            path = point + uri[len(target) :]
            # Another link may hide this one.
            with contextlib.suppress(InvalidInput):
                if f"{uri}/".startswith(f"{target}/") and self.follow(path) == uri:
                    return path
        return None

    def any_target(self) -> str:
        targets = (target for _, target in self._links if target.startswith("hdfs://"))
        return next(targets, None) or self.follow("/")


def _is_unfollowed_link_to(key: str, path: str) -> bool:
    link = _UNFOLLOWED.fullmatch(key)
    if link and link["point"]:
        return f"{path}/".startswith(f"{link['point'].rstrip('/')}/")
    try:
        # Java spells a named group without the P.
        return bool(link and re.search(re.sub(r"\(\?<(?=\w)", "(?P<", link["pattern"]), path))
    except re.error:
        return True

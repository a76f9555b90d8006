"""Where a cluster's services are, by the site's files and their viewfs mount tables."""

import contextlib
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ..errors import InvalidInput
from . import configuration
from .configuration import Address, Configuration
from .name_nodes import NameNodes

_PREFIX = "fs.viewfs.mounttable"
_OVERLOADING_CLASSES = ("ViewFileSystemOverloadScheme", "ViewDistributedFileSystem")
# What comes between a key's kind of link and its mount point is that link's options.
_UNFOLLOWED = re.compile(r"link(?:Merge|Nfly\.[^.]*)\.(?P<point>/.*)|linkRegex\.(?:.*#\.)?(?P<pattern>.*)")
KEY_PROVIDER_KEY = "hadoop.security.key.provider.path"
_UMASK_KEY = "fs.permissions.umask-mode"
_CLASS_BITS, _RIGHT_BITS = {"u": 0o700, "g": 0o070, "o": 0o007}, {"r": 0o444, "w": 0o222, "x": 0o111}
_RM = "yarn.resourcemanager"
_DEFAULT_FS = re.compile(r"(?i:(hdfs)://([^/]+)|(viewfs):(?://([^/]*))?)(?:/.*)?")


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


class Site:
    def __init__(self, configuration: Configuration, folder: Path) -> None:
        self.configuration = configuration
        self.folder = folder
        self.dns_domain = configuration.get("hadoop.registry.dns.domain-name")
        self.require("core-site.xml")

    def require(self, file_name: str) -> None:
        if not (self.folder / file_name).exists():
            raise InvalidInput(
                f"{self.folder} has no {file_name}. Copy the cluster's client configuration there, point "
                "HADOOP_CONF_DIR at it, or pass --runtime local to run on this machine."
            )

    @property
    def uses_kerberos(self) -> bool:
        return self.configuration.get("hadoop.security.authentication").lower() == "kerberos"

    @property
    def umask(self) -> int:
        """The site's umask for HDFS. It is written in octal, or as the rights that it leaves, such as u=rwx,g=rx,o=."""
        text = self.configuration.get(_UMASK_KEY, "022")
        if re.fullmatch(r"\+?0?[0-7]{3}", text):
            return int(text, 8)
        allowed = 0
        for clause in filter(None, re.split(r"[,\s]+", text)):
            if not (parts := re.fullmatch(r"([ugoa]*)([+=-]+)([rwx]*)", clause)):
                raise InvalidInput(f"{_UMASK_KEY} is {text!r} in {self.folder}. It must be like 027 or u=rwx,g=rx,o=.")
            whose = sum({_CLASS_BITS[each] for each in parts[1].replace("a", "ugo") or "ugo"})
            rights = whose & sum({_RIGHT_BITS[each] for each in parts[3]})
            allowed = {"+": allowed | rights, "-": allowed & ~rights, "=": allowed & ~whose | rights}[parts[2][-1]]
        return 0o777 & ~allowed

    @property
    def default_fs(self) -> tuple[str, str]:
        """The default file system's scheme, `hdfs` or `viewfs`, and its authority."""
        if not self._default_fs:
            raise InvalidInput(
                f"fs.defaultFS is {self.configuration.get('fs.defaultFS', 'file:///')!r} in {self.folder}, but jobs on "
                "YARN need HDFS. Set it to the cluster's hdfs://HOST:PORT in core-site.xml."
            )
        return self._default_fs

    @cached_property
    def _default_fs(self) -> tuple[str, str] | None:
        uri = self.configuration.get("fs.defaultFS", "local")
        # Hadoop still takes a bare HOST:PORT for HDFS.
        match = _DEFAULT_FS.fullmatch(uri if "/" in uri or uri == "local" else f"hdfs://{uri}")
        return match and ((match[1] or match[3]).lower(), match[2] or match[4] or "")

    @cached_property
    def name_nodes(self) -> NameNodes:
        scheme, authority = self._default_fs or ("", "")
        return NameNodes(self.configuration, self.folder, authority if scheme == "hdfs" else "")

    def mount_table(self, scheme: str, authority: str) -> MountTable | None:
        return MountTable.of(self.configuration, self.folder, scheme, authority)

    @cached_property
    def home_prefix(self) -> str:
        table = self.mount_table(*self.default_fs)
        return (table.home_prefix if table else self.configuration.get("dfs.user.home.dir.prefix", "/user")).rstrip("/")

    def on_default_fs(self, prefix: str, path: str) -> str | None:
        """Returns the default file system's name for a path of the HDFS `prefix`. YARN Services reads no other."""
        table = self.mount_table(*self.default_fs)
        return table.path_to(prefix + path) if table else f"hdfs://{self.default_fs[1]}{path}"

    def resource_manager_urls(self) -> list[str]:
        self.require("yarn-site.xml")
        return [self._web_address(suffix).url(self._is_https) for suffix in self._resource_manager_suffixes()]

    def resource_manager_addresses(self, key: str, default_port: int, setting: Callable[[str], str]) -> list[str]:
        """Returns an RPC service's HOST:PORT on each ResourceManager. `setting` knows keys that these files lack."""
        found = []
        for suffix in self._resource_manager_suffixes():
            host, port = configuration.parse(setting(key + suffix), key + suffix, default_port)
            host = host or _host_in(f"{_RM}.hostname{suffix}", setting) or self._web_address(suffix).host
            found.append(f"{host}:{port}")
        return found

    def node_manager_url(self, address: str) -> str:
        return f"{'https' if self._is_https else 'http'}://{address}"

    def _web_address(self, suffix: str) -> Address:
        get, name = self.configuration.get, "webapp.https.address" if self._is_https else "webapp.address"
        key, router_key = f"{_RM}.{name}{suffix}", f"yarn.router.{name}"
        host, port = configuration.parse(get(key), key, 8090 if self._is_https else 8088)
        host = host or _host_in(f"{_RM}.hostname{suffix}", get)
        if not host and not get(key) and (get(router_key) or self.configuration.is_true("yarn.federation.enabled")):
            host, port = configuration.parse(get(router_key), router_key, 8091 if self._is_https else 8089)
        # Hadoop's own clients need nothing but this key.
        host = host or _host_in(f"{_RM}.address{suffix}", get)
        if not host:
            raise InvalidInput(
                f"{self.folder} names no host for the ResourceManager. Set {_RM}.hostname{suffix} in yarn-site.xml."
            )
        return Address(host, port)

    def _resource_manager_suffixes(self) -> list[str]:
        if not self.configuration.is_true(f"{_RM}.ha.enabled"):
            return [""]
        ids = self.configuration.get_list(f"{_RM}.ha.rm-ids")
        if not ids:
            raise InvalidInput(f"{_RM}.ha.enabled is true, but {_RM}.ha.rm-ids is empty in {self.folder}.")
        return [f".{rm_id}" for rm_id in ids]

    @property
    def _is_https(self) -> bool:
        return self.configuration.get("yarn.http.policy").upper() == "HTTPS_ONLY"


def _host_in(key: str, setting: Callable[[str], str]) -> str:
    return configuration.parse(setting(key), key, 0).host

"""Where a cluster's services are, by the site's files."""

import contextlib
import re
import socket
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ..errors import InvalidInput
from .configuration import Configuration

_RM = "yarn.resourcemanager"
_ANY_HOST = ("0.0.0.0", "[::]")
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


class Site:
    def __init__(self, configuration: Configuration, folder: Path) -> None:
        self.configuration = configuration
        self.folder = folder
        self.nameservices = configuration.get_list("dfs.nameservices")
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

    def token_service(self, authority: str) -> str:
        """The name under which Hadoop's own clients look for the token of `hdfs://AUTHORITY`."""
        if self.configuration.get_list(f"dfs.ha.namenodes.{authority}"):
            return f"ha-hdfs:{authority}"
        host, port = _split(self.configuration.get(f"dfs.namenode.rpc-address.{authority}", authority), "fs.defaultFS")
        if self.configuration.get("hadoop.security.token.service.use_ip", "true").lower() == "true":
            with contextlib.suppress(OSError):
                host = socket.gethostbyname(host)
        return f"{host}:{port or 8020}"

    @cached_property
    def default_fs(self) -> str:
        """Such as `hdfs://namenode:8020` or `hdfs://nameservice`."""
        get = self.configuration.get
        uri = get("fs.defaultFS") or get("fs.default.name", "file:///")
        match = re.fullmatch(r"((?:hdfs|viewfs)://[^/]+)/?", uri)
        if not match:
            raise InvalidInput(
                f"fs.defaultFS is {uri!r} in {self.folder}, but jobs on YARN need HDFS. "
                "Set it to the cluster's hdfs://HOST:PORT in core-site.xml."
            )
        return match[1]

    def follow_mount_table(self, table: str, path: str) -> str:
        """The `hdfs://` URI that a viewfs path stands for."""
        for mount_point, target in self._mount_table(table):
            if f"{path}/".startswith(f"{mount_point}/"):
                if not target.startswith("hdfs://"):
                    raise InvalidInput(f"viewfs://{table}{path} leads to {target}, which is not HDFS.")
                return target + path[len(mount_point) :]
        raise InvalidInput(f"The viewfs mount table {table} in {self.folder} has no link for {path}.")

    def on_default_fs(self, prefix: str, path: str) -> str | None:
        """How the default file system, which is all that YARN Services reads, names a path of the HDFS `prefix`."""
        if not self.default_fs.startswith("viewfs:"):
            return self.default_fs + path
        for mount_point, target in self._mount_table(self.default_fs.partition("://")[2]):
            if f"{prefix}{path}/".startswith(f"{target}/"):
                return mount_point + f"{prefix}{path}"[len(target) :]
        return None

    def _mount_table(self, table: str) -> list[tuple[str, str]]:
        """Mount points and their targets, the longest first."""
        prefix = f"fs.viewfs.mounttable.{table}.link"
        links = {key[len(prefix) + 1 :].rstrip("/"): key for key in self.configuration if key.startswith(f"{prefix}./")}
        for key in filter(self.configuration.get, (f"{prefix}Fallback", f"{prefix}MergeSlash")):
            links[""] = key
        return [(point, self.configuration.get(links[point]).rstrip("/")) for point in sorted(links, key=len)[::-1]]

    def resource_manager_urls(self) -> list[str]:
        self.require("yarn-site.xml")
        get = self.configuration.get
        secure = self._is_https("yarn.http.policy")
        key, port = (f"{_RM}.webapp.https.address", 8090) if secure else (f"{_RM}.webapp.address", 8088)
        hosts = ((suffix, get(f"{_RM}.hostname{suffix}", "localhost")) for suffix in self._resource_manager_suffixes())
        return [self._url(secure, key + suffix, host, port) for suffix, host in hosts]

    def resource_manager_addresses(self, key: str, default_port: int, setting: Callable[[str], str]) -> list[str]:
        """HOST:PORT of one RPC service on each ResourceManager. `setting` also knows keys that these files lack."""
        addresses = []
        for suffix, url in zip(self._resource_manager_suffixes(), self.resource_manager_urls(), strict=True):
            address = (setting(key + suffix) or "0.0.0.0").replace(f"${{{_RM}.hostname}}", "0.0.0.0")
            host, port = _split(address, key + suffix)
            if host in _ANY_HOST:
                host = setting(f"{_RM}.hostname{suffix}") or host
            if host in _ANY_HOST:
                host = url.partition("://")[2].rpartition(":")[0]
            addresses.append(f"{host}:{port or default_port}")
        return addresses

    def _resource_manager_suffixes(self) -> list[str]:
        if not self.configuration.is_true(f"{_RM}.ha.enabled"):
            return [""]
        ids = self.configuration.get_list(f"{_RM}.ha.rm-ids")
        if not ids:
            raise InvalidInput(f"{_RM}.ha.enabled is true, but {_RM}.ha.rm-ids is empty in {self.folder}.")
        return [f".{rm_id}" for rm_id in ids]

    def node_manager_url(self, address: str) -> str:
        return f"{'https' if self._is_https('yarn.http.policy') else 'http'}://{address}"

    def name_node_urls(self, authority: str) -> list[str]:
        """The web addresses of the HDFS that `hdfs://AUTHORITY` names: a nameservice, or a host and port."""
        secure = self._is_https("dfs.http.policy")
        key, port = ("dfs.namenode.https-address", 9871) if secure else ("dfs.namenode.http-address", 9870)
        if authority not in self.nameservices:
            return [self._url(secure, key, _split(authority, "fs.defaultFS")[0], port)]
        ids = self.configuration.get_list(f"dfs.ha.namenodes.{authority}")
        urls = []
        for suffix in [f".{authority}.{nn_id}" for nn_id in ids] or [f".{authority}"]:
            rpc_key = f"dfs.namenode.rpc-address{suffix}"
            rpc_host, _ = _split(self.configuration.get(rpc_key), rpc_key)
            urls.append(self._url(secure, key + suffix, rpc_host, port))
        return urls

    def _is_https(self, policy_key: str) -> bool:
        return self.configuration.get(policy_key).upper() == "HTTPS_ONLY"

    def _url(self, secure: bool, key: str, default_host: str, default_port: int) -> str:
        # Hadoop's own default for the host name, which site files refer to without setting it.
        address = self.configuration.get(key, default_host).replace(f"${{{_RM}.hostname}}", "0.0.0.0")
        host, port = _split(address, key)
        if host == "0.0.0.0":
            host = default_host
        return f"{'https' if secure else 'http'}://{host}:{port or default_port}"


def _split(address: str, key: str) -> tuple[str, str | None]:
    match = _HOST_AND_PORT.fullmatch(address)
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInput(f"{key} is {address!r} in the Hadoop configuration. It must be HOST:PORT.")
    return match[1], match[2]

"""Where a cluster's web services are, and who we are to them, by the site's files."""

import getpass
import os
import re
from functools import cached_property
from pathlib import Path

from ..errors import InvalidInput
from .configuration import Configuration

_RM = "yarn.resourcemanager"
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


class Site:
    def __init__(self, configuration: Configuration, folder: Path) -> None:
        self.configuration = configuration
        self.folder = folder
        for name in ("core-site.xml", "yarn-site.xml"):
            if not (folder / name).exists():
                raise InvalidInput(
                    f"{folder} has no {name}. Copy the cluster's client configuration there, point "
                    "HADOOP_CONF_DIR at it, or pass --runtime local to run on this machine."
                )

    @cached_property
    def user(self) -> str:
        return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()

    @property
    def home(self) -> str:
        return f"{self.configuration.get('dfs.user.home.dir.prefix', '/user').rstrip('/')}/{self.user}"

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

    def resource_manager_urls(self) -> list[str]:
        get = self.configuration.get
        secure = self._is_https("yarn.http.policy")
        key, port = (f"{_RM}.webapp.https.address", 8090) if secure else (f"{_RM}.webapp.address", 8088)
        suffixes = [""]
        if self.configuration.is_true(f"{_RM}.ha.enabled"):
            suffixes = [f".{rm_id}" for rm_id in self.configuration.get_list(f"{_RM}.ha.rm-ids")]
            if not suffixes:
                raise InvalidInput(f"{_RM}.ha.enabled is true, but {_RM}.ha.rm-ids is empty in {self.folder}.")
        return [
            self._url(secure, key + suffix, get(f"{_RM}.hostname{suffix}", "localhost"), port) for suffix in suffixes
        ]

    def node_manager_url(self, address: str) -> str:
        return f"{'https' if self._is_https('yarn.http.policy') else 'http'}://{address}"

    def name_node_urls(self, authority: str) -> list[str]:
        """The web addresses of the HDFS that `hdfs://AUTHORITY` names: a nameservice, or a host and port."""
        secure = self._is_https("dfs.http.policy")
        key, port = ("dfs.namenode.https-address", 9871) if secure else ("dfs.namenode.http-address", 9870)
        if authority not in self.configuration.get_list("dfs.nameservices"):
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

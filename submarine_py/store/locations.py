"""Resolves a path or a URL to a file system and a path on it."""

import contextlib
import getpass
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from .. import settings
from ..common.files import FileSystem, Json, LocalFileSystem, tokens
from ..common.files.web_service import WebService
from ..common.files.webhdfs import WebHdfs
from ..common.protocol import StorePath
from ..common.protocol.stores import is_kms
from ..errors import InvalidInput
from ..hadoop import configuration
from ..hadoop.site import Site
from ..job import is_url, mask_text

if TYPE_CHECKING:
    from ..hadoop.http import Access

HADOOP_SCHEMES = ("hdfs", "viewfs", "webhdfs", "swebhdfs")
# As in Hadoop, the path is taken as it is typed: % ? and # are ordinary characters.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]*):(?://([^/]*))?(/.*|)", re.DOTALL)


@dataclass(frozen=True)
class Location:
    files: FileSystem
    path: str
    uri_prefix: str
    """What makes a path a full URI: `hdfs://namenode:8020`, or nothing on the local disk."""
    description: Json
    """How an agent opens the same file system."""

    @property
    def place(self) -> StorePath:
        return StorePath(self.description, self.path)


def split_url(text: str) -> tuple[str, str, str]:
    """Returns the scheme, the authority and the path. A plain path has neither of the first two."""
    url = _URL.fullmatch(text)
    return (url[1].lower(), url[2] or "", url[3] or "/") if url else ("", "", text)


def on_local_disk(path: str) -> Location:
    return Location(LocalFileSystem(), os.path.abspath(os.path.expanduser(path)), "", {})


class Locations:
    def __init__(self, site_settings: settings.Settings, tasks_are_local: bool) -> None:
        self._settings = site_settings
        self._tasks_are_local = tasks_are_local
        self._connections: dict[tuple[str, ...], WebHdfs] = {}

    @cached_property
    def site(self) -> Site:
        if not self._settings.hadoop_folder:
            raise InvalidInput(
                "This needs the cluster's configuration. "
                "Set HADOOP_CONF_DIR to the folder that holds core-site.xml and yarn-site.xml."
            )
        return Site(self._settings.configuration, self._settings.hadoop_folder)

    def on_hadoop(self, text: str) -> Location:
        """Resolves a Hadoop path. As in libhdfs, `hdfs://default` is the local disk if no site names a default."""
        scheme, authority, path = split_url(text)
        if "@" in authority:
            raise InvalidInput(
                f"{mask_text(text)} has a login, which would be stored with the job. Take it out of the URL."
            )
        is_web = scheme.endswith("webhdfs") and bool(authority)
        if scheme == "hdfs" and authority == "default" and not self._settings.configuration.get("fs.defaultFS"):
            return on_local_disk(path)
        names_default = scheme != "viewfs" and authority in ("", "default")
        if names_default or (not authority and self.site.default_fs[0] == scheme):
            (scheme, authority), is_web = self.site.default_fs, False
        if not path.startswith("/"):
            path = f"{self.home}/{path}"
        path = posixpath.normpath("/" + path.lstrip("/"))
        if is_web:
            return self._by_web_address(scheme, authority, path)
        if table := self.site.mount_table(scheme, authority):
            _, authority, path = split_url(table.follow(path))
        return self._by_rpc_address(authority, path)

    def for_client(self, text: str) -> Location | None:
        """Resolves a path for the client. One with no scheme is on the runtime's default file system."""
        scheme, _, path = split_url(text)
        if self._tasks_are_local and scheme in ("", "file"):
            return on_local_disk(path)
        return self.on_hadoop(text) if scheme in ("", *HADOOP_SCHEMES) else None

    def for_agents(self, text: str) -> Location | None:
        """Resolves a path of the job's, or returns None if agents cannot read and write there."""
        location = self.for_client(text)
        # Only YARN gives agents a token.
        return None if self._tasks_are_local and location and "token_service" in location.description else location

    def hdfs_for_tasks(self, paths: Iterable[str]) -> dict[str, StorePath] | None:
        """Returns each HDFS that tasks know, by authority: the home's, the site's others, and those of the paths."""
        found: dict[str, StorePath] = {}
        names = self._settings.configuration.get_list("dfs.nameservices")
        for text in ["hdfs://default", *(f"hdfs://{name}/" for name in names), *paths]:
            scheme, authority, _ = split_url(text)
            # The job's own Hadoop may understand a path that the client does not.
            with contextlib.suppress(InvalidInput):
                if scheme in HADOOP_SCHEMES and self._settings.configuration.get("fs.defaultFS"):
                    at = self.for_agents(text + self.home if text == "hdfs://default" else text)
                    found = dict.fromkeys((authority, split_url(at.uri_prefix)[1]), at.place) | found if at else found
        return found if "default" in found else None

    def path_for_tasks(self, text: str) -> str:
        """Makes a local path absolute, since a task runs in its own folder and may not know `hdfs://default`."""
        may_be_local = self._tasks_are_local and (not is_url(text) or text.startswith("hdfs://default/"))
        location = self.for_agents(text) if may_be_local else None
        if not location or location.description:
            return text
        return f"{location.path}/" if text.endswith("/") else location.path

    def reopen(self, place: StorePath) -> Location:
        if not place.store:
            return on_local_disk(place.path)
        return Location(self._hdfs(place.store["urls"]), place.path, "", place.store)

    def token_issuer(self, description: Json) -> WebService:
        """Returns the KMS or NameNode to ask for a token. It is never the gateway, whose tokens work only there."""
        from .hdfs import connect_to_kms

        if is_kms(description):
            return connect_to_kms(self.access, description["urls"])
        return self._hdfs(description["urls"], may_use_gateway=False)

    @cached_property
    def access(self) -> "Access":
        from .hdfs import access_for

        return access_for(self.site, self._settings)

    @cached_property
    def user(self) -> str:
        """The user's name on the cluster."""
        if not self.access.login:
            return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
        if self.site.configuration.get("hadoop.security.auth_to_local", "DEFAULT") == "DEFAULT":
            return re.split("[/@]", self.access.login.principal)[0]
        # The site has rules of its own, and its NameNode applies them.
        table = self.site.mount_table(*self.site.default_fs)
        authority = split_url(table.any_target())[1] if table else self.site.default_fs[1]
        home = self._hdfs(self.site.name_nodes.urls(authority)).ask("GET", "/", "GETHOMEDIRECTORY")["Path"]
        return posixpath.basename(str(home))

    @property
    def home(self) -> str:
        return f"{self.site.home_prefix}/{self.user}"

    def route_to(self, urls: list[str]) -> list[str]:
        """Returns the URLs at which the client reaches these NameNodes: the HttpFS gateway's, if they have one."""
        if not (gateway := self._settings.get(settings.HTTPFS)):
            return urls
        scheme, authority = self.site.default_fs
        return [gateway] if scheme == "hdfs" and urls == self.site.name_nodes.urls(authority) else urls

    def _hdfs(self, urls: list[str], may_use_gateway: bool = True) -> WebHdfs:
        """Returns the one connection to this HDFS, which keeps its login and knows its active NameNode."""
        from .hdfs import connect

        route = self.route_to(urls) if may_use_gateway else urls
        if tuple(route) not in self._connections:
            # Under Kerberos no name is sent, and finding it may need this very connection.
            user = "" if self.access.login else self.user
            self._connections[tuple(route)] = connect(self.site, self.access, route, user, is_gateway=route != urls)
        return self._connections[tuple(route)]

    def _by_rpc_address(self, authority: str, path: str) -> Location:
        name_nodes = self.site.name_nodes
        urls = name_nodes.urls(authority)
        login = {"token_service": name_nodes.token_service(authority)} if self.access.login else {}
        description = {"urls": urls, "user": self.user, **login}
        return Location(self._hdfs(urls), path, f"hdfs://{name_nodes.canonical(authority)}", description)

    def _by_web_address(self, scheme: str, authority: str, path: str) -> Location:
        name_nodes, secure = self.site.name_nodes, scheme == "swebhdfs"
        if name_nodes.canonical(authority) in name_nodes.nameservices:
            return self._by_rpc_address(authority, path)
        address = configuration.parse(authority, "The URL's host", 9871 if secure else 9870)
        url = address.url(secure)
        if known := name_nodes.authority_at(url):
            return self._by_rpc_address(known, path)
        description = {"urls": [url], "user": self.user}
        if self.access.login:
            kind = tokens.WEB_KINDS[url.partition(":")[0]].decode()
            description |= {"token_service": name_nodes.service_at(address), "token_kind": kind}
        return Location(self._hdfs([url]), path, f"{scheme}://{authority}", description)

"""Which NameNodes, or routers, serve `hdfs://AUTHORITY`, and at which web addresses."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from ..errors import InvalidInput
from . import configuration
from .configuration import Address, Configuration

_RPC_KEY, _RPC_PORT = "dfs.namenode.rpc-address", 8020
_ROUTER = "dfs.federation.router"


class _NameNode(NamedTuple):
    suffixes: tuple[str, ...]
    """The suffixes of its own keys, the most specific first."""
    rpc: Address
    is_default: bool
    """Whether it serves the default file system. Otherwise a host in a key with no suffix is another NameNode's."""
    has_peers: bool = False


class NameNodes:
    def __init__(self, configuration: Configuration, folder: Path, default_authority: str) -> None:
        """`default_authority` is empty where the default file system is not an HDFS."""
        self._configuration = configuration
        self._folder = folder
        self._default = default_authority
        self.nameservices = configuration.get_list("dfs.nameservices")
        self._secure = configuration.get("dfs.http.policy").upper() == "HTTPS_ONLY"
        self._scheme = "https" if self._secure else "http"

    def canonical(self, authority: str) -> str:
        """Returns the authority without a port after a nameservice's name, which Hadoop ignores."""
        host = authority.rpartition(":")[0]
        return host if host in self.nameservices else authority

    def urls(self, authority: str) -> list[str]:
        authority = self.canonical(authority)
        nodes = self._members(authority) if authority in self.nameservices else [self._at(authority)]
        return [self._web_address(node).url(self._secure) for node in nodes]

    def authority_at(self, url: str) -> str | None:
        """Returns the authority of the HDFS in the site's files that has this web address."""
        for authority in filter(None, [self._default, *self.nameservices]):
            with contextlib.suppress(InvalidInput):
                if url.lower() in map(str.lower, self.urls(authority)):
                    return authority
        return None

    def token_service(self, authority: str) -> str:
        """Returns the name under which Hadoop's own clients look for the token of this HDFS."""
        authority = self.canonical(authority)
        if self._configuration.get_list(f"dfs.ha.namenodes.{authority}"):
            return f"ha-hdfs:{authority}"
        key = f"{_RPC_KEY}.{authority}"
        return self.service_at(configuration.parse(self._configuration.get(key, authority), key, _RPC_PORT))

    def service_at(self, address: Address) -> str:
        by_ip = self._configuration.get("hadoop.security.token.service.use_ip", "true").lower() == "true"
        return f"{configuration.ip_of(address.host) if by_ip else address.host.lower()}:{address.port}"

    def _members(self, nameservice: str) -> list[_NameNode]:
        ids, shared = self._configuration.get_list(f"dfs.ha.namenodes.{nameservice}"), f".{nameservice}"
        nodes = []
        for suffixes in [(f"{shared}.{each}", shared) for each in ids] if ids else [(shared,)]:
            rpc = self._address(_RPC_KEY + suffixes[0], _RPC_PORT)
            is_default = self.canonical(self._default) == nameservice or rpc == self._default_rpc_address()
            nodes.append(_NameNode(suffixes, rpc, is_default, len(ids) > 1))
        return nodes

    def _at(self, authority: str) -> _NameNode:
        rpc = configuration.parse(
            authority, "fs.defaultFS" if authority == self._default else "The URL's host", _RPC_PORT
        )

        def is_at(address: Address | None) -> bool:
            return bool(address and address.port == rpc.port and configuration.is_same_host(address.host, rpc.host))

        members = [node for nameservice in self.nameservices for node in self._members(nameservice)]
        if member := next((node for node in members if is_at(node.rpc)), None):
            return member
        if is_at(self._default_rpc_address()) or is_at(self._address(_RPC_KEY, _RPC_PORT)):
            return _NameNode((), rpc, is_default=True)
        unlisted = _NameNode((), rpc, is_default=False)
        guess = self._web_address(unlisted)
        if default := self._default_rpc_address():
            members.append(_NameNode((), default, is_default=True))
        for node in members:
            if configuration.is_same_host(node.rpc.host, rpc.host) and self._web_address(node).port == guess.port:
                raise InvalidInput(
                    f"{self._folder} knows a NameNode at {node.rpc}, but none at {rpc}. Mend the port, write "
                    f"webhdfs://HOST:PORT for another HDFS, or add it to dfs.nameservices with its {self._web_key}."
                )
        return unlisted

    def _web_address(self, node: _NameNode) -> Address:
        get, port = self._configuration.get, 9871 if self._secure else 9870
        keys = [self._web_key + suffix for suffix in node.suffixes]
        key, is_its_own = next(((key, key == keys[0]) for key in keys if get(key)), (self._web_key, False))
        if key == self._web_key and self._is_router(node):
            key, port = f"{_ROUTER}.{self._scheme}-address", 50072 if self._secure else 50071
            # All routers share this key, so only its port says something of this one.
            return Address(node.rpc.host, self._address(key, port).port)
        web = self._address(key, port)
        if web.host and not is_its_own:
            is_on_its_host = configuration.is_same_host(web.host, node.rpc.host)
            if node.is_default or key != self._web_key:
                is_its_own = is_on_its_host or not node.has_peers
            else:
                is_its_own = is_on_its_host and not self._has_default_on(web.host)
            web = web if is_its_own else Address("", port)
        if not web.host and not node.rpc.host:
            rpc_key = _RPC_KEY + node.suffixes[0] if node.suffixes else "fs.defaultFS"
            raise InvalidInput(
                f"{self._folder} names no host for a NameNode. Set {rpc_key} or {next(iter(keys), key)} to HOST:PORT."
            )
        return Address(web.host or node.rpc.host, web.port)

    def _is_router(self, node: _NameNode) -> bool:
        """Whether it is a router. A client's files describe one as a NameNode, so only its port tells them apart."""
        get = self._configuration.get
        is_described = node.is_default and get(self._web_key) and not get(f"{_ROUTER}.rpc-address")
        has_its_port = node.rpc.port == self._address(f"{_ROUTER}.rpc-address", 8888).port
        return bool(node.rpc.host) and has_its_port and not is_described

    def _has_default_on(self, host: str) -> bool:
        nameservice, alone = self.canonical(self._default), self._default_rpc_address()
        members = self._members(nameservice) if nameservice in self.nameservices else []
        return any(
            rpc and configuration.is_same_host(rpc.host, host) for rpc in [alone, *(node.rpc for node in members)]
        )

    def _default_rpc_address(self) -> Address | None:
        if not self._default or self.canonical(self._default) in self.nameservices:
            return None
        return configuration.parse(self._default, "fs.defaultFS", _RPC_PORT)

    def _address(self, key: str, default_port: int) -> Address:
        return configuration.parse(self._configuration.get(key), key, default_port)

    @property
    def _web_key(self) -> str:
        return f"dfs.namenode.{self._scheme}-address"

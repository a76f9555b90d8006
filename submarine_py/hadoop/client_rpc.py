"""ApplicationClientProtocol, for sites whose web port takes no writes. It takes and gives the REST API's JSON."""

import fnmatch
import socket
from collections.abc import Callable
from urllib.parse import unquote

from ..common.files import Json, tokens
from ..common.rpc import records
from ..common.rpc.errors import NotSent, RpcError
from ..common.rpc.failover import Failover
from ..common.rpc.protobuf import DecodeError, Fields, Message
from ..common.rpc.sasl import Login, Mechanism, SaslError
from .errors import NoAnswer, NotConnected, Refused
from .http import Access
from .site import Site

_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
_ADDRESS_KEY, _PRINCIPAL_KEY = "yarn.resourcemanager.address", "yarn.resourcemanager.principal"
_FAILOVER_SECONDS = 30
_LOGIN_FAULTS = ("AccessControlException", "AuthorizationException", "SaslException")
_LOGIN_ADVICE = (
    "Check hadoop.security.authentication in core-site.xml. The admin decides who may call, in "
    "security.applicationclient.protocol.acl."
)


class ClientRpc:
    def __init__(self, site: Site, access: Access, user: str, setting: Callable[[str], str], why: str) -> None:
        """`why` says what keeps this client from using the web port."""
        self._access = access
        self._user = user
        self._setting = setting
        self._why = why
        self._addresses = site.resource_manager_addresses(_ADDRESS_KEY, 8032, setting)

    def new_application(self) -> tuple[str, dict[str, int]]:
        """An unused id, and the most that one container may have."""
        reply = self._call("getNewApplication", {})
        try:
            return records.read_application_id(reply.message(1)), records.read_resource(reply.message(2))
        except DecodeError as error:
            raise NoAnswer(f"{self._why} Over RPC, the ResourceManager answered, but {error}. Try again.") from None

    def submit(self, application: Json) -> None:
        self._call("submitApplication", {1: _submission_context(application)})

    def kill(self, application_id: str, diagnostics: str) -> None:
        self._call("forceKillApplication", {1: records.application_id_fields(application_id), 2: diagnostics})

    def _call(self, method: str, request: Fields) -> Message:
        """All three calls are safe to repeat."""
        patience = _FAILOVER_SECONDS if len(self._addresses) > 1 else 0
        resource_manager = Failover(self._addresses, _PROTOCOL, self._login, patience, self._access.timeout)
        try:
            return resource_manager.call(method, request)
        except RpcError as error:
            if error.exception in _LOGIN_FAULTS:
                raise NotConnected(f"{self._why} Over RPC, {str(error).rstrip('.')}. {_LOGIN_ADVICE}") from None
            status = 404 if error.exception == "ApplicationNotFoundException" else 400
            raise Refused(status, error.explanation) from None
        except ConnectionError as error:
            advice = f"Check {_ADDRESS_KEY} in yarn-site.xml, and that this machine may reach that port."
            fault = NotConnected if isinstance(error, NotSent) else NoAnswer
            raise fault(f"{self._why} Over RPC as {self._user}, this client {error}. {advice}") from None
        finally:
            resource_manager.close()

    def _login(self) -> Login:
        if not (kerberos := self._access.login):
            return Login(f"the simple login of {self._user}", "SIMPLE", user=self._user)

        def start(service: str, host: str) -> Mechanism:
            from .gssapi_sasl import Gssapi

            return Gssapi(kerberos.credentials(), self._server_principal(f"{service}/{host}".rstrip("/")))

        return Login(f"the Kerberos login of {kerberos.principal}", "KERBEROS", mechanism=start)

    def _server_principal(self, offered: str) -> str:
        """The server names itself. As in Hadoop's client, the site's files must agree, since it is sent our tokens."""
        name, at, realm = self._setting(_PRINCIPAL_KEY).partition("@")
        hosts = (address.rpartition(":")[0] for address in self._addresses)
        names = (name.replace("_HOST", spelling(host).lower()) for host in hosts for spelling in (str, socket.getfqdn))
        principal = offered + at + realm
        if name and offered not in names and not fnmatch.fnmatch(principal, self._setting(f"{_PRINCIPAL_KEY}.pattern")):
            raise SaslError(f"it calls itself {offered}, but {_PRINCIPAL_KEY} is {name}{at}{realm}")
        return principal


def _submission_context(application: Json) -> Fields:
    """ApplicationSubmissionContextProto, with the fields that we use."""
    container, resource = application["am-container-spec"], application["resource"]
    files = {
        link: records.LocalResource(
            unquote(file["resource"]), file["size"], file["timestamp"], file["type"], file["visibility"]
        )
        for link, file in _pairs(container.get("local-resources")).items()
    }
    given_tokens = _pairs(container.get("credentials", {}).get("tokens"))
    logins = {alias.encode(): tokens.from_url_form(token) for alias, token in given_tokens.items()}
    context = records.LaunchContext(files, _pairs(container["environment"]), container["commands"]["command"], logins)
    return {
        1: records.application_id_fields(application["application-id"]),
        2: application["application-name"],
        3: application["queue"],
        4: {1: application["priority"]} if "priority" in application else None,
        5: records.launch_context_fields(context),
        8: application["max-app-attempts"],
        9: records.resource_fields({"memory-mb": resource["memory"], "vcores": resource["vCores"]}),
        10: application["application-type"],
        12: application["application-tags"]["tag"],
        13: application.get("attempt-failures-validity-interval"),
        16: application.get("app-node-label-expression"),
    }


def _pairs(entries: Json | None) -> Json:
    return {entry["key"]: entry["value"] for entry in (entries or {}).get("entry", [])}

"""ApplicationClientProtocol, for sites whose web port takes no writes. It takes and gives the REST API's JSON."""

import fnmatch
import socket
from collections.abc import Callable
from urllib.parse import unquote

from ..common.files import Json, tokens
from ..common.rpc import records
from ..common.rpc.client_protocol import CLIENT_PROTOCOL
from ..common.rpc.connection import Failover, NotSent, RpcError
from ..common.rpc.protobuf import DecodeError, Fields, Message, Schema
from ..common.rpc.sasl import Login, Mechanism, SaslError, token_login
from .errors import NoAnswer, NotConnected, Refused
from .http import Access
from .site import Site
from .token_login import TokenLogin

_ADDRESS_KEY, _PRINCIPAL_KEY = "yarn.resourcemanager.address", "yarn.resourcemanager.principal"
_FAILOVER_SECONDS = 30
_UNREAD = Schema()
_LOGIN_FAULTS = ("AccessControlException", "AuthorizationException", "SaslException")
_LOGIN_ADVICE = (
    "Check hadoop.security.authentication in core-site.xml. The admin decides who may call, in "
    "security.applicationclient.protocol.acl."
)

# These are from yarn_service_protos.proto and yarn_protos.proto.
GetNewApplicationResponseProto = Schema(
    application_id=(1, records.ApplicationIdProto), maximumCapability=(2, records.ResourceProto)
)
SubmitApplicationRequestProto = Schema(application_submission_context=1)
GetDelegationTokenRequestProto = Schema(renewer=1)
GetDelegationTokenResponseProto = Schema(token=(1, records.TokenProto))
KillApplicationRequestProto = Schema(application_id=1, diagnostics=2)
ApplicationSubmissionContextProto = Schema(
    application_id=1, application_name=2, queue=3, priority=4, am_container_spec=5, cancel_tokens_when_complete=6,
    maxAppAttempts=8, resource=9, applicationType=10, applicationTags=12, attempt_failures_validity_interval=13,
    node_label_expression=16,
)  # fmt: skip


class ClientRpc:
    def __init__(self, site: Site, access: Access, user: str, setting: Callable[[str], str], why: str) -> None:
        """`why` says what keeps this client from using the web port."""
        self._access = access
        self._user = user
        self._setting = setting
        self._why = why
        self._addresses = site.resource_manager_addresses(_ADDRESS_KEY, 8032, setting)

    def new_application(self) -> tuple[str, dict[str, int]]:
        """Returns an unused id, and the most that one container may have."""
        reply = self._call("getNewApplication", {}, GetNewApplicationResponseProto)
        try:
            return records.read_application_id(reply.application_id), records.read_resource(reply.maximumCapability)
        except DecodeError as error:
            raise NoAnswer(f"{self._why} Over RPC, the ResourceManager answered, but {error}. Try again.") from None

    def submit(self, application: Json) -> None:
        request = SubmitApplicationRequestProto(application_submission_context=_submission_context(application))
        self._call("submitApplication", request)

    def delegation_token(self, renewer: str) -> str:
        request = GetDelegationTokenRequestProto(renewer=renewer)
        token = self._call("getDelegationToken", request, GetDelegationTokenResponseProto).token
        return tokens.Token(token.identifier, token.password, token.kind, token.service).url_form()

    def kill(self, application_id: str, diagnostics: str) -> None:
        fields = records.application_id_fields(application_id)
        self._call("forceKillApplication", KillApplicationRequestProto(application_id=fields, diagnostics=diagnostics))

    def _call(self, method: str, request: Fields, response: Schema = _UNREAD) -> Message:
        """Calls whichever ResourceManager is active. All these calls are safe to repeat."""
        patience = _FAILOVER_SECONDS if len(self._addresses) > 1 else 0
        resource_manager = Failover(self._addresses, CLIENT_PROTOCOL, self._login, patience, self._access.timeout)
        try:
            return resource_manager.call(method, request, response)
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

        if isinstance(kerberos, TokenLogin):
            return token_login(kerberos.token_for(tokens.RM_KIND), f"the token of {kerberos.principal}")

        def start(service: str, host: str) -> Mechanism:
            from .gssapi_sasl import Gssapi

            return Gssapi(kerberos.credentials(), self._server_principal(f"{service}/{host}".rstrip("/")))

        return Login(f"the Kerberos login of {kerberos.principal}", "KERBEROS", mechanism=start)

    def _server_principal(self, offered: str) -> str:
        """Checks the name that the server gives against the site's files, as Hadoop does, since it gets our tokens."""
        name, at, realm = self._setting(_PRINCIPAL_KEY).partition("@")
        hosts = (address.rpartition(":")[0] for address in self._addresses)
        names = (name.replace("_HOST", spelling(host).lower()) for host in hosts for spelling in (str, socket.getfqdn))
        principal = offered + at + realm
        if name and offered not in names and not fnmatch.fnmatch(principal, self._setting(f"{_PRINCIPAL_KEY}.pattern")):
            raise SaslError(f"it calls itself {offered}, but {_PRINCIPAL_KEY} is {name}{at}{realm}")
        return principal


def _submission_context(application: Json) -> Fields:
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
    return ApplicationSubmissionContextProto(
        application_id=records.application_id_fields(application["application-id"]),
        application_name=application["application-name"],
        queue=application["queue"],
        priority=records.PriorityProto(priority=application["priority"]) if "priority" in application else None,
        am_container_spec=records.launch_context_fields(context),
        cancel_tokens_when_complete=application.get("cancel-tokens-when-complete"),
        maxAppAttempts=application["max-app-attempts"],
        resource=records.resource_fields({"memory-mb": resource["memory"], "vcores": resource["vCores"]}),
        applicationType=application["application-type"],
        applicationTags=application["application-tags"]["tag"],
        attempt_failures_validity_interval=application.get("attempt-failures-validity-interval"),
        node_label_expression=application.get("app-node-label-expression"),
    )


def _pairs(entries: Json | None) -> Json:
    return {entry["key"]: entry["value"] for entry in (entries or {}).get("entry", [])}

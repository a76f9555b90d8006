"""The ResourceManager's REST APIs: applications, queues and YARN Services. Writes fall back to RPC."""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import requests

from ..common.refusals import advice_on
from ..common.system.retry import Backoff, TryNext, fail_over
from ..errors import ClusterUnavailable, SubmarineError
from .errors import NoSuchApi, NotConnected, Refused
from .http import Access, Session
from .site import Site

if TYPE_CHECKING:
    from .client_rpc import ClientRpc

Json = dict[str, Any]
T = TypeVar("T")
LIVE_STATES = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING")
_FAILOVER_SECONDS = 90
_MASTER_SECONDS = 5
# These are Forbidden, Method Not Allowed and Not Implemented.
_NO_WRITES = (403, 405, 501)
_STATIC_USER_KEY = "hadoop.http.staticuser.user"


def as_list(parent: Any, key: str) -> list[Json]:
    """Returns a list from YARN's JSON, which gives an empty list as null or {}, and a list of one as the item."""
    items = (parent or {}).get(key) or []
    return items if isinstance(items, list) else [items]


def amounts(resource: Json | None) -> dict[str, int]:
    """Returns a resource object as amounts by type: `memory-mb`, `vcores`, `yarn.io/gpu` and so on."""
    types = as_list((resource or {}).get("resourceInformations"), "resourceInformation")
    return {entry["name"]: int(entry["value"]) for entry in types}


def node_capacity(node: Json) -> dict[str, int]:
    # Hadoop 3.2 reports no total.
    used, free = amounts(node.get("usedResource")), amounts(node.get("availableResource"))
    return {kind: used.get(kind, 0) + amount for kind, amount in free.items()}


class ResourceManager:
    def __init__(self, site: Site, access: Access, user: str) -> None:
        self._site = site
        self._access = access
        self._urls = access.active_first(site.resource_manager_urls())
        self._user = user
        self._configuration = site.configuration
        self._settings: dict[str, str] = {}
        self._unused_id: deque[str] = deque(maxlen=1)
        self._has_written = False
        hint = f"Check that it is up, and its address in {site.folder / 'yarn-site.xml'}."
        self._session = Session("ResourceManager", hint, access)

    @property
    def url(self) -> str:
        return self._urls[0]

    @property
    def host(self) -> str:
        return str(urlsplit(self.url).hostname)

    @property
    def is_highly_available(self) -> bool:
        return len(self._urls) > 1

    @cached_property
    def version(self) -> str:
        return str(self._call("GET", "/ws/v1/cluster/info", standby_answers=True)["clusterInfo"]["hadoopVersion"])

    def scheduler_addresses(self) -> list[str]:
        """Returns the HOST:PORT at which a master calls each ResourceManager."""
        return self._site.resource_manager_addresses("yarn.resourcemanager.scheduler.address", 8030, self.setting)

    def client_addresses(self) -> list[str]:
        """Returns the HOST:PORT at which a client calls each ResourceManager over RPC."""
        return self._site.resource_manager_addresses("yarn.resourcemanager.address", 8032, self.setting)

    def delegation_token(self, renewer: str) -> str:
        def by_rest() -> str:
            path = "/ws/v1/cluster/delegation-token"
            return str(self._call("POST", path, repeatable=True, json={"renewer": renewer})["token"])

        return self._write(by_rest, lambda rpc: rpc.delegation_token(renewer))

    @property
    def release(self) -> tuple[int, ...]:
        """The first two numbers of its version."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def has_services_api(self) -> bool:
        """Whether the Services API is on. If it is off, the answer is 404, 500 or 503, by version and first caller."""
        try:
            return "hadoop_version" in self._call("GET", "/app/v1/services/version")
        except (NoSuchApi, Refused):
            return False

    def new_application_id(self) -> str:
        try:
            return self._unused_id.pop()
        except IndexError:
            return self._new_application()[0]

    def submit(self, application: Json) -> None:
        self._write(
            lambda: self._call("POST", "/ws/v1/cluster/apps", json=application), lambda rpc: rpc.submit(application)
        )

    def why_no_rest_writes(self) -> str:
        """Returns why the web port does not take this user's submits, or "" if it does."""
        if not self._has_written and not self._why_rpc:
            with contextlib.suppress(NotConnected):  # Either RPC failed, or the next request will fail too.
                self.largest_container()
        return self._why_rpc

    @cached_property
    def caller(self) -> str:
        """The user that the web port takes this client for."""
        try:
            answer = self._call("GET", "/ws/v1/cluster/userinfo")
            return str(answer.get("clusterUserInfo", answer)["requestedUser"])
        except (NoSuchApi, Refused, KeyError):  # A gateway may hide the page.
            return self._user

    def why_wrong_caller(self) -> str:
        """Returns why the web port takes this client for another user, or "" if it does not."""
        if self.caller == self._user:
            return ""
        if self._is_static(self.caller):
            return (
                f"The ResourceManager's web port takes every caller for {self.caller}, since "
                "hadoop.http.filter.initializers has no filter that logs users in."
            )
        key = "hadoop.security.auth_to_local" if self._access.login else "hadoop.http.filter.initializers"
        return (
            f"The ResourceManager's web port takes {self._user} for {self.caller}, by its {key} or a gateway's rules."
        )

    def node_labels(self) -> list[str]:
        answer = self._call("GET", "/ws/v1/cluster/get-node-labels")
        return [label["name"] for label in as_list((answer or {}).get("nodeLabelsInfo", answer), "nodeLabelInfo")]

    def application(self, application_id: str) -> Json | None:
        """Returns the application's report, or None once the ResourceManager has forgotten it."""
        path = f"/ws/v1/cluster/apps/{application_id}"
        answer = self._get_if_known(path)
        if not answer:
            # Its web port opens before it has recovered its applications.
            if self._call("GET", "/ws/v1/cluster/info")["clusterInfo"].get("haState", "ACTIVE") != "ACTIVE":
                raise ClusterUnavailable("The ResourceManager is starting or stopping. Try again in a moment.")
            answer = self._get_if_known(path)
        return answer and answer["app"]

    def applications(self, **query: str) -> list[Json]:
        return as_list(self._call("GET", "/ws/v1/cluster/apps", params=query)["apps"], "app")

    def attempts(self, application_id: str) -> list[Json] | None:
        answer = self._get_if_known(f"/ws/v1/cluster/apps/{application_id}/appattempts")
        return None if answer is None else as_list(answer["appAttempts"], "appAttempt")

    def containers(self, application_id: str) -> list[Json]:
        """Returns the application's live containers, or none if the user may not see it."""
        with contextlib.suppress(Refused):
            for attempt in (self.attempts(application_id) or [])[-1:]:
                path = f"/ws/v1/cluster/apps/{application_id}/appattempts/{attempt['appAttemptId']}/containers"
                answer = self._call("GET", path)
                return as_list(answer.get("containers", answer), "container")
        return []

    def master_page(self, application_id: str, name: str) -> Json:
        """Returns the JSON that a master serves through YARN's proxy, or nothing if it serves none or is slow."""
        url, params = f"{self.url}/proxy/{application_id}/{name}", {"user.name": self._user, "proxyapproved": "true"}
        # A proxy that runs apart from the ResourceManager has an address of its own.
        if proxy := self.setting("yarn.web-proxy.address"):
            url = urlsplit(url)._replace(netloc=proxy).geturl()
        with contextlib.suppress(SubmarineError, ValueError, TypeError):
            return dict(self._session.request("GET", url, params=params, timeout=_MASTER_SECONDS).json())
        return {}

    def node_web_address(self, node_id: str) -> str | None:
        answer = self._get_if_known(f"/ws/v1/cluster/nodes/{node_id}")
        return (answer["node"].get("nodeHTTPAddress") or None) if answer else None

    def setting(self, key: str) -> str:
        """Returns the client's value, else the ResourceManager's, else "". A client's files often lack such keys."""
        if key not in self._settings:
            try:
                self._settings[key] = self._configuration.get(key) or self._ask_setting(key)
            except (NoSuchApi, Refused) as fault:
                # 404 says that it has no such key. After any other fault, the next call asks again.
                if fault.status == 404:
                    self._settings[key] = ""
            except (ClusterUnavailable, KeyError):
                pass
        return self._settings.get(key, "")

    def own_setting(self, key: str) -> str | None:
        """Returns the ResourceManager's own value: "" if it has none, and None if it will not say."""
        with contextlib.suppress(SubmarineError, KeyError):
            try:
                return self._ask_setting(key)
            except (NoSuchApi, Refused) as fault:
                # A gateway that hides the page answers 404 too, but then also for a key that every site has.
                if fault.status == 404 and self._ask_setting("yarn.resourcemanager.hostname"):
                    return ""
        return None

    def kill(self, application_id: str, diagnostics: str) -> None:
        path, body = f"/ws/v1/cluster/apps/{application_id}/state", {"state": "KILLED", "diagnostics": diagnostics}
        try:
            self._write(
                lambda: self._call("PUT", path, json=body, repeatable=True),
                lambda rpc: rpc.kill(application_id, diagnostics),
            )
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def largest_container(self) -> dict[str, int]:
        """Returns every resource type of the cluster, with the most that one container may have."""
        application_id, largest = self._new_application()
        self._unused_id.append(application_id)
        return largest

    def nodes(self) -> list[Json]:
        return as_list(self._call("GET", "/ws/v1/cluster/nodes")["nodes"], "node")

    def capacity_queues(self) -> list[Json] | None:
        """Returns every queue, parents too, or None under another scheduler, which may make queues on demand."""
        root = self._scheduler()
        return list(_queue_tree(root, "queues")) if root.get("type") == "capacityScheduler" else None

    def fair_queues(self) -> list[Json]:
        root = self._scheduler().get("rootQueue")
        return list(_queue_tree(root, "childQueues")) if root else []

    def _scheduler(self) -> Json:
        return dict(self._call("GET", "/ws/v1/cluster/scheduler")["scheduler"]["schedulerInfo"])

    def create_service(self, spec: Json) -> str:
        answer = self._call("POST", "/app/v1/services", json=spec)
        application_id = re.search(r"application_\d+_\d+", answer.get("diagnostics", ""))
        if not application_id:
            raise ClusterUnavailable("The ResourceManager named no application")
        return application_id[0]

    def delete_service(self, name: str) -> None:
        self._call("DELETE", f"/app/v1/services/{name}")

    def _ask_setting(self, key: str) -> str:
        # After a 404, Hadoop closes the connection without saying so, and the next request on it would be lost.
        answer = self._call("GET", "/conf", params={"name": key}, headers={"Connection": "close"}, standby_answers=True)
        return str(answer["property"]["value"])

    def _get_if_known(self, path: str) -> Json | None:
        try:
            return self._call("GET", path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def _new_application(self) -> tuple[str, dict[str, int]]:
        def by_rest() -> tuple[str, dict[str, int]]:
            answer = self._call("POST", "/ws/v1/cluster/apps/new-application", repeatable=True)
            self._has_written = True
            return answer["application-id"], amounts(answer["maximum-resource-capability"])

        return self._write(by_rest, lambda rpc: rpc.new_application())

    def _write(self, by_rest: Callable[[], T], by_rpc: Callable[["ClientRpc"], T]) -> T:
        if not self._why_rpc:
            try:
                return by_rest()
            except (NoSuchApi, Refused) as fault:
                if fault.status not in _NO_WRITES:
                    raise
                self._why_rpc = (
                    f"The ResourceManager's web port refuses writes with HTTP {fault.status}: it is read-only, or "
                    "yarn.webapp.enable-rest-app-submissions is false."
                )
        from .client_rpc import ClientRpc

        return by_rpc(ClientRpc(self._site, self._access, self._user, self.setting, self._why_rpc))

    @cached_property
    def _why_rpc(self) -> str:
        """Why writes need RPC, or "". With no login filter, the web port refuses them or uses a static user."""
        # Under Kerberos, RPC would give the same name by the same rules.
        return "" if self._access.login and not self._is_static(self.caller) else self.why_wrong_caller()

    def _is_static(self, caller: str) -> bool:
        return caller != self._user and caller in ("dr.who", "UNKNOWN_USER", self.setting(_STATIC_USER_KEY))

    def _call(
        self, method: str, path: str, repeatable: bool = False, standby_answers: bool = False, **options: Any
    ) -> Json:
        """Calls each ResourceManager in turn, but never repeats a change that may have arrived, unless `repeatable`.

        `standby_answers` says that a standby serves this path too, so an answer does not show which one is active.
        """
        params = {"user.name": self._user, **options.pop("params", {})}
        headers = {"Accept": "application/json", **options.pop("headers", {})}
        none_active = ClusterUnavailable("No ResourceManager is active. Try again when the failover is over.")

        def call(url: str) -> Json:
            try:
                response = self._session.request(method, url + path, params=params, headers=headers, **options)
            except ClusterUnavailable as error:
                if method != "GET" and not repeatable and not isinstance(error, NotConnected):
                    raise
                raise TryNext(error, may_wait=False) from None
            if response.status_code == 307:  # A standby redirects its callers.
                if self.is_highly_available:
                    raise TryNext(none_active, may_wait=True)
                target = response.headers.get("Location", "").partition("?")[0]
                advice = "If it is a standby, name both in yarn.resourcemanager.ha.rm-ids."
                raise NotConnected(f"The ResourceManager at {url} sends callers to {target}. {advice}")
            if url != self._urls[0] and not standby_answers:
                self._urls = sorted(self._urls, key=url.__ne__)
                self._access.remember_active(self._urls, url)
            return _parse(response, path)

        def error_of(faults: list[Exception]) -> Exception:
            return next((fault for fault in reversed(faults) if fault is not none_active), none_active)

        return fail_over(self._urls, call, Backoff(_FAILOVER_SECONDS, first=1, longest=1), error_of)


def _parse(response: requests.Response, path: str) -> Json:
    try:
        answer: Json = response.json() if response.content or not response.ok else {}
    except ValueError:
        server, status = urlsplit(response.url).netloc, response.status_code
        advice = advice_on(response.text) or "Check that this is the ResourceManager's web address."
        problem = f"The server at {server} answered {path} with HTTP {status} and no JSON."
        raise NoSuchApi(status, f"{problem} {advice}") from None
    if not response.ok:
        raise Refused(response.status_code, _explanation(answer))
    return answer


def _explanation(answer: Json) -> str:
    answer = answer.get("RemoteException", answer)
    text = str(answer.get("diagnostics") or answer.get("message") or answer)
    return re.sub(r"^(?:[\w.]+Exception: )+", "", text.strip().split("\n\tat ")[0])


def _queue_tree(queue: Json, children: str) -> Iterator[Json]:
    yield queue
    for child in as_list(queue.get(children), "queue"):
        yield from _queue_tree(child, children)

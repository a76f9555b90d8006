"""The ResourceManager's REST APIs: applications, queues and YARN Services."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ..errors import ClusterUnavailable, SubmarineError
from .http import NotConnected, Session
from .site import Site

Json = dict[str, Any]


class Refused(SubmarineError):
    """The ResourceManager understood the request and said no."""

    def __init__(self, status: int, explanation: str) -> None:
        super().__init__(f"The ResourceManager refused: {explanation}")
        self.status = status
        self.explanation = explanation


class NoSuchApi(SubmarineError):
    """The ResourceManager serves nothing at that path."""


def as_list(parent: Any, key: str) -> list[Json]:
    """YARN gives an empty list as null or {}, and a list of one as the item itself."""
    items = (parent or {}).get(key) or []
    return items if isinstance(items, list) else [items]


def amounts(resource: Json | None) -> dict[str, int]:
    """A resource object as amounts by type: `memory-mb`, `vcores`, `yarn.io/gpu` and so on."""
    types = as_list((resource or {}).get("resourceInformations"), "resourceInformation")
    return {entry["name"]: int(entry["value"]) for entry in types}


def node_capacity(node: Json) -> dict[str, int]:
    # Hadoop 3.2 reports no total.
    used, free = amounts(node.get("usedResource")), amounts(node.get("availableResource"))
    return {kind: used.get(kind, 0) + amount for kind, amount in free.items()}


class ResourceManager:
    def __init__(self, site: Site, timeout: float) -> None:
        self._urls = site.resource_manager_urls()
        self._user = site.user
        hint = f"Check that it is up, and its address in {site.folder / 'yarn-site.xml'}."
        self._session = Session("ResourceManager", hint, timeout)

    @property
    def url(self) -> str:
        return self._urls[0]

    def application(self, application_id: str) -> Json | None:
        """None once the ResourceManager has forgotten it."""
        answer = self._get_if_known(f"/ws/v1/cluster/apps/{application_id}")
        return answer and answer["app"]

    def applications(self, **query: str) -> list[Json]:
        return as_list(self._call("GET", "/ws/v1/cluster/apps", query)["apps"], "app")

    def attempts(self, application_id: str) -> list[Json] | None:
        answer = self._get_if_known(f"/ws/v1/cluster/apps/{application_id}/appattempts")
        return None if answer is None else as_list(answer["appAttempts"], "appAttempt")

    def containers(self, application_id: str) -> list[Json]:
        """The live ones. Empty where the user may not see the application."""
        with contextlib.suppress(Refused):
            for attempt in (self.attempts(application_id) or [])[-1:]:
                path = f"/ws/v1/cluster/apps/{application_id}/appattempts/{attempt['appAttemptId']}/containers"
                answer = self._call("GET", path)
                return as_list(answer.get("containers", answer), "container")
        return []

    def node_web_address(self, node_id: str) -> str | None:
        answer = self._get_if_known(f"/ws/v1/cluster/nodes/{node_id}")
        return (answer["node"].get("nodeHTTPAddress") or None) if answer else None

    def setting(self, key: str) -> str:
        """The ResourceManager's own value, for keys that a client's files often lack. Empty if it does not say."""
        try:
            return str(self._call("GET", "/conf", {"name": key})["property"]["value"])
        except (SubmarineError, KeyError):
            return ""

    def kill(self, application_id: str, diagnostics: str) -> None:
        body = {"state": "KILLED", "diagnostics": diagnostics}
        self._call("PUT", f"/ws/v1/cluster/apps/{application_id}/state", json=body)

    def largest_container(self) -> dict[str, int]:
        """Every resource type of the cluster, with the most that one container may have."""
        return amounts(self._call("POST", "/ws/v1/cluster/apps/new-application")["maximum-resource-capability"])

    def nodes(self) -> list[Json]:
        return as_list(self._call("GET", "/ws/v1/cluster/nodes")["nodes"], "node")

    def capacity_queues(self) -> list[Json] | None:
        """Every queue, parents too; None under another scheduler, which may make queues on demand."""
        root = self._call("GET", "/ws/v1/cluster/scheduler")["scheduler"]["schedulerInfo"]
        return list(_queue_tree(root)) if root.get("type") == "capacityScheduler" else None

    def create_service(self, spec: Json) -> str:
        answer = self._call("POST", "/app/v1/services", json=spec)
        application_id = re.search(r"application_\d+_\d+", answer.get("diagnostics", ""))
        if not application_id:
            raise ClusterUnavailable("The ResourceManager named no application")
        return application_id[0]

    def delete_service(self, name: str) -> None:
        self._call("DELETE", f"/app/v1/services/{name}")

    def _get_if_known(self, path: str) -> Json | None:
        try:
            return self._call("GET", path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def _call(self, method: str, path: str, query: dict[str, str] | None = None, **options: Any) -> Json:
        """Try each ResourceManager in turn, but never repeat a change that may have arrived."""
        fault = ClusterUnavailable("No ResourceManager is active. Try again when the failover is over.")
        for url in list(self._urls):
            try:
                response = self._session.request(
                    method,
                    url + path,
                    params={"user.name": self._user, **(query or {})},
                    headers={"Accept": "application/json"},
                    **options,
                )
            except ClusterUnavailable as error:
                if method != "GET" and not isinstance(error, NotConnected):
                    raise
                fault = error
                continue
            if response.status_code == 307:  # A standby.
                continue
            self._urls.sort(key=url.__ne__)
            try:
                answer: Json = response.json()
            except ValueError:
                if response.status_code == 404:
                    raise NoSuchApi(f"The server at {urlsplit(url).netloc} has no {path}.") from None
                raise ClusterUnavailable(
                    f"The server at {urlsplit(url).netloc} answered HTTP {response.status_code} with no JSON. "
                    "Check that this is the ResourceManager's web address."
                ) from None
            if not response.ok:
                raise Refused(response.status_code, _explanation(answer))
            return answer
        raise fault


def _explanation(answer: Json) -> str:
    answer = answer.get("RemoteException", answer)
    text = str(answer.get("diagnostics") or answer.get("message") or answer)
    return re.sub(r"^(?:[\w.]+Exception: )+", "", text.strip().split("\n\tat ")[0])


def _queue_tree(queue: Json) -> Iterator[Json]:
    yield queue
    for child in as_list(queue.get("queues"), "queue"):
        yield from _queue_tree(child)

"""What `submarine check` asks of a YARN cluster."""

from collections.abc import Callable

from ...errors import SubmarineError
from ...hadoop.node_manager import LogGone, NodeManagers
from ...hadoop.resource_manager import ResourceManager
from ...store.locations import Locations
from ..base import Caveat
from . import admission
from .capacity import describe
from .services.route import Services


class Checks:
    def __init__(self, locations: Locations, resource_manager: ResourceManager, services: Services) -> None:
        self._locations = locations
        self._resource_manager = resource_manager
        self._setting = resource_manager.setting
        self._services = services

    def all(self, queue: str | None) -> dict[str, Callable[[], str]]:
        return {
            "login": self._login,
            "ResourceManager": lambda: f"Hadoop {self._resource_manager.version} at {self._resource_manager.url}",
            "submit route": self._submit_route,
            "queue": lambda: self._queue(queue or self._setting("yarn.service.queue") or "default"),
            "resource types": self._resources,
            "Docker": self._docker,
            "log access": self._logs,
        }

    def _login(self) -> str:
        if login := self._locations.access.login:
            return f"{login.principal}, who is {self._locations.user} on the cluster"
        raise Caveat(
            f"{self._locations.user}, with no Kerberos. Anyone who reaches the cluster can claim to be you, read your "
            "jobs' keys and variables, and attach to them."
        )

    def _submit_route(self) -> str:
        return "direct, through the application API" if self._services.is_direct() else "the Services API"

    def _queue(self, name: str) -> str:
        admission.check_queue(name, self._resource_manager)
        return name

    def _resources(self) -> str:
        largest = self._resource_manager.largest_container()
        return "a task may have up to " + ", ".join(describe(amount, kind) for kind, amount in largest.items())

    def _docker(self) -> str:
        executor = self._setting("yarn.nodemanager.container-executor.class")
        if "LinuxContainerExecutor" in executor and "docker" in self._setting(
            "yarn.nodemanager.runtime.linux.allowed-runtimes"
        ):
            return "on, by the site's configuration"
        raise Caveat(
            "off, by the site's configuration. Use --python_env, or ask the admin for LinuxContainerExecutor and "
            "docker in yarn.nodemanager.runtime.linux.allowed-runtimes."
        )

    def _logs(self) -> str:
        nodes = [node for node in self._resource_manager.nodes() if node["state"] == "RUNNING"]
        if not nodes:
            raise SubmarineError("No NodeManager is running, so no job can start. Tell the admin.")
        try:
            NodeManagers(self._locations.site, self._locations.access, self._locations.user).log_size(
                nodes[0]["nodeHTTPAddress"], "container_0_0000_01_000001", "none"
            )
        except LogGone:
            pass
        except SubmarineError as fault:
            raise Caveat(f"{fault} Until then, logs show only after a job's end.") from None
        if self._setting("yarn.log-aggregation-enable").lower() != "true":
            raise Caveat(
                "live only: nodes delete logs after a few hours. Ask the admin for yarn.log-aggregation-enable."
            )
        return "from the nodes, and from HDFS afterwards"

"""What can be asked of the machines that a runtime's jobs run on. Nothing here changes anything."""

from collections.abc import Callable

from ..common.files import Json
from ..errors import SubmarineError
from ..job import Job, JobStatus, Node, Role
from ..store import RoleRecord
from .report import Report


class Caveat(SubmarineError):
    """Raised by a check that passes, but with something that the user should know."""


class Cluster:
    def nodes(self, with_jobs: bool, own_jobs: Callable[[], list[JobStatus]]) -> list[Node]:
        return []

    def applications(self) -> list[Report]:
        """The reports of all users' jobs, if the runtime knows of other users."""
        return []

    def checks(self, queue: str | None) -> dict[str, Callable[[], str]]:
        """The checks of `submarine check`, by name. Each returns what it found, or raises."""
        return {}

    def why_waiting(self, queue: str | None, role: RoleRecord) -> str:
        """Why a task of the role has no container yet, if that can be told."""
        return ""

    def system_files(self, job: Job, role: Role) -> list[str]:
        """Which of /etc/passwd and /etc/hosts a container needs from us, to know its user and host name."""
        return []

    def agent_facts(self, job: Job) -> Json:
        """The plan's fields about the cluster."""
        return {}

    def login_lifetime(self) -> float | None:
        """For how many seconds an application can use the store, where its login expires."""
        return None

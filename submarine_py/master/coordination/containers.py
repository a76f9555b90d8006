"""Which tasks have a container, which need one, and what is known of the containers that were lost."""

from collections import Counter
from typing import Dict, Iterable, List, NamedTuple, Optional, Set

from ...common.protocol import Reason, TaskPhase
from ...common.protocol.formats import Container, Outcome, TaskState

# The reason for a container that is not needed, or for an attempt that ends for another size. It never ends a job.
RESIZED = "resized"
# The cluster or a signal causes these. With any other cause, a new container would fail in the same way.
LOSSES = (Reason.TASK_LOST, Reason.TASK_TERMINATED, Reason.NODE_LOST, Reason.PREEMPTED)
MOST_REPLACEMENTS = 3
_LOSSES_TO_AVOID_A_NODE = 2


class _Lease(NamedTuple):
    # Until this time on the monotonic clock, a lost task's command may still be running.
    until: float
    was_silent: bool


class Containers:
    """Where each task is in the life cycle of its container.

    A task gets a new container only when the old one has ended and its agent has gone, so their events never mix.
    """

    def __init__(self, tasks: Iterable[str], has_master: bool) -> None:
        self.has_master = has_master
        self.tasks = dict.fromkeys(tasks, TaskState())
        # The tasks that need a container. This is a dict, to keep their order.
        self.wanted: Dict[str, None] = dict.fromkeys(self.tasks)
        # The tasks whose containers were granted and have not ended, as far as a master has said.
        self.placed: Set[str] = set()
        self.connected: Set[str] = set()
        # The tasks whose containers will run no further command, each with the cause.
        self.given_up: Dict[str, Outcome] = {}
        # The tasks whose containers are gone, and may be replaced.
        self.vacant: Set[str] = set()
        self.replacements: Counter[str] = Counter()
        self._leases: Dict[str, _Lease] = {}
        self._earlier_leases_end = 0.0
        self._known_dead: Set[str] = set()
        self._losses_on: Counter[Optional[str]] = Counter()

    @property
    def avoided_nodes(self) -> List[str]:
        """The nodes that have lost several containers, the worst first."""
        return [node for node, losses in self._losses_on.most_common() if node and losses >= _LOSSES_TO_AVOID_A_NODE]

    @property
    def leases_end(self) -> float:
        """The time from which no command that was lost can still be running."""
        return max([self._earlier_leases_end, *(lease.until for lease in self._leases.values())])

    def update(self, name: str, **fields: object) -> None:
        self.tasks[name] = self.tasks[name]._replace(**fields)  # type: ignore[arg-type]

    def want(self, name: str) -> None:
        before = self.tasks.get(name, TaskState())
        self.tasks[name] = TaskState(containers=before.containers, use=before.use)
        self.wanted[name] = None
        self.vacant.discard(name)
        self.given_up.pop(name, None)

    def add(self, name: str, address: TaskState, attempt: int, now: float) -> None:
        before = self.tasks[name]
        container = Container(address.container, address.node, address.node_http_port, attempt, now)
        self.tasks[name] = address._replace(containers=[*before.containers, container], use=before.use)
        self.wanted.pop(name, None)

    def note_release(self, name: str, now: float) -> None:
        """Notes when the task's container stopped costing anything."""
        held = self.tasks[name].containers
        if held and held[-1].ended is None:
            self.update(name, containers=[*held[:-1], held[-1]._replace(ended=now)])

    def add_lease(self, name: str, until: float, was_silent: bool) -> None:
        if name not in self._known_dead:
            self._leases[name] = _Lease(until, was_silent)

    def add_unknown_lease(self, until: float) -> None:
        self._earlier_leases_end = max(self._earlier_leases_end, until)

    def end(self, name: str, is_seen_by_node: bool) -> None:
        self.placed.discard(name)
        if is_seen_by_node:
            self._known_dead.add(name)
            self._leases.pop(name, None)

    def vacate(self, name: str) -> None:
        reason, lease = self.given_up[name].reason, self._leases.pop(name, None)
        # The ResourceManager reports a preemption before the node has acted, but a closed link shows that it has.
        if lease and (lease.was_silent or reason != Reason.PREEMPTED):
            self.add_unknown_lease(lease.until)
        self._known_dead.discard(name)
        self.vacant.add(name)
        if reason in LOSSES and reason != Reason.PREEMPTED:
            self._losses_on[self.tasks[name].node] += 1

    def count_replacement(self, name: str) -> bool:
        """Counts a loss, and returns whether the task may have another container."""
        # The start deadline limits the replacements after preemptions.
        if self.given_up[name].reason != Reason.PREEMPTED:
            self.replacements[name] += 1
        return self.replacements[name] <= MOST_REPLACEMENTS


def admits(containers: Containers, name: str, container: Optional[str]) -> bool:
    """Whether an agent may join. A task joins once, and only from its own container, since all have the run's key."""
    task = containers.tasks.get(name)
    if not task or task.phase != TaskPhase.PENDING or name in containers.given_up:
        return False
    # A local task has no container, but may inherit the id of one that its submit ran in.
    return not containers.has_master or (name in containers.placed and task.container in (None, container))

"""The Python stacks of a job's processes, and how equal ones are grouped so that the odd one stands out."""

import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

# These are in a run's folder in the store.
STACKS_FILE = "stacks.json"
FLIGHT_RECORDER_FOLDER = "flight_recorder"
_MOST_GROUPS = 200
_COLLECTIVE = re.compile(r"torch/(distributed|autograd|nn/parallel)/|horovod/|mpi4py/")


class ProcessStack(NamedTuple):
    task: str
    # Such as "worker-1 rank 3".
    name: str
    pid: int
    # Processes are compared only with those of the same kind, such as all ranks or all loaders.
    kind: str
    # The Pythons above it, not counting launchers. A launcher has -1.
    depth: int
    # The main thread's frames, the innermost last.
    frames: List[str]
    # The innermost frame that is not in a library.
    place: str = ""
    other_threads: Sequence[List[str]] = ()
    remark: str = ""


class StackGroup(NamedTuple):
    """Processes whose main threads are at the same place. `first` stands for all."""

    first: ProcessStack
    processes: List[str]
    is_odd: bool = False


class Capture(NamedTuple):
    time: float
    cause: str
    groups: List[StackGroup]
    # The tasks that did not answer in time.
    missing: List[str]

    @property
    def odd(self) -> Optional[StackGroup]:
        return next((group for group in self.groups if group.is_odd), None)


class StoredStacks(NamedTuple):
    captures: List[Capture]


def describe_group(group: StackGroup) -> str:
    more = len(group.processes) - 1
    return group.first.name + (f" and {more} more" if more else "")


def group_stacks(stacks: Iterable[ProcessStack]) -> List[StackGroup]:
    """Groups equal stacks. The odd ones come first, then the programs, their children, and the launchers."""
    by_kind: Dict[str, Dict[Tuple[str, ...], List[ProcessStack]]] = {}
    for stack in stacks:
        key = tuple(stack.frames or [stack.remark])
        by_kind.setdefault(stack.kind, {}).setdefault(key, []).append(stack)
    groups = []
    for peers in by_kind.values():
        usual = max(map(_commonness, peers.values()))
        for equal in peers.values():
            is_odd = equal[0].depth >= 0 and bool(equal[0].frames) and _commonness(equal) < usual
            groups.append(StackGroup(equal[0], [f"{each.name} (pid {each.pid})" for each in equal], is_odd))
    groups.sort(
        key=lambda it: (not it.is_odd, not it.first.frames, it.first.depth < 0, it.first.depth, len(it.processes))
    )
    return groups[:_MOST_GROUPS]


def _commonness(equal: List[ProcessStack]) -> Tuple[int, bool]:
    """Of two groups of one size, the one inside a collective call waits for the other."""
    return len(equal), bool(_COLLECTIVE.search("".join(equal[0].frames[-1:])))

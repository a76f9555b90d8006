"""What a framework gives the agent."""

from typing import Callable, Dict, List, NamedTuple, Optional, Tuple

from ..protocol import ClusterMap, Plan, RolePlan


class Peers(NamedTuple):
    """One task, and where the others are."""

    plan: Plan
    role: RolePlan
    # Its place in the cluster map. That is below its own index if an elastic job runs without earlier tasks.
    task_index: int
    cluster: ClusterMap

    @property
    def address(self) -> str:
        return self.cluster[self.role.name][self.task_index]

    @property
    def addresses(self) -> List[str]:
        """In the order of the ranks, so the chief's comes first."""
        return [address for role in self.plan.roles for address in self.cluster.get(role.name, [])]

    @property
    def rank(self) -> int:
        return self.addresses.index(self.address)


class Framework(NamedTuple):
    # A variable whose value is empty is left unset.
    variables: Callable[[Peers], Dict[str, str]]
    # Given every agent's address and the PATH, this writes files for the chief and returns more variables.
    set_up_chief: Optional[Callable[[Plan, Dict[str, Tuple[str, int]], str], Dict[str, str]]] = None
    # These are never taken over from the container, whatever the job's framework.
    never_inherited: Tuple[str, ...] = ()
    # Matches each NAME=VALUE that its launcher sets for the processes that it starts.
    set_by_launcher: str = ""

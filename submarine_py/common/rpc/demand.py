"""Works out which requests and releases to send, from what the ResourceManager has been told and has granted."""

from typing import Dict, List, Set, Tuple

from .records import Allocation, ResourceRequest


class Demand:
    def __init__(self) -> None:
        # The requests by priority, each with the count that the ResourceManager should have now.
        self._asked: Dict[int, ResourceRequest] = {}
        self._uncertain: Set[int] = set()
        self._live: Set[str] = set()
        self._released: Set[str] = set()
        self._releases_sent: Set[str] = set()

    def changes(self, requests: List[ResourceRequest], release: List[str]) -> Tuple[List[ResourceRequest], List[str]]:
        wanted = {priority: request._replace(containers=0) for priority, request in self._asked.items()}
        wanted.update((request.priority, request) for request in requests)
        asks = [ask for key, ask in wanted.items() if key in self._uncertain or ask != self._asked.get(key)]
        self._released.update(self._live.intersection(release))
        return asks, sorted(self._released - self._releases_sent)

    def answered(self, asks: List[ResourceRequest], releases: List[str], reply: Allocation) -> Allocation:
        """Records a reply, and returns it without the completions that an earlier ResourceManager has reported."""
        sent = {ask.priority: ask._replace(resources=dict(ask.resources)) for ask in asks}
        self._asked.update(sent)
        self._uncertain.difference_update(sent)
        self._releases_sent.update(releases)
        for container in reply.granted:
            self._live.add(container.id)
            asked = self._asked.get(container.priority)
            if container.priority in sent:
                # The new count may have overwritten the one that this grant lowered.
                self._uncertain.add(container.priority)
            elif asked:
                self._asked[asked.priority] = asked._replace(containers=max(asked.containers - 1, 0))
        completed = {status.id: status for status in reply.completed if status.id in self._live}
        for ids in (self._live, self._released, self._releases_sent):
            ids.difference_update(completed)
        return reply._replace(completed=list(completed.values()))

    def send_all_again(self) -> None:
        self._uncertain.update(self._asked)
        self._releases_sent.clear()

"""Which share of the data is a task's, and fetching it while the event loop goes on."""

import asyncio
import logging
import threading
from typing import Callable, Optional, Tuple

from ..inputs.data import TaskData, explain
from ..protocol import ClusterMap, Plan, Problem, Reason, RolePlan
from ..protocol.data import Share
from ..system.waiting import in_thread

log = logging.getLogger(__name__)
_REPORT_SECONDS = 1


class Fetcher:
    def __init__(self, plan: Plan, role: RolePlan, task: str) -> None:
        self._plan = plan
        self._role = role
        self._task = task
        self._data = TaskData(plan, task)
        # Is given the bytes that are here and the total, and at last None.
        self.report: Callable[[Optional[Tuple[int, int]]], None] = lambda progress: None

    async def fetch(self, index: int, cluster: Optional[ClusterMap], stopping: asyncio.Event) -> Optional[Problem]:
        """With no `cluster` yet, the job is taken to have the size that it was submitted with."""
        data, cancelled, reported = self._data, threading.Event(), 0
        work = asyncio.ensure_future(in_thread(data.fetch, self._share(index, cluster), cancelled))
        try:
            while not work.done():
                await asyncio.wait([work], timeout=min(_REPORT_SECONDS, self._plan.start_timeout / 4))
                if stopping.is_set():
                    return None
                if data.fetched != reported:
                    reported = data.fetched
                    self.report((reported, data.total))
            work.result()
            self.report(None)
        except (OSError, ValueError) as error:
            log.warning("cannot fetch the data: %r", error)
            return Reason.LAUNCH_FAILED, f"{self._task} could not fetch its data: {explain(error)}."
        finally:
            cancelled.set()
        return None

    def _share(self, index: int, cluster: Optional[ClusterMap]) -> Optional[Share]:
        takers = [role for role in self._plan.roles if role.takes_shard]
        counts = [role.replicas if cluster is None else len(cluster.get(role.name, [])) for role in takers]
        if self._role not in takers or index >= counts[takers.index(self._role)]:
            return None
        return Share(sum(counts[: takers.index(self._role)]) + index, sum(counts))

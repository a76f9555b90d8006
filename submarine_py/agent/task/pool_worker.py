"""What a pool's task does in place of one command: it carries out its master's orders, one at a time."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Awaitable, Deque, Optional

from ..files import Json
from ..protocol import ClusterMap, Problem
from ..protocol.channel import Link
from ..system.waiting import first_of
from .task import Task


class PoolWorker(ABC):
    def __init__(self, task: Task, link: Link) -> None:
        self._task = task
        self._link = link
        self._orders: Deque[Json] = deque()
        self._has_order = asyncio.Event()

    def take(self, order: Json) -> None:
        self._orders.append(order)
        self._has_order.set()

    @abstractmethod
    async def run(self, cluster: ClusterMap) -> Optional[Problem]:
        """Returns once the task is told to stop, or can be of no more use."""

    async def _next_order(self, *interruptions: Awaitable[Any]) -> Optional[Json]:
        if not self._orders:
            self._has_order.clear()
            await first_of(self._has_order.wait(), self._task.stopping.wait(), *interruptions)
        return self._orders.popleft() if self._orders and not self._task.stopping.is_set() else None

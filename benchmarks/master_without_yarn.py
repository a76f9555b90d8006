"""The bundle's master, with a stand-in for YARN that grants every container at once and starts none.

Start it with the nodes' Python, in a master's working directory. It writes its address there once all are "started".
"""

import os
import re
import sys

sys.path.insert(0, "__submarine_agent")

from submarine_agent.common import rpc
from submarine_agent.master import yarn_containers


class StandIn:
    def __init__(self, addresses):
        self._granted = 0

    def allocate(self, requests, release):
        priorities = [request.priority for request in requests for _ in range(request.containers)]
        granted = [
            rpc.Container(f"container_1_0001_01_{number:06}", "localhost:8041", "localhost:8042", priority)
            for number, priority in enumerate(priorities, self._granted)
        ]
        self._granted += len(granted)
        return rpc.Allocation(granted, [])

    def start_container(self, container, context):
        if container.id.endswith(f"{self._granted - 1:06}"):
            with open("address", "w") as file:
                print(re.search(r"[\d.]+:\d+", context.command).group(), file=file)

    def register(self, *arguments):
        pass

    avoid = register

    def finish(self, status, diagnostics):
        print(status, diagnostics, flush=True)


rpc.ApplicationMasterClient = StandIn
os._exit(yarn_containers.main())

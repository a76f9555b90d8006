"""A job's agents in one process. They call the coordinator with the agent's code, and run nothing.

Start it in a task's working directory, with the folder of the benchmark's marks and the master's address.
With no address, the chief's agent must be a real one, and they look for that.
"""

import asyncio
import resource
import ssl
import sys
import time
from pathlib import Path

from submarine_py.common.files import documents
from submarine_py.common.protocol import channel, formats, task_name
from submarine_py.common.protocol.formats import CoordinatorAddress, Plan, TaskState
from submarine_py.common.protocol.rendezvous import Rendezvous
from submarine_py.common.protocol.stores import open_store

# One process cannot answer thousands in time, as thousands of machines would.
_HANDSHAKES = asyncio.Semaphore(50)


async def follow(
    plan: Plan, name: str, number: int, master: str, tls: ssl.SSLContext, marks: Path, gate: asyncio.Task[int]
) -> None:
    rendezvous = Rendezvous(plan, open_store(plan, plan.store))
    master_ip, _, master_port = master.partition(":")
    coordinator = CoordinatorAddress(master_ip, int(master_port)) if master else await rendezvous.find_coordinator()
    if not coordinator:
        raise TimeoutError("No coordinator came.")
    async with _HANDSHAKES:
        link = await channel.connect(coordinator.ip, coordinator.port, tls)
    port, container = 40000 + number, f"container_1_0001_01_{number:06}"
    address = TaskState(ip=coordinator.ip, agent_port=port, port=port, node="localhost", container=container)
    place = documents.to_json(address)
    link.send("join", task=name, place=place, seconds_to_start=rendezvous.seconds_to_start, problem=None)
    link.keep_alive(plan.heartbeat_timeout)
    if name == plan.chief:
        await _expect(link, "agents")
    await _expect(link, "start")
    with open(marks / "ran", "a") as ran:
        print(time.time(), file=ran)
    await gate
    link.send("exited", code=0, stopped=False, stderr="", remark="")
    link.send("done", problem=None)
    await _expect(link, "release")
    link.close()


async def _expect(link: channel.Link, kind: str) -> None:
    if (message := await link.receive())["type"] != kind:
        raise RuntimeError(f"The coordinator sent {message['type']}, not {kind}.")


async def main(marks: Path, master: str = "") -> None:
    plan = documents.from_json(Plan, documents.decode(Path(formats.PLAN_LINK).read_bytes()))
    tls = channel.tls_context(formats.KEY_LINK, server=False)
    waiter = await asyncio.create_subprocess_exec("flock", "--shared", marks / "gate", "true")
    gate = asyncio.create_task(waiter.wait())
    names = [task_name(role.name, index) for role in plan.roles for index in range(role.replicas)]
    tasks = list(enumerate(names))[0 if master else 1 :]
    await asyncio.gather(*(follow(plan, name, number, master, tls, marks, gate) for number, name in tasks))


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))

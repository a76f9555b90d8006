"""`submarine top node`"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from ... import Client, InvalidInput, Node, Resources
from ..output import as_text, block, live, memory, table
from ..shared import help_text, options

_STATUS = {"RUNNING": "Ready", "DECOMMISSIONING": "Ready,SchedulingDisabled"}


@click.command("node")
@help_text.example("submarine top node -d")
@click.argument("names", metavar="[NODE...]", nargs=-1)
@click.option("-d", "--details", is_flag=True, help="Show the jobs on each node.")
@click.option("-r", "--refresh", is_flag=True, help="Go on until Ctrl-C.")
@options.stack(options.output, options.common)
def command(names: tuple[str, ...], details: bool, refresh: bool, output: str) -> None:
    """Show each node's GPUs, vcores and memory: allocated and total."""
    live.show(_frames(options.client(), names, details, output), refresh)


def _frames(client: Client, names: Sequence[str], details: bool, output: str) -> Iterator[str]:
    while True:
        nodes = client.nodes(with_jobs=details)
        if unknown := set(names) - {node.name for node in nodes}:
            raise InvalidInput(f"There is no node {min(unknown)!r}. `submarine top node` lists them.")
        nodes = [node for node in nodes if not names or node.name in names]
        if output != "wide":
            yield as_text(_document(nodes), output)
        else:
            body = "\n\n".join(map(_details, nodes)) if details else _table(nodes)
            yield "\n".join([body, "-" * 80, *_totals(nodes)])


def _status(node: Node) -> str:
    return _STATUS.get(node.state, "NotReady")


def _role(node: Node) -> str:
    return ",".join(node.labels) or "<none>"


def _share(kind: str, used: int, total: int) -> str:
    return f"{memory(used)}/{memory(total)}" if kind == "memory-mb" else f"{used}/{total}"


def _node_share(node: Node, kind: str) -> str:
    return _share(kind, node.used.get(kind, 0), node.total.get(kind, 0))


def _table(nodes: list[Node]) -> str:
    header = ["NAME", "IPADDRESS", "ROLE", "STATUS", "GPU(Total)", "GPU(Allocated)", "VCORES", "MEMORY"]
    rows = [
        [
            n.name,
            n.ip,
            _role(n),
            _status(n),
            n.total.get(Resources.GPU, 0),
            n.used.get(Resources.GPU, 0),
            _node_share(n, "vcores"),
            _node_share(n, "memory-mb"),
        ]
        for n in nodes
    ]
    return table(header, rows)


def _details(node: Node) -> str:
    fields = {"Name": node.name, "Status": _status(node), "Role": _role(node), "Type": _type(node), "Address": node.ip}
    fields |= {"Description": node.health_report, "GPUs": _node_share(node, Resources.GPU)}
    fields |= {"Vcores": _node_share(node, "vcores"), "Memory": _node_share(node, "memory-mb")}
    header = ["NAMESPACE", "NAME", "STATUS", "GPU(Requested)", "VCORES", "MEMORY", "USER", "APPLICATION"]
    rows = [
        [
            j.queue,
            j.name,
            "Running",
            j.used.get(Resources.GPU, 0),
            j.used["vcores"],
            memory(j.used["memory-mb"]),
            j.user,
            j.application_id,
        ]
        for j in node.jobs
    ]
    return f"{block(fields)}\nInstances:\n{table(header, rows, nested=True)}"


def _totals(nodes: list[Node]) -> Iterator[str]:
    working = [node for node in nodes if node.state in _STATUS]
    for kind, title in {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "Memory"}.items():
        used, total = (sum(getattr(node, side).get(kind, 0) for node in working) for side in ("used", "total"))
        yield f"Allocated/Total {title} In Cluster:\n{_share(kind, used, total)} ({used / (total or 1):.1%})"


def _type(node: Node) -> str:
    return "GPUExclusive" if node.total.get(Resources.GPU) else "Normal"


def _amounts(side: str, amounts: Mapping[str, int]) -> dict[str, int]:
    names = {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "MemoryMB"}
    return {side + name: amounts.get(kind, 0) for kind, name in names.items()}


def _document(nodes: list[Node]) -> dict[str, list[dict[str, Any]]]:
    groups: dict[str, list[dict[str, Any]]] = {
        name: [] for name in ("normalNodes", "gpuExclusiveNodes", "gpuShareNodes", "gpuTopologyNodes")
    }
    for node in nodes:
        instances = [
            {"name": j.name, "namespace": j.queue, "user": j.user, "applicationId": j.application_id}
            | _amounts("request", j.used)
            for j in node.jobs
        ]
        groups["gpuExclusiveNodes" if node.total.get(Resources.GPU) else "normalNodes"].append(
            {"name": node.name, "description": node.health_report, "ip": node.ip, "status": _status(node)}
            | {
                "role": _role(node),
                "type": _type(node),
                **_amounts("total", node.total),
                **_amounts("allocated", node.used),
            }
            | {
                "unhealthyGPUs": 0 if node.state in _STATUS else node.total.get(Resources.GPU, 0),
                "gpuMetrics": [],
                "instances": instances,
            }
        )
    return groups

"""`submarine top node`"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from ... import Client, InvalidInput, Node, NodeJob, Resources
from ..output import Columns, as_text, block, memory, show_frames, table_of
from ..shared import options

_STATUS = {"RUNNING": "Ready", "DECOMMISSIONING": "Ready,SchedulingDisabled"}
_TITLES = {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "Memory"}


@click.command("node")
@options.example("submarine top node -d")
@click.argument("names", metavar="[NODE...]", nargs=-1)
@click.option("-d", "--details", is_flag=True, help="Show the jobs on each node.")
@click.option("-r", "--refresh", is_flag=True, help="Go on until Ctrl-C.")
@options.stack(options.output, options.common)
def command(names: tuple[str, ...], details: bool, refresh: bool, output: str) -> None:
    """Show each node's GPUs, vcores and memory: allocated and total."""
    show_frames(_frames(options.client(), names, details, output), refresh)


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
    columns: Columns[Node] = {
        "NAME": lambda node: node.name,
        "IPADDRESS": lambda node: node.ip,
        "ROLE": _role,
        "STATUS": _status,
        "GPU(Total)": lambda node: node.total.get(Resources.GPU, 0),
        "GPU(Allocated)": lambda node: node.used.get(Resources.GPU, 0),
        "VCORES": lambda node: _node_share(node, "vcores"),
        "MEMORY": lambda node: _node_share(node, "memory-mb"),
    }
    return table_of(nodes, columns)


def _details(node: Node) -> str:
    fields = {"Name": node.name, "Status": _status(node), "Role": _role(node), "Type": _type(node), "Address": node.ip}
    fields["Description"] = node.health_report
    fields |= {title: _node_share(node, kind) for kind, title in _TITLES.items()}
    columns: Columns[NodeJob] = {
        "NAMESPACE": lambda job: job.queue,
        "NAME": lambda job: job.name,
        "STATUS": lambda _: "Running",
        "GPU(Requested)": lambda job: job.used.get(Resources.GPU, 0),
        "VCORES": lambda job: job.used["vcores"],
        "MEMORY": lambda job: memory(job.used["memory-mb"]),
        "USER": lambda job: job.user,
        "APPLICATION": lambda job: job.application_id,
    }
    return f"{block(fields)}\nInstances:\n{table_of(node.jobs, columns, nested=True)}"


def _totals(nodes: list[Node]) -> Iterator[str]:
    working = [node for node in nodes if node.state in _STATUS]
    for kind, title in _TITLES.items():
        used, total = (sum(getattr(node, side).get(kind, 0) for node in working) for side in ("used", "total"))
        yield f"Allocated/Total {title} In Cluster:\n{_share(kind, used, total)} ({used / (total or 1):.1%})"


def _type(node: Node) -> str:
    return "GPUExclusive" if node.total.get(Resources.GPU) else "Normal"


def _amounts(side: str, amounts: Mapping[str, int]) -> dict[str, int]:
    names = {Resources.GPU: "GPUs", "vcores": "Vcores", "memory-mb": "MemoryMB"}
    return {side + name: amounts.get(kind, 0) for kind, name in names.items()}


def _document(nodes: list[Node]) -> dict[str, list[dict[str, Any]]]:
    normal = [_node_document(node) for node in nodes if _type(node) == "Normal"]
    with_gpus = [_node_document(node) for node in nodes if _type(node) == "GPUExclusive"]
    return {"normalNodes": normal, "gpuExclusiveNodes": with_gpus, "gpuShareNodes": [], "gpuTopologyNodes": []}


def _node_document(node: Node) -> dict[str, Any]:
    instances = [
        {"name": job.name, "namespace": job.queue, "user": job.user, "applicationId": job.application_id}
        | _amounts("request", job.used)
        for job in node.jobs
    ]
    return {
        "name": node.name,
        "description": node.health_report,
        "ip": node.ip,
        "status": _status(node),
        "role": _role(node),
        "type": _type(node),
        **_amounts("total", node.total),
        **_amounts("allocated", node.used),
        "unhealthyGPUs": 0 if node.state in _STATUS else node.total.get(Resources.GPU, 0),
        "gpuMetrics": [],
        "instances": instances,
    }

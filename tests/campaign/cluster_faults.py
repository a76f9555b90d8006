"""Faults that hit the cluster, and so every job on it. Each returns once the cluster is whole again."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable
from functools import partial

from submarine_py import Client, Job, Resources, Role

from .case import Case, within
from .sites import BORROWING_QUEUE, NODE_EXPIRY_SECONDS, YarnSite
from .workload import ELASTIC, GANG, SWEEP, Shape

_NODE_MANAGERS = ("nodemanager", "nodemanager2")
_LONGEST_ABSENCE_SECONDS = 10
_RIVALS_SECONDS = 25


def kill_node_manager(
    site: YarnSite, cases: list[Case], dice: random.Random, *, until_lost: bool = False, forgets: bool = False
) -> None:
    node = _busiest_node(site, cases)
    _land_on_node(site, cases, node, fatal=until_lost or forgets)
    _kill(site, _NODE_MANAGERS[node])
    if until_lost:
        _await_loss(site, node)
        time.sleep(dice.uniform(0, _LONGEST_ABSENCE_SECONDS))
    if forgets:
        shutil.rmtree(site.cluster.folder / "nm-state" / site.cluster.node_addresses[node])
    site.cluster.start_daemon(_NODE_MANAGERS[node])


def cut_network(site: YarnSite, cases: list[Case], dice: random.Random) -> None:
    node = _busiest_node(site, cases)
    _land_on_node(site, cases, node, fatal=True)
    site.cluster.cut_off(node)
    try:
        _await_loss(site, node)
        time.sleep(dice.uniform(0, _LONGEST_ABSENCE_SECONDS))
    finally:
        site.cluster.reconnect(node)


def restart(site: YarnSite, cases: list[Case], dice: random.Random, *, daemon: str, forgets: bool = False) -> None:
    for case in cases:
        case.may_outlive_its_end = forgets
        if case.holdings():
            case.land(f"the {daemon}", fatal=forgets)
    _kill(site, daemon)
    if forgets:
        shutil.rmtree(site.cluster.folder / "rm-state")
    time.sleep(dice.uniform(0, 3))
    site.cluster.start_daemon(daemon)


def restart_data_node(site: YarnSite, cases: list[Case], dice: random.Random) -> None:
    """The first job's fetch is stalled, and loses its connections. The others are starting."""
    for case in cases:
        if case.processes():
            case.land("the DataNode" + ", during its fetch" * bool(case.fetching_agents()), fatal=False)
    _kill(site, "datanode")
    cases[0].resume_fetch()
    time.sleep(dice.uniform(0, 3))
    site.cluster.start_daemon("datanode")


def preempt(site: YarnSite, cases: list[Case], dice: random.Random) -> None:
    """A job in the queue that owns the nodes asks for nearly all of them."""
    client = Client(**site.client_options(has_our_master=True))
    # This leaves less than 1 GiB, so masters are preempted too.
    size = Resources(memory_mb=dice.choice([3840, 3968]))
    workers = Role(name="worker", replicas=4, command="sleep 600", resources=size)
    rival = client.submit(Job(name=f"rival-of-{cases[0].name}", roles=[workers], start_timeout=600))
    try:
        within(_RIVALS_SECONDS, lambda: client.status(rival).started, pause=1)
        time.sleep(dice.uniform(0, _LONGEST_ABSENCE_SECONDS))
    finally:
        client.stop(rival, grace=0)
    for case in cases:
        case.has_free_restarts = case.workload.may_restart
        if case.has_event("was preempted"):
            case.land("its containers", fatal=False, survivable=bool(case.workload.retries))


def make_whole(site: YarnSite) -> None:
    """After a fault that was itself cut short."""
    for daemon in ("namenode", "datanode", "resourcemanager", *_NODE_MANAGERS):
        if not site.cluster.pid_of(daemon):
            site.cluster.start_daemon(daemon)


def _kill(site: YarnSite, daemon: str) -> None:
    os.kill(site.cluster.pid_of(daemon), signal.SIGKILL)
    assert within(30, lambda: not site.cluster.pid_of(daemon)), f"the {daemon} survived SIGKILL"


def _await_loss(site: YarnSite, node: int) -> None:
    def is_lost() -> bool:
        return any(lost["nodeHostName"] == site.cluster.node_addresses[node] for lost in site.nodes("LOST"))

    assert within(10 * NODE_EXPIRY_SECONDS, is_lost, pause=1), "the node was never given up"


def _on_node(site: YarnSite, case: Case, node: int) -> list[str]:
    mark = f"NM_HOST={site.cluster.node_addresses[node]}\0"
    there = [process for process in case.processes() if mark in process.text]
    return sorted({p.agent_of or "the master" for p in there if p.agent_of or site.is_master(p)})


def _busiest_node(site: YarnSite, cases: list[Case]) -> int:
    return max((0, 1), key=lambda node: sum(bool(_on_node(site, case, node)) for case in cases))


def _land_on_node(site: YarnSite, cases: list[Case], node: int, *, fatal: bool) -> None:
    for case in cases:
        case.may_outlive_its_end = fatal
        if there := _on_node(site, case, node):
            # YARN replaces a master that went with its node, and the tasks may then go on.
            case.land(f"the node of {', '.join(there)}", fatal=fatal and there != ["the master"])


_MIXED = Shape(kinds=(GANG, GANG, ELASTIC, SWEEP))

CLUSTER_FAULTS: dict[str, tuple[Callable[[YarnSite, list[Case], random.Random], None], Shape]] = {
    "Preempt": (preempt, _MIXED._replace(queue=BORROWING_QUEUE, needs_our_master=True, retry_chance=0.6)),
    "Fetch: restart the DataNode": (restart_data_node, _MIXED._replace(moment="fetching")),
    "Restart the RM, without recovery": (partial(restart, daemon="resourcemanager", forgets=True), _MIXED),
    "Cut the network": (cut_network, _MIXED),
    "Restart the NameNode": (partial(restart, daemon="namenode"), _MIXED),
    "Kill a NodeManager, back without recovery": (partial(kill_node_manager, forgets=True), _MIXED),
    "Kill a NodeManager, back once lost": (partial(kill_node_manager, until_lost=True), _MIXED),
    "Kill a NodeManager, back with recovery": (kill_node_manager, _MIXED),
    "Restart the RM, with recovery": (partial(restart, daemon="resourcemanager"), _MIXED),
}

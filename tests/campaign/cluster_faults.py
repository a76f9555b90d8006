"""Faults that hit the cluster, and so every job on it. Each returns once the cluster is whole again."""

import os
import random
import shutil
import signal
import time
from functools import partial

from .sites import NODE_EXPIRY_SECONDS, YarnSite
from .trial import Trial, within

_NODE_MANAGERS = ("nodemanager", "nodemanager2")
_LONGEST_ABSENCE_SECONDS = 10


def kill_node_manager(
    site: YarnSite, trials: list[Trial], dice: random.Random, *, until_lost: bool = False, forgets: bool = False
) -> None:
    node = _busiest_node(site, trials)
    _land_on_node(site, trials, node, fatal=until_lost or forgets)
    _kill(site, _NODE_MANAGERS[node])
    if until_lost:
        _await_loss(site, node)
        time.sleep(dice.uniform(0, _LONGEST_ABSENCE_SECONDS))
    if forgets:
        shutil.rmtree(site.cluster.folder / "nm-state" / site.cluster.node_addresses[node])
    site.cluster.start_daemon(_NODE_MANAGERS[node])


def cut_network(site: YarnSite, trials: list[Trial], dice: random.Random) -> None:
    node = _busiest_node(site, trials)
    _land_on_node(site, trials, node, fatal=True)
    site.cluster.cut_off(node)
    try:
        _await_loss(site, node)
        time.sleep(dice.uniform(0, _LONGEST_ABSENCE_SECONDS))
    finally:
        site.cluster.reconnect(node)


def restart(site: YarnSite, trials: list[Trial], dice: random.Random, *, daemon: str, forgets: bool = False) -> None:
    for trial in trials:
        if trial.holdings():
            trial.land(f"the {daemon}", fatal=forgets)
    _kill(site, daemon)
    if forgets:
        shutil.rmtree(site.cluster.folder / "rm-state")
    time.sleep(dice.uniform(0, 3))
    site.cluster.start_daemon(daemon)


def _kill(site: YarnSite, daemon: str) -> None:
    os.kill(site.cluster.pid_of(daemon), signal.SIGKILL)
    assert within(30, lambda: not site.cluster.pid_of(daemon)), f"the {daemon} survived SIGKILL"


def _await_loss(site: YarnSite, node: int) -> None:
    def is_lost() -> bool:
        return any(lost["nodeHostName"] == site.cluster.node_addresses[node] for lost in site.nodes("LOST"))

    assert within(10 * NODE_EXPIRY_SECONDS, is_lost, pause=1), "the node was never given up"


def _on_node(site: YarnSite, trial: Trial, node: int) -> list[str]:
    mark = f"NM_HOST={site.cluster.node_addresses[node]}\0"
    there = [process for process in trial.processes() if mark in process.text]
    return sorted({p.agent_of or "the master" for p in there if p.agent_of or site.is_master(p)})


def _busiest_node(site: YarnSite, trials: list[Trial]) -> int:
    return max((0, 1), key=lambda node: sum(bool(_on_node(site, trial, node)) for trial in trials))


def _land_on_node(site: YarnSite, trials: list[Trial], node: int, *, fatal: bool) -> None:
    for trial in trials:
        if there := _on_node(site, trial, node):
            # YARN replaces a master that went with its node, and the tasks may then go on.
            trial.land(f"the node of {', '.join(there)}", fatal=fatal and there != ["the master"])


CLUSTER_FAULTS = {
    "Restart the RM, without recovery": partial(restart, daemon="resourcemanager", forgets=True),
    "Cut the network": cut_network,
    "Restart the NameNode": partial(restart, daemon="namenode"),
    "Kill a NodeManager, back without recovery": partial(kill_node_manager, forgets=True),
    "Kill a NodeManager, back once lost": partial(kill_node_manager, until_lost=True),
    "Kill a NodeManager, back with recovery": kill_node_manager,
    "Restart the RM, with recovery": partial(restart, daemon="resourcemanager"),
}

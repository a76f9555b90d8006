"""The chief runs XGBoost's tracker beside its command."""

import json
from typing import Dict

from .base import Framework, Peers, in_background, python

_TRACKER = """import sys; from xgboost.tracker import RabitTracker
tracker = RabitTracker(n_workers=int(sys.argv[1]), host_ip=sys.argv[2], port=int(sys.argv[3]), sortby="task")
tracker.start(); tracker.wait_for()"""
# The pauses between a worker's tries grow by 2 s, and the tracker has first to import XGBoost.
_TRIES = 10


def variables(peers: Peers) -> Dict[str, str]:
    ip, _, port = peers.addresses[0].rpartition(":")
    # The tracker sorts the ids as text.
    task = f"{peers.rank:05d}"
    arguments = {"dmlc_tracker_uri": ip, "dmlc_tracker_port": int(port), "dmlc_task_id": task, "dmlc_retry": _TRIES}
    return {"SUBMARINE_XGBOOST_ARGS": json.dumps(arguments)}


def before_command(peers: Peers) -> str:
    if not peers.ports:
        return ""
    return in_background(python("-c", _TRACKER, len(peers.addresses), *peers.address.rsplit(":", 1)))


FRAMEWORK = Framework(variables, chiefs_ports=("tracker",), needs=("xgboost", "xgboost"), before_command=before_command)

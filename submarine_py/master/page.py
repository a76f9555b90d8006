"""The job's page. It is served only to YARN's web proxy, which says who is looking."""

import asyncio
import contextlib
import grp
import json
import math
import os
import pwd
import re
import socket
import time
from html import escape
from itertools import islice
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple, Union
from urllib.parse import unquote_plus

from ..common.files import Json
from ..common.protocol import Plan, RunState, TaskPhase, TaskState, role_of
from ..common.protocol.activity import IDLE_GPUS_PAGE
from ..common.protocol.formats import YarnPlan
from ..common.protocol.progress import describe_progress
from ..common.protocol.trials import TrialRecord
from ..common.system.waiting import in_thread
from ..common.web_login import new_token
from .master import Master

_REQUEST_SECONDS = 10
_HEADERS = (
    "Content-Type: text/html; charset=utf-8",
    "Cache-Control: no-store",
    "Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options: nosniff",
    "Connection: close",
)
MOST_TASKS = 500
_MOST_EVENTS = 100
_MOST_METRICS = 12
_MIB = 1024 * 1024
_PRIVATE = (
    "This job is private to {owner}, and YARN knows you as {viewer}. Log in to YARN's pages or, with no Kerberos, add "
    "?user.name=YOUR_NAME to this address. A job that was submitted with --share is open to all."
)
_TEMPLATE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta http-equiv="refresh" content="5">
<meta name="viewport" content="width=device-width"><title>{name}: {state}</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }}
body {{ max-width: 70em; margin: 2em auto; padding: 0 1em }}
h1 span {{ font-size: .6em; padding: .2em .7em; border-radius: 1em; vertical-align: middle; background: #8883 }}
h1 .RUNNING {{ background: #2a54 }}
table {{ border-collapse: collapse; width: 100% }}
th, td {{ text-align: left; padding: .3em 1em .3em 0; border-bottom: 1px solid #8884; overflow-wrap: anywhere }}
a {{ margin-right: 1em }}
figure {{ display: inline-block; width: 20em; margin: 0 1em 1em 0; overflow-wrap: anywhere }}
svg {{ width: 100%; background: #8881 }}
polyline {{ fill: none; stroke-width: 2; stroke-linecap: round }}
</style></head><body>
<h1>{name} <span class="{state}">{state}</span></h1>
<p>{message}</p>
<p>{links}</p>
{curves}
{trials}
<h2>Tasks</h2>
{tasks}
<h2>Events</h2>
{events}
<p>This page refreshes itself. For more, run <code>submarine get {name} -e</code>.</p>
</body></html>
"""


async def listen(master: Master, plan: YarnPlan) -> Tuple[int, str]:
    """Starts to serve the page. Returns its port, and a path that only YARN should be told.

    Without that path, a user who can log in to the proxy's host could pass for the proxy, and so for anyone.
    """
    path = f"/{new_token()}/"

    async def answer(request: bytes, peer: str) -> Tuple[str, str]:
        has_path = request.partition(b" ")[2].startswith(path[:-1].encode())
        if not has_path or not await in_thread(_is_one_of, peer, plan.proxy_hosts):
            return "403 Forbidden", "Open this page through the ResourceManager's ApplicationMaster link."
        if not request.startswith(b"GET "):
            return "405 Method Not Allowed", "This page is read-only."
        # YARN shows everyone who holds the GPUs, and this adds only whether they are used.
        if request.split()[1].partition(b"?")[0].endswith(f"/{IDLE_GPUS_PAGE}".encode()):
            return "200 OK", json.dumps({"idle_gpus": master.server.coordinator.state().idle_gpus})
        cookie = re.search(r"\r\ncookie: *proxy-user=([^;\r]*)", request.decode("latin-1"), re.IGNORECASE)
        viewer = unquote_plus(cookie.group(1)) if cookie else ""
        if not (viewer == plan.user or master.plan.is_shared or await in_thread(is_admin, viewer, plan.admins)):
            return "403 Forbidden", escape(_PRIVATE.format(owner=plan.user, viewer=viewer or "nobody"))
        usage = await master.server.measure_usage(MOST_TASKS)
        state, trials = master.server.coordinator.public_state(), master.server.trials_to_show()
        curves = master.server.curves_to_show()
        return "200 OK", render(master.plan, plan, state, usage, trials, viewer == plan.user, curves)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        faults = OSError, EOFError, asyncio.LimitOverrunError, asyncio.TimeoutError
        with contextlib.closing(writer), contextlib.suppress(*faults):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_SECONDS)
            status, text = await answer(request, writer.get_extra_info("peername")[0])
            body = text.encode(errors="replace")
            head = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *_HEADERS, "", ""]
            writer.write("\r\n".join(head).encode() + body)
            await asyncio.wait_for(writer.drain(), _REQUEST_SECONDS)

    server: Any = await asyncio.start_server(serve, master.ip, 0)
    return int(server.sockets[0].getsockname()[1]), path


def is_admin(user: str, acl: str) -> bool:
    """Whether the ACL names the user or a group of theirs. Its default, `*`, names nobody."""
    users, _, groups = acl.partition(" ")
    with contextlib.suppress(KeyError, ValueError):
        if user and user not in users.split(","):
            own = os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
            return any(grp.getgrgid(group).gr_name in re.split(r"[,\s]+", groups) for group in own)
        return bool(user) and user != "*"
    return False


def _is_one_of(ip: str, hosts: List[str]) -> bool:
    """Whether one of the hosts has this address. They are looked up each time, since a proxy can move."""
    for host in hosts:
        with contextlib.suppress(OSError):
            if any(found[4][0] == ip for found in socket.getaddrinfo(host, None, socket.AF_INET)):
                return True
    return False


class _Link(NamedTuple):
    label: str
    url: str


_Cell = Union[str, _Link]
# Each line's label, and its points. A job that is no sweep has one line, with no label.
_Curves = Dict[str, List[Dict[str, float]]]
_Trials = Sequence[Tuple[TrialRecord, Dict[str, str]]]


def render(
    plan: Plan,
    yarn_plan: YarnPlan,
    state: RunState,
    usage: Dict[str, Json],
    trials: _Trials = (),
    is_for_owner: bool = False,
    curves: Optional[_Curves] = None,
) -> str:
    """Returns the page as HTML. `usage` has the answers of those agents that gave one."""
    job_state, message = describe_progress(state, {role.name: role.end_rule for role in plan.roles})
    shown = islice(state.tasks.items(), MOST_TASKS)
    tasks = _table(
        ["Task", "State", "Node", "Cores", "Memory", "GPUs", "Exit code", "Logs"],
        (_task_row(yarn_plan, name, task, usage.get(name)) for name, task in shown),
    )
    if len(state.tasks) > MOST_TASKS:
        tasks += f"<p>These are the first {MOST_TASKS} of {len(state.tasks)} tasks.</p>"
    events = (
        [time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(event.time)), event.source, event.message]
        for event in reversed(state.events[-_MOST_EVENTS:])
    )
    return _TEMPLATE.format(
        name=escape(plan.job),
        state=job_state.value,
        message=escape(message),
        links=" ".join(map(_html, _links(yarn_plan, state, is_for_owner))),
        curves=_curves(curves or {}),
        trials=_trials(trials, state.trials.total) if trials and state.trials else "",
        tasks=tasks,
        events=_table(["Time (UTC)", "Source", "Event"], events),
    )


def _curves(curves: _Curves) -> str:
    """Draws each metric over the steps or, if there are none, over the order of the reports."""
    every = [point for points in curves.values() for point in points]
    axis = "step" if all("step" in point for point in every) else "report"
    names = dict.fromkeys(name for point in every for name in point if name not in ("step", "total_steps"))
    figures = []
    for name in islice(names, _MOST_METRICS):
        lines = {label: _line(points, axis, name) for label, points in curves.items()}
        if any(lines.values()):
            figures.append(_figure(name, axis, {label: line for label, line in lines.items() if line}))
    return "<h2>Metrics</h2>\n" + "\n".join(figures) if figures else ""


def _line(points: List[Dict[str, float]], axis: str, name: str) -> List[Tuple[float, float]]:
    pairs = ((each["step"] if axis == "step" else n, each.get(name, math.nan)) for n, each in enumerate(points, 1))
    return [pair for pair in pairs if all(map(math.isfinite, pair))]


def _figure(name: str, axis: str, lines: Dict[str, List[Tuple[float, float]]]) -> str:
    xs, ys = zip(*(pair for line in lines.values() for pair in line))
    dots, drawn = (f"{x:.1f},{120 - y:.1f}" for x, y in zip(_scaled(xs, 320), _scaled(ys, 120))), ""
    for number, (label, line) in enumerate(lines.items()):
        own, colour = list(islice(dots, len(line))), f"hsl({(205 + 137 * number) % 360} 60% 50%)"
        drawn += f'<polyline points="{" ".join(own + own[-1:])}" stroke="{colour}"><title>{label}</title></polyline>'
    latest = (
        f"{ys[-1]:.6g} at {axis} {xs[-1]:.10g}" if "" in lines else f"of {len(lines)} trials to {axis} {max(xs):.10g}"
    )
    caption = f"<b>{escape(name)}</b> {latest}, between {min(ys):.4g} and {max(ys):.4g}"
    return f'<figure><svg viewBox="0 0 320 120">{drawn}</svg><figcaption>{caption}</figcaption></figure>'


def _scaled(values: Sequence[float], size: int) -> List[float]:
    low, span, margin = min(values), max(values) - min(values), 4
    return [margin + (size - 2 * margin) * ((value - low) / span if 0 < span < math.inf else 0.5) for value in values]


def _trials(trials: _Trials, total: int) -> str:
    keys = list(dict.fromkeys(key for trial, _ in trials for key in trial.metrics or ()))[:_MOST_METRICS]

    def row(trial: TrialRecord, parameters: Dict[str, str]) -> List[str]:
        metrics = trial.metrics or {}
        seconds = (trial.ended or time.time()) - trial.starts[-1].time if trial.starts else 0
        state = str(trial.state) + (" (bad metrics.json)" if trial.metrics_fault else "")
        numbers = [f"{metrics[key]:.6g}" if key in metrics else "" for key in keys]
        return [str(trial.number), state, f"{seconds:.0f} s", *parameters.values(), *numbers]

    table = _table(["Trial", "State", "Time", *trials[0][1], *keys], (row(*each) for each in trials))
    more = f"<p>These are the latest {len(trials)} of {total} trials.</p>" if len(trials) < total else ""
    return f"<h2>Trials</h2>\n{table}{more}"


def _links(plan: YarnPlan, state: RunState, is_for_owner: bool) -> Iterable[_Link]:
    for link in plan.links:
        task = state.tasks.get(link.task)
        if task and task.phase == TaskPhase.RUNNING and (is_for_owner or not task.token):
            yield _Link(link.label, task.url(link.scheme, link.port))


def _task_row(plan: YarnPlan, name: str, task: TaskState, used: Optional[Json]) -> List[_Cell]:
    wanted = plan.role(role_of(name)).resources
    cores, memory = (f"{used['cores']:.2f}", str(used["memory"] // _MIB)) if used else ("-", "-")
    percents = [f"{gpu['percent']:.0f}%" for gpu in (used["gpus"] if used else []) if gpu["percent"] is not None]
    logs = f"{plan.node_scheme}://{task.node}:{task.node_http_port}/node/containerlogs/{task.container}/{plan.user}"
    return [
        name,
        str(task.phase),
        task.node or "",
        f"{cores} of {wanted['vcores']}",
        f"{memory} of {wanted['memory-mb']} MiB",
        " ".join(percents) or str(wanted.get("yarn.io/gpu", 0)),
        "" if task.exit_code is None else str(task.exit_code),
        _Link("logs", logs) if task.container else "",
    ]


def _table(titles: List[str], rows: Iterable[Iterable[_Cell]]) -> str:
    lines = ["".join(f"<th>{escape(title)}</th>" for title in titles)]
    lines += ["".join(f"<td>{_html(cell)}</td>" for cell in row) for row in rows]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _html(cell: _Cell) -> str:
    return f'<a href="{escape(cell.url)}">{escape(cell.label)}</a>' if isinstance(cell, _Link) else escape(cell)

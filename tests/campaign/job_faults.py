"""Faults that hit one job. Each submits the job, and says on its case whether it landed."""

import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from submarine_py import SubmarineError

from .case import Case, within
from .processes import Process
from .workload import CHIEF, ELASTIC, GANG, LARGEST_SIZE, MAP, SEARCH, SWEEP, Entry, Shape


def kill_command(case: Case) -> None:
    def began(process: Process) -> list[Entry]:
        entries = [entry for entry in case.workload.diary("began") if f"={entry.container}\0" in process.text]
        return [entry for entry in entries if "trainer.py" in process.words and entry.pid == process.own_pid]

    victims: dict[int, Entry] = {}

    def commands() -> list[Process]:
        found = [(process, entries[-1]) for process in case.processes() if (entries := began(process))]
        victims.update((process.pid, entry) for process, entry in found)
        return [process for process, _ in found]

    if victim := _strike(case, commands, signal.SIGKILL):
        entry = victims[victim.pid]
        case.killed_starts.add(entry.start)
        case.land(f"the command of {entry.name}", fatal=True, survivable=bool(case.workload.retries), is_gentle=True)


def stop(case: Case) -> None:
    case.submit()
    case.await_moment()
    case.may_be_killed, case.must_succeed = True, False
    case.reports.append(case.client.stop(case.name))
    if case.outcome == "stopped":
        case.land("the job", fatal=True, is_gentle=True)


def kill_waiting_master(case: Case) -> None:
    if _strike(case, lambda: _master(case, is_followers=True) if case.follower else [], signal.SIGKILL):
        case.land("the waiting master", fatal=False, survivable=True, is_gentle=True)


def kill_agent(case: Case, *, chiefs: bool = False) -> None:
    half = case.dice.choice(["agent", "agent", "guard"])
    if victim := _strike(case, _choose_agent(case, half, chiefs), signal.SIGKILL):
        case.land(f"the {half} of {victim.agent_of}", fatal=True, survivable=_survives_a_lost_container(case))


def freeze_agent(case: Case) -> None:
    seconds = _freeze_seconds(case)
    if frozen := _strike(case, _choose_agent(case, "agent", None), signal.SIGSTOP):
        what = f"the agent of {frozen.agent_of}, for {seconds or 'good'}"
        case.land(what, fatal=not seconds, survivable=_survives_a_lost_container(case))
        _thaw(frozen, seconds)


def kill_master(case: Case) -> None:
    if _strike(case, partial(_master, case), signal.SIGKILL):
        case.land("the master", fatal=True, survivable=_survives_a_lost_master(case), is_master=True)


def freeze_master(case: Case) -> None:
    seconds = _freeze_seconds(case)
    if frozen := _strike(case, partial(_master, case), signal.SIGSTOP):
        what = f"the master, for {seconds or 'good'}"
        case.land(what, fatal=not seconds, survivable=not seconds and _survives_a_lost_master(case), is_master=True)
        _thaw(frozen, seconds)


def kill_client(case: Case) -> None:
    stage = "building" if case.workload.package else case.dice.choice(["uploading", "claiming", "claiming", "waiting"])
    command = [sys.executable, "-m", f"{__package__}.submitter"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            client.stdin.write(pickle.dumps((case.client_options, case.workload.job())))
            client.stdin.close()
            client.stdout.readline()
            if stage == "claiming":
                within(60, lambda: "record-1.json" in case.site.names_in(f"jobs/{case.name}"), pause=0.005)
            if stage == "waiting":
                case.await_moment()
            else:
                time.sleep(case.dice.uniform(0, 2 if stage == "building" else case.site.launch_seconds * 0.05))
        finally:
            client.kill()
    if client.returncode == -signal.SIGKILL:
        case.land(f"the client, {stage}", fatal=False, survivable=stage == "building", is_gentle=True)
    # A request that was already on its way may still start the job.
    time.sleep(case.site.launch_seconds)
    if stage == "building":
        case.submit()


def resize(case: Case, *, kills_an_agent: bool = False) -> None:
    """Each size is a new one, and may be asked for before the job has followed the last."""
    workload, dice = case.workload, case.dice
    sizes = dice.sample(
        [size for size in range(1, LARGEST_SIZE + 1) if size != len(workload.tasks)], dice.randint(1, 3)
    )
    case.submit()
    case.await_moment()
    for size in sizes:
        try:
            case.client.scale(case.name, size)
        except SubmarineError:
            if not case.client.status(case.name).state.ended:
                raise
        time.sleep(dice.uniform(0, 2))
    victim = _hit(case, lambda: _agents(case, "agent"), signal.SIGKILL) if kills_an_agent else None
    if workload.held and workload.kind == ELASTIC:
        case.asked_size = sizes[-1]
        case.await_while_live(lambda: any(entry.size == sizes[-1] for entry in workload.diary("began")))
    if case.await_while_live(lambda: case.has_event("Scaled to"), pause=1) and (victim or not kills_an_agent):
        also = f", and the agent of {victim.agent_of}" if victim else ""
        case.land(f"its size, with {sizes}{also}", fatal=False, survivable=True, is_gentle=not victim)
    case.may_lose_files |= bool(victim)


def change_source(case: Case) -> None:
    """The new content has the old size, and comes while an agent is about to read the file."""
    if frozen := _strike(case, case.fetching_agents, signal.SIGSTOP):
        try:
            case.site.put_data(case.label, case.stalled_file, case.workload.data[case.stalled_file][::-1])
            case.land(f"{case.stalled_file}, as {frozen.agent_of} fetched", fatal=False)
        finally:
            frozen.signal(signal.SIGCONT)


def _survives_a_lost_container(case: Case) -> bool:
    workload = case.workload
    # No command of a gang starts before all have their data, and a sweep's worker takes no trial before it has.
    is_before_start = case.moment == "fetching" and not workload.diary("began")
    return case.has_our_master and (workload.may_restart or is_before_start)


def _survives_a_lost_master(case: Case) -> bool:
    return case.site.runtime != "local" and case.has_our_master and bool(case.workload.retries)


def _freeze_seconds(case: Case) -> float | None:
    return case.dice.choice([None, None, 2, case.site.heartbeat_seconds + 2])


def _thaw(frozen: Process, seconds: float | None) -> None:
    if seconds:
        time.sleep(seconds)
        frozen.signal(signal.SIGCONT)


def _master(case: Case, is_followers: bool = False) -> list[Process]:
    processes = case.site.processes(case.follower.name) if is_followers else case.processes()
    masters = {process.pid: process for process in processes if case.site.is_master(process)}
    # The local master's first process forks it, and leaves.
    return [master for master in masters.values() if all(other.parent != master.pid for other in masters.values())]


def _choose_agent(case: Case, half: str, chiefs: bool | None) -> Callable[[], list[Process]]:
    """`chiefs` asks for the chief's, for another's, or with None for any."""

    def find() -> list[Process]:
        if case.moment == "fetching":
            tasks = [agent.agent_of for agent in case.fetching_agents()]
        else:
            tasks = [task for task in case.workload.tasks if chiefs in (None, task == CHIEF)]
        return [agent for agent in _agents(case, half) if agent.agent_of in tasks]

    return find


def _agents(case: Case, half: str) -> list[Process]:
    both = {process.pid: process for process in case.processes() if process.agent_of}
    guards = [process for process in both.values() if process.parent not in both]
    return guards if half == "guard" else [process for process in both.values() if both.get(process.parent) in guards]


def _strike(case: Case, find: Callable[[], list[Process]], number: int) -> Process | None:
    case.submit()
    case.await_moment()
    try:
        victim = _hit(case, find, number) if case.moment != "fetching" or case.fetching_agents() else None
        if victim and case.moment == "fetching" and number == signal.SIGKILL:
            # On a busy machine, the fetch could otherwise end and the commands start before the victim has died.
            within(10, lambda: not victim.signal(0), pause=0.05)
        return victim
    finally:
        case.resume_fetch()


def _hit(case: Case, find: Callable[[], list[Process]], number: int) -> Process | None:
    victims = sorted(case.await_while_live(find))
    return next((victim for victim in case.dice.sample(victims, len(victims)) if victim.signal(number)), None)


_ANY = Shape()
_ELASTIC = Shape(kinds=(ELASTIC,))
_SWEEP = Shape(kinds=(SWEEP,), retry_chance=0.6)
_SEARCH, _MAP = _SWEEP._replace(kinds=(SEARCH,)), _SWEEP._replace(kinds=(MAP,))
_CHAIN = Shape(kinds=(GANG,), needs_our_master=True, has_follower=True)
_FETCH = Shape(kinds=(GANG, GANG, ELASTIC, SWEEP), moment="fetching")
# Hadoop's service master has no timer that ends it when it freezes.
_OURS = Shape(needs_our_master=True, retry_chance=0.6)

JOB_FAULTS: dict[str, tuple[Callable[[Case], None], Shape]] = {
    "Stop": (stop, _ANY),
    "Stop several ranks": (stop, Shape(fewest_tasks=2)),
    "Kill a task": (kill_command, _ANY),
    "Kill one of several ranks": (kill_command, Shape(fewest_tasks=2, retry_chance=0.8)),
    "Kill an agent": (kill_agent, Shape(fewest_tasks=2)),
    "Kill the chief's agent": (partial(kill_agent, chiefs=True), _ANY),
    "Freeze an agent": (freeze_agent, _ANY),
    "Kill the master": (kill_master, Shape(retry_chance=0.6)),
    "Freeze the master": (freeze_master, _OURS),
    "Kill the client": (kill_client, Shape(kinds=(GANG, GANG, SWEEP))),
    "Resize": (resize, _ELASTIC),
    "Resize, and kill an agent": (partial(resize, kills_an_agent=True), _ELASTIC),
    "Sweep: kill a trial": (kill_command, _SWEEP),
    "Sweep: kill a worker": (kill_agent, _SWEEP),
    "Sweep: freeze a worker": (freeze_agent, _SWEEP),
    "Sweep: kill the master": (kill_master, _SWEEP),
    "Sweep: freeze the master": (freeze_master, _SWEEP),
    "Sweep: resize": (resize, _SWEEP),
    "Search: kill a worker": (kill_agent, _SEARCH),
    "Search: kill a trial": (kill_command, _SEARCH),
    "Search: kill the master": (kill_master, _SEARCH),
    "Map: kill a command": (kill_command, _MAP),
    "Map: kill a worker": (kill_agent, _MAP),
    "Map: kill the master": (kill_master, _MAP),
    "Chain: kill a task": (kill_command, _CHAIN),
    "Chain: kill the master": (kill_master, _CHAIN),
    "Chain: kill the waiting master": (kill_waiting_master, _CHAIN),
    "Environment: kill the client": (kill_client, Shape(kinds=(GANG,), needs_our_master=True, has_package=True)),
    "Fetch: kill an agent": (kill_agent, _FETCH),
    "Fetch: freeze an agent": (freeze_agent, _FETCH),
    "Fetch: kill the master": (kill_master, _FETCH),
    "Fetch: change the source": (change_source, _FETCH),
}

"""Keeps a scheduler running while the user has schedules, and warns when none runs."""

import logging
import re
import time

from ... import settings
from ...errors import SubmarineError
from ...operations.error_translation import translate_errors
from ...runtimes import Runtime, SchedulerHost
from ...store import new_run_id
from ...version import __version__
from ..stored import Generation, generations
from .host import SCHEDULER_JOB, Host, HostState, LocalHost
from .yarn_host import YarnHost

log = logging.getLogger(__name__)
_HOSTS: dict[SchedulerHost, type[Host]] = {SchedulerHost.APPLICATION: YarnHost, SchedulerHost.PROCESS: LocalHost}
_STARTING_SECONDS = 120
_LATELY_SECONDS = 300
_BY_HAND = "run `submarine cron tick` every minute from a crontab, or keep `submarine cron serve` running"


def host_of(runtime: Runtime) -> Host | None:
    return _HOSTS[runtime.scheduler_host](runtime) if runtime.scheduler_host else None


def will_run_elsewhere(runtime: Runtime) -> bool:
    return runtime.scheduler_host == SchedulerHost.APPLICATION and _is_wanted(runtime)


def ensure(runtime: Runtime, queue: str | None) -> None:
    """Starts a scheduler if none runs, and waits for its tick or warns. Call it after the schedule is stored."""
    host = host_of(runtime)
    if not host or not _is_wanted(runtime):
        if not _ticked_lately(generations.read_heartbeat(runtime.store)):
            log.warning("No scheduler was started, so %s.", _BY_HAND)
        return
    try:
        with translate_errors():
            _await_first_tick(host, _find_or_start(host, queue or runtime.settings.get(settings.DEFAULT_QUEUE) or None))
    except SubmarineError as fault:
        log.warning("No scheduler runs for you. %s The schedule is stored: to have it fire, %s.", fault, _BY_HAND)


def restart_after_upgrade(runtime: Runtime) -> None:
    """Starts the local scheduler again if it ended because an upgrade replaced its files."""
    if runtime.scheduler_host == SchedulerHost.PROCESS and _is_wanted(runtime):
        host = LocalHost(runtime)
        latest = host.generations.latest()
        has_ended = latest and _is_older(latest) and host.state(latest) == HostState.ENDED
        if latest and has_ended and not host.generations.is_leaving(latest.number):
            ensure(runtime, latest.queue)


def start_next(host: Host, latest: Generation | None, queue: str | None) -> Generation | None:
    """Starts the next scheduler, or returns None if another client was first."""
    application_id = str(host.runtime.reserve(SCHEDULER_JOB, new_run_id(), True, None))
    generation = Generation(host.generations.number_after(latest), time.time(), application_id, __version__, queue)
    if not host.generations.claim(generation):
        return None
    try:
        host.start(generation)
    except BaseException:
        host.generations.set_leaving(generation.number, True)
        host.clear(generation)
        raise
    return generation


def clear_ended(host: Host) -> None:
    """Removes the files of schedulers that have ended, since one that was killed leaves its keytab in the store."""
    numbers = host.generations.numbers()
    for generation in filter(None, map(host.generations.read, numbers)):
        if host.state(generation) != HostState.LIVE and not _is_starting(host, generation):
            host.clear(generation)
            if generation.number != numbers[-1]:
                host.generations.forget(generation.number)


def warn_if_silent(runtime: Runtime, last: generations.Heartbeat | None, name: str) -> None:
    host = host_of(runtime)
    generation = host.generations.latest() if host else None
    is_live = bool(host and generation and host.state(generation) == HostState.LIVE)
    if last and _ticked_lately(last) and (is_live or last.generation is None):
        return
    since = f"since {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(last.time))}" if last else "yet"
    if host and generation and is_live:
        advice = f"The scheduler is waiting for room, or is stuck. {host.where_to_look(generation)}"
    else:
        advice = f"`submarine cron resume {name}` starts a scheduler; or {_BY_HAND}."
    log.warning("Nothing has ticked %s, so no run starts. %s", since, advice)


def _find_or_start(host: Host, queue: str | None) -> Generation:
    while True:
        latest = host.generations.latest()
        # A scheduler says that it is leaving and then looks for schedules, so it sees ours or we see that.
        if latest and host.state(latest) == HostState.LIVE and not host.generations.is_leaving(latest.number):
            if not _is_older(latest) or host.why_cannot_start():
                return latest
        elif latest and _is_starting(host, latest):
            time.sleep(0.5)
            continue
        if why_not := host.why_cannot_start():
            raise SubmarineError(why_not)
        if started := start_next(host, latest, queue):
            log.info("Starting your scheduler on %s as %s.", host.runtime.location, started.application_id)
            clear_ended(host)
            return started


def _is_starting(host: Host, generation: Generation) -> bool:
    if time.time() - generation.created >= _STARTING_SECONDS:
        return False
    return host.state(generation) == HostState.UNSEEN and not host.generations.is_leaving(generation.number)


def _await_first_tick(host: Host, generation: Generation) -> None:
    pause = 0.1
    while not (last := generations.read_heartbeat(host.runtime.store)) or (
        last.generation != generation.number and last.time < generation.created
    ):
        if host.state(generation) != HostState.LIVE:
            if host.generations.is_leaving(generation.number):  # It has done all there was to do.
                return
            said = host.stderr_tail(generation)
            clear_ended(host)
            raise SubmarineError(f"It ended as it started. {said} {host.where_to_look(generation)}")
        if time.time() - generation.created > _STARTING_SECONDS:
            if not _ticked_lately(last):
                log.warning("Your scheduler has not ticked yet: its queue may be full. It keeps trying.")
            return
        time.sleep(pause := min(pause * 1.5, 1))


def _is_wanted(runtime: Runtime) -> bool:
    return runtime.settings.get(settings.CRON_SCHEDULER) == "auto"


def _ticked_lately(last: generations.Heartbeat | None) -> bool:
    return bool(last and time.time() - last.time < _LATELY_SECONDS)


def _is_older(generation: Generation) -> bool:
    """Whether it runs an older release than this client."""
    theirs, ours = (re.findall(r"\d+", release)[:3] for release in (generation.release, __version__))
    return list(map(int, theirs)) < list(map(int, ours))

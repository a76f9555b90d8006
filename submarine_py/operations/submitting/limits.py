"""Works out how long a job may wait, stall or leave its GPUs idle, from its own limits and the site's."""

from ... import settings
from ...common.protocol.activity import WasteLimits
from ...errors import InvalidInput
from ...job import Job
from ...runtimes import Runtime

_QUEUE_SECONDS = 86400


def limits_of(runtime: Runtime, job: Job) -> WasteLimits:
    get = runtime.settings.get
    stall = _timeout(runtime, job.stall_timeout, settings.STALL_TIMEOUT, settings.MAX_STALL_TIMEOUT, "--stall-timeout")
    idle = _timeout(
        runtime, job.idle_gpu_timeout, settings.IDLE_GPU_TIMEOUT, settings.MAX_IDLE_GPU_TIMEOUT, "--idle-gpu-timeout"
    )
    # A server, such as a notebook, is silent whenever its user is.
    is_server = bool(job.roles[0].link)
    is_start_limited = job.start_timeout or runtime.settings.is_set(settings.START_TIMEOUT)
    unopened = filter(None, (get(settings.UNOPENED_TIMEOUT), get(settings.MAX_IDLE)))
    return WasteLimits(
        stall_notice=None if is_server else _notice(runtime, stall),
        stall_timeout=None if is_server else stall,
        idle_gpu_notice=_notice(runtime, idle) if any(role.resources.gpus for role in job.roles) else None,
        idle_gpu_timeout=idle,
        partial_hold=get(settings.PARTIAL_HOLD),
        queue_timeout=get(settings.START_TIMEOUT, job.start_timeout) if is_start_limited else _QUEUE_SECONDS,
        unopened_timeout=None if job.saves_outputs else min(unopened, default=None),
    )


def _timeout(
    runtime: Runtime, chosen: float | None, default: settings.Key[float], ceiling: settings.Key[float], flag: str
) -> float | None:
    # The site's ceilings are for its cluster.
    longest = 0 if runtime.shares_this_machine else runtime.settings.get(ceiling)
    if longest and chosen is not None and not 0 < chosen <= longest:
        raise InvalidInput(
            f"This site allows a {flag} of at most {longest:g} s, in {ceiling.name}. Give a shorter one."
        )
    return min(filter(None, (runtime.settings.get(default, chosen), longest)), default=None)


def _notice(runtime: Runtime, timeout: float | None) -> float:
    """The notice comes well before the end."""
    usual = runtime.settings.get(settings.WASTE_NOTICE)
    return min(usual, timeout / 2) if timeout else usual

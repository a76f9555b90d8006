"""The checks that a job must pass on any cluster. Each takes time in proportion to the job's size."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from ..common.protocol import EndRule
from ..common.protocol.snapshots import OUR_FOLDERS
from ..errors import InvalidInput
from . import docker, placeholders
from .description import JobDescription
from .frameworks import FRAMEWORKS
from .localization import RESERVED_PREFIX, TAKEN_BY_YARN, is_url
from .role import Role
from .secrets import mask_text
from .values import check_name

MAX_ROLES = 100
MAX_TASKS = 10_000
# Linux limits one NAME=VALUE string to this size (MAX_ARG_STRLEN), and by default all of them to 2 MiB.
MAX_VARIABLE_BYTES = 128 * 1024 - 1
MAX_ENVIRONMENT_BYTES = 1024 * 1024
MAX_VARIABLES = 10_000
MAX_SAVED_PATHS = 100
MAX_KEY_CHARACTERS = 500
_VARIABLE_NAME = re.compile(r"[^=\s]+")
_MODEL = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII)


def check_job(job: JobDescription) -> None:
    check_name(job.name, "job")
    check_framework(job.framework)
    if job.is_pool or job.executor_idle_timeout is not None:
        _check_pool(job)
    FRAMEWORKS[job.framework].check(job)
    _check_size(job)
    _check_roles(job)
    for role in job.roles:
        _check_environment(job.env_of(role))
        targets = job.targets_of(role)
        _check_targets(targets)
        _check_docker(job, role, targets)
        _check_overwrites(job, role, targets)
    if not any(map(job.image_of, job.roles)) and (job.docker_network or job.docker_client_config):
        raise InvalidInput("A Docker network or login needs an image. Add --docker_image, or leave it out.")
    if job.data and not any(map(job.data_of, job.roles)):
        raise InvalidInput("Only TensorBoard would run, which takes no data. Leave the data out.")
    if any(each.sharded for each in job.data) and not any(map(FRAMEWORKS[job.framework].takes_shard, job.roles)):
        raise InvalidInput("The job has no workers to deal shards to. Use --data.")
    _check_quicklinks(job)
    _check_options(job)
    _check_requirements(job)
    _check_pipeline(job)
    if job.min_workers is not None:
        _check_elastic(job, job.min_workers)


def check_framework(name: str) -> None:
    if name not in FRAMEWORKS:
        raise InvalidInput(f"Unknown framework {name!r}. Use one of: {', '.join(FRAMEWORKS)}.")


def _check_size(job: JobDescription) -> None:
    if len(job.roles) > MAX_ROLES:
        raise InvalidInput(
            f"The job has {len(job.roles):,} roles; the most is {MAX_ROLES}. Make alike tasks the replicas of one role."
        )
    if job.task_count > MAX_TASKS:
        raise InvalidInput(f"The job has {job.task_count:,} tasks; the most is {MAX_TASKS:,}. Ask for fewer workers.")


def _check_roles(job: JobDescription) -> None:
    names = [role.name for role in job.roles]
    if not names or len(set(names)) < len(names):
        raise InvalidInput("A job needs at least one role, and each role a name of its own.")
    if job.name in names:
        raise InvalidInput(f"YARN refuses a job that is named like one of its roles. Try my-{job.name} as the name.")
    if "ps" in names and not FRAMEWORKS[job.framework].has_parameter_servers:
        titles = " or ".join(each.title.partition(" ")[2] for each in FRAMEWORKS.values() if each.has_parameter_servers)
        raise InvalidInput(f"Parameter servers are for {titles}; a {job.framework} job has none.")
    lone_sidecar = len(names) == 1 and job.roles[0].end_rule == EndRule.SIDECAR
    if job.roles[0].end_rule in (EndRule.SERVED, EndRule.SIDECAR) and not lone_sidecar:
        raise InvalidInput(f"The first role, {names[0]}, holds the chief, so it must be awaited or trailing.")


def _check_environment(env: Mapping[str, str]) -> None:
    if len(env) > MAX_VARIABLES:
        raise InvalidInput(
            f"The environment has {len(env):,} variables; the most is {MAX_VARIABLES:,}. "
            "Put them in a file and localize that."
        )
    total = 0
    for name, value in env.items():
        if not _VARIABLE_NAME.fullmatch(name):
            # What follows a space or an = may be a secret.
            shown = re.split(r"[=\s]", name, maxsplit=1)[0]
            raise InvalidInput(f"The variable {shown!r} cannot be set: write NAME=VALUE, with no space in the name.")
        size = len(f"{name}={value}".encode(errors="surrogateescape"))
        total += size
        if size > MAX_VARIABLE_BYTES or total > MAX_ENVIRONMENT_BYTES:
            raise InvalidInput(
                f"The environment is too large at {name}: Linux takes 128 KiB for one variable, and a job "
                "1 MiB for all. Put the value in a file and localize that."
            )


def _check_requirements(job: JobDescription) -> None:
    if job.python_env and (job.requirements or job.python or job.extras):
        raise InvalidInput(
            "--python-env is a ready environment, so it takes no --requirements, --python or --extra. Leave those "
            'out, or add --python-env "". To add a package to it, use --with.'
        )
    if job.python and not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,2})?", job.python):
        raise InvalidInput(f"--python takes a version such as 3.12, not {job.python!r}.")
    for package in (*job.packages, *job.implied_packages):
        if not package.isprintable() or package.strip()[:1] in ("", "-", "#"):
            raise InvalidInput("Each --with takes one package, such as numpy or 'torch>=2.5'.")
    for extra in job.extras:
        if not re.fullmatch(r"\w[\w.-]*", extra, re.ASCII):
            raise InvalidInput(f"{extra!r} is not the name of an extra. Give one name to each --extra.")
    for model in job.hf_models:
        if not _MODEL.fullmatch(model) or ".." in model:
            raise InvalidInput(f"{mask_text(model)!r} is not a model's id. Write it like openai-community/gpt2@main.")
    for model, count in Counter(model.partition("@")[0] for model in set(job.hf_models)).items():
        if count > 1:
            raise InvalidInput(f"The model {model} is given in {count} revisions. Keep one.")


def _check_pipeline(job: JobDescription) -> None:
    if job.name in job.after:
        raise InvalidInput(f"{job.name} cannot wait for itself. Give --after another job, or this one another name.")
    if job.key is not None and not (job.key.strip() and len(job.key) <= MAX_KEY_CHARACTERS):
        raise InvalidInput(f"--key must have from 1 to {MAX_KEY_CHARACTERS} characters, such as the day of the run.")
    if job.key and job.executor_idle_timeout:
        raise InvalidInput("An executor's calls come from one client, so it takes no key.")
    if job.notify_on and not job.notify:
        raise InvalidInput("--notify-on needs --notify URL.")
    if job.notify is not None and not _is_web_url(job.notify):
        raise InvalidInput("--notify takes an http:// or https:// URL, in ASCII and with no spaces.")


def _is_web_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return bool(url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch("[!-~]+", text))
    except ValueError:
        return False


def _check_targets(targets: Sequence[str]) -> None:
    # In this order, whatever is inside a target comes straight after it.
    for outer, inner in pairwise(sorted(targets, key=lambda target: target.split("/"))):
        if outer == inner:
            raise InvalidInput(f"Two items are localized to {outer!r}. Give one of them another target.")
        if inner.startswith(outer + "/"):
            raise InvalidInput(f"The target {inner!r} is inside the target {outer!r}. Move one of them.")


def _check_docker(job: JobDescription, role: Role, targets: Sequence[str]) -> None:
    docker.check_runtime_variables({**job.env_of(role), docker.NETWORK: job.network_of(role) or ""})
    mounted = [target for target in (*targets, job.scratch_of(role)) if target and target.startswith("/")]
    mounted += [mount.target for mount in job.mounts_of(role)]
    for target, count in Counter(mounted).items():
        docker.check_mount_path(target)
        if count > 1:
            raise InvalidInput(f"Two things are mounted at {target}. Give one of them another target.")
    if image := job.image_of(role):
        docker.check_image(image)
    elif mounted:
        raise InvalidInput(
            f"The absolute path {mounted[0]} needs Docker, and {role.name} has no image. "
            f"Add an image, or use a relative path such as .{mounted[0]} (with --localization, for a file)."
        )


def _check_overwrites(job: JobDescription, role: Role, targets: Sequence[str]) -> None:
    """Refuses a job whose code folder or --save paths would overwrite the user's files or the job's inputs."""
    if len(job.save) > MAX_SAVED_PATHS:
        raise InvalidInput(f"A job may have {MAX_SAVED_PATHS} --save paths. Name a folder that holds the others.")
    working = posixpath.normpath(job.working_dir or ".")
    mounts = [mount.target.rstrip("/") for mount in job.mounts_of(role)]
    is_outside = working.split("/")[0] == ".." or (working.startswith("/") and not job.image_of(role))
    is_users_folder = role.gets_code and (is_outside or any(_is_in(working, mount) for mount in mounts))
    if is_users_folder and (job.save or (job.code and job.code.is_folder)):
        what, fix = ("--save", "it") if job.save else ("The code folder", 'the code, with --code ""')
        raise InvalidInput(
            f"{what} would replace files in {working}, which is outside the task's own folder. "
            f"Choose a relative --working-dir, or leave out {fix}."
        )
    for path in job.saved_paths if role.gets_code else ():
        first, full = path.split("/")[0], posixpath.normpath(posixpath.join(working, path))
        if first in ("", ".", "..") or first.startswith("~"):
            raise InvalidInput(f"--save {path} must be inside the working directory, such as --save checkpoints.")
        if first in OUR_FOLDERS or (working == "." and (first in TAKEN_BY_YARN or first.startswith(RESERVED_PREFIX))):
            raise InvalidInput(f"--save {path} has a name that is taken, {first}. Have the command use another.")
        for other in (*targets, *mounts):
            if _is_in(full, other) or _is_in(other, full):
                raise InvalidInput(f"--save {path} overlaps {other}, which is an input of the job. Move one of them.")


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _check_quicklinks(job: JobDescription) -> None:
    if not job.quicklinks:
        return
    tasks = dict.fromkeys(f"{role.name}-{index}" for role in job.roles for index in range(role.replicas))
    for link in job.quicklinks:
        if link.task not in tasks:
            raise InvalidInput(
                f"The quicklink {link.label} names {link.task}. The tasks are {', '.join(list(tasks)[:20])}."
            )


def _check_elastic(job: JobDescription, min_workers: int) -> None:
    fixed = [role.name for role in job.roles if role.end_rule in (EndRule.TRAILING, EndRule.SERVED)]
    if not FRAMEWORKS[job.framework].can_change_size:
        title = FRAMEWORKS[job.framework].title
        raise InvalidInput(f"--min-workers is not for {title} job, whose launcher fixes its size. Leave it out.")
    if fixed:
        raise InvalidInput(
            f"--min-workers needs a job whose tasks are all workers that are waited for, and {fixed[-1]} is not. "
            "Leave it out."
        )
    if not 1 <= min_workers <= job.workers:
        raise InvalidInput(f"--min-workers must be from 1 to the job's {job.workers} workers, not {min_workers}.")


def _check_pool(job: JobDescription) -> None:
    kind, idle_timeout = "A sweep" if job.sweep else "A map" if job.map else "An executor", job.executor_idle_timeout
    if job.map and (job.sweep or idle_timeout is not None):
        raise InvalidInput("A map's work is its files, so it cannot be a sweep or an executor too.")
    if job.sweep and job.runs_functions:
        raise InvalidInput("A sweep runs a command. To call a function many times, use an executor.")
    if idle_timeout is not None and not 0 < idle_timeout < math.inf:
        raise InvalidInput("An executor's idle_timeout must be above 0, and finite.")
    if not FRAMEWORKS[job.framework].can_change_size:
        raise InvalidInput(f"{kind} cannot be {FRAMEWORKS[job.framework].title} job: each of its workers runs alone.")
    rules = [role.end_rule for role in job.roles]
    if rules[:1] != [EndRule.AWAITED] or any(rule != EndRule.SIDECAR for rule in rules[1:]):
        raise InvalidInput(f"{kind} has one role of workers, which comes first. Any others must be sidecars.")
    if job.min_workers is not None:
        raise InvalidInput(f"{kind} starts with its first worker, so it takes no --min-workers.")
    if any(each.sharded for each in job.data):
        raise InvalidInput(f"{kind} gives its work to any worker, so it takes no shards. Use --data.")
    if job.sweep and job.logdir:
        raise InvalidInput("The trials would share a --logdir. Have each write its events to $SUBMARINE_OUTPUT_DIR.")
    if job.sweep:
        placeholders.check_parameters(job.roles[0].command, job.sweep.names)
    if job.map and job.logdir:
        raise InvalidInput("A map's files would share a --logdir. Leave it out.")
    if job.map and not job.pickled_call:
        placeholders.check_files(job.roles[0].command, job.map.batch_size)


def _check_options(job: JobDescription) -> None:
    words = "".join(f"|{word}" for word in FRAMEWORKS[job.framework].process_words)
    if job.processes_per_task is not None and not re.fullmatch(f"[1-9][0-9]{{0,5}}{words}", job.processes_per_task):
        raise InvalidInput(f"--nproc-per-node must be a number above 0{words.replace('|', ' or ')}.")
    if job.shell not in ("bash", "sh"):
        raise InvalidInput(f"The shell must be bash or sh, not {job.shell!r}.")
    if job.retries < 0 or (job.priority or 0) < 0 or not (job.run_timeout is None or job.run_timeout > 0):
        raise InvalidInput("Retries and the priority must be 0 or more, and the running timeout above 0.")
    if not (job.start_timeout is None or 0 < job.start_timeout < math.inf):
        raise InvalidInput("start_timeout must be a number above 0, and finite.")
    for name, seconds in (("stall_timeout", job.stall_timeout), ("idle_gpu_timeout", job.idle_gpu_timeout)):
        if not (seconds is None or seconds == 0 or 1 <= seconds < math.inf):
            raise InvalidInput(f"{name} must be finite and at least 1 second, or 0 for none.")
    if not 0 <= (job.finish_grace or 0) < math.inf:
        raise InvalidInput("finish_grace must be a number, 0 or more, and finite.")
    if job.node_label is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", job.node_label, re.ASCII):
        raise InvalidInput(f"{job.node_label!r} is not a node label: it may have letters, digits, _ and -.")
    if job.logdir and not is_url(job.logdir) and posixpath.basename(posixpath.normpath(job.logdir)) in ("", ".", ".."):
        raise InvalidInput(f"--logdir must be a folder of its own, such as logs, not {job.logdir!r}.")

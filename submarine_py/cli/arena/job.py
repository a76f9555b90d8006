"""Translates Arena's flags into a `Job`."""

import logging
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ... import FRAMEWORKS, PLAIN_FRAMEWORK, CodeSync, InvalidInput, Job, Localization, Mount, Resources, Role
from ..shared.job_options import data_of, environment_of, folder_of, pipeline_of, unseen_variables
from ..shared.options import parse_each

log = logging.getLogger(__name__)
Flags = Mapping[str, Any]
# This is Arena's working directory, and its users' commands often name it.
_ARENA_HOME = "/root"
# `Job` takes these flags as they are, under the same names.
_SETTINGS = ("name", "queue", "shell", "image", "priority", "tf_chief_name", "finish_grace", "share")
_FILE_SETTINGS = ("input_path", "checkpoint_path", "resume", "distribute_keytab", "docker_client_config")


def to_job(framework: str, flags: Flags, defaults: Resources, run_parameters: Sequence[str], **pool: Any) -> Job:
    """`pool` is the job's `sweep` or its `map`, if it has one."""
    unseen = unseen_variables(flags)
    env = unseen | _pairs([text for text in flags["env"] if "=" in text], "--env")
    roles = _roles(PLAIN_FRAMEWORK if pool else framework, flags, defaults)
    in_docker = all(role.image or flags["image"] for role in roles)
    working_dir = flags["working_dir"]
    if working_dir == _ARENA_HOME and not in_docker:
        log.info("With no image, the task's own working directory takes the place of /root.")
        working_dir = None
    # This removes the login from `env`, so it must come before `env` is used.
    code = folder_of(flags) or _code(
        flags, env, working_dir or (_ARENA_HOME if in_docker and "/root/code" in roles[0].command else "")
    )
    files = [
        *parse_each(_config_file, flags["config_file"], "--config-file"),
        *parse_each(Localization.parse, flags["localization"], "--localization"),
    ]
    mounts = parse_each(Mount.parse, flags["data_dir"], "--data-dir")
    # With no container, a node's folder is already where it is.
    mounts = [mount for mount in mounts if in_docker or mount.source != mount.target or not mount.writable]
    roles = [replace(role, files=files, mounts=mounts) for role in roles]
    if flags["tensorboard"]:
        roles.append(Role.tensorboard(image=flags["tensorboard_image"] or (None if flags["image"] else roles[0].image)))
    elif flags["tensorboard_image"]:
        raise InvalidInput("--tensorboard-image needs --tensorboard.")
    if flags["host_network"] and flags["docker_network"] not in (None, "host"):
        raise InvalidInput("--hostNetwork and --docker-network contradict each other. Keep one.")
    return Job(
        framework=framework,
        roles=roles,
        env={"workers": str(flags["workers"]), "gpus": str(flags["gpus"]), **env},
        data=data_of(flags),
        code=code,
        save=flags["save"],
        working_dir=working_dir,
        logdir=flags["logdir"] or ("/training_logs" if flags["tensorboard"] and in_docker and not pool else None),
        docker_network="host" if flags["host_network"] and in_docker else flags["docker_network"],
        processes_per_task=flags.get("nproc_per_node"),
        retries=flags["retry"] or 0,
        min_workers=flags["min_workers"],
        node_label=_node_label(flags["selector"]),
        labels=_pairs([*flags["label"], *flags["annotation"]], "--label or --annotation"),
        start_timeout=flags["starting_timeout"] or None,
        run_timeout=flags["running_timeout"] or None,
        stall_timeout=flags["stall_timeout"],
        idle_gpu_timeout=flags["idle_gpu_timeout"],
        run_parameters=run_parameters,
        secret_env=list(unseen),
        **pool,
        **environment_of(flags),
        **pipeline_of(flags),
        **{name: flags[name] for name in (*_SETTINGS, *_FILE_SETTINGS)},
    )


def _roles(framework: str, flags: Flags, defaults: Resources) -> list[Role]:
    command = _without_outer_quotes(" ".join(flags["command"]))
    if not command.strip():
        raise InvalidInput('The job needs a command. Put it last, in quotes: "python train.py".')
    devices = _pairs(flags["device"], "--device")
    if not all(re.fullmatch(r"[0-9]{1,19}", count) for count in devices.values()):
        raise InvalidInput("--device takes NAME=COUNT, such as yarn.io/fpga=1.")

    def role(name: str, like: str, gpus: int, **details: Any) -> Role:
        other = {Resources.GPU: gpus} | ({} if name == "ps" else {kind: int(count) for kind, count in devices.items()})
        resources = Resources(
            memory_mb=flags.get(f"{like}_memory") or flags["memory"] or defaults.memory_mb,
            vcores=flags.get(f"{like}_cpu") or flags["cpu"] or defaults.vcores,
            other={kind: count for kind, count in other.items() if count},
        )
        image = flags.get("ps_image" if name == "ps" else "worker_image")
        return Role(name=name, command=command, resources=resources, image=image, **details)

    workers, gpus = flags["workers"], flags["gpus"]
    counts = {name: int(flags.get(name, 0)) for name in ("chief", "ps", "evaluator")}
    lone = workers == 1 and not any(counts.values())
    _refuse_flags_of_absent_roles(flags, lone)
    like = "chief" if lone and (flags.get("chief_cpu") or flags.get("chief_memory")) else "worker"
    others = [
        role(name, name, (flags["ps_gpus"] or 0) if name == "ps" else gpus, replicas=count)
        for name, count in counts.items()
        if count
    ]
    return FRAMEWORKS[framework].roles(
        role("worker", like, gpus, replicas=workers) if workers else None,
        *others,
        wait_all_workers=flags["success_policy"] == "AllWorkers" if flags.get("success_policy") else None,
    )


def _without_outer_quotes(command: str) -> str:
    """Removes the second pair of quotes that Arena's guides put around a command, which makes it one word."""
    text = command.strip()
    try:
        (word,) = shlex.split(text)
    except ValueError:
        return command
    if text[0] != text[-1] or text[0] not in "'\"":
        return command
    may_be_path = word.startswith(("/", ".", "$", "%")) or ("/" in word and os.path.isfile(word))
    if may_be_path and shlex.quote(word) != word:
        # Only the task can tell './my script.sh' from './run.sh fast'.
        return f"if [ -f {text} ]; then {text}; exit; fi; {word}"
    return word


def _refuse_flags_of_absent_roles(flags: Flags, lone: bool) -> None:
    for role in ("ps", "evaluator", *(() if lone else ("chief",))):
        for kind in ("cpu", "memory", "gpus", "image"):
            if flags.get(f"{role}_{kind}") and not flags[role]:
                raise InvalidInput(f"--{role}-{kind} is for a role that the job lacks. Add --{role}, or leave it out.")


def _pairs(texts: Sequence[str], flag: str) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise InvalidInput(f"Each {flag} needs an =. Write NAME=VALUE.")
    return dict(text.split("=", 1) for text in texts)


def _config_file(text: str) -> Localization:
    source, _, target = text.partition(":")
    path = Path(os.path.expanduser(source)).absolute()
    if not os.path.isfile(path):
        raise InvalidInput(f"{source} is not a file on this machine. For a folder, use --localization.")
    if target and (not target.startswith("/") or ":" in target or target.endswith("/")):
        raise InvalidInput(
            f"The destination {target!r} must be a file's absolute path, such as /etc/config/{path.name}."
        )
    return Localization(str(path), target or posixpath.normpath(path), writable=False)


def _code(flags: Flags, env: dict[str, str], working_dir: str) -> CodeSync | None:
    if not flags["sync_mode"] and not flags["sync_source"]:
        return None
    if not flags["sync_mode"]:
        raise InvalidInput("--sync-source needs --sync-mode git, rsync or hdfs.")
    branch, revision = env.pop("GIT_SYNC_BRANCH", None), env.pop("GIT_SYNC_REV", None)
    passwords = [env.pop(name, None) for name in ("GIT_SYNC_PASSWORD", "RSYNC_PASSWORD")]
    return CodeSync(
        mode=flags["sync_mode"],
        source=flags["sync_source"] or "",
        target=posixpath.join(working_dir, "code"),
        ref=revision if revision not in (None, "HEAD") else branch,
        username=env.pop("GIT_SYNC_USERNAME", None),
        password=passwords[0] or passwords[1],
    )


def _node_label(selectors: Sequence[str]) -> str | None:
    labels = {selector.removeprefix("partition=").removeprefix("label=") for selector in selectors}
    if len(labels) > 1 or any("=" in label for label in labels):
        raise InvalidInput(
            "YARN chooses nodes by one label: write --selector partition=LABEL. `submarine top node` shows each "
            "node's label as its ROLE."
        )
    return next(iter(labels), None)

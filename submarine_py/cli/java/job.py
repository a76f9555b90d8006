"""Translates the Java client's description of a job, from flags or a job file, into the job model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ... import (
    DEFAULT_FRAMEWORK,
    FRAMEWORKS,
    CodeSync,
    EndRule,
    InvalidInput,
    Job,
    Localization,
    Mount,
    Quicklink,
    Resources,
    Role,
)
from ..shared.job_options import data_of, environment_of, folder_of, pipeline_of, unseen_variables
from ..shared.options import parse_each

# The keys are named as `job run`'s flags are, and some come only from the job file. What was not given is absent.
Fields = Mapping[str, Any]
# `Job` has these under the same names. An empty text counts as not given.
_PATHS = ("input_path", "checkpoint_path", "saved_model_path", "docker_client_config")
_PLACEMENT = ("queue", "node_label", "docker_network")
_LAUNCH = ("working_dir", "shell", "logdir", "tf_chief_name", "processes_per_task")


def to_job(fields: Fields, run_parameters: Sequence[str]) -> Job:
    if not fields.get("name"):
        raise InvalidInput("The job needs a name. Add --name NAME.")
    framework = fields.get("framework", DEFAULT_FRAMEWORK).strip().lower()
    texts: Fields = {name: fields[name] for name in (*_PATHS, *_PLACEMENT, *_LAUNCH) if fields.get(name)}
    # As in Java, a name with no value is empty if this machine has none for it either.
    assignments = [text if "=" in text or text in os.environ else f"{text}=" for text in fields.get("env", ())]
    unseen = unseen_variables({**fields, "env": assignments})
    return Job(
        name=fields["name"],
        framework=framework,
        roles=_roles(framework, fields),
        env={**fields.get("envs", {}), **unseen, **_environment([text for text in assignments if "=" in text])},
        secret_env=list(unseen),
        files=parse_each(Localization.parse, fields.get("localization", ()), "--localization"),
        data=data_of(fields),
        mounts=parse_each(Mount.parse, fields.get("mount", ()), "--mount"),
        quicklinks=parse_each(Quicklink.parse, fields.get("quicklink", ()), "--quicklink"),
        image=fields.get("docker_image") or None,
        save=fields.get("save", ()),
        resume=fields.get("resume", False),
        distribute_keytab=fields.get("distribute_keytab", False),
        share=fields.get("share", False),
        retries=fields.get("retry", 0),
        min_workers=fields.get("min_workers"),
        run_timeout=fields.get("running_timeout") or None,
        stall_timeout=fields.get("stall_timeout"),
        idle_gpu_timeout=fields.get("idle_gpu_timeout"),
        start_timeout=fields.get("start_timeout"),
        finish_grace=fields.get("finish_grace"),
        code=folder_of(fields) or _synced_code(fields),
        labels=fields.get("labels", {}),
        priority=fields.get("priority"),
        run_parameters=run_parameters,
        prefers_services_api=True,
        **texts,
        **environment_of(fields),
        **pipeline_of(fields),
    )


def _synced_code(fields: Fields) -> CodeSync | None:
    if not fields.keys() & {"sync_mode", "sync_source"}:
        return None
    return CodeSync(
        mode=fields.get("sync_mode", "").lower(), source=fields.get("sync_source", ""), ref=fields.get("sync_ref")
    )


def _roles(framework_name: str, fields: Fields) -> list[Role]:
    num_workers, num_ps = fields.get("num_workers", 1), fields.get("num_ps", 0)
    if num_ps and num_workers < 2:
        raise InvalidInput(
            "Parameter servers need a chief and at least one more worker. "
            "Make --num_workers 2 or more (it counts the chief), or leave --num_ps out."
        )
    if not num_workers and not fields.get("tensorboard"):
        raise InvalidInput("With no workers there is nothing to run. Give some, or add --tensorboard.")
    roles = []
    if num_workers:
        # `Job` refuses a framework that is not known.
        framework = FRAMEWORKS.get(framework_name, FRAMEWORKS[DEFAULT_FRAMEWORK])
        chief, *workers = framework.java_roles(replace(_role("worker", fields), replicas=num_workers))
        if num_ps and not fields.get("wait_all_workers"):
            # Under a parameter-server strategy, workers serve the chief and never exit.
            workers = [replace(role, end_rule=EndRule.TRAILING) for role in workers]
        roles += [chief, *workers]
    if num_ps:
        roles.append(replace(_role("ps", fields), replicas=num_ps, end_rule=EndRule.SERVED))
    if count := fields.get("num_evaluators"):
        roles.append(replace(_role("evaluator", fields), replicas=count, end_rule=EndRule.TRAILING))
    if fields.get("tensorboard"):
        text = fields.get("tensorboard_resources")
        resources = parse_each(Resources.parse, [text], "--tensorboard_resources")[0] if text else None
        roles.append(Role.tensorboard(resources=resources, image=fields.get("tensorboard_docker_image") or None))
    return roles


def _role(name: str, fields: Fields) -> Role:
    resources, command = fields.get(f"{name}_resources"), fields.get(f"{name}_launch_cmd")
    if name == "evaluator" and not (resources and command):
        raise InvalidInput("roles.evaluator needs resources and a launch_cmd.")
    if resources is None:
        raise InvalidInput(f"The {name} role needs resources. Add --{name}_resources memory=4G,vcores=2.")
    if not command or command.isspace():
        raise InvalidInput(f"The {name} role needs a command. Add --{name}_launch_cmd 'python train.py'.")
    (parsed,) = parse_each(Resources.parse, [resources], f"--{name}_resources")
    # A flag overrides the file, a role's own variables included.
    overridden = _environment(fields.get("env", ()))
    return Role(
        name=name,
        command=command,
        resources=parsed,
        image=fields.get(f"{name}_docker_image") or None,
        env={key: value for key, value in fields.get(f"{name}_envs", {}).items() if key not in overridden},
        files=parse_each(Localization.parse, fields.get(f"{name}_localizations", ()), f"roles.{name}.localizations"),
        mounts=parse_each(Mount.parse, fields.get(f"{name}_mounts", ()), f"roles.{name}.mounts"),
    )


def _environment(assignments: Sequence[str]) -> dict[str, str]:
    """Parses NAME=VALUE texts. As in Java, a repeated name's values are joined, so scripts can build a PYTHONPATH."""
    env: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        old, joint = env.get(name, ""), "," if name.endswith("_MOUNTS") else ":"
        env[name] = old + (joint if old and value and not old.endswith(joint) else "") + value
    return env

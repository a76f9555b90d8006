"""Containers that run in Docker."""

import sys
from pathlib import Path

from .accounts import Account
from .docker_run import Refusal, run_arguments
from .process_containers import publish
from .site import Site

DOCKER_RUN_FAILED = 7


def launch(site: Site, account: Account, command: dict[str, str], pid_file: Path) -> int:
    name = command["name"]
    if site.docker_call(*run_arguments(site, command)):
        return DOCKER_RUN_FAILED
    # The process id is 0 if the container has ended already.
    if pid := int(site.docker_output("inspect", "--format={{.State.Pid}}", name)):
        publish(pid_file, pid)
    if command.get("use-entry-point") == "true":
        _copy_output(site, account, name, Path(command["log-dir"]))
    # As long as the job takes; the NodeManager ends it by signal.
    code = int(site.docker_output("wait", name, timeout=None))
    if code:
        print(f"Docker container exit code was not zero: {code}", file=sys.stderr, flush=True)
        site.docker_call("logs", "--tail=250", name, stdout=sys.stderr)
    return code


def manage(site: Site, command: dict[str, str]) -> int:
    match command["docker-command"]:
        case "inspect":
            return site.docker_call("inspect", f"--format={command['format']}", command["name"])
        case "kill":
            return site.docker_call("kill", f"--signal={command.get('signal', 'KILL')}", command["name"])
        case "pull":
            return site.docker_call("pull", command["image"])
    raise Refusal("Unknown docker command", f"The stand-in cannot run docker {command['docker-command']}")


def _copy_output(site: Site, account: Account, name: str, log_dir: Path) -> None:
    """With no launch script to redirect them, the container's streams are saved from outside."""
    paths = log_dir / "stdout.txt", log_dir / "stderr.txt"
    with paths[0].open("ab") as stdout, paths[1].open("ab") as stderr:
        for path in paths:
            account.own(path)
        site.docker_call("logs", "--follow", name, stdout=stdout, stderr=stderr, timeout=None)

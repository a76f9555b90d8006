"""The native binary's command line."""

import os
import shutil
import sys
from pathlib import Path

from . import docker_containers, process_containers
from .accounts import Account
from .docker_run import Refusal, read_command_file
from .site import Site

INVALID_COMMAND = 3
INVALID_CONTAINER_PID = 9
DOCKER_COMMAND_REFUSED = 29


def main(site_file: str, arguments: list[str]) -> int:
    site = Site.load(site_file)
    try:
        return _dispatch(site, arguments)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return DOCKER_COMMAND_REFUSED


def _dispatch(site: Site, arguments: list[str]) -> int:
    match arguments:
        case ["--checksetup" | "--module-gpu", *_]:
            return 0
        case ["--run-docker", command_file]:
            return docker_containers.manage(site, read_command_file(command_file))
        case ["--inspect-docker-container", template, name]:
            return site.docker_call("inspect", template, name)
        case ["--remove-docker-container", *_, name]:
            return site.docker_call("rm", "--force", name)
        case [user, submitter, "0", app, container, tokens, local_dirs, log_dirs, *java]:
            account = Account(user, submitter)
            app_folder = account.prepare_folders(app, container, local_dirs, log_dirs)
            return process_containers.localize(account, app_folder, Path(tokens), java)
        case [user, submitter, "1" | "4" as kind, app, container, work_dir, script, tokens, *rest]:
            pid_file, local_dirs, log_dirs, last = rest[-4:]  # After --http, which 3.2.1 leaves out.
            account = Account(user, submitter)
            account.prepare_folders(app, container, local_dirs, log_dirs)
            account.prepare_work_dir(Path(work_dir), Path(script), Path(tokens))
            # Else the NodeManager spends over a second, under a lock, failing to remove this group.
            shutil.rmtree(Path(site.pretend_cgroups, container), ignore_errors=True)
            if kind == "1":
                code = process_containers.launch(account, Path(work_dir), Path(pid_file))
            else:
                code = docker_containers.launch(site, account, read_command_file(last), Path(pid_file))
            process_containers.publish(Path(f"{pid_file}.exitcode"), code)
            return code
        case [user, submitter, "2", pid, signal_number]:
            Account(user, submitter).become()
            return _signal_group(int(pid), int(signal_number))
        case [_, _, "3", path, *bases]:
            return _delete(site, [Path(base, path) for base in bases] or [Path(path)])
        case [_, _, "5", folder]:
            print("\n".join(os.listdir(folder)))
            return 0
    print(f"The stand-in for container-executor does not know: {arguments}", file=sys.stderr)
    return INVALID_COMMAND


def _signal_group(pid: int, signal_number: int) -> int:
    if pid <= 1:
        return INVALID_CONTAINER_PID
    try:
        os.killpg(pid, signal_number)
    except (ProcessLookupError, PermissionError):
        return INVALID_CONTAINER_PID
    return 0


def _delete(site: Site, paths: list[Path]) -> int:
    for path in paths:
        if not any(path.parent.resolve().is_relative_to(folder) for folder in site.node_folders):
            print(f"Not deleting {path}, which is outside the node's folders", file=sys.stderr)
            return INVALID_COMMAND
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    return 0

"""From the NodeManager's command file to `docker run`, with the native binary's refusals."""

import sys
from pathlib import Path

from .site import Site

ERROR_CODES = {
    "Invalid docker image name": 5,
    "Unknown docker command": 8,
    "Invalid docker network": 9,
    "Privileged containers are disabled": 12,
    "Invalid docker mount": 13,
    "Invalid docker read-only mount": 14,
    "Invalid docker read-write mount": 15,
    "Invalid docker runtime": 27,
}
SINGLE_OPTIONS = {
    "name": "name",
    "user": "user",
    "workdir": "workdir",
    "hostname": "hostname",
    "net": "net",
    "runtime": "runtime",
    "environ": "env-file",
}
LIST_OPTIONS = {"group-add": "group-add", "tmpfs": "tmpfs", "ports-mapping": "publish"}


class Refusal(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(
            f"{detail}\nError constructing docker command, "
            f"docker error code={ERROR_CODES[reason]}, error message='{reason}'"
        )


def read_command_file(path: str) -> dict[str, str]:
    pairs = (line.lstrip().partition("=") for line in Path(path).read_text(encoding="utf-8").split("\n"))
    return {key: value for key, equals, value in pairs if equals}


def run_arguments(site: Site, command: dict[str, str]) -> list[str]:
    def listed(key: str) -> list[str]:
        return [item for item in command.get(key, "").split(",") if item]

    image = command["image"]
    trusted = _is_trusted(site, image)
    if not trusted:
        print(f"image: {image} is not trusted.", file=sys.stderr, flush=True)
    _check_choices(site, command, trusted)

    login = [f"--config={command['docker-config']}"] if "docker-config" in command else []
    options = [f"--{option}={command[key]}" for key, option in SINGLE_OPTIONS.items() if key in command]
    options += [f"--{option}={item}" for key, option in LIST_OPTIONS.items() for item in listed(key)]
    options.append("--cap-drop=ALL")
    if trusted:
        options += [f"--cap-add={capability}" for capability in listed("cap-add")]
        options += [_volume_option(site, mount) for mount in listed("mounts")]
    else:
        print("Disable mount volume for untrusted image", file=sys.stderr, flush=True)
    return [*login, "run", "--detach", *options, image, *listed("launch-command")]


def _is_trusted(site: Site, image: str) -> bool:
    if "/" not in image:
        return "library" in site.trusted_registries
    return image.startswith(tuple(f"{registry}/" for registry in site.trusted_registries))


def _check_choices(site: Site, command: dict[str, str], trusted: bool) -> None:
    if "@" in command["image"]:  # The native pattern for names has no digests.
        raise Refusal("Invalid docker image name", f"Invalid image name '{command['image']}'")
    if command.get("net", "host") not in site.networks:
        raise Refusal("Invalid docker network", "Could not find requested network in allowed networks")
    if "runtime" in command and not (trusted and command["runtime"] in site.runtimes):
        raise Refusal("Invalid docker runtime", "Could not find requested runtime in allowed runtimes")
    if command.get("privileged") == "true":
        raise Refusal("Privileged containers are disabled", "Privileged containers are disabled")


def _volume_option(site: Site, mount: str) -> str:
    source, destination, mode = mount.split(":")
    details = f"'{mount}', realpath={source}"
    if not Path(source).exists():
        missing = f"Could not determine real path of mount '{source}'"
        raise Refusal("Invalid docker mount", f"{missing}\nInvalid docker mount {details}")
    writable = mode.startswith("rw")
    allowed = site.rw_mounts if writable else site.rw_mounts + site.ro_mounts
    if not any(Path(source).resolve().is_relative_to(Path(path).resolve()) for path in allowed):
        reason = "Invalid docker read-write mount" if writable else "Invalid docker read-only mount"
        raise Refusal(reason, f"Configuration does not allow docker mount {details}")
    return f"--volume={source}:{destination}:{mode.replace('+', ',')}"

"""Images, mounts and the other Docker options. YARN pastes them into bash, so each has its allowed characters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ..errors import InvalidInput
from .fields import checked, convert_fields
from .secrets import mask_text

RUNTIME_PREFIX = "YARN_CONTAINER_RUNTIME_"
MOUNTS = f"{RUNTIME_PREFIX}DOCKER_MOUNTS"
IMAGE = f"{RUNTIME_PREFIX}DOCKER_IMAGE"
NETWORK = f"{RUNTIME_PREFIX}DOCKER_CONTAINER_NETWORK"
_IMAGE = re.compile(r"([a-zA-Z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9_./-]*(:[\w.-]+)?(@sha256:[0-9a-f]{12,64})?", re.ASCII)
_MOUNT_PATH = re.compile(r"/[\w ./+=@~-]*")
_RUNTIME_VALUE = re.compile(r"[\w ./:,+=@-]*", re.ASCII)


@dataclass(frozen=True)
class Mount:
    """A node's file or folder, seen at `target` in a Docker container. The site decides which are allowed."""

    source: str
    target: str
    writable: bool = True

    def __post_init__(self) -> None:
        convert_fields(Mount, self)
        check_mount_path(self.source)
        check_mount_path(self.target)

    @classmethod
    @checked
    def parse(cls, text: str) -> Self:
        """Read `SOURCE[:TARGET[:ro|rw]]`."""
        source, *rest = text.strip().split(":")
        mode = rest[1].lower() if len(rest) > 1 else "rw"
        if len(rest) > 2 or mode not in ("ro", "rw"):
            raise InvalidInput(f"{mask_text(text)!r} is not a mount. Write /on/the/node:/in/the/container:ro (or :rw).")
        return cls(source, rest[0] if rest else source, mode == "rw")

    @classmethod
    def _of_path(cls, path: str) -> Self:
        return cls(path, path)


def check_mount_path(path: str) -> None:
    if not _MOUNT_PATH.fullmatch(path):
        raise InvalidInput(
            f"Cannot mount {mask_text(path)!r}: the path must be absolute, "
            "with only letters, digits, spaces and _ . / + = @ ~ -"
        )


def check_image(image: str) -> None:
    if not _IMAGE.fullmatch(image):
        # mask_text finds a login only after a scheme, which an image's name lacks.
        shown = mask_text(f"://{image}").removeprefix("://")
        raise InvalidInput(f"{shown!r} is not an image name. Write [HOST[:PORT]/]PATH[:TAG], the path in lower case.")


def check_runtime_variables(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not name.startswith(RUNTIME_PREFIX) or name == MOUNTS:
            continue
        if not re.fullmatch(r"\w+", name, re.ASCII) or not _RUNTIME_VALUE.fullmatch(value):
            raise InvalidInput(f"{name} goes to YARN itself, so it may hold only letters, digits and _ . / : , + = @ -")

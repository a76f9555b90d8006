"""The kinds of image that tests can ask for."""

from ..errors import ClusterError
from ..tools import SYSTEM_PATH
from . import root_file_systems
from .engine import Engine
from .network import PrivateNetwork

# Each kind's files, and its Dockerfile instructions.
KINDS = {
    "bare": (root_file_systems.bare, []),
    "python": (root_file_systems.python, []),
    "tensorboard": (root_file_systems.tensorboard, []),
    "no-bash": (root_file_systems.no_bash, []),
    "swallowing-entrypoint": (root_file_systems.python, ['ENTRYPOINT ["/bin/sh", "-c", "exit 0"]']),
}


def ensure_image(engine: Engine, kind: str) -> str:
    if kind not in KINDS:
        raise ClusterError(f"There is no image of the kind {kind!r}. Choose from {', '.join(KINDS)}.")
    name = f"submarine-test-{kind}:latest"  # No slash, so it counts as `library` and is trusted.
    if engine.call("image", "inspect", name).returncode:
        files, instructions = KINDS[kind]
        with PrivateNetwork(engine.folder).outside():  # A first build downloads packages.
            archive = files()
        changes = [f"--change={line}" for line in (f"ENV PATH={SYSTEM_PATH}", *instructions)]
        engine.run("import", *changes, archive, name)
    return name

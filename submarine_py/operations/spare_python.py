"""Builds the Python that agents use in containers that have none, and stores it where jobs look for it."""

import gzip
import tempfile
from functools import partial
from pathlib import Path

from .. import settings
from ..common.files import Content, LocalFileSystem
from ..environments.nodes import Question
from ..environments.ready import Prefix
from ..errors import InvalidInput
from ..job import Job, Role
from ..runtimes import Runtime
from .probe import SMALL, probe, python_for_agents
from .submitting.draft import with_site_defaults
from .submitting.environment import ask_nodes

# A node sets the mode of each file in turn, so fewer files mean a quicker start.
_UNUSED = [
    *("include/*", "share/*", "man/*", "conda-meta/*", "x86_64-conda*", "aarch64-conda*", "*.a", "*/__pycache__/*"),
    *(f"lib/{name}*" for name in ("tcl", "tk", "itcl", "tdbc", "thread", "libtcl", "libtk", "pkgconfig")),
    *("lib/libicu*", "lib/icu*"),
    *(f"lib/python3*/{name}/*" for name in ("site-packages", "test", "idlelib", "tkinter", "turtledemo", "lib2to3")),
    *(f"lib/python3*/{name}/*" for name in ("ensurepip", "distutils", "pydoc_data", "unittest", "config-*")),
]


def install(runtime: Runtime, prefix: Path | None) -> str:
    if prefix and not ((prefix / "conda-meta").is_dir() and (prefix / "bin/python3").exists()):
        raise InvalidInput(f"{prefix} is not a conda environment with Python in it.")
    if not prefix:
        job = with_site_defaults(
            runtime, Job(name="python", roles=[Role(name="worker", command="true", resources=SMALL)])
        )
        nodes = runtime.settings.get(settings.PLATFORM) or ask_nodes(runtime, job, probe, Question(is_vital=True))
        assert nodes
        prefix = Path(python_for_agents(runtime, nodes.machine))
    store = runtime.store
    store.files.make_folder(store.root)
    with tempfile.TemporaryDirectory(prefix="submarine-") as folder:
        archive = Path(folder, "python.tar.gz")
        with gzip.open(archive, "wb", compresslevel=4) as packed:
            packed.writelines(Prefix(prefix).whole(_UNUSED).content().chunks())
        content = Content(partial(LocalFileSystem().read, str(archive)), archive.stat().st_size)
        store.files.publish(store.spare_python, content, replace=True)
    return store.uri(store.spare_python)

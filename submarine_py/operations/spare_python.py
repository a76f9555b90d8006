"""Builds the Python that agents use in containers that have none, and stores it where jobs look for it."""

import gzip
import logging
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from ..common.files import Content, LocalFileSystem
from ..errors import InvalidInput, SubmarineError
from ..runtimes import Runtime
from ..staging.sources.python_env import folder_item

log = logging.getLogger(__name__)
_CREATE_SECONDS = 1800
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
    store = runtime.store
    store.files.make_folder(store.root)
    with tempfile.TemporaryDirectory(prefix="submarine-") as folder:
        archive = Path(folder, "python.tar.gz")
        with gzip.open(archive, "wb", compresslevel=4) as packed:
            packed.writelines(folder_item(prefix or _create(Path(folder, "env")), _UNUSED).content.chunks())
        content = Content(partial(LocalFileSystem().read, str(archive)), archive.stat().st_size)
        store.files.publish(store.spare_python, content, replace=True)
    return store.uri(store.spare_python)


def _create(prefix: Path) -> Path:
    """Creates an environment with conda-forge's Python, which runs on a glibc as old as CentOS 7's."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not conda:
        raise SubmarineError(
            "Building the spare Python needs micromamba, mamba or conda on the PATH. "
            "Install one, or name an existing conda environment with --from."
        )
    log.info("Creating a Python environment with %s", conda)
    words = [conda, "create", "--yes", "--quiet", "--prefix", str(prefix), "--override-channels"]
    words += ["--channel", "conda-forge", "python=3.11"]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=_CREATE_SECONDS)
    except subprocess.TimeoutExpired:
        raise SubmarineError(f"{conda} did not finish within {_CREATE_SECONDS} s.") from None
    if done.returncode:
        raise SubmarineError(f"{conda} could not create the environment: {done.stderr.strip()[-1000:]}")
    return prefix

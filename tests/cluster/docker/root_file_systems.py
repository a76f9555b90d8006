"""The contents of the test images, as cached tar files."""

import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..cache import cached_folder
from ..tools import SYSTEM_PATH, require, run

DEBIAN_RELEASE = "bookworm"
PYTHON_VERSION = "3.11"  # That release's.
# TensorBoard imports pkg_resources, which later setuptools lack.
TENSORBOARD_PACKAGES = ("tensorboard==2.20.0", "setuptools<81")
BULK = ("usr/share/doc", "usr/share/locale", "usr/share/man", "usr/share/info", "var/cache/apt/*")


def bare() -> Path:
    return _cached("bare", None, _bootstrap)


def python() -> Path:
    return _cached("python", bare, _add_python)


def tensorboard() -> Path:
    return _cached("tensorboard", python, _add_tensorboard)


def no_bash() -> Path:
    return _cached("no-bash", python, lambda root: (root / "bin/bash").unlink())


def _cached(name: str, base: Callable[[], Path] | None, change: Callable[[Path], None]) -> Path:
    def build(draft: Path) -> None:
        print(f"Building the {name} image's files (once)...", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=draft) as scratch:
            root = Path(scratch)
            root.chmod(0o755)
            if base:
                run("tar", "--extract", "--numeric-owner", "--file", base(), "-C", root, timeout=300)
            change(root)
            left_out = [f"--exclude=./{path}" for path in (*BULK, "var/lib/apt/lists/*", "dev/*")]
            pack = ["tar", "--create", "--numeric-owner", *left_out]
            run(*pack, "--file", draft / "root.tar", "-C", root, ".", timeout=300)

    return cached_folder(f"image-{DEBIAN_RELEASE}-{name}", build) / "root.tar"


def _run_with_private_mounts(*command: str | Path, **options) -> None:
    # Whatever the command mounts must not outlive it, or removing the folder would reach into the mount.
    run(require("unshare", "util-linux"), "--mount", *command, timeout=1200, umask=0o022, **options)


def _bootstrap(root: Path) -> None:
    _run_with_private_mounts(require("debootstrap", "debootstrap"), "--variant=minbase", DEBIAN_RELEASE, root)


def _add_python(root: Path) -> None:
    shutil.copyfile("/etc/resolv.conf", root / "etc/resolv.conf")
    script = (
        f"export PATH={SYSTEM_PATH} DEBIAN_FRONTEND=noninteractive LC_ALL=C TMPDIR=/tmp"
        " && mknod /dev/null c 1 3 && mknod /dev/urandom c 1 9 && chmod 666 /dev/null /dev/urandom"
        " && apt-get update && apt-get install --yes --no-install-recommends python3"
        " && python3 -c 'import ssl'"
    )
    _run_with_private_mounts(require("chroot", "coreutils"), root, "/bin/sh", "-c", script)


def _add_tensorboard(root: Path) -> None:
    # The machine's pip, since only that one knows how this machine reaches its package index.
    pip = [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else [require("pip3", "python3-pip")]
    target = root / f"usr/local/lib/python{PYTHON_VERSION}/dist-packages"
    options = [f"--target={target}", f"--python-version={PYTHON_VERSION}", "--only-binary=:all:"]
    run(*pip, "install", *options, *TENSORBOARD_PACKAGES, timeout=1200, umask=0o022)
    # pip's own script names the interpreter that ran pip, which is not in the image.
    command = root / "usr/local/bin/tensorboard"
    command.write_text("#!/usr/bin/python3\nfrom tensorboard.main import run_main\nrun_main()\n")
    command.chmod(0o755)

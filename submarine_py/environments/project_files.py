"""Makes a task import the project from the folder that is sent."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..common.protocol.formats import PROJECT_MARK

# Installers point Python at an editable project with such files in site-packages.
_POINTER = re.compile(r".*\.(pth|egg-link)|__editable___.*_finder\.py|_editable_impl_.*\.py")
_PATH_IN_MODULE = re.compile(rb"""(?<=['"])/[^'"\n]+(?=['"])""")


def is_pointer(file: Path) -> bool:
    return bool(_POINTER.fullmatch(file.name)) and file.is_file()


def mended_pointer(file: Path, prefix: Path, project: Path | None, installed_at: bytes = b"") -> bytes:
    """Returns the file's content, with the paths that lie in the environment or the project as a task has them.

    `installed_at` is the path that conda wrote into the environment's files.
    """

    def mended(spelt: bytes) -> bytes:
        is_condas = installed_at and spelt.startswith(installed_at + b"/")
        path = (file.parent / os.fsdecode(bytes(prefix) + spelt[len(installed_at) :] if is_condas else spelt)).resolve()
        if path.is_relative_to(prefix):
            return spelt if file.suffix == ".py" else os.fsencode(os.path.relpath(path, file.parent))
        if project and path.is_relative_to(project):
            return PROJECT_MARK + os.fsencode(path).removeprefix(os.fsencode(project))
        return os.fsencode(path)

    if file.suffix == ".py":
        return _PATH_IN_MODULE.sub(lambda found: mended(found[0]), file.read_bytes())
    lines = (line.rstrip() for line in file.read_bytes().splitlines())
    is_path = re.compile(rb"(?!#|import\s).")
    return b"".join((mended(line) if is_path.match(line) else line) + b"\n" for line in lines)


def import_folder(folder: Path, names: Iterable[str]) -> Path | None:
    """The part of a package's folder from which one of these modules is imported, or its `src` of other packages."""
    modules = [re.sub(r"[-.]", "_", name).lower() for name in names]
    for parent in (folder / "src", folder):
        if any((parent / name / "__init__.py").is_file() for name in modules):
            return parent
    has_packages = any(folder.glob("src/*/__init__.py")) and not (folder / "src/__init__.py").exists()
    return folder / "src" if has_packages else None

"""Packs this client as one archive for a node: its interpreter, its libraries and its code.

Few nodes have a Python as new as the client's, and compiled libraries fit one version only.
"""

import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...common.files import Content, LocalFileSystem
from ...errors import SubmarineError
from ...staging import archive

_LIBRARIES = ("cloudpickle", "cronsim", "cryptography", "javaobj-py3", "lxml", "requests", "tzdata")
_UNUSED = re.compile(r"__pycache__|(site|dist)-packages|config-.*|test|idlelib|tkinter|turtledemo|ensurepip|lib2to3")
_LAUNCHER = """\
here=$(dirname "$0")
with_libraries() {{ LD_LIBRARY_PATH=$here/python/lib exec "$@"; }}
probe="import sys; sys.path.append('$here/packages'); import ssl, {modules}"
# Where the client's interpreter cannot run, the node may have the same version.
for python in "$here/python/bin/python3" python{version}; do
    (with_libraries "$python" -I -S -c "$probe") && with_libraries "$python" -I -S -c "$probe; $1"
done
echo "The client's Python and libraries cannot run on this node, $(uname -nm)." >&2
exit 1
"""


def pack(with_kerberos: bool) -> Content:
    """Returns a tar archive. Once it is unpacked, `sh FOLDER/run CODE` runs Python with this package on its path."""
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    standard_library = Path(sysconfig.get_path("stdlib"))
    home = f"python/{standard_library.relative_to(sys.base_prefix)}"
    files = {"python/bin/python3": interpreter, **_tree(standard_library, home)}
    # Conda's compiled libraries expect to be in this folder.
    packages = f"{home}/site-packages"
    files |= _tree(Path(__file__).parents[2], f"{packages}/{__name__.partition('.')[0]}")
    for distribution in _with_requirements([*_LIBRARIES, "requests-gssapi"] if with_kerberos else [*_LIBRARIES]):
        files |= {f"{packages}/{name}": path for name, path in _files_of(distribution)}
    files |= {f"python/lib/{name}": path for name, path in _own_shared_libraries(interpreter, list(files.values()))}
    modules = "lxml.etree, cryptography.x509" + (", gssapi" if with_kerberos else "")
    launcher = _LAUNCHER.format(version=sysconfig.get_python_version(), modules=modules).encode()
    members = [archive.Member("run", len(launcher), read=lambda: [launcher]), archive.Member("packages", link=packages)]
    for name, path in sorted(files.items()):
        members.append(archive.Member(name, path.stat().st_size, True, read=partial(LocalFileSystem().read, str(path))))
    return archive.tar(members)


def _tree(folder: Path, target: str) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _UNUSED.fullmatch(name)]
        paths = [Path(parent, name) for name in names]
        files |= {f"{target}/{path.relative_to(folder)}": path for path in paths if path.is_file()}
    return files


def _with_requirements(names: list[str]) -> Iterator[importlib.metadata.Distribution]:
    seen = set()
    while names:
        try:
            distribution = importlib.metadata.distribution(names.pop())
        except importlib.metadata.PackageNotFoundError:
            continue  # It is for another platform or Python.
        if distribution.name not in seen:
            seen.add(distribution.name)
            yield distribution
            needed = [line for line in distribution.requires or () if not re.search(r"extra\s*==", line)]
            names += [re.split(r"[^\w.-]", line)[0] for line in needed]


def _files_of(distribution: importlib.metadata.Distribution) -> Iterator[tuple[str, Path]]:
    if not distribution.files:
        raise SubmarineError(f"{distribution.name} was installed with no list of its files. Use pip or conda for it.")
    for file in distribution.files:
        path = Path(str(file.locate()))
        if ".." not in file.parts and "__pycache__" not in file.parts and path.is_file():
            yield str(file), path


def _own_shared_libraries(interpreter: Path, files: list[Path]) -> Iterator[tuple[str, Path]]:
    """Yields the libraries that came with this Python, such as conda's OpenSSL. The system's are left to the node."""
    own = tuple(os.path.realpath(prefix) + "/" for prefix in {sys.prefix, sys.base_prefix} - {"/usr", "/"})
    compiled = [interpreter, *(path for path in files if path.suffix == ".so")]
    found = subprocess.run(["ldd", *compiled], capture_output=True, text=True, timeout=120)
    shipped = {path.resolve() for path in files}
    for name, place in set(re.findall(r"^\s+(\S+) => (/.*) \(0x", found.stdout, re.MULTILINE)):
        path = Path(place).resolve()
        if (str(path).startswith(own) or name.startswith("libpython")) and path not in shipped:
            yield name, path

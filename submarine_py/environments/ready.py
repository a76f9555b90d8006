"""Reads a conda or virtual environment on this machine, and splits it into layers."""

import contextlib
import fnmatch
import json
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from ..common import relocation
from ..common.protocol import name_list
from ..common.protocol.formats import PROJECT_MARK
from ..errors import InvalidInput
from ..job.platform import OLDEST_GLIBC, as_numbers
from ..staging.sources import local
from . import project_files
from .layers import SITE_PACKAGES, Layer, label_of
from .wheels import oldest_glibc_of

BASE = "Python"
_SCRIPTS = "scripts"
# A conda installation's base environment holds all the others, and the cache of their packages.
_NOT_ITS_OWN = ("envs", "pkgs", "conda-bld")
_BASE_PYTHON = re.compile(r"bin/(python|pypy)[^/]*")
_MOST_LINKS = 10
_ELF_MACHINES = {b"\x3e\0": "x86_64", b"\xb7\0": "aarch64"}
# A program may start conda's Python by its real path, as a Jupyter kernel does. This shows that one the layers too.
_FIND_LAYERS = (
    "import os, site, sys; sys.prefix == sys.base_prefix and os.path.isfile(os.environ.get('CONDA_PREFIX', '') + "
    "'/pyvenv.cfg') and site.addsitedir(os.environ['CONDA_PREFIX'] + '/{}')\n"
)


class Prefix:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        self.is_conda = (path / "conda-meta").is_dir()
        if not self.is_conda and not (path / "pyvenv.cfg").is_file():
            raise InvalidInput(
                f"{path} is not a Python environment: it has neither conda-meta nor pyvenv.cfg. "
                "Give the folder that `python -c 'import sys; print(sys.prefix)'` prints inside the environment."
            )
        found = (each for each in sorted(path.glob("lib/python3*/site-packages")) if not each.parent.is_symlink())
        self.site_packages = next(found, path / "lib/site-packages")

    @cached_property
    def python(self) -> str:
        """Python's version, in as many parts as can be told."""
        for record in self.path.glob("conda-meta/python-[0-9]*.json"):
            return record.name.split("-")[1]
        settings = "" if self.is_conda else (self.path / "pyvenv.cfg").read_text(errors="replace")
        found = re.search(r"^version(?:_info)? *= *(\d+\.\d+(\.\d+)?)", settings, re.MULTILINE)
        return found[1] if found else ".".join(map(str, as_numbers(self.site_packages.parent.name)))

    @cached_property
    def distributions(self) -> dict[str, tuple[str, Path]]:
        """Each installed package's version and its folder of metadata, by name."""
        parts = {folder: folder.stem.split("-") for folder in sorted(self.site_packages.glob("*-*.*-info"))}
        return {canonicalize_name(name): (version, folder) for folder, (name, version, *_) in parts.items()}

    @property
    def base_python(self) -> str | None:
        """The program outside of the environment that its `python` is a link to, if it is one."""
        link = self.path / "bin/python"
        for _ in range(_MOST_LINKS):
            if link.is_symlink() and link.is_relative_to(self.path):
                link = Path(os.path.normpath(link.parent / link.readlink()))
        return None if link.is_relative_to(self.path) else str(link)

    @cached_property
    def machine(self) -> str:
        """The processor that its Python is for, `macOS`, or an empty text if that cannot be told."""
        with contextlib.suppress(OSError), open(self.path / "bin/python", "rb") as file:
            head = file.read(20)
            if head[:4] in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"):
                return "macOS"
            return _ELF_MACHINES.get(head[18:], "") if head.startswith(b"\x7fELF") else ""
        return ""

    @cached_property
    def glibc(self) -> tuple[str, str]:
        """The oldest glibc that it runs on, and the package that needs that one."""
        needs = [(OLDEST_GLIBC, "python")]
        for wheel in self.site_packages.glob("*.dist-info/WHEEL"):
            needs.append((oldest_glibc_of(wheel.read_text(errors="replace")), wheel.parent.name.partition("-")[0]))
        for record in self.path.glob("conda-meta/*.json"):
            if found := re.search(rb'"__glibc >=(\d+\.\d+)', record.read_bytes()):
                needs.append((found[1].decode(), record.name.rsplit("-", 2)[0]))
        return max(needs, key=lambda need: as_numbers(need[0]))

    def installed_from(self, is_editable: bool) -> Iterator[tuple[str, Path]]:
        """Yields each package that was installed from a folder, with that folder."""
        for name, (_, metadata) in self.distributions.items():
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                origin = json.loads((metadata / "direct_url.json").read_bytes())
                if bool(origin["dir_info"].get("editable")) == is_editable:
                    yield name, Path(unquote(urlsplit(origin.get("url", "/")).path)).resolve()

    def whole(self, exclude: Sequence[str] = ()) -> Layer:
        return Layer(self.path, self._scan(exclude))

    def layers(self, project: Path | None, exclude: Sequence[str] = ()) -> dict[str, Layer]:
        """Splits it by package. The first layer has Python, and every file that must learn its path on the node."""
        layers: dict[str, Layer] = defaultdict(lambda: Layer(self.path))
        base, packages, sizes = layers[BASE], list[tuple[str, str, os.stat_result]](), Counter[str]()
        with_prefix = set(relocation.changed_at_install(str(self.path / "conda-meta")))
        pointers = self._mended_pointers(project)
        for path, info in self._scan(exclude):
            top = SITE_PACKAGES.match(path)
            if data := pointers.get(path) or self._mended_script(path, info):
                layers[_SCRIPTS].rewritten[path] = data
            elif top and path not in with_prefix:
                # A package's metadata and libraries are in NAME-1.0.dist-info and NAME.libs.
                package = re.split(r"[-./]", path[top.end() :], maxsplit=1)[0].lower()
                packages += [(package, path, info)] if package != "__pycache__" else []
                sizes[package] += 0 if "__pycache__" in path or stat.S_ISDIR(info.st_mode) else info.st_size
            else:
                (layers[_SCRIPTS] if path.startswith("conda-meta/") else base).found.append((path, info))
        labels = {package: label_of(package, size) for package, size in sizes.items()}
        for package, path, info in packages:
            layers[labels[package]].found.append((path, info))
        if self.is_conda and self.site_packages.is_dir():
            folder = self.site_packages.relative_to(self.path)
            base.rewritten[f"{folder}/__submarine_layers.pth"] = _FIND_LAYERS.format(folder).encode()
        return dict(layers)

    def _scan(self, exclude: Sequence[str]) -> local.Found:
        patterns = [*exclude, *(_NOT_ITS_OWN if self.is_conda else ())]
        excluded = re.compile("|".join(map(fnmatch.translate, patterns)) or "$")
        found = local.scan(str(self.path), lambda path: bool(excluded.match(path)))
        # This warns of the links that lead out.
        local.members_of(
            str(self.path), [each for each in found if stat.S_ISLNK(each[1].st_mode)], _BASE_PYTHON.fullmatch
        )
        return found

    def _mended_script(self, path: str, info: os.stat_result) -> bytes | None:
        """A Python script that no longer names the environment's path, or None for any other file."""
        if not path.startswith("bin/") or not stat.S_ISREG(info.st_mode) or info.st_size > relocation.MAX_SCRIPT_BYTES:
            return None
        with open(self.path / path, "rb") as file:
            script = b"#!" + file.read() if file.read(2) == b"#!" else b""
        mended = relocation.with_shipped_python(script)
        return mended if mended != script and not (self._conda_prefix and self._conda_prefix in mended) else None

    @cached_property
    def _conda_prefix(self) -> bytes:
        return os.fsencode(relocation.installed_at(str(self.path)) or self.path) if self.is_conda else b""

    def _mended_pointers(self, project: Path | None) -> dict[str, bytes]:
        """Points editable installs at the task's code folder, and refuses those of other folders."""
        editable = dict(self.installed_from(is_editable=True))
        outside = {name for name, folder in editable.items() if not (project and folder.is_relative_to(project))}
        mended = {}
        for file in filter(project_files.is_pointer, self.site_packages.glob("*")):
            data = project_files.mended_pointer(file, self.path, project, self._conda_prefix)
            mended[str(file.relative_to(self.path))] = data
            if file.suffix == ".pth":
                lines = (line for line in data.splitlines() if not line.startswith((b"#", b"import ", b"import\t")))
                is_named = any(name in canonicalize_name(file.stem) for name in outside)
                outside |= {f"what {file.name} names" for line in lines if line.startswith(b"/") and not is_named}
            elif PROJECT_MARK not in data:
                outside.add(canonicalize_name(re.sub(r"^_+editable_+(impl_)?|(_\d\w*)?_finder$", "", file.stem)))
        if outside:
            raise InvalidInput(
                f"{self.path} imports {name_list(outside)} from elsewhere on this machine, as an editable install "
                "does. Send a folder that holds that code, with --code, or install it without -e."
            )
        return mended

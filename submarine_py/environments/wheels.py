"""Solves Python packages for the nodes with uv, and installs them into layers."""

import contextlib
import hashlib
import os
import re
import threading
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import tomli_w
from packaging import tags
from packaging.markers import Marker
from packaging.utils import canonicalize_name, parse_wheel_filename

from ..common.files import Content, Json, content_of
from ..common.protocol.wording import name_list, size_text
from ..common.relocation import with_shipped_python
from ..errors import InvalidInput, SubmarineError
from ..job import mask_text
from ..job.platform import OLDEST_GLIBC, Platform, as_numbers
from ..staging.cache import Item, Progress
from ..staging.sources.local import scan
from . import project_files, tools
from .layers import PACKING, SITE_PACKAGES, Layer, label_of
from .needs import parse_toml, read_text
from .uv_command import NotBuilt, Uv

# uv solves for these minor versions of glibc, and for no others.
_GLIBC_MINORS = (17, 28, *range(31, 41))
_OLD_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}
# Some indexes give no sizes. These packages are known to be large.
_LARGE = re.compile(r"torch|triton|tensorflow.*|jaxlib|jax-cuda.*|cupy.*|xgboost|nvidia-(cu[bdfrs]|nccl|nvshmem).*")
_COMPILED = re.compile(r"\.(so(\.\d+)*|dylib|pyd)$")
# These tell where and when a package was installed from.
_NOT_PACKED = re.compile(r"\.lock|.*\.dist-info/(direct_url|uv_cache|uv_build)\.json")
_MOST_LOCK_BYTES = 64 * 2**20
# More would hardly be faster, and each takes memory.
_INSTALLS = threading.Semaphore(2)


def oldest_glibc_of(wheel_tags: str) -> str:
    minors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)", wheel_tags)]
    return f"2.{max(min(minors), 17)}" if minors and not re.search(r"manylinux\d", wheel_tags) else OLDEST_GLIBC


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    entry: Json
    """Its entry in a pylock.toml, with only the file that the nodes need."""
    identity: str
    """What tells its files from all others. It has no address, which might hold a login."""
    size: int | None = None
    """The bytes to download."""
    wheel: str = ""
    """The wheel's file name. Without one, the package has to be built."""
    folder: Path | None = None

    @property
    def installed_size(self) -> int:
        """An estimate, since a wheel is compressed."""
        return 2 * self.size if self.size else 2**30 if _LARGE.fullmatch(self.name) else 2**24


class Wheels:
    def __init__(self, uv: Uv, platform: Platform, python: str, say: Callable[[str], None]) -> None:
        self._uv = uv
        self._platform = platform
        self._python = python
        self._say = say
        self._glibc_minor = max(minor for minor in _GLIBC_MINORS if (2, minor) <= as_numbers(platform.glibc))
        self._target = [
            f"--python-version={python}",
            f"--python-platform={platform.machine}-manylinux_2_{self._glibc_minor}",
        ]
        self._site_packages = "lib/python{}.{}/site-packages".format(*as_numbers(python))

    def export(self, words: Sequence[object]) -> list[Package]:
        """The packages of the uv.lock that these words choose, which must be up to date."""
        with tools.temporary_folder(self._uv.home) as work:
            self._uv.run(["export", "--locked", "--format=pylock.toml", "-o", work / "pylock.toml", *words], work)
            return self.read(work / "pylock.toml")

    def read(self, lock: Path, extras: Sequence[str] = (), hashes: Mapping[str, set[str]] = {}) -> list[Package]:
        """The packages of a pylock.toml that the nodes need. `hashes` has the files that a package may come from."""
        document, ranks = parse_toml(read_text(lock, _MOST_LOCK_BYTES), lock), self._ranks_of_tags()
        chosen = {"extras": frozenset(extras), "dependency_groups": frozenset(document.get("default-groups", ()))}
        facts = self._markers() | chosen
        try:
            if unknown := set(map(canonicalize_name, extras)) - set(document.get("extras", ())):
                raise InvalidInput(f"{lock} has no extra {min(unknown)}. Export it again with that extra.")
            entries = document["packages"] if "lock-version" not in document else document.get("packages", [])
            needed = (e for e in entries if "marker" not in e or Marker(e["marker"]).evaluate(facts, "lock_file"))
            return [self._package(entry, lock.parent, ranks, hashes) for entry in needed]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            if isinstance(error, SubmarineError):
                raise
            raise InvalidInput(
                f"{lock} is not a valid pylock.toml: {mask_text(repr(error))}. Export it again."
            ) from None

    def solve(
        self,
        inputs: Sequence[object],
        lines: Sequence[str],
        installed: Mapping[str, str],
        hashes: Mapping[str, set[str]],
        pins: Path,
    ) -> list[Package]:
        """Solves uv's `inputs` and further `lines`, on top of the `installed` versions. `pins` keeps the result.

        As at home, a package keeps its version from one run to the next, unless the requirements rule that out.
        """
        with tools.temporary_folder(self._uv.home) as work:
            (work / "added.txt").write_text("".join(f"{line}\n" for line in lines))
            (work / "installed.txt").write_text("".join(_as_constraint(work, *each) for each in installed.items()))
            words = ["pip", "compile", *inputs, work / "added.txt", "-c", work / "installed.txt", *self._target]
            result, last = work / "pylock.toml", pins.read_text() if pins.is_file() else ""

            def attempt(*options: str) -> list[Package]:
                result.write_text(last or _lock_of([]))
                self._uv.run([*words, "--format=pylock.toml", "-o", result, *options], work)
                return [package for package in self.read(result, (), hashes) if package.name not in installed]

            # If nothing has changed, uv's cache gives the last result at once, and with no index.
            with contextlib.suppress(SubmarineError):
                if last and _lock_of(packages := attempt("--offline")) == last:
                    return packages
            self._say(f"Solving the requirements for Python {self._python} on {self._platform}")
            packages = self._solve_without_compiling(attempt)
            result.write_text(_lock_of(packages))
            result.replace(pins)
            return packages

    def _solve_without_compiling(self, attempt: Callable[..., list[Package]]) -> list[Package]:
        """Solves again for an older wheel of each package whose newest release would have to be compiled."""
        refused: dict[str, NotBuilt] = {}
        while True:
            try:
                packages = attempt(*(f"--only-binary={name}" for name in refused))
                for package in (each for each in packages if not each.wheel and not each.folder):
                    with self._installed([package], lambda: None):
                        pass
                return packages
            except InvalidInput as error:
                if not isinstance(error, NotBuilt) or error.package in refused:
                    raise next(reversed(refused.values()), error) from None
                refused[error.package] = error

    def layers(self, packages: Sequence[Package]) -> list[Item]:
        """An item for each layer, the largest first. Only a layer that the cache lacks is ever fetched."""
        shares = defaultdict(list)
        for package in sorted(packages, key=lambda each: -each.installed_size):
            shares[label_of(package.name, package.installed_size)].append(package)
        return [
            Item(
                source=label,
                size=None,
                content=content_of(
                    PACKING + repr([self._site_packages, *sorted(each.identity for each in share)]).encode()
                ),
                archive_suffix=".tar",
                build=partial(self._build, label, share),
            )
            for label, share in shares.items()
        ]

    def editable(self, folders: Sequence[Path], project: Path) -> dict[str, bytes]:
        """The files that make the project's own packages and entry points run from the task's code folder."""
        with tools.temporary_folder(self._uv.home) as work:
            layer = self._install([word for folder in folders for word in ("-e", folder)], work, lambda: None)
            files = [layer.root / path for path, _ in layer.found if (layer.root / path).is_file()]
            for file in files:
                is_pointer = project_files.is_pointer(file)
                data = project_files.mended_pointer(file, layer.root, project) if is_pointer else file.read_bytes()
                layer.rewritten[str(file.relative_to(layer.root))] = data
            return layer.rewritten

    @contextlib.contextmanager
    def _build(self, label: str, packages: Sequence[Package], progress: Progress) -> Iterator[Content]:
        size, names = sum(each.size or 0 for each in packages), name_list((each.name for each in packages), 3)
        doing = f"Fetching {names}" + (f" ({size_text(size)})" if size else "")
        with contextlib.ExitStack() as stack:
            with _INSTALLS:
                progress(doing, 0, None)
                self._say(doing)
                layer = stack.enter_context(self._installed(packages, lambda: progress(doing, 0, None)))
            yield layer.content()

    @contextlib.contextmanager
    def _installed(self, packages: Sequence[Package], meanwhile: Callable[[], None]) -> Iterator[Layer]:
        with tools.temporary_folder(self._uv.home) as work:
            (work / "pylock.toml").write_text(_lock_of(packages))
            layer = self._install(["-r", work / "pylock.toml"], work, meanwhile)
            for record in layer.root.glob(f"{self._site_packages}/*.dist-info/RECORD"):
                name = canonicalize_name(record.parent.name.partition("-")[0])
                paths = (line.partition(",")[0] for line in record.read_text(errors="replace").splitlines())
                if any(each.name == name and not each.wheel for each in packages) and any(map(_COMPILED.search, paths)):
                    raise NotBuilt(name)
            yield layer

    def _install(self, words: Sequence[object], work: Path, meanwhile: Callable[[], None]) -> Layer:
        prefix = work / "prefix"
        self._uv.run(["pip", "install", "--no-deps", "--prefix", prefix, *self._target, *words], work, meanwhile)
        # Red Hat's Python keeps compiled packages in lib64.
        for entry in list(prefix.glob("lib*/python3*/site-packages/*")):
            if not SITE_PACKAGES.match(str(entry.relative_to(prefix))):
                os.renames(entry, prefix / self._site_packages / entry.name)
        layer = Layer(prefix)
        for path, info in scan(str(prefix), lambda path: bool(_NOT_PACKED.fullmatch(path)) or path == "lib64"):
            script = (prefix / path).read_bytes() if path.startswith("bin/") and info.st_size < 2**20 else b""
            if script.startswith(b"#!"):
                layer.rewritten[path] = with_shipped_python(script, b"python3")
            else:
                layer.found.append((path, info))
        return layer

    def _package(
        self, entry: Json, base: Path, ranks: Mapping[tags.Tag, int], hashes: Mapping[str, set[str]]
    ) -> Package:
        name, version = canonicalize_name(entry["name"]), entry.get("version", "")
        kept: Json = {key: entry[key] for key in ("name", "version", "index") if key in entry}
        if "directory" in entry:
            return Package(name, version, kept, "", folder=(base / entry["directory"]["path"]).resolve())
        if vcs := entry.get("vcs"):
            return Package(name, version, kept | {"vcs": vcs}, f"{name} {vcs['commit-id']} {vcs.get('subdirectory')}")
        fitting = []
        for key, file in [*(("wheels", each) for each in entry.get("wheels", ())), *entry.items()]:
            if key in ("wheels", "sdist", "archive") and isinstance(file, dict):
                file = file | ({"path": str((base / file["path"]).resolve())} if "path" in file else {})
                wheel = (
                    file.get("name") or unquote(urlsplit(file.get("url", "")).path or file["path"]).rpartition("/")[2]
                )
                wheel = wheel if wheel.endswith(".whl") else ""
                fits = [ranks[tag] for tag in parse_wheel_filename(wheel)[3] if tag in ranks] if wheel else [len(ranks)]
                fitting += [(min(fits), key, file, wheel)] if fits else []
        if not fitting:
            raise InvalidInput(
                f"{name} {version} has no wheel for the nodes, which are {self._platform} and run Python "
                f"{self._python}. Lock a version that has one, or choose another --python."
            )
        allowed = [each for each in fitting if name not in hashes or _hash_of(each[2]) in hashes[name]]
        if not allowed:
            raise InvalidInput(
                f"No file of {name} {version} for the nodes has a hash that the requirements list. Add it."
            )
        _, key, file, wheel = min(allowed, key=lambda each: each[0])
        kept[key] = [file] if key == "wheels" else file
        return Package(name, version, kept, f"{name} {version} {wheel} {_hash_of(file)}", file.get("size"), wheel)

    def _ranks_of_tags(self) -> dict[tags.Tag, int]:
        machine, version = self._platform.machine, as_numbers(self._python)[:2]
        names = (
            name for minor in range(self._glibc_minor, 4, -1) for name in (f"manylinux_2_{minor}", _OLD_TAGS.get(minor))
        )
        platforms, cpython = [f"{name}_{machine}" for name in (*names, "linux") if name], "cp{}{}".format(*version)
        fitting = [
            *tags.cpython_tags(version, [cpython], platforms),
            *tags.compatible_tags(version, cpython, platforms),
        ]
        return {tag: rank for rank, tag in enumerate(fitting)}

    def _markers(self) -> Json:
        return {
            **dict.fromkeys(("python_full_version", "implementation_version"), self._python),
            **dict.fromkeys(("platform_release", "platform_version"), ""),
            "python_version": "{}.{}".format(*as_numbers(self._python)),
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self._platform.machine,
        }


def _hash_of(file: Json) -> str:
    """The file's SHA-256. Where its index gives none, this is another value that tells it from other files."""
    url = urlsplit(file.get("url", ""))
    if "sha256" in (hashes := file.get("hashes", {})):
        return str(hashes["sha256"])
    if "path" in file or url.scheme == "file":
        with open(file.get("path") or unquote(url.path), "rb") as local:
            return hashlib.file_digest(local, "sha256").hexdigest()
    return str(hashes or f"{url.hostname}{url.path}")


def _lock_of(packages: Sequence[Package]) -> str:
    entries = [package.entry for package in packages if not package.folder]
    return tomli_w.dumps({"lock-version": "1.0", "created-by": "submarine", "packages": entries})


def _as_constraint(folder: Path, name: str, version: str) -> str:
    """Makes an empty wheel stand for an installed package, which may be in no index, and returns its constraint."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return f"{name} @ {path.as_uri()}\n"

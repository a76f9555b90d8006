"""Packs the master and the agent as one file, and the runner of functions as another. Python can run each."""

import importlib.util
import io
import struct
import zipfile
from pathlib import Path

_MAIN = "import sys\nfrom submarine_agent.master.entry import main\nsys.exit(main())\n"
_RUNNER_MAIN = "from submarine_runner.main import start\nstart()\n"
_SOURCE = Path(__file__).parents[1]
_NEVER_CHECKED = struct.pack("<IQ", 1, 0)


def build() -> bytes:
    """Returns the launcher script, followed by an archive of the master and the agent."""
    sources = {"__main__.py": _MAIN.encode(), "submarine_agent/__init__.py": b""}
    for package in ("common", "agent", "master"):
        sources |= _sources_of(_SOURCE / package, f"submarine_agent/{package}")
    return _archive((_SOURCE / "master/launcher.sh").read_bytes(), sources)


def build_runner() -> bytes:
    """Returns the runner with the client's own cloudpickle, since its pickles name its functions."""
    import cloudpickle

    sources = {"__main__.py": _RUNNER_MAIN.encode(), **_sources_of(_SOURCE / "common/runner", "submarine_runner")}
    return _archive(b"", sources | _sources_of(Path(cloudpickle.__file__).parent, "cloudpickle"))


def _sources_of(package: Path, name: str) -> dict[str, bytes]:
    members = {}
    for file in package.rglob("*.py"):
        path = f"{name}/{file.relative_to(package)}"
        members[path] = file.read_bytes()
        if bytecode := _bytecode_of(file):
            members[f"{path}c"] = bytecode
    return members


def _bytecode_of(file: Path) -> bytes | None:
    """Returns current bytecode, since Python caches none for an archive. Another version of Python ignores it."""
    try:
        cached, source = Path(importlib.util.cache_from_source(str(file))).read_bytes(), file.stat()
    except OSError:
        return None
    # PEP 552 describes the header: the version, the flags, and what the code was compiled from.
    is_current = cached[4:16] == struct.pack("<III", 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size)
    return cached[:4] + _NEVER_CHECKED + cached[16:] if is_current else None


def _archive(head: bytes, sources: dict[str, bytes]) -> bytes:
    """Makes the same bytes from the same sources, so that the cache holds only one copy."""
    bundle = io.BytesIO()
    bundle.write(head)
    with zipfile.ZipFile(bundle, "a") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return bundle.getvalue()

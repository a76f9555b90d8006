"""The agent as one file, and the runner of functions as another. Each is a zip archive that Python can run."""

import io
import zipfile
from pathlib import Path

from .. import agent

_MAIN = "import sys\nfrom submarine_agent.guard import main\nsys.exit(main())\n"


def build() -> bytes:
    """The launcher script comes before the archive."""
    package = Path(agent.__file__).parent
    sources = {"__main__.py": _MAIN.encode(), **_sources_of(package, "submarine_agent")}
    return _archive((package / "launcher.sh").read_bytes(), sources)


def build_runner() -> bytes:
    """With this very cloudpickle, since its pickles name its own functions."""
    import cloudpickle

    main = Path(agent.__file__).with_name("runner.py").read_bytes()
    return _archive(b"", {"__main__.py": main, **_sources_of(Path(cloudpickle.__file__).parent, "cloudpickle")})


def _sources_of(package: Path, name: str) -> dict[str, bytes]:
    return {f"{name}/{file.relative_to(package)}": file.read_bytes() for file in package.rglob("*.py")}


def _archive(head: bytes, sources: dict[str, bytes]) -> bytes:
    """The same bytes every time, so that the cache holds one copy for each release."""
    bundle = io.BytesIO()
    bundle.write(head)
    with zipfile.ZipFile(bundle, "a") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return bundle.getvalue()

"""The agent as one file: the launcher script, followed by a zip archive that Python can run."""

import io
import zipfile
from pathlib import Path

from .. import agent

_MAIN = "import sys\nfrom submarine_agent.guard import main\nsys.exit(main())\n"


def build() -> bytes:
    """The same bytes every time, so that the cache holds one copy for each release."""
    package = Path(agent.__file__).parent
    sources = {f"submarine_agent/{file.relative_to(package)}": file.read_bytes() for file in package.rglob("*.py")}
    bundle = io.BytesIO()
    bundle.write((package / "launcher.sh").read_bytes())
    with zipfile.ZipFile(bundle, "a") as archive:
        for name, source in sorted({"__main__.py": _MAIN.encode(), **sources}.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return bundle.getvalue()

"""The agent as one file: the launcher script, followed by a zip archive that Python can run."""

import io
import zipfile
from importlib.resources import files

_MAIN = "import sys\nfrom submarine_agent.guard import main\nsys.exit(main())\n"


def build() -> bytes:
    """The same bytes every time, so that the cache holds one copy for each release."""
    package = files("submarine_py.agent")
    sources = {f"submarine_agent/{f.name}": f.read_bytes() for f in package.iterdir() if f.name.endswith(".py")}
    bundle = io.BytesIO()
    bundle.write((package / "launcher.sh").read_bytes())
    with zipfile.ZipFile(bundle, "a") as archive:
        for name, source in sorted({"__main__.py": _MAIN.encode(), **sources}.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return bundle.getvalue()

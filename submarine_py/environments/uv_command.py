"""Calls uv with the user's own indexes and logins, and explains its refusals."""

import configparser
import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tomli_w
from uv import find_uv_bin

from ..errors import InvalidInput, SubmarineError
from . import tools
from .needs import read_text

# These would make uv act on another Python, or skip its check of the lock file.
_NOT_PASSED = ("VIRTUAL_ENV", "UV_PYTHON", "UV_FROZEN", "UV_LOCKED", "UV_COMPILE_BYTECODE", "UV_MANAGED_PYTHON")
# With no compiler, a package that needs one fails at once. What this machine compiled might not run on the nodes.
_NO_COMPILERS = dict.fromkeys(("CC", "CXX", "FC", "RUSTC", "CARGO"), "false")
_OPTION = re.compile(r"""\s*(-[rci]|--(?:requirement|constraint|index-url|extra-index-url)\b)[\s=]*["']?([^\s"']+)""")
_NOT_BUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+)")
_UNREACHABLE = re.compile(r"Request failed|Failed to (fetch|download)|error sending request|HTTP status")
_MOST_FILES = 100


class NotBuilt(InvalidInput):
    def __init__(self, package: str, said: str = "") -> None:
        super().__init__(
            f"{package} has no wheel that the nodes can use, and cannot be built as pure Python. Choose a version that "
            "has one, take it from conda-forge in an environment.yml, or use --python-env." + (said and f"\n{said}")
        )
        self.package = package


class Uv:
    def __init__(self, home: Path, folder: Path, python: Callable[[], str], driver: str) -> None:
        """`folder` is where uv finds the project's settings. `python` gives the program that runs builds."""
        self.home = home
        self.folder = folder
        self._python = python
        self.env = {name: value for name, value in os.environ.items() if name not in _NOT_PASSED} | _NO_COMPILERS
        # The last is for `torch-backend = "auto"`, which would otherwise look at this machine's GPUs.
        self.env |= {
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_LINK_MODE": "hardlink",
            "UV_CUDA_DRIVER_VERSION": driver or "0",
        }

    def use_indexes_of(self, lines: Sequence[str]) -> None:
        """Takes the indexes of a requirements file. As in pip they win, and their logins are needed to install."""
        for found in filter(None, map(_OPTION.match, lines)):
            url = os.path.expandvars(found[2])
            if found[1] in ("-i", "--index-url"):
                self.env["UV_DEFAULT_INDEX"] = url
            elif found[1] == "--extra-index-url":
                self.env["UV_EXTRA_INDEX_URL"] = f"{self.env.get('UV_EXTRA_INDEX_URL', '')} {url}".strip()

    def run(self, words: Sequence[object], work: Path, meanwhile: Callable[[], None] = lambda: None) -> None:
        # Another index would make a uv.lock count as out of date, and uv does not use pip's at home either.
        env = self.env | (self._pips_settings(work) if words[0] == "pip" else {})
        options = ["--python", self._python(), "--quiet", "--color=never", "--system-certs"]
        try:
            tools.run([find_uv_bin(), *words, *options], env, self.folder, meanwhile)
        except tools.ToolFailed as failure:
            raise _explain(str(failure)) from None

    def _pips_settings(self, work: Path) -> dict[str, str]:
        """Gives uv pip's settings as those of the system, which all of uv's own override."""
        folders = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
        if any(Path(folder, "uv/uv.toml").is_file() for folder in (*folders.split(":"), "/etc")):
            return {}
        pips, own = _read_pips_settings(), dict[str, object]()
        if pips.get("index-url"):
            own["index-url"] = pips["index-url"]
        own["extra-index-url"] = pips.get("extra-index-url", "").split()
        own["allow-insecure-host"] = pips.get("trusted-host", "").split()
        own["find-links"] = [
            each for each in pips.get("find-links", "").split() if "://" in each or os.path.exists(each)
        ]
        own["no-index"] = pips.get("no-index", "").lower() in ("1", "true", "yes", "on")
        (work / "uv").mkdir(exist_ok=True)
        (work / "uv/uv.toml").write_text(tomli_w.dumps({name: value for name, value in own.items() if value}))
        certificates = self.env.get("SSL_CERT_FILE") or pips.get("cert")
        return {"XDG_CONFIG_DIRS": f"{work}:{folders}"} | ({"SSL_CERT_FILE": certificates} if certificates else {})


def _read_pips_settings() -> dict[str, str]:
    own = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/Library/Application Support/pip/pip.conf"]
    files += [f"{own}/pip/pip.conf", f"{sys.prefix}/pip.conf", os.environ.get("PIP_CONFIG_FILE", "")]
    parser = configparser.RawConfigParser()
    try:
        parser.read(map(os.path.expanduser, [] if files[-1] == os.devnull else files), "utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        # The error's text would quote a line, which may hold a login.
        raise InvalidInput(
            f"Cannot read {getattr(error, 'source', 'pip.conf')}, which names your index. Mend it."
        ) from None
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def requirement_lines(file: Path) -> Iterator[str]:
    """Yields the lines of a requirements file and of those that it includes. uv refuses what is wrong with them."""
    files = [file.resolve()]
    for each in files:
        with contextlib.suppress(InvalidInput):
            for line in read_text(each, 16 * 2**20).replace("\\\n", " ").splitlines():
                yield (line := re.sub(r"(^|\s)#.*", "", line))
                if (found := _OPTION.match(line)) and "index" not in found[1] and found[1] != "-i":
                    included = (each.parent / found[2]).resolve()
                    files += [included] if included not in files and len(files) < _MOST_FILES else []


def _explain(said: str) -> SubmarineError:
    said = re.sub(r"(?m)^(error: |warning: .*\n)", "", said)
    said = said if len(said) < 3000 else f"{said[:1000]}\n...\n{said[-1500:]}"
    if re.search(r"lockfile.* needs to be updated", said):
        return InvalidInput("The lock file is out of date: the dependencies have changed since. Run `uv lock`.")
    if _UNREACHABLE.search(_NOT_BUILT.sub("", said)) and "No solution" not in said:
        return SubmarineError(f"Cannot use the package index. Check its address, your login and the network.\n{said}")
    if found := _NOT_BUILT.search(said):
        return NotBuilt(found[1], said)
    return InvalidInput(
        f"Cannot solve the requirements for the nodes. Change those named here, or use --python-env.\n{said}"
    )

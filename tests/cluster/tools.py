"""Finding and running the programs that the cluster is built with."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from .errors import ClusterError

# What daemons and containers see: the system's programs, and no virtual environment.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def require(program: str, package: str) -> str:
    found = shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)
    if not found:
        raise ClusterError(f"The test cluster needs `{program}`. On Debian: apt-get install {package}")
    return found


def system_python() -> str:
    found = shutil.which("python3", path=SYSTEM_PATH)
    if not found:
        raise ClusterError("Containers need a system-wide `python3`. On Debian: apt-get install python3")
    return found


def java_home() -> Path:
    chosen = os.environ.get("JAVA_HOME")
    if chosen and Path(chosen, "bin/java").exists():
        return Path(chosen)
    return Path(require("java", "openjdk-17-jre-headless maven")).resolve().parents[1]


def run(*command: str | Path, timeout: float = 60, **options) -> str:
    """Return a command's output, or raise with the end of it."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout, **options)
    except subprocess.TimeoutExpired:
        raise ClusterError(f"`{shlex.join(words)}` did not end within {timeout:g} s.") from None
    if result.returncode:
        raise ClusterError(f"`{shlex.join(words)}` failed:\n{last_lines(result.stdout + result.stderr)}")
    return result.stdout


def last_lines(text: str, count: int = 30) -> str:
    # Java's stack frames would crowd out the message above them.
    lines = [line[:500] for line in text.splitlines() if not line.startswith("\tat ")]
    return "\n".join(lines[-count:])

"""Starting a Python process that outlives the client."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...agent.task import parent_job

_DETACH_SECONDS = 60
# Finds this package even where only the caller's sys.path has it.
_FIND_PACKAGE = "import sys; sys.path.append(sys.argv[1]); "


def detach(code: str, arguments: Sequence[str], lock: int, log_file: Path, **options: Any) -> int:
    """`code` forks, and finds its arguments from `sys.argv[2]` on. Returns the exit code of the parent."""
    options["env"] = parent_job.without_its_variables(options.get("env", os.environ))
    with open(log_file, "wb") as log:
        return subprocess.run(
            [sys.executable, "-P", "-c", _FIND_PACKAGE + code, Path(__file__).parents[3], *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock],
            start_new_session=True,
            timeout=_DETACH_SECONDS,
            **options,
        ).returncode

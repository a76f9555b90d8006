"""Starting a Python process that outlives the client."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...common import parent_job

_DETACH_SECONDS = 60
# Finds this package even where only the caller's sys.path has it.
_FIND_PACKAGE = "import sys; sys.path.append(sys.argv[1]); "


def detach(code: str, arguments: Sequence[str], lock: int, log_file: Path, **options: Any) -> int:
    """Run `code`, which must fork, with `arguments` from `sys.argv[2]` on. Returns the parent's exit code."""
    command = [sys.executable, "-P", "-c", _FIND_PACKAGE + code, str(Path(__file__).parents[3]), *arguments]
    options["env"] = parent_job.without_its_variables(options.get("env", os.environ))
    with open(log_file, "wb") as log:
        options.update(stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lock], start_new_session=True)
        return subprocess.run(command, timeout=_DETACH_SECONDS, **options).returncode

"""Localizers, and containers that are plain processes."""

import os
import subprocess
from pathlib import Path
from typing import NoReturn

from .accounts import LAUNCH_SCRIPT, Account


def localize(account: Account, app_folder: Path, tokens: Path, java: list[str]) -> NoReturn:
    account.copy_in(tokens, app_folder / tokens.name, 0o600)
    os.chdir(app_folder)
    account.become()
    os.execv(java[0], java)


def launch(account: Account, work_dir: Path, pid_file: Path) -> int:
    container = subprocess.Popen(
        ["/bin/bash", work_dir / LAUNCH_SCRIPT],
        cwd=work_dir,
        env={},
        user=account.uid,
        group=account.gid,
        extra_groups=[],
        start_new_session=True,
    )
    publish(pid_file, container.pid)
    code = container.wait()  # As long as the job takes; the NodeManager ends it by signal.
    return 128 - code if code < 0 else code


def publish(path: Path, number: int) -> None:
    """Write a file that the NodeManager polls for, and so must never see empty."""
    draft = Path(f"{path}.tmp")
    draft.write_text(str(number))
    draft.rename(path)

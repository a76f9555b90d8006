"""The system user that containers run as, and the folders that it gets."""

import os
import pwd
import shutil
from pathlib import Path

LAUNCH_SCRIPT = "launch_container.sh"


class Account:
    def __init__(self, user: str, submitter: str) -> None:
        entry = pwd.getpwnam(user)
        self.uid, self.gid = entry.pw_uid, entry.pw_gid
        self.submitter = submitter

    def become(self) -> None:
        os.setgroups([])
        os.setgid(self.gid)
        os.setuid(self.uid)

    def prepare_folders(self, app: str, container: str, local_dirs: str, log_dirs: str) -> Path:
        """Make the submitter's, application's and container's folders. Return the application's first."""
        user_folders = [Path(local, "usercache", self.submitter) for local in local_dirs.split("%")]
        for user_folder in user_folders:
            for part in ("", "filecache", "appcache", f"appcache/{app}"):
                self._make_folder(user_folder / part)
        for logs in log_dirs.split("%"):
            self._make_folder(Path(logs, app))
            self._make_folder(Path(logs, app, container))
        return user_folders[0] / "appcache" / app

    def prepare_work_dir(self, work_dir: Path, script: Path, tokens: Path) -> None:
        self._make_folder(work_dir)
        self.copy_in(script, work_dir / LAUNCH_SCRIPT, 0o700)
        self.copy_in(tokens, work_dir / "container_tokens", 0o600)

    def copy_in(self, source: Path, target: Path, mode: int) -> None:
        shutil.copyfile(source, target)
        target.chmod(mode)
        self.own(target)

    def own(self, path: Path) -> None:
        os.chown(path, self.uid, self.gid)

    def _make_folder(self, path: Path) -> None:
        path.mkdir(mode=0o750, exist_ok=True)
        self.own(path)

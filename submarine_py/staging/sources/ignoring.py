"""Decides which files of a project's folder stay behind: what git ignores, keys and logins, and `.submarineignore`."""

import contextlib
import os
import posixpath
import re
import stat
import subprocess
import tempfile
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ...errors import InvalidInput
from ...job.localization import RESERVED_PREFIX
from .code import without_hook_variables
from .local import Found, scan

OWN_IGNORE_FILE = ".submarineignore"
MOST_FILES = 50_000
_NEVER_SENT = {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_GIT_SECONDS = 60
_LOGINS = re.compile(
    r"(?:^|/)(\.(ssh|aws|azure|kube|gnupg|netrc|pypirc|pgpass|git-credentials)|\.docker/config\.json|\.config/gcloud"
    r"|\.env(\.(?!example|sample|template)[^/]+)?|[^/]+\.keytab|krb5cc_\w+|id_(rsa|dsa|ecdsa|ed25519)|kaggle\.json)$",
    re.IGNORECASE,
)
# With this mode, git names a folder only if a pattern matches the folder itself.
_LIST_IGNORED = ["status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=normal", "--no-renames"]


def git(folder: str | Path, *words: str) -> bytes:
    """Runs git, and returns its output. Raises `OSError` or `subprocess.SubprocessError`."""
    words, env = ("git", "--no-optional-locks", *words), without_hook_variables()
    return subprocess.run(words, capture_output=True, check=True, cwd=folder, env=env, timeout=_GIT_SECONDS).stdout


def _has_git() -> bool:
    """Whether git is installed in version 2.18 or later, which has the options that we use."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return list(map(int, re.findall(rb"\d+", git("/", "--version"))[:2])) >= [2, 18]
    return False


def _ignored_by_git(folder: Path) -> set[str]:
    """Returns the untracked files and folders that git ignores, relative to the folder."""

    def listed(prefix: str, *options: str) -> set[str]:
        entries = os.fsdecode(git(folder, *options, *_LIST_IGNORED, "--ignore-submodules=all", "--", ".")).split("\0")
        paths = (entry[3:] for entry in entries if entry.startswith("!! "))
        return {path.removeprefix(prefix).rstrip("/") if path.startswith(prefix) else "" for path in paths}

    try:
        try:
            ignored = listed(os.fsdecode(git(folder, "rev-parse", "--show-prefix")).removesuffix("\n"))
            # A folder that its repository ignores as a whole is a project of its own.
            if "" not in ignored:
                return ignored
        except subprocess.CalledProcessError:
            if (folder / ".git").exists():
                raise
        with tempfile.TemporaryDirectory() as empty:
            git(empty, "init", "--quiet", "--template=")
            return listed("", f"--git-dir={empty}/.git", "--work-tree=.")
    except (OSError, subprocess.SubprocessError) as error:
        said = " ".join((getattr(error, "stderr", None) or b"").decode(errors="replace").split()) or error
        raise InvalidInput(f"git cannot tell which files of {folder} to send: {said}") from None


class _IgnoreFile(NamedTuple):
    folder: str
    """Its folder below the project's, with a last slash."""
    patterns: GitIgnoreSpec
    exceptions: list[str]
    """Its lines that start with `!`, without that."""

    def may_send_below(self, folder: str) -> bool:
        """Whether one of the exceptions could match something in the folder."""
        below = f"{folder.removeprefix(self.folder)}/"
        # As in git, a pattern with no inner slash matches at any depth.
        starts = (re.split(r"[*?[\\]", line)[0].lstrip("/") if "/" in line[:-1] else "" for line in self.exceptions)
        return any(start.startswith(below) or below.startswith(start) for start in starts)


class Selection:
    """The files of a folder that are sent, in `found`, and the keys and logins that are not, in `logins`."""

    def __init__(self, root: Path, taken: Collection[str], is_home: bool) -> None:
        self._root = root
        self._taken = taken
        self._is_home = is_home
        self._seen: Counter[str] = Counter()
        # A home is only measured, for its refusal, which is not worth git's time.
        self._asks_git = not is_home and _has_git()
        self._ignored = _ignored_by_git(root) if self._asks_git else set()
        # These are the ignore files that apply in each folder, with the strongest first.
        self._ignore_files = {"": self._ignore_files_in("")}
        # These folders are left out, unless an exception sends something that is in them.
        self._searched: set[str] = set()
        self.logins: list[str] = []
        self.found = self._without_searched_folders(scan(str(root), self._is_left_out))

    def _is_left_out(self, path: str) -> bool:
        (folder, name), full, top = posixpath.split(path), f"{self._root}/{path}", path.partition("/")[0]
        if name in _NEVER_SENT or path in self._taken or top.startswith(RESERVED_PREFIX):
            return True
        is_folder, ignore_files = stat.S_ISDIR(os.lstat(full).st_mode), self._ignore_files[folder]
        if is_folder and any(os.path.exists(f"{full}/{mark}") for mark in _ENVIRONMENT_MARKS):
            return True
        spelt = f"{path}/" if is_folder else path
        verdicts = (each.patterns.check_file(spelt.removeprefix(each.folder)).include for each in ignore_files)
        own_verdict = next((verdict for verdict in verdicts if verdict is not None), None)
        is_ignored = (path in self._ignored or folder in self._ignored) if own_verdict is None else own_verdict
        # Only an exception that spells out its name sends a login.
        is_named = any(name in line.split("/") for each in ignore_files for line in each.exceptions)
        if _is_login(path, full) and not (is_named and (is_folder or own_verdict is False)):
            if not own_verdict:
                self.logins.append(spelt)
            return True
        if not is_folder:
            self._seen[top] += not is_ignored
        elif is_ignored and not any(each.may_send_below(path) for each in ignore_files):
            return True
        else:
            self._enter(path, is_ignored or bool(_LOGINS.search(path)))
        is_unreadable = is_folder and (is_ignored or self._is_home) and not os.access(full, os.R_OK | os.X_OK)
        # That many are refused anyway, and counting them all could take very long.
        return (is_ignored and not is_folder) or is_unreadable or self._seen[top] > MOST_FILES + 1

    def _enter(self, folder: str, is_only_searched: bool) -> None:
        parent = posixpath.dirname(folder)
        self._ignore_files[folder] = self._ignore_files_in(folder) + self._ignore_files[parent]
        if is_only_searched:
            self._searched.add(folder)
        if parent in self._ignored or _LOGINS.search(folder):
            self._ignored.add(folder)
        elif self._asks_git and (self._root / folder / ".git").exists():
            self._ignored.update(f"{folder}/{path}" for path in _ignored_by_git(self._root / folder))

    def _ignore_files_in(self, folder: str) -> list[_IgnoreFile]:
        # Without git, its files are read as ours are.
        names = [OWN_IGNORE_FILE] if self._asks_git else [OWN_IGNORE_FILE, ".gitignore"]
        paths = filter(os.path.isfile, (self._root / folder / name for name in names))
        return [_read(path, folder and f"{folder}/") for path in paths]

    def _without_searched_folders(self, found: Found) -> Found:
        kept, needed = [], set()
        for path, info in reversed(found):
            if path in needed or path not in self._searched:
                kept.append((path, info))
                needed.add(posixpath.dirname(path))
        return kept[::-1]


def _is_login(path: str, full: str) -> bool:
    if path.lower().endswith((".pem", ".key")) and os.path.isfile(full) and os.access(full, os.R_OK):
        with open(full, "rb") as file:
            return b"PRIVATE KEY-----" in file.read(65536)
    return bool(_LOGINS.search(path))


def _read(path: Path, folder: str) -> _IgnoreFile:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        exceptions = [line[1:].rstrip() for line in lines if line.startswith("!")]
        return _IgnoreFile(folder, GitIgnoreSpec.from_lines(lines), exceptions)
    except (ValueError, re.error) as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        raise InvalidInput(f"Cannot tell from {path} what to leave out: {why}. Mend that file.") from None

"""Packs a project's folder as one archive, without its history, its environments and what `.gitignore` names."""

import dataclasses
import logging
import os
import posixpath
import stat
import subprocess
from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from ... import settings
from ...common.files import Content
from ...common.protocol.wording import size_text
from ...errors import InvalidInput
from ...job.localization import RESERVED_PREFIX, YARNS_FILES
from ..cache import Item
from .code import without_hook_variables
from .local import Found, item_from, scan

log = logging.getLogger(__name__)
OWN_IGNORE_FILE = ".submarineignore"
_NEVER_SENT = {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_MOST_FILES = 50_000
_KEPT_IN_MEMORY_BYTES = 24 * 2**20
_GIT_SECONDS = 60
# Each ignore file's patterns follow two paths: from its folder down to the project's, and from the project's to its.
_Rules = list[tuple[str, str, GitIgnoreSpec]]


def open_project(source: str, taken: Collection[str], site_settings: settings.Settings) -> Item:
    """Opens the folder. It leaves out `taken`, the paths at which the job puts something else."""
    root = Path(os.path.realpath(os.path.expanduser(source)))
    if not root.is_dir():
        raise InvalidInput(f"The code {source} is not a folder on this machine. For one file, use --localization.")
    is_home = Path(os.path.realpath(Path.home())).is_relative_to(root)
    own_home = os.path.relpath(os.path.realpath(site_settings.home), root)
    found = scan(str(root), _Filter(root, {*taken, *YARNS_FILES, own_home}, is_home).is_left_out)
    files = [(path, info) for path, info in found if not stat.S_ISDIR(info.st_mode)]
    size, limit = sum(info.st_size for _, info in files), site_settings.get(settings.CODE_SIZE_LIMIT)
    amount, advice = f"{_files(len(files))} of {size_text(size)}", f"list them in .gitignore or {OWN_IGNORE_FILE}"
    if is_home:
        raise InvalidInput(
            f"{root} holds your whole home, with any keys and logins in it. {_largest_parts(files)} Go to your "
            f"project's own folder, or name it with --code DIR. To leave out parts of that, {advice}."
        )
    if size > limit * 2**20 or len(files) > _MOST_FILES:
        raise InvalidInput(
            f"{root} has at least {amount} to send, and the most is {_MOST_FILES:,} of {limit:g} MiB. "
            f"{_largest_parts(files)} To leave parts out, {advice}. Data belongs on HDFS, for --data. Or raise "
            f"{settings.CODE_SIZE_LIMIT.name}."
        )
    log.info("Sending %s from %s", amount, root)
    item = item_from(str(root), found)
    content = item.content
    if (content.size or 0) <= _KEPT_IN_MEMORY_BYTES:
        # It is read twice, to hash it and to send it.
        content = Content(cache(lambda: list(item.content.chunks())), content.size)
    # The agent unpacks it, which is much quicker than YARN, and gives each task a copy of its own.
    return dataclasses.replace(item, content=content, archive_suffix="", executables=[])


def commit_of(source: str) -> str | None:
    """Returns the folder's commit, with -dirty if the folder differs. Without a repository or git, returns None."""
    words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--", "."]
    try:
        folder, env = os.path.expanduser(source), without_hook_variables()
        lines = subprocess.run(
            words, capture_output=True, check=True, cwd=folder, env=env, timeout=_GIT_SECONDS
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    suffix = "" if all(line.startswith(b"#") for line in lines) else "-dirty"
    return commit + suffix if commit.isalnum() else None


class _Filter:
    def __init__(self, root: Path, taken: set[str], is_home: bool) -> None:
        self._root = root
        self._taken = taken
        self._is_home = is_home
        self._seen: Counter[str] = Counter()
        # These are each folder's rules, with the strongest first.
        self._rules: dict[str, _Rules] = {"": self._rules_in("") + self._rules_above()}

    def is_left_out(self, path: str) -> bool:
        (folder, name), full, top = posixpath.split(path), f"{self._root}/{path}", path.partition("/")[0]
        if name in _NEVER_SENT or path in self._taken or top.startswith(RESERVED_PREFIX):
            return True
        is_folder = stat.S_ISDIR(os.lstat(full).st_mode)
        if self._is_ignored(f"{path}/" if is_folder else path, self._rules[folder]):
            return True
        if is_folder:
            is_environment = any(os.path.exists(f"{full}/{mark}") for mark in _ENVIRONMENT_MARKS)
            if is_environment or (self._is_home and not os.access(full, os.R_OK | os.X_OK)):
                return True
            self._rules[path] = self._rules_in(path) + self._rules[folder]
        else:
            self._seen[top] += 1
        # That many are refused anyway, and counting them all could take very long.
        return self._seen[top] > _MOST_FILES + 1

    def _is_ignored(self, path: str, rules: _Rules) -> bool:
        verdicts = (spec.check_file(above + path.removeprefix(below)).include for above, below, spec in rules)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _rules_in(self, folder: str) -> _Rules:
        specs = (_read(self._root / folder / name) for name in (OWN_IGNORE_FILE, ".gitignore"))
        return [("", folder and f"{folder}/", spec) for spec in specs if spec]

    def _rules_above(self) -> _Rules:
        """Returns the rules of the repository that the folder is a part of."""
        rules: _Rules = []
        for folder in (self._root, *self._root.parents):
            above = "".join(f"{part}/" for part in self._root.relative_to(folder).parts)
            names = [".gitignore", ".git/info/exclude"] if above else [".git/info/exclude"]
            rules += [(above, "", spec) for name in names if (spec := _read(folder / name))]
            if (folder / ".git").exists():
                # A folder that the repository ignores as a whole is a project of its own.
                return [] if self._is_ignored("", [rule for rule in rules if rule[0]]) else rules
        return []


def _read(path: Path) -> GitIgnoreSpec | None:
    if not os.path.isfile(path):
        return None
    try:
        return GitIgnoreSpec.from_lines(path.read_text("utf-8-sig").splitlines())
    except ValueError as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
        raise InvalidInput(f"Cannot tell from {path} what to leave out: {why}. Mend that file.") from None


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def _largest_parts(files: Found) -> str:
    sizes, counts = Counter[str](), Counter[str]()
    for path, info in files:
        top, slash, _ = path.partition("/")
        sizes[top + slash] += info.st_size
        counts[top + slash] += 1
    # Very many small files are a large part too.
    largest = sorted(sizes, key=lambda top: -(sizes[top] + 4096 * counts[top]))[:5]
    in_files = {top: f" in {_files(counts[top])}" for top in largest if top.endswith("/")}
    parts = (f"{top} ({size_text(sizes[top])}{in_files.get(top, '')})" for top in largest)
    return f"Its largest parts are {', '.join(parts)}." if largest else "It is empty."

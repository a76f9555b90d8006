"""Fetches a job's code into a folder on this machine."""

import os
import posixpath
import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from ...common.checkpoints.mirror import fetch as fetch_file
from ...common.files import Content, LocalFileSystem
from ...common.protocol import name_list
from ...errors import InvalidInput, SubmarineError
from ...job import CodeSync, mask_text
from ...job.secrets import MASK
from ...store import Locations
from .by_scheme import Sources

_FETCH_SECONDS = 1800
# Inside a git hook these name the user's own repository, which must not be touched.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_WEB_LOGIN = re.compile(r"(https?://)([^/:]*)(?::([^/]*))?@(.*)")
_DAEMON_URL = re.compile(r"(https?|git|rsync)://|[^/:]+::")
# The login stays off the command line, which other users of this machine can read.
_CREDENTIAL_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$SYNC_USERNAME" "$SYNC_PASSWORD"; }; f"""


def fetch(sync: CodeSync, folder: Path, locations: Locations, sources: Sources) -> str | None:
    """Fetches the code, and returns its commit if it comes from git."""
    if sync.mode == "git":
        return _git(sync, folder, {})
    if sync.mode == "rsync":
        env = {"RSYNC_PASSWORD": sync.password or os.environ.get("RSYNC_PASSWORD", "")}
        _run(sync, ["rsync", "--archive", "--timeout=300", "--", sync.source, f"{folder}/"], env)
        return None
    location = locations.on_hadoop(sync.source)
    # This refuses a source that is missing or too large.
    item = sources.open(f"{location.uri_prefix}{location.path}")
    target = str(folder / posixpath.basename(location.path))
    if item.archive_suffix:
        for path, entry in location.files.walk(location.path):
            if entry.is_folder:
                Path(target, path).mkdir(parents=True)
            else:
                fetch_file(location.files, posixpath.join(location.path, path), entry, target, path)
    else:
        LocalFileSystem().write(target, Content(partial(location.files.read, location.path)), 0o644)
    return None


def check_without_own_logins(sync: CodeSync) -> None:
    """Refuses a git or rsync source that answers only to this account's keys, agent or credential helper."""
    if not _DAEMON_URL.match(sync.source) and not is_on_disk(sync):
        raise InvalidInput(f"{mask_text(sync.source)} needs your SSH key.")
    with tempfile.TemporaryDirectory(prefix="submarine-code-") as folder:
        env = dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), folder) | {"GIT_CONFIG_GLOBAL": os.devnull}
        env |= {"GIT_CONFIG_COUNT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS": "", "GIT_SSH_COMMAND": "false"}
        if sync.mode == "git":
            _git(sync, Path(folder), env)
        else:
            words = ["rsync", "--list-only", "--timeout=300", "--", sync.source]
            _run(sync, words, {"RSYNC_PASSWORD": sync.password or ""})


def is_on_disk(sync: CodeSync) -> bool:
    return sync.mode != "hdfs" and (sync.source.startswith("file:") or os.path.exists(os.path.expanduser(sync.source)))


def _git(sync: CodeSync, folder: Path, own_env: dict[str, str]) -> str:
    url, username, password = sync.source, sync.username, sync.password
    if login := _WEB_LOGIN.fullmatch(url):
        url = login[1] + login[4]
        username, password = username or unquote(login[2]), password or unquote(login[3] or "")
    elif os.path.exists(os.path.expanduser(url)):
        url = os.path.abspath(os.path.expanduser(url))
    name = re.split(r"[/:]", url.rstrip("/").removesuffix("/.git"))[-1].partition(".git")[0]
    if name in ("", ".", ".."):
        raise InvalidInput(f"Cannot tell the repository's name from {mask_text(sync.source)}. Give its full URL.")
    clone = folder / name
    clone.mkdir()
    env = {"GIT_TERMINAL_PROMPT": "0", "SYNC_USERNAME": username or "", "SYNC_PASSWORD": password or ""}
    options = ["-C", str(clone)]
    if (username or password) and (server := re.match(r"https?://[^/]+", url)):
        # The login is for this server alone, since a submodule may be on another.
        options += ["-c", "credential.helper=", "-c", f"credential.{server[0]}.helper={_CREDENTIAL_HELPER}"]

    def git(*words: str) -> str:
        return _run(sync, ["git", *options, *words], env | own_env)

    git("init", "--quiet")
    git("config", "--", "remote.origin.url", url)
    try:
        git("fetch", "--quiet", "--depth=1", "--", "origin", sync.ref or "HEAD")
    except InvalidInput as error:
        if "shallow" not in str(error):
            raise
        git("fetch", "--quiet", "--", "origin", sync.ref or "HEAD")
    git("checkout", "--quiet", "FETCH_HEAD")
    git("submodule", "--quiet", "update", "--init", "--recursive")
    if not os.environ.get("GIT_LFS_SKIP_SMUDGE") and (pointers := _lfs_pointers(clone)):
        raise InvalidInput(
            f"{mask_text(sync.source)} keeps {name_list(pointers)} in Git LFS, and only pointers came. Install git-lfs "
            "on this machine and run `git lfs install`, or set GIT_LFS_SKIP_SMUDGE=1 to do without those files."
        )
    commit = git("rev-parse", "HEAD").strip()
    # A .git folder can hold logins, and differs from fetch to fetch, which would defeat the cache.
    for history in list(clone.rglob(".git")):
        LocalFileSystem().delete(str(history))
    return commit


def _lfs_pointers(clone: Path) -> list[str]:
    attributes = filter(_is_plain, clone.rglob(".gitattributes"))
    folders = [file.parent for file in attributes if b"filter=lfs" in file.read_bytes()]
    small = {file for folder in folders for file in folder.rglob("*") if _is_plain(file) and file.stat().st_size < 1024}
    return [str(file.relative_to(clone)) for file in small if file.read_bytes().startswith(_LFS_POINTER)]


def _is_plain(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()


def without_hook_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _GIT_HOOK_VARIABLES}


def _run(sync: CodeSync, words: list[str], env: dict[str, str]) -> str:
    source = mask_text(sync.source)
    if not shutil.which(words[0]):
        raise SubmarineError(f"Fetching {source} needs {words[0]} on this machine. Install it.")
    env = without_hook_variables() | env | {"LC_ALL": "C"}
    try:
        done = subprocess.run(
            words, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_FETCH_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise SubmarineError(f"Fetching {source} took over {_FETCH_SECONDS} s.") from None
    if not done.returncode:
        return done.stdout
    said = mask_text(done.stderr.replace(sync.password, MASK) if sync.password else done.stderr).strip()
    if "couldn't find remote ref" in said or "not our ref" in said:
        raise InvalidInput(f"{source} has no branch, tag or commit {sync.ref or 'HEAD'}. Check GIT_SYNC_BRANCH.")
    cause = said.splitlines()[0].rstrip(".") if said else f"{words[0]} exited with code {done.returncode}"
    raise InvalidInput(f"Cannot fetch {source}: {cause}. Check the address and your login.")

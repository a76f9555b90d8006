"""Finds what a job's project needs, from its files and from the `uv run` in its command."""

import fnmatch
import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from pathlib import Path

from ..common.files import Json
from ..errors import InvalidInput
from ..job import Job
from ..job.frameworks.base import COMMAND_START
from ..job.platform import as_numbers
from ..job.secrets import unquoted, words_of

_UV_RUN = re.compile(rf"({COMMAND_START})uv[ \t]+run(?=\s)")
# This is PEP 723's block.
_HEADER = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)
_UV_SWITCHES = ("--frozen", "--locked", "--no-sync", "--offline", "--active", "--quiet", "-q", "--script", "-s", "--")
_UV_FIELDS = {"--with": "packages", "-w": "packages", "--extra": "extras", "--python": "python", "-p": "python"}
_UV_FIELDS |= {"--with-requirements": "requirements"}
_MOST_BYTES = 2**20
_OLDEST_MINOR, _NEWEST_MINOR = 8, 20


class Kind(Enum):
    """The kinds of file that say what a project needs. Each value is a pattern for the file's name."""

    SCRIPT = "*.py"
    UV_LOCK = "uv.lock"
    PYLOCK = "pylock*.toml"
    PYPROJECT = "pyproject.toml"
    CONDA = "*.y*ml"
    REQUIREMENTS = "*"

    @classmethod
    def of(cls, file: Path) -> "Kind":
        return next(kind for kind in cls if fnmatch.fnmatch(file.name.lower(), kind.value))


def with_needs(job: Job) -> Job:
    """Returns the job with the file of its requirements named, and with commands that need no uv in the task."""
    folder = job.code_folder
    if job.requirements:
        file = Path(job.requirements).expanduser().absolute()
        if not file.is_file():
            raise InvalidInput(f'--requirements {job.requirements} is not a file on this machine. For none, give "".')
        job = replace(job, requirements=str(file))
    has_own_python = job.python_env or any(job.image_of(role) for role in job.roles if not role.is_tensorboard)
    may_find = folder and job.requirements is None and (job.builds_environment or not has_own_python)
    if may_find or job.builds_environment:
        job = _without_uv(job)
    if folder:
        job = replace(job, roles=[replace(role, command=_with_python(role.command, folder)) for role in job.roles])
    if folder and may_find and not job.requirements and (found := next(_candidates(job, folder), None)):
        job = replace(job, requirements=str(found))
    if job.extras and not (
        job.requirements and Kind.of(Path(job.requirements)).name in ("UV_LOCK", "PYLOCK", "PYPROJECT")
    ):
        raise InvalidInput(f"--extra {job.extras[0]} needs a project whose pyproject.toml has that extra.")
    return job


def _candidates(job: Job, folder: Path) -> Iterator[Path]:
    words = (unquoted(word[0])[0] for word in words_of(job.roles[0].command))
    script = next((folder / word for word in words if _is_script(word, folder)), None)
    if script and script_header(script) is not None:
        yield script
    if (folder / "pyproject.toml").is_file() and (workspace_of(folder) / "uv.lock").is_file():
        yield workspace_of(folder) / "uv.lock"
    yield from filter(Path.is_file, [folder / "pylock.toml"])
    settings = pyproject_of(folder)
    project = table(settings, "project")
    if project.get("dependencies") or "dependencies" in project.get("dynamic", ()) or job.extras:
        yield from filter(Path.is_file, [folder / "pyproject.toml"])
    yield from filter(Path.is_file, map(folder.joinpath, ("requirements.txt", "environment.yml", "environment.yaml")))
    if "dependencies" in project or table(settings, "tool", "poetry", "dependencies"):
        yield folder / "pyproject.toml"


def _is_script(word: str, folder: Path) -> bool:
    return word.endswith(".py") and len(word) < 255 and not word.startswith("/") and (folder / word).is_file()


def _with_python(command: str, folder: Path) -> str:
    """Has Python run a command that starts with a script, unless the shell could run that by itself."""
    first = next((unquoted(word[0])[0] for word in words_of(command)), "")
    if not _is_script(first, folder) or ("/" in first and (folder / first).stat().st_mode & 0o100):
        return command
    return f"python3 {command.lstrip()}"


def _without_uv(job: Job) -> Job:
    """Takes each `uv run` out of the commands, and makes its flags the job's."""
    fields: Json = {"packages": list(job.packages), "extras": list(job.extras)}

    def rest_of(command: str) -> str:
        words = words_of(command)
        for word in words:
            flag, equals, value = unquoted(word[0])[0].partition("=")
            if flag in ("-m", "--module"):
                return f"python3 -m{command[word.end() :]}"
            if not flag.startswith("-"):
                return ("python3 " if flag.endswith(".py") else "") + command[word.start() :]
            if flag in _UV_FIELDS:
                name, value = _UV_FIELDS[flag], value if equals else next((unquoted(w[0])[0] for w in words), "")
                # As in uv, a comma parts two packages, but not two bounds or two extras of one.
                listed = re.split(r",(?=\s*\w)(?![^\[]*\])", value)
                fields[name] = (
                    [*dict.fromkeys(fields[name] + listed)]
                    if name in ("packages", "extras")
                    else getattr(job, name) or value
                )
            elif flag not in _UV_SWITCHES:
                raise InvalidInput(
                    f"`uv run {flag}` cannot be honoured, since the environment is built at the submit. Leave the flag "
                    "out, and use --requirements, --with, --extra, --python or --env-file."
                )
        raise InvalidInput("`uv run` needs a command or a script to run.")

    def without_uv(command: str) -> str:
        while found := _UV_RUN.search(command):
            command = command[: found.end(1)] + rest_of(command[found.end() :])
        return command

    roles = [replace(role, command=without_uv(role.command)) for role in job.roles]
    if "requirements" in fields and not job.requirements:
        fields["requirements"] = str((job.code_folder or Path.cwd()) / fields["requirements"])
    return replace(job, roles=roles, **fields)


def read_text(file: Path, most_bytes: int = _MOST_BYTES) -> str:
    try:
        if file.stat().st_size > most_bytes:
            raise InvalidInput(f"{file} has over {most_bytes >> 20} MiB, which is too much for a list of packages.")
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        why = "it is not UTF-8. Save it as that" if isinstance(error, UnicodeError) else error.strerror
        raise InvalidInput(f"Cannot read {file}: {why}.") from None


def parse_toml(text: str, where: object) -> Json:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInput(f"Cannot read {where}: {error}.") from None


def pyproject_of(folder: Path) -> Json:
    file = folder / "pyproject.toml"
    return parse_toml(read_text(file), file) if file.is_file() else {}


def table(document: Json, *keys: str) -> Json:
    for key in keys:
        document = found if isinstance(found := document.get(key), dict) else {}
    return document


def script_header(script: Path) -> Json | None:
    with open(script, encoding="utf-8-sig", errors="replace") as file:
        found = _HEADER.search(file.read(_MOST_BYTES))
    return parse_toml(re.sub(r"(?m)^# ?", "", found[1]), f"the header of {script}") if found else None


def workspace_of(folder: Path) -> Path:
    """The root of the uv workspace that the folder is a member of, or else the folder."""
    root = next((parent for parent in folder.parents if (parent / "pyproject.toml").is_file()), None)
    if not root or (folder / "uv.lock").is_file():
        return folder
    workspace, below = table(pyproject_of(root), "tool", "uv", "workspace"), str(folder.relative_to(root))
    is_in = {
        key: any(fnmatch.fnmatch(below, str(each)) for each in workspace.get(key, ())) for key in ("members", "exclude")
    }
    return root if is_in["members"] and not is_in["exclude"] else folder


def python_for(job: Job, file: Path | None) -> str:
    """The version to build with: the one asked for, the project's own, or the allowed one nearest to the client's."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    own, kind = sys.version_info.minor, Kind.of(file) if file else None
    if job.runs_functions and job.python and as_numbers(job.python)[1] != own:
        raise InvalidInput(f"A function from Python 3.{own} runs only in that version. Leave out python={job.python}.")
    wanted = job.python or (f"3.{own}" if job.runs_functions else "")
    if not file or kind == Kind.SCRIPT:
        settings = (script_header(file) if file else None) or {}
    else:
        settings = table(pyproject_of(file.parent), "project")
        pin = file.with_name(".python-version")
        pinned = re.search(r"^[^#\d\n]*(3\.\d+(\.\d+)?)", read_text(pin), re.MULTILINE) if pin.is_file() else None
        wanted = wanted or (pinned[1] if pinned else "")
    try:
        allowed = SpecifierSet(str(settings.get("requires-python", "")))
    except InvalidSpecifier as error:
        raise InvalidInput(f"The requires-python for {file} cannot be read: {error}.") from None
    minors = sorted(range(_OLDEST_MINOR, _NEWEST_MINOR), key=lambda minor: abs(minor - own))
    for version in [wanted] if wanted else (f"3.{minor}" for minor in minors):
        if allowed.contains(version if version.count(".") == 2 else f"{version}.99"):
            return version
        if exact := next((f"{version}.{n}" for n in range(40, -1, -1) if allowed.contains(f"{version}.{n}")), None):
            return exact
    raise InvalidInput(f"The project needs Python {allowed}, and {wanted or 'no version'} is asked for. Change one.")

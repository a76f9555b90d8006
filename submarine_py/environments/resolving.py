"""Turns what a job asks for into a record of what was resolved, and an item for each layer."""

import contextlib
import logging
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from .. import settings
from ..common.protocol.wording import size_text
from ..errors import InvalidInput
from ..job import Job, is_url, mask_text
from ..job.platform import Platform, as_numbers
from ..staging.cache import Item
from ..store.environments import EnvironmentRecord
from . import conda, needs, project_files, tools
from .layers import Layer
from .needs import Kind, table
from .nodes import Ask, Nodes, Question
from .ready import Prefix
from .uv_command import Uv, requirement_lines
from .wheels import Package, Wheels, oldest_glibc_of

log = logging.getLogger(__name__)
_UNKNOWN = Nodes(lack_python=True)
_ASSUMED = Platform("x86_64", "2.28")
# A job that asks for GPUs is taken to have at least CUDA 12's first driver, or solvers would choose builds for the CPU.
_ASSUMED_DRIVER = "525.60.13"
_HASH = re.compile(r"--hash[=\s]+sha256:(\w+)")
# A launch script may call uv, whose work has been done at the submit.
_UV = b"""#!/bin/sh
[ "$1" != sync ] || exit 0
[ "$1" = run ] && shift && while :; do
    case $1 in
        --frozen | --locked | --no-sync | --offline | --active | --quiet | -q | --script | -s | --) shift ;;
        *.py | -m) exec python3 "$@" ;;
        -*) break ;;
        *) exec "$@" ;;
    esac
done
echo "submarine: a task has only a plain 'uv run'. Give the submit what else is needed, as with --with." >&2
exit 2
"""


class Resolver:
    def __init__(self, job: Job, site_settings: settings.Settings, ask: Ask, say: Callable[[str], None]) -> None:
        self._job = job
        self._settings = site_settings
        self._ask = cache(ask)
        self._say = say
        self._project = job.code_folder
        self._file = Path(job.requirements) if job.requirements else None
        self._kind = Kind.of(self._file) if self._file else None
        self._question = Question(is_vital=True)
        self._solutions: list[str] = []
        self._editable: list[Path] = []
        self._items: list[Item] = []

    def resolve(self, may_need_python: bool) -> tuple[EnvironmentRecord, dict[str, Item]]:
        """Returns the record, and the items of its layers and models by the names that the record has for them."""
        job, prefix = self._job, None
        if job.python_env and not is_url(job.python_env) and Path(job.python_env).expanduser().is_dir():
            record = self._ship(prefix := Prefix(Path(job.python_env).expanduser()))
        elif job.python_env:
            if job.packages:
                raise InvalidInput("--with cannot add to an archive. Give the environment's folder as --python-env.")
            nodes = self._ask(Question()) or _UNKNOWN
            record = EnvironmentRecord(mask_text(job.python_env), nodes_lack_python=nodes.lack_python)
        else:
            is_needed = job.builds_environment or (may_need_python and self._nodes_python_is_unfit())
            record = self._build() if is_needed else EnvironmentRecord()
        items = {f"layer {number}: {item.source}": item for number, item in enumerate(self._items)}
        models = self._models()
        record = record._replace(layers=list(items), models=list(models), solutions=self._solutions)
        return record._replace(python_path=sorted(set(self._python_path(prefix)))), items | models

    def _models(self) -> dict[str, Item]:
        if not self._job.hf_models:
            return {}
        from .models import open_model

        return dict(open_model(model, self._say) for model in dict.fromkeys(self._job.hf_models))

    def _nodes_python_is_unfit(self) -> bool:
        """Whether a notebook or a function, which asks for no environment, needs one all the same."""
        job = self._job
        if job.requirements == "" or job.image_of(job.roles[0]):
            return False
        self._question = Question(modules=tuple(job.implied_packages))
        nodes = self._ask(self._question)
        self._question = self._question._replace(is_vital=True)
        is_other_version = job.runs_functions and nodes and nodes.python != "{}.{}".format(*sys.version_info)
        return bool(nodes and (is_other_version or not nodes.has_modules))

    def _ship(self, prefix: Prefix) -> EnvironmentRecord:
        job, limit = self._job, self._settings.get(settings.ENVIRONMENT_SIZE_LIMIT)
        self._items += [layer.as_item(label) for label, layer in prefix.layers(self._project).items()]
        if (size := sum(item.size or 0 for item in self._items)) > limit * 2**20:
            raise InvalidInput(
                f"{prefix.path} holds {size_text(size)}, and the limit for an environment is {limit:g} MiB. Leave out "
                f"packages that the job does not need, or raise {settings.ENVIRONMENT_SIZE_LIMIT.name}."
            )
        if job.runs_functions and as_numbers(prefix.python)[:2] != sys.version_info[:2]:
            own = "{}.{}".format(*sys.version_info)
            raise InvalidInput(
                f"The function is for Python {own}, and {prefix.path} has Python {prefix.python}. Give an environment "
                f"with Python {own}, or `requirements` in its place."
            )
        lines = [*job.packages, *(name for name in job.implied_packages if name not in prefix.distributions)]
        self._question = Question(is_vital=bool(lines))
        if prefix.base_python:
            self._question = self._question._replace(python=shlex.quote(prefix.base_python))
        nodes = self._ask(self._question) or _UNKNOWN
        _refuse_if_unfit(prefix, nodes, self._settings.get(settings.PLATFORM))
        packages = self._add_packages(prefix, lines) if lines else []
        return self._record(str(prefix.path), prefix, packages, nodes.lack_python)

    def _build(self) -> EnvironmentRecord:
        job, file = self._job, self._file
        wanted = conda.read(file) if file and self._kind == Kind.CONDA else conda.EnvironmentFile()
        wanted = wanted.with_python(needs.python_for(job, file), is_forced=bool(job.python) or job.runs_functions)
        prefix = Prefix(conda.install(wanted, self._platform, self._settings, self._say))
        self._solutions.append(prefix.path.name)
        layers = prefix.layers(None, conda.UNUSED)
        self._items += [layer.as_item(label, may_change=False) for label, layer in layers.items()]
        implied = [*job.implied_packages]
        implied += ["tensorboard" for role in job.roles if role.is_tensorboard and not role.image]
        packages = self._add_packages(prefix, [*job.packages, *implied], wanted.pip)
        # Where a setting states the platform, the nodes were not asked, and may have no Python.
        nodes = None if self._settings.get(settings.PLATFORM) else self._ask(self._question)
        source = str(file or ("--with" if job.packages else ""))
        return self._record(source, prefix, packages, not nodes or nodes.lack_python)

    @cached_property
    def _platform(self) -> Platform:
        platform = self._settings.get(settings.PLATFORM)
        if not platform and (nodes := self._ask(self._question)):
            platform = nodes.platform
        if not platform:
            log.warning("The nodes have not been asked yet, so they are taken to be %s.", _ASSUMED)
        platform = platform or _ASSUMED
        self._driver = platform.driver
        return platform._replace(driver=platform.driver or _ASSUMED_DRIVER if self._has_gpus else "")

    @property
    def _has_gpus(self) -> bool:
        return any(role.resources.gpus for role in self._job.roles)

    def _add_packages(self, prefix: Prefix, lines: Sequence[str], pip_section: Sequence[str] = ()) -> list[Package]:
        """Adds layers for the packages of the job's file and for `lines`, on top of those that the prefix has."""
        file, home = self._file, self._settings.home
        uv = Uv(
            home,
            file.parent if file else self._project or Path.cwd(),
            cache(lambda: self._python_here(prefix)),
            self._platform.driver,
        )
        wheels = Wheels(uv, self._platform, prefix.python, self._say)
        locked = self._read_lock(wheels)
        installed = {name: version for name, (version, _) in prefix.distributions.items() if _is_version(version)}
        installed |= {package.name: package.version for package in locked if package.version}
        packages = list(locked or ())
        with contextlib.ExitStack() as stack:
            if pip_section and file:
                work = stack.enter_context(tools.temporary_folder(home))
                (file := work / "pip.txt").write_text("\n".join(_from_folder(uv.folder, line) for line in pip_section))
            inputs = [] if locked or not file or (self._kind == Kind.CONDA and not pip_section) else self._inputs(file)
            listed = list(requirement_lines(file)) if file and inputs and Kind.of(file) == Kind.REQUIREMENTS else []
            uv.use_indexes_of(listed)
            if inputs or lines:
                key = str(self._file or prefix.path), self._project, self._platform, prefix.python, self._job.extras
                self._solutions.append(pins := f"{tools.name_for(*key)}.toml")
                known = {package.name for package in packages}
                solved = wheels.solve(inputs, lines, installed, _hashes_in(listed), tools.solutions_folder(home) / pins)
                packages += [package for package in solved if package.name not in known]
        self._refuse_newer_cuda(packages)
        if (inputs or lines) and as_numbers(self._platform.glibc) < as_numbers(_ASSUMED.glibc):
            largest = sorted(
                (each for each in packages if "manylinux" in each.wheel), key=lambda each: -each.installed_size
            )
            if chosen := ", ".join(f"{package.name} {package.version}" for package in largest[:3]):
                log.info("The nodes' glibc is too old for many new releases. For it, uv chose %s.", chosen)
        self._editable = self._editable_folders(packages)
        own = wheels.editable(self._editable, self._project) if self._project and self._editable else {}
        own_names = {
            canonicalize_name(found[1]) for path in own if (found := re.search(r"/([^/-]+)-[^/]+\.dist-info/", path))
        }
        packages = [package for package in packages if not package.folder and package.name not in own_names]
        self._items += wheels.layers(packages)
        if self._job.builds_environment and all(package.name != "uv" for package in packages) and "uv" not in installed:
            own["bin/uv"] = _UV
        self._items += [Layer(Path(), rewritten=own).as_item("the project's entry points")] if own else []
        return packages

    def _read_lock(self, wheels: Wheels) -> list[Package]:
        file, extras = self._file, self._job.extras
        if file and self._kind == Kind.PYLOCK:
            return wheels.read(file, extras)
        if file and self._kind == Kind.UV_LOCK:
            is_member = self._project and needs.workspace_of(self._project) == file.parent
            return wheels.export(["--project", self._project if is_member else file.parent, *_as_flags(extras)])
        has_lock = file and self._kind == Kind.SCRIPT and Path(f"{file}.lock").is_file()
        return wheels.export(["--script", file]) if has_lock else []

    def _inputs(self, file: Path) -> list[object]:
        """The words that make uv solve the file as `uv run` would at home."""
        if self._kind in (Kind.UV_LOCK, Kind.PYLOCK):
            return []
        if self._kind == Kind.SCRIPT and needs.script_header(file) is None:
            raise InvalidInput(f"{file} has no header that lists what it needs. Add one with `uv add --script`.")
        has_dev_group = self._kind == Kind.PYPROJECT and "dev" in table(
            needs.pyproject_of(file.parent), "dependency-groups"
        )
        return [file, *_as_flags(self._job.extras), *(["--group", f"{file}:dev"] if has_dev_group else [])]

    def _editable_folders(self, packages: Iterable[Package]) -> list[Path]:
        project, folders = self._project, [package.folder for package in packages if package.folder]
        for package in (each for each in packages if each.folder):
            if not (project and package.folder and package.folder.is_relative_to(project)):
                raise InvalidInput(
                    f"The package {package.name} is in {package.folder}, which is not in the folder that is sent. "
                    "Name a folder that holds it with --code, or require a wheel of it."
                )
        own = needs.pyproject_of(project) if project and self._job.builds_environment else {}
        has_entry_points = table(own, "project").keys() & {"scripts", "entry-points"}
        is_package = table(own, "tool", "uv").get("package", "build-system" in own) and "project" in own
        is_wanted = self._kind == Kind.PYPROJECT or (has_entry_points and self._kind not in (Kind.UV_LOCK, Kind.SCRIPT))
        return list(dict.fromkeys([*folders, project] if project and is_package and is_wanted else folders))

    def _python_path(self, prefix: Prefix | None) -> Iterable[str]:
        """The project's folders that no editable install puts on the path, and that an installed copy could hide."""
        if not (project := self._project):
            return
        copies = dict[Path, list[str]]()
        with contextlib.suppress(InvalidInput):
            name = table(needs.pyproject_of(project), "project").get("name")
            copies = {project: [str(name or project.name)]} if name or (project / "setup.py").is_file() else {}
        for name, folder in prefix.installed_from(is_editable=False) if prefix else ():
            copies[folder] = [name, *(each.parent.name for each in folder.glob("*/__init__.py"))]
        editable = [*self._editable, *dict(prefix.installed_from(is_editable=True) if prefix else ()).values()]
        for folder, names in copies.items():
            is_sent = folder.is_relative_to(project) and folder not in editable
            if is_sent and (found := project_files.import_folder(folder, names)):
                yield str(found.relative_to(project))

    def _python_here(self, prefix: Prefix) -> str:
        """A Python of the environment's version that runs on this machine, for uv to build with."""
        version = as_numbers(prefix.python)
        if sys.version_info[:2] == version[:2] and self._kind != Kind.UV_LOCK:
            return sys.executable
        if self._job.python_env or (sys.platform == "linux" and _is_like_this_machine(prefix)):
            return str(prefix.path / "bin/python")
        wanted = conda.EnvironmentFile(specs=["python={}.{}".format(*version)])
        return str(conda.install(wanted, None, self._settings, self._say) / "bin/python")

    def _refuse_newer_cuda(self, packages: Iterable[Package]) -> None:
        cuda = Platform("", "", self._driver).cuda
        for package in packages if cuda and self._has_gpus else ():
            if package.name.startswith("nvidia-cuda-runtime") and as_numbers(package.version)[0] > (cuda or 0):
                raise InvalidInput(
                    f"The requirements bring CUDA {package.version}, and the nodes' driver {self._driver} runs only "
                    f"CUDA {cuda}. Require an older release of your framework, or its build for CUDA {cuda}."
                )

    def _record(
        self, source: str, prefix: Prefix, packages: Sequence[Package], nodes_lack_python: bool
    ) -> EnvironmentRecord:
        versions = {name: version for name, (version, _) in prefix.distributions.items()}
        if prefix.is_conda and self._kind == Kind.CONDA:
            records = (path.stem.rsplit("-", 2) for path in prefix.path.glob("conda-meta/*-*-*.json"))
            versions |= {name: version for name, version, _ in records}
        versions |= {package.name: package.version for package in packages}
        glibc = max([prefix.glibc[0], *(oldest_glibc_of(package.wheel) for package in packages)], key=as_numbers)
        return EnvironmentRecord(
            source=source,
            python=prefix.python,
            packages=[f"{name}=={version}" for name, version in sorted(versions.items())],
            machine=prefix.machine,
            glibc=glibc if prefix.machine else "",
            nodes_lack_python=nodes_lack_python,
        )


def _refuse_if_unfit(prefix: Prefix, nodes: Nodes, stated: Platform | None) -> None:
    machine, glibc = stated[:2] if stated else nodes[:2]
    needed, package = prefix.glibc
    if prefix.machine == "macOS" or (machine and prefix.machine not in ("", machine)):
        why = f"it is for {prefix.machine}, and they run Linux on {machine or 'another processor'}"
    elif glibc and as_numbers(needed) > as_numbers(glibc):
        why = f"its {package} needs glibc {needed}, and they have {glibc}"
    elif prefix.base_python and nodes.machine and as_numbers(nodes.python) != as_numbers(prefix.python)[:2]:
        has = f"Python {nodes.python}" if nodes.python else "no Python"
        why = f"it is a virtual environment of Python {prefix.python}, and they have {has} at {prefix.base_python}"
    else:
        return
    raise InvalidInput(
        f"{prefix.path} cannot run on the nodes: {why}. Leave out --python-env, and one is built for them from the "
        "project's requirements."
    )


def _is_like_this_machine(prefix: Prefix) -> bool:
    import platform

    return prefix.machine == platform.machine() and as_numbers(prefix.glibc[0]) <= as_numbers(platform.libc_ver()[1])


def _hashes_in(lines: Iterable[str]) -> dict[str, set[str]]:
    """The hashes that a requirements file allows, by package. uv's solver passes over them."""
    hashes: dict[str, set[str]] = {}
    for line in lines:
        if (found := _HASH.findall(line)) and (name := re.match(r"\s*(\w[\w.-]*)", line)):
            hashes.setdefault(canonicalize_name(name[1]), set()).update(found)
    return hashes


def _from_folder(folder: Path, line: str) -> str:
    """Makes the path of an included file absolute, since the line is moved to a file in another folder."""
    return re.sub(
        r"^\s*(-[rc]|--requirement|--constraint)\s*(?:file:)?(\S+)",
        lambda found: f"{found[1]} {folder / found[2]}",
        line,
    )


def _as_flags(extras: Iterable[str]) -> list[str]:
    return [f"--extra={extra}" for extra in extras]


def _is_version(text: str) -> bool:
    with contextlib.suppress(InvalidVersion):
        return str(Version(text)) == text
    return False

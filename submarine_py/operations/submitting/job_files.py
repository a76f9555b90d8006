"""Everything that a job's tasks need on their disks: the user's items, and ours."""

import dataclasses
import os
import posixpath
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ... import settings
from ...common.protocol import OutputMode, formats
from ...common.protocol.data import DATA_FILE, DATA_LINK
from ...common.protocol.formats import EnvironmentPlan, FileLink, StoredFile
from ...errors import InvalidInput
from ...job import CodeSync, Job, Localization, Role, mask_text
from ...job.localization import RESERVED_PREFIX
from ...runtimes import Runtime
from ...staging import agent_bundle, archive
from ...staging.cache import Item, Located, item_of
from ...staging.sources import code
from ...staging.sources.by_scheme import Sources
from ...staging.sources.local import open_local
from ...store.environments import EnvironmentRecord

KEYTAB_FILE = f"{formats.LOGINS_FOLDER}/keytab"
CALL_FILE = "call.pickle"
# This key stands for the job's code among the copied sources.
CODE = ""
_PASSWD = b"root:x:0:0:root:/root:/bin/bash\n"
_ANOTHER_HOST = re.compile(r"\s*(?!127\.)\d+(\.\d+){3}\s")
_HOSTS = "127.0.0.1 localhost\n::1 localhost ip6-localhost\n"


@dataclass(frozen=True)
class JobFile:
    link: str
    item: Item
    writable: bool = False
    target: str | None = None
    """The path at which tasks see the file, or None if they use only `link`."""
    source: str | None = None
    """The source as the job names it, or None for a file of ours."""


class JobFiles:
    def __init__(
        self, runtime: Runtime, job: Job, copied: Mapping[str, Item], run_folder: str, fixed_folder: str | None
    ) -> None:
        """Opens every source, so a missing or oversized one is refused before anything is sent."""
        self._runtime = runtime
        self._job = job
        self._copied = copied
        self._run_folder = run_folder
        self._fixed_folder = fixed_folder
        self._sources = Sources(runtime.settings, runtime.locations, runtime.store)
        wanted = dict.fromkeys(item for role in job.roles for item in job.files_of(role))
        self._user_files = {item: self._open(item, f"{RESERVED_PREFIX}_{n}") for n, item in enumerate(wanted)}
        self._common = [JobFile(formats.AGENT_LINK, item_of("the agent", agent_bundle.build()))]
        if job.runs_functions:
            self._common.append(JobFile(formats.RUNNER_LINK, item_of("the runner", agent_bundle.build_runner())))
        self._environment: list[JobFile] = []
        self.commit: str | None = None
        self._code = self._open_code(job.code) if job.code else None

    def add_environment(
        self, environment: EnvironmentRecord, items: Mapping[str, Item], is_offline: bool
    ) -> EnvironmentPlan:
        """Adds the layers, the models, and a Python for containers that have none, unless the store is out of reach."""
        items, archive = {**self._copied, **items}, None if environment.layers else self._job.python_env
        layers = [
            JobFile(f"{formats.LAYER_LINK}{n}", items[name], source=name) for n, name in enumerate(environment.layers)
        ]
        models = [
            JobFile(f"{formats.MODEL_LINK}{n}", items[name], source=name) for n, name in enumerate(environment.models)
        ]
        if archive:
            item = items.get(archive) or self._sources.open_environment(archive)
            layers = [JobFile(f"{formats.LAYER_LINK}0", item, source=archive)]
        spare = None if is_offline else self._spare_python()
        if not spare and layers and environment.nodes_lack_python:
            # Under this name, the master gets it too.
            layers[0] = dataclasses.replace(layers[0], link=formats.PYTHON_LINK)
        self._environment = ([JobFile(formats.PYTHON_LINK, spare)] if spare else []) + layers + models
        links = [file.link for file in layers], [file.link for file in models]
        return EnvironmentPlan(*links, environment.python_path, environment.machine, environment.glibc)

    def _spare_python(self) -> Item | None:
        chosen, default = self._runtime.settings.get(settings.AGENT_PYTHON), self._runtime.store.spare_python
        if chosen:
            return self._copied.get(chosen) or open_whole_environment(chosen, self._sources)
        if self._runtime.store.files.stat(default):
            return dataclasses.replace(item_of("the spare Python", b""), archive_suffix=".tar.gz", in_place=default)
        return None

    def links(self, role: Role) -> list[FileLink]:
        files = self._user_files_of(role)
        return [FileLink(file.link, file.target, file.writable, file.item.executables) for file in files if file.target]

    def locate(self, find: Callable[[Item], Located]) -> "Staged":
        by_role = {role.name: self._files_of(role) for role in self._job.roles}
        job_files = {file.link: file for each in by_role.values() for file in each}
        located = {link: find(file.item) for link, file in job_files.items()}
        # A node keeps one copy of each path, and makes only one link to it, so equal items need paths of their own.
        seen: Counter[str] = Counter()
        for link, file in job_files.items():
            copy = seen[located[link].path]
            seen[located[link].path] += 1
            if copy:
                located[link] = find(dataclasses.replace(file.item, copy=copy, in_place=None))
        names = {formats.PLAN_LINK: formats.PLAN_FILE, formats.KEY_LINK: formats.KEY_FILE}
        if self._job.data:
            names[DATA_LINK] = DATA_FILE
        if self._job.pickled_call:
            names[formats.CALL_LINK] = CALL_FILE
        if self._job.distribute_keytab:
            names[formats.KEYTAB_LINK] = KEYTAB_FILE
        private = [StoredFile(link, posixpath.join(self._run_folder, name)) for link, name in names.items()]
        files = {role: private + [_stored(p, located[p.link]) for p in each] for role, each in by_role.items()}
        return Staged(files, [(file, located[link]) for link, file in job_files.items()])

    def _open(self, wanted: Localization, link: str) -> JobFile:
        item = self._copied.get(wanted.source) or self._sources.open(wanted.source)
        return JobFile(link, item, wanted.writable, wanted.path, wanted.source)

    def _open_code(self, sync: CodeSync) -> JobFile:
        item, self.commit = self._copied.get(CODE), sync.ref
        if not item and sync.is_folder:
            from ...staging.sources.project import commit_of

            item, self.commit = open_folder(self._runtime, self._job, sync), commit_of(sync.source)
        elif not item:
            # The folder lives as long as this object, since the upload reads from it.
            self._fetched = tempfile.TemporaryDirectory(prefix="submarine-code-")
            self.commit = code.fetch(sync, Path(self._fetched.name), self._runtime.locations, self._sources)
            item = dataclasses.replace(open_local(self._fetched.name), source=mask_text(sync.source))
        if sync.is_folder:
            return JobFile(formats.PROJECT_LINK, item, source=CODE)
        target = posixpath.normpath(sync.target)
        return JobFile(f"{RESERVED_PREFIX}_code", self._sources.limited(item), True, target, CODE)

    def _user_files_of(self, role: Role) -> list[JobFile]:
        files = [self._user_files[wanted] for wanted in self._job.files_of(role)]
        return [*files, self._code] if self._code and role.gets_code else files

    def _files_of(self, role: Role) -> list[JobFile]:
        user_files = self._user_files_of(role)
        if not self._job.image_of(role):
            return self._common + self._environment + user_files
        taken = {file.target for file in user_files} | {mount.target for mount in self._job.mounts_of(role)}
        provided = set(self._runtime.cluster.system_files(self._job, role)) - taken
        system = []
        if "/etc/passwd" in provided:
            system.append(JobFile(formats.PASSWD_LINK, item_of("a passwd file", _PASSWD), True, "/etc/passwd"))
        if "/etc/hosts" in provided:
            system.append(JobFile(formats.HOSTS_LINK, item_of("a hosts file", _hosts_file()), True, "/etc/hosts"))
        # Arena's jobs work in /root, which only root may write to in most images. An empty folder is mounted there.
        if "/root" not in taken and any(f"{path}/".startswith("/root/") for path in (*taken, self._job.working_dir)):
            system.append(_empty_folder("root", "an empty /root", "/root"))
        # YARN mounts only what it has localized. A site that takes none of our system files would refuse this too.
        is_allowed = not self._runtime.shares_this_machine and any(self._runtime.settings.get(settings.PROVIDED_FILES))
        if self._fixed_folder and is_allowed and role.outputs != OutputMode.EVENTS:
            system.append(_empty_folder("fixed", "an empty folder", self._fixed_folder))
        return self._common + self._environment + system + user_files


@dataclass(frozen=True)
class Staged:
    """A job's files, each with its path in the store."""

    files: dict[str, list[StoredFile]]
    """The files that each role's containers localize, by role."""
    located: Sequence[tuple[JobFile, Located]]

    def layers(self) -> list[Located]:
        """The files of the environment. The spare Python has no source."""
        links = formats.LAYER_LINK, formats.MODEL_LINK, formats.PYTHON_LINK
        return [at for file, at in self.located if file.link.startswith(links) and file.source is not None]


def open_folder(runtime: Runtime, job: Job, sync: CodeSync) -> Item:
    from ...staging.sources.project import open_project

    inside = posixpath.normpath(job.working_dir or ".") + "/"
    taken = {
        target.removeprefix(inside)
        for role in job.roles
        for target in job.targets_of(role)
        if inside == "./" or target.startswith(inside)
    }
    folder = Path(sync.source).expanduser().resolve()
    for path in job.saved_paths:
        if not (folder / path).resolve().is_relative_to(folder):
            raise InvalidInput(f"--save {path} leads out of the code folder, through a link. Name a real folder.")
    return open_project(sync.source, taken, runtime.settings)


def open_whole_environment(source: str, sources: Sources) -> Item:
    """Opens an archive or a folder of an environment as one item."""
    if not os.path.isdir(folder := os.path.expanduser(source)):
        return sources.open_environment(source)
    from ...environments.conda import UNUSED
    from ...environments.ready import Prefix

    return Prefix(Path(folder)).whole(UNUSED).as_item(source)


def _stored(file: JobFile, located: Located) -> StoredFile:
    mount_at = file.target if file.target and file.target.startswith("/") else None
    return StoredFile(file.link, located.path, bool(file.item.archive_suffix), not file.writable, mount_at)


def _empty_folder(link_name: str, description: str, target: str) -> JobFile:
    content = archive.tar([archive.Member("code")])
    item = dataclasses.replace(item_of(description, b""), content=content, archive_suffix=".tar")
    return JobFile(f"{RESERVED_PREFIX}_{link_name}", item, True, target)


def _hosts_file() -> bytes:
    """A container's /etc/hosts. It has this machine's entries for other hosts, which a cluster with no DNS needs."""
    own = Path("/etc/hosts")
    lines = own.read_text(errors="replace").splitlines() if own.is_file() else []
    return (_HOSTS + "".join(f"{line}\n" for line in lines if _ANOTHER_HOST.match(line))).encode()

"""Everything that a job's tasks need on their disks: the user's items, and ours."""

import dataclasses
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
from ...common.protocol.formats import FileLink, StoredFile
from ...errors import InvalidInput
from ...job import CodeSync, Job, Localization, Role, mask_text
from ...job.localization import RESERVED_PREFIX
from ...runtimes import Runtime
from ...staging import agent_bundle, archive
from ...staging.cache import Located
from ...staging.item import Item, item_of
from ...staging.sources import code
from ...staging.sources.by_scheme import Sources
from ...staging.sources.local import open_local
from ...staging.sources.python_env import open_environment

KEYTAB_FILE = f"{formats.LOGINS_FOLDER}/keytab"
CALL_FILE = "call.pickle"
# Stands for the job's code among the sources that were copied.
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
    """Where tasks see it, unless that is only as `link`."""
    source: str | None = None
    """As the job names it, if it is the user's."""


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
        self._users = {item: self._open(item, f"{RESERVED_PREFIX}_{n}") for n, item in enumerate(wanted)}
        self._for_all = [JobFile(formats.AGENT_LINK, item_of("the agent", agent_bundle.build()))]
        if job.runs_functions:
            self._for_all.append(JobFile(formats.RUNNER_LINK, item_of("the runner", agent_bundle.build_runner())))
        self.commit: str | None = None
        self._code = [self._open_code(job.code)] if job.code else []
        if job.python_env:
            self._for_all.append(JobFile(formats.ENV_LINK, self._environment(job.python_env), source=job.python_env))

    def add_spare_python(self) -> None:
        """Needs the store, unlike the rest."""
        chosen = self._runtime.settings.get(settings.AGENT_PYTHON)
        default = self._runtime.store.spare_python
        if chosen:
            self._for_all.append(JobFile(formats.PYTHON_LINK, self._environment(chosen)))
        elif self._runtime.store.files.stat(default):
            item = dataclasses.replace(item_of("the spare Python", b""), archive_suffix=".tar.gz", in_place=default)
            self._for_all.append(JobFile(formats.PYTHON_LINK, item))

    def links(self, role: Role) -> list[FileLink]:
        return [FileLink(p.link, str(p.target), p.writable, p.item.executables) for p in self._placed(role) if p.target]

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
        private = [
            StoredFile(formats.PLAN_LINK, posixpath.join(self._run_folder, formats.PLAN_FILE)),
            StoredFile(formats.KEY_LINK, posixpath.join(self._run_folder, formats.KEY_FILE)),
        ]
        if self._job.data:
            private.append(StoredFile(DATA_LINK, posixpath.join(self._run_folder, DATA_FILE)))
        if self._job.pickled_call:
            private.append(StoredFile(formats.CALL_LINK, posixpath.join(self._run_folder, CALL_FILE)))
        if self._job.distribute_keytab:
            private.append(StoredFile(formats.KEYTAB_LINK, posixpath.join(self._run_folder, KEYTAB_FILE)))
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
            # Removed with this object, since the upload reads from it.
            self._fetched = tempfile.TemporaryDirectory(prefix="submarine-code-")
            self.commit = code.fetch(sync, Path(self._fetched.name), self._runtime.locations, self._sources)
            item = dataclasses.replace(open_local(self._fetched.name), source=mask_text(sync.source))
        if sync.is_folder:
            return JobFile(formats.PROJECT_LINK, item, source=CODE)
        return JobFile(
            f"{RESERVED_PREFIX}_code", self._sources.limited(item), True, posixpath.normpath(sync.target), CODE
        )

    def _environment(self, source: str) -> Item:
        return self._copied.get(source) or open_environment(source, self._sources)

    def _placed(self, role: Role) -> list[JobFile]:
        return [self._users[wanted] for wanted in self._job.files_of(role)] + self._code * role.gets_code

    def _files_of(self, role: Role) -> list[JobFile]:
        users = self._placed(role)
        if not self._job.image_of(role):
            return self._for_all + users
        taken = {file.target for file in users} | {mount.target for mount in self._job.mounts_of(role)}
        provided = set(self._runtime.cluster.system_files(self._job, role)) - taken
        system = []
        if "/etc/passwd" in provided:
            system.append(JobFile(formats.PASSWD_LINK, item_of("a passwd file", _PASSWD), True, "/etc/passwd"))
        if "/etc/hosts" in provided:
            system.append(JobFile(formats.HOSTS_LINK, item_of("a hosts file", _hosts_file()), True, "/etc/hosts"))
        # Arena's jobs work in /root, which images close to a task that is not root. An empty folder takes its place.
        if "/root" not in taken and any(f"{path}/".startswith("/root/") for path in (*taken, self._job.working_dir)):
            system.append(JobFile(f"{RESERVED_PREFIX}_root", _empty_folder("an empty /root"), True, "/root"))
        # YARN mounts only what it has localized. A site that takes none of our system files would refuse this too.
        is_allowed = not self._runtime.shares_this_machine and any(self._runtime.settings.get(settings.PROVIDED_FILES))
        if self._fixed_folder and is_allowed and role.outputs != OutputMode.EVENTS:
            system.append(
                JobFile(f"{RESERVED_PREFIX}_fixed", _empty_folder("an empty folder"), True, self._fixed_folder)
            )
        return self._for_all + system + users


@dataclass(frozen=True)
class Staged:
    """A job's files, each with its path in the store."""

    files: dict[str, list[StoredFile]]
    """By role."""
    located: Sequence[tuple[JobFile, Located]]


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


def _stored(file: JobFile, located: Located) -> StoredFile:
    mount_at = file.target if file.target and file.target.startswith("/") else None
    return StoredFile(file.link, located.path, bool(file.item.archive_suffix), not file.writable, mount_at)


def _empty_folder(description: str) -> Item:
    content = archive.tar([archive.Member("code")])
    return dataclasses.replace(item_of(description, b""), content=content, archive_suffix=".tar")


def _hosts_file() -> bytes:
    """It hides the node's own. A cluster with no DNS has its names in this machine's file as well."""
    own = Path("/etc/hosts")
    lines = own.read_text(errors="replace").splitlines() if own.is_file() else []
    return (_HOSTS + "".join(f"{line}\n" for line in lines if _ANOTHER_HOST.match(line))).encode()

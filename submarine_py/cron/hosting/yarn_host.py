"""Runs the scheduler as the master of a YARN application that has no other container. YARN restarts it."""

import contextlib
import os
import posixpath
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

from ... import settings
from ...common.files import Content, LocalFileSystem, content_of
from ...common.protocol import formats
from ...errors import SubmarineError
from ...hadoop.errors import Refused
from ...runtimes import Runtime
from ...runtimes.base import APPLICATION_MASTER
from ...runtimes.yarn import admission, direct
from ...runtimes.yarn.direct import APPLICATION_TYPE, Application
from ...runtimes.yarn.routes import explain_refusal
from ...runtimes.yarn.runtime import YarnRuntime
from ...staging import archive
from ...store import Record
from ..stored import Generation
from . import program
from .host import SCHEDULER_JOB, Host, HostState

_MEMORY_MB = SCHEDULER_JOB.roles[0].resources.memory_mb
_RESTARTS = direct.restart_options(20)
# The script unpacks these two archives, since a node without Hadoop's native library forks for each file.
_PROGRAM = "__submarine_program"
_SITE = "__submarine_site"
_SCRIPT = f"""set -e
mkdir -p -m 700 program site
tar -xf {_PROGRAM} -C program
tar -xf {_SITE} -C site
export HADOOP_USER_NAME={{user}}
export HOME="$PWD" TMPDIR="$PWD/tmp" HADOOP_CONF_DIR="$PWD/site" SUBMARINE_HOME="$PWD/home"
{{krb5_config}}
exec /bin/sh program/run {{code}}
"""


class YarnHost(Host):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        assert isinstance(runtime, YarnRuntime)
        self._applications = runtime.applications
        self._resource_manager = runtime.applications.resource_manager

    def why_cannot_start(self) -> str | None:
        if self.runtime.locations.access.login and not self.runtime.settings.get(settings.KEYTAB):
            return "It would outlive your ticket, so on a Kerberised cluster it needs --keytab and --principal."
        if sys.platform != "linux":
            return "It runs this client's own Python and libraries, so the client must be on Linux."
        return None

    def start(self, generation: Generation) -> None:
        runtime, folder = self.runtime, self.generations.folder_of(generation.number)
        job = replace(SCHEDULER_JOB, name=_application_name(generation), queue=generation.queue)
        self._check_room_for_a_run(self._applications.queue_of(job.queue))
        runtime.check(job)
        site = self._site_files()
        members = [archive.Member(name, len(data), read=partial(list, [data])) for name, data in site.items()]
        contents = {
            formats.AGENT_LINK: content_of(self._script(generation, site).encode()),
            _PROGRAM: self._program(),
            _SITE: archive.tar(members),
        }
        runtime.store.files.make_folder(folder)
        files = [formats.StoredFile(link, posixpath.join(folder, link.strip("_"))) for link in contents]
        for file in files:
            runtime.store.files.write(file.path, contents[file.link])
        application = Application(
            id=generation.application_id,
            name=job.name,
            queue=job.queue,
            command=formats.agent_command(),
            memory_mb=_MEMORY_MB,
            files=files,
            options=_RESTARTS,
        )
        try:
            self._applications.submit(application)
        except Refused as refusal:
            raise explain_refusal(refusal, job.name) from None

    def state(self, generation: Generation) -> HostState:
        report = self.runtime.report(self._record(generation))
        return HostState.UNSEEN if not report else HostState.LIVE if report.live else HostState.ENDED

    def where_to_look(self, generation: Generation) -> str:
        return f"See `submarine logs {generation.application_id}`."

    def stderr_tail(self, generation: Generation) -> str:
        with contextlib.suppress(SubmarineError, OSError):
            file = self.runtime.log_files(self._record(generation)).find(APPLICATION_MASTER, None, formats.STDERR_LOG)
            if file and file.size:
                tail = b"".join(file.read(max(0, file.size - 1000))).decode(errors="replace")
                return " ".join(tail.splitlines()[-2:])
        report = self.runtime.report(self._record(generation))
        return report.diagnostics.partition("\n")[0] if report else ""

    def _check_room_for_a_run(self, queue: str) -> None:
        """Refuses if schedulers would fill the queue's share for masters. They stay, so no job could ever start."""
        live = self._resource_manager.applications(applicationTypes=APPLICATION_TYPE, states="RUNNING")
        schedulers = [each for each in live if each["name"].startswith(f"{SCHEDULER_JOB.name}-")]
        in_queue = [each for each in schedulers if each["queue"].removeprefix("root.") == queue.removeprefix("root.")]
        others = [_MEMORY_MB for each in in_queue if each["user"] != self.runtime.user]
        admission.check_room_for_masters(self._resource_manager, queue, [_MEMORY_MB, direct.memory_for(1)], others)

    def _program(self) -> Content:
        if os.path.exists(_PROGRAM):  # This is a scheduler that starts its successor.
            return Content(partial(LocalFileSystem().read, _PROGRAM), os.path.getsize(_PROGRAM))
        return program.pack(with_kerberos=bool(self.runtime.locations.access.login))

    def _site_files(self) -> dict[str, bytes]:
        """Returns the client's own configuration, which is known to work, and its login."""
        site_settings, access = self.runtime.settings, self.runtime.locations.access
        configuration = site_settings.configuration
        values = {key: configuration.get(key) for key in configuration} | site_settings.own_texts(settings.KEYS)
        keytab = access.login and site_settings.get(settings.KEYTAB)
        logins = [(settings.KEYTAB, "keytab", keytab), (settings.CA_BUNDLE, "ca-bundle.pem", access.verify)]
        files = {"yarn-site.xml": _as_xml({})}
        for key, name, path in logins:
            values.pop(key.name, None)
            if isinstance(path, str) and Path(path).expanduser().is_file():
                files[name], values[key.name] = Path(path).expanduser().read_bytes(), f"site/{name}"
        if access.login and os.path.isfile(os.environ.get("KRB5_CONFIG", "")):
            files["krb5.conf"] = Path(os.environ["KRB5_CONFIG"]).read_bytes()
        if not access.login:
            values.pop(settings.PRINCIPAL.name, None)
        # Each schedule has the user's settings as they were when it was made.
        for name in site_settings.own_texts(key for key in settings.KEYS if not settings.is_about_connecting(key)):
            del values[name]
        return files | {"core-site.xml": _as_xml(values)}

    def _script(self, generation: Generation, site: Mapping[str, bytes]) -> str:
        # The library path was for the shipped interpreter alone, and would mislead git.
        code = f"import os; del os.environ['LD_LIBRARY_PATH']; from {__package__}.yarn_master import main; "
        code += f"main({generation.number}, {self._resource_manager.scheduler_addresses()!r})"
        krb5_config = 'export KRB5_CONFIG="$PWD/site/krb5.conf"' if "krb5.conf" in site else ""
        return _SCRIPT.format(user=shlex.quote(self.runtime.user), krb5_config=krb5_config, code=shlex.quote(code))

    def _record(self, generation: Generation) -> Record:
        name = _application_name(generation)
        return Record(name, 0, "", self.runtime.user, "", [], application_id=generation.application_id)


def _application_name(generation: Generation) -> str:
    return f"{SCHEDULER_JOB.name}-{generation.number}"


def _as_xml(values: Mapping[str, str]) -> bytes:
    items = (f"<property><name>{escape(k)}</name><value>{escape(v)}</value></property>\n" for k, v in values.items())
    return f"<configuration>\n{''.join(items)}</configuration>\n".encode()

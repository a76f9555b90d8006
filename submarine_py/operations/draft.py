"""Works out all that a submit would store and send. A dry run prints this; a submit carries it out."""

import os
import posixpath
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import settings
from ..agent import formats
from ..agent.filesystem import content_of
from ..agent.formats import Json, Placement, Plan, RolePlan
from ..job import placeholders, secrets
from ..job.localization import RESERVED_PREFIX, Localization
from ..job.model import Job, Role
from ..runtimes.base import Launch, Runtime, StoredFile
from ..staging import agent_bundle
from ..staging.cache import Located
from ..staging.item import Item
from ..staging.local_source import open_local
from ..staging.records import Record, RoleRecord


class Draft:
    def __init__(self, runtime: Runtime, job: Job) -> None:
        """Refuses what can be refused with no request to the cluster."""
        self.job = job
        self._runtime = runtime
        self._store = store = runtime.store
        self.run_id = time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(3).hex()
        self.folder = store.run_folder(job.name, self.run_id)
        checkpoint_path = job.checkpoint_path or store.uri(store.default_checkpoint_path(job.name))
        self._paths = {
            "input_path": job.input_path,
            "checkpoint_path": checkpoint_path,
            "saved_model_path": job.saved_model_path or checkpoint_path,
        }
        wanted = dict.fromkeys(item for role in job.roles for item in job.files_of(role))
        self._links = {item: f"{RESERVED_PREFIX}_{number}" for number, item in enumerate(wanted)}
        self._items = {item: open_local(item.source) for item in wanted}
        self.plan = self._plan()

    def locate(self, find: Callable[[Item], Located]) -> "Staged":
        bundle = agent_bundle.build()
        agent = find(Item(source="the agent", size=len(bundle), content=content_of(bundle)))
        located = {wanted: find(item) for wanted, item in self._items.items()}
        own = [
            StoredFile(formats.AGENT_LINK, agent.path, reusable=True),
            StoredFile(formats.PLAN_LINK, posixpath.join(self.folder, formats.PLAN_FILE)),
            StoredFile(formats.KEY_LINK, posixpath.join(self.folder, formats.KEY_FILE)),
        ]
        users = {
            wanted: StoredFile(self._links[wanted], at.path, bool(at.item.archive_suffix), not wanted.writable)
            for wanted, at in located.items()
        }
        files = {role.name: own + [users[item] for item in self.job.files_of(role)] for role in self.job.roles}
        return Staged(Launch(self.job, self.run_id, files), agent, located)

    def record(self, number: int) -> Record:
        job = self.job
        paths = {name: path and secrets.mask_text(path) for name, path in self._paths.items()}
        return Record(
            name=job.name,
            number=number,
            run_id=self.run_id,
            user=self._runtime.user,
            framework=job.framework,
            roles=[_role_record(role) for role in job.roles],
            created=time.time(),
            start_timeout=self.plan.start_timeout,
            stop_grace=self.plan.stop_grace,
            run_parameters=_pasteable([self._masked(secrets.mask_argument(word)) for word in job.run_parameters]),
            queue=job.queue,
            input_path=paths["input_path"],
            checkpoint_path=paths["checkpoint_path"],
            saved_model_path=paths["saved_model_path"],
        )

    def preview(self, staged: "Staged") -> Json:
        roles = [
            {
                "name": role.name,
                "replicas": role.replicas,
                "command": self._masked(secrets.mask_text(role.command)),
                "env": secrets.mask_env(role.env),
            }
            for role in self.plan.roles
        ]
        files = [
            {"source": at.item.source, "target": wanted.path, "bytes": at.item.size, "upload": not at.present}
            for wanted, at in staged.located.items()
        ]
        service = self._runtime.request(staged.launch) if self._runtime.name != "local" else None
        return {"runtime": self._runtime.name, "service": service, "roles": roles, "files": files}

    def _masked(self, text: str) -> str:
        """A secret variable's value may have been pasted into a command as well."""
        for value in self.plan.secrets:
            if len(value) >= 8:
                text = text.replace(value, secrets.MASK)
        return text

    def _plan(self) -> Plan:
        job, get = self.job, self._runtime.settings.get
        return Plan(
            job=job.name,
            framework=job.framework,
            tf_chief_name=get(settings.TF_CHIEF_NAME, job.tf_chief_name),
            roles=[self._role_plan(role) for role in job.roles],
            store=self._store.description,
            run_folder=self.folder,
            start_timeout=get(settings.START_TIMEOUT, job.start_timeout),
            finish_grace=get(settings.FINISH_GRACE, job.finish_grace),
            stop_grace=get(settings.STOP_GRACE),
            heartbeat_timeout=get(settings.HEARTBEAT_TIMEOUT),
            secrets=sorted({value for role in job.roles for value in secrets.secret_values(job.env_of(role))}),
        )

    def _role_plan(self, role: Role) -> RolePlan:
        path_variables = {placeholders.variable_of(name): path for name, path in self._paths.items() if path}
        return RolePlan(
            name=role.name,
            replicas=role.replicas,
            end_rule=role.end_rule,
            command=placeholders.fill(role.command, self._paths),
            env={**path_variables, **self.job.env_of(role)},
            files=[
                Placement(self._links[item], item.path, item.writable, self._items[item].executables)
                for item in self.job.files_of(role)
            ],
        )


@dataclass(frozen=True)
class Staged:
    """A draft whose files have their places in the store."""

    launch: Launch
    agent: Located
    located: dict[Localization, Located]


def _role_record(role: Role) -> RoleRecord:
    resources = role.resources
    return RoleRecord(
        role.name, role.replicas, role.end_rule, resources.memory_mb, resources.vcores, dict(resources.other)
    )


def _pasteable(words: Sequence[str]) -> str:
    """One line that a shell splits into these very words."""

    def quote(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        escaped = re.sub(r"[\\']", r"\\\g<0>", word).replace("\n", r"\n")
        return "$'" + "".join(c if c.isprintable() else _as_bytes(c) for c in escaped) + "'"

    return " ".join(map(quote, words))


def _as_bytes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))

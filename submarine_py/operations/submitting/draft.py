"""Works out all that a submit would store and send. A dry run prints this; a submit carries it out."""

import base64
import hashlib
import os
import posixpath
import re
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from ... import settings
from ...common import notices
from ...common.files import Json, documents
from ...common.protocol import Plan, RolePlan, StorePath, formats
from ...common.protocol.data import DATA_FILE, DataList
from ...errors import InvalidInput
from ...job import FRAMEWORKS, Job, Role, is_url, placeholders, secrets
from ...job.secrets import pasteable
from ...runtimes import Launch, Request, Runtime
from ...staging import run_key
from ...staging.cache import Item, Progress
from ...store import ManifestFolder, Manifests, Record, RoleRecord, new_run_id
from ...store.environments import EnvironmentRecord
from ...store.records import Label
from ..run_outputs import not_resumed
from ..trials import objective_of, trial_files, trial_list_of
from . import environment, keys, stored_job
from .data_sets import JobData
from .job_files import CALL_FILE, KEYTAB_FILE, JobFiles, Staged
from .limits import limits_of
from .predecessors import Predecessors

_USES_CHECKPOINT_PATH = re.compile(r"%(checkpoint|saved_model)_path%|SUBMARINE_(CHECKPOINT|SAVED_MODEL)_PATH")


class Draft:
    def __init__(
        self,
        runtime: Runtime,
        job: Job,
        copied: Mapping[str, Item] | None = None,
        resolved_before: EnvironmentRecord | None = None,
        probe: environment.Probe | None = None,
    ) -> None:
        """`copied` has the items that are already in the store, by source. They are used in place of those sources.

        With `resolved_before`, they include that environment's layers. Otherwise `probe` may ask the nodes.
        """
        self._environment, self._probe = resolved_before, probe
        self._layers: Mapping[str, Item] = {}
        self.as_submitted = job = job if resolved_before else environment.with_needs(job)
        """The job before defaults and data were resolved, which a rerun starts from."""
        self._predecessors = Predecessors(runtime, job)
        data = JobData(runtime, job, self._predecessors)
        self._lists, self._data = data.lists, data.lists.get(DATA_FILE, [])
        self._sets = [each for sets in data.lists.values() for each in sets]
        self.job = job = with_site_defaults(runtime, replace(data.job, after=self._predecessors.names))
        self.runtime = runtime
        self.run_id = new_run_id()
        self.folder = runtime.store.run_folder(job.name, self.run_id)
        self.outputs = runtime.locations.for_agents(job.checkpoint_path) if job.checkpoint_path else None
        """Where outputs are stored. It is None only for a job that has none."""
        self.has_default_checkpoint_path = job.saves_outputs and not self.outputs
        """This is so too if only the job's own code can write to the path that it names."""
        if self.has_default_checkpoint_path:
            self.outputs = runtime.store.location(runtime.store.default_checkpoint_path(job.name))
        self._outputs_place = self.outputs.place if self.outputs else None
        self.names_checkpoint_path = any(_USES_CHECKPOINT_PATH.search(role.command) for role in job.roles)
        """Whether a command is given the checkpoint path, and so may write there by itself."""
        # A pool would need a manifest for each trial. In the default path, the run's period identifies its files.
        self._has_manifests = not ((job.sweep or job.map) and self.has_default_checkpoint_path)
        self._fixed_folder = self._fixed_folder_path()
        self._may_mount = runtime.settings.get(settings.FIXED_PATH) == "mount"
        self._mounted_folder = self._fixed_folder if self._may_mount else None
        self.files = JobFiles(runtime, job, copied or {}, self.folder, self._mounted_folder)
        self._paths = self._path_texts()
        self._secrets = self._secret_values()
        self._roles = [self._role_plan(role) for role in job.roles]
        self._keytab = self._read_keytab()
        self._plan = self._plan_before_staging()

    def add_environment(self, progress: Progress | None, is_offline: bool = False) -> None:
        """This can take minutes, so it comes after every check that is quick."""
        if not self._environment:
            self._environment, self._layers = environment.resolve(self.runtime, self.job, self._probe, progress)
        self._plan = self._plan._replace(
            environment=self.files.add_environment(self._environment, self._layers, is_offline)
        )

    def environment_in(self, staged: Staged) -> EnvironmentRecord | None:
        """What was resolved, with an id that its layers give it."""
        if not self._environment or not (paths := sorted(at.path for at in staged.layers())):
            return self._environment if self._environment and self._environment.python_path else None
        return self._environment._replace(id=hashlib.sha256(repr(paths).encode()).hexdigest()[:12])

    def launch(self, staged: Staged, application_id: str | None = None, is_scheduled: bool = False) -> Launch:
        outputs, data = self._outputs_place, [StorePath(each.store, each.root) for each in self._sets]
        files, mounted = staged.files, self._mounted_folder
        return Launch(self.job, self.run_id, self.folder, files, outputs, application_id, is_scheduled, data, mounted)

    def private_files(self, staged: Staged, request: Request, is_scheduled: bool = False) -> dict[str, bytes]:
        """The files that the run's folder must hold, by name."""
        facts = self.runtime.cluster.agent_facts(self.job)
        hdfs = self.runtime.locations.hdfs_for_tasks(self.job.paths)
        plan = self._plan._replace(outputs=self._outputs_place, yarn=request.yarn, hdfs=hdfs, **facts)
        plan = plan._replace(receiver=receiver_of(self.job, is_scheduled))
        if hdfs or (self.outputs and self.outputs.description):
            plan = plan._replace(umask=self.runtime.locations.site.umask)
        if self.job.resume and self.outputs and not (self.job.sweep or self.job.map):
            plan = plan._replace(not_resumed=not_resumed(self.runtime, self.job.name, self.outputs.place))
        files = {formats.PLAN_FILE: documents.encode(plan), formats.KEY_FILE: run_key.create(self.run_id)}
        stored = stored_job.for_rerun(self.runtime, self.as_submitted, staged, self.files.commit)
        files[stored_job.JOB_FILE] = documents.encode(stored)
        files |= {name: documents.encode(DataList(sets)) for name, sets in self._lists.items()}
        files |= {CALL_FILE: base64.b64decode(self.job.pickled_call)} if self.job.pickled_call else {}
        if self.job.sweep:
            files |= trial_files(self.runtime, self.job, self.job.sweep, self.run_id, self._outputs_place)
        return files | ({KEYTAB_FILE: self._keytab} if self._keytab else {})

    def _plan_before_staging(self) -> Plan:
        """The plan, without the facts about the cluster that `private_files` adds."""
        job, get, store = self.job, self.runtime.settings.get, self.runtime.store
        logdir = None if is_url(job.logdir or "") else job.logdir
        manifests = Manifests(store).path_of(ManifestFolder(job.name, self.run_id, job.resume))
        return Plan(
            job=job.name,
            framework=job.framework,
            tf_chief_name=get(settings.TF_CHIEF_NAME, job.tf_chief_name),
            roles=self._roles,
            store=store.description,
            run_folder=self.folder,
            start_timeout=get(settings.START_TIMEOUT, job.start_timeout),
            finish_grace=get(settings.FINISH_GRACE, job.finish_grace),
            stop_grace=get(settings.STOP_GRACE),
            heartbeat_timeout=get(settings.HEARTBEAT_TIMEOUT),
            secrets=self._secrets,
            outputs=None,
            resume=job.resume,
            copy_interval=get(settings.COPY_INTERVAL),
            last_copy_timeout=get(settings.LAST_COPY_TIMEOUT),
            all_jobs_folder=store.jobs if not job.saves_outputs and not job.checkpoint_path else None,
            site_files=self._site_files(),
            shell=job.shell,
            working_dir=job.working_dir,
            logdir=posixpath.normpath(posixpath.join(job.working_dir or "", logdir)) if logdir else None,
            remote_logdir=self._remote_logdir(),
            retries=job.retries,
            min_workers=job.least_workers,
            pool=_pool_plan(job),
            resize_interval=get(settings.RESIZE_INTERVAL),
            principal=get(settings.PRINCIPAL) if job.distribute_keytab else None,
            run_timeout=job.run_timeout,
            manifest_folder=manifests if self._has_manifests else None,
            saved_paths=job.saved_paths,
            working_dir_bytes=get(settings.WORKING_DIR_LIMIT) * 2**20 if job.code and job.code.is_folder else None,
            fixed_folder=self._fixed_folder,
            may_mount=self._may_mount,
            is_shared=job.share,
            limits=limits_of(self.runtime, job),
            after=self._predecessors.awaited,
        )

    def record(self, number: int, staged: Staged, request: Request) -> Record:
        job, plan = self.job, self._plan
        places = (posixpath.split(at.path) for _, at in staged.located)
        paths: Json = {name: path and secrets.mask_text(path) for name, path in self._paths.items()}
        shard_counts = (
            sum(1 for file in each.files if file.size) for each in self._data if each.sharded and each.files
        )
        return Record(
            name=job.name,
            number=number,
            run_id=self.run_id,
            user=self.runtime.user,
            framework=job.framework,
            roles=[self._role_record(role) for role in job.roles],
            created=time.time(),
            start_timeout=plan.start_timeout,
            queue_timeout=plan.limits.queue_timeout,
            stop_grace=plan.stop_grace,
            heartbeat_timeout=plan.heartbeat_timeout,
            cached=sorted({name for folder, name in places if folder == self.runtime.store.cache}),
            resumed=job.resume,
            lists_outputs=self._has_manifests and not self.names_checkpoint_path and not job.map,
            run_parameters=pasteable(secrets.mask_arguments(job.run_parameters, self._secrets)),
            links=[formats.TaskLink(link.label, link.scheme, link.task, link.port) for link in job.quicklinks],
            commit=self.files.commit,
            environment=self.environment_in(staged),
            priority=job.priority,
            labels=[Label(*pair) for pair in secrets.mask_env(job.labels, self._secrets).items()],
            queue=job.queue,
            route=request.route,
            min_workers=job.least_workers,
            trials=len(job.sweep.trials) if job.sweep else None,
            has_result=bool(job.pickled_call) and not job.is_pool,
            objective=objective_of(job.sweep) if job.sweep else None,
            after=job.after,
            key=job.key,
            command_hash=keys.command_hash(self.as_submitted) if job.key else None,
            most_workers=min(shard_counts, default=None),
            has_keytab=job.distribute_keytab,
            # A TensorBoard only reads its path, which is some other job's.
            outputs=self._outputs_place if job.saves_outputs else None,
            **paths,
        )

    def preview(self, staged: Staged, request: Request) -> Json:
        def masked(role: RolePlan) -> Json:
            command, env = secrets.mask_text(role.command, self._secrets), secrets.mask_env(role.env, self._secrets)
            env |= {name: secrets.MASK for name in self.job.secret_env if name in env}
            return {"name": role.name, "replicas": role.replicas, "command": command, "env": env}

        files = [
            {"source": at.item.source, "target": p.target or p.link, "bytes": at.item.size, "upload": not at.present}
            for p, at in staged.located
            if p.source is not None
        ]
        service = request.body if self.runtime.requests_are_service_specs else None
        listed = trial_list_of(self.job.sweep) if self.job.sweep else None
        trials = {"trials": [listed.shown(number + 1) for number in range(len(listed.values))]} if listed else {}
        return {
            "runtime": self.runtime.name,
            "route": request.route,
            "service": service,
            "roles": list(map(masked, self._roles)),
            "files": files,
            "environment": asdict(resolved.public())
            if (resolved := self.environment_in(staged)) and resolved.id
            else None,
            "after": list(self.job.after),
            "data": [
                {"source": secrets.mask_text(data.source), "target": data.path, "sharded": data.sharded}
                | {"files": len(listed.files), "bytes": sum(file.size for file in listed.files)}
                for data, listed in zip(self.job.sources, self._sets, strict=True)
            ],
        } | trials

    def _fixed_folder_path(self) -> str | None:
        """The path at which tasks see their folder. It is the same for a user's runs that share a checkpoint path."""
        if not self.outputs or not self.job.saves_outputs:
            return None
        owner_and_path = os.fsencode(f"{self.runtime.user} {self.outputs.path}")
        return f"/tmp/submarine-{hashlib.sha256(owner_and_path).hexdigest()[:12]}"

    def _read_keytab(self) -> bytes | None:
        path = self.runtime.settings.get(settings.KEYTAB)
        if self.job.distribute_keytab and not path:
            raise InvalidInput("--distribute_keytab needs --keytab and --principal.")
        return Path(path).expanduser().read_bytes() if self.job.distribute_keytab else None

    def _remote_logdir(self) -> StorePath | None:
        if not self.job.logdir or not is_url(self.job.logdir):
            return None
        location = self.runtime.locations.for_agents(self.job.logdir)
        if not location:
            fix = "Give a folder in the container, or an hdfs:// URL."
            raise InvalidInput(f"TensorBoard cannot read that --logdir. {fix}")
        return location.place

    def _path_texts(self) -> dict[str, str | None]:
        job, store, for_tasks = self.job, self.runtime.store, self.runtime.locations.path_for_tasks
        default = store.uri(store.default_checkpoint_path(job.name) if job.saves_outputs else store.jobs)
        checkpoint_path = for_tasks(job.checkpoint_path) if job.checkpoint_path else default
        saved_model_path = job.saved_model_path and for_tasks(job.saved_model_path)
        return {
            "input_path": job.input_path and for_tasks(job.input_path),
            "checkpoint_path": checkpoint_path,
            "saved_model_path": saved_model_path or (checkpoint_path if job.saves_outputs else None),
        }

    def _site_files(self) -> dict[str, str]:
        """The site's configuration files, if a task has a Hadoop client other than the node's own."""
        job = self.job
        if not any(job.image_of(role) or "DOCKER_HADOOP_HDFS_HOME" in job.env_of(role) for role in job.roles):
            return {}
        return self.runtime.settings.configuration.as_files(("core-site.xml", "hdfs-site.xml"))

    def _secret_values(self) -> list[str]:
        """The secrets that reach a task. The plan must not keep a login that only the client uses."""
        job, paths = self.job, [path for path in self._paths.values() if path]
        typed = secrets.secret_values({}, words=job.run_parameters)
        values = {value for value in typed if any(value in role.command for role in job.roles)}
        values |= secrets.secret_values({}, paths) | ({job.notify} if job.notify else set())
        # A file of variables also has such values as `true`, and masking those would garble the output.
        named = (job.env_of(role).get(name, "") for role in job.roles for name in job.secret_env)
        values |= {value for value in named if len(value) >= secrets.SHORTEST_IN_TEXT}
        return sorted(values.union(*(secrets.secret_values(job.env_of(role), [role.command]) for role in job.roles)))

    def _role_plan(self, role: Role) -> RolePlan:
        variables = {placeholders.variable_of(name): path for name, path in self._paths.items() if path}
        if self.files.commit:
            variables["SUBMARINE_COMMIT"] = self.files.commit
        has_own_python = self.job.python_env or self.job.builds_environment or self.job.image_of(role)
        if self.job.runs_functions and self.runtime.shares_this_machine and not has_own_python:
            variables[formats.PYTHON_VARIABLE] = sys.executable
        wanted = role.resources
        names, switches = (self.job.sweep.names, self.job.sweep.switches) if self.job.sweep else ([], [])
        parameters = placeholders.FILES if self.job.map else {name: placeholders.variable_of(name) for name in names}
        framework = FRAMEWORKS[self.job.framework]
        command, parameters = framework.command_of(self.job, role), parameters if role is self.job.roles[0] else {}
        slots = self.job.processes_per_task or str(framework.default_processes(wanted))
        return RolePlan(
            name=role.name,
            replicas=role.replicas,
            end_rule=role.end_rule,
            command=placeholders.fill(command, self._paths, parameters, switches),
            env={**variables, **self.job.env_of(role)},
            files=self.files.links(role),
            image=self.job.image_of(role),
            memory_mb=wanted.memory_mb,
            gpus=wanted.gpus,
            slots=slots,
            vcores=wanted.vcores,
            threads=framework.threads(role, int(slots) if slots.isdecimal() else wanted.gpus or wanted.vcores),
            outputs=role.outputs,
            gets_code=role.gets_code,
            port=role.port,
            gets_data=bool(self.job.data_of(role)),
            takes_shard=self.job.takes_shard(role),
        )

    def _role_record(self, role: Role) -> RoleRecord:
        amounts = role.resources.memory_mb, role.resources.vcores, dict(role.resources.other)
        return RoleRecord(role.name, role.replicas, role.end_rule, *amounts, self.job.image_of(role), role.link)


def _pool_plan(job: Job) -> formats.PoolPlan | None:
    if job.sweep:
        return formats.PoolPlan(job.sweep.fail_fast, job.sweep.trial_timeout, objective=objective_of(job.sweep))
    if job.map:
        return formats.PoolPlan(job.map.fail_fast, job.map.timeout, None, job.map.batch_size, bool(job.pickled_call))
    return formats.PoolPlan(idle_timeout=job.executor_idle_timeout) if job.is_pool else None


def receiver_of(job: Job, is_scheduled: bool) -> formats.Receiver | None:
    if not job.notify:
        return None
    env = {name.lower(): value for name, value in job.env_of(job.roles[0]).items()}
    proxies = {scheme: env[f"{scheme}_proxy"] for scheme in ("http", "https", "no") if f"{scheme}_proxy" in env}
    return formats.Receiver(job.notify, list(job.notify_on or notices.CASES), proxies, is_scheduled)


def with_site_defaults(runtime: Runtime, job: Job) -> Job:
    """Fills in what the user left out, and holds the job to the site's bounds."""
    get = runtime.settings.get
    changes: Json = {}
    # The site's queue, environment and bounds are those of its cluster.
    if not runtime.shares_this_machine:
        changes["queue"] = job.queue or get(settings.DEFAULT_QUEUE) or None
        if not job.python_env and not any(job.image_of(role) for role in job.roles if not role.is_tensorboard):
            changes["image"] = get(settings.DEFAULT_IMAGE) or job.image
            if job.python_env is None and not (job.requirements or job.python):
                changes["python_env"] = get(settings.DEFAULT_PYTHON_ENV) or None
        if longest := get(settings.MAX_RUNNING):
            if (job.run_timeout or 0) > longest:
                raise InvalidInput(
                    f"This site lets a job run for {longest:g} s, in {settings.MAX_RUNNING.name}. Give a shorter "
                    "--running-timeout, and go on afterwards with --resume."
                )
            changes["run_timeout"] = job.run_timeout or longest
        if job.executor_idle_timeout and (longest := get(settings.MAX_IDLE)):
            changes["executor_idle_timeout"] = min(job.executor_idle_timeout, longest)
    image = get(settings.TENSORBOARD_IMAGE)
    roles = [replace(role, image=role.image or image or None) if role.is_tensorboard else role for role in job.roles]
    return replace(job, roles=roles, **changes)

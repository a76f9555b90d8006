"""Plays users' commands against a plain model of who owns each output file."""

import asyncio
import itertools
import posixpath
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from submarine_py import Job, JobStatus, Role, SubmarineError
from submarine_py.agent.outputs.folders import Outputs
from submarine_py.agent.outputs.saving import Ending
from submarine_py.agent.outputs.snapshot_host import host_for_gang
from submarine_py.common.checkpoints.commits import clear_up
from submarine_py.common.files.filesystem import content_of
from submarine_py.common.protocol import formats
from submarine_py.common.protocol.formats import Outcome, Plan, RunState
from submarine_py.common.protocol.stores import open_store
from submarine_py.runtimes import Phase, Report

NAMES = st.sampled_from(["a", "b"])
# A job's own default path, one that jobs share, a folder inside that, and the default path of the job a.
PATHS = st.sampled_from([None, None, "shared", "shared/inner", "a's"])
FILES = st.sampled_from(["model", "step/weights", "inner/model"])


def run_jobs_in_this_process(runtime, patch):
    """The store and the agent's copying are real. A task writes the files that its variables name, and succeeds."""

    async def run_task(plan, store):
        outputs = Outputs(plan, plan.roles[0], 0, ".")
        host = host_for_gang(plan, store, 1, "", lambda _, message: outputs.take(message), lambda *_: None)
        outputs.send = partial(host.take, plan.chief)
        outputs.prepare()
        await host.prepare()
        host.begin([plan.chief])
        await outputs.begin_attempt(is_retry=False)
        for path, text in plan.roles[0].env.items():
            if text.startswith("version"):
                Path(outputs.path, path).parent.mkdir(exist_ok=True)
                Path(outputs.path, path).write_text(text)
        assert await outputs.finish(Ending(time.time(), has_succeeded=True)) is None
        clear_up(open_store(plan, plan.outputs.store), plan.outputs.path, plan.run_id)

    def start(launch, request):
        files = runtime.store.files
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as inside:
            inside.chdir(folder)
            asyncio.run(run_task(files.load(f"{launch.run_folder}/{formats.PLAN_FILE}", Plan), files))
        state = RunState({}, [], time.time(), Outcome("completed", "", time.time()), time.time())
        files.save(f"{launch.run_folder}/{formats.STATE_FILE}", state, replace=True)
        return launch.run_id

    patch.setattr(runtime, "start", start)
    patch.setattr(runtime, "report", lambda record: Report(phase=Phase.SUCCEEDED))


@dataclass(eq=False)
class File:
    text: str
    writer: "Run | None" = None
    resumers: list = field(default_factory=list)


@dataclass(eq=False)
class Run:
    status: JobStatus
    folder: str
    """Where its checkpoint path is now."""
    is_default: bool
    has_record: bool = True
    is_purged: bool = False
    is_pruned: bool = False
    """A prune forgets which files the run wrote."""
    chosen: str = ""
    """Its checkpoint path at the submit."""
    is_fresh_start: bool = False


class Ownership(RuleBasedStateMachine):
    def __init__(self, client):
        super().__init__()
        self.client, self.store = client, client._runtime.store
        for folder in (self.store.jobs, self.store.manifests, f"{self.store.root}/shared"):
            self.store.files.delete(folder)
        self.files, self.runs, self.versions = {}, [], itertools.count()

    def folder_of(self, name, path):
        if path in (None, "a's"):
            return self.store.default_checkpoint_path("a" if path else name)
        return f"{self.store.root}/{path}"

    def below(self, folder):
        return {path[len(folder) + 1 :]: file for path, file in self.files.items() if path.startswith(f"{folder}/")}

    def place_of(self, file, folder):
        paths = [f"{folder}/{path}" for path, entry in self.store.files.walk(folder) if not entry.is_folder]
        (place,) = [path for path in paths if b"".join(self.store.files.read(path)).decode() == file.text]
        return place

    def new_text(self):
        # Of a new length each time, since a file's time is coarse and these steps are quick.
        return "version" + "!" * next(self.versions)

    def recorded(self):
        return [run for run in self.runs if run.has_record]

    @rule(name=NAMES, path=PATHS, resume=st.booleans(), written=st.sets(FILES, max_size=2))
    def submit(self, name, path, resume, written):
        folder, texts = self.folder_of(name, path), {each: self.new_text() for each in sorted(written)}
        before = {entry.name for entry in self.store.files.list(posixpath.dirname(folder))}
        role = Role(name="worker", command="true", resources="memory=64M", env=texts)
        job = Job(name=name, roles=[role], resume=resume, checkpoint_path=path and folder)
        run = Run(self.client.submit(job), folder, folder == self.folder_of(name, None))
        if not path and not resume and self.below(folder):
            (aside,) = {entry.name for entry in self.store.files.list(posixpath.dirname(folder))} - before
            aside = posixpath.join(posixpath.dirname(folder), aside)
            self.files |= {f"{aside}/{each}": self.files.pop(f"{folder}/{each}") for each in self.below(folder)}
            for earlier in self.runs:
                earlier.folder = aside if earlier.folder == folder else earlier.folder
        mine = [each for each in self.recorded() if each.status.name == name and each.chosen == folder]
        start = next((each for each in reversed(mine) if each.is_fresh_start), None)
        # What other runs had left there when the job last started afresh is no part of its snapshot.
        earlier = self.runs[: self.runs.index(start)] if start and not run.is_default else []
        for file in self.below(folder).values() if resume else ():
            if file.writer not in earlier or file.writer.is_purged:
                file.resumers.append(run)
        run.chosen, run.is_fresh_start = folder, bool(texts) and not resume
        # A file that the run did not resume from is moved out of its way.
        for each in texts:
            if (old := self.files.get(f"{folder}/{each}")) and run not in old.resumers:
                self.files[self.place_of(old, f"{folder}/_conflicts")] = old
        self.files |= {f"{folder}/{each}": File(text, run) for each, text in texts.items()}
        self.runs.append(run)

    @rule(name=NAMES, path=PATHS, file=st.sampled_from(["thesis.tex", "model", "step/notes"]))
    def write_own_file(self, name, path, file):
        path = f"{self.folder_of(name, path)}/{file}"
        self.files[path] = File(self.new_text())
        self.store.files.write(path, content_of(self.files[path].text.encode()))

    @precondition(lambda self: self.runs)
    @rule(data=st.data(), purge=st.booleans())
    def delete(self, data, purge):
        name = data.draw(st.sampled_from(self.runs)).status.name
        runs = [run for run in self.runs if run.status.name == name]
        if not any(run.has_record for run in runs) and not (purge and self.below(self.store.job_folder(name))):
            return
        self.client.delete(name, purge=purge)
        purged = [run for run in runs if purge and not run.is_purged and (run.has_record or run.is_default)]
        for path, file in list(self.files.items()):
            if file.writer in purged and all(run.is_purged or run in runs for run in file.resumers):
                del self.files[path]
        for run in runs:
            run.has_record, run.is_purged = False, run.is_purged or run in purged

    @precondition(recorded)
    @rule()
    def prune(self):
        self.client.prune(0)
        for run in self.runs:
            run.has_record, run.is_pruned = False, True

    @precondition(recorded)
    @rule(data=st.data())
    def download(self, data):
        run = data.draw(st.sampled_from(self.recorded()))
        with tempfile.TemporaryDirectory() as folder:
            try:
                got = {
                    str(path.relative_to(folder)): path.read_text() for path in self.client.download(run.status, folder)
                }
            except SubmarineError as refusal:
                assert "has no outputs" in str(refusal)
                got = {}
        own = {path: file.text for path, file in self.below(run.folder).items() if run in (file.writer, *file.resumers)}
        # A file that no run lists comes along, since a task may write to the checkpoint path by itself.
        unlisted = {f.text for f in self.files.values() if not f.writer or f.writer.is_purged or f.writer.is_pruned}
        assert own.items() <= got.items()
        assert {got[path] for path in got.keys() - own.keys()} <= unlisted

    @invariant()
    def the_store_holds_what_the_model_does(self):
        files, root = self.store.files, self.store.root
        paths = [
            f"{top}/{path}"
            for top in (self.store.jobs, f"{root}/shared")
            for path, entry in files.walk(top)
            if not entry.is_folder and "/_manifests/" not in f"/{path}"
        ]
        outputs = [path for path in paths if "/staging/" in path or "/shared/" in path]
        stored = {path: b"".join(files.read(path)).decode() for path in outputs}
        assert stored == {path: file.text for path, file in self.files.items()}


def play(client, patch, games):
    run_jobs_in_this_process(client._runtime, patch)
    options = settings(
        max_examples=games,
        stateful_step_count=25,
        phases=["generate"],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(lambda: Ownership(client), settings=options)

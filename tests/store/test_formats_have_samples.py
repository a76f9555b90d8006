"""Each stored format has a version and a sample, and no sample loses a field when today's code reads it."""

import fnmatch
import inspect
import re

import pytest

from submarine_py.common.checkpoints import commits
from submarine_py.common.files import documents
from submarine_py.common.protocol import activity, data, formats, run_folder, stacks, trials
from submarine_py.cron.stored import definitions, generations
from submarine_py.cron.ticking import runs
from submarine_py.environments import nodes
from submarine_py.master import map_results
from submarine_py.operations import submit_notes
from submarine_py.operations.submitting import stored_job
from submarine_py.store import environments, ledger, records
from tests.support.parts import REPOSITORY

STORED = REPOSITORY / "tests/stored"
# By the end of the path. None stands for a format that is read as plain JSON.
FORMATS = {
    "record-*.json": records.Record,
    "plan.json": formats.Plan,
    "job.json": stored_job.StoredJob,
    "data.json": data.DataList,
    "inputs.json": data.DataList,
    "*.done/*.json": map_results.DonePage,
    "trials.json": trials.TrialList,
    "trials-*.json": trials.TrialBatch,
    "calls/client-*.json": None,
    "calls/master-*.json": None,
    "logins/tokens.json": formats.FreshTokens,
    "leader.json": formats.CoordinatorAddress,
    "state.json": formats.RunState,
    "stacks.json": stacks.StoredStacks,
    "scale.json": formats.ScaleRequest,
    "stop.json": formats.StopRequest,
    "stop-trials.json": trials.TrialsToStop,
    "commit-*.json": commits.CommitRecord,
    "note.json": formats.Outcome,
    "verdict.json": formats.Outcome,
    "request.json": None,
    "supervisor.json": run_folder.MasterIdentity,
    "kill.json": run_folder.KillRequest,
    "result.json": run_folder.Result,
    "manifests/*/*-*.json": formats.Manifest,
    "manifests/*/client.json": formats.Manifest,
    "schedules/*.json": definitions.Definition,
    "claim-*.json": ledger.Claim,
    "order.json": runs._LaunchRequest,
    "*.launched": None,
    "*.ended": ledger.Ending,
    "*.trimmed": None,
    "schedulers/*.json": generations.Generation,
    "pulse.json": generations.Heartbeat,
    "environments/environments/*.json": environments.CachedEnvironment,
    "nodes/*.json": nodes.Nodes,
    "submits/*.json": submit_notes.SubmitNote,
    "__submarine_layer.json": formats.LayerIndex,
}
# A run's plan is carried out by the code that was stored with it, and no client ever read this field.
ONLY_FOR_ITS_OWN_AGENTS = {".roles[].python_env"}
NEVER_STORED = {data.Share, formats.AttemptStart, ledger.ScheduleId}
# In a task's working directory, or in the format of Docker, pip or the user.
NOT_OUR_FORMATS = {"agents.json", "config.json", "docker-config.json", "direct_url.json", "metrics.json"}


def samples(pattern):
    return sorted(path for path in STORED.rglob("*") if path.match(pattern))


def read(path, kind):
    stored = documents.decode(path.read_bytes(), newest=2 if kind is definitions.Definition else 1)
    return stored, documents.from_json(kind, stored) if kind else stored


def lost(stored, opened, where=""):
    """The places of the stored values that did not come through."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [place for key in stored for place in lost(stored[key], opened.get(key, lost), f"{where}.{key}")]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        return [place for pair in zip(stored, opened, strict=True) for place in lost(*pair, f"{where}[]")]
    return [] if stored == opened or where in ONLY_FOR_ITS_OWN_AGENTS else [where]


def classes_in(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return {type(value)}.union(*map(classes_in, items))


@pytest.mark.parametrize(("pattern", "kind"), FORMATS.items(), ids=FORMATS)
def test_each_sample_has_a_version_and_opens_whole(pattern, kind):
    assert samples(pattern)
    for path in samples(pattern):
        stored, opened = read(path, kind)
        assert lost(stored, documents.decode(documents.encode(opened), stored["version"])) == [], path


def test_each_sample_is_of_a_known_format():
    known = {path for pattern in FORMATS for path in samples(pattern)}
    assert [path for path in STORED.rglob("*.json") if path not in known and "staging" not in path.parts] == []


def test_each_stored_class_is_in_a_sample():
    modules = activity, data, formats, stacks, trials, run_folder, definitions, generations, ledger, runs
    modules += stored_job, records, environments, map_results
    defined = {
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if hasattr(kind, "_fields") and kind.__module__ == module.__name__
    }
    sampled = classes_in([read(path, kind)[1] for pattern, kind in FORMATS.items() for path in samples(pattern)])
    assert defined - sampled == NEVER_STORED


def test_each_json_file_that_the_source_names_has_a_sample():
    source = "".join(path.read_text() for path in (REPOSITORY / "submarine_py").rglob("*.py"))
    named = {re.sub(r"\{.*?\}", "*", name) for name in re.findall(r'["/]([\w.{}-]+\.json)"', source)}
    sampled = [path.name for path in STORED.rglob("*.json")]
    assert {"plan.json", "trials-*.json"} < named
    assert {name for name in named - NOT_OUR_FORMATS if not fnmatch.filter(sampled, name)} == set()

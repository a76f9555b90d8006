"""What a job used and how far it is: peaks, cost, advice, metrics, and the history of runs."""

import json
import re
import sys

import pytest

from submarine_py.agent.metrics import MetricsFiles
from submarine_py.common.protocol import Reason, RunState, TaskState
from submarine_py.common.protocol.activity import Use
from submarine_py.master.coordination.curves import Curves
from submarine_py.master.coordination.messages import Measured
from submarine_py.operations.status import index
from submarine_py.operations.status.advice import advice_on
from submarine_py.store import Record, RoleRecord
from tests.support.parts import on_yarn_only_with_all
from tests.support.scenarios import after
from tests.support.user import Started, until

MIB = 2**20
OUT = "$SUBMARINE_OUTPUT_DIR"


def allocate(mebibytes, seconds):
    return f"{sys.executable} -c 'import time; held = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})'"


@pytest.mark.parametrize(
    "command", [allocate(400, 0), f"{allocate(200, 6)} & {allocate(200, 6)}; wait"], ids=["spike", "two"]
)
def test_the_peak_is_within_a_tenth_of_what_was_allocated(anywhere, command):
    job = Started(anywhere, "j", command, resources="memory=4G,vcores=2")
    job.result().ok()
    shown = anywhere.get(job.name)
    assert shown["instances"][0]["peakMemory"] == pytest.approx(400 * MIB, rel=0.1)
    assert shown["gibHours"] == pytest.approx(2 * shown["vcoreHours"]) and shown["vcoreHours"] > 0
    assert re.search(r"Advice: .*--memory 768Mi would do", anywhere.run("get", job.name).out)


def test_a_live_job_shows_its_use_its_numbers_and_the_time_left(anywhere):
    line = f"""echo '{{"step": 25, "total_steps": 100, "loss": 0.5}}' >> {OUT}/metrics.jsonl"""
    job = Started(anywhere, "j", f"{line}; printf '{{\"step\": 2' >> {OUT}/metrics.jsonl; {after('go')}")
    anywhere.await_state(job.name, "RUNNING")
    until(lambda: (shown := anywhere.get(job.name))["secondsLeft"] and shown["instances"][0]["peakMemory"], "numbers")
    assert re.search(r"Step: +25/100, \w+ left\nMetrics: +loss=0.5\n", anywhere.run("get", job.name).out)
    assert re.search(rf"{job.name} .* 25/100, \w+ left +loss=0.5", anywhere.run("list", "-o", "wide").out)
    anywhere.write("go")
    job.result().ok()
    shown = anywhere.get(job.name)
    assert (shown["metrics"]["loss"], shown["secondsLeft"]) == (0.5, None)


def test_numbers_in_the_working_directory_count_unless_they_came_with_the_code(local):
    local.write("project/metrics.json", '{"loss": 9}')
    for name, command in {"old": "true", "new": """echo '{"loss": NaN, "top": {"1": 3}}' > metrics.json"""}.items():
        local.run("run", "--name", name, "--code", "project", command).ok()
    assert [local.get(name)["metrics"] for name in ("old", "new")] == [{}, {"loss": None, "top.1": 3}]


@pytest.mark.parametrize(
    "text", [b'\xef\xbb\xbf{"a": 2}', b'{"a": 1}\r\n{"a": 2}\r\n\r\n', b'{"a": 2}\n"note"\n{"a": \xff']
)
def test_the_last_whole_line_of_a_history_counts(tmp_path, text):
    files = MetricsFiles(str(tmp_path), str(tmp_path / "work"))
    (tmp_path / "metrics.jsonl").write_bytes(text)
    assert files.read() == ({"a": 2}, "")


def test_a_long_history_is_thinned_and_keeps_both_ends(tmp_path):
    files, curves = MetricsFiles(str(tmp_path), str(tmp_path / "work")), Curves("a")
    for part in range(100):
        with open(tmp_path / "metrics.jsonl", "a") as history:
            history.writelines(json.dumps({"step": part * 1000 + step}) + "\n" for step in range(1000))
        files.send(lambda _, **fields: curves.add(Measured("a", **fields), 0))
    steps = [point["step"] for point in curves.points]
    assert (steps[0], steps[-1], steps) == (0, 99_999, sorted(steps)) and 100 < len(steps) <= 400


def test_the_pace_of_a_resumed_job_is_that_of_its_own_steps():
    curves = Curves("a")
    curves.begin_attempt(0, is_from_scratch=False)
    ends = []
    for now, step in ((100, 500), (110, 510)):
        curves.add(Measured("a", {"step": step, "total_steps": 1000}), now)
        ends.append(curves.latest.expected_end)
    assert ends == [None, 600]


@pytest.mark.parametrize(
    ("use", "reason", "words"),
    [
        (Use(5000 * MIB, 600, 6, [80, 70]), Reason.COMPLETED, ""),
        (Use(100 * MIB, 600, 6, [80, 70]), Reason.TASK_FAILED, ""),
        (Use(8000 * MIB, 600, 6, [80, 70]), Reason.COMPLETED, "--memory 10Gi is safer"),
        (Use(8000 * MIB, 1, 6), Reason.OVER_MEMORY, "reached 7.8 GiB of its 8.0 GiB: try --memory 16Gi"),
        (Use(5000 * MIB, 600, 0.9, [80, 70]), Reason.COMPLETED, "--cpu 2 would fit"),
        (Use(5000 * MIB, 5, 0.1, [0, 0]), Reason.COMPLETED, ""),
        (Use(5000 * MIB, 600, 6, [80, 0]), Reason.COMPLETED, "1 of its 2 GPUs: --gpus 1 would do"),
    ],
)
def test_advice_names_the_flag_only_where_a_request_was_far_off(use, reason, words):
    record = Record("j", 1, "r", "u", "plain", [RoleRecord("worker", 1, "awaited", 8192, 8, {"yarn.io/gpu": 2})])
    advice = advice_on(record, RunState({"worker-0": TaskState(use=use)}, []), reason)
    assert words in advice and advice.count("--") == bool(words)


def runs(user, *words):
    return user.run("list", "--runs", *words, "-o", "json").json()


def test_the_history_has_every_run_and_sorts_by_its_numbers(local):
    for loss, code in ((0.3, 0), (0.1, 1), (0.2, 0)):
        local.job("j", f"""echo '{{"loss": {loss}}}' > {OUT}/metrics.json; exit {code}""")
    local.job("other", "true").ok()
    assert [run["metrics"].get("loss") for run in runs(local)] == [None, 0.2, 0.1, 0.3]
    assert [run["metrics"].get("loss") for run in runs(local, "--sort", "loss")] == [0.2, 0.3, 0.1, None]
    assert runs(local, "--since", "0s") == [] and len(runs(local, "j", "--since", "1h")) == 3
    first = runs(local, "j")[-1]["uuid"]
    assert re.search(rf"j +{first} +SUCCEEDED .* 0.3\n", local.run("list", "--runs", "j").out)
    assert local.get(f"j/{first}")["metrics"] == {"loss": 0.3}
    local.run("get", "j/none").refused(4, "no run 'none'", "list --runs j")
    local.run("list", "--runs", "--sort", "lost").refused(2, "No run has lost", "loss")
    local.run("list", "--runs", "k").refused(4, "no job named")
    local.run("list", "j").refused(2, "--runs")


def test_the_index_never_shows_a_deleted_jobs_runs_for_a_new_ones(local, client_of):
    store = client_of(local)._runtime.store
    for _ in range(2):
        local.job("j", "false")
    until(lambda: runs(local) and index.read(store, index.ALL)["j"].folder_time, "the index")
    local.run("delete", "j").ok()
    for _ in range(3):
        local.job("j", "true").ok()
    assert [run["status"] for run in runs(local)] == ["SUCCEEDED"] * 3


def test_submits_keep_the_index_up_to_date(local, client_of):
    store = client_of(local)._runtime.store
    local.job("early", "true").ok()
    local.job("later", "sleep 2.5").ok()
    assert not index.read(store, index.LATEST)
    local.write("submarine-home/submit-count", "." * 31)
    local.job("last", "true").ok()
    assert "early" in index.read(store, index.LATEST) and "early" in index.read(store, index.ALL)


@on_yarn_only_with_all
def test_outputs_that_outlive_a_prune_are_listed_and_downloaded(anywhere):
    job = Started(anywhere, "kept", f"echo one > {OUT}/model")
    job.result().ok()
    first = anywhere.get(job.name)["uuid"]
    anywhere.job(job.name, f"echo two > {OUT}/model").ok()
    # On the shared cluster, a prune would take other tests' jobs. A delete removes records in the same way.
    removal = ("delete", job.name) if anywhere.get(job.name)["runtime"] == "yarn" else ("prune", "--since", "0s")
    until(lambda: anywhere.run(*removal).ok() and anywhere.run("get", job.name).code, "the records to go")
    anywhere.run("get", job.name).refused(4, f"submarine download {job.name}")
    assert [(run["uuid"], run["status"]) for run in runs(anywhere, job.name)] == [("", "UNKNOWN"), (first, "UNKNOWN")]
    assert "outputs are kept" in anywhere.run("list", "--runs", job.name).out
    for job_or_run in (job.name, f"{job.name}/{first}"):
        anywhere.run("download", job_or_run).ok()
    assert [anywhere.evidence(f"{job.name}{end}/model") for end in ("", f"-{first}")] == ["two", "one"]
    anywhere.run("delete", job.name, "--purge").ok()
    anywhere.run("list", "--runs", job.name).refused(4)

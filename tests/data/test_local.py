"""The `data` commands and `--data` on the local runtime, and all that does not depend on HDFS."""

import os
import random
import shutil
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py import Client, Data, InvalidInput, Job, Role
from submarine_py.agent.inputs.disk_room import DiskRoom
from submarine_py.common.files import LocalFileSystem
from submarine_py.common.files.transfer import Download
from submarine_py.common.protocol.data import DataFile, Share, deal
from tests.agent.test_recovery import AT_ONCE, TELL_AGENT, kill_container
from tests.support import data, schedules
from tests.support.data import SHOW, seen
from tests.support.frameworks import Submitted
from tests.support.parts import write_xml
from tests.support.scenarios import after
from tests.support.user import until


def test_the_commands(local):
    data.assert_round_trip(local)


def test_shards_and_shared_data(local):
    data.start_sharded(local)()
    assert not list(local.home.rglob("_SUCCESS")), "no copy outlives the job"


def test_one_job_feeds_the_next(local):
    data.assert_one_job_feeds_the_next(local)


@pytest.mark.parametrize(
    ("text", "source", "path"),
    [
        ("/data/mnist/", "/data/mnist/", "mnist"),
        ("mnist:/data:ro", "mnist", "/data"),
        ("hdfs://nn:8020/a/b", "hdfs://nn:8020/a/b", "b"),
        ("hdfs://nn:8020/a/b:in/", "hdfs://nn:8020/a/b", "in/b"),
        ("hdfs://nn:8020", "hdfs://nn:8020", "data"),
        ("/logs/day={1,2}/*.csv", "/logs/day={1,2}/*.csv", "logs"),
        ("job:first", "job:first", "first"),
        ("job:first/a/model.pt:m", "job:first/a/model.pt", "m"),
    ],
)
def test_the_grammar(text, source, path):
    assert (Data.parse(text).source, Data.parse(text).path) == (source, path)


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        (["job:"], "empty"),
        (["a:../x"], "'..'"),
        (["a:tmp"], "taken"),
        (["a:x", "b:x/y"], "inside"),
        (["a:/x"], "Docker"),
    ],
)
def test_bad_specifications(sources, words):
    with pytest.raises(InvalidInput, match=words):
        Job(name="j", roles=[Role(name="worker", command="true", resources="memory=1G")], data=sources)


def test_a_glob_that_would_explode_is_refused():
    with pytest.raises(InvalidInput, match="10,000 paths"):
        Client("local").data.ls("/" + "{a,b}" * 200)


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40), st.data())
def test_shares_are_disjoint_complete_balanced_and_the_same_in_any_order(sizes, draws):
    files, count = [DataFile(f"f{n}", size, 0) for n, size in enumerate(sizes)], draws.draw(st.integers(1, len(sizes)))
    shares = [deal(files, Share(place, count)) for place in range(count)]
    assert sorted(file for share in shares for file in share) == sorted(files) and all(shares)
    loads = [sum(file.size for file in share) for share in shares]
    assert max(loads) - min(loads) <= max(sizes)
    assert deal(random.Random(0).sample(files, len(files)), Share(0, count)) == shares[0]


def test_what_is_refused_at_submit_leaves_nothing(local):
    for name in ("set/a", "set/b", "set/_SUCCESS"):
        local.write(name, "rows")
    (local.folder / "hollow").mkdir()
    local.job("j", "true", "--data", "gone").refused(2, "does not exist", "submarine.data.gone")
    local.job("j", "true", "--data", "set/*.csv").refused(2, "Nothing matches")
    local.job("j", "true", "--data", "hollow").refused(2, "has no files")
    local.job("j", "true", "--data", "s3a://bucket/x").refused(2, "--localization")
    local.job("j", "true", "--data_shard", "set", workers=3).refused(2, "2 files, too few for 3 workers")
    local.write("parts/a", "rows"), local.write("parts/b")
    local.job("j", "true", "--data_shard", "parts", workers=2).refused(2, "1 file and 1 empty, too few for 2 workers")
    assert not (local.home / "jobs").exists()
    (shown,) = local.job("j", "true", "--data_shard", "set", "--dry_run", workers=2, ps="true").json()["data"]
    assert (shown["target"], shown["files"], shown["sharded"]) == ("set", 2, True)


def test_a_name_a_job_file_and_the_input_path(local):
    local.write("sets/v1/train/a", "one\n")
    write_xml(local.home / "submarine.xml", {"submarine.data.digits": f"{local.folder}/sets/v1"})
    local.write("job.yaml", "configs:\n  data:\n    - digits\n  data_shards:\n    - digits/train:mine")
    assert "Warning" not in local.job("j", "cat digits/train/a mine/a", "-f", "job.yaml").ok().err
    assert local.run("logs", "j").out == "one\none\n"
    Submitted(local, "tf", "--input-path", "sets/v1", "cp %input_path%/train/a $SPOT/input").result().ok()
    assert local.evidence("input") == "one"


def test_only_those_that_train_take_shares(local):
    source = data.store(local, {"a": "a", "b": "b"})
    flags = ("--chief", "--ps", 1, "--evaluator", "--finish-grace", 0, "--data-shard", f"{source}:in")
    job = Submitted(local, "tf", *flags, f"{SHOW} in; {after('go')}")
    assert [seen(job, f"{role}-0") for role in ("chief", "worker", "ps", "evaluator")] == [
        {"a": "a"},
        {"b": "b"},
        {},
        {},
    ]
    local.write("go")
    job.result().ok()


def test_a_replaced_worker_gets_its_share_again_and_a_resize_deals_again(local):
    files = {f"f{n}": "x" * n for n in range(1, 5)}
    flags = ("--workers", 3, "--min-workers", 2, *AT_ONCE, "--data-shard", f"{data.store(local, files)}:in")
    job = Submitted(local, "jax", *flags, f"{SHOW} in; {TELL_AGENT}; {after('go')}")

    def shares(attempt, workers):
        found = [seen(job, f"worker-{index}", attempt) for index in range(workers)]
        assert sorted(item for share in found for item in share.items()) == sorted(files.items())
        return found

    first = shares(1, 3)
    kill_container(local, "worker-1.1")
    assert shares(2, 3) == first
    local.run("scale", job.name, "--workers", 5).refused(2, "files for only 4 workers")
    for attempt, workers in ((3, 2), (4, 4)):
        local.run("scale", job.name, "--workers", workers).ok()
        shares(attempt, workers)
    local.write("go")
    job.result().ok()


@pytest.mark.parametrize("fault", ["deleted", "shorter", "longer", "rewritten"])
def test_a_file_that_changes_after_the_submit_fails_the_job_by_name(local, fault):
    path = local.write("set/part 7", "abc")
    late = '[ -z "$5" ] || until [ -e "$SPOT/go" ]; do sleep 0.1; done'
    local.write("bin/python3", f'#!/bin/sh\n{late}\nexec /usr/bin/python3 "$@"', 0o755)
    local.env |= {"PATH": f"{local.folder}/bin:{local.env['PATH']}", "SPOT": str(local.folder)}
    local.job("j", "touch $SPOT/ran", "--data", "set", "--retry", 1, wait=False).ok()
    path.unlink() if fault == "deleted" else path.write_text({"shorter": "a", "longer": "abcd"}.get(fault, "xyz"))
    local.write("go")
    result = local.run("wait", "j")
    assert result.code == 1 and f"{path}: it {'was deleted' if fault == 'deleted' else 'has changed'}" in result.out
    assert not (local.folder / "ran").exists()


def test_the_disk_is_checked_first(local):
    with open(local.write("set/huge"), "wb") as sparse:
        sparse.truncate(2**42)
    result = local.job("j", "true", "--data", "set")
    assert result.code == 1 and "set: it needs 4.0 TiB, and the node's disk has" in result.out
    local.run("data", "get", "set", "copy").refused(1, "needs 4.0 TiB")


def test_a_schedule_resolves_its_data_at_each_run(local):
    local.write("set/a", "a\n")
    schedules.create(local, "s", "@every 1s", "echo $(cat set/*)", "--data", "set", *schedules.BY_HAND).ok()
    local.write("set/b", "b\n")
    (name,) = schedules.tick(local)
    local.run("wait", name).ok()
    assert local.run("logs", name).out == "a b\n"
    assert '"version":2' in (local.home / "cron/schedules/s.json").read_text()
    local.run("data", "rm", "-r", "set").ok()
    until(lambda: schedules.tick(local) == [] and len(schedules.history(local, "s")) > 1, "the next slot")
    assert "does not exist" in local.run("cron", "get", "s").out


def test_a_large_file_comes_in_parts_and_an_interrupted_copy_leaves_no_part(tmp_path, monkeypatch):
    monkeypatch.setattr("submarine_py.common.files.transfer._PART_BYTES", 1000)
    content, files = os.urandom(10_500), Client("local").data
    (tmp_path / "large").write_bytes(content)

    def interrupt(_name, done, _total):
        if done > 5000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        files.get(tmp_path / "large", tmp_path / "out/copy", on_progress=interrupt)
    assert os.listdir(tmp_path / "out") == []
    assert files.get(tmp_path / "large", tmp_path / "out/copy").size == len(content)
    assert (tmp_path / "out/copy").read_bytes() == content


def test_the_outputs_of_a_job_that_failed_are_taken_only_on_request(local):
    assert local.job("first", "echo half > $SUBMARINE_OUTPUT_DIR/part; sleep 2.5; exit 1").code == 1
    local.job("j", "true", "--data", "job:first").refused(2, "first is FAILED", "job:first@ended")
    local.job("j", "cat first/part part", "--data", "job:first@ended", "--data", "job:first@ended/part").ok()
    assert local.run("logs", "j").out == "half\nhalf\n"


def test_only_the_last_start_of_each_trial_is_data(local):
    command = "echo $SUBMARINE_ATTEMPT > $SUBMARINE_OUTPUT_DIR/start; [ %x%$SUBMARINE_ATTEMPT != b1 ]"
    local.run("sweep", "--name", "s", "--param", "x=a,b", "--retry", 1, "--memory", "256Mi", "--wait", command).ok()
    local.job("j", "cat s/*/start", "--data", "job:s").ok()
    assert sorted(local.run("logs", "j").out.split()) == ["1", "2"]


def test_downloads_count_with_yarns_limit_and_with_each_other(tmp_path, monkeypatch):
    size, source, seen = 8 << 20, tmp_path / "source", []
    source.write_bytes(bytes(size))

    def used():
        held = {os.stat(path).st_ino: os.stat(path).st_size for path in files_in_use()}
        return sum(held.values())

    def files_in_use():
        opened = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
        return [path for path in opened if os.path.realpath(path).startswith(f"{tmp_path}/node")]

    # The disk has 120 MiB, of which YARN leaves 12 for us.
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=120 << 20, free=(24 << 20) - used()))

    def fetch(name, on_bytes):
        download = Download(str(source), f"{tmp_path}/node/{name}", size, 0, 0o444)
        DiskRoom(most_share=0.9).download(LocalFileSystem(), [download], on_bytes, threading.Event(), 1)

    def try_a_second(_):
        with pytest.raises(OSError, match=r"it needs 8.0 MiB, and the node's disk has .* YARN lets it be 90% full"):
            fetch("second", seen.append)

    fetch("first", try_a_second)
    assert not seen and os.listdir(tmp_path / "node") == ["first"]

"""What a reader of the checkpoint path can see, pass by pass."""

import os
import subprocess
import time
from collections import Counter
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from submarine_py.agent.files.filesystem import LocalFileSystem
from submarine_py.agent.files.webhdfs import WebHdfs
from submarine_py.agent.outputs.closed_files import RecentlyClosedFiles
from submarine_py.agent.outputs.mirror import Mirror, event_mirror, list_outputs
from submarine_py.agent.outputs.scan import LocalFile
from submarine_py.agent.outputs.target import OutputTarget
from submarine_py.agent.outputs.uploader import Uploader


class Watched(LocalFileSystem):
    def __init__(self):
        self.steps = []

    def write(self, path, content, mode=0o600):
        self.steps.append("write")
        super().write(path, content, mode)

    def rename(self, source, target, replace):
        super().rename(source, target, replace)
        self.steps.append(f"show {os.path.basename(target)}")

    def delete(self, path):
        self.steps.append(f"delete {os.path.basename(path)}")
        super().delete(path)


class Task:
    def __init__(self, tmp_path, name="chief"):
        self.local, self.remote, self.files = tmp_path / name, tmp_path / "remote", Watched()
        self.local.mkdir()
        self.uploader = Uploader(
            OutputTarget(self.files, str(self.remote), name == "chief", time.time() - 5), str(self.local)
        )

    def write(self, name, text="data", age=10):
        path = self.local / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (time.time() - age,) * 2)

    def seen(self):
        return {str(p.relative_to(self.remote)): p.read_text() for p in self.remote.rglob("*") if p.is_file()}

    def copy(self):
        self.uploader.copy_while_running()
        return self.seen()


# As good as "just now", however slowly the test runs.
FRESH = -600


@pytest.fixture
def chief(tmp_path):
    return Task(tmp_path)


def test_a_pass_uploads_first_then_renames_in_order_and_deletes_last(chief):
    chief.write("old/weights", age=30)
    chief.copy()
    chief.files.steps.clear()
    (chief.local / "old/weights").unlink()
    (chief.local / "old").rmdir()
    chief.write("z-weights", age=20)
    chief.write("a-pointer", age=10)
    assert chief.copy().keys() == {"z-weights", "a-pointer"}
    assert not (chief.remote / "old").exists()
    chief.copy()
    assert chief.files.steps == ["write", "write", "show z-weights", "show a-pointer", "delete weights"]


def test_a_checkpoint_in_the_making_stays_out_of_sight_but_logs_do_not(chief):
    chief.write("shard-1")
    chief.write("shard-2", age=FRESH)
    chief.write("events.out.tfevents.1", age=FRESH)
    assert chief.copy().keys() == {"events.out.tfevents.1"}
    chief.write("shard-2")
    assert len(chief.copy()) == 3


def test_a_file_that_the_task_has_open_is_not_finished(chief):
    chief.write("model")
    with open(chief.local / "model", "a") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        assert chief.copy() == {}
    assert chief.copy() == {"model": "data"}


def test_a_task_that_never_pauses_still_gets_its_old_files_copied(chief):
    chief.write("model", age=1000)
    chief.write("busy.db", age=FRESH)
    assert chief.copy() == {"model": "data"}


def test_the_last_good_checkpoint_is_never_deleted_first(chief):
    chief.write("ckpt-1", "x" * 100, age=30)
    chief.copy()
    (chief.local / "ckpt-1").unlink()
    chief.write("note", "x", age=20)
    assert "ckpt-1" in chief.copy()
    chief.uploader.copy_last(1, time.time())
    assert "ckpt-1" in chief.seen()
    chief.write("ckpt-2", "y" * 100)
    assert chief.copy().keys() == {"note", "ckpt-2"}


@pytest.mark.parametrize(
    ("code", "text", "age", "kept"),
    [
        (137, "newest!!", 0, True),
        (1, "ne", 10, True),
        (1, "newest!!", 0, False),
        (137, "newest!!", 10, False),
        (0, "ne", 0, False),
    ],
)
def test_a_file_that_a_dying_command_may_have_torn_does_not_replace_a_whole_one(chief, code, text, age, kept):
    chief.write("model", "previous", age=30)
    chief.copy()
    ended = time.time()
    chief.write("model", text, age=age)
    assert chief.uploader.copy_last(code, ended) == ["model"] * kept
    assert chief.seen() == {"model": "previous" if kept else text}


@pytest.mark.parametrize("chief_first", [True, False])
def test_the_chief_wins_a_conflict_and_a_task_deletes_only_its_own(tmp_path, chief, chief_first):
    worker = Task(tmp_path, "worker")
    chief.write("model", "the chief's")
    worker.write("model", "other")
    worker.write("rank-1")
    for task in (chief, worker) if chief_first else (worker, chief):
        task.copy()
    worker.write("model", "again", age=5)
    assert worker.copy() == {"model": "the chief's", "rank-1": "data"}
    for name in ("model", "rank-1"):
        (worker.local / name).unlink()
    worker.uploader.copy_last(0, time.time())
    assert worker.seen() == {"model": "the chief's"}


def test_any_task_replaces_an_earlier_runs_file(tmp_path):
    worker = Task(tmp_path, "worker")
    worker.write("../remote/rank-1", "stale", age=1000)
    worker.write("rank-1", "fresh")
    assert worker.copy() == {"rank-1": "fresh"}


def test_event_files_grow_in_place_where_tensorboard_reads_them(tmp_path, chief):
    mirror = event_mirror(LocalFileSystem(), str(chief.remote), str(tmp_path / "board"))
    chief.write("model")
    chief.write("a/x.tfevents", "one")
    chief.copy()
    assert mirror.update()
    with open(tmp_path / "board/a/x.tfevents") as reader:
        assert reader.read() == "one"
        chief.write("a/x.tfevents", "one two")
        chief.copy()
        assert mirror.update()
        assert reader.read() == " two"
    assert not mirror.update()
    assert not (tmp_path / "board/model").exists()


def test_of_the_files_open_at_a_kill_only_a_long_idle_one_is_copied(chief):
    chief.write("model", age=10)
    chief.write("results.db", age=100)
    open_at_kill = {str(chief.local / name) for name in ("model", "results.db")}
    assert chief.uploader.copy_last(137, time.time(), open_at_kill) == ["model"]
    assert chief.seen().keys() == {"results.db"}


def test_the_work_of_a_pass_grows_in_step_with_the_files(tmp_path, monkeypatch):
    comparisons, equal = Counter(), LocalFile.__eq__

    def counted(one, other):
        comparisons[count] += 1
        return equal(one, other)

    monkeypatch.setattr(LocalFile, "__eq__", counted)
    for count in (100, 400):
        (tmp_path / str(count)).mkdir()
        task = Task(tmp_path / str(count))
        for generation in ("old", "new"):
            for number in range(count):
                (task.local / f"old-{number}").unlink(missing_ok=True)
                task.write(f"{generation}-{number}", age=30 if generation == "old" else 20)
            assert len(task.copy()) == count
        for number in range(count):
            task.write(f"cut-{number}", age=0)
        assert len(task.uploader.copy_last(137, time.time())) == count
    assert 0 < comparisons[400] <= 5 * comparisons[100]


@pytest.mark.parametrize("resumed", [False, True])
def test_an_entry_may_change_between_file_folder_and_link(tmp_path, chief, resumed):
    def make(kind):
        LocalFileSystem().delete(str(task.local / "x"))
        if kind == "link":
            (task.local / "x").symlink_to("kept")
        elif kind == "empty":
            (task.local / "x").mkdir()
        else:
            task.write("x/in/deep" if kind == "folder" else "x")

    stored = {"file": {"x": "data"}, "folder": {"x/in/deep": "data"}, "link": {"x.submarine-link": "kept"}, "empty": {}}
    task, follower = chief, tmp_path / "evaluator"
    chief.write("kept/weights")
    mirror = Mirror(chief.files, partial(list_outputs, chief.files, str(chief.remote)), str(follower))
    for number, kind in enumerate(["file", "folder", "link", "file", "link", "folder", "file", "empty", "file"]):
        if resumed:
            task = Task(tmp_path, f"run-{number}")
            task.uploader.target._run_began = time.time() + 5
            listing = partial(list_outputs, task.files, str(task.remote))
            Mirror(task.files, listing, str(task.local), task.uploader.adopt).update()
            task.write("kept/weights")
        make(kind)
        task.uploader.copy_last(0, time.time())
        assert (task.seen(), task.uploader.lost) == ({"kept/weights": "data"} | stored[kind], {})
        mirror.update()
        assert ((follower / "x").is_symlink(), (follower / "x").is_file()) == (kind == "link", kind == "file")


def test_a_file_that_cannot_be_stored_costs_no_other_and_no_older_checkpoint(chief):
    chief.write("old", age=30)
    chief.copy()
    (chief.local / "old").unlink()
    chief.write("../remote/blocked/theirs")
    chief.write("blocked", age=20)
    chief.write("model")
    chief.uploader.copy_last(0, time.time())
    assert (chief.seen().keys(), list(chief.uploader.lost)) == ({"old", "blocked/theirs", "model"}, ["blocked"])


def test_a_stored_link_never_leads_out_of_the_folder(tmp_path, chief):
    for name, target in {"up": "../..", "absolute": "/etc", "fine": "."}.items():
        chief.write(f"../remote/{name}.submarine-link", target)
    Mirror(chief.files, partial(list_outputs, chief.files, str(chief.remote)), str(tmp_path / "got")).update()
    assert os.listdir(tmp_path / "got") == ["fine"]


@given(st.lists(st.sampled_from(["%", "25", "3A", ":", "x", "E9", "\udce9", "\u00e9", "/"])).map("".join))
@example("at=09%3A30")
def test_hdfs_gives_every_name_back_as_it_was(name):
    hdfs = WebHdfs([], {}, None)
    assert hdfs.unescape(hdfs.escape(name)) == name
    assert b":" not in hdfs.escape(name).encode()
    assert hdfs.escape("100%25 a%20b") == "100%25 a%20b"


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    ("saves", "is_whole"),
    [
        (["model", "model"], True),
        (["model"], False),
        (["model", "optimizer", "model"], False),
        (["model", "model", "model in place"], False),
        (["model", "optimizer in place", "model"], False),
    ],
)
def test_a_lone_file_that_is_renamed_into_place_again_and_again_needs_no_quiet_moment(
    chief, saves, is_whole, is_killed
):
    closed_files = RecentlyClosedFiles()
    closed_files.watch(str(chief.local))
    chief.uploader = Uploader(chief.uploader.target, str(chief.local), closed_files)
    for number, save in enumerate(saves):
        name, _, in_place = save.partition(" ")
        chief.write(name if in_place else "../saving", str(number), age=FRESH - number)
        if not in_place:
            os.replace(chief.local / "../saving", chief.local / name)
        closed_files.read()
    chief.uploader.copy_last(137, time.time()) if is_killed else chief.uploader.copy_while_running()
    os.close(closed_files.descriptor)
    assert chief.seen() == ({"model": "1"} if is_whole else {})

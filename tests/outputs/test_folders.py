"""Looks, commits and restores on a real disk, one step at a time."""

import errno
import os
import subprocess
import threading
import time
from collections import Counter
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from submarine_py.agent.inputs.disk_room import DiskRoom
from submarine_py.agent.outputs.committer import Committer
from submarine_py.agent.outputs.disk import Changed, Disk, Root
from submarine_py.agent.outputs.restoring import Restorer
from submarine_py.agent.outputs.saving import Ending, Sender, send_last_look, set_aside
from submarine_py.agent.outputs.watching import Watcher
from submarine_py.common.checkpoints import commits
from submarine_py.common.checkpoints.mirror import Mirror, event_mirror, list_outputs, list_snapshot
from submarine_py.common.files import FormatError
from submarine_py.common.files.filesystem import LocalFileSystem
from submarine_py.common.files.webhdfs import WebHdfs
from submarine_py.common.protocol import StorePath
from submarine_py.common.protocol.snapshots import Look


class Watched(LocalFileSystem):
    def __init__(self):
        self.shown, self.requests, self.refusals = [], Counter(), 0

    def __getattribute__(self, name):
        if name in ("stat", "list", "read", "write", "rename", "delete"):
            self.requests[name] += 1
        return super().__getattribute__(name)

    def read(self, path, *range):
        self.refusals -= 1
        if self.refusals >= 0:
            raise OSError(errno.EROFS, "Name node is in safe mode.")
        return super().read(path, *range)

    def rename(self, source, target, replace):
        super().rename(source, target, replace)
        self.shown += [f"show {os.path.basename(target)}"] * ("._submarine" not in target)

    def delete(self, path):
        self.shown += [f"delete {os.path.basename(path)}"] * ("._submarine" not in path)
        super().delete(path)


class Task:
    """A job of one task, whose clock moves 10 s at each look."""

    def __init__(self, tmp_path, name="task"):
        self.local, self.remote, self.files = tmp_path / name, tmp_path / "remote", Watched()
        self.local.mkdir()
        self.disk, self.held, self.now, self.number = Disk([Root("", str(self.local))]), {}, time.time(), 0
        self.committer = Committer(self.files, StorePath({}, str(self.remote)), "run", None)
        self.begin()

    def begin(self):
        self.committer.begin_attempt()
        self.watcher = Watcher(self.disk, self.held, 30, self.now)
        self.sender = Sender(self.disk, self.files, commits.uploads_folder(str(self.remote), "run"), False)

    def restore(self, is_shared=False, patience=60):
        listing = partial(list_snapshot, self.files, str(self.remote))
        Restorer(self.disk, self.files, patience, threading.Event(), DiskRoom()).restore(listing, self.held, is_shared)
        self.begin()

    def write(self, name, text="data", age=0):
        path = self.local / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (self.now - age,) * 2)

    def look(self, seconds=10):
        self.now, self.number = self.now + seconds, self.number + 1
        self.watcher.look(Look(self.number, 2, max(self.watcher.views)), self.now)
        return self.watcher.views.get(self.number)

    def store(self):
        self.committer.commit({"task": self.sender.send(self.look() or self.look())}, {}, set())
        return self.seen()

    def succeed(self):
        self.watcher.observe(self.now, is_last=True)
        last = send_last_look(self.watcher, self.sender, self.watcher.last_view({}), Ending(self.now, True))
        return self.committer.commit({"task": last.part}, {}, set())

    def seen(self):
        listing = list_outputs(self.files, str(self.remote))
        return {path: (self.remote / path).read_text() for path, (_, entry) in listing.items() if not entry.is_folder}


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCAL_DIRS", str(tmp_path))
    return Task(tmp_path)


def test_files_appear_in_the_order_of_their_writing_and_old_ones_go_last(task):
    task.write("old/weights", age=30)
    task.store()
    task.files.shown.clear()
    LocalFileSystem().delete(str(task.local / "old"))
    task.write("z-weights", age=20)
    task.write("a-pointer", age=10)
    assert task.store().keys() == {"z-weights", "a-pointer"}
    assert task.files.shown == ["show z-weights", "show a-pointer", "delete weights"]
    assert not (task.remote / "old").exists()


def test_what_quick_attempts_set_aside_is_all_kept(task):
    for attempt in "123":
        task.begin()
        task.write("model", attempt)
        task.committer.commit({}, {"task": task.sender.send(task.look() or task.look()).files}, set())
        time.sleep(0.002)
    assert [path.read_text() for path in sorted(task.remote.glob("_unfinished/*/model"))] == list("123")


def test_a_kill_while_a_file_is_set_aside_leaves_no_part_of_it_outside_the_runs_hidden_folder(task):
    task.write("model")
    task.watcher.observe(task.now, is_last=True)
    (task.remote / "._submarine-run").mkdir(parents=True)
    stored_at_rename = []

    class Observed(LocalFileSystem):
        def rename(self, *arguments):
            stored_at_rename.extend(path.parent.name for path in task.remote.rglob("*") if path.is_file())
            super().rename(*arguments)

    sender = Sender(task.disk, Observed(), commits.uploads_folder(str(task.remote), "run"), False)
    (aside,) = set_aside(sender, task.watcher.last_view({}), Observed(), str(task.remote), "task")
    assert (stored_at_rename, (task.remote / aside).read_text()) == (["._submarine-run"], "data")


@pytest.mark.parametrize(("mode", "is_quiet"), [("w", False), ("a", True)])
def test_an_open_file_holds_the_others_back_unless_it_is_a_log(task, mode, is_quiet):
    task.write("part-1")
    with open(task.local / "part-2", mode) as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        task.look()
        assert bool(task.look()) == is_quiet
    assert task.store().keys() == {"part-1", "part-2"}


def test_a_file_that_stays_open_for_long_is_stored_as_it_is(task):
    with open(task.local / "results.db", "w") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        task.look()
        assert task.look(40).files["results.db"].is_log


def test_a_view_outlasts_a_rename_and_a_delete_and_from_the_second_time_a_write_in_place(task):
    task.write("renamed", "1")
    task.write("in place", "1")
    view = task.look()
    (task.local / "renamed").unlink()
    assert task.sender.upload(view.files["renamed"])
    task.write("in place", "22")
    with pytest.raises(Changed):
        task.sender.send(view)
    view = task.look() or task.look()
    task.write("in place", "333")
    task.committer.commit({"task": task.sender.send(view)}, {}, set())
    assert task.seen() == {"in place": "22"}


def test_a_look_at_unchanged_files_asks_the_store_nothing(task):
    for number in range(300):
        task.write(f"{number % 7}/{number}")
    task.store()
    task.files.requests.clear()
    assert task.look().id == task.look().id and not task.files.requests


@pytest.mark.parametrize("resumed", [False, True])
def test_an_entry_may_change_between_file_folder_and_link(tmp_path, task, resumed):
    stored = {"file": {"x": "data"}, "folder": {"x/in/deep": "data"}, "link": {"x.submarine-link": "kept"}, "empty": {}}
    follower = tmp_path / "evaluator"
    task.write("kept/weights")
    mirror = Mirror(task.files, partial(list_outputs, task.files, str(task.remote)), str(follower))
    for number, kind in enumerate(["file", "folder", "link", "file", "link", "folder", "file", "empty", "file"]):
        if resumed and number:
            task = Task(tmp_path, f"run-{number}")
            task.restore()
        task.now += 1
        LocalFileSystem().delete(str(task.local / "x"))
        if kind == "link":
            (task.local / "x").symlink_to("kept")
        elif kind == "empty":
            (task.local / "x").mkdir()
        else:
            task.write("x/in/deep" if kind == "folder" else "x")
        assert not task.succeed().refused
        assert task.seen() == {"kept/weights": "data"} | stored[kind]
        mirror.update()
        assert ((follower / "x").is_symlink(), (follower / "x").is_file()) == (kind == "link", kind == "file")


def test_a_file_that_cannot_be_stored_costs_no_other_and_no_older_checkpoint(task):
    task.write("old")
    task.store()
    (task.local / "old").unlink()
    for name in ("../remote/blocked/theirs", "blocked", "model"):
        task.write(name)
    assert list(task.succeed().refused) == ["blocked"]
    assert task.seen().keys() == {"old", "blocked/theirs", "model"}


def test_a_file_that_the_user_has_changed_is_neither_deleted_nor_replaced(task):
    task.write("a")
    task.write("b")
    task.store()
    for name in "ab":
        task.write(f"../remote/{name}", "mine")
    (task.local / "a").unlink()
    task.write("b", "newer")
    (folder,) = task.succeed().displaced
    assert task.seen() == {"a": "mine", "b": "newer", f"{folder}/b": "mine"}


def test_a_record_that_leads_out_of_the_checkpoint_path_is_refused(task):
    task.write("precious")
    deletion = commits.Deletion("../task/precious", task.files.stat(str(task.local / "precious")).version)
    record = commits.CommitRecord([], [deletion], [], [], "_conflicts/x")
    commits.store_record(task.files, commits.record_path(str(task.remote), "other", "1"), record, "")
    with pytest.raises(FormatError):
        commits.finish_commits(task.files, str(task.remote))
    assert (task.local / "precious").exists()


def test_a_master_that_has_a_successor_commits_nothing(task):
    task.committer.take_over(1)
    task.write("a")
    task.write("b")
    part = task.sender.send(task.look())
    Committer(task.files, StorePath({}, str(task.remote)), "run", None).take_over(2)
    with pytest.raises(OSError):
        task.committer.commit({"task": part}, {}, set())
    assert task.seen() == {}


def test_a_node_fetches_a_snapshot_once_and_a_task_nothing_that_it_holds(tmp_path, task):
    task.write("a")
    task.write("b")
    task.store()
    first, second = Task(tmp_path, "first"), Task(tmp_path, "second")
    for each in (first, second):
        each.restore(is_shared=True)
    assert (first.files.requests["read"], second.files.requests["read"]) == (2, 0)
    second.write("a", "torn")
    second.write("stray")
    assert (first.local / "a").read_text() == "data"
    second.restore()
    assert second.files.requests["read"] == 1
    assert {path.name: path.read_text() for path in second.local.iterdir()} == {"a": "data", "b": "data"}


def test_a_restore_waits_out_safe_mode_but_not_for_ever(task):
    task.write("../remote/model")
    task.files.refusals = 1000
    with pytest.raises(OSError, match="safe mode"):
        task.restore(patience=0.2)
    task.files.refusals = 2
    task.restore()
    assert os.listdir(task.local) == ["model"]


def test_event_files_grow_in_place_where_tensorboard_reads_them(tmp_path, task):
    mirror = event_mirror(LocalFileSystem(), str(task.remote), str(tmp_path / "board"))
    task.write("model")
    task.write("a/x.tfevents", "one")
    task.store()
    assert mirror.update()
    with open(tmp_path / "board/a/x.tfevents") as reader:
        assert reader.read() == "one"
        task.write("a/x.tfevents", "one two")
        task.store()
        assert mirror.update()
        assert reader.read() == " two"
    assert not mirror.update()
    assert not (tmp_path / "board/model").exists()


def test_a_stored_link_never_leads_out_of_the_folder(tmp_path, task):
    for name, target in {"up": "../..", "absolute": "/etc", "fine": "."}.items():
        task.write(f"../remote/{name}.submarine-link", target)
    Mirror(task.files, partial(list_outputs, task.files, str(task.remote)), str(tmp_path / "got")).update()
    task.restore()
    assert os.listdir(tmp_path / "got") == os.listdir(task.local) == ["fine"]


@given(st.lists(st.sampled_from(["%", "25", "3A", ":", "x", "E9", "\udce9", "\u00e9", "/"])).map("".join))
@example("at=09%3A30")
def test_hdfs_gives_every_name_back_as_it_was(name):
    hdfs = WebHdfs([], {}, None)
    assert hdfs.unescape(hdfs.escape(name)) == name
    assert b":" not in hdfs.escape(name).encode()
    assert hdfs.escape("100%25 a%20b") == "100%25 a%20b"

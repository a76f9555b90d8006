"""What a reader of the checkpoint path can see, pass by pass."""

import os
import subprocess
import time

import pytest

from submarine_py.agent.filesystem import LocalFileSystem
from submarine_py.agent.mirror import Mirror
from submarine_py.agent.outputs import Uploader, is_event_file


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
        self.uploader = Uploader(self.files, str(self.remote), str(self.local), name == "chief", time.time() - 5)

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
    mirror = Mirror(LocalFileSystem(), str(chief.remote), str(tmp_path / "board"), is_event_file)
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

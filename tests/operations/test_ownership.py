"""Outputs belong to a run: what `download` gives, and what `delete --purge` takes."""

import os
import signal

import pytest

from submarine_py import Client
from submarine_py.common.checkpoints.mirror import list_outputs
from submarine_py.operations import purge, run_outputs
from tests.support import ownership
from tests.support.scenarios import after
from tests.support.user import until

pytestmark = pytest.mark.slow
OUT = "$SUBMARINE_OUTPUT_DIR"
DEFAULT = "submarine-home/jobs/j/staging/checkpoint_path"


@pytest.fixture
def client(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    return Client("local")


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text().strip() for path in folder.rglob("*") if path.is_file()}


def downloaded(user, job):
    folder = user.folder / f"got-{len(list(user.folder.glob('got-*')))}"
    user.run("download", job, folder).ok()
    return files_in(folder)


def test_any_order_of_commands_agrees_with_a_model_of_who_owns_each_file(client, monkeypatch):
    ownership.play(client, monkeypatch, games=60)


def test_the_model_catches_a_purge_of_the_whole_folder(client, monkeypatch):
    monkeypatch.setattr(purge._Deletion, "clear", lambda self, place, _: self._runtime.store.files.delete(place.path))
    with pytest.raises(AssertionError):
        ownership.play(client, monkeypatch, games=60)


def test_the_model_catches_a_download_of_the_recorded_path(client, monkeypatch):
    monkeypatch.setattr(run_outputs.RunOutputs, "list", lambda self: list_outputs(self.files, self._place.path))
    with pytest.raises(AssertionError):
        ownership.play(client, monkeypatch, games=60)


def test_purge_leaves_and_names_what_the_user_added_or_changed(local):
    command = f"cd {OUT}; mkdir -p a/b empty; echo j | tee model edited a/b/c; echo > $SPOT/up; {after('go')}"
    waiting = local.start_job("j", command, "--checkpoint_path", "project")
    local.evidence("up")
    local.write("project/during.txt", "mine")
    local.write("go")
    waiting.result().ok()
    local.write("project/thesis.tex", "mine")
    local.write("project/edited", "mine")
    assert "Leaving edited, during.txt, thesis.tex in" in local.run("delete", "j", "--purge").ok().err
    assert sorted(os.listdir(local.folder / "project")) == ["during.txt", "edited", "thesis.tex"]


def test_purge_leaves_a_job_that_resumed_from_the_default_path_whole(local):
    local.job("j", f"echo j | tee {OUT}/config > {OUT}/model").ok()
    local.job("tune", f"echo tune > {OUT}/model", "--resume", "--checkpoint_path", DEFAULT).ok()
    assert "the job tune uses it too" in local.run("delete", "j", "--purge").ok().err
    assert downloaded(local, "tune") == {"config": "j", "model": "tune"}


def test_purge_leaves_a_pruned_job_that_resumed_from_the_default_path_whole(local, client):
    local.job("j", f"echo j > {OUT}/config").ok()
    local.job("tune", f"echo tune > {OUT}/model", "--resume", "--checkpoint_path", DEFAULT).ok()
    client.prune(0)
    local.run("delete", "j", "--purge").ok()
    assert files_in(local.folder / DEFAULT) == {"config": "j", "model": "tune"}


@pytest.mark.parametrize("path_of_b", ["real/ck", "link/ck"])
def test_purge_leaves_the_outputs_of_another_job_even_of_a_deleted_one(local, path_of_b):
    (local.folder / "real").mkdir()
    (local.folder / "link").symlink_to("real")
    local.job("j", f"echo j > {OUT}/j", "--checkpoint_path", "real/ck").ok()
    local.job("b", f"echo b > {OUT}/b", "--checkpoint_path", path_of_b).ok()
    local.run("delete", "b").ok()
    assert downloaded(local, "j") == {"j": "j"}
    local.run("delete", "j", "--purge").ok()
    assert files_in(local.folder / "real/ck") == {"b": "b"}


@pytest.mark.parametrize("folder", [OUT, "%checkpoint_path%"])
def test_each_run_downloads_as_it_was_after_a_rerun_moved_it(local, folder):
    local.job("j", f"echo first > {folder}/model").ok()
    first = local.get("j")["applicationId"]
    local.job("tune", f"echo tune > {folder}/tuned", "--resume", "--checkpoint_path", DEFAULT).ok()
    local.job("j", f"echo second > {folder}/model").ok()
    assert downloaded(local, "j") == {"model": "second"}
    assert downloaded(local, first)["model"] == "first"
    assert downloaded(local, "tune") == {"model": "first", "tuned": "tune"}
    assert local.evidence(local.get(first)["checkpointPath"] + "/model") == "first"
    local.run("delete", "j").ok()
    local.run("delete", "j", "--purge").ok()
    assert "second" not in files_in(local.home / "jobs/j").values()
    assert downloaded(local, "tune")["tuned"] == "tune"


def test_a_file_that_a_later_run_replaced_is_named_and_never_passed_off(local):
    local.job("j", f"echo first | tee {OUT}/log > {OUT}/model").ok()
    first = local.get("j")["applicationId"]
    assert "already had" not in local.job("j", f"echo second > {OUT}/model", "--resume").ok().err
    assert "Replaced or deleted since the run stored them: model" in local.run("download", first, "got").ok().err
    assert files_in(local.folder / "got") == {"log": "first"}
    assert "already had log" in local.job("b", f"echo b > {OUT}/log", "--checkpoint_path", DEFAULT).ok().err
    local.run("download", first, "moved").ok()
    ((path, content),) = files_in(local.folder / "moved").items()
    assert (path.split("/")[::2], content) == (["_conflicts", "log"], "first")
    (local.home / "jobs/j/staging/checkpoint_path" / path).unlink()
    local.run("download", first, "none").refused(1, "has no outputs", "log, model")


STOP_HALFWAY = """
import sys, time
from pathlib import Path
from submarine_py.cli.main import main
from submarine_py.common.checkpoints import mirror

step, calls = getattr({owner}, "{name}"), []
def slow(*arguments):
    calls.append(step(*arguments))
    if len(calls) == 2:
        Path("halfway").write_text("\\n")
        time.sleep(600)
setattr({owner}, "{name}", slow)
main()
"""


@pytest.mark.parametrize(
    ("number", "exists", "owner", "name"),
    [
        (signal.SIGINT, True, "Path", "rename"),
        (signal.SIGINT, False, "mirror", "fetch"),
        (signal.SIGTERM, True, "mirror", "fetch"),
        (signal.SIGKILL, True, "mirror", "fetch"),
        (signal.SIGKILL, False, "mirror", "fetch"),
    ],
)
def test_an_interrupted_download_gives_no_file_and_can_be_repeated(local, number, exists, owner, name):
    local.job("j", f"cd {OUT}; touch 1 2 3 4").ok()
    if exists:
        (local.folder / "got").mkdir()
    program, local.program = local.program, [local.program[0], "-c", STOP_HALFWAY.format(owner=owner, name=name)]
    download = local.start("download", "j", "got")
    local.program = program
    until((local.folder / "halfway").exists, "the download's middle")
    local.run("download", "j", "got").refused(2)
    download.process.send_signal(number)
    assert ("nothing was downloaded" in download.result().err) == (number != signal.SIGKILL)
    assert not list(local.folder.glob("got/[!.]*"))
    local.run("download", "j", "got").ok()
    assert sorted(os.listdir(local.folder / "got")) == ["1", "2", "3", "4"]
    assert not list(local.folder.glob(".got*"))

"""A task's start, while the store is out of reach."""

import asyncio
from types import SimpleNamespace

import pytest

from submarine_py.agent.files.filesystem import LocalFileSystem
from submarine_py.agent.outputs import folder as output_folder
from submarine_py.agent.protocol.formats import StorePath


class Restarting(LocalFileSystem):
    def __init__(self, refusals):
        self.refusals = refusals

    def stat(self, path):
        self.refusals -= 1
        if self.refusals >= 0:
            raise ConnectionRefusedError
        return super().stat(path)


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/model").write_text("weights")

    async def prepare(files, start_timeout):
        monkeypatch.setattr(output_folder, "open_store", lambda *_: files)
        plan = SimpleNamespace(
            store={}, run_folder=str(tmp_path), logdir=None, resume=True, chief="worker-0", manifest_folder=None
        )
        plan.kerberos = plan.may_restart = plan.is_sweep = False
        plan.outputs, plan.start_timeout = StorePath({}, str(tmp_path / "saved")), start_timeout
        output_folder.OutputFolder(plan, SimpleNamespace(name="worker", outputs="save"), 0).prepare()

    return lambda *arguments: asyncio.run(prepare(*arguments))


def test_a_start_outlasts_a_restart_of_the_store(tmp_path, resume):
    resume(Restarting(2), 60)
    assert (tmp_path / "__submarine_output/model").read_text() == "weights"


def test_a_start_gives_up_on_the_store_at_its_deadline(resume):
    with pytest.raises(ConnectionError):
        resume(Restarting(1000), 0.2)

"""Tasks on a node that does not hide other tasks' GPUs. The answers of nvidia-smi are made up."""

import asyncio
import os
from types import SimpleNamespace

import pytest

from submarine_py.agent import gpus

PLAN = SimpleNamespace(schedules_gpus=True)


@pytest.fixture
def claim(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("CONTAINER_ID", "container_1")
    uuids, held = [f"GPU-{os.getpid()}-{number}" for number in range(4)], []

    async def capture(words, *_):
        return "\n".join(uuids if words[1] == "--query-gpu=uuid" else uuids[:1])

    def claim(count, plan=PLAN, **env):
        monkeypatch.setattr(gpus, "_claims", [])
        held.append(gpus._claims)
        found = asyncio.run(gpus.claim(plan, SimpleNamespace(gpus=count, env=env), SimpleNamespace(capture=capture)))
        return {name: value.replace(f"GPU-{os.getpid()}-", "") for name, value in found.items()}

    yield claim
    for holder in (holder for claims in held for holder in claims):
        holder.close()


def test_tasks_get_gpus_that_nobody_uses_or_fail(claim):
    assert claim(2)["CUDA_VISIBLE_DEVICES"] == "1,2"
    with pytest.raises(OSError, match="sees all 4 GPUs of its node, and only 1 of them are free"):
        claim(2)
    assert claim(1)["CUDA_VISIBLE_DEVICES"] == "3"
    assert claim(0) == {"CUDA_VISIBLE_DEVICES": ""}


def test_nothing_is_hidden_where_the_user_chose_or_yarn_has_no_gpus(claim):
    assert claim(1, CUDA_VISIBLE_DEVICES="0") == claim(0, SimpleNamespace(schedules_gpus=False)) == {}


def test_a_task_that_is_isolated_is_a_host_of_its_own_to_nccl(claim):
    assert claim(4) == {"NCCL_HOSTID": "container_1"}

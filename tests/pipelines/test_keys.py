"""A submit with a key is safe to repeat."""

import random
import time

import pytest

from submarine_py import Job, Role
from submarine_py.operations.submitting import keys, sequence
from tests.support.pipelines import lines, small
from tests.support.scenarios import after
from tests.support.user import unique

COUNT = "echo ran >> $SPOT/runs"


def start(user, command, key="monday", name="j", **options):
    return user.start("run", "--name", name, "--key", key, *small(user), command, **options)


def test_it_joins_the_live_run_returns_the_success_and_starts_again_only_after_a_failure(local):
    command = f"{COUNT}; echo said; {after('go')}; test ! -e $SPOT/bad || exit 7"
    first = start(local, command)
    local.evidence("runs")
    second, left = start(local, command), start(local, command)
    assert left.process.stdout.readline() == b"said\n"
    left.process.terminate()
    assert left.result().code == 143 and local.get("j")["status"] == "RUNNING"
    start(local, command, key="tuesday").result().refused(2, "held by a job that is RUNNING")
    local.write("bad")
    local.write("go")
    assert [(each.result().code, each.result().out) for each in (first, second)] == [(7, "said\n")] * 2
    assert "Joined j on" in second.result().err and len(lines(local, "runs")) == 1
    (local.folder / "bad").unlink()
    start(local, command).result().ok()
    start(local, command, key="tuesday").result().ok()
    assert start(local, command).result().ok().out == "said\n" and len(lines(local, "runs")) == 3
    start(local, "true").result().refused(2, "key monday was used for a different command")
    local.run("rerun", "j", "--wait").ok()
    assert len(lines(local, "runs")) == 4


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.variation) for seed in (1, 2))])
def test_twenty_racing_submits_half_of_them_killed_run_the_command_once(anywhere, seed):
    """On YARN each has a home of its own, as on a machine of its own. Whoever claims the name first is killed."""
    name, chance, is_local = unique("race"), random.Random(seed), "HADOOP_USER_NAME" not in anywhere.env
    homes = [anywhere.home if is_local else anywhere.folder / f"home-{number}" for number in range(20)]

    def submit(home):
        return start(anywhere, f"{COUNT}; echo said", name=name, env={"SUBMARINE_HOME": str(home)})

    doomed = list(map(submit, homes[:10]))
    time.sleep(seed)
    others = list(map(submit, homes[10:]))
    deadline = time.monotonic() + 60
    while (
        time.monotonic() < deadline and not lines(anywhere, "runs") and not any(anywhere.folder.glob("*/submitting/*"))
    ):
        time.sleep(0.01)
    time.sleep(chance.random() * 0.2 * seed)
    for each in doomed:
        each.process.kill()
        each.process.communicate()
    assert [each.result().ok().out for each in others] == ["said\n"] * 10
    assert lines(anywhere, "runs") == ["ran"]


@pytest.mark.parametrize("step", ["write_private_files", "start", "summarize"])
def test_a_submit_that_died_on_another_machine_is_taken_over_or_joined(local, client_of, monkeypatch, step):
    class Died(BaseException):
        pass

    def die(*_):
        raise Died

    client, role = client_of(local), Role(name="worker", command=COUNT, resources="memory=256M")
    job = Job(name="j", framework="plain", roles=[role], env={"SPOT": local.folder}, key="k")
    with monkeypatch.context() as patch:
        patch.setattr(sequence, step, die)
        patch.setattr(sequence, "_ignoring_errors", lambda *_, **__: None)
        with pytest.raises(Died):
            client.submit(job)
    monkeypatch.setattr(keys, "_LAUNCH_SECONDS", 1)
    assert client.wait(client.submit(job)).state == "SUCCEEDED" and lines(local, "runs") == ["ran"]
    assert len(client.runs("j")) == (1 if step == "summarize" else 2)


def test_a_slow_submit_that_was_overtaken_joins_the_run_that_took_over(local, client_of, monkeypatch):
    client, role = client_of(local), Role(name="worker", command=COUNT, resources="memory=256M")
    job, rivals, write = (
        Job(name="j", framework="plain", roles=[role], env={"SPOT": local.folder}, key="k"),
        [],
        sequence.write_private_files,
    )

    def stall(*arguments):
        write(*arguments)
        monkeypatch.setattr(sequence, "write_private_files", write)
        rivals.append(client.submit(job))

    monkeypatch.setattr(keys, "_LAUNCH_SECONDS", 1)
    monkeypatch.setattr(sequence, "write_private_files", stall)
    assert client.wait(client.submit(job)).run_id == rivals[0].run_id and lines(local, "runs") == ["ran"]

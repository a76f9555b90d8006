"""A submit that is killed, fails or is overtaken between claiming its name and launching."""

import json
import sys

import pytest

from submarine_py import ClusterUnavailable, Job, Role, SubmarineError
from submarine_py.runtimes.local.runtime import LocalRuntime
from submarine_py.store import Records
from tests.support.user import until

STUCK_BEFORE_THE_LAUNCH = """
import time
from submarine_py.cli.main import main
from submarine_py.runtimes.local.runtime import LocalRuntime

LocalRuntime.start = lambda *_: time.sleep(600)
main()
"""


def test_the_name_is_held_while_the_submit_lives_and_free_once_it_is_killed(local):
    program, local.program = local.program, [sys.executable, "-c", STUCK_BEFORE_THE_LAUNCH]
    submit = local.start_job("j", "true")
    local.program = program
    until((local.home / "jobs/j/record-1.json").exists, "the claim")
    local.job("j", "true").refused(2, "held by a job")
    submit.process.kill()
    submit.result()
    assert local.ending("j")[:2] == ("FAILED", "never_launched")
    local.job("j", "true").ok()


STALL = """
import time
from pathlib import Path
from submarine_py.cli.main import main
from submarine_py.runtimes.local.runtime import LocalRuntime

step = LocalRuntime.{step}
def stall(*arguments):
    Path("stalled").touch()
    while not Path("go").exists():
        time.sleep(0.05)
    return step(*arguments)
LocalRuntime.{step} = stall
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", ["release_name", "start"])
def test_a_submit_that_stalls_past_its_claim_runs_nothing_and_says_why(local, step):
    program, local.program = local.program, [sys.executable, "-c", STALL.format(step=step)]
    stalled = local.start_job("j", "touch $SPOT/ran")
    local.program = program
    until((local.folder / "stalled").exists, "the claim")
    record = local.home / "jobs/j/record-1.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"created": 1e9}))
    local.job("j", "echo second > $SUBMARINE_OUTPUT_DIR/model").ok()
    local.write("go")
    stalled.result().refused(1, "was not started", "another submit took it")
    until(lambda: not local.processes(), "any agent's end")
    assert not (local.folder / "ran").exists()
    assert local.evidence("submarine-home/jobs/j/staging/checkpoint_path/model") == "second"
    assert local.ending("j")[0] == "SUCCEEDED"


def test_a_submit_that_was_stopped_meanwhile_fails_even_if_the_kill_does(local, client_of, monkeypatch):
    client, start = client_of(local), LocalRuntime.start

    def start_after_a_stop(*arguments):
        client.stop("j")
        return start(*arguments)

    def unreachable(*_):
        raise ClusterUnavailable("Cannot reach the ResourceManager.")

    monkeypatch.setattr(LocalRuntime, "start", start_after_a_stop)
    monkeypatch.setattr(LocalRuntime, "kill", unreachable)
    role = Role(name="worker", command=["touch", local.folder / "ran"], resources="memory=256M")
    with pytest.raises(SubmarineError, match="j was not started"):
        client.submit(Job(name="j", roles=[role]))
    until(lambda: not local.processes(), "the master's end")
    assert not (local.folder / "ran").exists()


@pytest.mark.parametrize("last_step", [(Records, "claim"), (LocalRuntime, "release_name")], ids=lambda step: step[1])
def test_a_submit_that_an_outage_kept_from_removing_its_claim_does_not_hold_the_name(
    local, client_of, monkeypatch, last_step
):
    step = getattr(*last_step)

    def unreachable(*_):
        raise ClusterUnavailable("Cannot reach the NameNode.")

    with monkeypatch.context() as outage, pytest.raises(ClusterUnavailable):
        outage.setattr(*last_step, lambda *arguments: unreachable(step(*arguments)))
        outage.setattr(Records, "remove", unreachable)
        client_of(local).submit(Job(name="j", roles=[Role(name="worker", command="true", resources="memory=256M")]))
    assert local.ending("j")[:2] == ("FAILED", "never_launched")
    local.job("j", "true").ok()

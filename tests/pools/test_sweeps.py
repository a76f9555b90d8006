import csv
import json
import re
import shlex
import signal
import sys

import psutil
import pytest

from tests.support import events, schedules
from tests.support.parts import on_yarn_only_with_all
from tests.support.sweeps import OUT, Swept
from tests.support.user import until

pytestmark = pytest.mark.slow
GATE = "until [ -e $SPOT/go-%n% ] || [ -e $SPOT/go ]; do sleep 0.1; done"
AWKWARD = ["two words", "$(touch $SPOT/ran); `x` *", 'it\'s "é"\nnext', "", "-n", "%v%"]


def test_values_stay_text_and_each_trial_has_its_own_log_outputs_and_numbers(anywhere):
    anywhere.write("trials.jsonl", "".join(json.dumps({"v": value}) + "\n" for value in AWKWARD))
    command = f"""printf '[%s]' %v% "a%V%" 'b%v%' "$SUBMARINE_PARAM_V"; echo $SUBMARINE_TRIAL >&2; ls -A {OUT} >&2
        echo $SUBMARINE_TRIAL > {OUT}/model; echo '{{"fit": {{"loss": -'$SUBMARINE_TRIAL'}}}}' > {OUT}/metrics.json"""
    sweep = Swept(anywhere, "--trials", "trials.jsonl", "--parallel", 2, command)
    assert "All 6 trials succeeded" in sweep.result().ok().out
    for number, value in enumerate(AWKWARD, 1):
        assert sweep.log(number) == f"[{value}][a{value}][b{value}][{value}]{number}\n"
    assert not (anywhere.folder / "ran").exists()
    best = sweep.trials("--sort", "fit.loss")[0]
    assert (best["trial"], best["metrics"], best["parameters"]) == (6, {"fit.loss": -6}, {"v": "%v%"})
    assert sweep.download("--trial", 6).items() >= {("model", "6\n")} and len(sweep.download()) == 12
    rows = csv.DictReader(anywhere.run("trials", sweep.name, "-o", "csv").ok().out.splitlines(keepends=True))
    assert [row["v"].removeprefix("'") for row in rows] == AWKWARD
    assert len(anywhere.run("trials", sweep.name).ok().out.splitlines()) == 7
    assert sweep.get()["trials"] == {"total": 6, "succeeded": 6, "failed": 0, "running": 0, "stopped": 0}
    anywhere.run("logs", sweep.name, "--trial", 7).refused(2, "Its trials are 1 to 6")


@on_yarn_only_with_all
def test_failures_stay_apart_and_a_resume_runs_only_those(anywhere):
    command = f"""echo %n% >> $SPOT/starts; cat {OUT}/checkpoint; echo %n% >> {OUT}/checkpoint
        [ -e $SPOT/mended ] || case %n% in
        crash) echo '{{"loss": 0}}' > {OUT}/metrics.json; echo $SUBMARINE_PARAM_TOKEN broke >&2; exit 3;;
        slow) sleep 600;;
        lost) kill -9 $PPID; sleep 600;;
        litter) setsid sleep 600 & echo $! > $SPOT/litter; echo '{{"loss": ' > {OUT}/metrics.json;;
        next) ! kill -0 $(cat $SPOT/litter);;
        esac"""
    flags = "--trial-timeout", "3s", "--param", "token=hunter22"
    sweep = Swept(anywhere, "--param", "n=crash,slow,lost,litter,next", *flags, command)
    result = sweep.result()
    assert result.code == 1 and "3 of 5 trials failed. Trial 1 exited with code 3." in result.out
    assert "*** broke" in result.err and "hunter22" not in result.err + json.dumps([sweep.trials(), sweep.get()])
    trials = sweep.trials()
    assert [trial["reason"] for trial in trials] == ["task_failed", "run_deadline", "task_lost", *["completed"] * 2]
    assert "cannot be read as JSON" in trials[3]["metricsError"] and trials[0]["metrics"] == {"loss": 0}

    anywhere.write("mended")
    anywhere.write("starts")
    again = Swept(
        anywhere, "--param", "n=new,next,litter,lost,slow,crash", *flags, "--resume", command, name=sweep.name
    )
    assert "2 of the 6 trials have succeeded before" in again.result().ok().err
    assert anywhere.evidence("starts").split() == ["new", "lost", "slow", "crash"]
    assert again.download("--trial", 6) == {"checkpoint": "crash\ncrash\n"}
    assert again.download("--trial", 2) == {"checkpoint": "next\n"}
    assert "No such process" in again.log(2)
    outputs = again.get()["checkpointPath"]
    anywhere.run("delete", "--purge", sweep.name).ok()
    anywhere.run("data", "ls", outputs).refused(2, "does not exist")


def test_a_retry_goes_on_from_the_trials_outputs_and_covers_a_lost_container(local):
    command = f"""echo try $SUBMARINE_ATTEMPT; echo $SUBMARINE_ATTEMPT >> {OUT}/tries
        case %n%$SUBMARINE_ATTEMPT in a1|c?) exit 1;; b1) kill -9 $PPID; sleep 600;; esac"""
    flags = "--retry", 1, "--checkpoint-path", "shared", "--parallel", 2
    sweep = Swept(local, "--param", "n=a,b,c", *flags, command)
    assert sweep.result().code == 1
    assert [(each["state"], each["attempts"]) for each in sweep.trials()] == [("SUCCEEDED", 2)] * 2 + [("FAILED", 2)]
    assert sweep.download("--trial", 1) == {"tries": "1\n2\n"}
    assert [sweep.log(2), sweep.log(2, "-p"), sweep.log(2, "--attempt", 1)] == ["try 2\n", "try 1\n", "try 1\n"]
    Swept(local, "--param", "n=a", "--resume", "true", name=sweep.name).result().refused(2, "same --checkpoint-path")
    local.write("shared/trial-1/mine", "kept")
    local.run("delete", "--purge", sweep.name).ok()
    assert [path.name for path in (local.folder / "shared").rglob("*") if path.is_file()] == ["mine"]


def test_fail_fast_stops_the_others(local):
    command = (
        "case %n% in 1) echo > $SPOT/began; sleep 600;; *) until [ -e $SPOT/began ]; do sleep 0.1; done; false;; esac"
    )
    sweep = Swept(local, "--param", "n=1,2,3", "--parallel", 2, "--fail-fast", command)
    assert sweep.result().code == 1 and sweep.column("state") == ["KILLED", "FAILED", "SKIPPED"]


@on_yarn_only_with_all
def test_it_is_watched_scaled_and_stopped_while_it_runs(anywhere):
    command = f"echo '{{\"step\": %n%}}' > {OUT}/metrics.json; echo began; {GATE}; echo ended"
    sweep = Swept(anywhere, "--param", "n=1,2,3,4,5", command)
    sweep.await_trials(lambda trials: trials[0]["metrics"] == {"step": 1})
    following = anywhere.start("logs", sweep.name, "--trial", 2, "-f")
    anywhere.run("scale", sweep.name, "--workers", 3).ok()
    sweep.await_states(*["RUNNING"] * 3, *["PENDING"] * 2)
    assert anywhere.run("attach", sweep.name, "--", "sh", "-c", "echo $SUBMARINE_TRIAL").ok().out == "1\n"

    def holding():
        return [each["status"] for each in sweep.get()["instances"]].count("Running")

    anywhere.run("scale", sweep.name, "--workers", 2).ok()
    anywhere.write("go-2")
    assert following.result().ok().out == "began\nended\n"
    sweep.await_states("RUNNING", "SUCCEEDED", "RUNNING", "PENDING", "PENDING")
    until(lambda: holding() == 2, "the pool to shrink")
    for number in (3, 4, 5):
        anywhere.write(f"go-{number}")
    until(lambda: holding() == 1, "the container with nothing left to do to be given back")
    anywhere.run("stop", sweep.name).ok()
    assert sweep.result().code == 1 and sweep.get()["status"] == "KILLED"
    assert sweep.column("state") == ["KILLED", *["SUCCEEDED"] * 4]


def test_a_killed_master_is_no_success_and_leaves_the_results_so_far(local):
    local.write("go-1")
    sweep = Swept(local, "--param", "n=1,2,3", GATE)
    sweep.await_states("SUCCEEDED", "RUNNING", "PENDING")
    (identity,) = local.home.rglob("supervisor.json")
    psutil.Process(json.loads(identity.read_text())["pid"]).send_signal(signal.SIGKILL)
    assert sweep.result().code == 1 and sweep.column("state") == ["SUCCEEDED", "FAILED", "SKIPPED"]


def test_a_fault_that_every_container_would_have_ends_it_at_once(local):
    sweep = Swept(local, "--param", "n=1,2,3", "--parallel", 2, "--code", "", "--working-dir", "/proc/none", "true")
    assert sweep.result().code == 1 and sweep.get()["reason"] == "launch_failed"
    assert sweep.column("state") == ["SKIPPED"] * 3


def test_more_trials_than_a_batch_holds(local):
    local.write("trials.csv", "\n".join(["n", *map(str, range(520))]))
    sweep = Swept(local, "--trials", "trials.csv", "--parallel", 2, "echo %n% >> $SPOT/starts")
    sweep.result().ok()
    assert sorted(map(int, local.evidence("starts").split())) == list(range(520))
    assert sweep.column("state") == ["SUCCEEDED"] * 520
    (state,) = local.home.rglob("state.json")
    assert state.stat().st_size < 5000 and len(list(state.parent.glob("trials-*.json"))) == 2
    assert [job["trials"]["succeeded"] for _ in range(2) for job in local.run("list", "-o", "json").json()] == [520] * 2


@pytest.mark.variation
def test_tensorboard_shows_the_trials_side_by_side(local):
    local.write("write.py", events.WRITER)
    command = f"echo %n% | {shlex.quote(sys.executable)} write.py; [ %n% = 1 ] || {{ {GATE}; }}"
    path = "--env", f"PATH={sys.prefix}/bin:/usr/bin:/bin"
    sweep = Swept(
        local, "--param", "n=1,2", "--localization", "write.py", "--tensorboard", *path, *events.OFTEN, command
    )
    events.await_scalars(events.tensorboard_url(local, sweep.name), {"trial-1": [1], "trial-2": [2]})
    local.write("go")
    sweep.result().ok()


def test_it_can_be_scheduled(local):
    local.write("trials.csv", "n\n1\n2\n")
    words = ["--name", "nightly", "--schedule", "@every 1s", "--trials", "trials.csv", *schedules.BY_HAND]
    local.run("cron", "sweep", *words, "--framework", "pytorch", "echo %n% of $WORLD_SIZE").ok()
    (local.folder / "trials.csv").unlink()
    (name,) = until(lambda: schedules.tick(local), "a run")
    local.run("wait", name).ok()
    assert re.fullmatch(r"nightly-\d+", name) and local.run("logs", name, "--trial", 2).out == "2 of 1\n"
    local.run("cron", "delete", "nightly").ok()

"""Random trials, early stopping, and the best trial."""

import json
import math
import random

import pytest

from submarine_py import InvalidInput, Sweep
from submarine_py.common.protocol.trials import Objective
from submarine_py.master.coordination.asha import Asha
from tests.support import hadoop
from tests.support.pipelines import lines, small
from tests.support.sweeps import OUT, Swept
from tests.support.user import User, until

SPACE = {"lr": "loguniform(1e-5, 1)", "drop": "uniform(0,0.5)", "depth": "randint(1,3)", "act": ["relu", "gelu"]}
BY_LOSS = "--metric", "loss", "--goal", "min"
ASHA = *BY_LOSS, "--early-stop", "asha"
# A trial's loss is its parameter. It goes on from its last step, and one that is marked waits at step 2.
TRAIN = f"""cd {OUT}; echo %n% >> $SPOT/starts; touch metrics.jsonl
    for step in $(seq $(($(wc -l < metrics.jsonl) + 1)) 4); do
        echo %n% > model; echo '{{"step": '$step', "total_steps": 4, "loss": '%n%'}}' >> metrics.jsonl
        while [ $step = 2 -a -e $SPOT/hold-%n% ]; do echo $PPID > $SPOT/agent-%n%; sleep 0.1; done
        [ %n% -lt 50 ] && sleep 0.4 || sleep 600
    done"""


def test_random_trials_fill_their_ranges_and_depend_only_on_the_seed():
    trials = Sweep.random(SPACE, 2000, seed=7).trials
    assert Sweep.random(SPACE, 10, seed=7).trials == trials[:10] != Sweep.random(SPACE, 10, seed=8).trials
    rates, drops = (sorted(float(trial[name]) for trial in trials) for name in ("lr", "drop"))
    assert 1e-5 <= rates[0] < 2e-5 and 0.9 < rates[-1] <= 1 and -2.7 < math.log10(rates[1000]) < -2.3
    assert 0 <= drops[0] < 0.01 and 0.49 < drops[-1] <= 0.5 and 0.23 < drops[1000] < 0.27
    assert {(trial["depth"], trial["act"]) for trial in trials} == {(n, act) for n in "123" for act in SPACE["act"]}


def test_a_small_space_gives_each_trial_once():
    assert sorted(trial["n"] for trial in Sweep.random({"n": "randint(1,3)"}, 50).trials) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[8,8], [16,4]", ["[8,8]", "[16,4]"]),
        ('{"a": [1,2], "b": "]"},(1,2)', ['{"a": [1,2], "b": "]"}', "(1,2)"]),
        ('"a,b",it\'s,"uniform(0,1)"', ["a,b", "it's", "uniform(0,1)"]),
        ("--amp,", ["--amp", ""]),
    ],
)
def test_values_arrive_as_written(text, expected):
    assert Sweep.parse_values("p", text) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--param", "lr=uniform(1,1)", "--max-trials", 3], "range of lr is empty"),
        (["--param", "lr=randint(5,1)", "--max-trials", 3], "range of lr is upside down"),
        (["--param", "lr=loguniform(0,1)", "--max-trials", 3], "must be above 0"),
        (["--param", "lr=uniform(0,nan)", "--max-trials", 3], "range of lr must be"),
        (["--param", "lr=1,uniform(0,1)", "--max-trials", 3], "must be alone"),
        (["--param", "lr=uniform(0,1)"], "--max-trials"),
        (["--param", "lr=uniform(0,1)", "--max-trials", 10**9], "20,000 trials"),
        (["--param", "lr=[1,2"], "lacks its ]"),
        (["--param", "lr=1", "--metric", "loss"], "go together"),
        (["--param", "lr=1", "--early-stop", "asha"], "needs --metric"),
    ],
)
def test_a_bad_search_is_named(local, words, message):
    local.run("sweep", "--name", "j", *words, "true").refused(2, message)
    assert not local.home.exists()


def test_a_title_is_passed_over_and_a_row_of_units_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("Trials of March,,\n\nlr,time,size\n0.1,5,8\n0.2,6,9\n")
    assert [list(trial.values()) for trial in Sweep.read(tmp_path / "t.csv").trials] == [
        ["0.1", "5", "8"],
        ["0.2", "6", "9"],
    ]
    (tmp_path / "t.csv").write_text("lr,time,size\n-,s,MB\n0.1,5,8\n0.2,6,9\n")
    with pytest.raises(InvalidInput, match="looks like units"):
        Sweep.read(tmp_path / "t.csv")


@pytest.mark.parametrize("goal", ["min", "max"])
def test_asha_never_stops_the_best_and_spares_most_steps(goal):
    chance = random.Random(0)
    asha, steps, finished = Asha(Objective("score", goal == "max", True)), 0, []
    for quality in (qualities := [math.nan, *(chance.random() for _ in range(200))]):
        rungs = []
        for step in range(1, 28):
            steps += 1
            rungs, why = asha.judge(rungs, [(step, quality)], 27)
            if why:
                break
        else:
            finished.append(quality)
    assert {"min": min, "max": max}[goal](qualities[1:]) in finished and not any(map(math.isnan, finished))
    assert steps < 0.25 * 27 * 201


@pytest.mark.slow
def test_a_larger_number_adds_trials(local):
    flags = "--param", "x=uniform(0,1)", "--seed", 3, "echo %x% >> $SPOT/starts"
    first = Swept(local, "--max-trials", 2, *flags)
    first.result().ok()
    Swept(local, "--max-trials", 5, "--resume", *flags, name=first.name).result().ok()
    assert lines(local, "starts") == [trial["x"] for trial in Sweep.random({"x": "uniform(0,1)"}, 5, seed=3).trials]


@pytest.mark.slow
def test_a_placeholder_is_right_wherever_it_stands(local):
    value = 'it\'s $(a) "b" \\'
    local.write("t.jsonl", "".join(json.dumps({"v": value, "amp": amp}) + "\n" for amp in ("--amp", "")))
    command = "# don't mind %v%\nprintf '<%s>' %amp% %v% \"$(echo %v%)\"\ncat <<END\n'%v%'\nEND\nprintf '<%s>' %v%"
    sweep = Swept(local, "--trials", "t.jsonl", command)
    sweep.result().ok()
    rest = f"<{value}><{value}>'{value}'\n<{value}>"
    assert [sweep.log(1), sweep.log(2)] == [f"<--amp>{rest}", rest]
    Swept(local, "--param", "v=1", "cat <<'END'\n%v%\nEND").result().refused(2, "here-document")


@pytest.mark.slow
def test_poor_trials_are_stopped_and_the_best_is_named_without_its_number(anywhere):
    sweep = Swept(anywhere, "--param", "n=5,4,90,3,NaN,80", *ASHA, TRAIN)
    assert "3 were stopped" in sweep.result().ok().out
    trials = sweep.trials()
    assert [(each["parameters"]["n"], each["state"]) for each in trials] == [
        *((n, "SUCCEEDED") for n in "345"),
        *((n, "STOPPED") for n in ("80", "90", "NaN")),
    ]
    assert "stopped at step 1, where its loss was 80" in trials[3]["message"]
    assert (sweep.download("--trial", 3)["model"], sweep.download("--trial", "best")["model"]) == ("90\n", "3\n")
    anywhere.run("logs", sweep.name, "--trial", "best").ok()
    used = anywhere.run(
        "run", "--name", f"{sweep.name}-b", *small(anywhere), "--data", f"job:{sweep.name}/best:in", "cat in/model"
    )
    assert used.ok().out.startswith("3\n")


@pytest.mark.slow
def test_one_trial_is_stopped_by_hand_and_a_resume_leaves_it(local):
    sweep = Swept(local, "--param", "n=60,1,2", TRAIN)
    sweep.await_states("RUNNING", "PENDING", "PENDING")
    local.evidence("starts")
    local.run("stop", sweep.name, "--trial", 4).refused(2, "1 to 3")
    local.run("logs", sweep.name, "--trial", "best").refused(2, "--metric")
    for number in (3, 1):
        local.run("stop", sweep.name, "--trial", number).ok()
    sweep.result().ok()
    assert sweep.column("state") == ["STOPPED", "SUCCEEDED", "STOPPED"] and lines(local, "starts") == ["60", "1"]
    local.run("rerun", sweep.name, "--resume", "--wait").ok()
    assert lines(local, "starts") == ["60", "1"]


@pytest.mark.slow
def test_a_metric_that_no_trial_reports_is_named_after_the_first_few(local):
    command = f"""echo %n% >> $SPOT/starts; printf '{{"val_loss": 1}}\\n{{"val_lo' > {OUT}/metrics.jsonl"""
    sweep = Swept(local, "--param", "n=randint(1,99)", "--max-trials", 50, *BY_LOSS, command)
    assert "No trial has reported loss. They reported val_loss" in sweep.result().out and sweep.result().code == 1
    assert len(lines(local, "starts")) == 3 and not any(sweep.column("metricsError"))


@pytest.mark.slow
def test_a_table_of_many_different_metrics_stays_narrow(local):
    command = f"""echo '{{"loss": 1, "run-'%n%'": 1}}' > {OUT}/metrics.json"""
    sweep = Swept(local, "--param", "n=randint(1,999)", "--max-trials", 40, command)
    sweep.result().ok()
    assert max(map(len, local.run("trials", sweep.name).out.splitlines())) < 120
    assert local.run("trials", sweep.name, "-o", "csv").out.splitlines()[0].count("run-") == 40


@pytest.mark.cluster
def test_asha_survives_a_killed_worker_and_a_killed_master(cluster, tmp_path):
    """The last two trials are stopped only if the new master knows the scores of the earlier ones."""
    alice = User(tmp_path, cluster.environment())
    alice.write("hold-3"), alice.write("hold-2")
    sweep = Swept(alice, "--param", "n=5,4,90,3,2,80,70", *ASHA, "--retry", 2, "--code", "", TRAIN)
    for held in "32":
        alice.evidence(f"agent-{held}")
        sweep.await_trials(lambda trials: any(each["metrics"].get("loss") == int(held) for each in trials))  # noqa: B023
        (application,) = hadoop.applications_named(cluster, sweep.name)
        hadoop.process_of(application, "--master" if held == "2" else "worker").kill()
        until(lambda: lines(alice, "starts").count(held) == 2, "its next start")  # noqa: B023
        (tmp_path / f"hold-{held}").unlink()
    sweep.result().ok()
    assert [(each["parameters"]["n"], each["state"], each["attempts"]) for each in sweep.trials()] == [
        *(("2", "SUCCEEDED", 2), ("3", "SUCCEEDED", 2), ("4", "SUCCEEDED", 1), ("5", "SUCCEEDED", 1)),
        *(("70", "STOPPED", 1), ("80", "STOPPED", 1), ("90", "STOPPED", 1)),
    ]
    assert lines(alice, "starts") == ["5", "4", "90", "3", "3", "2", "2", "80", "70"]
    assert hadoop.final_status(cluster, sweep.name) == "SUCCEEDED"


@pytest.mark.slow
@pytest.mark.parametrize("at_stop", ["-", "echo > cut; kill -9 $$"], ids=["dies", "is killed as it writes"])
def test_a_trial_that_saves_at_every_quick_step_is_stopped_with_its_last_save(local, at_stop):
    line = "{\"step\": '$step', \"loss\": '%n%'}"
    command = (
        f"cd {OUT}; for step in $(seq %n%); do echo $step > model; echo '{line}' >> metrics.jsonl; sleep 0.8; done"
    )
    sweep = Swept(local, "--param", "n=1,2,99", *ASHA, f"trap '{at_stop}' TERM; {command}")
    sweep.result().ok()
    kept = {path: text for path, text in sweep.download("--trial", 3).items() if not path.endswith("/cut")}
    assert sweep.column("state")[2] == "STOPPED" and kept.keys() == {"model", "metrics.jsonl"}
    assert int(kept["model"]) == len(kept["metrics.jsonl"].splitlines())


@pytest.mark.slow
def test_a_trial_keeps_its_numbers_if_their_file_goes_once_its_command_has_ended(local):
    """YARN removes a preempted container's files. Here a process that was left running does that as it is stopped."""
    remover = "trap 'rm metrics.json; exit' TERM; touch ready; while :; do sleep 0.1; done"
    command = f"""cd {OUT}; echo '{{"loss": '%n%'}}' > metrics.json; ({remover}) &
        until [ -e ready ]; do sleep 0.1; done"""
    sweep = Swept(local, "--param", "n=7", command)
    sweep.result().ok()
    assert (sweep.column("metrics"), sweep.download("--trial", 1)) == ([{"loss": 7}], {"ready": ""})

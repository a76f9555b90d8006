"""Whole jobs on the local runtime: what is stored, what a restart finds, and what the user is told."""

import json
import os
import re

import psutil
import pytest

from submarine_py import Job, Role
from submarine_py.errors import ClusterUnavailable
from submarine_py.operations.agents import Agents
from tests.support.scenarios import after
from tests.support.user import until

pytestmark = pytest.mark.slow
OUT = "$SUBMARINE_OUTPUT_DIR"
OFTEN = ("--conf", "submarine.outputs.interval-seconds=0.5")


def run(user, command, *flags):
    (user.folder / "project").mkdir(exist_ok=True)
    flags += ("--name", "j", "--code", "project", "--memory", "256Mi", f"--env=SPOT={user.folder}")
    return user.run("run", *flags, command)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text().strip() for path in folder.rglob("*") if path.is_file()}


def downloaded(user):
    """With the times in our folders' names left out."""
    folder = user.folder / f"got-{len(list(user.folder.glob('got-*')))}"
    user.run("download", "j", folder).ok()
    return {re.sub(r"\d{8}-\d{6}-(\d+\.|\w+/)", "", path): text for path, text in files_in(folder).items()}


@pytest.mark.parametrize("log", ["exec 3>> train_log.txt", "exec 3> notes", "exec 3> >(cat > piped)"])
def test_a_log_of_any_name_holds_back_no_checkpoint_at_a_time_limit(local, log):
    chatter = "while :; do echo step >&3; date +%N > metrics.tmp; mv metrics.tmp metrics.json; sleep 0.2; done"
    command = f"cd {OUT}; {log}; ({chatter}) & sleep 1; echo 1 > tmp; mv tmp ckpt-1; sleep 600"
    assert run(local, command, "--running-timeout", "9s").code == 1
    got = downloaded(local)
    assert got["ckpt-1"] == "1" and "metrics.json" in got
    assert [path for path, text in got.items() if text.startswith("step")] == [log.strip(")").split()[-1]]
    assert re.search(r"LastSnapshot: +\d+s ago", local.run("get", "j").out)


@pytest.mark.parametrize("victim", ["$PPID", "$$"], ids=["its-agent", "its-command"])
def test_a_checkpoint_that_lacks_a_killed_ranks_part_is_not_restored(local, victim):
    first = f"""mkdir 5; echo 5 > 5/$RANK; until [ -e $SPOT/out/5/0 ]; do sleep 0.1; done
        [ $RANK = 0 ] || {{ {after("half")}; kill -9 {victim}; sleep 600; }}
        mkdir 10; echo 10 > 10/0; touch $SPOT/half; sleep 600"""
    command = f"cd {OUT}; if [ $SUBMARINE_ATTEMPT = 1 ]; then {first}; fi; echo */* > $SPOT/found-$RANK"
    said = run(local, command, "--framework", "pytorch", "--workers", 2, "--retry", 1, "--checkpoint-path", "out").ok()
    assert [local.evidence(f"found-{rank}") for rank in (0, 1)] == ["5/0 5/1"] * 2
    assert downloaded(local) == {"5/0": "5", "5/1": "5", "_unfinished/master-0/10/0": "10"}
    assert "as their save may not have finished: 10/0" in said.err
    assert sorted(os.listdir(local.folder / "out")) == ["5", "_unfinished"]


@pytest.mark.parametrize(
    ("earlier", "others_save", "found"),
    [
        ("model-10", False, "at the stop"),
        ("model-9", False, "at the stop\nbefore"),
        ("model-10", True, "before"),
        ("config.json", False, "before"),
    ],
)
def test_a_save_after_a_loss_counts_only_if_one_of_its_kind_did_without_the_lost_task(
    local, earlier, others_save, found
):
    chief = f"trap 'sleep 0.1; echo at the stop > model-10; exit 0' TERM; echo before > {earlier}; sleep 600"
    # The chief's agent learns at the next look that its save counted.
    stored = f"until [ -e $SPOT/out/{earlier} ]; do sleep 0.1; done; sleep 2"
    worker = f"{'touch part;' * others_save} {stored}; kill -9 $PPID"
    first = f"if [ $SUBMARINE_RANK = 0 ]; then {chief}; else {worker}; fi"
    command = f"cd {OUT}; if [ $SUBMARINE_ATTEMPT = 1 ]; then {first}; fi; cat * > $SPOT/found"
    run(local, command, "--workers", 2, "--retry", 1, "--checkpoint-path", "out").ok()
    assert local.evidence("found") == found


def test_a_first_save_is_set_aside_if_a_task_is_lost_while_all_answer_a_stop(local):
    end = "[ $SUBMARINE_RANK = 0 ] || kill -9 $PPID; exit 0"
    command = f"cd {OUT}; trap 'echo 1 > part-$SUBMARINE_RANK; {end}' TERM; echo > $SPOT/$SUBMARINE_RANK; sleep 600"
    run(local, command, "--workers", 2, "--detach").ok()
    local.evidence("0"), local.evidence("1")
    local.run("stop", "j")
    assert downloaded(local) == {"_unfinished/worker-0/part-0": "1"}


def test_a_first_save_is_set_aside_if_a_silent_task_may_have_taken_part(local):
    save = "trap 'echo 1 > part-$SUBMARINE_RANK; exit 0' TERM"
    command = f"cd {OUT}; {save}; [ $SUBMARINE_RANK = 0 ] || kill -STOP $PPID; sleep 600"
    flags = "--workers", 2, "--conf", "submarine.agent.heartbeat-timeout-seconds=3"
    assert "no heartbeat" in run(local, command, *flags).err
    got = downloaded(local)
    assert got["_unfinished/worker-0/part-0"] == "1" and "part-0" not in got


# As on YARN, the guard is killed and then the files go, here while the agent waits for a process that is left over.
CONTAINER_ENDS = f"""guard=$(ps -o ppid= -p $PPID); agent=$PPID
    (trap "kill -STOP $agent; kill -9 $guard; rm {OUT}/part-1; kill -CONT $agent; exit" TERM; touch $SPOT/left
        while :; do sleep 0.1; done) &
    {after("left")}"""


def test_what_a_task_finds_once_its_container_has_gone_is_no_snapshot(local):
    first = f"echo 1 > part-$SUBMARINE_RANK; [ $SUBMARINE_RANK = 0 ] && exit; sleep 0.3; {CONTAINER_ENDS}; exit"
    command = f"cd {OUT}; if [ $SUBMARINE_ATTEMPT = 1 ]; then {first}; fi; echo found $(ls) > $SPOT/found"
    run(local, command, "--workers", 2, "--retry", 1).ok()
    assert (local.evidence("found"), downloaded(local)) == ("found", {"_unfinished/worker-0/part-0": "1"})


def test_a_save_and_its_rotation_count_if_the_container_of_a_task_that_never_saves_goes(local):
    chief = "trap 'sleep 0.1; echo 2 > step-2; rm step-1; exit 0' TERM; echo 1 > step-1; sleep 600"
    stored = "until [ -e $SPOT/out/step-1 ]; do sleep 0.1; done; sleep 2"
    worker = f"{stored}; kill -9 $(ps -o ppid= -p $PPID); sleep 600"
    command = f"cd {OUT}; if [ $SUBMARINE_RANK = 0 ]; then {chief}; else {worker}; fi"
    assert run(local, command, "--workers", 2, "--checkpoint-path", "out").code == 1
    assert files_in(local.folder / "out") == {"step-2": "2"}


@pytest.mark.parametrize("verb", ["sweep --param file=1", "map inputs"], ids=["sweep", "map"])
def test_a_trial_whose_container_goes_before_its_outputs_are_stored_has_not_succeeded(local, verb):
    local.write("inputs/one", "1")
    command = f"echo %file% > {OUT}/part-1; {CONTAINER_ENDS}"
    flags = "--name", "j", "--code", "", "--memory", "256Mi", f"--env=SPOT={local.folder}", "--wait"
    result = local.run(*verb.split(), *flags, command)
    assert result.code == 1 and "ended from outside" in result.err


@pytest.mark.parametrize("removal", ["rm -r old", "rm old/0; sleep 2; rmdir old"], ids=["at once", "slowly"])
def test_a_folder_that_the_chief_removes_goes_with_the_others_parts(local, removal):
    stored = "until [ -e $SPOT/out/old/0 -a -e $SPOT/out/old/1 ]; do sleep 0.1; done"
    command = f"cd {OUT}; mkdir old; touch old/$SUBMARINE_RANK; {stored}; touch new-$SUBMARINE_RANK"
    flags = "--workers", 2, "--checkpoint-path", "out", *OFTEN
    run(local, f"{command}; [ $SUBMARINE_RANK = 1 ] || {{ {removal}; }}", *flags).ok()
    assert sorted(os.listdir(local.folder / "out")) == ["new-0", "new-1"]


def test_a_retry_and_a_resume_have_nothing_of_an_earlier_run_or_of_what_was_deleted(local):
    path, look = ("--checkpoint-path", "out"), f"cd {OUT}; echo $(ls) >> $SPOT/found"
    run(local, f"cd {OUT}; echo old | tee ckpt-9000 > config", *path).ok()
    save = "rm -f ckpt-*; echo new | tee ckpt-$SUBMARINE_ATTEMPT > config; [ $SUBMARINE_ATTEMPT = 3 ]"
    assert "already had config" in run(local, f"{look}; {save}", *path, "--retry", 2).ok().err
    run(local, look, *path, "--resume").ok()
    assert (local.folder / "found").read_text().splitlines() == ["", "ckpt-1 config", "ckpt-2 config", "ckpt-3 config"]
    assert sorted(files_in(local.folder / "out").values()) == ["new", "new", "old", "old"]


def test_two_tasks_different_files_of_one_name_are_both_kept(local):
    said = run(local, f"cd {OUT}; echo $SUBMARINE_RANK > pred.csv; echo same > config", "--workers", 2).ok().err
    assert downloaded(local) == {"pred.csv": "0", "config": "same", "_conflicts/worker-1/pred.csv": "1"}
    assert "Several tasks wrote pred.csv. This one's are in _conflicts/worker-1." in said


@pytest.mark.parametrize(("end", "kept"), [("exit 255", "newer"), ("kill -9 $$", "whole")])
def test_only_a_signal_makes_a_closed_file_doubtful(local, end, kept):
    run(local, f"echo whole > {OUT}/model").ok()
    run(local, f"echo newer > {OUT}/model; {end}", "--resume")
    assert downloaded(local)["model"] == kept


def test_a_file_that_a_failing_program_left_short_replaces_no_whole_one(local):
    run(local, f"echo a whole model > {OUT}/model").ok()
    run(local, f"echo a > {OUT}/model; exit 1", "--resume")
    assert downloaded(local) == {"model": "a whole model", "_unfinished/worker-0/model": "a"}


def test_a_saved_folder_comes_back_at_the_same_path_with_the_codes_own_files(local):
    local.write("project/runs/a/README", "shipped")
    local.write("project/pyproject.toml", "")
    command = "cat runs/a/* >> $SPOT/found; (cd runs; pwd -P) >> $SPOT/paths; echo $SUBMARINE_ATTEMPT > runs/a/ckpt"
    run(local, f"{command}; [ $SUBMARINE_ATTEMPT = 2 ]", "--save", "runs/a/", "--retry", 1).ok()
    run(local, command, "--save", "./runs/a", "--resume").ok()
    assert (local.folder / "found").read_text().split() == ["shippedshipped1", "shipped2"]
    assert len(set((local.folder / "paths").read_text().split())) == 1
    assert downloaded(local) == {"runs/a/ckpt": "1"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--save", "../up"], "inside the working directory"),
        (["--save", "/etc"], "inside the working directory"),
        (["--save", "."], "inside the working directory"),
        (["--save", "link/runs"], "through a link"),
        (["--save", "data/runs", "--data", "shared:data"], "overlaps data"),
        (["--save", "_unfinished"], "taken"),
        (["--working-dir", "/srv/mine"], "would replace files in /srv/mine"),
        (["--checkpoint-path", "shared/file/runs"], "Cannot use the checkpoint path"),
        (["--checkpoint-path", "s3a://bucket/x"], "that kind of file system"),
    ],
)
def test_outputs_that_could_not_be_kept_are_refused_at_the_submit(local, flags, words):
    local.write("shared/file")
    local.write("project/train.py")
    (local.folder / "project/link").symlink_to(local.folder / "shared")
    run(local, "touch $SPOT/ran", *flags).refused(2, words)


def test_what_a_script_leaves_in_its_folder_is_stored_without_caches_and_data(local):
    for name in ("project/train.py", "project/edited", "data/rows"):
        local.write(name, "old")
    junk = "mkdir __pycache__ c; touch __pycache__/a.pyc c/CACHEDIR.TAG c/x; head -c 2000000 /dev/zero > big"
    limit = ("--conf", "submarine.outputs.working-dir-max-size-mb=1")
    said = run(local, f"{junk}; echo new | tee edited > model.pt", "--data", local.folder / "data", *limit).ok().err
    assert downloaded(local) == {"_working-dir/edited": "new", "_working-dir/model.pt": "new"}
    assert "_working-dir/model.pt" in said and "are: big. Name its folder with --save." in said


@pytest.mark.parametrize(
    "flags",
    [("--data", "newer:link/train"), ("--localization", "newer/a:link/train/precious"), ("--logdir", "link")],
    ids=["data", "localization", "logdir"],
)
def test_nothing_is_deleted_or_replaced_through_a_link_in_the_project(local, flags):
    local.write("shared/train/precious", "the only copy")
    local.write("newer/a", "new")
    local.write("project/train.py")
    (local.folder / "project/link").symlink_to(local.folder / "shared")
    run(local, "[ $SUBMARINE_ATTEMPT = 2 ] || kill -9 $$", "--retry", 1, *flags).ok()
    assert files_in(local.folder / "shared") == {"train/precious": "the only copy"}


def test_an_output_folder_that_became_a_link_fails_the_job_and_harms_nothing(local):
    local.write("shared/precious", "the only copy")
    assert "it has become a link" in run(local, f"rmdir {OUT}; ln -s $SPOT/shared {OUT}", "--retry", 1).err
    assert local.show("j")["reason"] == "outputs_not_saved"
    assert files_in(local.folder / "shared") == {"precious": "the only copy"}


@pytest.mark.parametrize(("how", "path"), [("mount", f"$(cd {OUT}; pwd -P)"), ("link", OUT)])
def test_the_output_folder_has_one_path_in_every_run(local, how, path):
    for flags in ([], ["--resume"]):
        command = f"echo {path} | tee -a {OUT}/paths >> $SPOT/paths"
        run(local, command, "--conf", f"submarine.outputs.fixed-path={how}", *flags).ok()
    first, second = downloaded(local)["paths"].split()
    assert first == second
    until(lambda: not os.path.exists(os.path.dirname(first)), "the fixed folder to be removed", 20)


def test_stop_exits_1_if_the_outputs_cannot_be_saved(local):
    command = f"{after('broken')}; echo weights > {OUT}/model; echo > $SPOT/up; sleep 600"
    run(local, command, "--detach", "--checkpoint-path", "out").ok()
    (local.folder / "out").rmdir()
    local.write("out")
    local.write("broken")
    local.evidence("up")
    local.run("stop", "j").refused(
        1, "could not save its outputs: Not a directory", "not all of its outputs were saved"
    )


def test_a_stop_that_cannot_reach_the_nodes_goes_through_the_store(local, client_of, monkeypatch):
    def unreachable(*_, **__):
        raise ClusterUnavailable("A firewall is in the way.")

    run(local, f"trap 'echo saved > {OUT}/state; exit' TERM; echo > $SPOT/up; sleep 600", "--detach").ok()
    local.evidence("up")
    monkeypatch.setattr(Agents, "tell_coordinator", unreachable)
    assert not client_of(local).stop("j").has_unsaved_outputs
    assert downloaded(local) == {"state": "saved"}


def test_with_its_master_frozen_a_task_stores_its_files_beside_the_snapshot(local):
    quick = ("--conf", "submarine.agent.heartbeat-timeout-seconds=3")
    run(local, f"{after('go')}; echo late > {OUT}/model; echo $PPID > $SPOT/agent; sleep 600", "--detach", *quick).ok()
    local.await_state("j", "RUNNING")
    (identity,) = local.home.glob("jobs/j/runs/*/supervisor.json")
    psutil.Process(json.loads(identity.read_text())["pid"]).suspend()
    local.write("go")
    agent = int(local.evidence("agent"))
    until(lambda: agent not in [each.pid for each in local.processes()], "the task to give up")
    assert "Any that could still be stored are in _unfinished" in local.run("wait", "j").err
    assert downloaded(local) == {"_unfinished/worker-0/model": "late"}
    local.run("delete", "j", "--purge").ok()
    assert not (local.home / "jobs/j").exists()


def test_a_trials_checkpoint_outlasts_a_start_that_was_killed_early(local):
    steps = "1) echo 90 > model; exit 1;; 2) echo > config; kill -9 $$;; 3) echo $(ls) > $SPOT/found;;"
    command = f"cd {OUT}; echo start >> log; case $SUBMARINE_ATTEMPT in {steps} esac"
    flags = ["--name", "j", "--param", "a=1", "--retry", 2, "--memory", "256Mi", f"--env=SPOT={local.folder}", "--wait"]
    local.run("sweep", *flags, command).ok()
    assert local.evidence("found") == "log model"


def test_a_saved_trial_leaves_the_node_and_the_next_starts_empty(local):
    command = f"echo $(ls {OUT}) $(ls runs); mkdir runs; touch runs/%n% {OUT}/model; ln -s gone {OUT}/best"
    local.run("sweep", "--name", "j", "--param", "n=1,2", "--save", "runs", "--memory", "256Mi", "--wait", command).ok()
    assert local.run("logs", "j", "--trial", 2, "--stream", "stdout").out.strip() == ""
    assert sorted(downloaded(local)) == ["trial-1/model", "trial-1/runs/1", "trial-2/model", "trial-2/runs/2"]


def test_a_calls_outputs_are_stored_when_it_returns_and_outlast_a_later_crash(local, client_of):
    def work(number, flag):
        if number == 3 and not os.path.exists(flag):
            open(flag, "w").close()
            open(f"{os.environ['SUBMARINE_OUTPUT_DIR']}/half", "w").close()
            os.kill(os.getpid(), 9)
        open(f"{os.environ['SUBMARINE_OUTPUT_DIR']}/part-{number}", "w").close()

    out = local.folder / "out"
    with client_of(local).executor(name="j", resources="memory=512M", retries=1, checkpoint_path=str(out)) as executor:
        for number in range(5):
            executor.submit(work, number, str(local.folder / "crashed")).result()
            assert (out / f"part-{number}").exists()
    assert sorted(downloaded(local)) == ["_unfinished/worker-0/half", *(f"part-{number}" for number in range(5))]


def test_save_is_in_job_files_project_defaults_and_the_api(local, client_of):
    command = "mkdir ckpt; echo 1 > ckpt/model"
    worker = f"{{replicas: 1, resources: memory=256M, launch_cmd: '{command}'}}"
    local.write("job.yaml", f"spec: {{name: j}}\nconfigs: {{save: [ckpt]}}\nroles: {{worker: {worker}}}\n")
    local.run("job", "run", "-f", "job.yaml", "--wait_job_finish").ok()
    assert downloaded(local) == {"ckpt/model": "1"}
    local.write("pyproject.toml", '[tool.submarine]\nsave = ["ckpt"]\n')
    run(local, command).ok()
    assert downloaded(local) == {"ckpt/model": "1"}
    client, role = client_of(local), Role(name="worker", command=command, resources="memory=256M")
    client.wait(client.submit(Job(name="j", roles=[role], save=["ckpt"])))
    assert downloaded(local) == {"ckpt/model": "1"}

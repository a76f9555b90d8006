"""A stop lets the program save, whatever is around it."""

import sys

import pytest

from tests.support.parts import conda_env

pytestmark = pytest.mark.slow
# Its loader's death would raise in it, as in PyTorch, and it prints while it saves.
PROGRAM = """
import multiprocessing, os, signal, sys, time
rank = os.environ.get("LOCAL_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK", "0")
multiprocessing.Process(target=time.sleep, args=(600,), daemon=True).start()
asked = []
signal.signal(signal.SIGCHLD, lambda *_: os._exit(9))
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
with open(f"{os.environ['SPOT']}/up-{rank}", "w") as file:
    print(file=file)
while not asked:
    time.sleep(0.1)
time.sleep(1.5)
print("saving", flush=True)
with open(f"{os.environ['SUBMARINE_OUTPUT_DIR']}/state-{rank}", "w") as file:
    file.write("saved\\n")
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
sys.exit(int(sys.argv[1]))
"""
PYTHON = f"{sys.executable} $SPOT/train.py"


def stop_and_download(user, kind, command, *flags, ranks=1):
    user.write("train.py", PROGRAM)
    user.run("submit", kind, "--name", "j", "--memory", "1Gi", f"--env=SPOT={user.folder}", *flags, command).ok()
    for rank in range(ranks):
        user.evidence(f"up-{rank}")
    said = user.run("stop", "j").ok().err
    user.run("download", "j").ok()
    return sorted(str(path.relative_to(user.folder / "j")) for path in (user.folder / "j").rglob("*")), said


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTHON} 0",
        f"{PYTHON} 143",
        f"{PYTHON} 0 | tee log",
        f"bash -c '{PYTHON} 1; touch $SPOT/went-on'",
        f"sleep 600 & {PYTHON} 0; touch $SPOT/went-on",
        f"""{sys.executable} -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' {PYTHON} 0""",
        "trap 'echo > $SUBMARINE_OUTPUT_DIR/state-0; exit 143' TERM; echo > $SPOT/up-0; sleep 600",
    ],
    ids=["bare", "exit-143", "pipe", "script", "beside-another", "wrapper", "shell-trap"],
)
def test_a_save_at_sigterm_is_kept(local, command):
    assert stop_and_download(local, "plain", command) == (["state-0"], "")
    assert not (local.folder / "went-on").exists()


def test_torchruns_ranks_save_before_it_signals_their_loaders(local):
    torchrun = f"{conda_env('frameworks')}/bin/python3 -m torch.distributed.run $SPOT/train.py 0"
    assert stop_and_download(local, "pytorch", torchrun, "--nproc-per-node", 2, ranks=2)[0] == ["state-0", "state-1"]


def test_mpi_ranks_save_before_mpirun_ends_them(local):
    files, _ = stop_and_download(local, "mpi", f"mpirun {PYTHON} 0", "--workers", 2, ranks=2)
    assert files == ["state-0", "state-1"]


def test_a_save_that_sigterm_cuts_off_is_set_aside_and_named(local):
    save = "cd $SUBMARINE_OUTPUT_DIR; echo whole > first; sleep 4; echo whole > second; exec 3> third"
    files, said = stop_and_download(local, "plain", f"{save}; echo > $SPOT/up-0; sleep 600")
    folder = files[1]
    assert files == ["_unfinished", folder, f"{folder}/second", f"{folder}/third", "first"]
    assert f"Set aside in {folder}, as their save may not have finished: third, second" in said


WITH_A_LOADER = """
import os, time
path = os.environ["SUBMARINE_OUTPUT_DIR"] + "/model"
if not os.fork():
    while os.getppid() != int(os.environ["AGENT"]):
        time.sleep(0.1)
    time.sleep(5)
    os._exit(0)
"""
PIPED = "set -o pipefail; AGENT=$PPID python3 train.py | cat"
KILLED_IN_A_SAVE = """
with open(path, "w") as file:
    file.write("whole")
time.sleep(6)
with open(path, "w") as file:
    file.write("torn!")
    file.flush()
    os.kill(os.getpid(), 9)
"""


def test_a_save_that_a_kill_cut_off_is_no_snapshot_while_a_data_loader_keeps_the_pipe_open(local):
    local.write("train.py", WITH_A_LOADER + KILLED_IN_A_SAVE)
    assert local.job("j", PIPED, "--localization", "train.py").code == 1
    local.run("download", "j", "got").ok()
    assert [path.read_text() for path in sorted(local.folder.glob("got/**/model"))] == ["torn!", "whole"]


KILLED_BEFORE_ITS_PART = """
time.sleep(1)
if os.environ["SUBMARINE_RANK"] == "1":
    os.kill(os.getpid(), 9)
open(path, "w").close()
time.sleep(600)
"""


def test_a_save_is_no_snapshot_if_a_rank_was_killed_before_its_part_and_its_pipe_stayed_open(local):
    local.write("train.py", WITH_A_LOADER + KILLED_BEFORE_ITS_PART)
    assert local.job("j", PIPED, "--localization", "train.py", workers=2).code == 1
    local.run("download", "j", "got").ok()
    assert [path.relative_to(local.folder).parts[1] for path in local.folder.glob("got/**/model")] == ["_unfinished"]

"""`submarine stacks`: what it shows of a live job and of an ended one, and that it harms no process."""

import sys

import pytest

from submarine_py.common.protocol.stacks import ProcessStack, group_stacks
from tests.support.parts import conda_env
from tests.support.scenarios import after, by_role
from tests.support.user import Started, until

PYTHON = sys.executable
PROGRAM = """
import ctypes, os, re, sys, threading, time

def ready():
    open(os.environ["SPOT"] + "/" + sys.argv[1] + os.environ["SUBMARINE_RANK"], "w").write("ready\\n")

def wait_for_go():
    while not os.path.exists(os.environ["SPOT"] + "/go"):
        time.sleep(0.05)

def usual():
    ready()
    wait_for_go()

def backtrack():
    ready()
    re.match("(a*)*b", "a" * 60)

def holding_the_gil():
    threading.Thread(target=wait_for_go, daemon=True).start()
    mutex, library = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
    library.pthread_mutex_lock(mutex)
    ready()
    library.pthread_mutex_lock(mutex)

def fork():
    if os.fork():
        os.wait()
    else:
        usual()

globals()[sys.argv[1]]()
"""


def groups_of(user, name):
    (capture,) = user.run("stacks", name, "-o", "json").json()
    return capture["groups"]


def start(user, command, *flags, workers=1):
    program = "--localization", f"{user.write('program.py', PROGRAM)}:."
    return Started(user, "j", command, *program, *flags, workers=workers)


def test_the_odd_task_is_first_even_while_c_code_holds_the_gil(anywhere):
    odd = "$([ $SUBMARINE_RANK = 3 ] && echo holding_the_gil || echo usual)"
    job = start(anywhere, f"{PYTHON} program.py {odd}", workers=4)
    for name in ("usual0", "usual1", "usual2", "holding_the_gil3"):
        anywhere.evidence(name)
    anywhere.await_state(job.name, "RUNNING")
    odd, *others = groups_of(anywhere, job.name)
    assert (odd["differs"], odd["processes"][0].split()[0]) == (True, "worker-2")
    assert odd["place"] == "program.py:24 in holding_the_gil"
    # A thread that awaits the GIL wakes every 5 ms, and a request that finds it awake leaves it out.
    (thread,) = until(lambda: groups_of(anywhere, job.name)[0]["otherThreads"], "the other thread's stack")
    assert any(frame.endswith(" in wait_for_go") for frame in thread)
    assert sum(len(group["processes"]) for group in others) == 3
    text = anywhere.run("stacks", job.name).ok().out
    assert text.startswith("DIFFERS: worker-2 (pid ") and "    program.py:32 in <module>\n" in text
    anywhere.run("stop", job.name).ok()
    job.result()
    anywhere.run("stacks", job.name).refused(1, "no stored stacks")


def test_it_harms_no_process(local):
    """Each of the others would die of a signal, and the last would have its own file overwritten."""
    reuse = "import os, time; os.closerange(3, 99); f = open('own', 'w'); f.write('mine'); f.flush(); time.sleep(600)"
    others = f'sleep 600 & a=$!; {PYTHON} -I program.py usual & b=$!; {PYTHON} -c "{reuse}" & c=$!'
    check = 'kill -0 $a $c && wait $b && [ "$(cat own)" = mine ]'
    job = start(local, f"{others}; until [ -s own ]; do sleep 0.1; done; {PYTHON} program.py fork && {check}")
    local.evidence("usual0"), local.evidence("fork0")
    local.await_state(job.name, "RUNNING")
    for _ in range(3):
        groups = groups_of(local, job.name)
    assert [group["place"].split()[-1] for group in groups[:2]] == ["fork", "wait_for_go"]
    assert "child" in groups[1]["processes"][0]
    assert (len(groups[2]["processes"]), groups[2]["frames"]) == (2, []) and "-I" in groups[2]["remark"]
    local.write("go")
    job.result().ok()


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["python3.6", "frameworks", "python3.13"])
def test_busy_threads_survive_many_requests(local, client_of, environment):
    busy = """
import os, threading
class Layer:
    def __call__(self, depth):
        return depth and sum(map(self, [depth - 1] * 2))
def work():
    while not os.path.exists(os.environ["SPOT"] + "/go"):
        Layer()(12)
threading.Thread(target=work).start()
open(os.environ["SPOT"] + "/up", "w").write("up\\n")
work()
"""
    job = Started(local, "j", f"{conda_env(environment)}/bin/python {local.write('busy.py', busy)}")
    local.evidence("up")
    local.await_state(job.name, "RUNNING")
    client = client_of(local)
    for _ in range(100):
        assert "busy.py" in client.stacks(job.name)[0].groups[0].frames[0]
    local.write("go")
    job.result().ok()


def test_the_users_own_sitecustomize_still_runs(local):
    local.write("later/sitecustomize.py", "import builtins; builtins.mark = 'theirs'")
    show = (
        "import sitecustomize, sys; print(mark, 'later' in sitecustomize.__file__, 'submarine_stacks' in sys.modules)"
    )
    local.job("j", f'PYTHONPATH=$PYTHONPATH:$SPOT/later {PYTHON} -c "{show}" > $SPOT/seen').ok()
    assert local.evidence("seen") == "theirs True True"


@pytest.mark.parametrize("cause", ["failure", "time limit"])
def test_stacks_are_stored_before_the_tasks_are_ended(local, cause):
    failing = f"{after('backtrack0')}; exit 3" if cause == "failure" else "sleep 600"
    command = by_role(master=f"{PYTHON} program.py backtrack", worker=failing)
    limit = ("--running_timeout", "5s") if cause == "time limit" else ()
    job = start(local, command, *limit, workers=2)
    assert job.result().code == 1
    (capture,) = local.run("stacks", job.name, "-o", "json").json()
    assert capture["cause"] == local.get(job.name)["message"]
    assert capture["groups"][0]["place"] == "program.py:17 in backtrack"


def test_the_flight_recorders_dumps_are_stored(local):
    """A stand-in does what ProcessGroupNCCL does with its variables, since that needs GPUs."""
    rank = """
import os
pipe = os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + "0.pipe"
assert int(os.environ["TORCH_NCCL_TRACE_BUFFER_SIZE"]) > 0
os.mkfifo(pipe)
while True:
    open(pipe).read()
    open(os.environ["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"] + "0", "w").write("calls" * 100000)
"""
    local.env["CUDA_VISIBLE_DEVICES"] = "0,1"
    command = f"{PYTHON} {local.write('rank.py', rank)}"
    assert local.job("j", command, "--stall_timeout", "4s", resources="memory=256M,gpu=2").code == 1
    assert local.ending("j")[1] == "stalled"
    folder = local.run("stacks", "j").ok().err.split()[-1]
    assert (local.folder / folder / "attempt-1/rank_0").read_text() == "calls" * 100000


def test_a_job_with_no_python_says_so(local):
    job = Started(local, "j", after("go"))
    until(lambda: "No Python is running" in local.run("stacks", job.name).out, "an answer")
    local.write("go")
    job.result().ok()


def stack(name, *frames, depth=0):
    return ProcessStack(name, name, 1, str(depth), depth, list(frames))


def test_of_two_ranks_the_one_outside_the_collective_is_odd():
    waiting = stack("a", "train.py:9 in main", "torch/distributed/distributed_c10d.py:5 in all_reduce")
    groups = group_stacks([stack("launcher", "run.py:1 in main", depth=-1), waiting, stack("b", "train.py:8 in main")])
    assert [(group.first.name, group.is_odd) for group in groups] == [("b", True), ("a", False), ("launcher", False)]


def test_with_no_majority_none_is_blamed():
    assert not any(group.is_odd for group in group_stacks([stack("a", "x.py:1 in f"), stack("b", "x.py:2 in f")]))

import asyncio
import json
import os
import pickle
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent import futures
from pathlib import Path

import pytest

from submarine_py import ExecutorBroken, InvalidInput, Job, State, SubmarineError
from submarine_py.common.protocol import channel
from tests.support.parts import REPOSITORY, conda_env, on_yarn_only_with_all
from tests.support.user import DEADLINE, unique, until

pytestmark = pytest.mark.slow
# The node's own Python, which has neither this package nor cloudpickle.
SMALL = {"resources": "memory=512M", "env": {"SUBMARINE_PYTHON": sys._base_executable, "PYTHONPATH": ""}}


class Diverged(Exception):
    def __init__(self, step, loss):
        super().__init__(f"loss {loss} at step {step}")
        self.step = step


def diverge():
    raise Diverged(7, "nan")


def count_calls():
    sys.calls = getattr(sys, "calls", 0) + 1
    return sys.calls


def await_file(path):
    with open(f"{path}.starts", "a") as starts:
        starts.write("started\n")
    while not os.path.exists(path):
        time.sleep(0.05)
    return "done"


def fault_of(future):
    error = future.exception(DEADLINE)
    assert isinstance(error, SubmarineError), error
    return str(error)


@pytest.mark.parametrize("route", ["auto", "store"])
def test_it_is_a_real_executor(anywhere, client_of, route):
    client, offset = client_of(anywhere, **{"submarine.executor.route": route}), 10
    with client.executor(workers=2, **SMALL) as executor:
        assert isinstance(executor, futures.Executor)
        assert list(executor.map(lambda n: n + offset, range(20), timeout=DEADLINE)) == list(range(10, 30))
        pending = [executor.submit(int, "11", base=base) for base in (2, 8)]
        assert {future.result() for future in futures.as_completed(pending, DEADLINE)} == {3, 9}
        assert executor.submit(bytes.upper, b"a" * 2**20).result(DEADLINE) == b"A" * 2**20
        error = executor.submit(diverge).exception(DEADLINE)
        assert (type(error), str(error), error.step) == (Diverged, "loss nan at step 7", 7)
        assert "in diverge" in str(error.__cause__)
        assert executor.submit(open, "/nowhere").exception(DEADLINE).filename == "/nowhere"

        async def from_asyncio():
            return await asyncio.get_running_loop().run_in_executor(executor, pow, 2, 10)

        assert asyncio.run(from_asyncio()) == 1024
        last = executor.submit(lambda: Path(os.environ["SUBMARINE_OUTPUT_DIR"], "model").write_text("weights"))
    assert last.done() and client.status(executor.job).state == State.SUCCEEDED
    assert [path.read_text() for path in client.download(executor.job, "got")] == ["weights"]
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


def test_a_worker_keeps_its_interpreter_and_outlives_each_fault(local, client_of):
    with client_of(local).executor(**SMALL) as executor:
        assert [executor.submit(count_calls).result(DEADLINE) for _ in range(2)] == [1, 2]
        assert "cannot be pickled" in fault_of(executor.submit(print, threading.Lock()))
        assert "result cannot be pickled" in fault_of(executor.submit(lambda: threading.Lock()))
        assert "result takes 65.0 MiB" in fault_of(executor.submit(bytes, 65 * 2**20))
        assert "arguments take 65.0 MiB" in fault_of(executor.submit(len, bytes(65 * 2**20)))
        assert "No module named 'submarine_py'" in fault_of(executor.submit(str, State.RUNNING))
        assert isinstance(executor.submit(sys.exit, 3).exception(DEADLINE), SystemExit)
        assert executor.submit(count_calls).result(DEADLINE) == 3
        # The child keeps the socket open.
        crash = executor.submit(lambda: os.kill(os.getpid(), 11) if os.fork() else time.sleep(600))
        assert "with code 139 (SIGSEGV)" in fault_of(crash)
        assert executor.submit(count_calls).result(DEADLINE) == 1
        assert "lost its container" in fault_of(executor.submit(lambda: os.kill(os.getppid(), 9) or time.sleep(600)))
        assert executor.submit(count_calls).result(DEADLINE) == 1


def test_a_call_that_waits_can_be_cancelled_and_a_stop_fails_the_rest(local, client_of):
    client = client_of(local)
    executor = client.executor(**SMALL)
    running, cancelled, waiting = (executor.submit(await_file, local.folder / name) for name in "abc")
    local.evidence("a.starts")
    assert cancelled.cancel() and not running.cancel()
    client.scale(executor.job, 2)
    local.evidence("c.starts")
    queued = executor.submit(int)
    client.stop(executor.job)
    assert all("has ended: Stopped by" in fault_of(future) for future in (running, waiting, queued))
    assert not (local.folder / "b.starts").exists()
    with pytest.raises(ExecutorBroken):
        executor.submit(int)


def test_a_damaged_state_ends_the_job_and_fails_the_calls(local, client_of):
    executor = client_of(local, **{"submarine.executor.route": "store"}).executor(**SMALL)
    assert executor.submit(abs, -1).result(DEADLINE) == 1
    waiting = executor.submit(await_file, local.folder / "never")
    (state,) = local.home.rglob("state.json")

    def has_failed():
        state.write_text("{")  # The master may write it anew.
        return waiting.done()

    until(has_failed, "the call's failure", seconds=60)
    assert "state.json: it is damaged" in fault_of(waiting)
    executor.shutdown()


def test_calls_go_on_through_the_store_when_the_channel_breaks(local, client_of, monkeypatch):
    links, connect = [], channel.connect

    async def remembering(*arguments):
        links.append((await connect(*arguments), asyncio.get_running_loop()))
        return links[-1][0]

    monkeypatch.setattr(channel, "connect", remembering)
    with client_of(local).executor(**SMALL) as executor:
        running = executor.submit(await_file, local.folder / "a")
        local.evidence("a.starts")
        ((link, loop),) = links
        loop.call_soon_threadsafe(link.close)
        local.write("a")
        assert [running.result(DEADLINE), executor.submit(abs, -1).result(DEADLINE)] == ["done", 1]
    assert local.evidence("a.starts") == "started"


def test_another_python_on_the_nodes_is_named(local, client_of):
    client, old = client_of(local), {"env": {"SUBMARINE_PYTHON": conda_env("python3.6") / "bin/python3"}}
    job = client.submit(Job.from_function(count_calls, **SMALL | old))
    with client.executor(workers=2, **SMALL | old) as executor:
        assert all("is Python 3.6" in fault_of(future) for future in [executor.submit(int) for _ in range(3)])
    with pytest.raises(SubmarineError, match=r"is Python 3\.6"):
        client.result(job)


def test_it_ends_once_its_client_has_gone_and_not_before(local):
    script = """if True:
        import os, time, submarine_py
        executor = submarine_py.Client().executor(name="left", idle_timeout=2)
        executor.submit(os.getpid).result()
        time.sleep(4)
        os._exit(0 if executor.submit(os.getpid).result() else 1)"""
    forgetful = "import submarine_py; submarine_py.Client().executor(name='ended').submit(print, 'ran')"
    for program in (script, forgetful):
        subprocess.run([sys.executable, "-c", program], env=local.env, check=True, timeout=DEADLINE)
    assert local.get("ended")["status"] == "SUCCEEDED" and local.run("logs", "ended").out == "ran\n"
    assert "has not been heard from for 2 s" in local.run("wait", "left").out


def test_a_result_is_the_chiefs_and_only_as_it_wrote_it(local, client_of):
    client = client_of(local)
    rank = Job.from_function(lambda a, b: (a + b, os.environ["SUBMARINE_RANK"]), args=[1], kwargs={"b": 2}, workers=3)
    submitted, failing = client.submit(rank), client.submit(Job.from_function(diverge, **SMALL))
    assert client.result(submitted) == (3, "0")
    with pytest.raises(SubmarineError, match=r"(?s)diverge is FAILED.*loss nan at step 7"):
        client.result(failing)
    Path(submitted.checkpoint_path, "result.pickle").write_bytes(pickle.dumps("forged"))
    with pytest.raises(SubmarineError, match="not the one that it wrote"):
        client.result(submitted)
    local.job("command", "true").ok()
    with pytest.raises(InvalidInput, match="ran a command"):
        client.result("command")


def test_a_function_runs_in_every_mpi_rank(local, client_of):
    def total():
        from mpi4py import MPI

        return os.environ["SUBMARINE_RANK"], MPI.COMM_WORLD.allreduce(1 + int(os.environ["SUBMARINE_RANK"]))

    tools, client = conda_env("mpi-mpich") / "bin", client_of(local)
    env = {"PATH": f"{tools}:/usr/bin:/bin", "SUBMARINE_PYTHON": tools / "python3"}
    job = Job.from_function(total, framework="mpi", workers=2, processes_per_task=2, resources="memory=1G", env=env)
    assert client.result(client.submit(job)) == ("0", 10)


TYPED = """
from submarine_py import Client, Job
steps = 200
def train():
    import torch
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(torch.distributed.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        inputs = torch.randn(16, 2)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad(); loss.backward(); optimizer.step()
    return [torch.distributed.get_world_size(), loss.item()]

job = Client().submit(Job.from_function(train, framework="pytorch", workers=2, resources="memory=1G", **{fields!r}))
"""


@on_yarn_only_with_all
def test_a_function_typed_into_a_session_trains_with_ddp(anywhere):
    name, python = unique("typed"), str(conda_env("frameworks") / "bin/python3")
    typed = TYPED.format(fields={"name": name, "env": {"SUBMARINE_PYTHON": python, "OMP_NUM_THREADS": "1"}})
    how = {"env": anywhere.env, "text": True, "timeout": DEADLINE, "capture_output": True}
    assert "Error" not in subprocess.run([sys.executable, "-i"], input=typed, **how).stderr
    later = subprocess.run(
        [sys.executable, "-c", f"import submarine_py as s; print(s.Client().result({name!r}))"], **how
    )
    assert later.returncode == 0, later.stderr
    ranks, loss = json.loads(later.stdout)
    assert ranks == 2 and loss < 1e-6


@pytest.mark.variation
def test_the_optuna_example(anywhere):
    # Both environments lead to the one with Optuna and scikit-learn. Only the client's has this package too.
    for name in ("client", "shipped"):
        words = [conda_env("data") / "bin/python3", "-m", "venv", "--system-site-packages", "--without-pip", name]
        subprocess.run(words, cwd=anywhere.folder, check=True)
    anywhere.write("client/lib/python3.11/site-packages/own.pth", f"{REPOSITORY}\n{sysconfig.get_path('purelib')}\n")
    how = {"cwd": anywhere.folder, "env": anywhere.env, "text": True, "capture_output": True, "timeout": DEADLINE}
    done = subprocess.run(["client/bin/python3", REPOSITORY / "examples/sweep/search.py", "shipped"], **how)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.partition("best of 16: accuracy ")[2].split()[0]) > 0.95

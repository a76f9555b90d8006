"""A function behaves in an executor as it does in a process pool. Each program runs with both."""

import subprocess
import sys

import pytest

from submarine_py.common.protocol.calls import CallFiles
from tests.support.user import DEADLINE

pytestmark = pytest.mark.slow
WORK = """
import functools, multiprocessing, os, pickle
loads, prepared, THRESHOLD = 0, None, 0.5

@functools.lru_cache
def model():
    global loads
    loads += 1

def score():
    model()
    return loads, prepared

def prepare(value):
    global prepared
    prepared = value

def double(n):
    return 2 * n

def in_pool():
    with multiprocessing.Pool(2) as pool:
        return pool.map(double, [1, 2])

class Model:
    def passes(self, value):
        return value > THRESHOLD

def saved():
    return pickle.loads(pickle.dumps(Model()))
"""
MAIN = """
import concurrent.futures, sys, submarine_py
how = {"initializer": prepare, "initargs": ["ready"]}
if sys.argv[1] == "home":
    executor = concurrent.futures.ProcessPoolExecutor(1, **how)
else:
    executor = submarine_py.Client().executor(resources="memory=512M", code=sys.argv[1] or None, **how)
with executor:
    print([executor.submit(each).result() for each in (score, score, in_pool)])
    made = executor.submit(saved).result()
sys.modules[Model.__module__].THRESHOLD = 0.9
print(type(made) is Model, Model().passes(0.7))
"""


def output(user, *words):
    done = subprocess.run(
        [sys.executable, *words], cwd=user.folder / "p", env=user.env, text=True, capture_output=True, timeout=DEADLINE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("code", [".", ""])
@pytest.mark.parametrize("start", ["from work import *", WORK], ids=["module", "script"])
def test_state_caches_pickles_and_pools_work(local, start, code):
    local.write("p/work.py", WORK), local.write("p/main.py", start + MAIN)
    expected = "[(1, 'ready'), (1, 'ready'), [2, 4]]\nTrue False\n"
    assert output(local, "main.py", code) == output(local, "main.py", "home") == expected


def test_a_module_finds_its_files_in_the_sent_folder(local):
    local.write("p/labels.txt", "cat")
    local.write(
        "p/work.py",
        "import pathlib\ndef read(): return __file__, pathlib.Path(__file__).with_name('labels.txt').read_text()",
    )
    main = "import submarine_py, work; print(*submarine_py.Client().executor(code='.').submit(work.read).result())"
    path, text = output(local, "-c", main).split()
    assert text == "cat" and path.startswith("/tmp/submarine-")


def test_calls_that_share_a_large_argument_store_it_once(local, client_of, monkeypatch):
    sizes, write, large = [], CallFiles.write, bytes(range(256)) * 8192
    monkeypatch.setattr(
        CallFiles, "write", lambda files, name, data: (sizes.append(len(data)), write(files, name, data))
    )
    with client_of(local).executor(resources="memory=512M") as executor:
        assert list(executor.map(bytes.count, [large] * 50, range(50), timeout=DEADLINE)) == [8192] * 50
    assert len(large) <= sum(sizes) < 1.1 * len(large)


def test_calls_wait_while_the_store_is_out_of_reach(local, client_of, monkeypatch):
    refusals, write = [ConnectionError("The NameNode is down.")] * 3, CallFiles.write

    def write_after_an_outage(files, name, data):
        if refusals:
            raise refusals.pop()
        write(files, name, data)

    with client_of(local).executor(resources="memory=512M") as executor:
        monkeypatch.setattr(CallFiles, "write", write_after_an_outage)
        sizes = range(2**20, 2**20 + 10)
        assert list(executor.map(len, map(bytes, sizes), timeout=DEADLINE)) == list(sizes) and not refusals


def test_an_initializer_that_fails_breaks_the_executor(local, client_of):
    with client_of(local).executor(resources="memory=512M", initializer=int, initargs=["x"]) as executor:
        assert "invalid literal" in str(executor.submit(abs, 1).exception(DEADLINE))

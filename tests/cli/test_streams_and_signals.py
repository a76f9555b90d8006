"""How a command ends when its output cannot be written, or when it gets a signal."""

import ast
import importlib
import signal
import sys
from pathlib import Path

import pytest

import submarine_py
from tests.support.scenarios import FOREVER
from tests.support.user import until

SIGNAL_AT_IMPORT = """
import os, sys
class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), {number})
sys.meta_path.insert(0, Finder)
"""
STARTS = ["import runpy; runpy.run_module('submarine_py')", "from submarine_py.cli.main import main; main()"]


def through_shell(user, line):
    user.program = ["sh", "-c", line, "sh", sys.executable, "-m", "submarine_py"]


def test_a_full_or_closed_stdout_is_one_line(local):
    local.job("j", "seq 100000").ok()
    through_shell(local, 'exec "$@" > /dev/full')
    for words in ("logs j", "logs j --all", "list", "get j", "--help", "logs --help", "--version"):
        assert local.run(*words.split()).refused(1, "stdout: No space left").err.count("\n") == 1
    through_shell(local, 'exec "$@" >&-')
    for words in ("logs j", "attach j", "top node -r"):
        assert local.run(*words.split()).refused(1, "stdout: it is closed").err.count("\n") == 1
    local.run("wait", "j").ok()
    through_shell(local, 'exec "$@" 2>&-')
    assert "SUCCEEDED" in local.job("k", "true").ok().out


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("module", ["click", "submarine_py.client", "submarine_py.cli.commands.status"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_imports_is_one_line(local, start, module, number):
    local.program = [sys.executable, "-c", SIGNAL_AT_IMPORT.format(module=module, number=int(number)) + start]
    result = local.run("list")
    assert (result.code, result.err.strip()) == (128 + number, "Interrupted.")


def test_sigterm_and_sighup_end_a_command_as_ctrl_c_does(local):
    local.job("j", FOREVER, wait=False).ok()
    try:
        local.await_state("j", "RUNNING")
        for number in (signal.SIGTERM, signal.SIGHUP):
            waiting, view = local.start("wait", "j"), local.start("top", "node", "-r")
            attached = local.start("attach", "j", "--", "sh", "-c", "echo in; sleep 600")
            for command, stream in ((waiting, "stderr"), (view, "stdout"), (attached, "stdout")):
                getattr(command.process, stream).readline()
                command.process.send_signal(number)
            assert [command.result().code for command in (waiting, view, attached)] == [128 + number, 128 + number, 130]
            assert "keeps running" in waiting.result().err
    finally:
        local.run("stop", "j").ok()


def test_an_ignored_sighup_stays_ignored(local):
    program = SIGNAL_AT_IMPORT.format(module="click", number=int(signal.SIGHUP)) + STARTS[0]
    local.program = ["nohup", sys.executable, "-c", program]
    assert local.run("list", "-o", "json").json() == []


def test_a_bar_moves_while_its_job_runs(local):
    local.job("j", f"printf '\\rstep 1'; {FOREVER}", wait=False).ok()
    try:
        through_shell(local, 'exec "$@" > shown')
        following = local.start("logs", "j", "-f", "--all")
        shown = local.folder / "shown"
        until(lambda: shown.exists() and shown.read_bytes().endswith(b"\r[master-0] step 1"), "the bar", 60)
    finally:
        local.program = [sys.executable, "-m", "submarine_py"]
        local.run("stop", "j").ok()
    following.result().ok()


def test_each_public_name_is_the_one_that_type_checkers_see():
    nodes = ast.walk(ast.parse(Path(submarine_py.__file__).read_text()))
    homes = {}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom) and node.level):
        names = [each.name for each in node.names]
        if names == ["*"]:
            names = set(vars(importlib.import_module(f"submarine_py.{node.module}"))) & set(submarine_py.__all__)
        homes |= dict.fromkeys(names, node.module)
    assert homes.keys() == {*submarine_py.__all__, "__version__"} <= set(dir(submarine_py))
    for name, home in homes.items():
        assert getattr(submarine_py, name) is getattr(importlib.import_module(f"submarine_py.{home}"), name)
    assert not hasattr(submarine_py, "Nothing")

"""Someone who types `submarine` commands."""

import contextlib
import json
import os
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass

import psutil

DEADLINE = 300


def until(condition, what, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:6]}"


def processes_with(variable, value):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(variable) == value:
                found.append(process)
    return found


@dataclass
class Result:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode(errors="replace")

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self

    def json(self):
        return json.loads(self.ok().raw)

    def refused(self, code, *words):
        assert (self.code, self.out) == (code, ""), self.err
        assert self.err.count("Error: ") == 1, self.err
        for word in words:
            assert word in self.err
        return self


class Command:
    def __init__(self, process):
        self.process = process
        self._result = None

    def result(self, stdin=None):
        if not self._result:
            out, err = self.process.communicate(stdin, timeout=DEADLINE)
            self._result = Result(self.process.returncode, out, err.decode(errors="replace"))
            assert "Traceback" not in self._result.err.partition("'s stderr:")[0], self._result.err
        return self._result


class User:
    """`folder` is the working directory, and tasks know it as $SPOT, to leave evidence in."""

    def __init__(self, folder, env):
        self.folder = folder
        self.home = folder / "submarine-home"
        self.env = {**os.environ, "SUBMARINE_HOME": str(self.home), **env}
        self.program = [sys.executable, "-m", "submarine_py"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            until(lambda: not self.processes(), "the test's processes to end", seconds=20)
        finally:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()

    def processes(self):
        return processes_with("SUBMARINE_HOME", str(self.home))

    def start(self, *words, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [word if isinstance(word, bytes) else str(word) for word in words]
        return Command(subprocess.Popen([*self.program, *words], cwd=self.folder, env=self.env | (env or {}), **pipes))

    def run(self, *words, env=None, stdin=None):
        return self.start(*words, env=env).result(stdin)

    def start_job(self, name, command, *flags, workers=1, ps=None, resources="memory=256M", wait=True, env=None):
        words = ["job", "run", "--name", name, "--num_workers", workers, "--worker_resources", resources]
        words += ["--worker_launch_cmd", command, "--env", f"SPOT={self.folder}", *flags]
        if ps:
            words += ["--num_ps", 1, "--ps_resources", resources, "--ps_launch_cmd", ps]
        return self.start(*words, *(["--wait_job_finish"] if wait else []), env=env)

    def job(self, *arguments, **options):
        return self.start_job(*arguments, **options).result()

    def show(self, name):
        return self.run("job", "show", "--name", name, "-o", "json").json()

    def get(self, name, *flags):
        return self.run("get", name, "-o", "json", *flags).json()

    def await_state(self, name, state):
        until(lambda: f'"status": "{state}"' in self.run("get", name, "-o", "json").out, f"{name} to be {state}")

    def ending(self, name):
        shown = self.show(name)
        return shown["state"], shown["reason"], shown["failedTask"], shown["exitCode"]

    def write(self, name, content="", mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return path

    def evidence(self, name):
        """What a task wrote to $SPOT/name, once it has ended the line."""
        path = self.folder / name
        until(lambda: path.exists() and path.read_bytes().endswith(b"\n"), f"a task to write {name}")
        return path.read_text().strip()


class Started:
    """A job that runs while other tests' jobs do."""

    def __init__(self, user, name, *arguments, **options):
        self.user = user
        self.name = unique(name)
        self.command = user.start_job(self.name, *arguments, **options)

    def result(self):
        return self.command.result()

    def ending(self):
        return self.user.ending(self.name)

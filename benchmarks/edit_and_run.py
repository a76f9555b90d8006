"""From `submarine run` to the first line of output, after an edit in a large project and with no files."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator

from .bench import TASK_MEMORY_MB, Bench
from .report import Row, within
from .timing import LIMIT_SECONDS, interleaved, running


def measure(bench: Bench) -> Iterator[Row]:
    project = bench.scratch / "project"
    for number in range(2000):
        (folder := project / f"package{number % 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"module{number}.py").write_text(f"# {os.urandom(2500).hex()}\n")
    (project / ".gitignore").write_text("".join(f"*.kind{number}\nfolder{number}/\n" for number in range(20)))
    bench.run("git", "init", project)
    bench.run("git", "-C", project, "add", ".")
    bench.run("git", "-C", project, "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-m.")

    def first_line(code: str) -> float:
        with open(project / "package0/module0.py", "a") as edited:
            edited.write("edit = 1\n")
        flags = "--name", bench.new_name("run"), "--memory", f"{TASK_MEMORY_MB}Mi", "--code", code
        words = [sys.executable, "-m", "submarine_py", "run", *flags, "--conf=submarine.yarn.submit=direct", "echo ran"]
        began = time.monotonic()
        with running(words, bench.environment(), subprocess.PIPE, project) as run:
            seconds = next(time.monotonic() - began for line in run.stdout if line == b"ran\n")
            run.wait(LIMIT_SECONDS)
        bench.settle()
        return seconds

    contenders = {"project": lambda: first_line("."), "none": lambda: first_line("")}
    interleaved(1, contenders)
    times = interleaved(bench.rounds, contenders)
    yield within(
        "`run` to its first line, after an edit among 2,000 files", times["project"], "no files", times["none"], 1.2
    )

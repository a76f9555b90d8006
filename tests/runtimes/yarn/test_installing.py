"""The package as users get it: installed outside the checkout, on a machine with no Java."""

import shutil
import subprocess
import sys

import pytest

from tests.support.parts import REPOSITORY

pytestmark = pytest.mark.cluster


def call(*words, cwd=None):
    subprocess.run(words, cwd=cwd, check=True, timeout=500)


@pytest.mark.variation
def test_a_wheel_and_a_git_url_both_run_the_tutorials_first_job_with_no_java(new_user, tmp_path):
    # A repository of the working tree, so that uncommitted changes are tested too.
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    for words in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t.example", "commit", "-qm", "t"],
    ):
        call("git", *words, cwd=source)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)

    jobs = []
    for name, requirement in {
        "wheel": next(tmp_path.glob("dist/*.whl")),
        "git": f"git+file://{source}",
    }.items():
        # The dependencies come from the tests' own environment, so that no registry is asked.
        target = tmp_path / name
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
        ]
        call(*pip, "--target", target, requirement)
        user = new_user()
        user.program = [str(target / "bin/submarine")]
        user.env |= {"PATH": str(target / "bin"), "PYTHONPATH": str(target), "JAVA_HOME": ""}
        where = [sys.executable, "-c", "import submarine_py; print(submarine_py.__file__)"]
        assert subprocess.check_output(where, env=user.env, cwd=user.folder, text=True).startswith(str(target))
        user.write("hello.py", 'import os; print("I am task", os.environ["SUBMARINE_RANK"])')
        jobs.append(user.start("run", "--name", name, "--workers", 2, "--memory", "512Mi", "--", "python3", "hello.py"))
    for job in jobs:
        assert {"[worker-0] I am task 0", "[worker-1] I am task 1"} <= set(job.result().ok().out.splitlines())

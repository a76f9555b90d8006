"""Running the examples on the real frameworks."""

import re
import shutil

from .parts import REPOSITORY, conda_env, require
from .user import unique

MPIS = ["openmpi4", "openmpi5", "mpich"]


class Submitted:
    def __init__(self, user, kind, *words, wait=True):
        self.user, self.name = user, unique(kind)
        flags = [] if "--memory" in words else ["--memory", "1Gi"]
        flags += ["--env", f"SPOT={user.folder}", *(["--wait"] if wait else [])]
        self.command = user.start("submit", kind, "--name", self.name, *flags, *words)

    def result(self):
        return self.command.result()

    def get(self):
        return self.user.get(self.name)

    def output(self):
        """Every task's stdout, once the job has succeeded."""
        result = self.result()
        assert result.code == 0, result.err + self.user.run("logs", self.name, "--all").out
        return self.user.run("logs", self.name, "--all", "--stream", "stdout").ok().out


def with_example(environment, example):
    path = "/usr/bin:/bin" if environment is None else f"{conda_env(environment)}/bin:/usr/bin:/bin"
    return "--env", f"PATH={path}", "--localization", REPOSITORY / "examples" / example


def start_pytorch(user, launcher, workers, *flags):
    return Submitted(
        user,
        "pytorch",
        *with_example("frameworks", "pytorch/train.py"),
        "--workers",
        workers,
        *flags,
        f"{launcher} train.py",
    )


def assert_equal_weights(job, ranks):
    seen = re.findall(r"rank (\d+) of (\d+): weights \[(.*)\]", job.output())
    assert sorted((int(rank), int(world)) for rank, world, _ in seen) == [(rank, ranks) for rank in range(ranks)]
    [weights] = {weights for _, _, weights in seen}
    assert [round(float(weight), 1) for weight in weights.split(",")] == [1, 2, 3]


def start_jax(user):
    return Submitted(user, "jax", *with_example("frameworks", "jax/total.py"), "--workers", 2, "python3 total.py")


def start_mpi(user, flavour, *flags, workers=2):
    if flavour == "openmpi4":
        require(shutil.which("mpirun.openmpi"), "Debian's openmpi-bin and python3-mpi4py")
    tools = with_example(None if flavour == "openmpi4" else f"mpi-{flavour}", "mpi/allreduce.py")
    # Each rank must be in its own worker's folder, and write to its own worker's outputs.
    rank = (
        'test "$(pwd -P)" = "$WORK_DIR" && touch "$SUBMARINE_OUTPUT_DIR/$SUBMARINE_INDEX" && exec python3 allreduce.py'
    )
    words = ["--workers", workers, "--nproc-per-node", 2, "--running-timeout", "2m", *flags, f"mpirun sh -c '{rank}'"]
    return Submitted(user, "mpi", *tools, *words)


def assert_allreduce(job):
    assert "sum 10 from worker-0 worker-0 worker-1 worker-1" in job.output()
    job.user.run("download", job.name).ok()
    assert sorted(path.name for path in (job.user.folder / job.name).iterdir()) == ["0", "1"]

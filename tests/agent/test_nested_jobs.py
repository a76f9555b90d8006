"""A job that is submitted from inside another job's task."""

import shlex
import shutil
import sys

import pytest

pytestmark = pytest.mark.slow
USERS = {"NCCL_DEBUG": "INFO", "OMPI_MCA_btl_base_verbose": "0"}
SUBMIT = f"{shlex.quote(sys.executable)} -m submarine_py submit tf --memory 256Mi --wait --name"
TORCHRUN = "GROUP_RANK=1 ROLE_NAME=default LOCAL_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none OMP_NUM_THREADS=1"
NO_MPI = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs mpirun")


def variables(path):
    return dict(item.split("=", 1) for item in path.read_text().split("\0") if item)


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("pytorch", f'[ "$RANK" = 0 ] || {TORCHRUN} sh $SPOT/submit.sh'),
        ("jax", '[ "$JAX_PROCESS_ID" = 0 ] || sh $SPOT/submit.sh'),
        pytest.param("mpi", "mpirun -np 1 sh $SPOT/submit.sh", marks=NO_MPI),
    ],
)
def test_it_has_the_variables_of_a_job_submitted_from_outside(local, kind, command):
    local.env |= USERS | {"SPOT": str(local.folder)}
    local.write("submit.sh", f"{SUBMIT} inner 'env -0 > $SPOT/inner'")
    local.run("submit", "tf", "--name", "outer", "--memory", "256Mi", "--wait", "env -0 > $SPOT/outer").ok()
    flags = ["--workers", 2, "--memory", "512Mi", "--env", "MINE=1", "--env", "SUBMARINE_COMMIT=abc", "--wait"]
    yarns = {"CONTAINER_ID": "container_1", "NM_HOST": "localhost"}
    local.run("submit", kind, "--name", "parent", *flags, command, env=yarns).ok()
    inner, outer = variables(local.folder / "inner"), variables(local.folder / "outer")
    # Open MPI's libraries set these two in any process that loads them.
    assert inner.keys() - {"HFI_NO_BACKTRACE", "IPATH_NO_BACKTRACE"} == outer.keys() | {"MINE"}
    assert inner.items() >= (USERS | {"SUBMARINE_HOME": str(local.home), "SUBMARINE_JOB": "inner"}).items()

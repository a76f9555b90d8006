"""No launcher may leave each task training alone, and no library may take more than its task's share."""

import pytest

from submarine_py import FRAMEWORKS, InvalidInput, Job, Role
from submarine_py.agent.frameworks import FRAMEWORKS as IN_TASKS
from submarine_py.agent.frameworks.base import Peers
from submarine_py.common.protocol import RolePlan
from tests.support.gang_model import plan_of
from tests.support.parts import conda_env


def job(framework, command, workers=2, resources="memory=1G"):
    worker = Role(name="worker", command=command, resources=resources, replicas=workers)
    return Job(name="j", framework=framework, roles=FRAMEWORKS[framework].roles(worker))


def variables(framework, tasks, gpus=0, command="python train.py", **env):
    role = RolePlan("r0", tasks, "awaited", command, env, [], None, False, 1024, gpus, str(gpus or 1))
    plan = plan_of([])
    plan.roles.append(role)
    peers = Peers(plan, role, tasks - 1, {"r0": [f"127.0.0.1:{port}" for port in range(1, tasks + 1)]})
    return {name: value for name, value in IN_TASKS[framework].variables(peers).items() if value}


@pytest.mark.parametrize(
    ("framework", "command", "message"),
    [
        ("plain", "cd a && A=1 torchrun train.py", "--framework pytorch"),
        ("pytorch", "torchrun --nproc-per-node 2 --standalone train.py", "With --standalone"),
        ("pytorch", "/opt/bin/deepspeed train.py", "with no path"),
        ("deepspeed", "python -m accelerate.commands.launch train.py", "with no path"),
        ("mpi", "horovodrun -np 4 python train.py", "Use mpirun"),
    ],
)
def test_a_launcher_that_would_train_alone_is_refused(framework, command, message):
    with pytest.raises(InvalidInput, match=message):
        job(framework, command)


@pytest.mark.parametrize(
    ("framework", "command"),
    [
        ("plain", "torchrun --node-rank $SUBMARINE_RANK train.py"),
        ("plain", "pip install deepspeed && python train.py --deepspeed ds.json"),
        ("pytorch", "torchrun train.py --standalone "),
        ("mpi", "mpirun python train.py"),
    ],
)
def test_any_other_command_passes_with_no_warning(framework, command):
    assert not list(FRAMEWORKS[framework].warnings(job(framework, command)))


def test_several_gpus_with_no_launcher():
    (warning,) = FRAMEWORKS["pytorch"].warnings(job("pytorch", "python train.py", resources="memory=1G,gpu=4"))
    assert "torchrun" in warning
    assert "LOCAL_RANK" not in variables("pytorch", 1, gpus=4) and variables("pytorch", 1, gpus=1)["LOCAL_RANK"] == "0"
    assert variables("pytorch", 2, gpus=4).items() >= {("NODE_RANK", "1"), ("PL_TRAINER_DEVICES", "1")}
    assert variables("pytorch", 2, gpus=4, command="torchrun train.py")["PL_TRAINER_DEVICES"] == "4"


@pytest.mark.parametrize("framework", ["pytorch", "mpi", "jax"])
def test_nccl_is_told_the_tasks_interface_unless_the_image_has_chosen(framework, monkeypatch):
    assert variables(framework, 2)["NCCL_SOCKET_IFNAME"] == "=lo"
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "eth9")
    assert "NCCL_SOCKET_IFNAME" not in variables(framework, 2)


def test_open_mpi_gets_no_second_list_of_interfaces(local, monkeypatch):
    ours, path = "OMPI_MCA_btl_tcp_if_include", str(local.folder / "bin")
    local.write("etc/openmpi-mca-params.conf", "# btl_tcp_if_exclude = lo\n")
    assert variables("mpi", 2, PATH=path)[ours] == "lo"
    local.write("etc/openmpi-mca-params.conf", "btl_tcp_if_exclude = lo,docker0\n")
    assert ours not in variables("mpi", 2, PATH=path)
    monkeypatch.setenv("OMPI_MCA_btl_tcp_if_exclude", "docker0")
    assert ours not in variables("mpi", 2)


@pytest.mark.slow
def test_threads_follow_the_vcores_unless_the_user_has_chosen(local):
    show = "echo $OMP_NUM_THREADS/$MKL_NUM_THREADS"
    cases = {"6/6": [], "3/3": ["--framework", "pytorch", "--nproc-per-node", 2], "9/": ["-e", "OMP_NUM_THREADS=9"]}
    runs = [local.start("run", "--name", f"j{n}", "--cpu", 6, *flags, show) for n, flags in enumerate(cases.values())]
    assert [each.result().ok().out.strip() for each in runs] == list(cases)


@pytest.mark.slow
def test_a_launcher_is_told_of_the_tasks_wherever_the_command_finds_it(local):
    for name in ("deepspeed", "accelerate"):
        local.write(f"tools/{name}", '#!/bin/sh\necho "$@"', 0o755)
    command = "PATH=$PWD/tools:$PATH; deepspeed a; bash -c 'accelerate launch b'; accelerate env; deepspeed -H own c"
    local.run("run", "--name", "j", "--framework", "pytorch", "--workers", 2, command).ok()
    deepspeed, accelerate, *others = local.run("logs", "j", "-i", "worker-0").out.splitlines()
    assert "--no_ssh" in deepspeed and "--node_rank 1 " in deepspeed and deepspeed.endswith(" a")
    assert accelerate.startswith("launch --num_machines 2 --machine_rank 1 ") and others == ["env", "-H own c"]


@pytest.mark.slow
def test_an_engine_that_is_not_installed_says_how_to_ship_it(local):
    python = f"SUBMARINE_PYTHON={conda_env('python3.13')}/bin/python3"
    result = local.run("run", "--framework", "dask", "-e", python, "true")
    assert result.code == 1 and "has no module distributed. Install dask[distributed]" in result.err

"""No launcher may leave each task training alone, and no library may take more than its task's share."""

import pytest

from submarine_py import FRAMEWORKS, InvalidInput, Job, Role
from submarine_py.agent.frameworks import FRAMEWORKS as IN_TASKS
from submarine_py.agent.frameworks import launchers
from submarine_py.agent.frameworks.base import Peers
from submarine_py.common.protocol import RolePlan
from tests.support.frameworks import Submitted, assert_equal_weights, start_pytorch, with_example
from tests.support.gang_model import plan_of
from tests.support.parts import conda_env


def job(framework, command, workers=2, resources="memory=1G", **fields):
    worker = Role(name="worker", command=command, resources=resources, replicas=workers)
    return Job(name="j", framework=framework, roles=FRAMEWORKS[framework].roles(worker), **fields)


def variables(framework, tasks, gpus=0, command="python train.py", **env):
    role = RolePlan("r0", tasks, "awaited", command, env, [], None, 1024, gpus, str(gpus or 1))
    plan = plan_of([])
    plan.roles.append(role)
    peers = Peers(plan, role, tasks - 1, {"r0": [f"127.0.0.1:{port}" for port in range(1, tasks + 1)]})
    return {name: value for name, value in IN_TASKS[framework].variables(peers).items() if value}


@pytest.mark.parametrize(
    ("framework", "command", "message"),
    [
        ("plain", "cd a && A=1 torchrun train.py", "--framework pytorch"),
        ("jax", "accelerate launch train.py", "--framework pytorch"),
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


RANKS = "-m torch.distributed.run --no_python --"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python train.py --deepspeed x", f"python {RANKS} python train.py --deepspeed x"),
        (
            "cd a && A='b c' ./python3.11 -m m | tee x",
            f"cd a && A='b c' ./python3.11 {RANKS} ./python3.11 -m m | tee x",
        ),
        (
            "python -m pip list; exec python -c 'a; python b'",
            f"python -m pip list; exec python {RANKS} python -c 'a; python b'",
        ),
        ("python prepare.py && torchrun train.py", None),
        ("python -m torch.distributed.run train.py", None),
    ],
)
def test_python_gets_a_rank_for_each_gpu_of_several_tasks(command, expected):
    several = job("pytorch", command, resources="memory=1G,gpu=4")
    assert FRAMEWORKS["pytorch"].command_of(several, several.roles[0]) == (expected or command)
    assert not list(FRAMEWORKS["pytorch"].warnings(several))


def test_a_lone_task_or_a_script_that_starts_its_own_ranks_is_left_alone():
    for fields in ({"workers": 1}, {"processes_per_task": 1}):
        own = job("pytorch", "python train.py", resources="memory=1G,gpu=4", **fields)
        assert FRAMEWORKS["pytorch"].command_of(own, own.roles[0]) == "python train.py"
    (warning,) = FRAMEWORKS["pytorch"].warnings(job("pytorch", "sh train.sh", resources="memory=1G,gpu=4"))
    assert "torchrun" in warning
    assert "LOCAL_RANK" not in variables("pytorch", 1, gpus=4) and variables("pytorch", 1, gpus=1)["LOCAL_RANK"] == "0"
    assert variables("pytorch", 2, gpus=4, command="torchrun train.py")["PL_TRAINER_DEVICES"] == "4"


SECOND = launchers.Place(rank=1, tasks=2, ip="10.0.0.1", port=7, slots=2, has_gpus=True)
LONE = SECOND._replace(rank=0, tasks=1)


@pytest.mark.parametrize(
    ("words", "has_joined", "expected"),
    [
        ("--standalone --nproc_per_node 8 a.py --standalone", False, "--nproc_per_node 8 a.py --standalone"),
        ("--nnodes 1 --master-port=29500 -m a --nnodes 1", False, "-m a --nnodes 1"),
        ("--nnodes=2 --rdzv_endpoint own a.py", False, None),
        ("--standalone a.py", True, None),
    ],
)
def test_torchrun_loses_the_flags_that_name_one_machine(words, has_joined, expected):
    assert launchers.torchrun(words.split(), SECOND, has_joined) == (expected and expected.split())


@pytest.mark.parametrize(
    ("flags", "configured", "is_added"),
    [
        ("", None, True),
        ("", "MULTI_GPU", True),
        ("", "FSDP", False),
        ("", "'DEEPSPEED'", False),
        ("--use_fsdp", None, False),
    ],
)
def test_accelerate_keeps_the_users_mode(local, monkeypatch, flags, configured, is_added):
    monkeypatch.setenv("HF_HOME", str(local.folder))
    if configured:
        local.write("accelerate/default_config.yaml", f"num_machines: 1\r\ndistributed_type: {configured}\r\n")
    words = launchers.accelerate(f"launch {flags} --num_machines 1 --num_processes=8 a.py --cpu".split(), SECOND)
    assert ("--multi_gpu" in words) == is_added
    assert [word for word in words if word.startswith("--num_")] == ["--num_machines=2", "--num_processes=4"]


def test_deepspeed_has_the_tasks_own_port_and_gpus():
    assert launchers.deepspeed(["a.py"], LONE, [], "hosts") == ["--master_port=7", "a.py"]
    assert "--include=localhost:5" in launchers.deepspeed(["--num_gpus", "1", "a.py"], LONE, ["5", "6"], "hosts")
    assert "--include=task-0:0,1@task-1:5,6" in launchers.deepspeed(["a.py"], SECOND, ["5", "6"], "hosts")


@pytest.mark.parametrize("framework", ["pytorch", "mpi", "jax"])
def test_nccl_is_told_the_tasks_interface_unless_the_image_has_chosen(framework, monkeypatch, tmp_path):
    assert variables(framework, 2)["NCCL_SOCKET_IFNAME"] == "=lo"
    (tmp_path / "nccl.conf").write_text("NCCL_SOCKET_IFNAME=bond0\n")
    assert "NCCL_SOCKET_IFNAME" not in variables(framework, 2, NCCL_CONF_FILE=str(tmp_path / "nccl.conf"))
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
    assert "--no_ssh" in deepspeed and "--node_rank=1 " in deepspeed and deepspeed.endswith(" a")
    assert accelerate.startswith("launch --num_machines=2 --machine_rank=1 ") and others == ["env", "-H own c"]


@pytest.mark.slow
def test_an_engine_that_is_not_installed_says_how_to_ship_it(local):
    python = f"SUBMARINE_PYTHON={conda_env('python3.13')}/bin/python3"
    result = local.run("run", "--framework", "dask", "-e", python, "true")
    assert result.code == 1 and "has no module distributed. Add dask[distributed]" in result.err


@pytest.mark.slow
@pytest.mark.parametrize("how", ["a script for one machine", "python"])
def test_the_ranks_of_all_tasks_make_one_world(local, how):
    script = local.write("launch.sh", 'torchrun --standalone --nnodes=1 --nproc_per_node=2 --master_port 1 "$@"')
    launcher = "python3" if how == "python" else f"sh {script}"
    assert_equal_weights(start_pytorch(local, launcher, 2, "--nproc-per-node", 2), ranks=4)


@pytest.mark.slow
def test_a_launcher_that_knows_of_no_other_task_fails_the_job_whatever_the_command_says(local):
    script = local.write("launch.sh", "python3 -m torch.distributed.run --standalone --nnodes 1 --no-python sleep 100")
    job = Submitted(local, "plain", *with_example("frameworks", "pytorch/train.py"), "--workers", 2, f"sh {script}")
    assert job.result().code == 1 and "worker-1 would train alone" in job.result().err


def test_run_never_passes_over_a_number_of_ranks(local):
    words = ["run", "--dry-run", "--nproc-per-node", 2, "--", "python", "train.py"]
    assert local.run(*words).json()["roles"][0]["command"] == f"python {RANKS} python train.py"
    local.run("run", "--framework", "jax", *words[1:]).refused(2, "A JAX job has one process")

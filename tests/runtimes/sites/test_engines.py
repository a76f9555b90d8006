"""The real engines on YARN. Ray and Dask look up a route to a public address, so the node has a network of its own."""

import os
import re
import shutil

import pytest
import requests

from submarine_py import Job
from tests.support import frameworks
from tests.support.parts import REPOSITORY, conda_env, require, shared_cluster
from tests.support.scenarios import after
from tests.support.user import User, processes_with, unique, until

pytestmark = pytest.mark.variation


@pytest.fixture(scope="module")
def cluster():
    require(os.geteuid() == 0, "root, for network namespaces")
    size = {"yarn.nodemanager.resource.memory-mb": 20480, "yarn.nodemanager.resource.cpu-vcores": 16}
    with shared_cluster(nodes=2, services_api=False, settings=size) as started, started.network():
        # So that two jobs must share a node.
        started.stop_daemon(started.node_managers[1])
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    yield User(tmp_path, cluster.environment())
    (tmp_path / "go").touch()


class Ran:
    """`submarine run` in a folder that has an example's files."""

    def __init__(self, user, example, framework, *words, memory="1500Mi"):
        shutil.copytree(REPOSITORY / "examples" / example, user.folder, dirs_exist_ok=True)
        self.name, path = unique(example), f"{conda_env('engines')}/bin:/usr/bin:/bin"
        flags = ["--name", self.name, "--framework", framework, "--workers", 2, "--memory", memory]
        flags += ["--env", f"PATH={path}", "--env", "HF_HUB_OFFLINE=1", "--env", f"SPOT={user.folder}"]
        self.command = user.start("run", *flags, *words)

    def output(self):
        return self.command.result().ok().out


@pytest.mark.parametrize(
    ("example", "framework", "words", "ranks"),
    [
        ("lightning", "pytorch", ["--", "python", "train.py"], 2),
        ("lightning", "pytorch", ["--nproc-per-node", 2, "--", "python", "train.py"], 4),
        ("trainer", "pytorch", ["--", "python", "train.py"], 2),
        ("trainer", "pytorch", ["--", "torchrun", "--standalone", "train.py"], 2),
        ("trainer", "pytorch", ["--", "accelerate", "launch", "train.py"], 2),
        ("deepspeed", "deepspeed", ["--", "deepspeed", "train.py"], 2),
    ],
    ids=["lightning", "lightning-ranks", "trainer", "trainer-torchrun", "accelerate", "deepspeed"],
)
def test_a_stock_script_trains_one_model(alice, example, framework, words, ranks):
    frameworks.assert_equal_weights(Ran(alice, example, framework, *words, memory="3Gi"), ranks)


def test_plain_beside_a_second_copy(alice):
    for job in [Ran(alice, "plain", "plain", "python work.py") for _ in range(2)]:
        assert sorted(re.findall(r"part \d of 2: (\d+)", job.output())) == ["250000", "250500"]


def test_xgboost_beside_a_second_copy(alice):
    for job in [Ran(alice, "xgboost", "xgboost", "python train.py") for _ in range(2)]:
        assert sorted(re.findall(r"rank (\d) of 2 predicts \[0, 1\]", job.output())) == ["0", "1"]


HEALTH = "timeout 60 python -m ray.scripts.scripts health-check --address $RAY_ADDRESS"
STRANGERS = {
    "dask": 'env -i PATH=$PATH python -c "from distributed import Client; '
    "Client('tcp://${DASK_SCHEDULER_ADDRESS#tls://}', timeout=2)\"",
    "ray": f"{HEALTH} || exit 0; RAY_AUTH_TOKEN=wrong {HEALTH}",
}


@pytest.mark.parametrize("engine", ["dask", "ray"])
def test_two_clusters_share_a_node_and_each_has_only_its_own(alice, engine):
    command = f"python driver.py && ! ({STRANGERS[engine]}) 2>/dev/null && echo > $SPOT/$SUBMARINE_JOB && {after('go')}"
    jobs = [Ran(alice, engine, engine, command, memory="2Gi") for _ in range(2)]
    for job in jobs:
        until(
            lambda job=job: (alice.folder / job.name).exists() or job.command.process.poll() is not None, "a sum", 500
        )
        assert job.command.process.poll() is None, job.output()
    nodes = [{task["node"] for task in alice.get(job.name)["instances"]} for job in jobs]
    assert len(nodes[0] | nodes[1]) == 1 and "dashboard" in alice.run("get", jobs[0].name).out
    forward = alice.start("port-forward", jobs[0].name, "dashboard")
    address = forward.process.stdout.readline().decode().strip()
    assert requests.get(f"http://{address}/{'health' * (engine == 'dask')}", timeout=60).ok
    alice.write("go")
    for job in jobs:
        assert f"sum 500500 from {job.name}/0 {job.name}/1 on 2 cores" in job.output()
        until(lambda job=job: not processes_with("SUBMARINE_JOB", job.name), "all to end with the driver", 20)
    forward.result().ok()


def test_a_function_can_have_lightning_start_further_ranks(alice, client_of):
    def fit():
        import lightning

        fabric = lightning.Fabric(accelerator="cpu", devices=2)
        fabric.launch()
        return fabric.global_rank, int(fabric.all_reduce(fabric.global_rank + 1, reduce_op="sum"))

    env, client = {"SUBMARINE_PYTHON": f"{conda_env('engines')}/bin/python3"}, client_of(alice)
    job = Job.from_function(fit, name=unique("fit"), resources="memory=3G", env=env)
    assert client.result(client.submit(job), timeout=300) == (0, 3)

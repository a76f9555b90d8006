"""Real PyTorch through lost containers, nodes and masters, and the Capacity Scheduler's real preemption."""

import contextlib
import os
import re
import signal
import subprocess

import psutil
import pytest

from tests.support import frameworks, hadoop
from tests.support.frameworks import Submitted
from tests.support.parts import REPOSITORY, conda_env, require, shared_cluster
from tests.support.scenarios import FOREVER, ME, after
from tests.support.sweeps import Swept
from tests.support.user import Started, User, processes_with, until

pytestmark = [pytest.mark.variation, pytest.mark.timeout(1200)]
PREEMPTION = "yarn.resourcemanager.monitor.capacity.preemption"
SETTINGS = {
    "yarn.resourcemanager.scheduler.monitor.enable": True,
    f"{PREEMPTION}.monitoring_interval": 1000,
    f"{PREEMPTION}.total_preemption_per_round": 1,
    f"{PREEMPTION}.natural_termination_factor": 1,
    # The jobs here borrow most of what they use.
    "yarn.scheduler.capacity.root.default.capacity": 85.75,
    "yarn.scheduler.capacity.root.research.capacity": 10,
    "yarn.resourcemanager.am.max-attempts": 5,
}
STEPS = 6000
# A step pauses until the test has done its worst.
TRAIN = f"python3 resumable.py --steps {STEPS} --pause $([ -e $SPOT/hurry ] && echo 0 || echo 0.1)"
ONE_AT_A_TIME = f"exec 9> $SPOT/{ME}.lock; flock --nonblock 9 || echo {ME} >> $SPOT/overlaps"


def settings(**values):
    keys = {"heartbeat": "agent.heartbeat-timeout", "grace": "job.stop-grace", "copy": "outputs.interval"}
    keys["resize"] = "job.resize-interval"
    return [word for key, value in values.items() for word in ("--conf", f"submarine.{keys[key]}-seconds={value}")]


@pytest.fixture(scope="module")
def cluster():
    require(os.geteuid() == 0, "root, for network namespaces")
    variation = {"nodes": 3, "services_api": False, "settings": SETTINGS}
    with shared_cluster("SUBMARINE_TEST_THREE_NODE_CLUSTER", **variation) as started, started.network():
        yield started


@pytest.fixture
def alice(cluster, tmp_path):
    return User(tmp_path, cluster.environment())


def start_training(user, *flags):
    command = f"{ONE_AT_A_TIME}; {TRAIN} > $SPOT/{ME}.$SUBMARINE_ATTEMPT"
    return Submitted(user, "pytorch", *frameworks.with_example("frameworks", "pytorch/resumable.py"), *flags, command)


def await_attempt(job, number):
    """Returns the step that all ranks went on from, and their number."""

    def started():
        texts = [path.read_text() for path in job.user.folder.glob(f"*-[0-9].{number}")]
        found = re.findall(r"of (\d+) starts at step (\d+)", "".join(texts))
        assert job.command.process.poll() is None or found, job.result().err
        return found and len(found) == int(found[0][0]) and found

    ((workers, step),) = set(until(started, f"attempt {number}"))
    return int(step), int(workers)


def stored_step(cluster, job):
    reply = hadoop.hdfs(cluster, f"/user/alice/submarine/jobs/{job.name}/staging/checkpoint_path/checkpoint.pt", "OPEN")
    # In the pickle, the step follows its key as an integer of one or two bytes.
    found = reply.ok and re.search(rb"step(?:q.|r....)(?:K(.)|M(..))", reply.content, re.DOTALL)
    return int.from_bytes(found[1] or found[2], "little") if found else 0


def weights(text):
    (found,) = set(re.findall(r"weights \[(.*)\]", text))
    return [float(weight) for weight in found.split(",")]


def undisturbed_weights(folder, workers):
    folder.mkdir()
    script = REPOSITORY / "examples/pytorch/resumable.py"
    words = [conda_env("frameworks") / "bin/python3", script, "--steps", str(STEPS), "--save-every", str(STEPS)]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "WORLD_SIZE": str(workers)}
    env = meeting | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    options = {"cwd": folder, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen(words, env=env | {"RANK": str(rank)}, **options) for rank in range(workers)]
    return weights("".join(rank.communicate(timeout=300)[0] for rank in ranks))


def application(cluster, job):
    return hadoop.applications_named(cluster, job.name)[0]


def instance(job, task):
    return next(each for each in job.get()["instances"] if each["name"].endswith(task))


def kill_container(job, task):
    for process in processes_with("CONTAINER_ID", instance(job, task)["containerId"]):
        with contextlib.suppress(psutil.Error):
            process.kill()


def node_of_master(cluster, job):
    return cluster.node_addresses.index(application(cluster, job)["amHostHttpAddress"].partition(":")[0])


def test_training_survives_every_loss_in_turn_and_ends_with_the_same_weights(cluster, alice, tmp_path_factory):
    # A node has 8 GiB, so the two tasks never share one.
    size = ("--workers", 2, "--memory", "5Gi", "--queue", "research", "--env", "OMP_NUM_THREADS=1")
    job = start_training(alice, *size, "--retry", 4, *settings(heartbeat=15, grace=10, copy=1))
    bob = User(tmp_path_factory.mktemp("bob"), cluster.environment("bob"))

    def kill_node_manager():
        nodes = {cluster.node_addresses.index(each["ip"]) for each in job.get()["instances"]}
        daemon = cluster.node_managers[min(nodes - {node_of_master(cluster, job)})]
        os.kill(cluster.pid_of(daemon), signal.SIGKILL)
        await_attempt(job, 4)
        cluster.start_daemon(daemon)

    def preempt():
        rival = Started(bob, "rival", after("done"), workers=2, resources="memory=7680M")
        until(lambda: re.search(r"was preempted.* Waiting for", job.get()["message"]), "the job to wait")
        assert job.get()["status"] == "PENDING"
        bob.await_state(rival.name, "RUNNING")
        said = alice.run("logs", job.name, "--all", "--attempt", 4, "--stream", "stderr").ok().out
        # It had the time to finish its step and to save.
        assert stored_step(cluster, job) == int(
            re.search(r"rank 0 stopped at step (\d+)\s*(?!.*rank 0)", said, re.S)[1]
        )
        bob.write("done")
        rival.result().ok()

    def kill_master():
        alice.write("hurry")
        hadoop.process_of(application(cluster, job), "--master").kill()

    hits = [lambda: kill_container(job, "worker-0"), lambda: kill_container(job, "master-0")]
    step, _ = await_attempt(job, 1)
    for number, hit in enumerate([*hits, kill_node_manager, preempt, kill_master], 2):
        copied = until(lambda step=step: (now := stored_step(cluster, job)) > step and now, "a newer checkpoint")
        hit()
        step, _ = await_attempt(job, number)
        assert step >= copied

    job.result().ok()
    reasons = [each["reason"] for each in job.get()["attempts"]]
    assert set(reasons[:2]) <= {"task_lost", "task_terminated"}
    assert reasons[2:] == ["node_lost", "preempted", "application_failed", "completed"]
    assert not (alice.folder / "overlaps").exists()
    assert weights(alice.evidence("master-0.6")) == undisturbed_weights(alice.folder / "undisturbed", 2)
    assert application(cluster, job)["finalStatus"] == "SUCCEEDED"


def test_an_elastic_job_goes_from_4_workers_to_2_to_4(cluster, alice):
    size = ("--workers", 4, "--min-workers", 2, "--env", "OMP_NUM_THREADS=1")
    job = start_training(alice, *size, *settings(resize=5, copy=1))
    assert await_attempt(job, 1) == (0, 4)
    until(lambda: stored_step(cluster, job), "a checkpoint")
    alice.run("scale", job.name, "--workers", 2).ok()
    shrunk, workers = await_attempt(job, 2)
    assert shrunk > 0 and workers == 2
    until(lambda: application(cluster, job)["runningContainers"] == 3, "two containers to be given back")
    alice.write("hurry")
    alice.run("scale", job.name, "--workers", 4).ok()
    grown, workers = await_attempt(job, 3)
    assert grown > shrunk and workers == 4
    job.result().ok()
    assert [each["workers"] for each in job.get()["attempts"]] == [4, 2, 4]
    expected = undisturbed_weights(alice.folder / "undisturbed", 1)
    assert weights(alice.evidence("master-0.3")) == pytest.approx(expected, abs=1e-4)


def test_an_elastic_job_starts_with_what_fits_and_follows_a_nodes_loss_and_return(cluster, alice):
    command = f"{ONE_AT_A_TIME}; echo $WORLD_SIZE > $SPOT/size.$SUBMARINE_ATTEMPT; {after('go')}"
    size = ("--workers", 4, "--min-workers", 2, "--memory", "5Gi")
    job = Submitted(alice, "pytorch", *size, *settings(resize=1, heartbeat=15, grace=5), command)
    assert alice.evidence("size.1") == "3"
    daemon = cluster.node_managers[node_of_master(cluster, job) - 1]
    os.kill(cluster.pid_of(daemon), signal.SIGKILL)
    try:
        assert alice.evidence("size.2") == "2"
    finally:
        cluster.start_daemon(daemon)
    assert alice.evidence("size.3") == "3"
    alice.write("go")
    job.result().ok()
    assert not (alice.folder / "overlaps").exists()


def test_two_live_masters_leave_one_true_outcome_and_no_task_runs_twice_at_a_time(cluster, alice):
    command = f"{ONE_AT_A_TIME}; echo > $SPOT/{ME}.$SUBMARINE_ATTEMPT; [ $SUBMARINE_ATTEMPT = 2 ] || {FOREVER}"
    size = ("--workers", 3, "--memory", "5Gi")
    job = Submitted(alice, "pytorch", *size, "--retry", 1, *settings(heartbeat=50, grace=2), command)
    for task in ("master-0", "worker-0", "worker-1"):
        alice.evidence(f"{task}.1")
    # With its NodeManager dead, nothing ends the frozen master.
    first, node = hadoop.process_of(application(cluster, job), "--master"), node_of_master(cluster, job)
    first.suspend()
    os.kill(cluster.pid_of(cluster.node_managers[node]), signal.SIGKILL)
    try:
        until(lambda: "master was lost" in job.get()["message"], "the second master")
        assert first.status() == psutil.STATUS_STOPPED
        first.resume()
        until(
            lambda: not first.is_running() or first.status() == psutil.STATUS_ZOMBIE, "the first master to give up", 30
        )
        assert [each["reason"] for each in job.get()["attempts"]] == ["application_failed"]
    finally:
        cluster.start_daemon(cluster.node_managers[node])
    job.result().ok()
    assert [each["reason"] for each in job.get()["attempts"]] == ["application_failed", "completed"]
    assert not (alice.folder / "overlaps").exists()
    until(lambda: application(cluster, job)["finalStatus"] == "SUCCEEDED", "YARN's final status")
    until(lambda: not hadoop.processes_of(application(cluster, job)), "every process to end")


def test_a_node_that_keeps_losing_containers_is_avoided(cluster, alice):
    job = Submitted(alice, "jax", "--retry", 9, f"echo $NM_HOST > $SPOT/node.$SUBMARINE_ATTEMPT; {FOREVER}")
    nodes = []
    # Of three nodes, one has had two losses after four at the latest.
    while len(nodes) < 9:
        nodes.append(alice.evidence(f"node.{len(nodes) + 1}"))
        until(lambda: job.get()["status"] == "RUNNING", "the state")
        if len(set(nodes)) < len(nodes):
            break
        kill_container(job, "worker-0")
    bad = nodes[-1]
    kill_container(job, "worker-0")
    assert alice.evidence(f"node.{len(nodes) + 1}") != bad
    attempts = hadoop.rm(cluster, f"/ws/v1/cluster/apps/{job.get()['applicationId']}/appattempts").json()
    assert attempts["appAttempts"]["appAttempt"][0]["blacklistedNodes"] == bad
    alice.run("stop", job.name).ok()


def test_a_sweep_survives_a_killed_node_manager_with_each_result_once(cluster, alice):
    grid = "--param", "c=0.1,1,10,100", "--param", "gamma=0.00001,0.0001,0.0005,0.001,0.01,0.1"
    # A node has 8 GiB, so the two workers never share one.
    size = "--parallel", 2, "--memory", "5Gi", "--retry", 1, "--env", "OMP_NUM_THREADS=1"
    hold = "[ $SUBMARINE_TRIAL -lt 7 ] || until [ -e $SPOT/go ]; do sleep 0.1; done"
    sweep = Swept(
        alice, *grid, *size, *frameworks.with_example("data", "sweep/train.py"), f"{hold}; python3 train.py %c% %gamma%"
    )
    held = sweep.await_trials(lambda trials: trials[6]["state"] == trials[7]["state"] == "RUNNING")[6:8]
    victim = next(each for each in held if cluster.node_addresses.index(each["node"]) != node_of_master(cluster, sweep))
    daemon = cluster.node_managers[cluster.node_addresses.index(victim["node"])]
    os.kill(cluster.pid_of(daemon), signal.SIGKILL)
    try:
        sweep.await_trials(lambda trials: trials[victim["trial"] - 1]["attempts"] == 2)
    finally:
        cluster.start_daemon(daemon)
    alice.write("go")
    sweep.result().ok()
    trials = sweep.trials("--sort", "-accuracy")
    assert sorted(trial["trial"] for trial in trials if trial["state"] == "SUCCEEDED") == list(range(1, 25))
    assert sum(trial["attempts"] for trial in trials) == 25
    best = trials[0]
    assert best["metrics"]["accuracy"] == max(trial["metrics"]["accuracy"] for trial in trials) > 0.97
    alice.run("download", sweep.name, "best", "--trial", best["trial"]).ok()
    load = "import pickle; model = pickle.load(open('best/model.pickle', 'rb')); print(model.C, model.gamma)"
    loaded = subprocess.check_output([conda_env("data") / "bin/python3", "-c", load], cwd=alice.folder, text=True)
    assert list(map(float, loaded.split())) == list(map(float, best["parameters"].values()))

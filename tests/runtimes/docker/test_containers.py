"""What a Docker container gets, and what is said when it cannot start, on YARN and on the local runtime."""

import json
import os
import re

import pytest

from tests.support import data, hadoop, scenarios
from tests.support.index import proxy_to_the_caches
from tests.support.scenarios import FOREVER, ME
from tests.support.terminal import assert_attach_is_a_real_terminal
from tests.support.user import Started, until

pytestmark = pytest.mark.docker
LOCAL = {"SUBMARINE_RUNTIME_CLASS": "local"}
SERVICES = {"SUBMARINE_YARN_SUBMIT": "services"}
LOOK_AROUND = """
set -e
python3 -c 'import socket; socket.gethostbyname(socket.gethostname())'
touch ~/x /opt/rw/new && echo more >> /opt/rw/a && echo more >> /etc/one/conf.txt
if touch /opt/ro/new 2>/dev/null; then exit 9; fi
echo $(whoami) $(df --output=size -m /dev/shm | tail -1) $(cat /opt/ro/a /etc/two/conf.txt) > $SPOT/report
"""
FAULTS = {
    "missing": (
        ["--docker_image", "no-such-image:1"],
        "image_refused",
        "no-such-image:1 of master-0 could not be found",
    ),
    "forbidden": (["python", "--mount", "/var/log:/x:ro"], "mount_refused", "does not allow the mount /var/log:/x:ro"),
    "no-bash": (["no-bash"], "image_refused", "has no bash"),
    "no-python": (["bare"], "launch_failed", "submarine install-python"),
    "swallowed": (["swallowing-entrypoint"], "launch_failed", "ENTRYPOINT"),
}


@pytest.mark.parametrize(
    "env", [pytest.param(LOCAL, id="local"), pytest.param({}, id="yarn", marks=pytest.mark.variation)]
)
def test_an_environment_is_built_for_an_image_that_has_no_python(cluster, new_user, env):
    user = new_user("bob", **env)
    with proxy_to_the_caches(cluster) as proxy:
        command = "python -c 'import markupsafe._speedups, ssl, sys; print(sys.version_info[1])' > $SPOT/seen"
        flags = *user.in_docker("bare"), "--with", "markupsafe", "--python", "3.12"
        user.job("built", command, *flags, env=proxy).ok()
    assert user.evidence("seen") == "12"


def start_fault(user, name):
    flags = FAULTS[name][0]
    return Started(user, name, "true", *(flags if name == "missing" else [*user.in_docker(flags[0]), *flags[1:]]))


def start_looking_around(user, *flags):
    for name in ("rw/a", "ro/a", "one/conf.txt", "two/conf.txt"):
        user.write(name, name.partition("/")[0])
    items = ["rw:/opt/rw", "ro:/opt/ro:ro", "one/conf.txt:/etc/one/conf.txt", "two/conf.txt:/etc/two/conf.txt:ro"]
    flags = [
        *flags,
        *(word for item in items for word in ("--localization", item)),
        *scenarios.make_awkward_folder(user),
    ]
    command = f"{LOOK_AROUND}\n[ {ME} = worker-0 ] || {{ {scenarios.LOOK_AT_AWKWARD_FOLDER}\n}}"
    return Started(user, "look", command, *user.in_docker("python"), *flags, workers=2)


@pytest.fixture(scope="module")
def jobs(cluster, new_user):
    only_ps = new_user()
    return {
        "host": start_looking_around(new_user()),
        "bridge": start_looking_around(new_user(), "--docker_network", "bridge"),
        "services": start_looking_around(new_user(**SERVICES)),
        "services missing": start_fault(new_user(**SERVICES), "missing"),
        "local": start_looking_around(new_user(**LOCAL)),
        "ps": Started(
            only_ps, "ps", FOREVER, *only_ps.in_docker("python"), "--ps_docker_image", "gone:1", workers=2, ps=FOREVER
        ),
        **{name: start_fault(new_user(), name) for name in FAULTS},
    }


@pytest.mark.parametrize("name", ["host", "bridge", "services", "local"])
def test_a_container_has_a_user_a_host_name_shared_memory_and_its_files(cluster, jobs, name):
    job = jobs[name]
    job.result().ok()
    assert name == "local" or hadoop.final_status(cluster, job.name) == "SUCCEEDED"
    assert "Traceback" not in job.user.run("logs", job.name, "--all").ok().out
    user, shared_memory_mb, files = job.user.evidence("report").split()
    assert (user, files) == ("root" if name == "local" else "alice", "rotwo")
    assert int(shared_memory_mb) >= 256
    scenarios.assert_awkward_folder_arrived(job.user)


@pytest.mark.parametrize("name", [*FAULTS, "services missing"])
def test_a_container_that_cannot_start_is_explained(cluster, jobs, name):
    job, (_, reason, words) = jobs[name], FAULTS[name.removeprefix("services ")]
    assert job.result().code == 1
    assert words in job.result().err
    assert job.ending()[:2] == ("FAILED", reason)


def test_one_roles_missing_image_frees_the_other_tasks(cluster, jobs):
    job = jobs["ps"]
    assert "gone:1 of ps-0" in job.result().err
    assert job.ending()[:3] == ("FAILED", "image_refused", "ps-0")
    assert hadoop.final_status(cluster, job.name) == "FAILED"


@pytest.mark.parametrize("name", ["no-bash", "no-python", "swallowed"])
def test_the_local_runtime_explains_them_too(new_user, name):
    job, (_, reason, words) = start_fault(new_user(**LOCAL), name), FAULTS[name]
    assert words in job.result().err
    assert job.ending()[:2] == ("FAILED", reason)


def test_what_cannot_run_is_refused_before_any_upload(cluster, new_user):
    user = new_user()
    user.job("j", "true", resources="memory=1G,gpu=5").refused(2, "5 GPUs", "at most 4")
    user.job("j" * 60, "true", "--docker_image", "i").refused(2, "Shorten the job's name by 11")
    new_user(**LOCAL).job("j", "true", "--docker_image", "gone:1").refused(2, "Cannot pull the image gone:1")


def test_the_local_runtime_sets_limits_and_removes_its_containers(cluster, new_user):
    with new_user(**LOCAL, CUDA_VISIBLE_DEVICES="2,3") as user:
        command = f"echo $NVIDIA_VISIBLE_DEVICES > $SPOT/gpus; {FOREVER}"
        waiting = user.start_job("j", command, *user.in_docker("python"), resources="memory=300M,gpu=2")
        assert user.evidence("gpus") == "2,3"
        label = f"label=submarine.task={next(user.home.glob('jobs/j/runs/*/tasks/master-0'))}"
        container = cluster.docker("ps", "-q", "--filter", label).stdout.decode().strip()
        limits = json.loads(cluster.docker("inspect", container).stdout)[0]["HostConfig"]
        assert (limits["Memory"], limits["NanoCpus"]) == (300 << 20, 10**9)
        os.kill(json.loads(next(user.home.glob("jobs/j/runs/*/supervisor.json")).read_text())["pid"], 15)
        assert waiting.result().code == 1
        until(lambda: not cluster.docker("ps", "-aq", "--filter", label).stdout, "the container's removal", 30)


@pytest.mark.variation
def test_a_private_registry(cluster, new_user):
    with cluster.private_registry() as (image, login):
        refused = Started(new_user(), "no-login", "true", "--docker_image", image)
        assert "--docker_client_config" in refused.result().err
        for user in (new_user(), new_user(**SERVICES), new_user(**LOCAL)):
            Started(user, "login", "true", "--docker_image", image, "--docker_client_config", login).result().ok()
            cluster.docker("rmi", "--force", image)


def test_attach_enters_the_container_and_busy_gpus_are_named(cluster, new_user):
    user = new_user()
    holder = Started(user, "holder", FOREVER, *user.in_docker("python"), workers=2, resources="memory=256M,gpu=3")
    user.await_state(holder.name, "RUNNING")
    waiter = Started(user, "waiter", "true", resources="memory=256M,gpu=4")
    assert user.run("attach", holder.name, "--", "test", "-e", "/.dockerenv").code == 0
    assert_attach_is_a_real_terminal(user, holder.name)
    busy = "The GPUs are busy: a master task needs 4 GPUs, and no node has more than 2 free"
    until(lambda: busy in user.run("get", waiter.name).out, "the reason to wait")
    out = user.run("top", "node", "-d").ok().out
    assert re.search(rf"{holder.name} +Running +6 ", out) and "6/8 (75.0%)" in out
    user.run("stop", holder.name).ok()
    waiter.result().ok()


def test_a_killed_container_is_replaced_and_is_sent_the_outputs(cluster, new_user):
    model, often = "$SUBMARINE_OUTPUT_DIR/model", ("--conf", "submarine.outputs.interval-seconds=0.5")
    command = f"[ $SUBMARINE_ATTEMPT = 2 ] && exec grep saved {model}; echo saved > {model}; "
    # YARN lists the next container's files before it starts that, and would fail at this link.
    command += "ln -s . loop; "
    for user in (new_user(), new_user(**LOCAL)):
        job = Started(user, "replaced", command + FOREVER, *user.in_docker("python"), "--retry", 1, *often)
        until(lambda job=job: job.user.run("download", job.name, "got").code == 0, "the first copy")
        (container,) = cluster.docker("ps", "-q", "--filter", f"volume={user.folder}").stdout.decode().split()
        cluster.docker("kill", container)
        job.result().ok()
        assert len(user.get(job.name)["attempts"]) == 2


def test_a_local_container_over_its_memory_is_explained(new_user):
    user = new_user(**LOCAL)
    assert user.job("j", "python3 -c 'b\"x\" * (900 << 20)'", *user.in_docker("python")).code == 1
    assert user.ending("j")[:3] == ("FAILED", "over_memory", "master-0")


def test_arenas_data_flag_puts_a_named_data_set_at_an_absolute_path(new_user):
    jobs = []
    for user in (new_user(), new_user(**LOCAL)):
        source = data.store(user, {"day=1/a": "a", "b": "b"})
        flags = ["--conf", f"submarine.data.set={source}", "--data", "set:/data/all", "--data_shard", "set:mine"]
        command = f"cmp mine/b /data/all/b && touch /data/all/new && rm /data/all/new && {data.SHOW} /data/all"
        jobs.append(Started(user, "data", command, *flags, *user.in_docker("python")))
    for job in jobs:
        job.result().ok()
        assert data.seen(job, "master-0") == {"day=1/a": "a", "b": "b"}


@pytest.mark.parametrize("env", [LOCAL, {}, SERVICES], ids=["local", "direct", "services"])
def test_stacks_need_no_ptrace(new_user, env):
    user = new_user(**env)
    command = 'python3 -c \'import re, os; os.system("echo > $SPOT/up"); re.match("(a*)*b", "a" * 60)\''
    job = Started(user, "busy", command, *user.in_docker("python"))
    user.evidence("up")
    until(lambda: "<string>:1 in <module>" in user.run("stacks", job.name).out, "the stack", 60)
    user.run("stop", job.name).ok()


def test_an_admin_sees_who_holds_gpus_idle(new_user):
    bob, soon = new_user("bob"), ("--conf", "submarine.job.waste-notice-seconds=2")
    bob.write("bin/nvidia-smi", "#!/bin/sh\nfor n in $(seq 0 7); do echo $n, GPU-$n, 0, 3, 16276; done", 0o755)
    flags = "--env", f"PATH={bob.folder}/bin:/usr/bin:/bin", "--conf", "submarine.yarn.submit=direct", *soon
    job = Started(bob, "idle", FOREVER, *flags, resources="memory=256M,gpu=2")
    row = rf"{job.name} +RUNNING .* 2 .* bob +2 for \w+\n"
    until(lambda: re.search(row, new_user().run("top", "job", "--all-users").ok().out), "the idle GPUs", 90)
    bob.run("stop", job.name).ok()

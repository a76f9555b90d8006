"""Stalls: what counts as one, what is said of it, and what --stall-timeout does."""

import fcntl
import os
import signal
import sys
import time

import pytest

from submarine_py import Job, Role
from tests.support import hadoop
from tests.support.parts import conda_env, on_yarn_only_with_all
from tests.support.scenarios import FOREVER, after, by_role
from tests.support.user import Started, User, unique, until

SOON = ("--conf", "submarine.job.waste-notice-seconds=2")
DDP = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
for step in range(10):
    loss = model(torch.ones(2, 4)).sum()
    if step == 5 and dist.get_rank() == 2 and os.environ["SUBMARINE_ATTEMPT"] == "1":
        open(os.environ["SPOT"] + "/asleep", "w").write(f"{time.time()}\\n")
        time.sleep(3600)
    loss.backward()
dist.destroy_process_group()
"""


@pytest.mark.slow
@on_yarn_only_with_all
def test_of_four_ddp_ranks_the_one_that_sleeps_is_named_and_the_retry_succeeds(anywhere):
    command = f"PATH={conda_env('frameworks')}/bin:$PATH; torchrun --nproc-per-node 2 {anywhere.write('ddp.py', DDP)}"
    flags = "--framework", "pytorch", "--stall_timeout", "30s", "--retry", 1
    job = Started(anywhere, "ddp", command, *flags, workers=2, resources="memory=2G")
    asleep = float(anywhere.evidence("asleep"))
    until(lambda: anywhere.get(job.name)["oddProcess"], "the notice")
    assert "worker-0 rank 2 differs" in anywhere.run("list").ok().out
    (capture,) = anywhere.run("stacks", job.name, "-o", "json").json()
    odd, waiting, *launchers = capture["groups"]
    assert odd["processes"][0].startswith("worker-0 rank 2 ") and odd["place"].endswith("ddp.py:9 in <module>")
    assert len(waiting["processes"]) == 3 and waiting["place"].endswith("ddp.py:10 in <module>")
    assert launchers and not any(group["differs"] for group in (waiting, *launchers))
    job.result().ok()
    first, second = anywhere.get(job.name)["attempts"]
    assert first["reason"] == "stalled" and "worker-0 rank 2" in first["message"]
    assert second["startTimestamp"] >= asleep + 29
    print(f"It started again {second['startTimestamp'] - asleep:.0f} s after the rank fell asleep.")
    assert "DIFFERS: worker-0 rank 2" in anywhere.run("stacks", job.name).ok().out


def test_a_stall_is_only_a_notice_which_progress_takes_back(local):
    run = local.start("run", "--name", "j", *SOON, "--code", "", "--env", f"SPOT={local.folder}", after("go") + "; "
                      "until test -e $SPOT/end; do echo step; sleep 0.1; done")  # fmt: skip
    until(lambda: "Stalled since" in local.run("get", "j").out, "the notice")
    assert local.get("j")["status"] == "RUNNING" and "stalled since" in local.run("list").out
    local.write("go")
    until(lambda: not local.get("j")["stalledTimestamp"], "progress")
    local.write("end")
    assert "Stalled since" in run.result().ok().err


def test_with_no_retry_left_the_job_fails_and_a_last_snapshot_is_stored(local):
    command = f"echo $SUBMARINE_ATTEMPT > $SUBMARINE_OUTPUT_DIR/model; {FOREVER}"
    assert local.job("j", command, "--stall_timeout", "2s", "--retry", 1).code == 1
    assert (local.ending("j")[:2], local.get("j")["attempt"]) == (("FAILED", "stalled"), 2)
    local.run("download", "j").ok()
    assert local.evidence("j/model") == "2"


def test_the_rank_that_times_out_names_the_one_it_waited_for(local):
    wait = "import os, time\nwhile not os.path.exists(os.environ['SPOT'] + '/go'): time.sleep(0.05)\nexit(1)"
    odd = "import os, time\nif os.environ['SUBMARINE_RANK'] == '2': time.sleep(600)\n"
    job = Started(
        local, "j", f"{sys.executable} {local.write('p.py', odd + wait)}", "--framework", "pytorch", *SOON, workers=3
    )
    until(
        lambda: "worker-1 rank 2 differs" in local.run("get", job.name).out.replace("The stack of ", ""), "the notice"
    )
    local.write("go")
    assert "had stalled before, and the stack of worker-1 rank 2 differed" in job.result().err


def repeated(step):
    return f"for n in $(seq 30); do {step}; sleep 0.3; done"


@pytest.mark.parametrize(
    "command",
    [
        repeated("echo $n > $SUBMARINE_OUTPUT_DIR/checkpoint-$n"),
        repeated("echo $n >> $SUBMARINE_OUTPUT_DIR/log"),
        "mkdir -p runs/a; " + repeated("echo $n >> runs/a/log"),
        f"{sys.executable} -c 'import os, time; [(os.read(0, 200000), time.sleep(0.1)) for _ in range(90)]' </dev/zero",
        by_role(master=repeated("printf . >&2") + "; touch $SPOT/go", worker=after("go")),
    ],
    ids=["saves", "appends", "working directory", "reads", "one rank prints"],
)
def test_a_job_that_gets_on_is_never_called_stalled(local, command):
    result = local.job("j", command, "--stall_timeout", "5s", workers=2 if "worker)" in command else 1).ok()
    assert "talled" not in result.err + local.run("get", "j", "-e").out


def test_a_notebooks_silence_is_no_stall(local, client_of):
    role = Role(name="server", command="sleep 5", resources="memory=256M", link="Jupyter")
    client = client_of(local)
    assert (
        client.wait(client.submit(Job(name="j", framework="plain", roles=[role], stall_timeout=1))).state == "SUCCEEDED"
    )


def test_a_stalled_trial_spends_its_retry_and_the_others_go_on(local):
    command = "if [ %n% = 2 ] && [ $SUBMARINE_ATTEMPT = 1 ]; then sleep 600; fi; [ %n% != 3 ] || sleep 600"
    flags = "--param", "n=1,2,3", "--parallel", 2, "--memory", "256Mi", "--stall-timeout", "3s", "--retry", 1
    assert local.run("sweep", "--name", "j", *flags, "--wait", command).code == 1
    trials = local.run("trials", "j", "-o", "json").json()
    assert [(each["reason"], each["attempts"]) for each in trials] == [
        ("completed", 1),
        ("completed", 2),
        ("stalled", 2),
    ]


@pytest.mark.parametrize(("flag", "value"), [("--stall-timeout", "10"), ("--idle-gpu-timeout", "0.1s")])
def test_a_bad_timeout_is_refused(local, flag, value):
    local.run("submit", "plain", "--name", "j", flag, value, "true").refused(2)


@pytest.mark.cluster
def test_a_job_that_waits_for_its_data_is_never_called_stalled(cluster, tmp_path):
    """A lease on the file's block holds up the fetch, and then the program reads slowly by itself."""
    alice, source = User(tmp_path, cluster.environment()), f"/user/alice/{unique('slow')}"
    hadoop.put(cluster, f"{source}/a", content := os.urandom(2000))
    hadoop.put(cluster, f"{source}/b", b"The submit opens only the last file.")
    (block,) = (
        path
        for path in cluster.folder.rglob("blk_*[0-9]")
        if path.stat().st_size == 2000 and path.read_bytes() == content
    )
    read = f"[(fsspec.open('hdfs://{source}/a').open().read(), time.sleep(0.5)) for _ in range(24)]"
    flags = "--data", f"{source}:data", "--stall_timeout", "6s", "--conf", "submarine.yarn.submit=direct"
    with open(block, "rb+") as leased:
        previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        job = Started(
            alice, "j", f'{sys.executable} -B -c "import fsspec, time; {read}"', *flags, resources="memory=1G"
        )
        # The DataNode answers nobody meanwhile, so `get` cannot show the fetch.
        until(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the fetch")
        time.sleep(10)
        assert [each["runningContainers"] for each in hadoop.applications_named(cluster, job.name)] == [2]
    signal.signal(signal.SIGIO, previous)
    assert "talled" not in job.result().ok().err

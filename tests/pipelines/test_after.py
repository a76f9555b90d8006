"""A job that waits for others."""

import os
import signal

import pytest

from submarine_py import InvalidInput, Job, Role
from tests.support import hadoop
from tests.support.pipelines import assert_three_jobs_chain, lines, small, step
from tests.support.scenarios import after
from tests.support.user import User, unique, until

OUT = "cd $SUBMARINE_OUTPUT_DIR"


def test_three_jobs_run_in_order_and_a_failure_ends_the_rest_with_one_notice(anywhere):
    assert_three_jobs_chain(anywhere)


def test_it_waits_for_all_and_for_the_very_runs_that_were_named(local):
    for name in ("one", "two"):
        step(local, name, f"{after(name)}; echo {name} >> $SPOT/order").ok()
    assert "After: one/" in step(local, "both", "echo both >> $SPOT/order", "--after", "one", "--after", "two").ok().err
    local.write("one")
    local.run("wait", "one").ok()
    local.run("run", "--name", "one", *small(local), "false")
    assert local.get("both")["status"] == "PENDING"
    local.write("two")
    local.run("wait", "both").ok()
    assert lines(local, "order") == ["one", "two", "both"]


def test_what_can_never_start_is_refused_by_name(local):
    local.job("good", "true").ok()
    local.job("bad", "false")
    step(local, "j", "true", "--after", "godo").refused(2, "no job named 'godo'", "Did you mean good?")
    step(local, "j", "true", "--after", "bad").refused(2, "j would never start: bad is FAILED")
    step(local, "good", "true", "--after", "good").refused(2, "good cannot wait for itself")
    assert local.job("j", "true", "--after", "good").ok() and local.get("j")["after"] == []


@pytest.mark.parametrize("how", ["stop", "delete", "kill"])
def test_a_job_that_is_ended_in_any_way_ends_the_one_after_it(anywhere, request, how):
    first, second = unique("first"), unique("second")
    step(anywhere, first, "echo $PPID > $SPOT/agent; sleep 600").ok()
    step(anywhere, second, "touch $SPOT/ran", "--after", first).ok()
    anywhere.evidence("agent")
    if how != "kill":
        anywhere.run(how, first).ok()
    elif "HADOOP_USER_NAME" in anywhere.env:
        hadoop.kill(request.getfixturevalue("cluster"), anywhere.get(first)["applicationId"])
    else:
        (master,) = (each for each in anywhere.processes() if f"/jobs/{first}/runs" in " ".join(each.cmdline()))
        os.kill(master.pid, signal.SIGKILL)
    assert f"It never started, as {first} " in anywhere.run("wait", second).out
    assert anywhere.get(second)["reason"] == "after_failed" and not (anywhere.folder / "ran").exists()


def test_a_waiting_job_can_be_stopped_and_has_no_start_deadline(anywhere):
    first, second, third = map(unique, ("first", "second", "third"))
    step(anywhere, first, f"{after('go')}; sleep 18" if "HADOOP_USER_NAME" not in anywhere.env else after("go")).ok()
    step(anywhere, second, "touch $SPOT/ran", "--after", first).ok()
    limit = "2s" if "HADOOP_USER_NAME" not in anywhere.env else "1m"
    waiting = anywhere.start(
        "run", "--name", third, *small(anywhere), "--after", first, "--starting-timeout", limit, "echo hi"
    )
    assert "KILLED" in anywhere.run("stop", second).ok().out
    anywhere.write("go")
    assert waiting.result().ok().out == "hi\n" and not (anywhere.folder / "ran").exists()


def test_a_live_jobs_outputs_are_those_that_a_later_submit_would_get(local):
    local.job("other", f"{OUT}; touch others", "--checkpoint_path", "shared").ok()
    write = f"{after('go')}; {OUT}; mkdir -p step-2 empty; echo 2 > step-2/a:b; ln -s step-2 latest; touch _SUCCESS"
    step(local, "train", write, "--checkpoint-path", "shared").ok()
    look = "find -L all part -mindepth 1 | sort > $SPOT/$SUBMARINE_JOB"
    data = "--data", "job:train:all", "--data", "job:train/lat*/a*:part"
    step(local, "early", look, *data).ok()
    step(local, "missing", "true", "--data", "job:train/nothing").ok()
    step(local, "shards", "true", "--data-shard", "job:train", "--workers", 2).ok()
    local.write("go")
    local.run("wait", "early").ok()
    local.run("run", "--name", "late", *small(local), *data, look).ok()
    assert lines(local, "early") == lines(local, "late") and "part/latest/a:b" in lines(local, "late")
    assert "train has no outputs at nothing" in local.run("wait", "missing").out
    assert "has 1 file, too few for 2 workers" in local.run("wait", "shards").out


def test_ended_takes_a_live_sweeps_last_starts_however_it_ends(local):
    trial = f"{after('go')}; echo $SUBMARINE_ATTEMPT > $SUBMARINE_OUTPUT_DIR/n; test %a% = 1"
    local.run("sweep", "--name", "tune", *small(local), "--param", "a=1,2", "--retry", 1, trial).ok()
    step(local, "read", "cat t/*/n > $SPOT/seen", "--data", "job:tune@ended:t").ok()
    local.write("go")
    local.run("wait", "read").ok()
    assert lines(local, "seen") == ["1", "2"]


def test_in_python_a_status_names_the_run(local, client_of):
    client = client_of(local)

    def job(name, command, **fields):
        return Job(
            name=name,
            framework="plain",
            roles=[Role(name="worker", command=command, resources="memory=256M")],
            **fields,
        )

    first = client.submit(job("first", f"until test -e {local.folder}/go; do sleep 0.1; done"))
    second = client.submit(job("second", "true", after=[first]))
    assert second.after == (f"first/{first.run_id}",)
    local.write("go")
    assert client.wait(second).started > client.status(first).ended
    with pytest.raises(InvalidInput, match=r"Job.after must be a list"):
        job("third", "true", after="first")


@pytest.mark.variation
@pytest.mark.timeout(900)
def test_waiting_masters_step_aside_for_a_job_that_needs_their_room(cluster, tmp_path):
    """The queue holds the first job and its master, but not a waiting master beside them."""
    alice, (gate, first, second) = User(tmp_path, cluster.environment()), map(unique, ("gate", "first", "second"))
    # YARN starts no master behind a request that it cannot grant, so both must run before the first job asks.
    step(alice, gate, after("go")).ok()
    large = "--worker-memory", "1920Mi", "--conf", "submarine.job.partial-hold-seconds=900"
    step(alice, first, "true", "-n", "tiny", "--after", gate, *large).ok()
    step(alice, second, "true", "-n", "tiny", "--after", first).ok()
    until(lambda: alice.get(second)["message"] == f"Waiting for the end of {first}.", "the waiting master", 60)
    alice.write("go")
    alice.run("wait", second).ok()
    path = f"/ws/v1/cluster/apps/{alice.get(second)['applicationId']}/appattempts"
    assert len(hadoop.rm(cluster, path).json()["appAttempts"]["appAttempt"]) == 2

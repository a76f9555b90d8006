"""A schedule that runs after another."""

import pytest

from tests.support import schedules
from tests.support.pipelines import assert_three_schedules_chain, lines, small
from tests.support.user import until


def create(user, name, command, *flags):
    return user.run("cron", "run", "--name", name, *small(user), *schedules.BY_HAND, *flags, command)


@pytest.mark.slow
def test_three_schedules_run_in_order_and_a_failure_stops_the_chain_with_one_notice(local):
    assert_three_schedules_chain(local)


def test_a_follower_that_is_behind_runs_once_for_each_success_whatever_the_history_limit(local):
    write = "echo $SUBMARINE_JOB > $SUBMARINE_OUTPUT_DIR/from; test ! -e $SPOT/bad"
    create(local, "up", write, "--schedule", "@every 1s", "--history-limit", 0).ok()
    create(local, "down", "cat up/from >> $SPOT/seen", "--after", "up", "--data", "job:up", "--suspend").ok()
    succeeded = []
    for is_bad in (False, True, False):
        local.write("bad") if is_bad else (local.folder / "bad").unlink(missing_ok=True)
        (name,) = schedules.tick(local)
        succeeded += [name] if local.run("wait", "up").code == 0 else []
    local.run("cron", "suspend", "up").ok()
    local.run("cron", "resume", "down", env={"SUBMARINE_CRON_SCHEDULER": "none"}).ok()
    started = schedules.tick(local, rivals=3) + schedules.tick(local)
    assert started == [name.replace("up", "down") for name in succeeded] and len(started) == 2
    for name in started:
        local.run("wait", name).ok()
    assert schedules.tick(local) == [] and sorted(lines(local, "seen")) == succeeded
    assert schedules.history(local, "up") == []
    listed = {each["name"]: each for each in local.run("cron", "list", "-o", "json").json()}
    assert (listed["down"]["after"], listed["down"]["lastResult"]) == ("up", "Succeeded")


def test_a_schedules_name_means_its_latest_run(local):
    create(local, "n", "echo $SUBMARINE_JOB | tee $SUBMARINE_OUTPUT_DIR/f", "--schedule", "@every 1s").ok()
    local.run("get", "n").refused(4, "The schedule n has no run on record")
    for _ in range(2):
        (name,) = schedules.tick(local)
        local.run("wait", "n").ok()
    local.run("download", "n", "got").ok()
    assert [local.get("n")["name"], local.run("logs", "n").out.strip(), *lines(local, "got/f")] == [name] * 3


def test_a_map_can_follow_a_schedule(local):
    create(local, "up", "echo 1 > $SUBMARINE_OUTPUT_DIR/a", "--schedule", "@every 1s").ok()
    flags = "--name", "score", "--after", "up", *small(local), *schedules.BY_HAND
    local.run("cron", "map", *flags, "job:up", "cp %file% $SUBMARINE_OUTPUT_DIR").ok()
    schedules.tick(local)
    local.run("cron", "suspend", "up").ok()
    until(lambda: schedules.tick(local), "the map")
    assert "All 1 files are done" in local.run("wait", "score").ok().out


def test_unknown_schedules_and_circles_are_refused_by_name(local):
    create(local, "b", "true", "--after", "a").refused(2, "no schedule named 'a'")
    create(local, "a", "true", "--after", "a").refused(2, "wait for each other: a after a")
    create(local, "a", "true").refused(2, "--schedule", "--after")
    create(local, "a", "true", "--schedule", "@daily", "--key", "k").refused(2, "takes no key")
    create(local, "a", "true", "--schedule", "@daily").ok()
    create(local, "b", "true", "--after", "a", "--schedule", "@daily").refused(2, "either --schedule")
    create(local, "b", "true", "--after", "a").ok()
    create(local, "c", "true", "--after", "a", "--after", "b").refused(2, "after one other")
    create(local, "c", "true", "--after", "b").ok()
    local.run("cron", "delete", "a").ok()
    assert "b runs after a, which was deleted" in local.run("cron", "list").err
    create(local, "a", "true", "--after", "c").refused(2, "a after c after b after a")

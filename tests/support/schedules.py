"""What schedules must do on every runtime."""

import contextlib
import time
from datetime import datetime

from . import git
from .scenarios import after
from .user import unique, until

BY_HAND = ("--conf", "submarine.cron.scheduler=none")
NOTE = "echo $SUBMARINE_JOB >> $SPOT/runs"


def create(user, name, schedule, command, *flags):
    words = ["--name", name, "--schedule", schedule, "--memory", "256Mi", "--env", f"SPOT={user.folder}"]
    return user.run("cron", "tfjob", *words, *flags, command)


def history(user, name):
    return user.run("cron", "get", name, "-o", "json").json()["history"]


def runs(user):
    path = user.folder / "runs"
    return path.read_text().splitlines() if path.exists() else []


def tick(user, rivals=1):
    time.sleep(1)  # So that a schedule of @every 1s is due.
    ticks = [user.start("cron", "tick") for _ in range(rivals)]
    return sorted({name for each in ticks for name in each.result().ok().out.split()})


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@contextlib.contextmanager
def firing(user, period, *flags):
    """Yields its name, once a schedule has fired three times by itself, and has picked up a new commit."""
    name, repository = unique("git"), user.folder / "repo"
    git.commit(repository, "one")
    user.write("data", "staged")
    command = '"echo $SUBMARINE_JOB $(cat code/repo/version) $(cat data) >> $SPOT/runs"'
    with git.private_server(user.folder) as server:
        sync = ["--sync-mode", "git", "--sync-source", f"http://{server}/repo/.git", *git.LOGIN]
        try:
            made = create(user, name, f"@every {period}s", command, *sync, "--localization", "data", *flags).ok()
            assert "Warning" not in made.err
            user.write("data", "changed since")
            until(lambda: runs(user), "the first run")
            git.commit(repository, "two")
            committed = time.time()
            until(lambda: len(runs(user)) >= 3 and _slot(runs(user)[-1]) > committed, "three runs")
            lines = sorted(runs(user))
            assert lines[0].endswith(" one staged")
            assert {line.partition(" ")[2] for line in lines if _slot(line) > committed} == {"two staged"}
            # The first may have waited for the scheduler. No other was so late as to miss its successor.
            later = history(user, name)[1:]
            assert all(0 <= seconds(run["createTime"]) - seconds(run["scheduleTime"]) < period for run in later)
            assert _slot(later[1]["name"]) - _slot(later[0]["name"]) == period
            yield name
        finally:
            user.run("cron", "delete", name)
    names = [line.split()[0] for line in runs(user)]
    assert len(names) == len(set(names))


def _slot(line):
    return int(line.split()[0].rpartition("-")[2])


def assert_policies_hold(user):
    names = {policy: unique(policy.lower()) for policy in ("Allow", "Forbid", "Replace")}

    def states(policy):
        return [run["status"] for run in history(user, names[policy])]

    try:
        for policy, name in names.items():
            command = f"{NOTE}; {after('go')}"
            create(user, name, "@every 1s", command, "--concurrency-policy", policy, *BY_HAND).ok()
        first = tick(user)
        until(lambda: sorted(runs(user)) == first, "the first runs")
        second = tick(user)
        assert [name.partition("-")[0] for name in second] == ["allow", "replace"]
        until(lambda: sorted(runs(user)) == sorted(first + second), "the second runs")
        until(lambda: states("Replace") == ["Killed", "Running"], "the state of the new run")
        assert (states("Allow")[0], states("Forbid")) == ("Running", ["Running"])
        assert user.get(first[2])["message"] == f"Replaced by {second[1]}."

        for policy in ("Allow", "Replace"):
            user.run("cron", "suspend", names[policy]).ok()
        user.write("go")
        user.run("wait", first[1]).ok()
        user.folder.joinpath("go").unlink()
        (third,) = tick(user, rivals=3)
        assert third.startswith("forbid")
        until(lambda: third in runs(user), "the run that had to wait")
        assert runs(user).count(third) == 1
    finally:
        user.run("cron", "delete", *names.values())
    assert [job for job in user.run("list", "-o", "json").json() if job["name"] in [*first, *second, third]] == []

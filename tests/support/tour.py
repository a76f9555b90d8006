"""What must work on every kind of cluster."""

from .scenarios import FOREVER, ME, by_role
from .user import Started

SAVE = f"echo saved > $SUBMARINE_OUTPUT_DIR/{ME}; exit"
SAVE_AT_STOP = f"""bash -c 'trap "{SAVE}" TERM; echo hello; echo > $SPOT/{ME}; sleep 600 & wait'"""


def take_tour(user, *flags):
    """Two-task jobs that succeed, fail and are stopped, with logs, attach and outputs."""
    user.write("data/x", "localized\n")
    good = Started(
        user, "good", "cp data/x $SUBMARINE_OUTPUT_DIR; echo fine", "--localization", "data:.:ro", *flags, workers=2
    )
    bad = Started(user, "bad", by_role(master=FOREVER, worker="exit 3"), *flags, workers=2)
    long = Started(user, "long", SAVE_AT_STOP, *flags, workers=2)
    good.result().ok()
    assert bad.result().code == 1
    assert bad.ending() == ("FAILED", "task_failed", "worker-0", 3)
    user.evidence("master-0"), user.evidence("worker-0")
    user.await_state(long.name, "RUNNING")
    assert user.run("logs", long.name, "-i", "worker-0").ok().out == "hello\n"
    assert user.run("attach", long.name, "-i", "worker-0", "printenv", "SUBMARINE_ROLE").ok().out == "worker\n"
    assert "KILLED: Stopped by alice" in user.run("stop", long.name).ok().out
    for job in (good, long):
        user.run("download", job.name).ok()
    assert (user.evidence(f"{good.name}/x"), user.evidence(f"{long.name}/worker-0")) == ("localized", "saved")
    assert user.run("logs", good.name).ok().out == "fine\n"
    assert long.result().code == 1
    user.job(good.name, "true", *flags).ok()
    return good.name

"""The five promises of snapshots, over seeded histories."""

import pytest

from submarine_py.agent.outputs.snapshots import AskForLook, Snapshots
from submarine_py.common.protocol.snapshots import Looked, ViewId
from tests.support import snapshot_model

STEPS_OF_A_SHORT_COMMIT = 12


def test_a_few_histories_keep_the_promises():
    snapshot_model.play(range(200))


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(200, 700), marks=pytest.mark.slow),
        pytest.param(range(700, 10_200), marks=pytest.mark.variation),
    ],
    ids=str,
)
def test_ten_thousand_histories_keep_the_promises(seeds):
    kills = snapshot_model.play(seeds)
    assert set(range(STEPS_OF_A_SHORT_COMMIT)) <= kills.keys()


def test_the_model_catches_a_commit_for_each_task():
    with pytest.raises(AssertionError, match=r"^5: "):
        snapshot_model.play(range(200), commits_per_task=True)


def test_a_job_with_long_saves_and_short_pauses_gets_its_snapshot_in_a_pause():
    """Each 3 s, it has a file open for 1.6 s. A forced look would find one rank's part without another's."""
    for phase in range(30):
        rules, confirmed = Snapshots(["a"], 30, 0), 0
        for now in (tick / 50 for tick in range(3000)):
            for look in [action.look for action in rules.advance(now) if isinstance(action, AskForLook)]:
                assert look.quiet is not None or confirmed
                still, confirmed = max(0, (now + phase / 10) % 3 - 1.6), look.confirmed
                rules.looked("a", Looked(still, still, ViewId() if still > (look.quiet or 0) else None), now)
        assert confirmed

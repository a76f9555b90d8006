"""The five promises of snapshots, over seeded histories."""

import pytest

from tests.support import snapshot_model

STEPS_OF_A_SHORT_COMMIT = 12


def test_a_few_histories_keep_the_promises():
    snapshot_model.play(range(200))


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_ten_thousand_histories_keep_the_promises(part):
    kills = snapshot_model.play(range(200 + part, 10_200, 4))
    assert set(range(STEPS_OF_A_SHORT_COMMIT)) <= kills.keys()


def test_the_model_catches_a_commit_for_each_task():
    with pytest.raises(AssertionError, match=r"^5: "):
        snapshot_model.play(range(200), commits_per_task=True)

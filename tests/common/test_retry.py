import pytest

from submarine_py.common.system.retry import Backoff, TryNext, fail_over


def run(answers, patience=60):
    """Returns the addresses that were called, and the result or the error."""
    called = []

    def call(address):
        called.append(address)
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    try:
        return called, fail_over("ab", call, Backoff(patience, 0.001, 0.001), lambda faults: OSError(len(faults)))
    except OSError as error:
        return called, error.args


DOWN, STANDBY = TryNext(OSError(), may_wait=False), TryNext(OSError(), may_wait=True)


@pytest.mark.parametrize(
    ("answers", "patience", "called", "result"),
    [
        ([DOWN, "answer"], 60, "ab", "answer"),
        ([DOWN, DOWN], 60, "ab", (2,)),
        ([STANDBY, DOWN, DOWN, DOWN, "answer"], 60, "ababa", "answer"),
        ([STANDBY, STANDBY], 0, "ab", (2,)),
        ([OSError("may have arrived")], 60, "a", ("may have arrived",)),
    ],
)
def test_a_request_is_sent_again_only_when_the_caller_allows_it(answers, patience, called, result):
    assert run(answers, patience) == (list(called), result)


def test_pauses_double_up_to_the_longest_and_start_again_after_a_reset():
    backoff = Backoff(60, 1, 5)
    assert [backoff.next_pause() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.next_pause() == 1

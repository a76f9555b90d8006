"""Following a job that the ResourceManager has forgotten. A real cluster cannot be held in that moment."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from submarine_py import State
from submarine_py.operations import following
from submarine_py.operations.status.rules import Application


@pytest.fixture
def poll(monkeypatch):
    observe, clock = Mock(), Mock()
    for name, value in {"observe": observe, "time": clock, "final_outcome": lambda seen: None}.items():
        monkeypatch.setattr(following, name, value)
    follower = following.Follower(Mock(report=lambda: None, record=Mock(is_foreign=False)))

    def poll(seconds, state, application=Application.FORGOTTEN, is_fed=False, has_stored_its_end=False):
        stored = SimpleNamespace(ended=has_stored_its_end)
        observe.return_value = SimpleNamespace(application=application, status=state, state=stored, report=None)
        clock.monotonic.return_value, follower._feed = seconds, SimpleNamespace(is_live=is_fed, states=[])
        return follower.observe().status

    return poll


def test_it_is_followed_until_it_has_stored_its_end(poll):
    poll(0, State.RUNNING, Application.LIVE)
    assert [poll(seconds, State.UNKNOWN, is_fed=True) for seconds in (1, 100)] == [State.RUNNING] * 2
    assert poll(101, State.FAILED, has_stored_its_end=True) == State.FAILED


def test_it_is_unknown_30_seconds_after_its_coordinator_has_gone(poll):
    poll(0, State.RUNNING, Application.LIVE)
    assert [poll(seconds, State.UNKNOWN) for seconds in (1, 30)] == [State.RUNNING] * 2
    assert poll(32, State.UNKNOWN) == State.UNKNOWN


def test_one_that_was_forgotten_before_the_first_look_is_unknown_at_once(poll):
    assert poll(0, State.UNKNOWN) == State.UNKNOWN

"""A wait for a job that the ResourceManager has forgotten. A real cluster cannot be held in that moment."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from submarine_py import State
from submarine_py.operations import wait
from submarine_py.operations.status.rules import Application


@pytest.fixture
def poll(monkeypatch):
    follower, clock = Mock(), Mock()
    for name, value in {"Follower": lambda run: follower, "Renewer": Mock(), "time": clock}.items():
        monkeypatch.setattr(wait, name, value)
    watch = wait.Watch(Mock(is_live=lambda: False, record=Mock(route="direct", start_timeout=600)))

    def poll(seconds, state, application=Application.FORGOTTEN, is_fed=False, has_stored_its_end=False):
        stored = SimpleNamespace(ended=has_stored_its_end, all_left=False, master=None)
        seen = SimpleNamespace(application=application, status=SimpleNamespace(state=state), state=stored, report=None)
        clock.monotonic.return_value, follower.observe.return_value, follower.is_fed = seconds, seen, is_fed
        status, has_ended = watch.poll()
        return status.state, has_ended

    return poll


def test_the_wait_goes_on_until_the_job_has_stored_its_end(poll):
    poll(0, State.RUNNING, Application.LIVE)
    assert [poll(seconds, State.UNKNOWN, is_fed=True) for seconds in (1, 100)] == [(State.RUNNING, False)] * 2
    assert poll(101, State.FAILED, has_stored_its_end=True) == (State.FAILED, True)


def test_the_wait_ends_30_seconds_after_the_coordinator_has_gone(poll):
    poll(0, State.RUNNING, Application.LIVE)
    assert [poll(seconds, State.UNKNOWN) for seconds in (1, 30)] == [(State.RUNNING, False)] * 2
    assert poll(32, State.UNKNOWN) == (State.UNKNOWN, True)


def test_a_job_that_was_forgotten_before_the_wait_is_not_waited_for(poll):
    assert poll(0, State.UNKNOWN) == (State.UNKNOWN, True)

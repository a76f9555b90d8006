"""A long wait polls seldom, but wakes when the coordinator writes."""

from types import SimpleNamespace

import pytest

from submarine_py.operations import wait


@pytest.mark.parametrize(
    ("answers", "seconds"),
    [(["old"] * 4, 5), (["old", "new"], 2), ([ConnectionError(), "old", "new"], 3), ([ConnectionError()] * 4, 5)],
)
def test_a_sleep_ends_when_the_state_file_changes(monkeypatch, answers, seconds):
    slept, pending = [], ["old", *answers]

    def stat(_path):
        if isinstance(answer := pending.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    runtime = SimpleNamespace(store=SimpleNamespace(files=SimpleNamespace(stat=stat)))
    watch = wait.Watch(SimpleNamespace(runtime=runtime, path=str))
    watch.sleep(5)  # Its first check finds a file that it has not seen.
    slept.clear()
    watch.sleep(5)
    assert sum(slept) == seconds

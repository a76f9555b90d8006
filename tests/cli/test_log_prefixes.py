import re

from hypothesis import given
from hypothesis import strategies as st

from submarine_py import LogChunk
from submarine_py.cli.output.printing import prefixed


def shown(*pieces):
    return list(prefixed([LogChunk(task=task, file="stdout.txt", data=data) for task, data in pieces], False))


def test_a_bar_is_shown_as_it_comes():
    assert shown(("a", b"\rstep 1"), ("a", b"0"), ("a", b"\rstep 11"), ("a", b"\ndone\n")) == [
        b"[a] \r[a] step 1",
        b"0",
        b"\r[a] step 11",
        b"\n[a] done\n",
        b"",
    ]


def test_another_tasks_line_ends_the_bars_line():
    pieces = ("a", b"\r1"), ("b", b"he"), ("b", b"llo\r"), ("b", b"\nhalf"), ("a", b"\r2")
    assert b"".join(shown(*pieces)) == b"[a] \r[a] 1\n[b] hello\r\n[a] \r[a] 2\n[b] half\n"


@given(st.lists(st.tuples(st.sampled_from("ab"), st.text("x\r\n", min_size=1, max_size=5))))
def test_lines_never_mix_and_nothing_is_lost(pieces):
    text = b"".join(shown(*((task, data.replace("x", task.upper()).encode()) for task, data in pieces))).decode()
    assert re.fullmatch(r"((\[a\] |A|\r)+\n|(\[b\] |B|\r)+\n)*", text)
    for task in "ab":
        written = "".join(data for each, data in pieces if each == task).replace("x", task.upper())
        remaining = iter(re.findall(f"{task.upper()}+", text))
        assert all(word in remaining for word in re.findall(f"{task.upper()}+", written))

"""A sweep's trials: as users give them, and as they are stored."""

import contextlib
import csv
import io
import itertools
import json
import os
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from submarine_py import InvalidInput, Sweep, TrialState
from submarine_py.cli.flags.run import _grid
from submarine_py.common.files import FormatError, LocalFileSystem, documents
from submarine_py.common.protocol import Reason
from submarine_py.common.protocol.calls import CallFiles
from submarine_py.common.protocol.trials import (
    MAX_BATCH_BYTES,
    TrialBatch,
    TrialList,
    TrialRecord,
    TrialStart,
    read_batches,
)
from submarine_py.job import trials_file
from tests.support.mutation import mutations

FILES = [b'lr,tag,\n1e-3,"a, b",\n0.10,c,\n', b"sep=;\r\na;b\r\n1;2\r\n", b'{"a": 1e-3, "b": [1, {"c": "d"}]}\n' * 2]
PIECES = [
    b"\n",
    b"\r",
    b",",
    b";",
    b'"',
    b"\\",
    b"\\ud800",
    b"[",
    b"{",
    b"}",
    b"\0",
    b"\xff",
    b"1e999",
    b"NaN",
    b"null",
]
VALUE = st.text("a ,;|\t\"'\\\n\xe9{[", max_size=8).map(str.strip)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("fuzz") / "trials"

    def read(content):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Sweep.read(file).trials

    return read


@given(st.lists(st.fixed_dictionaries({"a": VALUE, "b": VALUE.filter(bool)}), min_size=1), st.sampled_from(",;|\t"))
@example([{"a": "a  \na", "b": "a"}], ",")
@example([{"a": 'a"  \na', "b": "a"}], ",")
def test_trials_are_read_back(read, trials, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(["ab", *((trial["a"], trial["b"]) for trial in trials)])
    assert read(text.getvalue()) == read("\n".join(map(json.dumps, trials))) == trials


@pytest.mark.parametrize("value", ["[1e999,0.10]", '{"\xe9": 1.0}', "9" * 5000, "true", "[" * 99 + "]" * 99], ids=len)
def test_a_json_value_keeps_its_spelling(read, value):
    assert read(f'{{ "a" :{value} ,"b":"{"[" * 200}"}}') == [{"a": value, "b": "[" * 200}]


@given(mutations(FILES, PIECES) | st.binary())
def test_a_damaged_file_is_refused_or_gives_trials_that_can_be_written_again(read, content):
    try:
        trials = read(content)
    except InvalidInput:
        return
    assert read("\n".join(map(json.dumps, trials))) == trials


def columns(count):
    return ",".join(f"p{number}" for number in range(count)) + "\n"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: "a\n" + "1," * 2**20, "line 2 has over 1,048,576 characters"),
        (lambda: "a\n" + ('"\n"' + "," * 10_000) * 200, "has over 1,048,576 characters"),
        (lambda: "a," * 400_000 + "\n1", "1,000 parameters"),
        (lambda: '{"a' + "\u0301\u0316" * 400_000 + '": 1}', "200 characters"),
        (lambda: '{"a":' + "[" * 500_000, "nested over 100 deep"),
        (lambda: '{"a":' + '"\\' * 400_000 + "[" * 200, "line 1 is"),
        (lambda: "a\n" + "x" * 30_001, "30,000 characters"),
        (lambda: "a" + "," * 200_000 + "\n" + "1\n" * 20_001, "20,000 trials"),
        pytest.param(
            lambda: columns(1000) + ("1," * 999 + "1\n") * 1001, "1,000,000 values", marks=pytest.mark.variation
        ),
    ],
    ids=["line", "row", "header", "name", "depth", "quotes", "value", "empty columns", "values"],
)
def test_a_file_past_a_limit_is_refused(read, build, message):
    with pytest.raises(InvalidInput, match=message):
        read(build())


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_FILE_CHARACTERS"])
def test_blank_lines_count(read, monkeypatch, limit):
    monkeypatch.setattr(trials_file, limit, 50)
    with pytest.raises(InvalidInput, match=r"may have .*\b50 "):
        read("a\n1" + "\n" * 50)


def test_a_file_with_no_end_is_refused():
    with pytest.raises(InvalidInput, match="not CSV or JSON lines"):
        Sweep.read("/dev/zero")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sweep.grid({"a": range(10**15)}), "20,000 trials"),
        (lambda: Sweep.grid({"a": itertools.count()}), "20,000 trials"),
        (lambda: Sweep.grid({f"p{n}": range(20_000) for n in range(1000)}), "20,000 trials"),
        (lambda: Sweep.grid({f"p{n}": [1] for n in range(999)} | {"a": range(20_000)}), "1,000,000 values"),
        (lambda: Sweep.grid({f"p{n}": [1] for n in range(1001)}), "1,000 parameters"),
        (lambda: Sweep.grid({"a": ["x" * 20_000], "b": range(1000)}), "16,777,216 in all"),
        (lambda: Sweep(trials=({"a": n} for n in itertools.count())), "20,000 trials"),
        (lambda: _grid(["a=" + "x" * 200_000]), "131,072 characters"),
    ],
)
def test_a_grid_past_a_limit_is_refused(build, message):
    with pytest.raises(InvalidInput, match=message):
        build()


@given(mutations(['lr=0.1, "a,b",""', "a.b=1"], ["=", ",", '"', "\n", "\r", "\0", "\udcff", "\ud800", " "]))
def test_a_damaged_param_is_refused_or_gives_a_trial_for_each_value(text):
    with contextlib.suppress(InvalidInput):
        ((name, values),) = _grid([text]).items()
        assert Sweep.grid({name: values}).trials == [{name: value} for value in values]


RESULT = TrialRecord(1, [TrialStart("trial-1", 1.7e9, "w", 1, "c", "n", "1")], 0, 1.8e9, "completed", "", 0, {"a": 1})
LIST = documents.encode(TrialList(["a", "b"], ["A", "B"], [["1", "x"], ["2", "y"]], [["1", "*"], ["2", "*"]]))
JSON_PIECES = [b"-", b"0", b"9" * 400, b"e99", b"NaN", b"null", b"[]", b'""', b",", b'"z",', b"],[", b"[" * 2000]


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


def results_in(folder, content):
    (folder / "trials-1.json").write_bytes(content)
    return [result for _, batch in read_batches(LocalFileSystem(), str(folder)) for result in batch]


@given(mutations([documents.encode(TrialBatch([RESULT]))], JSON_PIECES))
def test_a_damaged_batch_is_refused_or_can_be_shown(run_folder, content):
    with contextlib.suppress(FormatError):
        for result in results_in(run_folder, content):
            assert result.number >= 1 and result.state not in (TrialState.PENDING, TrialState.RUNNING)
            for time in (result.ended or 0, *(start.time for start in result.starts)):
                assert datetime.fromtimestamp(time, UTC).year >= 1970
            assert all(f"{value:g}" for value in (result.metrics or {}).values())


@pytest.mark.parametrize(
    "damage", [{"number": 0}, {"reason": None}, {"ended": float("nan")}, {"ended": 1e99}, {"metrics": {"a": 10**400}}]
)
def test_a_result_that_no_master_writes_is_damage(tmp_path, damage):
    with pytest.raises(FormatError, match=r"trials-1\.json: it is damaged"):
        results_in(tmp_path, documents.encode(TrialBatch([RESULT._replace(**damage)])))


def test_only_a_completed_trial_has_succeeded():
    assert [each for each in Reason if RESULT._replace(reason=each).state == "SUCCEEDED"] == [Reason.COMPLETED]


def test_a_batch_is_read_once_and_only_up_to_its_limit(tmp_path):
    (tmp_path / "trials-01.json").touch()
    assert results_in(tmp_path, documents.encode(TrialBatch([RESULT]))) == [RESULT._replace(rungs=[])]
    os.truncate(tmp_path / "trials-1.json", MAX_BATCH_BYTES * 100)
    with pytest.raises(FormatError, match="limit of 64 MiB"):
        list(read_batches(LocalFileSystem(), str(tmp_path)))


@given(mutations([LIST], JSON_PIECES))
@example(LIST.replace(b',["2","*"]', b""))
@example(LIST.replace(b'"2","*"', b'"2"'))
@example(LIST.replace(b'"b"', b'"a"'))
def test_a_damaged_list_is_refused_or_has_every_parameter_of_every_trial(content):
    with contextlib.suppress(FormatError):
        listed = documents.from_json(TrialList, documents.decode(content))
        for number, row in enumerate(listed.values, 1):
            assert len(listed.shown(number)) == len(row) == len(listed.variables)


@pytest.mark.parametrize("text", ["@", "@..", "@../kept", "@a\0", "YWJj!ZGVm", "YWJ", "\xe9"])
def test_a_damaged_call_is_refused_and_deletes_nothing(tmp_path, text):
    files = CallFiles(LocalFileSystem(), str(tmp_path), "")
    files.write("other", b"1")
    (tmp_path / "kept").touch()
    with pytest.raises(OSError, match="damaged"):
        files.unpack(text)
    files.discard(text)
    assert files.has("other") and (tmp_path / "kept").exists()

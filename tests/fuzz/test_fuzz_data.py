"""A job's data: `SOURCE[:TARGET]`, and the list that its tasks get."""

import contextlib
import posixpath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from submarine_py import Data, InvalidInput
from submarine_py.common.files import FormatError, documents
from submarine_py.common.files.globs import matcher
from submarine_py.common.protocol.data import DataFile, DataList, DataSet
from tests.fuzz.test_fuzz_text import LOCALIZATION_PIECES, NAME
from tests.support.mutation import mutations

SPECIFICATIONS = ["/data/mnist:./in:ro", "hdfs://nn:8020/a/part-*.{csv,tsv}", "job:train/model:m", "s3a://b/k:/in/"]
LIST = documents.encode(DataList([DataSet({}, "/root", "in", False, [DataFile("a/b", 1, 2.0, False, "c/d")], [])]))


@given(
    st.sampled_from(["/data", "job:ro", "job:rw", "job:a/b", "hdfs://nn:8020/a/*", "file:/a", "name"]),
    st.none() | st.lists(NAME, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", ":ro", ":RO"]),
)
def test_data_is_read_back(source, target, mode):
    assert Data.parse(source + (f":{target}" if target else "") + mode) == Data(source, target or ".")


@given(mutations(SPECIFICATIONS, [*LOCALIZATION_PIECES, "*", "{", "job:", ":ro"]) | st.text())
def test_damaged_data_is_refused_or_lands_on_a_plain_path(text):
    with contextlib.suppress(InvalidInput):
        for name in Data.parse(text).path.removeprefix("/").split("/"):
            assert name not in ("", ".", "..") and "\0" not in name
            assert len(name.encode(errors="surrogateescape")) <= 255


@pytest.mark.parametrize(
    ("text", "message"),
    [("/a:b:rw", "read-only"), ("/a" * 10**6, "8,000 characters"), ("/a:" + "b/" * 10**6, "8,000 characters")],
    ids=["mode", "source", "target"],
)
def test_what_data_cannot_be_is_named(text, message):
    with pytest.raises(InvalidInput, match=message):
        Data.parse(text)


@given(mutations([LIST], [b"../", b"/..", b"\\u0000", b"-", b"null", b"[" * 2000]))
@example(LIST.replace(b"a/b", b"../b"))
@example(LIST.replace(b"c/d", b"../d"))
@example(LIST.replace(b'"size":1', b'"size":-1'))
def test_a_damaged_list_is_refused_or_stays_in_its_folders(content):
    with contextlib.suppress(FormatError):
        for data in documents.from_json(DataList, documents.decode(content)).sets:
            for file in data.files:
                below = data.source_of(file).removeprefix(data.root.rstrip("/"))
                assert file.size >= 0
                assert all(posixpath.normpath(f"/in/{path}").startswith("/in") for path in (file.path, below))


def test_a_glob_with_many_double_stars_is_matched_without_trying_each_way():
    matches, folders = matcher("**/" * 200 + "*.pt"), "a/" * 200
    assert [matches(path) for path in ("b.pt", f"{folders}b.pt/c", f"{folders}b.txt")] == [True, True, False]
    assert [matcher("a/**")(path) for path in ("a", "a/b", "b/a")] == [False, True, False]


def test_text_is_not_taken_for_a_list_of_its_letters():
    with pytest.raises(FormatError):
        documents.from_json(DataList, documents.decode(LIST.replace(b'"folders":[]', b'"folders":"ab"')))

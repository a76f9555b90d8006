"""Aggregated logs in the IFile format. Real nodes write them in tests/runtimes/yarn/test_log_formats.py."""

import contextlib
import hashlib
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py.hadoop import ifile
from submarine_py.hadoop.tfile import Damaged, Unsupported
from tests.fuzz.test_fuzz_binary import LOGS, PIECE_SIZES, java_text
from tests.support.mutation import EDGES, in_pieces, mutations

APPLICATION = "application_1_0001"
MARK = hashlib.sha256(APPLICATION.encode()).digest()
MAGIC, NULL = b"\xac\xed\0\5", b"p"


def string(text):
    return b"t" + java_text(text)


def reference(handle):
    return b"q" + struct.pack(">I", 0x7E0000 + handle)


def java_class(name, fields=(), flags=b"\2", parent=NULL):
    """A field is its type's letter and its name."""
    listed = b"".join(each[0].encode() + java_text(each[1:]) + string("L;") * (each[0] == "L") for each in fields)
    return b"r" + java_text(name) + bytes(8) + flags + struct.pack(">H", len(fields)) + listed + b"x" + parent


def java_list(items):
    size = struct.pack(">I", len(items))
    return b"s" + java_class("java.util.ArrayList", ["Isize"], b"\3") + size + b"w\4" + size + b"".join(items) + b"x"


def java_map(values):
    pairs = b"".join(string(str(number)) + value for number, value in enumerate(values))
    return (
        b"s"
        + java_class("java.util.HashMap", (), b"\3")
        + b"w\x08"
        + struct.pack(">II", 16, len(values))
        + pairs
        + b"x"
    )


def log_meta(container, name, offset, stored_size, size):
    fields = ["JfileCompressedSize", "JfileSize", "JstartIndex", "LcontainerId", "LfileName"]
    return b"s" + java_class("Log", fields) + struct.pack(">3q", stored_size, size, offset) + container + name


def cycle(lists):
    return b"s" + java_class("Cycle", ["LlogMetas"]) + java_map(lists)


def index(cycles, compression="none"):
    return MAGIC + b"s" + java_class("Index", ["LcompressName", "LlogMetas"]) + string(compression) + java_list(cycles)


def with_index(java, logs=b""):
    return MARK + logs + java + struct.pack(">i", len(java)) + MARK


def indexed(containers, compression="none"):
    logs, lists = b"", []
    for container, files in containers.items():
        metas = []
        for name, content in files.items():
            stored = zlib.compress(content) if compression == "gz" else content
            metas.append(log_meta(string(container), string(name), len(MARK + logs), len(stored), len(content)))
            logs += stored
        lists.append(java_list(metas))
    return with_index(index([cycle(lists)], compression), logs)


def open_logs(data, piece_size=4096):
    def read(offset):
        assert 0 <= offset <= len(data)
        return in_pieces(data[offset:], piece_size)

    return ifile.IndexedLogs(read, len(data), APPLICATION)


@given(
    st.dictionaries(st.sampled_from(["c1", "c2"]), st.dictionaries(st.text("a.\xe9"), st.binary(), max_size=3)),
    st.sampled_from(["none", "gz"]),
    PIECE_SIZES,
    st.integers(0, 20),
)
def test_logs_are_read_back(containers, compression, piece_size, offset):
    logs = open_logs(indexed(containers, compression), piece_size)
    for container, files in containers.items():
        for name, content in files.items():
            assert logs.size_of(container, name) == len(content)
            assert b"".join(logs.read(container, name, offset)) == content[offset:]
    assert logs.size_of("c3", "stdout") is None


@given(mutations([indexed(LOGS), indexed(LOGS, "gz")], [*EDGES, *(bytes([tag]) for tag in range(0x70, 0x7F))]))
def test_damaged_logs_are_refused_or_as_long_as_they_say(data):
    with contextlib.suppress(Damaged, Unsupported):
        logs = open_logs(data)
        for container in LOGS:
            if size := logs.size_of(container, "stdout"):
                assert len(b"".join(logs.read(container, "stdout", size - 1))) == 1
                assert len(b"".join(logs.read(container, "stdout", 0))) == size


def test_a_compressed_log_is_checked_to_its_end():
    stored = zlib.compress(b"loss 0.1", level=0).replace(b"0.1", b"0.9")
    meta = log_meta(string("c"), string("stdout"), len(MARK), len(stored), 8)
    logs = open_logs(with_index(index([cycle([java_list([meta])])], "gz"), stored), piece_size=1)
    with pytest.raises(Damaged):
        list(logs.read("c", "stdout", 0))


def test_lists_that_share_their_items_do_not_multiply():
    # Each class, field type, object and text has taken a handle before these.
    first_cycle, first_list, first_log, many = 9, 14, 18, 2000
    logs = java_list([log_meta(string("c"), string("stdout"), 0, 0, 0), *[reference(first_log)] * many])
    java = index([cycle([logs, *[reference(first_list)] * many]), *[reference(first_cycle)] * many])
    with pytest.raises(Damaged):
        open_logs(with_index(java))


def inheriting(depth):
    return java_class("C", parent=inheriting(depth - 1)) if depth else NULL


@pytest.mark.parametrize(
    "java",
    [
        index([cycle([java_list([log_meta(NULL, string("stdout"), 0, 0, 0)])])]),
        index([cycle([java_list([log_meta(string("c"), string("stdout"), 0, 2**62, 1)])])]),
        MAGIC + b"s" + inheriting(200) + (b"s" + reference(0)) * 500_000,
        MAGIC + b"s" + java_class("C", parent=reference(0)),
        MAGIC + b"s" + java_class("C", ["Lnext"]) + (b"s" + reference(0)) * 50_000,
        MAGIC + b"u" + java_class("[J") + b"\x7f\xff\xff\xff",
        MAGIC + b"z\x7f\xff\xff\xff",
        zlib.compress(bytes(10**6), wbits=31),
    ],
    ids=["no name", "long log", "superclasses", "own superclass", "nested", "array", "block", "gzip"],
)
def test_an_index_that_no_node_writes_is_damage(java):
    with pytest.raises(Damaged):
        open_logs(with_index(java))


@pytest.mark.parametrize(
    ("item", "count", "message"),
    [
        (NULL, 2**24, "16,777,216 bytes"),
        pytest.param(string(""), 5 * 2**20, "1,000,000 values", marks=pytest.mark.variation),
        pytest.param(b"s" + reference(0), 2**21, "100,000 objects", marks=pytest.mark.variation),
    ],
    ids=["bytes", "values", "objects"],
)
def test_an_index_past_a_limit_is_left_to_yarn_logs(item, count, message):
    with pytest.raises(Unsupported, match=message):
        open_logs(with_index(MAGIC + java_class("C") + item * count))


@pytest.mark.parametrize("limit", ["MAX_INDEX_VALUES", "MAX_INDEX_OBJECTS"])
def test_all_that_an_index_builds_is_counted(monkeypatch, limit):
    monkeypatch.setattr(ifile, limit, 5)
    with pytest.raises(Unsupported, match="over 5 "):
        open_logs(indexed(LOGS))


@given(mutations([struct.pack(">i4sq", 4, b"node", 99)]))
def test_a_damaged_checksum_file_is_refused_or_gives_a_length_that_it_has(data):
    with contextlib.suppress(Damaged):
        assert ifile.whole_part(data)[1].to_bytes(8) in data

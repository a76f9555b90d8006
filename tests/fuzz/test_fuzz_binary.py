"""The binary formats: what was written is read back, and damage gives only the format's own error."""

import asyncio
import base64
import contextlib
import struct
import zlib
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py.common.files import tokens
from submarine_py.common.files.documents import FormatError
from submarine_py.common.protocol import channel
from submarine_py.hadoop import tfile
from submarine_py.hadoop.node_manager import read_log_header
from submarine_py.store import java_record
from tests.support.mutation import EDGES, in_pieces, mutations

PIECE_SIZES = st.sampled_from([1, 7, 4096])


def job_info(fields):
    """As Java's ObjectOutputStream writes a HashMap."""
    data = b"\xac\xed\0\5sr\0\x11java.util.HashMap" + bytes.fromhex("0507dac1c31660d1 03 0002")
    data += b"F\0\x0aloadFactorI\0\x09thresholdxp" + struct.pack(">fi2sii", 0.75, 12, b"w\x08", 16, len(fields))
    written = []
    for text in (text for pair in fields.items() for text in pair):
        if text in written:
            data += struct.pack(">cI", b"q", 0x7E0002 + written.index(text))
        else:
            written.append(text)
            halves = "".join(chr(unit) for (unit,) in struct.iter_unpack(">H", text.encode("utf-16-be")))
            raw = halves.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
            data += struct.pack(">cH", b"t", len(raw)) + raw
    return data + b"x"


JOB_INFO = job_info({"JOB_NAME": "a", "CHECKPOINT_PATH": "/\xe9\U0001f680\0", "SAVED_MODEL_PATH": "/\xe9\U0001f680\0"})


@given(st.dictionaries(st.text(), st.text() | st.just("shared")))
def test_job_info_is_read_back(fields):
    assert java_record.parse(job_info(fields)) == fields


@given(mutations([JOB_INFO], [*EDGES, b"p", b"q", b"t", b"|"]) | st.binary())
def test_damaged_job_info_is_refused_or_gives_whole_text(data):
    with contextlib.suppress(FormatError):
        fields = java_record.parse(data)
        assert java_record.parse(job_info(fields)) == fields


def writable_number(number):
    raw = number.to_bytes(8).lstrip(b"\0")
    return bytes([number]) if number < 128 else (-112 - len(raw)).to_bytes(1, signed=True) + raw


def writable_fields(*fields):
    return b"".join(writable_number(len(field)) + field for field in fields)


def tokens_in(data):
    return [token for _, token in tokens.parse_file(data)]


def token_file(found):
    return b"HDTS\0" + writable_number(len(found)) + b"".join(writable_fields(b"alias", *token) for token in found)


def token_until(milliseconds):
    identifier = b"\0" + writable_fields(b"alice", b"yarn", b"") + writable_number(1) + writable_number(milliseconds)
    return tokens.Token(identifier, b"p" * 130, tokens.HDFS_KIND, b"127.0.0.1:8020")


TOKEN_FILE = token_file([token_until(1_800_000_000_000), tokens.Token(b"", b"", b"YARN_AM_RM_TOKEN", b"")])
FIELD = st.binary() | st.sampled_from([127, 128, 255, 256, 65536]).map(bytes)


@given(st.lists(st.builds(tokens.Token, FIELD, FIELD, FIELD, FIELD), max_size=3), st.integers(0, 2**63 - 1))
def test_tokens_are_read_back(found, milliseconds):
    assert tokens_in(token_file(found)) == found
    for token in found:
        assert base64.urlsafe_b64decode(token.url_form() + "==") == writable_fields(*token)
    assert token_until(milliseconds).last_moment() == milliseconds / 1000


@given(mutations([TOKEN_FILE]) | st.binary().map(b"HDTS\0".__add__))
def test_a_damaged_token_file_is_refused_or_gives_whole_tokens(data):
    with contextlib.suppress(FormatError):
        found = tokens_in(data)
        assert tokens_in(token_file(found)) == found
        assert all(0 <= token.last_moment() <= 2**64 / 1000 for token in found)


@pytest.mark.parametrize("count", [b"\xff", b"\x87" + bytes(9)])
def test_a_negative_count_is_damage_and_not_an_empty_token_file(count):
    with pytest.raises(FormatError, match="damaged"):
        tokens_in(b"HDTS\0" + count)


def tfile_number(number):
    """In the shortest form that holds it."""
    for lowest, highest, bias, more in ((-32, 127, 0, 0), (-20, 19, 52, 1), (-16, 15, 88, 2), (-8, 7, 112, 3)):
        if lowest <= number >> 8 * more <= highest:
            return ((number >> 8 * more) - bias).to_bytes(1, signed=True) + (number % 256**more).to_bytes(more)
    return b"\x87" + number.to_bytes(8, signed=True)


def tfile_text(raw):
    return tfile_number(len(raw)) + raw


def java_text(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


def tfile_record(key, value):
    *early, last = list(in_pieces(value, 50)) or [b""]
    chunks = b"".join(tfile_number(-len(chunk)) + chunk for chunk in early)
    return tfile_text(java_text(key)) + chunks + tfile_text(last)


def aggregated(containers, compression="none", relist=list):
    """One block for each container. `relist` changes what the index says of them."""
    store = zlib.compress if compression == "gz" else bytes
    blocks = [tfile_record("VERSION", b"\0\0\0\1")]
    for container, files in containers.items():
        value = b"".join(java_text(name) + java_text(str(len(log))) + log for name, log in files.items())
        blocks.append(tfile_record(container, value))
    magic = bytes.fromhex("d111d36891b5d7b639df414092bae150")
    data = magic + b"\0\1\0\0"

    def add(block):
        nonlocal data
        offset, data = len(data), data + store(block)
        return b"".join(map(tfile_number, (offset, len(data) - offset, len(block))))

    regions = relist([add(block) for block in blocks])
    index = add(tfile_text(compression.encode()) + tfile_number(len(regions)) + b"".join(regions))
    meta_index = tfile_number(1) + tfile_text(b"data:BCFile.index") + tfile_text(compression.encode()) + index
    return data + meta_index + struct.pack(">q", len(data)) + b"\0\1\0\0" + magic


def open_logs(data, piece_size=4096):
    return tfile.AggregatedLogs(lambda offset: in_pieces(data[offset:], piece_size), len(data))


LOGS = {"c1": {"stdout": b"one\n" * 20, "stderr": b""}, "c2": {"stdout": b"two\n"}}
TFILES = [aggregated(LOGS), aggregated(LOGS, "gz")]


@given(st.integers(-(2**63), 2**63 - 1) | st.integers(-(2**28), 2**28) | st.integers(-6000, 6000))
def test_tfile_numbers_are_read_back(number):
    assert tfile.Stream([tfile_number(number)]).number() == number


@given(
    st.dictionaries(st.sampled_from(["c1", "c2", "c3"]), st.dictionaries(st.text(), st.binary(max_size=300))),
    st.sampled_from(["none", "gz"]),
    PIECE_SIZES,
    st.integers(0, 60),
)
def test_aggregated_logs_are_read_back(containers, compression, piece_size, offset):
    logs = open_logs(aggregated(containers, compression), piece_size)
    for container, files in reversed(containers.items()):
        for name, content in files.items():
            assert logs.size_of(container, name) == len(content)
            assert b"".join(logs.read(container, name, offset)) == content[offset:]
    assert logs.size_of("c4", "stdout") is None


@given(mutations(TFILES) | st.binary())
def test_damaged_logs_are_refused_or_as_long_as_they_say(data):
    with contextlib.suppress(tfile.Damaged, tfile.Unsupported):
        logs = open_logs(data)
        for container in (*LOGS, "absent"):
            if (size := logs.size_of(container, "stdout")) is not None:
                assert len(b"".join(logs.read(container, "stdout", 0))) == size


@pytest.mark.parametrize("relist", [lambda regions: regions * 2, lambda _: [bytes(3)] * 100_000], ids=["again", "more"])
def test_an_index_cannot_list_more_than_the_file_holds(relist):
    with pytest.raises(tfile.Damaged):
        open_logs(aggregated(LOGS, "gz", relist))


def test_a_log_that_inflates_a_thousandfold_comes_in_small_pieces():
    pieces = list(map(len, tfile._inflate([zlib.compress(bytes(10**7))])))
    assert (sum(pieces), max(pieces)) == (10**7, 256 * 1024)


def log_reply(length, content):
    return b"Container: c1 on node\n=====\nLogType:stdout\nLogLength:%d\nLogContents:\n%s" % (length, content)


@given(st.integers(0, 10**15), st.binary() | st.just(log_reply(1, b"a log within the log")), PIECE_SIZES)
def test_a_nodes_reply_is_read_up_to_its_content(length, content, piece_size):
    stream = tfile.Stream(in_pieces(log_reply(length, content), piece_size))
    assert (read_log_header(stream), stream.read(len(content)), stream.at_end()) == (length, content, True)


@given(mutations([log_reply(5, b"hello")], [b"\n", b"-", b"9" * 30, b"LogContents:\n", b"LogLength:"]) | st.binary())
def test_a_damaged_reply_gives_no_length_or_one_that_it_states(data):
    length = read_log_header(tfile.Stream([data]))
    assert length is None or b"%d\nLogContents:\n" % length in data


def test_a_reply_that_never_comes_to_its_content_is_given_up():
    with pytest.raises(tfile.Damaged):
        read_log_header(tfile.Stream(iter(lambda: b"<p>a proxy's page</p>", None)))


def sent(send):
    async def run():
        writer = mock.Mock()
        send(channel.Link(asyncio.StreamReader(), writer))
        return b"".join(call.args[0] for call in writer.write.call_args_list)

    return asyncio.run(run())


def received(data, receive=channel.Link.receive, piece_size=4096):
    """All that arrives before the link is lost, and why it was."""

    async def feed(reader):
        for piece in in_pieces(data, piece_size):
            reader.feed_data(piece)
            await asyncio.sleep(0)
        reader.feed_eof()

    async def run():
        reader, items = asyncio.StreamReader(), []
        link, feeding = channel.Link(reader, None), asyncio.create_task(feed(reader))
        try:
            while True:
                items.append(await receive(link))
        except channel.LinkLost as lost:
            await feeding
            return items, str(lost)

    return asyncio.run(asyncio.wait_for(run(), 60))


def frame(payload, kind=channel.MESSAGE):
    return struct.pack("!BI", kind, len(payload)) + payload


FRAMES = frame(b'{"type":"heartbeat"}') + frame(b'{"type":"start","attempt":1,"cluster":{"w":["10.0.0.1:1"]}}')
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("\udcff"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(st.lists(st.tuples(st.integers(0, 2), st.binary())), PIECE_SIZES)
def test_frames_arrive_whole_however_they_are_cut(frames, piece_size):
    data = sent(lambda link: [link.send_frame(*each) for each in frames])
    assert received(data, channel.Link.receive_frame, piece_size) == (frames, "its connection closed")


@given(JSON)
def test_a_message_arrives_as_it_was_sent(value):
    assert received(sent(lambda link: link.send("note", value=value)))[0] == [{"type": "note", "value": value}]


@given(mutations([FRAMES], [*EDGES, b"[", b"{", b'"', b"1e999", b"null"]) | st.binary().map(frame) | st.binary())
def test_damaged_frames_give_messages_and_then_a_lost_link(data):
    assert all(isinstance(message["type"], str) for message in received(data)[0])


@pytest.mark.parametrize("payload", [b"[" * 100_000, b"9" * 100_000, b"null", b"{}"], ids=lambda payload: payload[:4])
def test_json_that_is_no_message_loses_the_link(payload):
    assert received(frame(payload)) == ([], "it sent something that is not a message")


def test_a_frame_at_the_limit_arrives_and_a_longer_one_does_not():
    largest = bytes(16 * 1024 * 1024)
    outcome = received(frame(largest) + frame(largest + b"!"), channel.Link.receive_frame, 2**20)
    assert [len(payload) for _, payload in outcome[0]] == [len(largest)]
    assert outcome[1] == "it sent a frame of 16777217 bytes, and the limit is 16 MiB"

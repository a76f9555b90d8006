"""The text formats: what was written is read back, and any other text gives only `InvalidInput`."""

import contextlib
import json
import posixpath
import shlex
from itertools import permutations
from xml.sax.saxutils import escape

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from submarine_py import InvalidInput, Job, Localization, Resources, Role
from submarine_py.cli.java import job_file
from submarine_py.hadoop.configuration import Configuration
from submarine_py.job import secrets
from tests.support.mutation import mutations
from tests.support.parts import REPOSITORY

RESOURCES = ["memory=4G,vcores=2,gpu=1", "memory-mb=300, fpga=2,example.com/tpu=4,", "Memory = 1.5Gi"]
RESOURCE_PIECES = [",", "=", " ", ".", "0", "9" * 19, "T", "-mb", "vcores", "yarn.io/", "\u0663", "\u212a", "\0"]
LOCALIZATIONS = ["a.txt:./b/c:ro", "~/x:dir/", "hdfs://nn:8020/data/x", "https://u:p@host/a%20b?x=1:.", "file:/x:/y:rw"]
LOCALIZATION_PIECES = [":", "/", "//", ".", "/..", "%2e%2e", "%00", "[", "~", "\0", "\ud800", "\udcff", "tmp", "\u2100"]
JOB_FILES = [
    (REPOSITORY / "examples/tensorflow/job.yaml").read_bytes(),
    b'roles:\n  worker: &w {replicas: 2, envs: {A: "b"}, mounts: [/a]}\n  ps: {<<: *w, replicas: 1}\n',
]
YAML_PIECES = [
    *(b"\n", b"\t", b": ", b"- ", b"? ", b"[", b"{", b"|", b'"', b"\\U", b"\\0", b"\\ud800", b"&w ", b"*w", b"<<: "),
    *(b"!!int ", b"!!set ", b"!!timestamp ", b"!!binary ", b"!!merge ", b"!!value ", b"!!map ", b"\n---\n", b"%YAML "),
]
SITE_FILE = (
    b'<!DOCTYPE c SYSTEM "c.dtd" [<!ENTITY e "text">]><configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
    b"<property><name>a</name><value>${b}&e;</value><final>true</final></property>"
    b'<xi:include href="gone.xml"><xi:fallback><property name="b" value="${env.NOT_SET:-c}"/></xi:fallback>'
    b"</xi:include></configuration>"
)
XML_PIECES = [
    b"&e;",
    b"&f;",
    b"<a/>",
    b"<x:a/>",
    b"<?a?>",
    b"<!---->",
    b"${a}",
    b"${",
    b"../",
    b"<![CDATA[a]]>",
    b"&#0;",
]
NAME = st.text("abc.-_ \xe9", min_size=1, max_size=5).filter(lambda name: name not in (".", ".."))
VALUE = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


COUNT = st.integers(1, 2**31 - 1)


@given(COUNT, COUNT, st.dictionaries(st.sampled_from([Resources.GPU, "yarn.io/fpga", "example.com/a-b_c"]), COUNT))
def test_resources_are_read_back(memory_mb, vcores, other):
    resources = Resources(memory_mb=memory_mb, vcores=vcores, other=other)
    assert Resources.parse(str(resources)) == resources


@given(mutations(RESOURCES, RESOURCE_PIECES) | st.text())
def test_damaged_resources_are_refused_or_read_back(text):
    try:
        resources = Resources.parse(text)
    except InvalidInput:
        return
    assert Resources.parse(str(resources)) == resources


def test_another_resource_type_cannot_stand_in_for_memory_or_vcores():
    with pytest.raises(InvalidInput, match="Set memory_mb or vcores"):
        Resources(memory_mb=1, other={"vcores": 0})


@given(
    st.sampled_from(["", "/", "12:30/", "hdfs://nn:8020/", "s3://bucket/", "file:/", "https://u:p@host:1/"]),
    st.sampled_from(["", "./", "/"]),
    st.lists(NAME, min_size=1, max_size=3).map("/".join),
    st.booleans(),
)
def test_a_localization_is_read_back(origin, base, path, writable):
    item = Localization.parse(f"{origin}data:{base}{path}:{'rw' if writable else 'ro'}")
    assert (item.source, item.path, item.writable) == (f"{origin}data", base.removeprefix("./") + path, writable)


@given(mutations(LOCALIZATIONS, LOCALIZATION_PIECES) | st.text())
@example("hdfs:///a/..:.")
@example("https://host/%2e%2e:/")
@example("http://[host/a")
@example("~a\0")
@example("a://b:./" + "x" * 256)
@example("./a://etc")
def test_a_damaged_localization_is_refused_or_lands_on_a_plain_path(text):
    try:
        path = Localization.parse(text).path
    except InvalidInput:
        return
    for name in path.removeprefix("/").split("/"):
        assert name not in ("", ".", "..")
        assert "\0" not in name
        assert len(name.encode(errors="surrogateescape")) <= 255


@given(st.lists(st.lists(st.sampled_from(["a", "a-", "a.b"]), min_size=1, max_size=3).map("/".join), max_size=5))
@example(["a", "a-", "a/a"])
def test_targets_are_refused_just_when_two_overlap(targets):
    overlap = any(posixpath.commonpath(pair) == pair[0] for pair in permutations(targets, 2))
    role = Role(name="worker", command="true", resources=Resources(memory_mb=1))
    with pytest.raises(InvalidInput) if overlap else contextlib.nullcontext():
        Job(name="j", roles=[role], files=[Localization(str(n), target) for n, target in enumerate(targets)])


@given(st.dictionaries(st.text("AB_", min_size=1), VALUE), st.sampled_from([json.dumps, yaml.safe_dump]))
@example({"A": "\U0001f680"}, json.dumps)
def test_a_job_file_is_read_back(file, envs, dump):
    # JSON leaves DEL bare, which YAML forbids.
    file.write_text(dump({"configs": {"envs": envs}}).replace("\x7f", r"\u007f"))
    assert job_file.read(str(file)) == {"envs": envs}


@given(mutations(JOB_FILES, YAML_PIECES) | st.binary())
@example(b"spec: !!int x")
@example(b"spec: !!timestamp x")
@example(b'spec: "\\UFFFFFFFF"')
@example(b'spec: {name: "\\ud800"}')
@example(b'configs: {input_path: "\\0"}')
@example(b"spec: &a {<<: *a}")
def test_a_damaged_job_file_is_named_or_gives_text_that_a_program_can_take(file, data):
    file.write_bytes(data)
    try:
        fields = job_file.read(str(file))
    except InvalidInput as refusal:
        assert str(file) in str(refusal)
    else:
        assert b"\\u0000" not in json.dumps(fields, ensure_ascii=False).encode().replace(b"\\\\", b"")


@given(st.dictionaries(st.text("ab.", min_size=1), st.text("a<>&'\"]\xe9 \n", min_size=1)))
def test_a_site_file_is_read_back_and_can_be_passed_on(file, properties):
    items = (f"<property><name>{k}</name><value>{escape(v)}</value></property>" for k, v in properties.items())
    text = f"<configuration>{''.join(items)}</configuration>"
    for _ in range(2):
        file.write_bytes(text.encode())
        configuration = Configuration()
        configuration.load(file)
        assert {key: configuration.get(key) for key in configuration} == {k: v.strip() for k, v in properties.items()}
        text = configuration.as_files([file.name]).get(file.name, text)


@given(mutations([SITE_FILE], XML_PIECES) | st.binary())
@example(SITE_FILE.replace(b"gone", b"x" * 5000))
@example(SITE_FILE.replace(b"<property>", b"&f;<property>"))
def test_a_damaged_site_file_is_named_or_gives_trimmed_values(file, data):
    file.write_bytes(data)
    configuration = Configuration()
    try:
        configuration.load(file)
        values = [configuration.get(key) for key in configuration]
    except InvalidInput as refusal:
        assert str(file) in str(refusal)
    else:
        assert values == [value.strip() for value in values]


@given(st.sampled_from(["HF_TOKEN=", "--password ", "--api-key="]), st.text("Z '\"$;&|=\n", min_size=1))
def test_a_quoted_secret_is_masked_whole(name, value):
    assert secrets.mask_text(f"run {name}{shlex.quote(value)} --lr 1") == f"run {name}*** --lr 1"


@pytest.mark.parametrize("value", ["'Z", '"Z', "Z'Z"])
def test_a_secret_with_an_unclosed_quote_is_masked(value):
    assert secrets.mask_text(f"TOKEN={value} run") == "TOKEN=*** run"


# A pattern that went back over such text would meet the test run's own timeout.
LONG = 1_000_000


@pytest.mark.parametrize(
    ("start", "repeated"),
    [("", "://a:"), ("http://", "a:"), ("https://", "a"), ("", "-"), ("--a", " "), ("", "A"), ("-e", "a"), ("", "'")],
)
def test_long_text_with_no_secret_stays_as_it_is(start, repeated):
    text = start + repeated * (LONG // len(repeated)) + "-"
    assert secrets.mask_arguments([text]) == [text]


def test_a_long_secret_is_masked():
    assert secrets.mask_text("key=" + "a''" * (LONG // 10) + " run") == "key=*** run"


def test_a_long_run_of_spaces_in_resources_is_passed_over():
    assert Resources.parse("memory=1G" + " " * LONG + ",vcores=2").vcores == 2

import getpass

import pytest

from submarine_py import InvalidInput, settings
from submarine_py.hadoop.configuration import Configuration
from submarine_py.hadoop.site import Site
from tests.support.parts import REPOSITORY, write_xml

XI = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{}</configuration>'
GRACE = settings.STOP_GRACE


def loaded(*paths):
    configuration = Configuration()
    for path in paths:
        configuration.load(path)
    return configuration


@pytest.mark.parametrize(
    ("value", "expanded"),
    [
        ("${b}/${b}", "sea/sea"),
        ("${env.SET}", "yes"),
        ("${env.UNSET:-x}|${env.EMPTY:-x}|${env.EMPTY-x}|${env.UNSET-x}", "x|x||x"),
        ("${user.name}", getpass.getuser()),
        ("${nope}/${c}", "${nope}/${c}"),
        ("x${a}", "x${a}"),
        ("\n  ${c}\n", "sea"),
    ],
)
def test_variables(tmp_path, monkeypatch, value, expanded):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.setenv("EMPTY", "")
    assert loaded(write_xml(tmp_path / "x.xml", {"a": value, "b": "${c}", "c": "sea"})).get("a") == expanded


def test_properties_that_refer_to_each_other_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="refer to each other"):
        loaded(write_xml(tmp_path / "x.xml", {"a": "${b}", "b": "${a}"})).get("a")


def test_includes_nest_and_fall_back(tmp_path):
    write_xml(tmp_path / "sub/deep.xml", {"a": "deep"}, final=["a"])
    (tmp_path / "sub/mid.xml").write_text(XI.format('<xi:include href="deep.xml"/>'))
    (tmp_path / "top.xml").write_text(
        XI.format(
            '<xi:include href="sub/mid.xml"><xi:fallback><property name="c" value="no"/></xi:fallback></xi:include>'
            '<xi:include href="gone.xml"><xi:fallback><property name="b" value="fell"/></xi:fallback></xi:include>'
            '<property name="a" value="top"/>'
        )
    )
    assert [loaded(tmp_path / "top.xml").get(key) for key in "abc"] == ["deep", "fell", ""]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<configuration><property></configuration>", "not well-formed"),
        ("", "not well-formed"),
        ("<html/>", "must be a <configuration>"),
        (XI.format('<xi:include href="gone.xml"/>'), "includes gone.xml"),
        (XI.format('<xi:include href="x.xml"/>'), "includes itself"),
        (
            '<!DOCTYPE c [<!ENTITY e SYSTEM "other.txt">]><configuration>&e;</configuration>',
            "not well-formed",
        ),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, words):
    (tmp_path / "other.txt").write_text("outside")
    (tmp_path / "x.xml").write_text(text)
    with pytest.raises(InvalidInput, match=f"x.xml.*{words}"):
        loaded(tmp_path / "x.xml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    text = "<configuration>\r\n<property><name> a </name><value>caf\u00e9<!-- x -->!</value></property></configuration>"
    (tmp_path / "x.xml").write_bytes(text.encode(encoding))
    assert loaded(tmp_path / "x.xml").get("a") == "caf\u00e9!"


@pytest.mark.parametrize("site_file", ["submarine.xml", "submarine-site.xml"])
def test_the_user_overrides_the_site_unless_it_is_final(tmp_path, monkeypatch, site_file):
    monkeypatch.setenv("SUBMARINE_HOME", str(tmp_path / "home"))
    write_xml(tmp_path / site_file, {GRACE.name: 1})
    assert settings.Settings(tmp_path).get(GRACE) == 1
    write_xml(tmp_path / "home/submarine.xml", {GRACE.name: 2})
    assert settings.Settings(tmp_path).get(GRACE) == 2
    monkeypatch.setenv("SUBMARINE_JOB_STOP_GRACE_SECONDS", "3")
    assert settings.Settings(tmp_path).get(GRACE) == 3
    assert settings.Settings(tmp_path).get(GRACE, 4) == 4
    write_xml(tmp_path / site_file, {GRACE.name: 1}, final=[GRACE.name])
    assert settings.Settings(tmp_path).get(GRACE) == 1
    with pytest.raises(InvalidInput, match="final"):
        settings.Settings(tmp_path).get(GRACE, 4)


@pytest.mark.parametrize("value", ["soon", "-1", "nan"])
def test_a_bad_value_is_named_with_its_file(tmp_path, value):
    write_xml(tmp_path / "submarine.xml", {GRACE.name: value})
    with pytest.raises(InvalidInput, match=f"{GRACE.name} is '{value}' in .*submarine.xml"):
        settings.Settings(tmp_path).get(GRACE)


def test_a_misspelt_key_is_pointed_out(tmp_path, caplog):
    write_xml(tmp_path / "submarine.xml", {"submarine.job.stop_grace_second": 1})
    settings.Settings(tmp_path)
    assert f"Did you mean {GRACE.name}?" in caplog.text


def test_the_sample_file_shows_every_key_with_its_default():
    path = REPOSITORY / "conf/submarine.xml"
    assert path.read_text().count("<name>") - path.read_text().count("<name>submarine.data.") == len(settings.KEYS)
    for key in settings.KEYS:
        assert f"<name>{key.name}</name>\n    <value>{key.default}</value>" in path.read_text()


def site_with(tmp_path, properties):
    write_xml(tmp_path / "yarn-site.xml", {})
    return Site(loaded(write_xml(tmp_path / "core-site.xml", properties)), tmp_path)


@pytest.mark.parametrize(
    ("properties", "urls"),
    [
        ({"hostname": "rm"}, ["http://rm:8088"]),
        ({"hostname": "rm", "webapp.address": "${yarn.resourcemanager.hostname}:1"}, ["http://rm:1"]),
        (
            {"ha.enabled": "true", "ha.rm-ids": "a, b", "hostname.a": "one", "webapp.address.b": "two:2"},
            ["http://one:8088", "http://two:2"],
        ),
    ],
)
def test_resource_manager_addresses(tmp_path, properties, urls):
    site = site_with(tmp_path, {f"yarn.resourcemanager.{key}": value for key, value in properties.items()})
    assert site.resource_manager_urls() == urls


def test_name_node_addresses(tmp_path):
    properties = {
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.nameservices": "ns",
        "dfs.ha.namenodes.ns": "a,b",
        "dfs.namenode.rpc-address.ns.a": "127.0.0.2:8020",
        "dfs.namenode.rpc-address.ns.b": "127.0.0.3:8020",
        "dfs.namenode.https-address.ns.b": "0.0.0.0:2",
    }
    site = site_with(tmp_path, properties)
    assert site.name_nodes.urls("ns") == ["https://127.0.0.2:9871", "https://127.0.0.3:2"]
    assert site.name_nodes.urls("127.0.0.4:8020") == ["https://127.0.0.4:9871"]

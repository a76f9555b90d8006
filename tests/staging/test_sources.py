"""Localizing from the web and from S3, links, the size limit and the cache."""

import contextlib
import dataclasses
import hashlib
import http.server
import os
import threading
import time
from functools import partial
from unittest import mock

import pytest

from submarine_py import SubmarineError
from submarine_py.hadoop.configuration import Configuration
from submarine_py.staging import cache as item_module
from submarine_py.staging.cache import Cache
from submarine_py.staging.sources.local import open_local
from submarine_py.store import cloud
from submarine_py.store.locations import on_local_disk
from submarine_py.store.store import Store
from tests.support.parts import write_xml
from tests.support.relay import unused_port
from tests.support.s3 import s3_server

pytestmark = pytest.mark.slow
LIMIT = "submarine.localization.max-allowed-file-size-mb"
MIB = 1024 * 1024


@pytest.fixture
def web(local):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path not in ("/endless", "/cut"):
                return super().do_GET()
            self.send_response(200)
            if self.path == "/cut":
                self.send_header("Content-Length", str(4 * MIB))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(bytes(3 * MIB))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=local.folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def large_files(user):
    """But for the agent."""
    large = [path for path in user.home.rglob("*") if path.is_file() and path.stat().st_size > MIB / 2]
    return [path for path in large if not path.read_bytes().startswith(b"#!/bin/sh")]


def test_web_and_file_urls(local, web):
    os.utime(local.write("a b.txt", "served"), (1e9, 1e9))
    flags = ["--localization", f"http://me:hunter2@{web}/a%20b.txt?sig=hunter2:."]
    flags += ["--localization", f"file://{local.folder}/a%20b.txt:./deep/er/c.txt:ro"]
    local.job("j", "echo $(cat 'a b.txt' deep/er/c.txt) > $SPOT/seen", *flags).ok()
    assert local.evidence("seen") == "servedserved"
    preview = local.job("j", "true", *flags, "--dry-run")
    assert [file["upload"] for file in preview.json()["files"]] == [False, False]
    assert "hunter2" not in preview.out + local.show("j")["runParameters"]
    local.job("j", "true", "--localization", f"http://{web}/gone:.").refused(2, "HTTP 404")


@pytest.mark.parametrize(
    ("path", "limit", "code", "words"),
    [("endless", 2, 2, "limit for one item is 2 MiB"), ("cut", 9, 1, "Cannot download")],
)
def test_a_download_that_goes_wrong_leaves_nothing(local, web, path, limit, code, words):
    local.job("j", "true", "--localization", f"http://{web}/{path}:.", "--conf", f"{LIMIT}={limit}").refused(
        code, words
    )
    assert not large_files(local)
    assert not (local.home / "jobs").exists()


def test_the_limit_is_on_each_items_data_and_a_final_one_holds(local):
    write_xml(local.folder / "conf/submarine.xml", {LIMIT: 1}, final=[LIMIT])
    write_xml(local.home / "submarine.xml", {LIMIT: 100})
    local.env["HADOOP_CONF_DIR"] = str(local.folder / "conf")
    local.write("equal/a", bytes(MIB))
    local.write("over/a", bytes(MIB))
    local.write("over/b", "x")
    local.job("j", "true", "--localization", "equal:.", "--localization", "over:.").refused(2, "over holds", LIMIT)
    assert not large_files(local)
    local.job("j", "true", "--localization", "over:.", "--conf", f"{LIMIT}=9").refused(2, "final")
    local.job("j", "true", "--localization", "equal:.").ok()


def test_s3_files_and_folders(local):
    with s3_server() as (s3, site):
        for key in ("set/one.gz", "set/sub dir/two"):
            s3.put_object(Bucket="data", Key=key, Body=key[-3:].encode())
        write_xml(local.folder / "conf/core-site.xml", site)
        local.env["HADOOP_CONF_DIR"] = str(local.folder / "conf")
        flags = ["--localization", "s3a://data/set/:.", "--localization", "s3://data/set/one.gz:./single"]
        local.job("j", "echo $(cat set/one.gz set/sub*/two single) > $SPOT/seen", *flags).ok()
        assert local.evidence("seen") == ".gztwo.gz"
        local.job("j", "true", "--localization", "s3://data/gone:.").refused(2, "does not exist")


def test_equal_folders_do_not_share_their_writes(local):
    for name in "ab":
        (local.folder / name).mkdir()
    local.job("j", "true", "--localization", "a:.", "--localization", "b:.").ok()
    assert len(list(local.home.glob("cache/*.tar"))) == 2


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(item_module, "_SETTLED_SECONDS", 0)
    return Cache(Store(on_local_disk(str(tmp_path / "store"))), tmp_path / "hashes", remember=True)


def test_unchanged_content_is_not_read_again_and_one_changed_byte_is_seen(local, cache):
    path = local.write("code/a", "1234")
    first = cache.locate(open_local(str(path.parent)))
    cache.upload([first], None)
    unreadable = dataclasses.replace(open_local(str(path.parent)), content=None)
    assert cache.locate(unreadable).present

    before = path.stat()
    time.sleep(0.02)
    path.write_text("1235")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not cache.locate(open_local(str(path.parent))).present
    path.write_text("1234")
    assert cache.locate(open_local(str(path.parent))).path == first.path


def test_a_file_that_changes_during_its_upload_never_enters_the_cache(local, cache):
    path = local.write("big", bytes(3 * MIB))
    located = cache.locate(open_local(str(path)))
    with pytest.raises(SubmarineError, match="changed while"):
        cache.upload([located], lambda *_: path.write_bytes(bytes(4 * MIB)))
    assert not list((local.folder / "store/cache").iterdir())


def test_large_new_content_is_read_once_and_gets_the_same_name(local, cache):
    data = os.urandom(MIB) * 33
    item, readings = open_local(str(local.write("big", data))), []
    counted = item.content._replace(chunks=lambda: readings.append(1) or item.content.chunks())
    sent = cache.locate_or_send(dataclasses.replace(item, content=counted), None)
    assert (len(readings), os.path.basename(sent.path)) == (1, hashlib.sha256(data).hexdigest())
    assert [path.read_bytes() == data for path in (local.folder / "store/cache").iterdir()] == [True]

    twin = cache.locate_or_send(open_local(str(local.write("twin", data))), lambda *_: pytest.fail("Sent again."))
    assert (twin.path, twin.present) == (sent.path, True)


def test_a_large_file_that_changes_during_its_only_reading_never_enters_the_cache(local, cache):
    path = local.write("big", bytes(33 * MIB))
    with pytest.raises(SubmarineError, match="changed while"):
        cache.locate_or_send(open_local(str(path)), lambda *_: path.write_bytes(bytes(34 * MIB)))
    assert not list((local.folder / "store/cache").iterdir())


@pytest.mark.parametrize(("variables", "region"), [({}, "eu-north-1"), ({"AWS_REGION": "us-west-2"}, None)])
def test_a_buckets_region_is_looked_up_unless_one_is_set(monkeypatch, variables, region):
    # The real look-up asks Amazon.
    with mock.patch.dict(os.environ, variables), mock.patch("pyarrow.fs.resolve_s3_region", return_value="eu-north-1"):
        monkeypatch.setattr("pyarrow.fs.S3FileSystem", opened := mock.Mock())
        cloud.Bucket("s3://data/x", Configuration())
    assert opened.call_args.kwargs["region"] == region


def test_an_unreachable_google_bucket_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(cloud, "_GCS_RETRY_SECONDS", 1)
    site = Configuration()
    site.load(write_xml(tmp_path / "site.xml", {"fs.gs.storage.root.url": f"http://127.0.0.1:{unused_port()}/"}))
    with pytest.raises(SubmarineError, match=r"Cannot read gs://.*Retry policy exhausted"):
        cloud.Bucket("gs://anonymous@data/x", site).stat("/x")


def test_a_link_that_leads_out_of_a_folder_is_named_and_one_that_comes_back_works(local):
    local.write("shared/secret", "outside")
    project = local.write("project/lib/x", "inside").parents[1]
    (project / "common").symlink_to("../shared")
    (project / "absolute").symlink_to(project / "lib")
    (project / "lib/around").symlink_to("../../project/lib/x")
    command = "cd project; echo $(cat absolute/x lib/around) $(readlink absolute lib/around) > $SPOT/seen"
    said = local.job("j", command, "--localization", "project").ok().err
    assert "is not shipped: common -> ../shared." in said
    assert local.evidence("seen") == "insideinside lib x"

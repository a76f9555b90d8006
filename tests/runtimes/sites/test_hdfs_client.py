"""HdfsCLI's own calls, through `client.data.hdfs()` on real clusters."""

import logging
import os
import threading

import hdfs
import pytest

from submarine_py import ClusterUnavailable
from tests.support.parts import shared_cluster
from tests.support.user import User, unique


@pytest.fixture(scope="module")
def secure_pair():
    """Two NameNodes with Kerberos and TLS. The standby is listed first."""
    with shared_cluster("SUBMARINE_TEST_HA_CLUSTER", ha=True, kerberos=True, tls=True) as started:
        yield started


def read(files, path, **options):
    with files.read(path, **options) as reader:
        return reader.read()


def list_read_write_and_upload(files, user):
    """Returns the folder that it filled."""
    folder, data = unique("hdfscli"), os.urandom(3 << 20)
    files.write(f"{folder}/odd é %41?#.bin", data)
    with files.write(f"{folder}/text", encoding="utf-8") as writer:
        writer.write("one ")
    files.write(f"{folder}/text", "two", append=True)
    parts = [user.write(f"parts/{number}", str(number)) for number in range(4)]
    files.upload(f"{folder}/parts", str(parts[0].parent), n_threads=4)

    assert files.list(folder) == ["odd é %41?#.bin", "parts", "text"]
    assert read(files, f"/user/alice/{folder}/odd é %41?#.bin") == data
    assert read(files, f"{folder}/text", offset=2, encoding="utf-8") == "e two"
    assert [read(files, f"{folder}/parts/{number}") for number in range(4)] == [b"0", b"1", b"2", b"3"]
    assert files.status(f"{folder}/text")["owner"] == "alice"
    return folder


@pytest.mark.cluster
def test_it_works_with_a_simple_login_and_raises_its_own_errors(cluster, client_of, tmp_path):
    alice = User(tmp_path, cluster.environment())
    data = client_of(alice).data
    files = data.hdfs()
    assert isinstance(files, hdfs.Client)
    folder = list_read_write_and_upload(files, alice)
    assert data.hdfs(f"hdfs:///user/alice/{folder}").list("parts") == ["0", "1", "2", "3"]
    assert files.checksum(f"{folder}/text")["length"]
    assert files.status(f"{folder}/missing", strict=False) is None
    for refused, exception in [
        (lambda: read(files, f"{folder}/missing"), "FileNotFoundException"),
        (lambda: files.write(f"{folder}/text", "again"), "FileAlreadyExistsException"),
        (lambda: files.makedirs("/not-hers"), "AccessControlException"),
    ]:
        with pytest.raises(hdfs.HdfsError) as error:
            refused()
        assert error.value.exception == exception
    assert files.delete(folder, recursive=True)


@pytest.mark.variation
def test_it_works_under_kerberos_and_tls_across_failovers(secure_pair, client_of, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "hdfs")
    caplog.set_level(logging.DEBUG, "submarine_py")
    alice = User(tmp_path, secure_pair.environment() | {"HADOOP_USER_NAME": "not-the-principal"})
    with pytest.raises(ClusterUnavailable, match="is not trusted"):
        client_of(alice).data.hdfs().list(".")
    alice.env["SUBMARINE_HTTP_CA_BUNDLE"] = str(secure_pair.ca_bundle)
    files = client_of(alice).data.hdfs()
    before = list_read_write_and_upload(files, alice)

    # These calls meet a pair with no active NameNode, and then the other one.
    active, failover = secure_pair.namenode_url, threading.Thread(target=secure_pair.fail_over, args=["namenode"])
    failover.start()
    try:
        while failover.is_alive():
            list_read_write_and_upload(files, alice)
    finally:
        failover.join()
    assert secure_pair.namenode_url != active
    list_read_write_and_upload(files, alice)

    # The NameNode that the client knows as active dies.
    daemon = "namenode" if secure_pair.namenode_url == files.urls[0] else "namenode2"
    secure_pair.stop_daemon(daemon)
    try:
        secure_pair.fail_over("namenode")
        assert read(files, f"{before}/text") == b"one two"
        list_read_write_and_upload(files, alice)
    finally:
        secure_pair.start_daemon(daemon)
    assert "delegation=" not in caplog.text

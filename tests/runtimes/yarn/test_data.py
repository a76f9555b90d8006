"""Data on the real HDFS: the commands, `--data`, and `hdfs://` through fsspec."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from submarine_py import Client
from tests.support import data, hadoop
from tests.support.frameworks import Submitted
from tests.support.parts import REPOSITORY, conda_env
from tests.support.user import unique

pytestmark = pytest.mark.cluster
IN_A_TASK = """
import fsspec, pickle, sys
home, other = sys.argv[1:]
with fsspec.open(f"hdfs://{home}/note", "w") as file:
    file.write("written")
files = pickle.loads(pickle.dumps(fsspec.filesystem("hdfs")))
print(type(files).__module__, files.cat(f"{home}/note").decode(), fsspec.open(f"hdfs://{other}{home}/a").open().read())
try:
    fsspec.open("hdfs://127.0.0.9:1/x").open()
except OSError as error:
    print(error)
"""


def test_jobs_on_both_routes_beside_the_commands(new_user):
    checks = [data.start_sharded(new_user(route=route)) for route in ("direct", "services")]
    data.assert_round_trip(new_user())
    data.assert_one_job_feeds_the_next(new_user())
    for check in checks:
        check()


def test_what_hdfs_would_refuse_is_refused_first(cluster, alice, new_user):
    source = data.store(alice, {"open": "a", "closed": "b"})
    for path, permission in {"": "755", "/open": "644", "/closed": "600"}.items():
        hadoop.hdfs(cluster, f"{source}{path}", "SETPERMISSION", "PUT", permission=permission).raise_for_status()
    shared = unique("/tmp/shared")
    hadoop.hdfs(cluster, source, "RENAME", "PUT", destination=shared).raise_for_status()
    new_user("bob").job("j", "true", "--data", shared).refused(2, "Cannot read the data", "closed")
    alice.write("here/a:b")
    alice.job("j", "true", "--data", "./here").refused(2, "It is on this machine", "data put")
    alice.run("data", "put", "here").refused(2, "colon", "a:b")
    assert "here" not in hadoop.names_in(cluster, "/user/alice")


def test_rm_uses_the_trash_where_the_site_has_one(cluster, alice):
    trash = "<property><name>fs.trash.interval</name><value>60</value></property></configuration"
    alice.env |= hadoop.configuration_with(cluster, alice.folder / "conf", {})
    site = alice.folder / "conf/core-site.xml"
    site.write_text(site.read_text().replace("</configuration", trash))
    name, moved = unique("note"), []
    for text in ("one", "two"):
        hadoop.put(cluster, f"/user/alice/{name}", text)
        moved.append(alice.run("data", "rm", name).ok().out.split()[-1])
    assert moved[0] == f"/user/alice/.Trash/Current/user/alice/{name}"
    assert alice.run("data", "cat", *moved).ok().out == "onetwo"
    assert alice.run("data", "rm", moved[0]).ok().out == f"Removed {moved[0]}\n"
    hadoop.put(cluster, f"/user/alice/{name}", "three")
    assert alice.run("data", "rm", "--skip-trash", name).ok().out == f"Removed /user/alice/{name}\n"


@pytest.fixture
def client(alice):
    with mock.patch.dict(os.environ, alice.env):
        yield Client()


def test_a_large_folder_is_listed_in_pages(cluster, client, caplog):
    folder = unique("/user/alice/many")
    names = [f"{number} +%é" for number in range(1100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: hadoop.hdfs(cluster, f"{folder}/{name}", "MKDIRS", "PUT"), names))
    caplog.set_level("DEBUG", "submarine_py")
    assert [each.path for each in client.data.ls(folder)] == sorted(f"{folder}/{name}" for name in names)
    assert caplog.text.count(folder) == 3, "its status, and two pages"


def test_the_file_system(cluster, client):
    files, root = client.data.file_system(), unique("/user/alice/fs")
    files.pipe(f"hdfs://{root}/a b/100%.bin", content := os.urandom(300_000))
    with files.open(f"{root}/a b/100%.bin", block_size=1000) as file:
        assert (file.seek(-10, os.SEEK_END), file.read()) == (len(content) - 10, content[-10:])
        files.pipe(file.path, b"x" * len(content))
        with pytest.raises(OSError, match="has changed"):
            file.seek(0), file.read(10)
    with files.transaction:
        files.pipe(f"{root}/model", b"one")
        assert files.ls(root, detail=False) == [f"{root}/a b"]
    with pytest.raises(ZeroDivisionError), files.open(f"{root}/model", "wb") as file:
        file.write(b"torn"), 1 / 0
    with pytest.raises(ZeroDivisionError), files.transaction:
        files.pipe(f"{root}/model", b"undone"), 1 / 0
    with pytest.raises(FileExistsError), files.open(f"{root}/model", "xb") as file:
        file.write(b"second")
    with files.open(f"{root}/model", "a") as file:
        file.write(" more")
    files.copy(f"{root}/model", f"{root}/new/copy")
    files.mv(f"{root}/new/copy", f"{root}/a b/100%.bin")
    assert files.cat(f"{root}/**/*.bin") == {f"{root}/a b/100%.bin": b"one more"}
    assert [each.path for each in client.data.ls(root)] == [f"{root}/{name}" for name in ("a b", "model", "new")]
    assert client.data.du(root)[0].files == 2, "no temporary file is left"
    with pytest.raises(OSError, match="non empty"):
        files.rmdir(root)
    hadoop.hdfs(cluster, f"{root}/a b", "SETPERMISSION", "PUT", permission="0").raise_for_status()
    for look in (files.exists, files.isdir, lambda _: files.find(root)):
        with pytest.raises(PermissionError):
            look(f"{root}/a b/100%.bin")
    hadoop.hdfs(cluster, f"{root}/a b", "SETPERMISSION", "PUT", permission="700").raise_for_status()
    files.rm(root, recursive=True)
    with pytest.raises(FileNotFoundError):
        files.ls(root)


def test_a_task_has_hdfs_unless_its_user_brought_one(cluster, alice):
    home = data.store(alice, {"a": "A"})
    alice.write("job/read.py", IN_A_TASK)
    alice.write("job/own/mine-1.dist-info/METADATA", "Name: mine")
    alice.write(
        "job/own/mine-1.dist-info/entry_points.txt",
        "[fsspec.specs]\nhdfs = fsspec.implementations.memory:MemoryFileSystem",
    )
    which = f"{sys.executable} -c 'import fsspec; print(fsspec.get_filesystem_class(\"hdfs\").__name__)'"
    command = f"cd job; {sys.executable} read.py {home} {cluster.namenode_address}; "
    command += f"PYTHONPATH=$PYTHONPATH:own {which}; CLASSPATH=/opt/hadoop/a.jar {which}"
    job = Submitted(alice, "tf", "--localization", "job", command)
    job.result().ok()
    assert alice.run("logs", job.name).out.splitlines() == [
        "submarine_hdfs written b'A'",
        "This job does not know hdfs://127.0.0.9:1. Name a path on it in --input-path.",
        "MemoryFileSystem",
        "HadoopFileSystem",
    ]


@pytest.mark.variation
def test_the_digits_example(alice):
    path = f"{conda_env('data')}/bin:{sys.prefix}/bin:/usr/bin:/bin"
    words = [REPOSITORY / "examples/digits/run.sh", "--env", f"PATH={path}"]
    done = subprocess.run(words, cwd=alice.folder, env=alice.env | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"accuracy (\S+)", done.stdout)[1]) > 0.93
    alice.run("download", "digits", "got").ok()
    shares = [file.read_text().split() for file in alice.folder.glob("got/rows-*.txt")]
    assert len(shares) == 4 and sorted(int(row) for share in shares for row in share) == [
        n for n in range(1797) if n % 5
    ]

"""Code from real git repositories and a real rsync daemon."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from tests.support.frameworks import Submitted
from tests.support.git import LOGIN, git, private_server
from tests.support.parts import require
from tests.support.relay import unused_port
from tests.support.user import until

pytestmark = pytest.mark.slow


@pytest.fixture
def repository(local):
    folder = local.write("-my.repo.git/version", "main").parent
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "one")
    git(folder, "checkout", "-qb", "next")
    local.write("-my.repo.git/version", "next")
    git(folder, "commit", "-qam", "two")
    git(folder, "checkout", "-q", "main")
    git(folder, "update-server-info")
    return folder


def sync(user, mode, source, *flags, command="true"):
    return Submitted(user, "jax", "--sync-mode", mode, f"--sync-source={source}", *flags, command)


def test_every_task_gets_one_commit_which_is_recorded(local, repository):
    command = "echo $(cat code/-my.repo/version) $(ls -A code/-my.repo) $SUBMARINE_COMMIT"
    job = sync(local, "git", repository.name, "--workers", 2, "--env", "GIT_SYNC_BRANCH=next", command=command)
    commit = git(repository, "rev-parse", "next")
    assert job.output() == f"[worker-0] next version {commit}\n[worker-1] next version {commit}\n"
    assert job.get()["commit"] == commit


@pytest.mark.parametrize("in_url", [True, False])
def test_a_login_is_used_and_then_forgotten(local, repository, in_url):
    with private_server(local.folder) as server:
        where = f"{server}/{repository.name}/.git"
        login = [] if in_url else LOGIN
        job = sync(
            local, "git", f"http://{'robot7:hunter2!@' * in_url}{where}", *login, command="env; cat code/*/version"
        )
        assert job.output().endswith("main\n")
        sync(local, "git", f"http://robot7:wrong99@{where}").result().refused(2, "Check the address and your login")
    stored = b"".join(path.read_bytes() for path in local.home.rglob("*") if path.is_file())
    assert b"hunter2" not in stored and b"robot7" not in stored


def test_bad_sources_are_named(local, repository):
    sync(local, "git", repository, "--env", "GIT_SYNC_BRANCH=gone").result().refused(
        2, "has no branch, tag or commit gone"
    )
    sync(local, "git", f"http://127.0.0.1:{unused_port()}/x.git").result().refused(2, "Cannot fetch http://127.0.0.1")
    for mode, option in (("git", "--upload-pack"), ("rsync", "--rsh")):
        sync(local, mode, f"{option}=touch {local.folder}/ran").result().refused(2, "Cannot fetch")
    assert not (local.folder / "ran").exists()


def test_a_file_that_is_only_an_lfs_pointer_is_refused(local, repository):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    local.write(f"{repository.name}/.gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
    local.write(f"{repository.name}/models/weights.bin", pointer)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "weights")
    local.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    sync(local, "git", repository).result().refused(2, "models/weights.bin", "git-lfs")
    local.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    sync(local, "git", repository).result().ok()


def test_rsync(local):
    require(shutil.which("rsync"), "rsync")
    local.write("served/project/a.py", "served")
    module = f"use chroot = no\nuid = {os.getuid()}\ngid = {os.getgid()}\nreverse lookup = no\n"
    module += f"[m]\npath = {local.folder}/served\n"
    port = unused_port()
    words = ["rsync", "--daemon", "--no-detach", "--address=127.0.0.1", f"--port={port}"]

    def listening():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [*words, f"--config={local.write('rsyncd.conf', module)}"], stdin=subprocess.DEVNULL
    ) as daemon:
        try:
            until(listening, "rsync's daemon", 30)
            job = sync(local, "rsync", f"rsync://127.0.0.1:{port}/m/project", command="cat code/project/a.py")
            assert job.output() == "[worker-0] served\n"
        finally:
            daemon.terminate()

import asyncio
import os
import signal
import socket
import subprocess

from submarine_py.common.system import node_watch


def test_a_node_manager_that_came_back_without_the_container_counts_as_lost(tmp_path, monkeypatch):
    (tmp_path / "usercache/container").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "usercache/container")
    losses = []

    async def restart_under_the_watch():
        watching = asyncio.ensure_future(
            node_watch.watch(0.1, str(tmp_path / "usercache/container"), lambda: losses.append("lost"))
        )
        await asyncio.sleep(0.1)
        assert not losses
        (tmp_path / "usercache").rename(tmp_path / "usercache_DEL_1")
        await asyncio.wait_for(watching, 30)

    with socket.create_server(("127.0.0.1", 0)) as node_manager:
        monkeypatch.setenv("NM_HOST", "127.0.0.1")
        monkeypatch.setenv("NM_HTTP_PORT", str(node_manager.getsockname()[1]))
        asyncio.run(restart_under_the_watch())
    assert losses == ["lost"]


def test_only_the_applications_own_master_is_killed_on_a_lost_node(monkeypatch):
    application = f"container_{os.getpid()}_0007_01"
    monkeypatch.setenv("CONTAINER_ID", f"{application}_000002")
    ids = [f"{application}_000001", f"{application}_000003", f"container_{os.getpid()}_0008_01_000001"]
    master, *others = (subprocess.Popen(["sleep", "600"], env={"CONTAINER_ID": id}) for id in ids)
    try:
        node_watch.kill_forgotten_master()
        assert master.wait(60) == -signal.SIGKILL
        assert [process.poll() for process in others] == [None, None]
    finally:
        for process in (master, *others):
            process.kill()
            process.wait()

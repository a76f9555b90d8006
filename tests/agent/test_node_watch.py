import asyncio
import socket

from submarine_py.agent.system import node_watch


def test_a_node_manager_that_came_back_without_the_container_counts_as_lost(tmp_path, monkeypatch):
    (tmp_path / "usercache/container").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "usercache/container")
    losses = []

    async def restart_under_the_watch():
        watching = asyncio.ensure_future(node_watch.watch(0.1, lambda: losses.append("lost")))
        await asyncio.sleep(0.1)
        assert not losses
        (tmp_path / "usercache").rename(tmp_path / "usercache_DEL_1")
        await asyncio.wait_for(watching, 30)

    with socket.create_server(("127.0.0.1", 0)) as node_manager:
        monkeypatch.setenv("NM_HOST", "127.0.0.1")
        monkeypatch.setenv("NM_HTTP_PORT", str(node_manager.getsockname()[1]))
        asyncio.run(restart_under_the_watch())
    assert losses == ["lost"]

"""Notices when YARN has given up on this container's node, so that nothing runs on there unseen."""

import asyncio
import contextlib
import os
import signal
import time
from typing import Callable, Optional

_CONNECT_SECONDS = 15


async def watch(expiry_seconds: Optional[float], working_dir: str, on_lost: Callable[[], None]) -> None:
    """Calls `on_lost` once the node is lost. A NodeManager that restarts within the expiry keeps its containers."""
    host, port = os.environ.get("NM_HOST"), os.environ.get("NM_HTTP_PORT")
    last_seen = None
    while host and port and expiry_seconds:
        if is_removed(working_dir):
            return on_lost()
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(host, int(port)), _CONNECT_SECONDS)
            writer.close()
            last_seen = time.monotonic()
        except ConnectionRefusedError:
            # If it never answered, a firewall is in the way, and says nothing about the node.
            if last_seen and time.monotonic() - last_seen > expiry_seconds * 1.2:
                return on_lost()
        except (OSError, asyncio.TimeoutError):
            pass
        await asyncio.sleep(expiry_seconds / 10)
    return None


def kill_forgotten_master() -> None:
    """Kills Hadoop's service master if it is on this lost node, where it would ignore YARN and run for ever."""
    attempt = os.environ.get("CONTAINER_ID", "").rpartition("_")[0]
    for pid in filter(str.isdigit, os.listdir("/proc") if attempt else []):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if f"CONTAINER_ID={attempt}_000001".encode() in file.read().split(b"\0"):
                os.kill(int(pid), signal.SIGKILL)


def is_removed(working_dir: str) -> bool:
    """Whether the folder is gone. A NodeManager that restarts without recovery clears folders, but kills nothing."""
    try:
        # Docker's mount of a removed folder stays, with no links.
        return os.stat(working_dir).st_nlink == 0
    except OSError as error:
        return isinstance(error, FileNotFoundError)

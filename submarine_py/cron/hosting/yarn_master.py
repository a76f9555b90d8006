"""The scheduler's duties as an ApplicationMaster. It asks for no container, and only shows that it is alive."""

import logging
import os
import socket
import threading

from ...common import rpc
from . import process

log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 5


def main(number: int, scheduler_addresses: list[str]) -> None:
    client, leaving = rpc.ApplicationMasterClient(scheduler_addresses), threading.Event()
    client.register(os.environ.get("NM_HOST") or socket.gethostname(), 0, "")
    heartbeats = threading.Thread(target=_send_heartbeats, args=[client, leaving], daemon=True)
    heartbeats.start()
    process.main("yarn", number)
    leaving.set()
    heartbeats.join()
    client.finish("SUCCEEDED", "No schedule has work left, or a newer scheduler has taken over.")


def _send_heartbeats(client: rpc.ApplicationMasterClient, leaving: threading.Event) -> None:
    while not leaving.wait(_HEARTBEAT_SECONDS):
        try:
            client.allocate([], [])
        except rpc.AttemptEnded as error:
            log.error("YARN has ended or forgotten this scheduler: %s", error)
            os._exit(1)
        except OSError as error:
            log.warning("%s", error)

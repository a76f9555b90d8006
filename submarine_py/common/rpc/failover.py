"""Calls that are repeated, on each of a service's addresses in turn, until one answers."""

import time
from typing import Callable, List

from .connection import Connection
from .errors import NotSent, RpcError
from .protobuf import Fields, Message
from .sasl import Login

_TRY_AGAIN = ("StandbyException", "RetriableException", "NMNotYetReadyException")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Failover:
    """Only for calls that are safe to repeat. Each address is tried at least once."""

    def __init__(
        self, addresses: List[str], protocol: str, login: Callable[[], Login], patience: float, timeout: float
    ) -> None:
        if not addresses:
            raise ValueError(f"{protocol} needs an address")
        self._connections = [Connection(address, protocol, login, timeout) for address in addresses]
        self._patience = patience

    @property
    def address(self) -> str:
        """The one that answered last."""
        return self._connections[0].address

    def call(self, method: str, request: Fields) -> Message:
        deadline, pause, may_have_arrived = time.monotonic() + self._patience, _FIRST_PAUSE, False
        while True:
            faults = []
            for _ in range(len(self._connections)):
                try:
                    return self._connections[0].call(method, request)
                except RpcError as error:
                    if error.exception not in _TRY_AGAIN:
                        raise
                    faults.append(str(error))
                except ConnectionError as error:
                    may_have_arrived = may_have_arrived or not isinstance(error, NotSent)
                    faults.append(str(error))
                self._connections.append(self._connections.pop(0))
            if time.monotonic() + pause > deadline:
                raise (ConnectionError if may_have_arrived else NotSent)("; ".join(faults))
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

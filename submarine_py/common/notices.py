"""Posts one JSON message about a run to the user's receiver. Its URL is a secret, and is in no log."""

import base64
import json
import logging
import time
from typing import Any, Optional
from urllib.parse import unquote, urlsplit

from .protocol import Reason, State
from .protocol.formats import Receiver
from .protocol.wording import public_message
from .system import network

log = logging.getLogger(__name__)
CASES = ("success", "failure", "stall")
_TIMEOUT_SECONDS = 10
_PAUSES_BEFORE_TRIES = (0, 2, 6)
# After these answers, the receiver has not acted on the message.
_TRY_AGAIN = (429, 502, 503)


def post_end(receiver: Optional[Receiver], job: str, run_id: str, reason: str, message: str) -> None:
    state = Reason.of(reason).state
    case, text = "success" if state == State.SUCCEEDED else "failure", public_message(reason, message)
    post(receiver, case, f"{job} {state}: {text}", job=job, runId=run_id, status=state, reason=reason)


def post_stall(receiver: Optional[Receiver], job: str, run_id: str, message: str) -> None:
    post(receiver, "stall", f"{job}: {message}", job=job, runId=run_id, status=State.RUNNING, reason=None)


def post(receiver: Optional[Receiver], case: str, text: str, **fields: Any) -> None:
    """Never raises. It tries again only if the message is known not to have arrived."""
    if not receiver or case not in receiver.cases:
        return
    body = json.dumps({"text": text, "event": case, **fields}).encode()
    for pause in _PAUSES_BEFORE_TRIES:
        time.sleep(pause)
        try:
            status = _send(receiver, body)
        except Exception as error:
            cause = getattr(error, "reason", error)
            log.warning("The notice did not arrive: %s", getattr(cause, "strerror", None) or type(cause).__name__)
            if isinstance(cause, ConnectionRefusedError):
                continue
            return
        if status >= 300:
            log.warning("The notice's receiver answered with HTTP %d.", status)
        if status not in _TRY_AGAIN:
            return


def _send(receiver: Receiver, body: bytes) -> int:
    # Most masters send nothing, and these would add to their memory.
    import ssl
    from urllib import request

    url, headers = urlsplit(receiver.url), {"Content-Type": "application/json", "User-Agent": "submarine-py"}
    login, _, host = url.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(unquote(login).encode()).decode()
    proxies = {**request.getproxies(), **receiver.proxies}
    is_direct = request.proxy_bypass_environment(host, proxies)  # type: ignore[attr-defined]
    # With only these handlers, it follows no redirect, and returns an answer of any status.
    opener = request.OpenerDirector()
    opener.add_handler(request.ProxyHandler({} if is_direct else proxies))
    opener.add_handler(request.HTTPHandler())
    if url.scheme == "https":
        opener.add_handler(request.HTTPSHandler(context=ssl.create_default_context(cafile=network.system_bundle())))
    message = request.Request(url._replace(netloc=host).geturl(), body, headers)
    with opener.open(message, timeout=_TIMEOUT_SECONDS) as reply:
        return int(reply.status)

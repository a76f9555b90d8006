"""The few HTTP calls that setting up a cluster takes."""

import http.client
import json
from urllib.parse import urlsplit

from .errors import ClusterError


def request(method: str, url: str, body: bytes | None = None) -> bytes:
    """Call the cluster directly, whatever proxy is set, and follow one WebHDFS redirect."""
    status, location, answer = _exchange(method, url, None)
    if status == 307 and location:
        status, _, answer = _exchange(method, location, body)
    if status >= 300:
        raise ClusterError(f"{method} {url} answered {status}: {answer[:500].decode(errors='replace')}")
    return answer


def json_or_empty(url: str) -> dict:
    """For polling a daemon that may not be listening yet."""
    try:
        return json.loads(request("GET", url))
    except (OSError, ValueError, http.client.HTTPException, ClusterError):
        return {}


def _exchange(method: str, url: str, body: bytes | None) -> tuple[int, str | None, bytes]:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", body)
        response = connection.getresponse()
        return response.status, response.getheader("Location"), response.read()
    finally:
        connection.close()

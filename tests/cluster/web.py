"""The few HTTP calls that setting up a cluster takes."""

import http.client
import json
import ssl
import subprocess
from urllib.parse import urlsplit

from .errors import ClusterError
from .kerberos.realm import Realm
from .plan import SUPERUSER, Plan
from .tls import ca_bundle
from .tools import require

Answer = tuple[int, str | None, bytes]


def request(plan: Plan, method: str, url: str, body: bytes | None = None) -> bytes:
    """Call the cluster directly, whatever proxy is set, and follow one redirect."""
    exchange = _exchange_with_spnego if plan.variation.kerberos else _exchange
    status, location, answer = exchange(plan, method, url, None)
    if status == 307 and location:
        status, _, answer = exchange(plan, method, location, body)
    if status >= 300:
        raise ClusterError(f"{method} {url} answered {status}: {answer[:500].decode(errors='replace')}")
    return answer


def json_or_empty(plan: Plan, url: str) -> dict:
    """For polling a daemon that may not be listening yet."""
    try:
        return json.loads(request(plan, "GET", url))
    except (OSError, ValueError, http.client.HTTPException, ClusterError):
        return {}


def _exchange(plan: Plan, method: str, url: str, body: bytes | None) -> Answer:
    parts = urlsplit(url)
    if plan.variation.tls:
        trust = ssl.create_default_context(cafile=ca_bundle(plan))
        connection = http.client.HTTPSConnection(parts.netloc, timeout=30, context=trust)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", body)
        response = connection.getresponse()
        return response.status, response.getheader("Location"), response.read()
    finally:
        connection.close()


def _exchange_with_spnego(plan: Plan, method: str, url: str, body: bytes | None) -> Answer:
    """As the superuser, through curl: the standard library has no GSSAPI."""
    command = [require("curl", "curl"), "--disable", "--silent", "--show-error", "--max-time", "30", "--negotiate"]
    command += ["--user", ":", "--request", method, "--write-out", r"\n%{http_code} %{redirect_url}"]
    if plan.variation.tls:
        command += ["--cacert", str(ca_bundle(plan))]
    if body is not None:
        command += ["--header", "Content-Type: application/octet-stream", "--data-binary", "@-"]
    environment = Realm(plan).keytab_environment(SUPERUSER)
    try:
        result = subprocess.run([*command, url], input=body or b"", env=environment, capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{method} {url} got no answer.") from None
    if result.returncode:
        raise ClusterError(f"{method} {url} failed: {result.stderr.decode(errors='replace')}")
    answer, _, summary = result.stdout.rpartition(b"\n")
    status, _, location = summary.decode().partition(" ")
    return int(status), location or None, answer

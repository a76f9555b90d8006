"""One HTTP session for each Hadoop service: it carries the login, the timeout and plain error messages."""

import logging
import os
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError

from ..errors import ClusterUnavailable

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 10


class NotConnected(ClusterUnavailable):
    """No connection was made, so the request certainly had no effect."""


class Session:
    """Daemons on one host overwrite each other's login cookie, so services never share a session."""

    def __init__(self, service: str, hint: str, timeout: float) -> None:
        self._service = service
        self._hint = hint
        self._timeout = timeout
        self._session = requests.Session()

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        # A query may hold a token, so messages leave it out.
        log.debug("%s %s", method, url.partition("?")[0])
        timeout = options.pop("timeout", self._timeout)
        try:
            response = self._session.request(
                method,
                url,
                allow_redirects=False,
                timeout=(min(_CONNECT_SECONDS, timeout), timeout),
                **options,
            )
        except requests.RequestException as error:
            raise self.explain(error, url) from None
        if response.status_code == 401:
            raise ClusterUnavailable(
                f"The {self._service} at {urlsplit(url).netloc} refused the login. "
                "It asks for Kerberos, which this client does not speak."
            )
        return response

    def explain(self, error: requests.RequestException, url: str) -> ClusterUnavailable:
        where = f"the {self._service} at {urlsplit(url).netloc}"
        if isinstance(error, requests.exceptions.ProxyError | requests.exceptions.InvalidProxyURL):
            names = [name for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "all_proxy")]
            return NotConnected(
                f"Cannot reach {where} through the proxy in {' and '.join(names)}. "
                "Mend that variable, or add the cluster's hosts to no_proxy."
            )
        # urllib3 derives every failure to connect, a refusal included, from this class.
        connected = not isinstance(getattr(next(iter(error.args), None), "reason", None), ConnectTimeoutError)
        kind = ClusterUnavailable if connected else NotConnected
        return kind(f"Cannot reach {where}: {root_cause(error)}. {self._hint}")


def root_cause(error: BaseException) -> str:
    if isinstance(error, requests.Timeout):
        return "it did not answer in time"
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or type(error).__name__

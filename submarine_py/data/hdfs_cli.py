"""HdfsCLI's client, with its requests sent through our own login, TLS and failover."""

import re
import threading
from typing import Any
from urllib.parse import unquote

import hdfs
import requests

from ..common.files import Content
from ..common.files.web_service import Reply, TokenRefused
from ..errors import InvalidInput
from ..job import mask_text
from ..operations.error_translation import translate_errors
from ..store import HADOOP_SCHEMES, Locations, split_url
from ..store.hdfs import Sessions, hdfs_sessions


def make_client(locations: Locations, url: str | None) -> Any:
    if url is None:
        site = locations.site
        default = site.configuration.get("fs.defaultFS", "file:///")
        if split_url(default)[0] not in ("", "hdfs") or site.mount_table(*site.default_fs):
            raise InvalidInput(
                f"HdfsCLI needs one HDFS, and the default file system in {site.folder} is {mask_text(default)}. "
                "Name an HDFS, as in hdfs('hdfs://HOST:PORT')."
            )
    location = locations.on_hadoop(url or ".") if not url or split_url(url)[0] in HADOOP_SCHEMES else None
    if not location or not location.description:
        raise InvalidInput(f"{mask_text(str(url))!r} is not on HDFS. Write it like hdfs://HOST:PORT/folder.")
    urls = locations.route_to(location.description["urls"])
    sessions = hdfs_sessions(locations.site, locations.access, urls)
    session = _Session(sessions, locations.user, is_gateway=urls != location.description["urls"])
    # HdfsCLI prints its URLs, and a gateway's may hold a password.
    return hdfs.Client(";".join(re.sub("//[^/]*@", "//", each) for each in urls), location.path, session=session)


class _Session:
    """Stands in for HdfsCLI's `requests.Session`.

    Our WebHDFS client makes each request, since it waits out a failover and uses one delegation token for all files.
    HdfsCLI then gets the last response to that request, and reads it in its own way.
    """

    def __init__(self, sessions: Sessions, user: str, is_gateway: bool) -> None:
        self._sessions = sessions
        self._files = sessions.web_hdfs(self._send, user, is_gateway)
        self._this_thread = threading.local()

    def request(self, method: str, url: str, params: Any = None, **options: Any) -> requests.Response:
        with translate_errors():
            if params is None:  # This is the second step of a write, to the URL that the NameNode gave.
                return self._sessions.for_url(url).request(method, url, **options)
            query = {name: value for name, value in params.items() if value is not None}
            try:
                self._files.ask(method, unquote(url.partition(self._files.api)[2]), query.pop("op"), **query)
            except (ConnectionError, TokenRefused):
                raise
            except OSError:
                # HdfsCLI makes its own error of a refusal by HDFS, or passes over it.
                if b"RemoteException" not in self._this_thread.response.content:
                    raise
            response: requests.Response = self._this_thread.response
            return response

    def _send(self, method: str, url: str, content: Content | None) -> Reply:
        session = self._sessions.for_url(url)
        response = self._this_thread.response = session.request(method, url, stream=True)
        status, content_type = response.status_code, response.headers.get("Content-Type", "")
        if status == 200 and not content_type.startswith(("application/json", "text/html")) and "op=OPEN" in url:
            return Reply(200, None, iter([]))  # HdfsCLI reads the file.
        try:
            body = response.content
        except requests.RequestException as error:
            raise session.explain(error, url) from None
        if status == 307 and method != "GET":
            return Reply(200, None, iter([]))  # HdfsCLI follows the redirect, with the data to write.
        return Reply(status, response.headers.get("Location"), iter([body]))

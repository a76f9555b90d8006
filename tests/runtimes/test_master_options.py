"""Tuning the master's JVM must never cost the site its own options."""

import http.server
import json
import threading
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from submarine_py.hadoop.http import Access
from submarine_py.hadoop.resource_manager import ResourceManager
from submarine_py.runtimes.yarn import services
from submarine_py.runtimes.yarn.services import SITE_OPTIONS_KEY

STOCK = {"yarn.resourcemanager.hostname": "0.0.0.0"}


def test_the_sites_options_come_last():
    assert services.options("-XX:+UseG1GC -Xmx2g").endswith(" -XX:+UseG1GC -Xmx2g")


@pytest.mark.parametrize(
    ("settings", "otherwise", "expected"),
    [(STOCK | {SITE_OPTIONS_KEY: "-Da=b"}, 404, "-Da=b"), (STOCK, 404, ""), ({}, 404, None), ({}, 403, None)],
    ids=["set", "unset", "hidden by a gateway", "for admins only"],
)
def test_an_unset_value_is_told_from_an_unknown_one(tmp_path, settings, otherwise, expected):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            [key] = parse_qs(urlsplit(self.path).query)["name"]
            if key not in settings:
                return self.send_error(otherwise)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"property": {"value": settings[key]}}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = SimpleNamespace(
            resource_manager_urls=lambda: [f"http://127.0.0.1:{server.server_port}"],
            configuration={SITE_OPTIONS_KEY: "-Dstale=yes"},
            folder=tmp_path,
        )
        access = Access(timeout=60, verify=True, login=None, memory=tmp_path)
        found = ResourceManager(site, access, "alice").own_setting(SITE_OPTIONS_KEY)
        server.shutdown()
    assert found == expected

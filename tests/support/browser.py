"""Chromium, which may reach nothing but loopback."""

import os
import shutil
import subprocess
import tempfile

import lxml.html

from .parts import require

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


def open_page(url):
    """The document as the browser has built it."""
    require(shutil.which("chromium"), "Debian's chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        words = ["chromium", *FLAGS, *as_root, f"--user-data-dir={profile}", "--dump-dom", url]
        return lxml.html.fromstring(subprocess.run(words, capture_output=True, check=True, timeout=180).stdout.decode())

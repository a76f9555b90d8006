"""Chromium, which may reach nothing but loopback."""

import itertools
import json
import os
import shutil
import signal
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


class Tab:
    """A page that stays open, driven by the DevTools protocol over a pair of pipes."""

    def __init__(self, url):
        require(shutil.which("chromium"), "Debian's chromium")
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        words = ["chromium", *FLAGS, *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={self._profile.name}"]
        # Chromium wants them as descriptors 3 and 4.
        words = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *words, "--remote-debugging-pipe"]
        self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        self._numbers, self._session = itertools.count(1), {}
        target = self._call("Target.createTarget", url=url, width=1200, height=800, newWindow=True)
        self._session = self._call("Target.attachToTarget", flatten=True, **target)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process, self._profile:
            os.killpg(self._process.pid, signal.SIGKILL)

    def evaluate(self, expression):
        return self._call("Runtime.evaluate", expression=expression).get("result", {}).get("value")

    def press_shift_enter(self):
        for kind in ("rawKeyDown", "keyUp"):
            self._call("Input.dispatchKeyEvent", type=kind, modifiers=8, key="Enter", windowsVirtualKeyCode=13)

    def _call(self, method, **params):
        request = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            reply = json.loads(b"".join(iter(lambda: self._process.stdout.read(1) or b"\0", b"\0")))
            if reply.get("id") == request["id"]:
                return reply.get("result", {})

"""A real terminal: a tmux server of the test's own."""

import shlex
import shutil
import subprocess
import tempfile

from .parts import require
from .user import until


class Terminal:
    def __init__(self, user):
        require(shutil.which("tmux"), "tmux")
        self._user = user
        self._folder = tempfile.TemporaryDirectory()
        self._tmux("new-session", "-d", "-x", "170", "-y", "50", "-c", str(user.folder), "PS1='here> ' bash --norc")
        self.submarine = shlex.join(user.program)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._folder.cleanup()

    def type(self, line):
        self._tmux("send-keys", "-l", line)
        self.press("Enter")

    def press(self, key):
        self._tmux("send-keys", key)

    def resize(self, columns, rows):
        self._tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J")

    def expect(self, text):
        try:
            until(lambda: text in self.screen(), repr(text), seconds=90)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.screen()}") from None

    def _tmux(self, *words):
        words = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *words]
        return subprocess.run(words, env=self._user.env, check=True, capture_output=True, text=True, timeout=60).stdout


def assert_attach_is_a_real_terminal(user, job):
    with Terminal(user) as terminal:
        terminal.type(f"{terminal.submarine} attach {job}; echo left with $?")
        terminal.expect("Attaching to")
        terminal.type("echo $SUBMARINE_ROLE is $(stty size)")
        terminal.expect("master is 50 170")
        terminal.type("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; echo re''sized; sleep 600")
        terminal.resize(100, 30)
        terminal.expect("resized")
        until(
            lambda: terminal.press("C-c") or terminal.type("echo inter''rupted") or "interrupted" in terminal.screen(),
            "Ctrl-C",
            60,
        )
        terminal.type("exit 6")
        terminal.expect("left with 6")
        terminal.type("stty -a | grep -o ' icanon' | tr a-z A-Z")
        terminal.expect(" ICANON")

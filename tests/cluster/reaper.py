"""Usage: reaper.py PID_FILE COMMAND...

Runs the command in the background and adopts every orphan below it. So whatever a daemon starts stays a
descendant of this process, even after leaving its session and clearing its environment.
"""

import contextlib
import ctypes
import os
import subprocess
import sys

PR_SET_CHILD_SUBREAPER = 36


def main(pid_file: str, *command: str) -> None:
    started, announce = os.pipe()
    if os.fork():
        os.close(announce)
        sys.exit(0 if os.read(started, 1) else 1)
    os.setsid()
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("The kernel refused to make this process a subreaper.")
    daemon = subprocess.Popen(command, umask=0o022)
    with open(pid_file, "w") as file:
        file.write(str(daemon.pid))
    os.write(announce, b"!")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])

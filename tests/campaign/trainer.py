"""The command of every task: it writes checkpoints in place, and keeps a diary of what it really did."""

import hashlib
import json
import os
import signal
import sys
import time

CHECKPOINT_BYTES = 300_000
# Long enough for the agent to see a quiet moment, and copy.
STEP_SECONDS = 1.2
LONGEST_LIFE_SECONDS = 1800


def sealed(body: bytes) -> bytes:
    return body + hashlib.sha256(body).digest()


def is_whole(content: bytes) -> bool:
    return content == sealed(content[:-32])


class Trainer:
    def __init__(self) -> None:
        self.task = f"{os.environ['SUBMARINE_ROLE']}-{os.environ['SUBMARINE_INDEX']}"
        self.attempt = int(os.environ["SUBMARINE_ATTEMPT"])
        self.orders = json.loads(os.environ["ORDERS"])[self.task]
        self.evidence = os.environ["EVIDENCE"]
        self.told_to_stop = False

    def run(self) -> int:
        if self.orders["exits_0_at_sigterm"]:
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "told_to_stop", True))
        leave_a_daemon()
        self.tell("began")
        with open("payload", "rb") as payload:
            if not is_whole(payload.read()):
                self.tell("got-torn-input")
        step = 0
        while step < self.orders["steps"] or (self.is_held() and step < LONGEST_LIFE_SECONDS / STEP_SECONDS):
            self.save(f"step-{step % 3}")
            time.sleep(STEP_SECONDS)
            if self.told_to_stop:
                return 0
            step += 1
        if self.orders["exit_code"]:
            return self.orders["exit_code"]
        self.save("model")
        self.tell("finished")
        return 0

    def is_held(self) -> bool:
        """A held job never ends by itself, so that a task which nothing stops is seen to be left."""
        return self.attempt == 1 and os.path.exists(f"{self.evidence}/hold")

    def save(self, name: str) -> None:
        content = sealed(os.urandom(CHECKPOINT_BYTES))
        with open(f"{os.environ['SUBMARINE_OUTPUT_DIR']}/{self.task}.{name}", "wb", buffering=0) as file:
            file.write(content[: self.orders["bytes_before_stall"]])
            time.sleep(self.orders["stall_seconds"])
            file.write(content[self.orders["bytes_before_stall"] :])

    def tell(self, what: str) -> None:
        with open(f"{self.evidence}/diary", "a") as diary:
            diary.write(f"{what} {self.task} {self.attempt} {os.getpid()}\n")


def leave_a_daemon() -> None:
    """In a session of its own and with no parent, as torchrun's workers can be."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    os.setsid()
    if not os.fork():
        os.execvp("sleep", ["sleep", str(LONGEST_LIFE_SECONDS)])
    os._exit(0)


if __name__ == "__main__":
    sys.exit(Trainer().run())

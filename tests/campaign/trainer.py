"""The command of every task and trial: it writes checkpoints in place, and keeps a diary of what it really did."""

import fcntl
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
DATA_FOLDER = "data"


def sealed(body: bytes) -> bytes:
    return body + hashlib.sha256(body).digest()


def is_whole(content: bytes) -> bool:
    return content == sealed(content[:-32])


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Trainer:
    def __init__(self) -> None:
        self.trial = os.environ.get("SUBMARINE_TRIAL")
        task = f"{os.environ['SUBMARINE_ROLE']}-{os.environ['SUBMARINE_INDEX']}"
        self.name = f"trial-{self.trial}" if self.trial else task
        self.orders = json.loads(os.environ["ORDERS"])[self.name]
        self.evidence, self.outputs = os.environ["EVIDENCE"], os.environ["SUBMARINE_OUTPUT_DIR"]
        self.told_to_stop = False

    def run(self) -> int:
        if self.orders["exits_0_at_sigterm"]:
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "told_to_stop", True))
        leave_a_daemon()
        self.begin()
        try:
            return self.train()
        except FileNotFoundError:
            # A NodeManager that starts without its state deletes the working directories of running containers.
            self.tell("failed")
            raise

    def train(self) -> int:
        step = 0
        while step < self.orders["steps"] or (self.is_held() and step < LONGEST_LIFE_SECONDS / STEP_SECONDS):
            self.save(f"step-{step % 3}")
            time.sleep(STEP_SECONDS)
            if self.told_to_stop:
                return 0
            step += 1
        if self.orders["exit_code"]:
            self.tell("failed")
            return self.orders["exit_code"]
        self.tell("finished", model=self.save("model"), metrics=self.save_metrics())
        return 0

    def begin(self) -> None:
        names = os.listdir(DATA_FOLDER) if os.path.exists(DATA_FOLDER) else []
        data = {name: digest(read(f"{DATA_FOLDER}/{name}")) for name in names}
        self.tell("began", size=int(os.environ["SUBMARINE_SIZE"]), data=data)
        if not is_whole(read("payload")):
            self.tell("got-torn-input")
        # A trial's retry may overlap a start that was cut off, but a task's may not.
        if not self.trial:
            try:
                lock = os.open(f"{self.evidence}/{self.name}.lock", os.O_CREAT | os.O_WRONLY)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.tell("overlapped")

    def is_held(self) -> bool:
        """A held job never ends by itself, so that a task which nothing stops is seen to be left."""
        return self.orders["may_be_held"] and os.path.exists(f"{self.evidence}/hold")

    def save(self, name: str) -> str:
        content = sealed(os.urandom(CHECKPOINT_BYTES))
        with open(f"{self.outputs}/{self.name}.{name}", "wb", buffering=0) as file:
            file.write(content[: self.orders["bytes_before_stall"]])
            time.sleep(self.orders["stall_seconds"])
            file.write(content[self.orders["bytes_before_stall"] :])
        return digest(content)

    def save_metrics(self) -> dict:
        """They tell which parameter, and which start of the trial, they came from."""
        if not self.trial:
            return {}
        metrics = {"x": int(sys.argv[1]), "pid": os.getpid()}
        with open(f"{self.outputs}/metrics.json", "w") as file:
            json.dump(metrics, file)
        return metrics

    def tell(self, what: str, **facts: object) -> None:
        start = {"attempt": int(os.environ["SUBMARINE_ATTEMPT"]), "container": os.environ["LOG_DIR"]}
        entry = {"what": what, "name": self.name, **start, "pid": os.getpid(), "time": time.time(), **facts}
        with open(f"{self.evidence}/diary", "a") as diary:
            diary.write(json.dumps(entry) + "\n")


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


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

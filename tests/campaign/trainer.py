"""The command of every task and trial. It trains and saves as real programs do, and keeps a diary of what it did.

It runs on the node's own Python, and the judge reads checkpoints with the same `survey`.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import signal
import sys
import time

LONGEST_LIFE_SECONDS = 1800
DATA_FOLDER = "data"
KEPT_FOLDERS = 2
_TICK_SECONDS = 0.2
_PEER_SECONDS = 2.5


def sealed(body):
    return body + hashlib.sha256(body).digest()


def is_whole(content):
    return content == sealed(content[:-32])


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def stamp_of(content):
    """The step, attempt and number of ranks of the save that a whole file belongs to, and the file's name in it."""
    return tuple(json.loads(content.partition(b"\n")[0]))


def is_checkpoint(path):
    return path.startswith(("checkpoint-", "last.", "latest", "tmp-"))


def names_in_save(ranks, files):
    return {f"rank-{rank}.part-{part}" for rank in range(ranks) for part in range(files)}


def survey(contents, files):
    """Returns the step of the newest save among these files, and all that keeps them from being one snapshot."""
    contents = {path: content for path, content in contents.items() if is_checkpoint(path)}
    flaws = [f"{path} is torn" for path, content in contents.items() if not is_whole(content)]
    flaws += [f"{path} is a temporary file" for path in contents if path.startswith("tmp-")]
    stamps = {path: stamp_of(content) for path, content in contents.items() if is_whole(content)}
    latest, folders = stamps.pop("latest", (0,))[:3], {}
    for path, stamp in stamps.items():
        folders.setdefault(os.path.dirname(path), []).append(stamp)
    for folder, members in folders.items():
        save = max(members)[:3]
        missing = names_in_save(save[2], files) - {stamp[3] for stamp in members if stamp[:3] == save}
        flaws += [f"the save of step {save[0]} in ./{folder} lacks {min(missing)}"] if missing else []
    newest = max(stamps.values(), default=(0,))[:3]
    flaws += [f"latest is of step {latest[0]}, and the newest save of step {newest[0]}"] * (latest != newest)
    flaws += [f"deleted folders are back among {sorted(folders)}"] * (len(folders) > KEPT_FOLDERS)
    return newest[0], flaws


class Trainer:
    def __init__(self):
        env = os.environ
        self.trial, self.file = env.get("SUBMARINE_TRIAL"), os.path.basename(env.get("SUBMARINE_FILE", ""))
        task = f"{env['SUBMARINE_ROLE']}-{env['SUBMARINE_INDEX']}"
        self.name = self.file or (f"trial-{self.trial}" if self.trial else task)
        self.orders = json.loads(env["ORDERS"])
        self.evidence, self.outputs = env["EVIDENCE"], self.orders["save_folder"] or env["SUBMARINE_OUTPUT_DIR"]
        self.attempt, self.start = int(env["SUBMARINE_ATTEMPT"]), os.urandom(4).hex()
        self.is_alone = self.name != task
        self.rank = 0 if self.is_alone else int(env["SUBMARINE_RANK"])
        self.ranks = 1 if self.is_alone else int(env["SUBMARINE_SIZE"]) - self.orders["servers"]
        self.stopped_at, self.step, self.log = None, 0, None

    def run(self):
        if self.name == "follower-0":
            self.tell("followed", data={path: digest(content) for path, content in tree(DATA_FOLDER).items()})
            return 0
        leave_a_daemon()
        self.loaders = [start_loader() for _ in range(self.orders["loaders"])]
        if self.orders["at_sigterm"] != "dies":
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopped_at", self.stopped_at or time.monotonic()))
        try:
            self.begin()
            return self.serve() if self.name.startswith("ps-") else self.train()
        except (FileNotFoundError, ChildProcessError, TimeoutError):
            # A NodeManager that starts without its state deletes the working directories of running containers.
            self.tell("failed")
            raise
        finally:
            for loader in self.loaders:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(loader, signal.SIGKILL)

    def begin(self):
        self.step, flaws = survey(tree(self.outputs), self.orders["files"])
        data = {path: digest(content) for path, content in tree(DATA_FOLDER).items()}
        facts = {"flaws": flaws, "package": os.environ.get("PACKAGE", ""), "folder": os.getcwd()}
        self.tell("began", data=data, **facts)
        if self.orders["writes_settings"] and not self.rank:
            self.write("settings", "settings", 100)
        if not is_whole(read("payload")):
            self.tell("got-torn-input")
        # A trial's retry may overlap a start that was cut off, but a task's may not.
        if not self.is_alone:
            try:
                lock = os.open(f"{self.evidence}/{self.name}.lock", os.O_CREAT | os.O_WRONLY)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.tell("overlapped")

    def serve(self):
        while not self.stopped_at:
            time.sleep(_TICK_SECONDS)
        return 0

    def train(self):
        while True:
            if self.step < self.orders["steps"] or self.is_held():
                self.compute()
            is_done = self.step + 1 >= self.orders["steps"] and not self.is_held()
            wishes = self.meet("step", "stop" if self.stopped_at else "done" if is_done else "go")
            if "stop" in wishes and self.orders["at_sigterm"] != "saves":
                return 0
            self.step += 1
            if not self.file:
                self.save(is_at_stop="stop" in wishes)
            if self.trial:
                self.report()
            if "stop" in wishes:
                return 0
            if wishes[0] == "done":
                return self.finish()

    def is_held(self):
        """A held job never ends by itself, so that a task which nothing stops is seen to be left."""
        may_be_held = self.orders["held"] in (None, self.name) and self.step < LONGEST_LIFE_SECONDS / 6
        return may_be_held and os.path.exists(f"{self.evidence}/hold")

    def compute(self):
        for _ in range(round(self.orders["step_seconds"] / _TICK_SECONDS)):
            if self.stopped_at:
                break
            self.write_log()
            time.sleep(_TICK_SECONDS)
        if any(os.waitpid(loader, os.WNOHANG)[0] for loader in self.loaders):
            raise ChildProcessError("A data loader was killed.")

    def write_log(self):
        if self.orders["log"]:
            path = f"{self.orders['logdir'] or self.outputs}/{self.orders['log'].format(self.name)}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self.log = self.log or open(path, "ab", buffering=0)  # noqa: SIM115
            self.log.write(os.urandom(40) if self.orders["log_is_binary"] else b"step %d\n" % self.step)
            self.log = self.log if self.orders["log_stays_open"] else self.log.close()

    def meet(self, phase, wish="go"):
        """Returns each rank's wish. As in a collective, a rank waits for a dead peer until it is stopped itself."""
        if self.ranks == 1:
            return [wish]
        paths = [f"{self.evidence}/meetings/{self.attempt}.{self.step}.{phase}.{rank}" for rank in range(self.ranks)]
        os.symlink(wish, paths[self.rank])
        began = time.monotonic()
        while not all(map(os.path.islink, paths)):
            if self.stopped_at and time.monotonic() > max(began, self.stopped_at) + _PEER_SECONDS:
                raise TimeoutError("A peer has gone.")
            time.sleep(0.04)
        return list(map(os.readlink, paths))

    def save(self, is_at_stop):
        orders, folder = self.orders, f"checkpoint-{self.step}"
        self.tell("saving")
        prefix = f"{folder}/" if orders["has_folders"] else "last."
        temporary = "tmp-" * orders["renames"]
        for part in range(orders["files"]):
            name = f"rank-{self.rank}.part-{part}"
            stalls = not part and not is_at_stop and self.step % self.ranks == self.rank
            self.write(temporary + prefix + name, name, orders["bytes"], orders["stall_seconds"] * stalls)
            if temporary and not orders["has_folders"]:
                os.replace(f"{self.outputs}/{temporary}{prefix}{name}", f"{self.outputs}/{prefix}{name}")
        if temporary and orders["has_folders"]:
            os.rename(f"{self.outputs}/{temporary}{folder}", f"{self.outputs}/{folder}")
        self.meet("saved")
        if not self.rank:
            self.write("latest", "latest", 10)
        if not self.rank or orders["all_ranks_rotate"]:
            shutil.rmtree(f"{self.outputs}/checkpoint-{self.step - KEPT_FOLDERS}", ignore_errors=True)
        self.tell("saved", is_at_stop=is_at_stop)

    def write(self, path, name, size, stall=0):
        """A framework may compute, or wait for its GPU, in the middle of a file."""
        content = sealed(json.dumps([self.step, self.attempt, self.ranks, name]).encode() + b"\n" + os.urandom(size))
        os.makedirs(os.path.dirname(f"{self.outputs}/{path}"), exist_ok=True)
        with open(f"{self.outputs}/{path}", "wb", buffering=0) as file:
            file.write(content[: size // 2])
            time.sleep(stall)
            file.write(content[size // 2 :])
        return digest(content)

    def report(self):
        with open(f"{self.outputs}/metrics.jsonl", "a") as file:
            print(json.dumps({"step": self.step, "x": int(sys.argv[1]), "start": int(self.start, 16)}), file=file)

    def finish(self):
        if self.name == self.orders["failing"] and not self.file:
            self.tell("failed")
            return 3
        model = self.write(f"{self.name}.model", "model", 50_000, self.orders["stall_seconds"] * bool(self.file))
        self.tell("failed" if self.name == self.orders["failing"] else "finished", model=model)
        return 3 * (self.name == self.orders["failing"])

    def tell(self, what, **facts):
        start = {"attempt": self.attempt, "container": os.environ["LOG_DIR"], "pid": os.getpid(), "start": self.start}
        entry = {"what": what, "name": self.name, **start, "time": time.time(), "step": self.step, "size": self.ranks}
        with open(f"{self.evidence}/diary", "a") as diary:
            diary.write(json.dumps({**entry, **facts}) + "\n")


def read(path):
    with open(path, "rb") as file:
        return file.read()


def tree(root):
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(root, followlinks=True) for name in names)
    return {os.path.relpath(path, root): read(path) for path in paths}


def start_loader():
    """A child that dies of SIGTERM, and some seconds after its parent, as a DataLoader's workers do."""
    parent, pid = os.getpid(), os.fork()
    if not pid:
        while os.getppid() == parent:
            time.sleep(5)
        os._exit(0)
    return pid


def leave_a_daemon():
    """In a session of its own and with no parent, as torchrun's workers can be."""
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        return
    os.setsid()
    os.closerange(0, 3)
    if not os.fork():
        os.execvp("sleep", ["sleep", str(LONGEST_LIFE_SECONDS)])
    os._exit(0)


if __name__ == "__main__":
    sys.exit(Trainer().run())

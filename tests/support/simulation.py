"""A store and a cluster in memory, for what real ones cannot show: a year of ticks, paused or killed at any step."""

import errno
import itertools
import posixpath
import threading
from collections import Counter
from types import SimpleNamespace

from submarine_py.common.files import documents
from submarine_py.common.files.filesystem import Entry, FileSystem
from submarine_py.common.protocol import formats
from submarine_py.common.protocol.formats import CoordinatorAddress
from submarine_py.runtimes.base import Phase, Report, Request, Runtime
from submarine_py.store.locations import Location
from submarine_py.store.store import Store


class Killed(BaseException):
    pass


class Process(threading.Thread):
    """A thread that runs only when told to, one step at a time. A step is a request to the store or the cluster."""

    def __init__(self, work, lifetime=None):
        super().__init__(daemon=True)
        self._work, self._lifetime, self._allowed = work, lifetime, 0
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self.steps, self.is_over, self.error = 0, False, None
        self.start()

    def run(self):
        self._go.acquire()
        try:
            self._work()
        except Killed:
            pass
        except Exception as error:
            self.error = error
        self.is_over = True
        self._paused.release()

    def advance(self, steps=10**6):
        self._allowed = steps
        self._go.release()
        assert self._paused.acquire(timeout=120)
        if self.error:
            raise self.error

    def take_step(self):
        # Its clean-up code fails too, as after SIGKILL.
        if self.steps == self._lifetime:
            raise Killed
        if not self._allowed:
            self._paused.release()
            self._go.acquire()
        self._allowed -= 1
        self.steps += 1


def step():
    if isinstance(process := threading.current_thread(), Process):
        process.take_step()


class MemoryFiles(FileSystem):
    """A file system in memory. Folders are dicts, and files are (content, time)."""

    def __init__(self):
        self.root = {}
        self._clock = itertools.count()

    def find(self, path, make=False):
        node = self.root
        for name in filter(None, path.split("/")):
            node = node.setdefault(name, {}) if make else (node or {}).get(name)
        return node

    def put(self, path, data):
        self.find(posixpath.dirname(path), make=True)[posixpath.basename(path)] = data, next(self._clock)

    def stat(self, path):
        step()
        node = self.find(path)
        return None if node is None else _entry(posixpath.basename(path), node)

    def list(self, folder):
        step()
        return [_entry(name, node) for name, node in (self.find(folder) or {}).items()]

    def read(self, path, offset=0):
        step()
        if not (node := self.find(path)):
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        yield node[0][offset:]

    def write(self, path, content, mode=0):
        step()
        self.put(path, b"".join(content.chunks()))

    def rename(self, source, target, replace):
        step()
        node, parent = self.find(source), self.find(posixpath.dirname(target))
        if node is None or parent is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", source)
        if not replace and posixpath.basename(target) in parent:
            raise FileExistsError(errno.EEXIST, "Exists", target)
        parent[posixpath.basename(target)] = self.find(posixpath.dirname(source)).pop(posixpath.basename(source))

    def delete(self, path):
        step()
        (self.find(posixpath.dirname(path)) or {}).pop(posixpath.basename(path), None)

    def delete_if_empty(self, folder):
        step()
        return self.find(folder) == {} and self.find(posixpath.dirname(folder)).pop(posixpath.basename(folder)) == {}

    def make_folder(self, path, mode=0):
        step()
        self.find(path, make=True)


def _entry(name, node):
    return Entry(name, True, 0, 0) if isinstance(node, dict) else Entry(name, False, len(node[0]), node[1])


class MemoryCluster(Runtime):
    """A cluster in memory. Like YARN, it ignores a second start with the same id. It runs each run only once."""

    name = "memory"
    user = "alice"
    location = "memory"

    def __init__(self, settings):
        super().__init__(settings)
        self.files = MemoryFiles()
        self.store = Store(Location(self.files, "/store", "", {}))
        self.phases = {}
        self.running = {}
        self.executions = Counter()
        self.overlaps = []

    def reserve(self, job, run_id, is_scheduled, progress):
        step()
        return run_id

    def start(self, launch, request):
        step()
        if launch.application_id not in self.phases:
            self.phases[launch.application_id] = Phase.FAILED
            folder = self.files.find(launch.run_folder) or {}
            if formats.PLAN_FILE in folder and formats.COORDINATOR_FILE not in folder:
                self.files.put(
                    f"{launch.run_folder}/{formats.COORDINATOR_FILE}", documents.encode(CoordinatorAddress("ip", 1))
                )
                if self.running:
                    self.overlaps.append(launch.job.name)
                self.phases[launch.application_id] = Phase.RUNNING
                self.running[launch.application_id] = launch.run_folder
                self.executions[launch.job.name] += 1
        return launch.application_id

    def finish_all(self, now):
        state = formats.RunState({"worker-0": formats.TaskState()}, [], now, formats.Outcome("completed", "", now), now)
        while self.running:
            application_id, folder = self.running.popitem()
            self.files.put(f"{folder}/{formats.STATE_FILE}", documents.encode(state))
            self.phases[application_id] = Phase.SUCCEEDED

    def forget_finished(self):
        for application_id in self.phases.keys() - self.running.keys():
            del self.phases[application_id]

    def report(self, record):
        step()
        return (
            Report(phase=self.phases[record.run_id], application_id=record.run_id)
            if record.run_id in self.phases
            else None
        )

    def kill(self, record, diagnostics):
        step()
        if self.running.pop(record.run_id, None):
            self.phases[record.run_id] = Phase.KILLED

    def request(self, launch):
        return Request("memory", {})

    def _nothing(self, *_):
        return None

    def log_files(self, record):
        return SimpleNamespace(find_failure_cause=self._nothing)

    check = release_name = _nothing

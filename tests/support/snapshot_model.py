"""Plays training programs on disks in memory against the real rules of snapshots, and judges the five promises.

The judge keeps every state that one shared disk would have shown. A history has two attempts, each ended by a fault.
"""

import heapq
import itertools
import posixpath
import random
from collections import Counter
from types import SimpleNamespace

from submarine_py.agent.outputs import snapshots
from submarine_py.agent.outputs.committer import Committer, ManifestFile
from submarine_py.agent.outputs.disk import Changed, Restored
from submarine_py.agent.outputs.restoring import of_run
from submarine_py.agent.outputs.saving import Ending, Sender, send_last_look, set_aside
from submarine_py.agent.outputs.watching import Watcher
from submarine_py.common.checkpoints import commits
from submarine_py.common.checkpoints.mirror import list_snapshot
from submarine_py.common.checkpoints.scan import LocalFile, Scan, parents
from submarine_py.common.protocol import Manifest, StorePath
from tests.support.simulation import Killed, MemoryFiles

ROOT, RUN, MANIFEST = "/outputs", "run", "/manifests/run.json"
INTERVAL = 10
# The most that messages and uploads add to a promised time.
DELAYS = 1.5
FAULTS = ["success", "stop", "handled stop", "killed program", "lost task", "task in upload", "master in commit"]


class Store(MemoryFiles):
    """It can kill its caller at any request."""

    steps_left = None

    def __getattribute__(self, name):
        if name in ("write", "rename", "delete", "make_folder") and self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                self.steps_left = None
                raise Killed(name)
        return super().__getattribute__(name)

    def content(self, path):
        return self.find(path)[0]


class MemoryDisk:
    def __init__(self, clock):
        self.clock, self.paths, self.held, self.open = clock, {}, {}, {}
        self.numbers = itertools.count(1)

    def write(self, path, data, keep=False, mode=None):
        """Leaves the file open in that mode, if there is one."""
        node = self.paths.setdefault(path, SimpleNamespace(data=b"", inode=next(self.numbers)))
        node.data = node.data * keep + data
        node.modified = node.changed = self.clock()
        self.open.pop(path, None)
        self.open.update({path: mode == "a"} if mode else {})

    def rename(self, source, target):
        for path in [path for path in self.paths if source in (path, *parents(path))]:
            self.paths[target + path[len(source) :]] = node = self.paths.pop(path)
            node.changed = self.clock() if path == source else node.changed

    def remove(self, target):
        self.paths = {path: node for path, node in self.paths.items() if target not in (path, *parents(path))}

    def scan(self, restored):
        scan = Scan()
        for path, node in self.paths.items():
            scan.files[path], scan.sources[path], scan.changed_at[path] = describe(node), path, node.changed
            scan.folders.update(parents(path))
        return scan

    def orphans(self):
        return set()

    def is_unchanged(self, source, file):
        return True

    def writers(self):
        return self.open

    def read_part(self, source, start, end):
        return self.paths[source].data[start:end]

    def hold(self, source, file, as_copy):
        name, node = f"held:{next(self.numbers)}", self.paths[source]
        self.held[name] = SimpleNamespace(**vars(node)) if as_copy else node
        return name

    def release(self, held):
        self.held.pop(held, None)

    def chunks(self, source, file, is_log):
        node = self.held.get(source) or self.paths.get(source)
        if not node or (len(node.data) < file.size if is_log else describe(node)[:2] != file[:2]):
            raise Changed(source)
        yield node.data[: file.size]


def describe(node):
    return LocalFile(node.modified, len(node.data), node.inode)


def is_live(path):
    return path.startswith("live")


class Attempt:
    def __init__(self, history, number, restored):
        self.history, self.chance, self.store, self.number = history, history.chance, history.store, number
        self.now, self.queue, self.order = 1000.0 * number, [], itertools.count()
        self.fault, self.is_ending, self.has_master, self.timer = self.chance.choice(FAULTS), False, True, None
        self.tasks = {name: self.new_task(name, restored) for name in history.names}
        self.shared = MemoryDisk(lambda: self.now)
        for path, (data, _) in restored.items():
            self.shared.write(path, data)
        # Every state of the shared disk, and those between two saves with the times at which they came about.
        self.states, self.saved = [self.shared_state()], [(self.now, self.shared_state())]
        # With a commit for each task, each has rules and a committer of its own.
        groups = [[name] for name in history.names] if history.commits_per_task else [history.names]
        self.hosts = [(snapshots.Snapshots(group, INTERVAL, self.now), self.new_committer()) for group in groups]
        self.rules_of = {name: rules for group, (rules, _) in zip(groups, self.hosts, strict=True) for name in group}

    def new_task(self, name, restored):
        disk, held = MemoryDisk(lambda: self.now), {}
        for path, (data, version) in restored.items():
            disk.write(path, data)
            held[path] = Restored(describe(disk.paths[path]), version)
        sender = Sender(disk, self.store, commits.uploads_folder(ROOT, RUN), len(self.history.names) > 1)
        watcher = Watcher(disk, held, INTERVAL, self.now)
        return SimpleNamespace(
            name=name, disk=disk, watcher=watcher, sender=sender, sending=[], runs=True, lives=True, ending=None
        )

    def new_committer(self):
        committer = Committer(self.store, StorePath({}, ROOT), RUN, ManifestFile(self.store, MANIFEST))
        committer.take_over(self.number)
        return committer

    def shared_state(self):
        paths = self.shared.paths.items()
        return {path: node.data for path, node in paths if not is_live(path) and path not in self.shared.open}

    def after(self, seconds, work, *arguments):
        heapq.heappush(self.queue, (self.now + seconds, next(self.order), work, arguments))

    def play(self):
        self.after(0.5, self.run, self.train())
        for task in self.tasks.values():
            self.after(0.1, self.run, self.write_live_files(task))
        self.after(self.chance.uniform(1, 35), self.begin_fault)
        self.advance()
        while self.queue:
            self.now, _, work, arguments = heapq.heappop(self.queue)
            work(*arguments)
        assert not self.has_master or all(rules.is_over for rules, _ in self.hosts), "it never ended"

    def run(self, program):
        pause = next(program, None)
        if pause is not None:
            self.after(pause, self.run, program)

    def do(self, task, method, *arguments, **options):
        if task.runs:
            for disk in (task.disk, self.shared):
                getattr(disk, method)(*arguments, **options)
            self.states.append(self.shared_state())

    # The programs.

    def write_live_files(self, task):
        kinds, name = self.history.live_files, f"live-{task.name}"
        while task.runs and kinds:
            if "open log" in kinds:
                task.disk.write(f"{name}.any", b"a line\n", keep=True, mode=self.history.log_mode)
            if "closed log" in kinds:
                task.disk.write(f"{name}.bin", b"\0\1", keep=True)
            if "rewritten" in kinds:
                task.disk.write(f"{name}.json", b"%f" % self.now)
            yield 0.4

    def train(self):
        history, tasks = self.history, list(self.tasks.values())
        while not self.is_ending:
            yield self.chance.uniform(7, 12) if history.is_ever_quiet else self.chance.uniform(0.1, 0.9)
            if not self.is_ending or self.fault == "handled stop":
                yield from self.save(tasks)
        if self.fault in ("success", "handled stop"):
            for task in tasks:
                self.after(self.chance.uniform(0, 0.5), self.end, task, self.fault == "success", False)

    def save(self, tasks):
        history, step = self.history, next(self.history.steps)
        folder = f"step-{step}" if history.has_folders else "latest"
        files = [(task, f"{folder}/{task.name}.{part}") for task in tasks for part in range(history.parts)]
        for task, path in self.chance.sample(files, len(files)):
            temporary = path if history.in_place else f"{path}.tmp"
            self.do(task, "write", temporary, b"half of %d" % step, mode="w")
            yield self.chance.uniform(0, history.slowness)
            self.do(task, "write", temporary, b" and the rest.", keep=True)
            self.do(task, "rename", temporary, path)
            yield self.chance.uniform(0, history.slowness)
        # The barrier: with a task gone, the others fail here.
        if not all(task.runs for task in tasks):
            for task in tasks:
                self.after(self.chance.uniform(0, 0.2), self.end, task, False, False)
            return
        kept = {path.partition("/")[0] for path in self.shared.paths if path.startswith("step-")}
        for old in sorted(kept, key=lambda name: int(name[5:]))[: -history.keeps]:
            for task in tasks[:1] if history.chief_rotates else tasks:
                self.do(task, "remove", old)
        self.saved.append((self.now, self.shared_state()))

    # The faults.

    def begin_fault(self):
        victim = self.chance.choice(list(self.tasks.values()))
        if self.fault in ("task in upload", "master in commit"):
            self.doomed = self.fault
            self.after(3 * INTERVAL, self.stop_all)
        elif self.fault == "lost task":
            self.lose(victim)
        elif self.fault == "killed program":
            self.end(victim, False, True)
            self.after(self.chance.uniform(0.01, 0.5), self.stop_all)
        else:
            self.stop_all()

    doomed = stopped_at = None

    def stop_all(self):
        self.is_ending, self.doomed = True, None
        if self.fault != "success":
            self.stopped_at = self.stopped_at or self.now
            for task in filter(lambda task: task.runs, self.tasks.values()):
                task.watcher.observe(self.now)
        for task in self.tasks.values() if self.fault not in ("success", "handled stop") else ():
            self.end(task, False, True)

    def lose(self, task):
        task.runs = task.lives = False
        self.after(self.chance.uniform(0, 3), self.report, task.name, "ended", None, None)
        self.after(self.chance.uniform(3, 4), self.stop_all)

    def end(self, task, has_succeeded, was_killed):
        if task.runs:
            task.runs, task.disk.open = False, {}
            task.ending = Ending(self.now, has_succeeded, self.stopped_at, was_killed)
            self.after(0.6, self.report_last_look, task)

    def report_last_look(self, task):
        if not task.lives:
            return
        task.watcher.observe(self.now, is_last=True)
        view = task.watcher.last_view({})
        if self.has_master:
            last = send_last_look(task.watcher, task.sender, view, task.ending)
            self.after(0.05, self.report, task.name, "ended", last, None)
        else:
            set_aside(task.sender, view, self.store, ROOT, task.name)

    # The coordinator, and what it asks of the tasks.

    def report(self, name, method, *arguments):
        if self.has_master:
            arguments = (*arguments[:-1], self.now) if method != "sent" else arguments
            getattr(self.rules_of[name], method)(name, *arguments)
            self.advance()

    def advance(self):
        for rules, committer in self.hosts if self.has_master else ():
            for action in rules.advance(self.now):
                if isinstance(action, snapshots.AskForLook):
                    for name in action.tasks:
                        self.after(self.chance.uniform(0.001, 0.05), self.look, self.tasks[name], action.look)
                elif isinstance(action, snapshots.AskToSend):
                    task = self.tasks[action.task]
                    task.sending = [view for view in task.watcher.views.values() if view.id == action.view][:1]
                    self.after(self.chance.uniform(0.001, 0.5), self.upload, task)
                elif isinstance(action, snapshots.Commit):
                    self.after(self.chance.uniform(0.001, 0.5), self.commit, rules, committer, action)
            if rules.deadline is not None and rules.deadline != self.timer:
                self.timer = rules.deadline
                self.after(max(0, rules.deadline - self.now) + 1e-6, self.advance)

    def look(self, task, look):
        if task.runs and self.stopped_at is None:
            answer = task.watcher.look(look, self.now, task.sending)
            self.after(self.chance.uniform(0.001, 0.05), self.report, task.name, "looked", answer, None)
            self.judge_delay()

    def upload(self, task):
        if not task.lives or (task.ending and self.now > task.ending.time + 0.6):
            return
        if self.doomed == "task in upload":
            self.store.steps_left = self.chance.randrange(3)
        try:
            task.sender.forget_all_but(task.sending[0])
            part = task.sender.send(task.sending[0], task.watcher.release)
        except Changed:
            part = None
        except Killed:
            return self.lose(task)
        finally:
            self.store.steps_left, task.sending = None, []
        self.report(task.name, "sent", part)

    def commit(self, rules, committer, commit):
        if not self.has_master:
            return
        if self.doomed == "master in commit":
            self.store.steps_left = step = self.chance.randrange(20)
        try:
            done = committer.commit(*commit[:3])
        except Killed:
            self.history.kills[step] += 1
            self.has_master = False
            self.stop_all()
            return
        self.store.steps_left = None
        assert not done.refused and not done.conflicts
        self.judge_snapshot()
        rules.committed(None)
        self.advance()

    # The promises.

    def snapshot(self):
        """What a retry would get, by path: the content and its version."""
        commits.finish_commits(self.store, ROOT)
        plan, manifest = SimpleNamespace(resume=False, not_resumed=()), self.store.load(MANIFEST, Manifest)
        listing = of_run(list_snapshot(self.store, ROOT), plan, manifest, self.store.escape).items()
        return {path: (self.store.content(at), entry.version) for path, (at, entry) in listing if not entry.is_folder}

    def judge_snapshot(self):
        self.stored = state = {path: data for path, (data, _) in self.snapshot().items() if not is_live(path)}
        assert not any(data == b"foreign" for data in state.values()), "4: it has another run's file"
        assert all(data.endswith(b"the rest.") for data in state.values()), "1: a file is torn"
        if self.history.is_ever_quiet:
            assert state in [each for _, each in self.saved], "5: it is not the state of a quiet moment"
        elif self.history.has_folders and self.history.keeps > 1000:
            assert state in self.states, "5: one disk could not have shown it"

    stored = None

    def judge_delay(self):
        if self.doomed or self.is_ending or not all(task.runs for task in self.tasks.values()):
            return
        limit = INTERVAL * (1 if self.history.is_ever_quiet else 2) + DELAYS
        due = max((step_of(state) for time, state in self.saved[1:] if time < self.now - limit), default=0)
        assert step_of(self.stored or {}) >= due, "2: a finished checkpoint is late"

    def judge_end(self):
        self.judge_snapshot()
        kept = {self.store.content(f"{ROOT}/{path}") for path, entry in self.store.walk(ROOT) if not entry.is_folder}
        names = Counter(posixpath.basename(path) for path, _ in self.store.walk(ROOT))
        for task in filter(lambda task: task.lives, self.tasks.values()):
            for path, node in task.disk.paths.items():
                is_deleted = path not in self.shared.paths and not is_live(path)
                is_replaced = task.watcher.restored.get(path, (None,))[0] == describe(node)
                assert is_deleted or is_replaced or (node.data in kept and names[posixpath.basename(path)]), (
                    f"3: {path}"
                )
        if self.fault in ("success", "handled stop") and self.history.is_ever_quiet:
            assert self.stored == self.shared_state(), "the last save does not count"
        if self.fault == "stop" and self.history.is_ever_quiet and not self.history.in_place:
            due = max((step_of(state) for time, state in self.saved if time < self.stopped_at - 6.5), default=0)
            assert step_of(self.stored) >= due, "a checkpoint that was finished before the stop does not count"


def step_of(state):
    return max((int(data.split()[2]) for data in state.values()), default=0)


class History:
    def __init__(self, seed, kills, commits_per_task=False):
        self.chance = chance = random.Random(seed)
        self.kills, self.commits_per_task = kills, commits_per_task
        self.names = [f"rank{number}" for number in range(chance.choice([1, 2, 2, 3]))]
        self.is_ever_quiet, self.in_place = chance.random() < 0.85, chance.random() < 0.5
        self.has_folders, self.chief_rotates = chance.random() < 0.6, chance.random() < 0.5
        self.keeps, self.parts = chance.choice([1, 2, 10**6]), chance.randint(1, 2)
        self.slowness = chance.choice([0.01, 0.2, 0.6]) if self.is_ever_quiet else 0.01
        self.live_files = chance.sample(["open log", "closed log", "rewritten"], chance.randrange(3))
        self.log_mode = chance.choice("aw")
        self.steps, self.store = itertools.count(1), Store()
        for path in ("step-9000/rank0.0", "latest/rank0.0"):
            self.store.put(f"{ROOT}/{path}", b"foreign")

    def play(self):
        restored = {}
        for number in (1, 2):
            attempt = Attempt(self, number, restored)
            attempt.play()
            attempt.judge_end()
            restored = attempt.snapshot()
        commits.clear_up(self.store, ROOT, RUN)
        assert not any(name.startswith(".") for name in self.store.find(ROOT)), "a temporary file is left"
        contents = [
            self.store.content(f"{ROOT}/{path}") for path, entry in self.store.walk(ROOT) if not entry.is_folder
        ]
        assert contents.count(b"foreign") == 2, "another run's file is gone"


def play(seeds, commits_per_task=False):
    """Returns how often the master was killed at each step of a commit."""
    kills = Counter()
    for seed in seeds:
        try:
            History(seed, kills, commits_per_task).play()
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
    return kills

"""What a snapshot costs: a large checkpoint against curl, looks at many files and tasks, and a restart's fetch."""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from submarine_py.agent.outputs.disk import Disk, Root
from submarine_py.agent.outputs.snapshots import AskForLook, Snapshots
from submarine_py.agent.outputs.watching import Watcher
from submarine_py.common.protocol.snapshots import Look, Looked, ViewId
from tests.cluster.waiting import wait_for

from .bench import Bench
from .report import Row, capped, within
from .timing import interleaved
from .upload import put_by_curl

_MIB, _CHECKPOINT_BYTES = 2**20, 2 * 2**30
_LOOKS = 20
_RESTART_FILES, _RESTART_TASKS = 200, 4
_DIRECT = "--conf=submarine.yarn.submit=direct"


def measure(bench: Bench) -> Iterator[Row]:
    yield from _measure_checkpoint(bench)
    looks = interleaved(bench.rounds, {"many": lambda: _look(bench, 10_000), "few": lambda: _look(bench, 1000)})
    yield within("A look at 10,000 unchanged files", looks["many"], "1,000", looks["few"], 10, "ms")
    looks = interleaved(bench.rounds, {"many": lambda: _judge(2000), "few": lambda: _judge(200)})
    yield within("The coordinator's work for a look at 2,000 tasks", looks["many"], "200", looks["few"], 10, "ms")
    yield from _measure_requests(bench)


def _measure_checkpoint(bench: Bench) -> Iterator[Row]:
    source, note = bench.scratch / "checkpoint", bench.scratch / "snapshot-note"
    with open(source, "wb") as file:
        file.writelines([os.urandom(_MIB)] * (_CHECKPOINT_BYTES // _MIB))

    def store(beside: str) -> dict[str, float]:
        name = bench.new_name("snapshot")
        folder = f"/user/{bench.user}/{name}"
        url = f"{bench.cluster.namenode_url}/webhdfs/v1{folder}/model?op=GETFILESTATUS&user.name={bench.user}"
        script = Path(__file__).with_name("snapshot_script.py")
        command = shlex.join(map(str, [sys.executable, script, note, url, _CHECKPOINT_BYTES, beside]))
        flags = "--name", name, "--memory", "512Mi", "--checkpoint-path", folder, "--env=no_proxy=*", _DIRECT
        bench.submarine("submit", "plain", *flags, "--wait", command)
        bench.hdfs.delete(folder)
        bench.flush_disk()
        bench.settle()
        return dict(json.loads(note.read_text()))

    bench.flush_disk()
    contenders = {"ours": lambda: store("sleep")["seconds"], "curl": lambda: put_by_curl(bench, source).seconds}
    ours, curl = interleaved(bench.rounds, contenders).values()
    source.unlink()
    yield within("Storing a checkpoint of 2 GiB", ours, "`curl -T`", curl, 1.3)
    steps = store("step")
    yield Row(
        "The longest step beside that", f"{steps['beside'] * 1000:.0f} ms", f"alone: {steps['alone'] * 1000:.0f} ms"
    )


def _look(bench: Bench, count: int) -> float:
    root = bench.scratch / f"files-{count}"
    for number in range(0 if root.exists() else count):
        (root / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (root / str(number // 100) / str(number)).touch()
    watcher, times = Watcher(Disk([Root("", str(root.resolve()))]), {}, 30, time.time()), []
    watcher.observe(time.time())
    for number in range(1, _LOOKS + 1):
        began = time.process_time()
        watcher.look(Look(number, 3600, 0), time.time() + 60)
        times.append(time.process_time() - began)
    return sorted(times)[_LOOKS // 2] * 1000


def _judge(count: int) -> float:
    rules, began = Snapshots([f"worker-{number}" for number in range(count)], 30, 0), time.process_time()
    for now in range(60, 60 * (_LOOKS + 1), 60):
        (ask,) = (action for action in rules.advance(now) if isinstance(action, AskForLook))
        for task in ask.tasks:
            rules.looked(task, Looked(4, 4, ViewId()), now)
            rules.advance(now)
    return (time.process_time() - began) / _LOOKS * 1000


def _measure_requests(bench: Bench) -> Iterator[Row]:
    name, folder = bench.new_name("looks"), f"/user/{bench.user}/looks"
    flags = "--memory", "256Mi", "--checkpoint-path", folder, _DIRECT
    command = "cd $SUBMARINE_OUTPUT_DIR; touch $(seq 10000); sleep 5; touch last; sleep 3600"
    bench.submarine("submit", "plain", "--name", name, *flags, command)
    wait_for("the snapshot", lambda: bench.hdfs.stat(f"{folder}/last"), 1200)
    before, began = bench.name_node_operations(), time.monotonic()
    time.sleep(49)
    requests = bench.name_node_operations() - before
    bench.settle()
    bench.hdfs.delete(folder)
    work = f"NameNode requests in {time.monotonic() - began:.0f} s of looks at 10,000 files, all for a request to stop"
    yield capped(work, [requests], 5, "requests")

    write = f"cd $SUBMARINE_OUTPUT_DIR; for n in $(seq {_RESTART_FILES}); do echo $n > $n; done"
    bench.submarine("submit", "plain", "--name", bench.new_name("restart"), *flags, "--wait", write)
    reads = []
    for resume in ([], ["--resume"]):
        before = bench.name_node_operations(["GetBlockLocations"])
        size = "--workers", str(_RESTART_TASKS), "--retry", "1"
        fail_once = "[ $SUBMARINE_ATTEMPT = 2 ]"
        bench.submarine(
            "submit", "plain", "--name", bench.new_name("restart"), *flags, *size, *resume, "--wait", fail_once
        )
        reads.append(bench.name_node_operations(["GetBlockLocations"]) - before)
    # WebHDFS asks for a file's blocks twice: at the NameNode's redirect, and on the DataNode.
    work = f"Reads of each file, as {_RESTART_TASKS} tasks on a node resume and then restart"
    yield capped(work, [(reads[1] - reads[0]) / 2 / _RESTART_FILES], 1.1, "reads")

"""Comparing our logs with those of Hadoop's own command."""

import re

from . import hadoop
from .scenarios import ME
from .user import Started, until


def start_talkers(user):
    """Ten tasks, with binary output, one long enough for several chunks and blocks."""
    size = f"$([ {ME} = worker-3 ] && echo 3000000 || echo 100000)"
    return Started(
        user,
        "talk",
        f"head -c {size} /dev/urandom; printf 'LogContents:\\n%s' {ME} >&2",
        workers=10,
        resources="memory=128M",
    )


def ours(user, job, tasks):
    readers = {task: user.start("logs", job, "-i", task) for task in tasks}
    return {task: reader.result().ok().raw for task, reader in readers.items()}


def await_aggregation(cluster, application_id):
    def report():
        return hadoop.rm(cluster, f"/ws/v1/cluster/apps/{application_id}").json()["app"]

    until(lambda: report()["logAggregationStatus"] == "SUCCEEDED", "the logs' aggregation")


def hadoops(cluster, job):
    """Each task's stdout and then its stderr."""
    printed = cluster.yarn(
        "logs", "-applicationId", job["applicationId"], "-log_files", "stdout.txt", "stderr.txt"
    ).stdout
    header = rb"Container: (container_\w+) on .*\n.*\n=+\nLogType:(\S+)\n.*\nLogLength:(\d+)\nLogContents:\n"
    files = {(m[1].decode(), m[2]): printed[m.end() : m.end() + int(m[3])] for m in re.finditer(header, printed)}
    return {
        task["name"]: files[task["containerId"], b"stdout.txt"] + files[task["containerId"], b"stderr.txt"]
        for task in job["instances"]
    }


def assert_logs_match_hadoops(cluster, talkers):
    talkers.result().ok()
    tasks = [f"{talkers.name}-{task}" for task in ("master-0", *(f"worker-{n}" for n in range(9)))]
    at_the_end = ours(talkers.user, talkers.name, tasks)
    job = talkers.user.get(talkers.name)
    await_aggregation(cluster, job["applicationId"])
    assert len(at_the_end[tasks[4]]) > 3000000
    assert at_the_end == ours(talkers.user, job["applicationId"], tasks) == hadoops(cluster, job)

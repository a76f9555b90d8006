"""What the `data` commands and `--data` must do, on the local disk and on HDFS alike."""

import json
import os

from .frameworks import Submitted
from .scenarios import ME
from .user import unique

AWKWARD = ["a b.txt", "100%.txt", "a+b=c.txt", "%2F", "café/naïve ünï", "q?#&;'\".txt", "[x]{y}*"]
# Tells what the task finds in the folder that it is given.
SHOW = f"""python3 -c '
import json, os, sys
found = dict((os.path.relpath(os.path.join(p, n), sys.argv[1]), open(os.path.join(p, n)).read())
    for p, _, names in os.walk(sys.argv[1]) for n in names)
print(json.dumps(found))' >$SPOT/{ME}.$SUBMARINE_JOB.$SUBMARINE_ATTEMPT"""


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def store(user, files):
    """Returns the path of a new folder with these files, on the runtime's file system."""
    name = unique("data")
    for path, text in files.items():
        user.write(f"source-{name}/{path}", text)
    return user.run("data", "put", f"source-{name}", name).ok().out.strip()


def seen(job, task, attempt=1):
    return json.loads(job.user.evidence(f"{task}.{job.name}.{attempt}"))


def assert_round_trip(user):
    files = {name: name for name in AWKWARD} | {"empty": "", "deep/er/file": "x"}
    for path, text in files.items():
        user.write(f"tree/{path}", text)
    user.write("tree/tool", "#!/bin/sh", 0o755)
    (user.folder / "tree/hollow").mkdir()
    os.mkfifo(user.folder / "tree/pipe")
    there, count = unique("there"), len(files) + 1
    put = user.run("data", "put", "tree", there).ok()
    assert f"Copied {count} files" in put.err and "not plain files" in put.err
    assert f"Copied 0 files, 0B. Skipped {count}" in user.run("data", "put", "tree", there).ok().err
    user.write("tree/a b.txt", files["a b.txt"].upper())
    assert "Copied 1 file," in user.run("data", "put", "tree", there).ok().err

    user.run("data", "get", there, "back").ok()
    assert tree(user.folder / "back") == tree(user.folder / "tree")
    assert (user.folder / "back/hollow").is_dir() and os.access(user.folder / "back/tool", os.X_OK)
    assert not (user.folder / "back/empty").stat().st_mode & 0o111
    assert "Copied 0 files" in user.run("data", "get", there, "back").ok().err
    user.run("data", "get", f"{there}/*.txt", f"{there}/deep", "some/").ok()
    assert sorted(tree(user.folder / "some")) == sorted([*(n for n in AWKWARD if n.endswith(".txt")), "deep/er/file"])
    user.run("data", "get", f"{there}/deep", "back/tool").refused(2, "is a file")

    listed = user.run("data", "ls", "-R", there, "-o", "json").json()
    assert sorted(each["path"].partition(f"{there}/")[2] for each in listed if not each["isFolder"]) == sorted(
        [*files, "tool"]
    )
    assert "drwx" in user.run("data", "ls", there).ok().out
    (total,) = user.run("data", "du", there, "-o", "json").json()
    assert (total["files"], total["size"]) == (count, sum(len(t.encode()) for t in tree(user.folder / "tree").values()))
    assert user.run("data", "cat", f"{there}/[x]{{y}}*", f"{there}/{{deep/*/file,%2F}}").ok().out == "[x]{y}*%2Fx"
    user.run("data", "cat", there).refused(2, "is not a file")
    user.run("data", "ls", f"{there}/none*").refused(2, "Nothing matches")
    user.run("data", "ls", "s3a://bucket/x").refused(2, "not a path on HDFS")
    user.run("data", "rm", f"{there}/empty", f"{there}/deep").refused(2, "Add -r")
    user.run("data", "rm", "-r", ".").refused(2, "your jobs' records")
    assert len(user.run("data", "ls", "-R", there, "-o", "json").json()) == len(listed)
    user.run("data", "rm", "-r", there).ok()
    user.run("data", "ls", there).refused(2, "does not exist")


def start_sharded(user, *flags):
    """Returns a function that waits for the job, and checks it."""
    parts = {f"day={n % 3}/_hour={n % 2}/{AWKWARD[n % 4]}.{n}": "x" * n for n in range(20)}
    markers = dict.fromkeys(["_SUCCESS", "day=0/.part.crc", "_temporary/0/part"], "marker")
    whole = {name: name for name in AWKWARD} | {"_SUCCESS": ""}
    shards, shared = store(user, parts | markers), store(user, whole)
    data = ["--data-shard", f"{shards}:in/part", "--data", f"{shared}:in/all", "--data", f"{shared}/a b.txt:in/"]
    command = f"mkdir copy && cp -rL in/* copy && stat -Lc %i in/all/_SUCCESS > $SPOT/inode.{ME} && {SHOW} copy"
    command += "; chmod -R u+w copy; rm -r copy"
    job = Submitted(user, "pytorch", "--workers", 3, *data, *flags, command)

    def check():
        job.result().ok()
        tasks = ("master-0", "worker-0", "worker-1")
        shares = [{p[5:]: text for p, text in seen(job, task).items() if p.startswith("part/")} for task in tasks]
        assert sorted(item for share in shares for item in share.items()) == sorted(parts.items())
        sizes = [sum(map(len, share.values())) for share in shares]
        assert max(sizes) - min(sizes) <= 2
        expected = {f"all/{name}": text for name, text in whole.items()} | {"a b.txt": "a b.txt"}
        assert all(expected.items() <= seen(job, task).items() for task in tasks)
        assert len({user.evidence(f"inode.{task}") for task in tasks}) == 1, "a node fetches it once"

    return check


def assert_one_job_feeds_the_next(user):
    out = "$SUBMARINE_OUTPUT_DIR"
    first = Submitted(
        user, "tf", f"mkdir {out}/step-2; echo w > {out}/step-2/a:b; ln -s step-2 {out}/latest; echo m > {out}/m"
    )
    first.result().ok()
    source = f"job:{first.name}"
    data = [f"--data={source}{part}" for part in ("", "/m", "/latest:ckpt", "/step*/a*:globbed")]
    second = Submitted(user, "tf", *data, f"echo $(cat {first.name}/latest/a:b m ckpt/a:b globbed/step-2/a:b)")
    second.result().ok()
    assert user.run("logs", second.name).ok().out == "w m w w\n"
    user.job("j", "true", "--data", f"{source}/nothing").refused(2, "no outputs at nothing")
    user.job("j", "true", "--data", "job:nobody").refused(2, "no job named 'nobody'")
    user.job(first.name, "true", "--data", source).refused(2, "its own data")

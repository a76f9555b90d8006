"""`submarine map`: a command or a function for each file, with the results in one folder."""

import contextlib
import io
import os
import shutil
import signal

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from submarine_py import FileMap, Job
from tests.support import data, hadoop
from tests.support.parts import REPOSITORY
from tests.support.pipelines import lines, small, step
from tests.support.scenarios import after
from tests.support.user import User, unique, until

NAME = '$(basename "$SUBMARINE_FILE")'
UPPER = f'echo "{NAME}" >> $SPOT/began; tr a-z A-Z < %file% > "$SUBMARINE_OUTPUT_DIR/{NAME}.out"; ! grep -q bad %file%'


def run_map(user, source, command, *flags, name="m"):
    return user.run("map", "--name", name, *small(user), "--wait", *flags, source, command)


def results(user, name="m"):
    folder = user.folder / unique("got")
    user.run("download", name, folder).ok()
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def began(user):
    found = sorted(lines(user, "began"))
    (user.folder / "began").unlink(missing_ok=True)
    return found


def test_one_file_fails_alone_and_resume_does_only_what_is_new_changed_or_failed(anywhere):
    name, odd = unique("m"), "it's $(a) b"
    source = data.store(anywhere, {"a": "one", "b": "bad", odd: "odd", "c": "old", "_SUCCESS": "", "deep/d": ""})
    failed = run_map(anywhere, source, UPPER, "--parallel", 2, "--retry", 1, name=name)
    assert failed.code == 1 and "1 of 5 files failed: b exited with code 1." in failed.out
    assert began(anywhere) == ["a", "b", "b", "c", "d", odd]
    assert results(anywhere, name) == {"a.out": "ONE", "c.out": "OLD", "d.out": "", f"{odd}.out": "ODD"}
    assert "5: 4 succeeded, 1 failed, 0 running" in anywhere.run("get", name).out
    anywhere.run("data", "rm", f"{source}/b", f"{source}/c").ok()
    for file, text in {"b": "mended", "c": "new text", "e": "added"}.items():
        anywhere.run("data", "put", anywhere.write(file, text), f"{source}/{file}").ok()
    assert "All 6 files are done, 3 of them before" in run_map(anywhere, source, UPPER, "--resume", name=name).ok().out
    assert began(anywhere) == ["b", "c", "e"]
    expected = {
        "a.out": "ONE",
        "b.out": "MENDED",
        "c.out": "NEW TEXT",
        "d.out": "",
        "e.out": "ADDED",
        f"{odd}.out": "ODD",
    }
    assert results(anywhere, name) == expected | {"_SUCCESS": ""}
    run_map(anywhere, source, UPPER, "--resume", name=name).ok()
    assert began(anywhere) == [] and "Warning" not in anywhere.run("delete", name, "--purge").ok().err


def test_batches_are_fetched_in_turn_and_a_changed_one_is_replaced_whole(local):
    for number in range(7):
        local.write(f"in/{number}", f"{number}\n")
    command = (
        "ls $SUBMARINE_INPUT_DIR | xargs >> $SPOT/began; cat %files% > $SUBMARINE_OUTPUT_DIR/part-$SUBMARINE_BATCH"
    )
    flags = "--batch-size", 3, "--checkpoint-path", "out"
    run_map(local, "in/*", command, *flags).ok()
    assert began(local) == ["0 1 2", "3 4 5", "6"]
    run_map(local, "in/*", command, *flags).refused(2, "has files already", "--resume")
    local.write("in/4", "four\n")
    run_map(local, "in", command, *flags, "--resume", name="another").ok()
    assert began(local) == ["3 4 5"]
    rows = [row for path in (local.folder / "out").glob("part-*") for row in path.read_text().split()]
    assert sorted(rows) == ["0", "1", "2", "3", "5", "6", "four"]
    assert "Warning" in local.run("delete", "m", "--purge").ok().err
    assert "Warning" not in local.run("delete", "another", "--purge").ok().err and not (local.folder / "out").exists()


def test_two_inputs_with_one_result_name_fail_the_later_and_overwrite_nothing(local):
    for name in "abc":
        local.write(f"in/{name}", name)
    command = f"cd $SUBMARINE_OUTPUT_DIR; cp %file% .; test {NAME} = c || cp %file% same"
    assert (
        "1 of 3 files failed: b wrote same, but another input wrote that name"
        in run_map(local, "in", command, "--retry", 2).out
    )
    assert results(local) == {"a": "a", "same": "a", "c": "c"}
    assert run_map(local, "in", command, "--resume").code == 1 and results(local)["same"] == "a"


def test_a_result_that_was_deleted_is_made_again(local):
    local.write("in/a", "a"), local.write("in/b", "b")
    run_map(local, "in", UPPER, "--checkpoint-path", "out").ok()
    began(local), (local.folder / "out/b.out").unlink()
    run_map(local, "in", UPPER, "--checkpoint-path", "out", "--resume").ok()
    assert began(local) == ["b"]


def test_what_a_command_leaves_in_its_folder_is_kept_and_the_next_does_not_see_it(local):
    local.write("in/a", "a"), local.write("in/b", "b")
    local.write("project/run.sh", 'test ! -e scratch -a ! -e scores; mkdir scores; cp "$1" scores; cp "$1" scratch')
    local.run(
        "map",
        "--name",
        "m",
        "--code",
        "project",
        "--save",
        "scores",
        "--wait",
        "in",
        "--",
        "sh",
        "-e",
        "run.sh",
        "%file%",
    ).ok()
    found = results(local)
    assert (found["scores/a"], found["scores/b"]) == ("a", "b")
    assert sorted(text for path, text in found.items() if path.startswith("_working-dir/")) == ["a", "b"]


def test_get_counts_the_files_and_a_stop_keeps_those_that_are_done(local):
    for name in "abc":
        local.write(f"in/{name}", name)
    local.run("map", "--name", "m", *small(local), "in", f"{UPPER}; test {NAME} = a || sleep 600").ok()
    until(lambda: "Files: 1 of 3 done, 0 failed, 1 under way." in local.run("get", "m").out, "the count")
    local.run("stop", "m").ok()
    assert results(local) == {"a.out": "A"}


def test_time_limits_fail_fast_and_a_deleted_input(local):
    local.write("in/a"), local.write("in/b")
    out = run_map(local, "in", f"test {NAME} = b || sleep 600; : %file%", "--file-timeout", "1s").out
    assert "1 of 2 files failed: a ran for longer than its limit of 1 s." in out
    assert "for --fail-fast" in run_map(local, "in", "echo oops >&2; test ! -e %file%", "--fail-fast").out
    assert "b could not be fetched" in run_map(local, "in", "rm -f $SPOT/in/b %file%").out


def test_results_that_cannot_be_put_in_place_fail_the_job(local):
    local.write("in/a")
    command = "mkdir -p $SPOT/out/r/taken; touch $SUBMARINE_OUTPUT_DIR/r; : %file%"
    assert "cannot use its folder of results: r:" in run_map(local, "in", command, "--checkpoint-path", "out").out
    assert local.get("m")["reason"] == "outputs_not_saved" and not (local.folder / "out/_SUCCESS").exists()


def test_it_maps_the_outputs_of_a_job_that_is_still_live(anywhere):
    first, name = unique("first"), unique("m")
    step(anywhere, first, f"{after('go')}; cd $SUBMARINE_OUTPUT_DIR; printf a > a; printf b > b").ok()
    anywhere.run("map", "--name", name, *small(anywhere), f"job:{first}", UPPER).ok()
    anywhere.write("go")
    anywhere.run("wait", name).ok()
    assert results(anywhere, name) == {"a.out": "A", "b.out": "B", "_SUCCESS": ""}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["in", "true"], "does not use its file"),
        (["in", "--batch-size", 2, "cat %file%"], "Write %files%"),
        (["in", "--batch-size", 0, "cat %files%"], "from 1 to 5,000"),
        (["nowhere", "cat %file%"], "does not exist"),
        (["job:nobody", "cat %file%"], "no job named 'nobody'"),
        (["in"], "no command"),
    ],
)
def test_bad_input_is_refused(local, words, cause):
    local.write("in/a")
    local.run("map", *small(local), *words).refused(2, cause)


def test_a_class_keeps_its_model_between_files_and_survives_an_error_and_a_crash(local, client_of):
    class Scorer:
        def __init__(self, prefix):
            self.prefix, self.calls = prefix, 0

        def __call__(self, file, output_dir):
            self.calls += 1
            (output_dir / file.name).write_text(f"{self.prefix}{self.calls}")
            if file.name == "b":
                raise KeyError("no such column")
            if file.name == "d":
                os._exit(3)

    for name in "abcde":
        local.write(f"in/{name}")
    client = client_of(local)
    ended = client.wait(client.submit(Job.from_function(Scorer, args=["call "], name="m", map=FileMap("in"))))
    assert "2 of 5 files failed: b raised KeyError." in ended.message and "no such column" in ended.stderr_tail
    assert results(local) == {"a": "call 1", "c": "call 3", "e": "call 1"} and ended.files.failed == 2

    def count(files, output_dir, word):
        (output_dir / files[0].name).write_text(f"{len(files)} {word}")

    job = Job.from_function(count, kwargs={"word": "files"}, name="m", map=FileMap("in", batch_size=3), workers=2)
    assert client.wait(client.submit(job)).state == "SUCCEEDED"
    assert results(local) == {"a": "3 files", "d": "2 files", "_SUCCESS": ""}


@pytest.mark.cluster
def test_a_new_master_does_no_finished_file_again(cluster, tmp_path):
    alice, name = User(tmp_path, cluster.environment()), unique("m")
    source = data.store(alice, dict.fromkeys("abcd", "x"))
    alice.run(
        "map", "--name", name, *small(alice), "--retry", 1, source, f"{UPPER}; test {NAME} != c || {after('go')}"
    ).ok()
    until(lambda: "c" in lines(alice, "began") and len(results(alice, name)) == 2, "two results")
    hadoop.process_of(hadoop.applications_named(cluster, name)[0], "--master").kill()
    until(lambda: lines(alice, "began").count("c") == 2, "the next master")
    alice.write("go")
    alice.run("wait", name).ok()
    assert began(alice) == ["a", "b", "c", "c", "d"] and len(results(alice, name)) == 5


@pytest.mark.variation
@pytest.mark.timeout(1800)
def test_a_real_model_embeds_each_row_once_through_a_killed_container_and_a_bad_file(cluster, tmp_path):
    def parquet(number):
        rows = [{"id": 10 * number + row, "text": f"Review {row} of film {number} is good."} for row in range(10)]
        pq.write_table(pa.Table.from_pylist(rows), content := io.BytesIO())
        return content.getvalue()

    alice, name = User(tmp_path, cluster.environment() | {"UV_PYTHON_DOWNLOADS": "never"}), unique("embed")
    source = f"/user/alice/{name}"
    for number in range(20):
        hadoop.put(cluster, f"{source}/{number:02}.parquet", b"cut off" if number == 13 else parquet(number))
    shutil.copy(REPOSITORY / "examples/embed/embed.py", tmp_path)
    alice.write(".gitignore", "submarine-home\n")
    flags = (
        "--name",
        name,
        "--parallel",
        3,
        "--retry",
        1,
        "--memory",
        "1536Mi",
        "--hf-model",
        "sentence-transformers/all-MiniLM-L6-v2",
    )
    words = "map", *flags, source, "--", "python", "embed.py", "%file%"
    alice.run(*words).ok()
    until(lambda: (alice.get(name)["files"] or {}).get("succeeded", 0) >= 3, "the first results", 900)
    container = alice.get(name)["instances"][1]["containerId"]
    for process in hadoop.processes_of(hadoop.applications_named(cluster, name)[0]):
        with contextlib.suppress(psutil.Error):
            if process.environ().get("CONTAINER_ID") == container:
                process.send_signal(signal.SIGKILL)
    until(lambda: alice.get(name)["status"] == "FAILED", "the end", 900)
    events = alice.run("get", name, "-e").out
    assert "1 of 20 files failed: 13.parquet exited" in events and "lost its container" in events
    hadoop.hdfs(cluster, f"{source}/13.parquet", "DELETE", "DELETE")
    hadoop.put(cluster, f"{source}/13.parquet", parquet(13))
    assert "All 20 files are done, 19 of them before" in alice.run(words[0], "--resume", "--wait", *words[1:]).ok().out
    alice.run("download", name, "got").ok()
    table = pq.read_table(tmp_path / "got")
    assert sorted(table["id"].to_pylist()) == list(range(200)) and len(table["embedding"][0]) == 384
    assert (tmp_path / "got/_SUCCESS").exists()

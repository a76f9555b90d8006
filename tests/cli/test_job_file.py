import pytest

from submarine_py import InvalidInput
from submarine_py.cli.java import job_file
from tests.support.parts import REPOSITORY

SAMPLE = (REPOSITORY / "examples/tensorflow/job.yaml").read_text()


def read(tmp_path, content):
    (tmp_path / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return job_file.read(str(tmp_path / "job.yaml"))


@pytest.mark.parametrize(
    "variant",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        "---\n\n" + SAMPLE.replace("\n", "  \n\n"),
        SAMPLE.replace("launch_cmd", "launchCmd").replace("tensorBoard", "tensor_board").replace("spec:", "SPEC:"),
        SAMPLE.replace("replicas: 2", 'replicas: "2"').replace("finish: true", "finish: Yes"),
    ],
    ids=["windows", "utf-16", "spaces", "spellings", "values"],
)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, variant):
    assert read(tmp_path, variant) == read(tmp_path, SAMPLE)


def test_text_stays_as_typed(tmp_path):
    fields = read(tmp_path, "configs:\n  envs: {A: 010, B: 1.10, C: yes, D: null, E: , F: 2026-01-01}")
    assert fields == {"envs": {"A": "010", "B": "1.10", "C": "yes", "D": "null", "E": "", "F": "2026-01-01"}}


def test_anchors_merge(tmp_path):
    fields = read(tmp_path, "roles:\n  worker: &w {replicas: 2, launch_cmd: a}\n  ps: {<<: *w, replicas: 1}")
    assert (fields["num_ps"], fields["ps_launch_cmd"]) == (1, "a")


@pytest.mark.parametrize(("text", "on"), [("tensorBoard: {}", True), ("tensorBoard:", False)])
def test_any_mapping_turns_tensorboard_on(tmp_path, text, on):
    assert read(tmp_path, text).get("tensorboard", False) == on


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("# nothing", "is empty"),
        ("roles:\n  worker:\n    cmd: x", "unknown key roles.worker.cmd. The valid keys there are replicas, resources"),
        ("roles:\n  worker:\n    replicas: two", "roles.worker.replicas must be a whole number"),
        ("configs:\n  localizations:\n    - a: b", "no space after a colon"),
        ("configs:\n  envs:\n    - A=1", "NAME: VALUE"),
        ("spec:\n\tname: x", "line 2.*not tabs"),
        ("spec:\n  name: caf\xe9 ".encode("latin-1"), "Save it as UTF-8"),
        ("spec: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("spec:\n  name:\xa0x\n  framework: y", "non-breaking spaces"),
        ("- a", "must be a mapping"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words):
        read(tmp_path, content)

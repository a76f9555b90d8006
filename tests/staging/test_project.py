import io
import subprocess
import tarfile

import pytest

from submarine_py import InvalidInput
from submarine_py.settings import Settings
from submarine_py.staging.sources.project import commit_of, open_project


def sent(folder, taken=(), **settings):
    item = open_project(str(folder), taken, Settings(overrides=settings))
    return sorted(
        each.name for each in tarfile.open(fileobj=io.BytesIO(b"".join(item.content.chunks()))) if each.isfile()
    )


def git(folder, *words):
    words = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "core.quotePath=false",
        *words,
    ]
    return subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("below", ["", "src"])
def test_it_leaves_out_what_git_does(local, below):
    git(local.folder, "init")
    local.write(".gitignore", "\ufeff# data\r\n*.log\r\n!keep.log  \r\n/top\r\nbuild/\r\nsrc/gen*\r\n**/é/*.bin\r\n")
    local.write("src/.gitignore", "!wanted.log\n/own\n")
    local.write(".git/info/exclude", "private\n")
    names = ["a.py", "a.log", "keep.log", "wanted.log", "top", "build/keep.log", "own", "gen.py", "private", "é/a.bin"]
    for name in (f"{folder}{name}" for folder in ("", "src/", "src/deep/") for name in names):
        local.write(name)
    local.write("src/other/build")
    expected = git(local.folder / below, "ls-files", "--others", "--exclude-standard").splitlines()
    assert sent(local.folder / below) == sorted(expected) and 8 < len(expected) < 20


def test_it_leaves_out_environments_and_what_the_job_puts_in_their_place(local):
    for name in ("a.py", "env/pyvenv.cfg", "conda/conda-meta/x", "__pycache__/a", "data/big", "b.bin", "c.bin"):
        local.write(name)
    local.write(".gitignore", "*.bin")
    local.write(".submarineignore", "!c.bin\n.*")
    assert sent(local.folder, ["data"]) == ["a.py", "c.bin"]


def test_too_much_and_a_home_are_refused_with_their_largest_parts(local, monkeypatch):
    local.write("runs/1/model", bytes(2**21))
    local.write("train.py", "pass")
    with pytest.raises(InvalidInput, match=r"parts are runs/ \(2.0 MiB in 1 file\), train.py.*\.gitignore"):
        sent(local.folder, **{"submarine.code.max-size-mb": "1"})
    monkeypatch.setenv("HOME", str(local.folder))
    with pytest.raises(InvalidInput, match=r"your whole home.*parts are runs/"):
        sent(local.folder)


def test_the_commit_says_whether_the_folder_differs_from_it(local):
    local.write("a.py")
    assert commit_of(str(local.folder)) is None
    for words in (["init"], ["add", "."], ["commit", "-m", "one"]):
        git(local.folder, *words)
    commit = git(local.folder, "rev-parse", "HEAD").strip()
    assert commit_of(str(local.folder)) == commit
    local.write("b.py")
    assert commit_of(str(local.folder)) == f"{commit}-dirty"

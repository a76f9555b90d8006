import io
import logging
import os
import random
import shutil
import subprocess
import tarfile

import pytest

from submarine_py import InvalidInput
from submarine_py.settings import Settings
from submarine_py.staging.sources.project import commit_of, open_project
from tests.support.user import unique


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The developer's own git settings must not count."""
    monkeypatch.setenv("HOME", str(folder := tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (folder / ".config/git").mkdir(parents=True)
    return folder


def unpacked(item):
    return tarfile.open(fileobj=io.BytesIO(b"".join(item.content.chunks())))


def sent(folder, taken=(), **settings):
    item = open_project(str(folder), taken, Settings(overrides=settings))
    return sorted(each.name for each in unpacked(item) if each.isfile())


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


NAMES = ["a", "b.py", "c.log", "out", "é x", "data"]
PATTERNS = [*NAMES, "*", "*/", "*.py", "*.log", "out*", "a/*", "**/data", "a/**", "*.[a-Z]y", "?", "data/b.py", "\\!a"]


def make_tree(root, chance):
    """Makes a repository with ignore files at several depths, and some files that it tracks all the same."""

    def patterns():
        starts, ends = ["", "", "/", "!", "!", "!/"], ["", "", "/"]
        lines = (chance.choice(starts) + chance.choice(PATTERNS) + chance.choice(ends) for _ in range(5))
        return "\n".join(list(lines)[: chance.randrange(6)]) + "\n"

    def fill(folder, depth):
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text(patterns() if chance.random() < 0.6 else "")
        files = []
        for name in chance.sample(NAMES, chance.randrange(1, 5)):
            if depth < 3 and chance.random() < 0.4:
                files += fill(folder / name, depth + 1)
            else:
                (folder / name).touch()
                files.append(folder / name)
        return files

    files = fill(root, 0)
    git(root, "init", "-q", "--template=")
    (root / ".git/info").mkdir()
    (root / ".git/info/exclude").write_text(patterns() if chance.random() < 0.2 else "")
    git(root, "add", "-f", "--", *chance.sample(files, min(len(files), chance.randrange(3))))


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.variation)], ids=str)
def test_it_sends_what_git_lists_in_generated_trees(tmp_path, home, seeds):
    (home / ".config/git/ignore").write_text("/c.log\n")
    left_out = 0
    for seed in seeds:
        make_tree(root := tmp_path / str(seed), random.Random(seed))
        listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
        assert sent(root) == sorted(listed), f"seed {seed}"
        left_out += len(git(root, "ls-files", "--others", "--ignored", "--exclude-standard").splitlines())
        shutil.rmtree(root)
    assert left_out > len(seeds)


def test_submodules_and_worktrees_follow_their_own_rules(local):
    for name in ("main/a.py", "library/kept.log", "library/.gitignore"):
        local.write(name, "*.o")
    local.write("main/.gitignore", "*.log")
    for folder in (local.folder / "library", local.folder / "main"):
        for words in (["init"], ["add", "."], ["commit", "-m", "one"]):
            git(folder, *words)
    git(folder, "worktree", "add", "../linked")
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    local.write("main/.git/info/exclude", "notes")
    for name in ("main/library/a.o", "main/library/new.log", "main/a.o", "linked/notes"):
        local.write(name)
    in_library = ["library/.gitignore", "library/kept.log", "library/new.log"]
    assert sent(folder) == [".gitignore", ".gitmodules", "a.o", "a.py", *in_library]
    assert sent(local.folder / "linked") == [".gitignore", "a.py"]


@pytest.mark.parametrize("kind", ["no repository", "ignored by its repository", "no git"])
def test_a_folder_that_git_does_not_track_still_has_its_ignore_files(local, monkeypatch, kind):
    for name in ("up/p/a.py", "up/p/a.log", "up/p/logs/b.log"):
        local.write(name)
    local.write("up/p/.gitignore", "*.log")
    if kind == "ignored by its repository":
        git(local.folder, "init")
        local.write(".gitignore", "up")
    if kind == "no git":
        monkeypatch.setenv("PATH", "/nonexistent")
    item = open_project(str(local.folder / "up/p"), (), Settings())
    assert unpacked(item).getnames() == [".gitignore", "a.py", "logs"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("!assets/deep/words.txt", ["a.py", "assets/deep/words.txt"]),
        ("!*.txt", ["a.py", "assets/deep/words.txt"]),
        ("!assets/", ["a.py", "assets/deep/words.txt", "assets/large.bin", "assets/other/b.py"]),
        ("*\n!*/\n!*.py", ["a.py", "assets/other/b.py"]),
    ],
)
def test_an_exception_sends_its_file_from_an_ignored_folder(local, lines, expected):
    for name in ("a.py", "assets/deep/words.txt", "assets/large.bin", "assets/other/b.py"):
        local.write(name)
    local.write(".gitignore", "assets/\n.*ignore")
    local.write(".submarineignore", lines)
    assert sent(local.folder) == expected


def test_a_pattern_that_cannot_be_read_names_its_file(local):
    local.write(".submarineignore", "*.sw[a-Z]")
    with pytest.raises(InvalidInput, match=r"submarineignore what to leave out"):
        sent(local.folder)


def test_keys_and_logins_stay_behind_unless_a_line_names_them(local, caplog):
    harmless = [".env.example", "conf/ca.pem", "train.py"]
    for name in (*harmless, ".env", ".env.local", ".ssh/id_rsa", ".ssh/config", ".aws/credentials", "conf/A.KEYTAB"):
        local.write(name)
    local.write("conf/tls.pem", "-----BEGIN RSA PRIVATE KEY-----")
    with caplog.at_level(logging.INFO, "submarine_py"):
        assert sent(local.folder) == harmless
    assert "logins: .env, .aws/, .ssh/, .env.local, conf/tls.pem, conf/A.KEYTAB." in caplog.text
    local.write("conf/.env")
    local.write(".submarineignore", ".submarineignore\n!.env.local.example\n!/conf/*.pem\n!/.env\n!.ssh/config")
    assert sent(local.folder) == sorted([*harmless, ".env", ".ssh/config"])


def test_a_file_that_changes_before_its_turn_is_sent_whole(local):
    log, script, _ = local.write("nohup.out", "one\n"), local.write("train.py", "old"), local.write("gone")
    item = open_project(str(local.folder), (), Settings())
    log.write_text("one\ntwo\n")
    script.write_text("longer than before")
    os.unlink(local.folder / "gone")
    first = {each.name: unpacked(item).extractfile(each).read() for each in unpacked(item)}
    assert first == {"nohup.out": b"one\ntwo\n", "train.py": b"longer than before"}
    log.write_text("three")
    assert unpacked(item).extractfile("nohup.out").read() == first["nohup.out"], "the upload is what was hashed"


@pytest.mark.parametrize("kind", ["file", "link"])
def test_a_task_has_the_projects_own_tmp_and_its_private_files_stay_private(anywhere, kind):
    anywhere.write("p/own/words", "hello\n", mode=0o600).parent.chmod(0o700)
    anywhere.write("p/tmp", "hello\n") if kind == "file" else (anywhere.folder / "p/tmp").symlink_to("own/words")
    flags = ["--name", unique("tmp"), "--code", "p", "--memory", "256Mi"]
    assert anywhere.run("run", *flags, "cat tmp; stat -c %a own own/words").ok().out.split() == ["hello", "700", "600"]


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

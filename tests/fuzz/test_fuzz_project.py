"""`[tool.submarine]` gives flags, or an `InvalidInput` that names the file."""

import contextlib

import click
import pytest
from hypothesis import given

from submarine_py import InvalidInput
from submarine_py.cli.commands.run import sweep
from tests.support.mutation import mutations

TABLE = "[tool.submarine]\n"
PROJECT = TABLE + 'gpus = 1\nmemory = "1Gi"\nresume = true\ndata = ["/a:b"]\nenv = {A = 1}\nparam.lr = [0.1, "a"]\n'
PIECES = [b"\n", b"[", b"]", b"{", b".", b'"', b"=", b"\\u0000", b"\xff", b"nan", b"0x", b"9" * 5000, b"1979-05-27"]


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")

    def words(content):
        (folder / "pyproject.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        with contextlib.chdir(folder):
            return sweep.default_words(click.Context(sweep), set())

    return words


@given(mutations([PROJECT.encode()], PIECES))
def test_a_damaged_file_is_named_or_gives_flags(words, content):
    try:
        found = words(content)
    except InvalidInput as refusal:
        assert "pyproject.toml" in str(refusal)
    else:
        assert sweep.make_parser(click.Context(sweep)).parse_args(found)[1] == []


def test_a_number_keeps_its_spelling(words):
    found = words("[Tool.Submarine]\nenv.PYTHON = 3.10\nparam.lr = [1e-3, 1_000.0]")
    assert found == ["-e", "PYTHON=3.10", "--param", 'lr="1e-3","1000.0"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2**20, "over 1,048,576 characters"),
        ("a = " + "[" * 100_000, "over 32 deep"),
        ("env" + ".a" * 400_000 + " = 1", "over 32 deep"),
        ("env = {b = 1, " + "'a' . " * 100_000 + "a = 1}", "over 32 deep"),
        ("[" + '"a".' * 200_000 + "a]", "over 32 deep"),
        ("env = " + ("{" + "a." * 20 + "a = ") * 100 + "1" + "}" * 100, "nested 32 deep"),
        (f"[tool.submarine.env.{'A' * 500_000}]\n" + "".join(f"a{n}=1\n" for n in range(5000)), "500 characters"),
        ("gpus = 0x" + "f" * 5000, "over 64 bits"),
        ("param.a = [[0.1]]", "list or table in its list"),
        ("parallel = 1\nworkers = 2", "both parallel and workers"),
        ("gpus = 1\nGPUS = 2", "both gpus and GPUS"),
        ("[tool.Submarine]", "twice"),
        ("gpus =\xa01", "line 2.*non-breaking spaces"),
        ("queue = \u201ca\u201d", "curly quotes"),
        ("```", "code fences"),
    ],
    ids=lambda text: text[:16],
)
def test_a_file_that_is_too_much_or_ambiguous_is_refused(words, text, message):
    with pytest.raises(InvalidInput, match=message):
        words(TABLE + text)

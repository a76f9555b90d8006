"""Paths stay text in commands, and secrets stay out of sight."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from submarine_py import InvalidInput
from submarine_py.job import placeholders, secrets


@given(st.text(alphabet="ab /*'\"$`\\;\n(){}#~\u00e9", min_size=1))
def test_a_path_reaches_the_program_whole_in_any_quoting(path):
    command = r"""printf '%s\0' @ "<@>" 'a\' '<@>' \"@ "it's @" """.replace("@", "%input_path%")
    filled = placeholders.fill(command, {"input_path": path})
    printed = subprocess.check_output(["/bin/bash", "-c", filled], env={"SUBMARINE_INPUT_PATH": path})
    assert printed.decode().split("\0") == [
        path,
        f"<{path}>",
        "a\\",
        f"<{path}>",
        f'"{path}',
        f"it's {path}",
        "",
    ]


def test_a_plain_path_is_put_in_as_it_is():
    assert placeholders.fill("a --in=%input_path%", {"input_path": "hdfs://default/x"}) == "a --in=hdfs://default/x"


def test_a_placeholder_needs_its_path():
    with pytest.raises(InvalidInput, match="Add --input_path"):
        placeholders.fill("cat %input_path%", {"input_path": None})


@pytest.mark.parametrize(
    ("word", "masked"),
    [
        ("--env=HF_TOKEN=x\ny", "--env=HF_TOKEN=***"),
        ("-env=PGPASSWORD=x", "-env=PGPASSWORD=***"),
        ("DB=postgres://me:p@ss@db/x", "DB=postgres://***@db/x"),
        ("https://ghp123@git/x:.", "https://***@git/x:."),
        ("https://h/x?sv=1&sig=abc&b=2", "https://h/x?sv=1&sig=***&b=2"),
        (
            "python t.py --api-key 'a b' --apiToken=c --lr 1",
            "python t.py --api-key *** --apiToken=*** --lr 1",
        ),
        ("HF_TOKEN=abc python t.py", "HF_TOKEN=*** python t.py"),
        ("TOKENIZERS_PARALLELISM=true", "TOKENIZERS_PARALLELISM=true"),
        (
            "t.py --max_tokens=5 --keytab k abfs://box@account/x",
            "t.py --max_tokens=5 --keytab k abfs://box@account/x",
        ),
    ],
)
def test_masks(word, masked):
    assert secrets.mask_arguments([word]) == [masked]


@pytest.mark.parametrize("flag", ["--env", "-env", "-e"])
def test_a_variables_whole_value_is_masked(flag):
    assert secrets.mask_arguments([flag, "AWS_SECRET_ACCESS_KEY=a b;c"]) == [flag, "AWS_SECRET_ACCESS_KEY=***"]

"""Paths stay text in commands, and secrets stay out of sight."""

import shlex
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


@pytest.mark.parametrize(
    ("command", "masked", "value"),
    [
        ("t -api_key abcd --lr 1", "t -api_key *** --lr 1", "abcd"),
        ("t --api-key \\\n\tabcd", "t --api-key \\\n\t***", "abcd"),
        ('t \'--api-key\' "ab\\"cd"', "t '--api-key' ***", 'ab"cd'),
        ("t --api-key ab\\ cd x", "t --api-key *** x", "ab cd"),
        ("t '--api-key=ab cd' x", "t '--api-key=***' x", "ab cd"),
        ("java -Ddb.password=abcd", "java -Ddb.password=***", "abcd"),
        ("bash -c 'TOKEN=abcd t' && u", "bash -c 'TOKEN=*** t' && u", "abcd"),
        ("""sh -c "t --token 'ab cd' x" """, 'sh -c "t --token *** x" ', "ab cd"),
        ("(t --token abcd)", "(t --token ***", "abcd"),
        ("curl -H 'Authorization: Bearer abcd' u", "curl -H 'Authorization: ***' u", "abcd"),
        ("""t --config '{"api_key": "abcd"}'""", """t --config '{"api_key": "***"}'""", "abcd"),
        ("t postgres://ann:ab%2Fcd@db/x", "t postgres://***@db/x", "ab/cd"),
    ],
)
def test_a_secret_in_a_command_is_masked_and_known(command, masked, value):
    assert secrets.mask_text(command) == masked
    assert value in secrets.secret_values({}, [command])


@pytest.mark.parametrize("command", ["t --use-auth --lr 1", "t --use-auth; train", "t --use-auth\ntrain", "echo it's"])
def test_a_command_with_no_secret_stays_as_it_is(command):
    assert (secrets.mask_text(command), secrets.secret_values({}, [command])) == (command, set())


@given(st.text("Z '\"$;&|=\\\n", min_size=4), st.booleans(), st.integers(0, 2))
def test_a_secret_is_found_in_a_command_inside_a_command(value, joined, depth):
    command = shlex.join(["t", *([f"--token={value}"] if joined else ["--token", value]), "--lr"])
    for _ in range(depth):
        command = shlex.join(["bash", "-c", command])
    assert "Z" not in secrets.mask_text(command)
    assert "--lr" in secrets.mask_text(command)
    assert value in secrets.secret_values({}, [command])


def test_a_variable_that_a_command_passes_as_a_secret_is_one():
    assert "abcd" in secrets.secret_values({"MINE": "abcd"}, ['t --token "$MINE"'])

"""`run`, `sweep`, `map`, `notebook` and their schedules treat a project in the same way."""

import re

import pytest

WHEN = "--schedule", "@yearly"
COMMANDS = [
    ["run"],
    ["sweep", "--param", "a=1"],
    ["map", "rows"],
    ["cron", "run", *WHEN],
    ["cron", "sweep", *WHEN, "--param", "a=1"],
    ["cron", "map", *WHEN, "rows"],
]
TABLE = """[tool.submarine]
env = { MARK = "from-the-project" }
workers = 2
min-workers = 1
data-shard = ["rows:mine"]
idle-timeout = "2h"
batch-size = 2
"""


@pytest.fixture
def project(local):
    local.write("rows/a", "1"), local.write("rows/b", "2")
    local.write("pyproject.toml", TABLE)
    return local


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_each_sends_the_folder_reads_its_defaults_and_keeps_the_words(project, words):
    preview = project.run(*words, "--dry-run", "--", "printf", "a b", ">", "%files%" * ("map" in words)).json()
    assert [file["source"] for file in preview["files"]] == [str(project.folder)]
    assert preview["roles"][0]["env"]["MARK"] == "from-the-project"
    assert preview["roles"][0]["command"].startswith("printf 'a b' '>' ")
    assert (
        project.run(*words, "--dry-run", "--code", "", "cat %files%" if "map" in words else "true").json()["files"]
        == []
    )


def test_a_notebook_does_so_too_but_keeps_its_own_name_and_outputs(project):
    project.write("pyproject.toml", f'{TABLE}name = "train"\ncheckpoint-path = "models"\n')
    preview = project.run("notebook", "--dry-run", "--", "--ServerApp.terminals_enabled=False").json()
    (role,) = preview["roles"]
    assert str(project.folder) in [file["source"] for file in preview["files"]] and role["env"]["MARK"]
    assert role["command"].endswith(" 7200.0 --ServerApp.terminals_enabled=False")
    assert "/jobs/notebook/" in role["env"]["SUBMARINE_CHECKPOINT_PATH"]


def test_a_sweep_runs_the_project_as_edited(local):
    local.write("train.py", "import os; open(os.environ['SPOT'] + '/ran', 'w').write('edited\\n')")
    assert (
        "-sweep to"
        in local.run("sweep", "--param", "a=1", "--env", f"SPOT={local.folder}", "--wait", "--", "python3", "train.py")
        .ok()
        .out
    )
    assert local.evidence("ran") == "edited"


def test_the_help_has_a_dozen_common_flags_first_and_every_other_in_a_group(local):
    text = local.run("run", "--help").ok().out
    titles = re.findall(r"^([A-Z][\w ]+):$", text, re.MULTILINE)
    common = re.findall(
        r"^  (?:-\w, )?(--[\w-]+)", text.partition("Common flags:")[2].partition(f"{titles[1]}:")[0], re.MULTILINE
    )
    assert titles[0] == "Common flags" and len(common) == 12 and {"--gpus", "--workers", "--retry"} < set(common)
    assert all(flag in text for flag in ("--ps-image", "--dry-run", "--keytab", "--help"))

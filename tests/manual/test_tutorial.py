"""The tutorial's commands, in order, must print the results that it shows."""

import re

import pytest

from tests.support import manual
from tests.support.parts import REPOSITORY, on_yarn_only_with_all

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
SECONDS = 500
RESUMED = "starting after epoch N"


def script_of(page):
    return "\n".join(block.script for block in manual.shell_blocks(page) if block.tags[1:] == ["anywhere"])


def results(lines):
    """The lines that every runtime prints, without the numbers that depend on the moment or on scikit-learn."""
    kept = (line for line in lines if re.search(r"^(?!\+).*(epoch|accuracy|SUCCEEDED:|txt$|_SUCCESS)", line))
    varying = r"(?<=scores-)\d+|(?<=epoch )[1-9]\d*|(?<=accuracy 0\.9)\d"
    return {" ".join(re.sub(varying, "N", line).split()) for line in kept}


def follow(user, script):
    try:
        return manual.run_script(user, script, seconds=SECONDS)
    finally:
        # After a failure, these would go on beside later tests.
        user.run("cron", "delete", "nightly-scores", "nightly-model", "nightly-data")
        user.run("delete", "prepare", "train", "tune", "score")


@pytest.mark.slow
@on_yarn_only_with_all
def test_the_tutorial(anywhere):
    shown, printed = results(manual.shown_lines(PAGE)), follow(anywhere, script_of(PAGE))
    assert RESUMED in shown and re.search(r"^\d +STOPPED", printed, re.MULTILINE)
    assert not re.search(r"(\w+-\d): \1|ING: \w+ing: ", printed)
    assert shown - results(printed.splitlines()) == set(), printed

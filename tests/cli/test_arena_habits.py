"""Commands and scripts that were written for Arena."""

import pytest

from tests.support.schedules import BY_HAND, create, history
from tests.support.user import until


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("'echo steps 5'", "steps 5"),
        ('"echo steps 5"', "steps 5"),
        ("'./my script.sh'", "spaced"),
        ("'sub dir/run.sh'", "nested"),
        ("'./my fast'", "plain fast"),
        ("'echo' 'two  spaces'", "two  spaces"),
    ],
)
def test_a_command_wholly_in_quotes_runs_and_so_does_a_quoted_path(in_process, command, printed):
    for name, word in (("my script.sh", "spaced"), ("my", "plain"), ("sub dir/run.sh", "nested")):
        in_process.write(name, f'#!/bin/sh\necho {word} "$@"\n', 0o755)
    files = [f"--localization={name}" for name in ("my script.sh", "my", "sub dir")]
    in_process.run("submit", "tf", "--name", "j", "--memory", "256Mi", "--wait", *files, command).ok()
    assert in_process.run("logs", "j").ok().out == f"{printed}\n"


def test_a_schedule_has_arenas_fields(in_process):
    create(in_process, "s", "@every 1s", "'echo steps 5 > $SPOT/said'", *BY_HAND).ok()
    new = in_process.run("cron", "get", "s", "-o", "json").json()
    assert (new["cronHistory"], new["history"]) == (None, [])
    name = until(lambda: in_process.run("cron", "tick").ok().out.strip(), "a run")
    assert in_process.evidence("said") == "steps 5"
    until(lambda: history(in_process, "s")[0]["status"] == "Succeeded", "the run's end")
    (run,) = in_process.run("cron", "get", "s", "-o", "json").json()["cronHistory"]
    assert run == history(in_process, "s")[0] | {"name": name, "namespace": "default", "group": "", "kind": "TFJob"}
    (listed,) = in_process.run("cron", "list", "-o", "json").json()
    assert listed["uuid"] == new["uuid"] and not {"history", "cronHistory"} & listed.keys()
    wide = in_process.run("cron", "get", "s").ok().out
    assert "Uuid" not in wide and "CronHistory" not in wide

    in_process.run("cron", "delete", "s").ok()
    create(in_process, "s", "@daily", "true", *BY_HAND).ok()
    assert in_process.run("cron", "get", "s", "-o", "json").json()["uuid"] != new["uuid"]

"""A submit that is killed between claiming its name and launching."""

import sys

from tests.support.user import until

STUCK_BEFORE_THE_LAUNCH = """
import time
from submarine_py.cli.main import main
from submarine_py.runtimes.local.runtime import LocalRuntime

LocalRuntime.start = lambda *_: time.sleep(600)
main()
"""


def test_the_name_is_held_while_the_submit_lives_and_free_once_it_is_killed(local):
    program, local.program = local.program, [sys.executable, "-c", STUCK_BEFORE_THE_LAUNCH]
    submit = local.start_job("j", "true")
    local.program = program
    until((local.home / "jobs/j/record-1.json").exists, "the claim")
    local.job("j", "true").refused(2, "held by a job")
    submit.process.kill()
    submit.result()
    assert local.ending("j")[:2] == ("FAILED", "never_launched")
    local.job("j", "true").ok()

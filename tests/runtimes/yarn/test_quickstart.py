import re
import subprocess

import pytest

from tests.support.parts import REPOSITORY
from tests.support.user import User, processes_with


@pytest.mark.parametrize(
    "flags", [pytest.param([], marks=pytest.mark.slow), pytest.param(["--yarn"], marks=pytest.mark.variation)]
)
def test_the_quickstart_trains(tmp_path, flags):
    with User(tmp_path, {"TMPDIR": str(tmp_path)}) as user:
        done = subprocess.run(
            [REPOSITORY / "scripts/quickstart", *flags],
            env=user.env,
            capture_output=True,
            text=True,
            timeout=550,
        )
    # The example itself fails unless its loss falls.
    assert done.returncode == 0, done.stdout + done.stderr
    assert "State: SUCCEEDED" in done.stdout and "Stopped" not in done.stdout + done.stderr
    assert float(re.search(r"ckpt-8: accuracy (\S+)", done.stdout)[1]) > 0.8
    assert "tensorboard" in done.stdout
    assert ("to YARN" in done.stdout) == ("Route: direct" in done.stderr) == bool(flags)
    assert not processes_with("SUBMARINE_JOB", "quickstart")

import os
import signal
import subprocess

import pytest

from submarine_py.runtimes.yarn import direct


@pytest.mark.slow
def test_the_master_ends_once_its_node_has_cleared_its_folder(tmp_path):
    (tmp_path / "container").mkdir()
    # As YARN's launch script quotes it.
    launch = f'exec /bin/bash -c "{direct._END_WITH_THE_CONTAINER} echo up; exec sleep 600"'
    options = {"cwd": tmp_path / "container", "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(["bash", "-c", launch], **options) as master:
        try:
            master.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                master.wait(0.5)
            (tmp_path / "container").rename(tmp_path / "cleared")
            assert master.wait(60) == -signal.SIGKILL
        finally:
            if master.poll() is None:
                os.killpg(master.pid, signal.SIGKILL)

import subprocess
import sys

GUARD = """
import signal
from submarine_py.agent import watchdog

watchdog.watch(agent=2**22 + 1)
assert signal.getitimer(signal.ITIMER_REAL)[0] > 0
watchdog.disarm()
signal.raise_signal(watchdog._BEAT)
print(signal.getitimer(signal.ITIMER_REAL)[0])
"""


def test_no_alarm_is_left_to_kill_a_guard_that_is_exiting():
    assert subprocess.check_output([sys.executable, "-c", GUARD], text=True, timeout=60) == "0.0\n"

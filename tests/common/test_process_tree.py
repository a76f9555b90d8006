"""Finding a task's processes among the node's."""

import json
import os
import subprocess
import sys

from tests.support.parts import require

# It runs in a namespace, where it can choose the next process id. The shell's `sleep` is its sibling.
SCRIPT = """
import json, os, subprocess, sys, time
from submarine_py.common.system import process_tree

sibling, looked_up, look_up = int(sys.argv[1]), [], process_tree.look_up
process_tree.look_up = lambda pid: looked_up.append(pid) or look_up(pid)

def look():
    looked_up.clear()
    return {"found": [process.pid for process in process_tree.descendants()], "read": sorted(looked_up)}

child = subprocess.Popen(["sleep", "60"]).pid
looks = [look(), look()]
os.kill(sibling, 9)
while os.path.exists(f"/proc/{sibling}"):
    time.sleep(0.01)
with open("/proc/sys/kernel/ns_last_pid", "w") as file:
    file.write(str(sibling - 1))
subprocess.Popen(["sleep", "60"])
print(json.dumps([sibling, child, *looks, look()]))
"""


def test_another_process_is_read_once_and_a_child_that_gets_its_id_is_found():
    require(os.geteuid() == 0, "root, to make a namespace of process ids")
    unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    shell = ["bash", "-c", 'sleep 60 & "$0" -c "$1" $!; exit', sys.executable, SCRIPT]
    output = subprocess.run([*unshare, *shell], stdout=subprocess.PIPE, check=True, timeout=30).stdout
    sibling, child, first, second, last = json.loads(output)
    assert first == {"found": [child], "read": [1, sibling, child]}
    assert second == {"found": [child], "read": [child]}
    assert last["found"] == [sibling, child]

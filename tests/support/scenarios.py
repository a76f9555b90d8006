"""Jobs and checks that both runtimes must get right."""

import json
import os
import re

from .user import Started, until

ME = "$SUBMARINE_ROLE-$SUBMARINE_INDEX"
FOREVER = "sleep 600"
AWKWARD_VALUES = {
    "QUOTES": b"""it's "quoted" \\" \\""",
    "SHELL_SYNTAX": b"$HOME ${USER} $(touch hacked) `touch hacked` ; && > x",
    "YARN_SYNTAX": b"{{PWD}} <LOG_DIR> <CPS> ${COMPONENT_ID} %input_path%",
    "LINES": b"one\ntwo\r\n\tthree\n",
    "ACCENTS": "caf\u00e9 \u6a21\u578b \U0001f680".encode(),
    "NOT_UTF8": b"caf\xe9",
    "LARGE": b"0123456789" * 10240,
    "EMPTY": b"",
}
AWKWARD_FLAGS = [word for name, value in AWKWARD_VALUES.items() for word in (b"--env", name.encode() + b"=" + value)]


def after(evidence):
    return f"until test -e $SPOT/{evidence}; do sleep 0.05; done"


def by_role(**commands):
    return "case $SUBMARINE_ROLE in " + " ".join(f"{role}) {text};;" for role, text in commands.items()) + " esac"


def environment_in(path):
    return dict(item.split(b"=", 1) for item in path.read_bytes().split(b"\0") if item)


def assert_awkward_values_arrived(path):
    arrived = environment_in(path)
    assert {name: arrived[name.encode()] for name in AWKWARD_VALUES} == AWKWARD_VALUES


def bind_own_port(peers):
    """A command that listens on its port in TF_CONFIG, and holds it until `peers` tasks do."""
    script = f"""
import glob, json, os, socket, time
config = json.loads(os.environ["TF_CONFIG"])
host, port = config["cluster"][config["task"]["type"]][config["task"]["index"]].split(":")
server = socket.socket()
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
server.bind((host, int(port)))
server.listen(1)
open(os.environ["SPOT"] + "/port-" + port, "x").close()
for _ in range(2400):
    if len(glob.glob(os.environ["SPOT"] + "/port-*")) == {peers}:
        break
    time.sleep(0.1)
else:
    raise SystemExit("the other tasks never came")
"""
    return f"python3 -c '{script}'"


def make_awkward_folder(user):
    user.write("project/run.sh", "echo ran", mode=0o755)
    user.write("project/sub dir/donn\u00e9es $(x).txt", "data")
    (user.folder / "project/empty").mkdir()
    os.symlink("run.sh", user.folder / "project/link")
    os.symlink("/no/such/file", user.folder / "project/dangling")
    user.write("main.py", "import helper; print(helper.WORD)")
    user.write("helper.py", "WORD = 'sibling'")
    user.write("other/main.py", "other")
    targets = ["project:.", "main.py:.", "helper.py", 'other/main.py:./a b/"c".py']
    return [word for target in targets for word in ("--localization", target)]


LOOK_AT_AWKWARD_FOLDER = """python3 main.py > $SPOT/imported; python3 - > $SPOT/seen <<'END'
import json, os
from pathlib import Path
data = b"project/sub dir/donn\\xc3\\xa9es $(x).txt"
print(json.dumps({
    "data": open(data).read(),
    "other": Path('a b/"c".py').read_text(),
    "empty": os.listdir("project/empty"),
    "links": [os.readlink("project/link"), os.readlink("project/dangling")],
    "modes": [os.stat(path).st_mode & 0o700 for path in ("project/run.sh", data)],
}))
END"""


def assert_awkward_folder_arrived(user):
    assert user.evidence("imported") == "sibling"
    assert json.loads(user.evidence("seen")) == {
        "data": "data",
        "other": "other",
        "empty": [],
        "links": ["run.sh", "/no/such/file"],
        "modes": [0o700, 0o600],
    }


ODD_NAMES = [b"at=09%3A30", b"at=09:30", b"100% a+b;c?d#e", b"caf\xe9", b"back\\slash", b"two\nlines "]
MAKE_ODD_OUTPUTS = r"""cd $SUBMARINE_OUTPUT_DIR
echo 1 > ckpt; until test -e $SPOT/copied; do sleep 0.05; done; rm ckpt; mkdir ckpt; echo 2 > ckpt/weights
echo good > model; echo 'echo ran' > run.sh; chmod +x run.sh
mkdir step-5 ../trained; echo 5 > step-5/weights; ln -s step-5 newest; ln -s $PWD/step-5 ckpt/absolute
ln -s latest latest; ln -s gone dangling; ln -s ../trained outside; mkfifo pipe
mkdir names; cd names; touch at=09%3A30 at=09:30 '100% a+b;c?d#e' $'caf\xe9' 'back\slash' $'two\nlines '
"""
USE_ODD_OUTPUTS = (
    "cd $SUBMARINE_OUTPUT_DIR; test -L newest -a ! -x model && echo $(cat newest/weights) $(./run.sh) > $SPOT/resumed"
)


def assert_odd_outputs_are_saved_or_named(user, name):
    waiting = user.start_job(name, MAKE_ODD_OUTPUTS, "--conf", "submarine.outputs.interval-seconds=0.5")
    until(lambda: user.run("download", name, "early").code == 0, "the first copy")
    user.write("copied")
    said = waiting.result().ok().err
    for entry in ("dangling", "latest", "outside", "pipe"):
        assert re.search(f"Not stored: [^(]*{entry}", said)
    user.job(name, USE_ODD_OUTPUTS, "--resume").ok()
    assert user.evidence("resumed") == "5 ran"
    assert "Warning" not in user.run("download", name, "got").ok().err
    got = user.folder / "got"
    assert sorted(os.listdir(got)) == ["ckpt", "model", "names", "newest", "run.sh", "step-5"]
    assert sorted(os.listdir(bytes(got / "names"))) == sorted(ODD_NAMES)
    assert [user.evidence(f"got/{path}") for path in ("model", "ckpt/weights")] == ["good", "2"]
    assert [os.readlink(got / link) for link in ("newest", "ckpt/absolute")] == ["step-5", "../step-5"]
    assert [bool((got / file).stat().st_mode & 0o100) for file in ("run.sh", "model")] == [True, False]
    assert "Warning" not in user.run("delete", name, "--purge").ok().err


def fill_tiny_queue(user, resources="memory=896M"):
    """Starts a job in the queue `tiny`. By default that leaves room for our master and one task of 512 MiB, not two."""
    flags = "--queue", "tiny", "--conf", "submarine.yarn.submit=direct"
    holder = Started(user, "holder", FOREVER, *flags, resources=resources, wait=False)
    user.await_state(holder.name, "RUNNING")
    return holder.name

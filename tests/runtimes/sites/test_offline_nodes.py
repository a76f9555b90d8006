"""Projects on two nodes that have no route to any index. Only the client has one."""

import os
import re
import shutil
import subprocess

import pytest
from uv import find_uv_bin

from tests.support import manual
from tests.support.index import proxy_to_the_caches
from tests.support.parts import REPOSITORY, require, shared_cluster
from tests.support.user import User

pytestmark = [pytest.mark.variation, pytest.mark.timeout(1800)]
EXAMPLE = REPOSITORY / "examples/finetune"
NEEDS = ["pyarrow", "torch", "transformers"]
MODEL = "--hf-model", "sentence-transformers/all-MiniLM-L6-v2"
FILES = {
    "requirements.txt": "\n".join(NEEDS),
    "environment.yml": f"channels: [conda-forge]\ndependencies:\n- python=3.11\n- pip: {NEEDS}",
    "header": f"# /// script\n# dependencies = {NEEDS}\n# ///\n",
    # Neither the tests' own environment nor Debian has this one.
    "another Python": f"# /// script\n# requires-python = '==3.13.*'\n# dependencies = {NEEDS}\n# ///\n",
}


@pytest.fixture(scope="module")
def new_user(tmp_path_factory):
    require(os.geteuid() == 0, "root, for network namespaces")
    with (
        shared_cluster("SUBMARINE_TEST_TWO_NODE_CLUSTER", nodes=2, services_api=False) as cluster,
        cluster.network(),
        proxy_to_the_caches(cluster) as proxy,
    ):
        env = cluster.environment() | proxy | {"SUBMARINE_HOME": str(tmp_path_factory.mktemp("home"))}
        yield lambda: User(tmp_path_factory.mktemp("project"), env | {"UV_PYTHON_DOWNLOADS": "never"})


def assert_it_learnt(printed, word):
    scores = dict(re.findall(rf"rank (\d) of 2: {word} ([\d.]+)", printed))
    assert scores.keys() == {"0", "1"} and min(map(float, scores.values())) > 0.9, printed


@pytest.fixture(scope="module")
def after_the_readme(new_user):
    user = new_user()
    project = shutil.copytree(EXAMPLE, user.folder / "finetune")
    subprocess.run([find_uv_bin(), "lock", "--quiet"], cwd=project, env=user.env, check=True, timeout=300)
    script = re.search(r"cd examples/finetune.*?\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1]
    return user, manual.run_script(user, f"cd finetune\n{script}", seconds=1200)


def test_the_readmes_example_and_the_same_command_after_an_edit(after_the_readme):
    user, printed = after_the_readme
    assert_it_learnt(printed, "accuracy")
    assert "finetune/uv.lock" in printed and re.search(r"YARN has unpacked \d+ of \d+ items", printed)
    user.folder /= "finetune"
    assert (user.folder / "model/model.safetensors").stat().st_size > 2**20
    shutil.rmtree(user.folder / "model")
    user.write("src/reviews/train.py", (EXAMPLE / "src/reviews/train.py").read_text().replace(": accuracy", ": score"))
    again = user.run("run", "--name", "reviews", "--workers", 2, "--data-shard", "reviews", "reviews-train").ok()
    assert_it_learnt(again.out, "score")
    assert "Fetching" not in again.err.partition("Submitted")[0]
    routes = user.run("run", "--name", "routes", "--code", "", "--framework", "plain", "cat /proc/net/route").ok().out
    assert "eth0" in routes and "00000000" not in [line.split()[1] for line in routes.splitlines()]


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_requirements(new_user, after_the_readme, kind):
    user, script = new_user(), (EXAMPLE / "src/reviews/train.py").read_text()
    header = "" if "." in kind else FILES[kind]
    if not header:
        user.write(kind, FILES[kind])
    flags = "--framework", "pytorch", "--workers", 2, "--data-shard", "reviews", *MODEL
    for word in ("accuracy", "score"):
        user.write("train.py", header + script.replace(": accuracy", f": {word}"))
        assert_it_learnt(user.run("run", "--name", "tune", *flags, "train.py").ok().out, word)
    assert user.get("tune")["environment"]["python"].startswith("3.13" if kind == "another Python" else "3.11")

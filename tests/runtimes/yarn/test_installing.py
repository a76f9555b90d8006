"""The package as users get it: installed outside the checkout, with nothing of the tests' own environment."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import manual
from tests.support.parts import REPOSITORY
from tests.support.user import User

pytestmark = [pytest.mark.cluster, pytest.mark.variation, pytest.mark.timeout(1800)]


def call(*words, cwd=None):
    return subprocess.run(words, cwd=cwd, check=True, timeout=500, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that uncommitted changes are tested too. Its wheel is in dist/."""
    folder = tmp_path_factory.mktemp("installing") / "source"
    shutil.copytree(REPOSITORY, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@t.example commit -qm t"):
        call("git", *words.split(), cwd=folder)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, source):
    """The `bin` of a new virtual environment."""
    folder = source.with_name(request.param)
    requirement = (
        next(source.glob("dist/*.whl")).as_uri() if request.param == "wheel" else f"git+file://localhost{source}"
    )
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "-q", f"submarine-py[hydra] @ {requirement}")
    return folder / "bin"


@pytest.mark.parametrize("runtime", ["local", "yarn"])
def test_the_readmes_example(installed, source, cluster, runtime, tmp_path):
    env = cluster.environment() if runtime == "yarn" else {"HADOOP_CONF_DIR": ""}
    user = User(tmp_path, env | {"SUBMARINE_HOME": str(source.with_name("home")), "JAVA_HOME": ""})
    user.program = [str(installed / "submarine")]
    shutil.copytree(source / "examples/finetune", tmp_path / "finetune")
    script = re.search(r"cd examples/finetune.*?\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1]
    printed = manual.run_script(user, f"submarine check --run\ncd finetune\n{script}", installed, seconds=1200)
    scores = re.findall(r"rank \d of 2: accuracy ([\d.]+)", printed)
    assert len(scores) == 2 and min(map(float, scores)) > 0.9 and ("to YARN" in printed) == (runtime == "yarn")
    assert (tmp_path / "finetune/model/model.safetensors").stat().st_size > 2**20


def test_hydra_finds_the_launcher(installed, tmp_path):
    program = "import hydra; hydra.main(config_path=None, version_base=None)(lambda config: None)()"
    (tmp_path / "train.py").write_text(program)
    assert "SubmarineLauncher" in call(installed / "python", "train.py", "--info", "plugins", cwd=tmp_path)

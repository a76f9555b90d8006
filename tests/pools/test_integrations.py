"""Hydra's and scikit-learn's programs, unchanged, on an executor."""

import json
import subprocess
import sys

import pytest
from hydra.test_utils.launcher_common_tests import IntegrationTestSuite, LauncherTestSuite

from tests.support.parts import REPOSITORY
from tests.support.user import DEADLINE, User

pytestmark = pytest.mark.slow
LAUNCHER = "hydra/launcher=submarine"
# Hydra finds no plugin of an editable install.
WITH_PLUGIN = {"PYTHONPATH": str(REPOSITORY)}


@pytest.fixture
def in_project(local, monkeypatch):
    for name, value in (local.env | WITH_PLUGIN).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(local.write("project/empty").parent)


@pytest.mark.usefixtures("in_project")
@pytest.mark.parametrize(("launcher_name", "overrides"), [("submarine", [])])
class TestHydrasLauncherSuite(LauncherTestSuite):
    pass


@pytest.mark.variation
@pytest.mark.usefixtures("in_project")
@pytest.mark.parametrize(("task_launcher_cfg", "extra_flags"), [({}, ["-m", LAUNCHER])])
class TestHydrasIntegrationSuite(IntegrationTestSuite):
    pass


def python(user, *words):
    how = {"env": user.env | WITH_PLUGIN | {"UV_PYTHON_DOWNLOADS": "never"}, "text": True, "capture_output": True}
    return subprocess.run([sys.executable, *words], cwd=user.folder / "p", timeout=DEADLINE, **how)


TRAIN = """
import os, pathlib, hydra, model

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    folder = pathlib.Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir)
    (folder / "weights").write_text(f"{model.fit(config.lr)} {config.depth} {os.environ['CONTAINER_ID'][:9]}")
    assert config.lr < 1, "It diverged."

if __name__ == "__main__":
    main()
"""


@pytest.mark.cluster
def test_a_multirun_on_yarn_brings_each_folder_back_and_fails_with_a_job(cluster, tmp_path):
    alice = User(tmp_path, cluster.environment())
    alice.write("p/train.py", TRAIN), alice.write("p/model.py", "def fit(lr): return 2 * lr")
    alice.write("p/conf/config.yaml", "lr: 1\ndepth: 3\n")
    done = python(alice, "train.py", "-m", LAUNCHER, "lr=0.1,5,0.01", "hydra.sweep.dir=out", "hydra.launcher.workers=2")
    assert done.returncode == 1 and "It diverged." in done.stderr, done.stderr
    found = [(tmp_path / f"p/out/{number}/weights").read_text() for number in range(3)]
    assert found == ["0.2 3 container", "10 3 container", "0.02 3 container"]
    assert (tmp_path / "p/out/2/.hydra/overrides.yaml").read_text() == "- lr=0.01\n"


SEARCH = """
import json, os, joblib, submarine_py.integrations.joblib
from sklearn import datasets, model_selection, svm

def scores():
    search = model_selection.GridSearchCV(svm.SVC(), {"C": [0.1, 1, 10], "gamma": [1e-3, 1e-4]}, cv=3, n_jobs=2)
    results = search.fit(*datasets.load_digits(return_X_y=True)).cv_results_
    return {name: list(map(float, column)) for name, column in results.items() if name.endswith("test_score")}

at_home = scores()
with joblib.parallel_config(backend="submarine"):
    away = scores()
    jobs = joblib.Parallel(2)(joblib.delayed(os.getenv)("SUBMARINE_JOB") for _ in range(2))
print(json.dumps([at_home, away, jobs]))
"""


def test_a_grid_search_gives_the_scores_of_the_default_backend(anywhere):
    anywhere.write("p/search.py", SEARCH)
    done = python(anywhere, "search.py")
    assert done.returncode == 0, done.stderr
    at_home, away, jobs = json.loads(done.stdout)
    assert away == at_home and len(set(away["mean_test_score"])) > 3
    assert anywhere.get(jobs[0])["status"] == "SUCCEEDED"

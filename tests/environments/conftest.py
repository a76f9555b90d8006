import pytest

from tests.support.index import package_index
from tests.support.user import User, unique


class Developer(User):
    """A user in a project's folder."""

    def start_run(self, *words, **options):
        return self.start("run", "--name", self.name, "--memory", "1Gi", *words, **options)

    def job_prints(self, *words, **options):
        return self.start_run(*words, **options).result().ok().out.strip()

    def is_refused(self, *words, naming, code=2, **options):
        result = self.start_run(*words, "true", **options).result().refused(code, *naming)
        assert self.name not in self.run("list").ok().out
        return result

    def preview(self, *words, **options):
        return self.start_run("--dry-run", *words, "true", **options).result().json()

    def uploads(self, *words):
        """The layers that a submit would send."""
        files = self.preview(*words)["files"]
        return [file["source"] for file in files if file["upload"] and "layer" in file["target"]]


@pytest.fixture
def index():
    with package_index() as started:
        yield started


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A module's tests share it, so that they fetch and unpack each Python once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def developer(tmp_path, home, index):
    """pip's settings add the tests' index to the one that has the build backends."""
    env = {"SUBMARINE_RUNTIME_CLASS": "local", "SUBMARINE_HOME": str(home), "PIP_EXTRA_INDEX_URL": index.url}
    (folder := tmp_path / "my project").mkdir()
    with Developer(folder, env | {"UV_PYTHON_DOWNLOADS": "never", "UV_HTTP_RETRIES": "0"}) as user:
        user.home, user.name = home, unique("job")
        yield user

import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from submarine_py import Client  # noqa: E402
from tests.support.parts import shared_cluster  # noqa: E402
from tests.support.user import User  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Likewise under nohup. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test may find the developer's own cluster, jobs, proxy or cloud login."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith(("HADOOP_", "YARN_", "SUBMARINE_", "AWS_", "DOCKER_", "KRB5"))
            if (ours and not name.startswith("SUBMARINE_TEST_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("SUBMARINE_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("HADOOP_CONF_DIR", str(tmp_path_factory.mktemp("no-hadoop")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture
def local(tmp_path):
    """A user of the local runtime. The test fails if it leaves a process behind."""
    with User(tmp_path, {"SUBMARINE_RUNTIME_CLASS": "local"}) as user:
        yield user


@pytest.fixture(scope="session")
def cluster():
    with shared_cluster("SUBMARINE_TEST_CLUSTER") as started:
        yield started


@pytest.fixture(params=["local", pytest.param("yarn", marks=pytest.mark.cluster)])
def anywhere(request, tmp_path):
    """A user of each runtime in turn."""
    if request.param == "local":
        return request.getfixturevalue("local")
    return User(tmp_path, request.getfixturevalue("cluster").environment())


@pytest.fixture
def client_of(monkeypatch):
    """Makes a client in this process, with a user's variables and folder."""

    def make(user, **settings):
        for name, value in user.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(user.folder)
        return Client(settings=settings)

    return make

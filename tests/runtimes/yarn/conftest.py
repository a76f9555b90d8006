import pytest

from tests.support.user import User


@pytest.fixture(scope="module")
def new_user(cluster, tmp_path_factory):
    """Makes users with folders of their own, so that a module's jobs can run side by side."""

    def make(name="alice", route="auto"):
        return User(tmp_path_factory.mktemp(name), cluster.environment(name) | {"SUBMARINE_YARN_SUBMIT": route})

    return make


@pytest.fixture
def alice(new_user):
    return new_user()

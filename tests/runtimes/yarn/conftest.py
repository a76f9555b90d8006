import pytest

from tests.support.user import User


@pytest.fixture(scope="module")
def new_user(cluster, tmp_path_factory):
    """Makes users with folders of their own, so that a module's jobs can run side by side."""
    return lambda name="alice": User(tmp_path_factory.mktemp(name), cluster.environment(name))


@pytest.fixture
def alice(new_user):
    return new_user()

import contextlib

import pytest

from tests.support.parts import shared_cluster
from tests.support.user import User


@pytest.fixture
def site(tmp_path):
    """Starts a variation of the cluster for one test, and returns it with a user of it."""
    with contextlib.ExitStack() as stack:

        def start(**variation):
            cluster = stack.enter_context(shared_cluster(**variation))
            stack.enter_context(cluster.network())
            return cluster, User(tmp_path, cluster.environment())

        yield start

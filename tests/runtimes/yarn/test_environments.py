"""A built environment on YARN's nodes, under both masters."""

import sys

import pytest

from tests.support.index import package_index
from tests.support.parts import conda_env
from tests.support.user import unique

pytestmark = pytest.mark.cluster


def test_the_nodes_are_asked_once_and_keep_the_layers(new_user):
    user = new_user()
    user.write("project/requirements.txt", "sub-alpha")
    user.write("project/look.py", "import os, sub_alpha; print(os.path.realpath(sub_alpha.__file__))")
    with package_index() as index:
        index.add_wheel("sub_alpha", "1.0")
        user.env["PIP_INDEX_URL"] = index.url
        words = "run", "--code", "project", "--memory", "512Mi", "--env", f"PATH=/usr/bin:/bin:/{unique('new')}"
        first = user.run(*words, "--name", unique("first"), "look.py").ok()
    assert "Asking the nodes" in first.err and "/filecache/" in first.out
    second = user.run(*words, "--name", unique("second"), "--conf", "submarine.yarn.submit=services", "look.py").ok()
    assert second.out == first.out and "Asking" not in second.err and "Fetching" not in second.err
    assert "probe-" not in user.run("list").ok().out


@pytest.mark.variation
def test_an_executor_gets_the_clients_python_where_the_nodes_have_another(new_user, client_of):
    user = new_user()
    user.write("bin/python3", f'#!/bin/sh\nexec {conda_env("python3.13")}/bin/python3 "$@"', 0o755)
    with client_of(user).executor(resources="memory=1G", env={"PATH": f"{user.folder}/bin:/usr/bin:/bin"}) as executor:
        assert executor.submit(lambda: __import__("sys").version_info[:2]).result(300) == sys.version_info[:2]

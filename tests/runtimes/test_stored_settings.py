"""The settings that a run or a schedule keeps count on YARN too."""

import pytest

from submarine_py import InvalidInput, Job, Role
from submarine_py.runtimes.yarn.runtime import YarnRuntime
from submarine_py.settings import Settings
from tests.support.parts import write_xml


def test_the_stored_route_counts_and_not_the_clients(tmp_path):
    """The refusal comes before any request, so nothing needs to listen."""
    write_xml(tmp_path / "core-site.xml", {"fs.defaultFS": "hdfs://127.0.0.1:1"})
    write_xml(tmp_path / "yarn-site.xml", {"yarn.resourcemanager.webapp.address": "127.0.0.1:1"})
    runtime = YarnRuntime(Settings(tmp_path, {"submarine.yarn.submit": "direct"}))
    job = Job(name="j", roles=[Role(name="worker", command="true", resources="memory=256M")], priority=1)
    with pytest.raises(InvalidInput, match="The Services route takes no priority"):
        runtime.with_settings({"submarine.yarn.submit": "services"}).check(job)

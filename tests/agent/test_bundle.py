import subprocess
from pathlib import Path

import pytest

import submarine_py
from submarine_py.staging import agent_bundle
from tests.support.parts import conda_env

pytestmark = pytest.mark.slow


def test_every_module_of_the_bundle_imports_on_the_oldest_python_with_nothing_else(tmp_path):
    (tmp_path / "agent").write_bytes(agent_bundle.build())
    package = Path(submarine_py.__file__).parent
    paths = [
        path.relative_to(package).with_suffix("")
        for path in package.glob("*/**/[a-z]*.py")
        if "fsspec" not in path.name and path.relative_to(package).parts[0] in ("common", "agent", "master")
    ]
    imports = "".join(f"import submarine_agent.{'.'.join(path.parts)}\n" for path in paths)
    assert "submarine_agent.master.coordination.coordinator" in imports
    script = f"import sys; sys.path.insert(0, 'agent')\n{imports}"
    subprocess.run([conda_env("python3.6") / "bin/python3", "-I", "-S", "-c", script], cwd=tmp_path, check=True)

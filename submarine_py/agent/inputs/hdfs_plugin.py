"""Makes fsspec in a task's own Python find our `hdfs://`, through an entry point on its path."""

import contextlib
import os
import posixpath
from functools import lru_cache
from importlib import import_module
from typing import Any, Dict, Tuple

from ...common.files.webhdfs import WebHdfs
from ...common.protocol import Plan, RolePlan, formats
from ...common.protocol.stores import open_store
from ...common.system import network
from ...common.system.text import to_native

_MODULE = "submarine_hdfs"
_FILES = {
    f"{_MODULE}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {_MODULE}\nVersion: 1\n",
    f"{_MODULE}-1.dist-info/entry_points.txt": f"[fsspec.specs]\nhdfs = {_MODULE}.HdfsFileSystem\n",
    f"{_MODULE}.py": """import os, sys
home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
sys.path.append(os.path.join(home, {bundle!r}))
from {module} import choose_class
HdfsFileSystem = choose_class(home, {class_path!a})
""",
}


def install(plan: Plan, role: RolePlan, env: Dict[str, str]) -> None:
    """Writes the plugin to the folder on the task's path. A job that is set up for libhdfs gets no plugin."""
    class_paths = role.env.get("CLASSPATH", ""), "" if plan.store else os.environ.get("CLASSPATH", "")
    if not plan.hdfs or "DOCKER_HADOOP_HDFS_HOME" in env or any("hadoop" in each for each in class_paths):
        return
    os.makedirs(f"{formats.SITE_FOLDER}/{_MODULE}-1.dist-info", exist_ok=True)
    for name, text in _FILES.items():
        with open(os.path.join(formats.SITE_FOLDER, name), "w", encoding="ascii") as file:
            file.write(text.format(bundle=formats.AGENT_LINK, module=__name__, class_path=env.get("CLASSPATH", "")))


def choose_class(home: str, given_class_path: str) -> Any:
    """Chooses the `hdfs://` class in the user's program. It prefers the user's own, which our entry point hides."""
    for entry_point in _entry_points():
        if entry_point.name == "hdfs" and _MODULE not in entry_point.value:
            module, _, name = entry_point.value.replace(":", ".").rpartition(".")
            return getattr(import_module(module), name)
    class_path = os.environ.get("CLASSPATH", "")
    if "hadoop" in class_path and class_path != to_native(given_class_path):
        return import_module("fsspec.implementations.arrow").HadoopFileSystem
    from ...common.files.fsspec_hdfs import HdfsFileSystem

    plan = formats.read_plan(os.path.join(home, formats.PLAN_LINK))

    @lru_cache(maxsize=None)
    def hdfs_at(authority: str) -> Any:
        known = plan.hdfs or {}
        names = [name for name in known if name in (authority, authority.rpartition(":")[0])]
        address = authority if ":" in authority else f"{authority}:8020"
        names = names or [name for name in known if ":" in name and network.is_same_address(name, address)]
        if not names:
            raise OSError(f"This job does not know hdfs://{authority}. Name a path on it in --input-path.")
        first = next(name for name in known if known[name].store == known[names[0]].store)
        return open_store(plan, known[first].store) if first == authority else hdfs_at(first)

    class TaskFileSystem(HdfsFileSystem):
        __module__, __qualname__ = _MODULE, "HdfsFileSystem"
        spool_folder = home

        def connect(self, authority: str, path: str) -> Tuple[WebHdfs, str]:
            return hdfs_at(authority), posixpath.normpath(posixpath.join((plan.hdfs or {})["default"].path, path))

        def note_read(self) -> None:
            # The kernel does not count what a process receives over plain HTTP.
            with contextlib.suppress(OSError), open(os.path.join(home, formats.READ_MARK), "w"):
                pass

    return TaskFileSystem


def _entry_points() -> Any:
    try:
        metadata = import_module("importlib.metadata")
    except ImportError:  # Before Python 3.8, fsspec found ours through the backport.
        metadata = import_module("importlib_metadata")
    return [each for found in metadata.distributions() for each in found.entry_points if each.group == "fsspec.specs"]

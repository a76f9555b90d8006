"""What every section needs: the cluster, our command, names, and a quiet machine between measurements."""

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import requests

from submarine_py.common.files.web_service import standard_library_transport
from submarine_py.common.files.webhdfs import WebHdfs
from tests.cluster import Cluster
from tests.cluster.waiting import became_true, wait_for

from .marks import Marks
from .timing import Timing, Words, timed

ROUTES = {"direct": "direct route", "services": "Services API"}
TASK_MEMORY_MB = 256
_LIVE = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
_QUIET_PERCENT = 25
_OPERATIONS = "CreateFileOps", "FilesRenamed", "DeleteFileOps", "FileInfoOps", "GetListingOps", "GetBlockLocations"


class Bench:
    def __init__(self, cluster: Cluster, scratch: Path, rounds: int) -> None:
        self.cluster = cluster
        self.scratch = scratch
        self.rounds = rounds
        self.bare_starts: list[float] = []
        """A bare service's start times, which several sections hold their own against."""
        self.hdfs = self.hdfs_of(cluster.superuser)
        self._users: list[str] = []
        self._numbers = itertools.count()
        self._web = requests.Session()
        self._web.trust_env = False
        self.user = self.new_user()

    def hdfs_of(self, user: str) -> WebHdfs:
        return WebHdfs(
            [self.cluster.namenode_url], {"user.name": user}, lambda *call: standard_library_transport(None, *call)
        )

    def new_user(self) -> str:
        """One with an empty home, so that a cluster's earlier jobs neither count nor come to harm."""
        user = f"bench{os.urandom(3).hex()}"
        self.hdfs.make_folder(f"/user/{user}", 0o755)
        self.hdfs.ask("PUT", f"/user/{user}", "SETOWNER", owner=user)
        self._users.append(user)
        return user

    def new_name(self, kind: str) -> str:
        return f"{kind}-{next(self._numbers)}"

    def new_marks(self) -> Marks:
        return Marks(self.scratch / self.new_name("marks"))

    def environment(self, user: str | None = None) -> dict[str, str]:
        # An installed package has its bytecode, so ours must be allowed to write it.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        own = {
            "SUBMARINE_HOME": str(self.scratch / "home"),
            "PATH": f"{self.cluster.hadoop_home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "no_proxy": "*",
        }
        return inherited | self.cluster.environment(user or self.user) | own

    def run(self, *words: str | Path) -> Timing:
        return timed(words, self.environment())

    def submarine(self, *words: str | Path, user: str | None = None) -> Timing:
        return timed([sys.executable, "-m", "submarine_py", *words], self.environment(user))

    def job_run(self, name: str, command: str, *flags: str | Path, route: str = "direct") -> Timing:
        """A job of two tasks."""
        tasks: Words = ["--num_workers", "2", "--worker_resources", f"memory={TASK_MEMORY_MB}M,vcores=1"]
        return self.submarine(
            *("job", "run", "--name", name, *tasks, "--worker_launch_cmd", command),
            *("--conf", f"submarine.yarn.submit={route}", *flags),
        )

    def submit_only(self, *flags: str | Path, route: str = "direct") -> Timing:
        timing = self.job_run(self.new_name("submit"), "true", *flags, route=route)
        self.settle()
        return timing

    @cached_property
    def finished_job(self) -> str:
        """The name of a job that succeeded, with 170 KB of logs on HDFS."""
        name = self.new_name("finished")
        self.job_run(name, "seq 16000", "--wait_job_finish")
        wait_for("the logs", lambda: self.application(name)["logAggregationStatus"] == "SUCCEEDED", 120)
        self.settle()
        return name

    def application(self, name: str) -> dict[str, Any]:
        return max((found for found in self._applications() if found["name"] == name), key=lambda a: a["startedTime"])

    def finish_time(self, name: str) -> float:
        """By YARN's report, once it has one."""
        wait_for(f"{name} to end", lambda: self.application(name)["state"] == "FINISHED", 120)
        return self.application(name)["finishedTime"] / 1000

    def name_node_operations(self, kinds: Sequence[str] = _OPERATIONS) -> int:
        """All clients' so far. The NameNode's counters lag by up to 10 s."""
        time.sleep(11)
        query = {"qry": "Hadoop:service=NameNode,name=NameNodeActivity"}
        (counters,) = self._web.get(f"{self.cluster.namenode_url}/jmx", params=query, timeout=60).json()["beans"]
        return sum(counters[kind] for kind in kinds)

    def settle(self) -> None:
        """Kill our applications, and let the cluster finish clearing up after them."""
        for application in self._applications(states=_LIVE):
            self._ask_yarn("PUT", f"apps/{application['id']}/state", json={"state": "KILLED"})
        wait_for("the applications to end", lambda: not self._applications(states=_LIVE), 120)
        became_true(lambda: psutil.cpu_percent(0.3) < _QUIET_PERCENT, 2)

    def flush_disk(self) -> None:
        """Or the next contender would wait for this one's writes."""
        self.run("sync", "--file-system", self.cluster.folder)

    def clean_up(self) -> None:
        # A broken cluster has already failed a section.
        with contextlib.suppress(OSError):
            self.settle()
            for user in self._users:
                self.hdfs.delete(f"/user/{user}")

    def _applications(self, **query: str) -> list[dict[str, Any]]:
        return list((self._ask_yarn("GET", "apps", {"user": self.user, **query})["apps"] or {}).get("app", []))

    def _ask_yarn(self, method: str, path: str, query: dict[str, str] | None = None, **options: Any) -> Any:
        url, login = f"{self.cluster.rm_url}/ws/v1/cluster/{path}", {"user.name": self.user}
        response = self._web.request(method, url, params=login | (query or {}), timeout=60, **options)
        response.raise_for_status()
        return response.json()

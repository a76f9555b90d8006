"""Looking at the cluster through its own REST APIs, past the code under test."""

import contextlib
import re
import shutil
from urllib.parse import quote

import psutil
import requests

from .user import processes_with, until


def rm(cluster, path, method="GET", user="alice", **options):
    params = {"user.name": user, **options.pop("params", {})}
    return requests.request(method, cluster.rm_url + path, params=params, timeout=60, **options)


def hdfs(cluster, path, operation, method="GET", user="alice", data=None, **query):
    url = f"{cluster.namenode_url}/webhdfs/v1{quote(path)}"
    return requests.request(method, url, params={"op": operation, "user.name": user, **query}, data=data, timeout=60)


def put(cluster, path, data):
    hdfs(cluster, path, "CREATE", "PUT", data=data, overwrite="true").raise_for_status()


def make_home(cluster, user):
    hdfs(cluster, f"/user/{user}", "MKDIRS", "PUT", cluster.superuser).raise_for_status()
    hdfs(cluster, f"/user/{user}", "SETOWNER", "PUT", cluster.superuser, owner=user).raise_for_status()


def names_in(cluster, path, user="alice"):
    answer = hdfs(cluster, path, "LISTSTATUS", user=user)
    return [] if answer.status_code == 404 else [s["pathSuffix"] for s in answer.json()["FileStatuses"]["FileStatus"]]


def applications_named(cluster, name):
    applications = (rm(cluster, "/ws/v1/cluster/apps").json()["apps"] or {}).get("app", [])
    return [application for application in applications if application["name"] == name]


def live_schedulers(cluster):
    applications = (rm(cluster, "/ws/v1/cluster/apps", params={"states": "ACCEPTED,RUNNING"}).json()["apps"] or {}).get(
        "app", []
    )
    return [
        {key: app[key] for key in ("id", "name")}
        for app in applications
        if app["name"].startswith("submarine-scheduler")
    ]


def processes_of(application):
    """The Java and Python processes in the application's containers."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            is_its = application["id"].removeprefix("application") in process.environ().get("CONTAINER_ID", "")
            if is_its and process.name() in ("java", "python3"):
                found.append(process)
    return found


def process_of(application, word):
    def find():
        for process in processes_of(application):
            with contextlib.suppress(psutil.Error):
                if word in " ".join(process.cmdline()):
                    return process

    return until(find, f"{word} of {application['name']}")


def kill(cluster, application_id, user="alice"):
    rm(cluster, f"/ws/v1/cluster/apps/{application_id}/state", "PUT", user, json={"state": "KILLED"}).raise_for_status()


def final_status(cluster, name):
    """YARN's own verdict on the name's last application, once no container or process of it is left."""

    def ended():
        application = max(applications_named(cluster, name), key=lambda application: application["id"])
        return application["state"] in ("FINISHED", "FAILED", "KILLED") and application

    application = until(ended, f"YARN to end {name}")
    cluster_and_number = application["id"].removeprefix("application")

    def containers():
        node = requests.get(f"{cluster.nodemanager_url}/ws/v1/node/containers", timeout=60).json()
        running = [c for c in (node["containers"] or {}).get("container", []) if c["state"] != "DONE"]
        return [c for c in running if f"{cluster_and_number}_" in c["id"] and not c["id"].endswith("_000001")]

    until(lambda: not containers(), f"the containers of {name} to go", seconds=60)
    until(lambda: not processes_with("SUBMARINE_JOB", name), f"the processes of {name} to go", seconds=60)
    return application["finalStatus"]


def configuration_with(cluster, folder, replacements):
    """A copy of the cluster's client configuration, with some text replaced."""
    shutil.copytree(cluster.conf_dir, folder)
    for path in folder.glob("*.xml"):
        text = path.read_text()
        for old, new in replacements.items():
            text = re.sub(re.escape(old) + r"\b", new, text)
        path.write_text(text)
    return {"HADOOP_CONF_DIR": str(folder)}


def address(url):
    return url.partition("://")[2]

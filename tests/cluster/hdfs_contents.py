"""What an administrator would put on a new HDFS."""

import io
import tarfile
import zipfile
from urllib.parse import urlencode

from . import ha
from .plan import SUPERUSER, USERS, Plan
from .settings import FRAMEWORK_ARCHIVE
from .web import request


def populate_hdfs(plan: Plan) -> None:
    def put(path: str, op: str, body: bytes | None = None, **parameters: str) -> None:
        query = urlencode({"op": op, "user.name": SUPERUSER, **parameters})
        request(plan, "PUT", f"{plan.url(ha.chosen(plan, 'namenode'))}/webhdfs/v1{path}?{query}", body)

    for path, permission in (("/user", "755"), ("/tmp", "1777"), ("/tmp/logs", "1777")):
        put(path, "MKDIRS")
        put(path, "SETPERMISSION", permission=permission)
    put("/tmp/logs", "SETOWNER", group=SUPERUSER)
    for user in USERS:
        put(f"/user/{user}", "MKDIRS", permission="755")
        put(f"/user/{user}", "SETOWNER", owner=user, group=user)
    if plan.variation.services_api:
        put(FRAMEWORK_ARCHIVE, "CREATE", _framework_archive(plan), permission="644")


def _framework_archive(plan: Plan) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("jars-come-from-the-node"))
        if plan.variation.needs_java_8:  # Those versions have no yarn.service.classpath.
            jar = _jar_that_points_to_the_node(plan)
            entry = tarfile.TarInfo("node-jars.jar")
            entry.size = len(jar)
            archive.addfile(entry, io.BytesIO(jar))
    return buffer.getvalue()


def _jar_that_points_to_the_node(plan: Plan) -> bytes:
    header = "Class-Path: " + " ".join(jar.as_uri() for jar in sorted(plan.hadoop_home.rglob("*.jar")))
    # A manifest's lines hold at most 72 bytes, and a leading space continues the line above.
    lines = [header[start : start + 70] for start in range(0, len(header), 70)]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\n" + "\n ".join(lines) + "\n")
    return buffer.getvalue()

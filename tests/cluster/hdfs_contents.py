"""What an administrator would put on a new HDFS."""

import io
import tarfile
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
        put(FRAMEWORK_ARCHIVE, "CREATE", _empty_archive(), permission="644")


def _empty_archive() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("jars-come-from-the-node"))
    return buffer.getvalue()

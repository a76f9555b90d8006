"""HttpFS: a gateway that speaks WebHDFS and never redirects to a DataNode."""

import secrets

from .install import class_path
from .jars import httpfs_jars
from .kerberos.realm import Realm
from .plan import SUPERUSER, Plan


def httpfs_settings(plan: Plan) -> dict[str, str]:
    return (_logins(plan) if plan.variation.kerberos else {}) | {
        "httpfs.http.hostname": plan.host,
        "httpfs.http.port": str(plan.ports["httpfs-web"]),
        f"hadoop.proxyuser.{SUPERUSER}.hosts": "*",
        f"hadoop.proxyuser.{SUPERUSER}.groups": "*",
    }


def _logins(plan: Plan) -> dict[str, str]:
    settings = {}
    for prefix, user in (("httpfs.authentication", "HTTP"), ("httpfs.hadoop.authentication", SUPERUSER)):
        settings[f"{prefix}.type"] = "kerberos"
        settings[f"{prefix}.kerberos.principal"] = Realm(plan).principal(user)
        settings[f"{prefix}.kerberos.keytab"] = str(Realm(plan).keytab(user))
    return settings


def prepare_httpfs(plan: Plan) -> list[str]:
    """Make the files that HttpFS needs, and return the Java options that name them."""
    home = plan.data_dir / "httpfs"
    home.mkdir(exist_ok=True)
    (plan.conf_dir / "httpfs-signature.secret").write_text(secrets.token_hex())
    folders = {"home": home, "log": home, "temp": home, "config": plan.conf_dir}
    return [
        *(f"-Dhttpfs.{kind}.dir={folder}" for kind, folder in folders.items()),
        f"-Dhadoop.tmp.dir={home}",
        "-cp",
        ":".join([class_path(plan), *map(str, httpfs_jars(plan.variation.version))]),
    ]

"""Hadoop's key server, which HDFS needs for encryption zones."""

from .install import class_path
from .jars import kms_jars
from .kerberos.realm import Realm
from .plan import Plan


def kms_settings(plan: Plan) -> dict[str, str]:
    settings = {
        "hadoop.security.key.provider.path": f"kms://http@{plan.address('kms-web')}/kms",
        "hadoop.kms.http.host": plan.host,
        "hadoop.kms.http.port": str(plan.ports["kms-web"]),
        "hadoop.kms.key.provider.uri": f"jceks://file@{plan.data_dir}/kms/keys.jceks",
        "hadoop.kms.proxyuser.hadoop.hosts": "*",
        "hadoop.kms.proxyuser.hadoop.users": "*",
        **{f"default.key.acl.{right}": "*" for right in ("MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ")},
    }
    if plan.variation.kerberos:
        settings["hadoop.kms.authentication.type"] = "kerberos"
        settings["hadoop.kms.authentication.kerberos.principal"] = Realm(plan).principal("HTTP")
        settings["hadoop.kms.authentication.kerberos.keytab"] = str(Realm(plan).keytab("HTTP"))
    return settings


def prepare_kms(plan: Plan) -> list[str]:
    """Make its folder, and return its Java options."""
    home = plan.data_dir / "kms"
    home.mkdir(exist_ok=True)
    folders = [f"-Dkms.config.dir={plan.conf_dir}", f"-Dkms.log.dir={home}", f"-Dhadoop.tmp.dir={home}"]
    jars = [class_path(plan), *map(str, kms_jars(plan.variation.version))]
    return [*folders, f"-Dlog4j.configuration=file:{plan.conf_dir}/log4j.properties", "-cp", ":".join(jars)]

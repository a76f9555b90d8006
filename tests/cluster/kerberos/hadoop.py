"""Securing Hadoop's daemons with the realm."""

from pathlib import Path

from ..plan import SUPERUSER, USERS, Plan
from ..tools import java_home, run
from .realm import Realm


def kerberos_settings(plan: Plan) -> dict[str, str]:
    realm = Realm(plan)
    groups = [f"{user}={user}" for user in USERS] + [f"{user}={SUPERUSER}" for user in (SUPERUSER, "hdfs", "yarn")]
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.security.authorization": "true",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.signature.secret.file": str(realm.cookie_secret),
        "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
        "hadoop.proxyuser.yarn.hosts": "*",
        "hadoop.proxyuser.yarn.groups": "*",
        "hadoop.user.group.static.mapping.overrides": ";".join(["dr.who=", *groups]),
        "dfs.permissions.superusergroup": SUPERUSER,
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        # Otherwise a DataNode wants either HTTPS or ports that only root may open.
        "ignore.secure.ports.for.testing": "true",
        "yarn.acl.enable": "true",
        "yarn.admin.acl": f"yarn,{SUPERUSER}",
        # These do for containers what /etc/krb5.conf does on a real node.
        "yarn.nodemanager.admin-env.JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={realm.config}",
        "yarn.nodemanager.admin-env.KRB5_CONFIG": str(realm.config),
    }
    for user, prefix, principal_key, keytab_key in (
        ("HTTP", "hadoop.http.authentication.kerberos", "principal", "keytab"),
        ("HTTP", "dfs.web.authentication.kerberos", "principal", "keytab"),
        ("hdfs", "dfs.namenode", "kerberos.principal", "keytab.file"),
        ("hdfs", "dfs.datanode", "kerberos.principal", "keytab.file"),
        ("yarn", "yarn.resourcemanager", "principal", "keytab"),
        ("yarn", "yarn.nodemanager", "principal", "keytab"),
    ):
        settings[f"{prefix}.{principal_key}"] = realm.principal(user)
        settings[f"{prefix}.{keytab_key}"] = str(realm.keytab(user))
    return settings


def compile_secure_io(plan: Plan) -> None:
    plan.stand_in_classes.mkdir(parents=True)
    # Debian's JRE has the compiler's module, though no javac command.
    compiler = [java_home() / "bin/java", "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    options = ["-source", "8", "-target", "8", "-proc:none", "-d", plan.stand_in_classes]
    run(*compiler, *options, Path(__file__).with_name("SecureIOUtils.java"), timeout=120)

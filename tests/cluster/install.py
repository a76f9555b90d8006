"""Laying out jars, settings and commands as in a stock Hadoop install."""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from .java import java_home_for, jvm_options
from .kerberos.realm import Realm
from .plan import Plan
from .settings import JAR_FOLDERS

TEMPLATES = Path(__file__).with_name("templates")

# In both tables the first matching prefix wins.
JAR_PLACES = {
    "hadoop-common": "common",
    "hadoop-registry": "common",
    "hadoop-hdfs": "hdfs",
    "hadoop-yarn": "yarn",
    "": "common/lib",
}
SETTING_PLACES = {
    "yarn.scheduler.capacity.": "capacity-scheduler.xml",
    "yarn.resource-types": "resource-types.xml",
    "yarn.nodemanager.resource-type.": "node-resources.xml",
    "yarn.": "yarn-site.xml",
    "dfs.": "hdfs-site.xml",
    "httpfs.": "httpfs-site.xml",
    "default.key.acl.": "kms-acls.xml",
    "hadoop.kms.blacklist.": "kms-acls.xml",
    "hadoop.kms.": "kms-site.xml",
    "ssl.server.": "ssl-server.xml",
    "ssl.client.": "ssl-client.xml",
    "": "core-site.xml",
}


def install_hadoop(plan: Plan, jars: Iterable[Path], settings: Mapping[str, str]) -> None:
    _place_jars(plan.hadoop_home / "share/hadoop", jars)
    shutil.copytree(TEMPLATES / "etc", plan.conf_dir)
    shutil.copytree(TEMPLATES / "bin", plan.hadoop_home / "bin")
    _write_settings(plan.conf_dir, settings)
    _write_shell_settings(plan)
    # Containers may run as another user, whatever the umask was here or in the checkout.
    for path in (plan.hadoop_home, *plan.hadoop_home.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.parent.name == "bin" else 0o644)


def class_path(plan: Plan) -> str:
    share = plan.hadoop_home / "share/hadoop"
    return ":".join([str(plan.conf_dir), f"{share}/hdfs", *(f"{share}/{name}/*" for name in JAR_FOLDERS)])


def hadoop_environment(plan: Plan) -> dict[str, str]:
    """The variables that a NodeManager passes on to its containers by default."""
    homes = ("HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_YARN_HOME")
    return dict.fromkeys(homes, str(plan.hadoop_home)) | {
        "HADOOP_CONF_DIR": str(plan.conf_dir),
        "JAVA_HOME": str(java_home_for(plan.variation)),
    }


def java_command(plan: Plan) -> list[str]:
    return [
        str(java_home_for(plan.variation) / "bin/java"),
        *jvm_options(plan.variation),
        "-Djava.net.preferIPv4Stack=true",
        f"-Dhadoop.home.dir={plan.hadoop_home}",
        f"-Dservice.libdir={plan.hadoop_home}/share/hadoop/yarn",
        *([f"-Djava.security.krb5.conf={Realm(plan).config}"] if plan.variation.kerberos else []),
    ]


def _place(name: str, places: Mapping[str, str]) -> str:
    return next(place for prefix, place in places.items() if name.startswith(prefix))


def _place_jars(share: Path, jars: Iterable[Path]) -> None:
    # HDFS's web servers insist on these folders, whose pages are not in the jars.
    web_folders = [f"hdfs/webapps/{name}" for name in ("hdfs", "datanode", "static", "journal")]
    for folder in (*JAR_FOLDERS, *web_folders):
        (share / folder).mkdir(parents=True, exist_ok=True)
    for jar in jars:
        # No symbolic links: the cache is in a home folder, which a container's user may not enter.
        target = share / _place(jar.name, JAR_PLACES) / jar.name
        try:
            os.link(jar, target)
        except OSError:
            shutil.copyfile(jar, target)


def _write_settings(conf_dir: Path, settings: Mapping[str, str]) -> None:
    files = {name: ElementTree.Element("configuration") for name in SETTING_PLACES.values()}
    for key, value in sorted(settings.items()):
        entry = ElementTree.SubElement(files[_place(key, SETTING_PLACES)], "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = value
    for name, root in files.items():
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(conf_dir / name, encoding="utf-8", xml_declaration=True)


def _write_shell_settings(plan: Plan) -> None:
    (plan.conf_dir / "hadoop-env.sh").write_text(
        f"java=({shlex.join(java_command(plan))})\nclass_path={shlex.quote(class_path(plan))}\n"
    )

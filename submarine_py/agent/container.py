"""Prepares a Docker container, and a task's Hadoop client, for a training job."""

import glob
import os
import socket
from typing import Dict, List, Optional

from ..common.protocol import formats
from ..common.system import process_tree
from ..common.system.text import from_native, to_native

_CONF_FOLDER = "__submarine_conf"
# Linux refuses to start a program that has a longer variable.
_LONGEST_VARIABLE = 120_000


def image_was_ignored() -> bool:
    """Whether the task runs outside Docker. YARN's default executor accepts an image, and then ignores it."""
    if not os.path.exists("/.dockerenv") and not os.path.exists("/run/.containerenv"):
        return True
    # The node may itself be a container. A task in a container of its own would have no NodeManager as an ancestor.
    process = process_tree.look_up(os.getppid())
    while process:
        with open(f"/proc/{process.pid}/cmdline", "rb") as file:
            if b"nodemanager.NodeManager" in file.read():
                return True
        process = process_tree.look_up(process.parent)
    return False


def add_user_and_host(ip: str) -> None:
    """Adds this container's user and host name to the passwd and hosts files that were mounted for that."""
    user = os.environ.get("USER", "submarine")
    _add_line(formats.PASSWD_LINK, f"{user}:x:{os.getuid()}:{os.getgid()}:{user}:/tmp:/bin/bash\n")
    _add_line(formats.HOSTS_LINK, f"{ip} {socket.gethostname()}\n")


def _add_line(link: str, line: str) -> None:
    if os.path.exists(link):
        os.chmod(link, 0o644)
        # The job's containers on this node share the file, so it is only ever appended to.
        with open(link, "ab+", buffering=0) as file:
            file.seek(0)
            if os.fsencode(line) not in file.read():
                file.write(os.fsencode(line))


def write_site_files(site_files: Dict[str, str]) -> Dict[str, str]:
    if not site_files:
        return {}
    os.makedirs(_CONF_FOLDER, 0o700, exist_ok=True)
    for name, text in site_files.items():
        with open(os.path.join(_CONF_FOLDER, name), "w", encoding="utf-8") as file:
            file.write(text)
    return {"HADOOP_CONF_DIR": from_native(os.path.abspath(_CONF_FOLDER))}


def libhdfs_variables(env: Dict[str, str]) -> Dict[str, str]:
    """The variables that libhdfs needs in an image, except the class path, which Hadoop's script works out."""
    java, hadoop = env.get("DOCKER_JAVA_HOME") or env.get("JAVA_HOME"), env.get("DOCKER_HADOOP_HDFS_HOME")
    variables = {"JAVA_HOME": java} if java else {}
    libraries = [env.get("LD_LIBRARY_PATH"), java and _jvm_folder(java)]
    if hadoop:
        variables.update(HADOOP_HOME=hadoop, HADOOP_HDFS_HOME=hadoop, HADOOP_COMMON_HOME=hadoop, HADOOP_YARN_HOME="")
        libraries.append(f"{hadoop}/lib/native")
    return dict(variables, LD_LIBRARY_PATH=":".join(filter(None, libraries)))


def node_libhdfs_variables(env: Dict[str, str]) -> Dict[str, str]:
    """The variables for the node's own libhdfs, if any. It lists the jars, since Hadoop's script starts a JVM."""
    jars: List[str] = []
    for part in ("common", "hdfs"):
        home = glob.escape(to_native(env.get(f"HADOOP_{part.upper()}_HOME") or env.get("HADOOP_HOME", "")))
        # The first folder is Apache's layout, and the second that of distributions.
        for folder in (f"{home}/share/hadoop/{part}", home) if home else ():
            jars += sorted(glob.glob(f"{folder}/*.jar")) + sorted(glob.glob(f"{folder}/lib/*.jar"))
    if not jars:
        return {}
    class_path = [env.get("HADOOP_CONF_DIR"), *map(from_native, dict.fromkeys(jars)), env.get("CLASSPATH")]
    libraries = [env.get("LD_LIBRARY_PATH"), env.get("JAVA_HOME") and _jvm_folder(env["JAVA_HOME"])]
    variables = {"CLASSPATH": ":".join(filter(None, class_path)), "LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
    return {name: value for name, value in variables.items() if value and len(value) < _LONGEST_VARIABLE}


def _jvm_folder(java_home: str) -> Optional[str]:
    # These are the layouts of Java 9 and later, of Java 8's runtime, and of Java 8's development kit.
    for pattern in ("lib/server", "lib/*/server", "jre/lib/*/server"):
        for library in glob.glob(f"{glob.escape(to_native(java_home))}/{pattern}/libjvm.so"):
            return from_native(os.path.dirname(library))
    return None

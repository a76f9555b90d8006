"""Prepares a task's container, and builds its command's environment: the container's, ours, then the user's."""

import contextlib
import glob
import json
import locale
import os
import shutil
import socket
from typing import Dict, List, Optional

from ..common import parent_job
from ..common.protocol import TaskState, formats
from ..common.protocol.formats import KEYTAB_LINK
from ..common.system import network, process_tree
from ..common.system.processes import Processes
from ..common.system.text import from_native, to_native
from . import usage
from .frameworks import FRAMEWORKS
from .frameworks.base import Peers
from .inputs import hdfs_plugin

_CONF_FOLDER = "__submarine_conf"
# Linux refuses to start a program that has a longer variable.
_LONGEST_VARIABLE = 120_000
_CA_BUNDLE = "__submarine_authorities.pem"
_ACTIVATION_SECONDS = 120
_ACTIVATE = 'for script; do . "$script" >&2; done; exec env -0'
# The shell that runs the scripts sets these for itself.
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL")
_JAVA_TASK_TYPES = {"master": "PRIMARY_WORKER", "chief": "PRIMARY_WORKER"}
# Left unset, each library starts a thread for every core of the node.
_THREAD_COUNTS = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA", "RAYON")]
_THREAD_COUNTS += ["TF_NUM_INTRAOP_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT"]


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


def _activation_variables(env: Dict[str, str], link: str) -> Dict[str, str]:
    """The variables that activate a Python environment. Some replace compiled-in paths, if it is read-only."""
    prefix, is_conda = from_native(os.path.abspath(link)), os.path.isdir(f"{link}/conda-meta")
    defaults = {"PYTHONNOUSERSITE": "1"}
    if is_conda:
        if os.path.isdir(f"{link}/share/zoneinfo"):
            defaults["PYTHONTZPATH"] = f"{prefix}/share/zoneinfo:/usr/share/zoneinfo"
        if "SSL_CERT_FILE" not in env and _write_ca_bundle(link):
            defaults["SSL_CERT_FILE"] = from_native(os.path.abspath(_CA_BUNDLE))
        defaults.update(_conda_config_variables(link))
    added = {name: value for name, value in defaults.items() if name not in env}
    added["PATH"] = f"{prefix}/bin:{env.get('PATH', os.defpath)}"
    added["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = prefix
    return added


async def run_activation_scripts(processes: Processes, env: Dict[str, str]) -> Dict[str, str]:
    """The variables that packages such as GDAL and the compilers set in a conda environment."""
    scripts = sorted(glob.glob(f"{glob.escape(to_native(env['CONDA_PREFIX']))}/etc/conda/activate.d/*.sh"))
    if not scripts:
        return {}
    shell = shutil.which("bash") or "/bin/sh"
    words = [shell, "-c", _ACTIVATE, shell, *map(from_native, scripts)]
    pairs = (line.partition("=") for line in (await processes.capture(words, env, _ACTIVATION_SECONDS)).split("\0"))
    return {name: value for name, equals, value in pairs if equals and name not in _SHELL_VARIABLES}


def _write_ca_bundle(link: str) -> bool:
    """Joins the node's and the environment's CA certificates, since either may have private ones."""
    bundles = [path for path in (network.system_bundle(), f"{link}/ssl/cacert.pem") if path and os.path.isfile(path)]
    with open(_CA_BUNDLE, "wb") as gathered:
        for path in bundles:
            with open(path, "rb") as bundle:
                gathered.write(bundle.read() + b"\n")
    return bool(bundles)


def _conda_config_variables(link: str) -> Dict[str, str]:
    """The variables that were set with `conda env config vars set`."""
    try:
        with open(f"{link}/conda-meta/state", encoding="utf-8") as state:
            variables = json.load(state).get("env_vars", {})
    except (FileNotFoundError, ValueError):
        return {}
    return {name: str(value) for name, value in variables.items() if value != "***unset***"}


def for_task(peers: Peers, index: int, address: TaskState, output_folder: str) -> Dict[str, str]:
    plan, role, env = peers.plan, peers.role, _container_environment()
    ours = dict(
        SUBMARINE_JOB=plan.job,
        SUBMARINE_ROLE=role.name,
        SUBMARINE_INDEX=str(index),
        SUBMARINE_OUTPUT_DIR=from_native(output_folder),
        SUBMARINE_HOST=str(address.ip),
        SUBMARINE_PORT=str(address.port),
        WORK_DIR=from_native(os.getcwd()),
        _TASK_TYPE=_JAVA_TASK_TYPES.get(role.name, role.name.upper()),
        _TASK_INDEX=str(index),
    )
    if role.name in peers.cluster:
        ours.update(SUBMARINE_RANK=str(peers.rank), SUBMARINE_SIZE=str(len(peers.addresses)))
        variables = FRAMEWORKS[plan.framework].variables(peers)
        ours.update((name, value) for name, value in variables.items() if value)
    # A user's OMP_NUM_THREADS must count, and each of the other variables would override it.
    if role.threads and "OMP_NUM_THREADS" not in env and "OMP_NUM_THREADS" not in role.env:
        # YARN may grant fewer vcores than were asked for. That matters only where it also enforces them.
        cores = min(usage.most_cores() or role.vcores, role.vcores) if address.container else role.vcores
        ours.update(
            (name, str(max(role.threads * cores // role.vcores, 1))) for name in _THREAD_COUNTS if name not in env
        )
    env.update(ours, **parent_job.name_lists(ours, {**env, **role.env}))
    env.update(write_site_files(plan.site_files))
    if os.path.exists(KEYTAB_LINK):
        env["KRB5_CLIENT_KTNAME"] = from_native(os.path.abspath(KEYTAB_LINK))
    env.update(role.env)
    if "DOCKER_JAVA_HOME" in env or "DOCKER_HADOOP_HDFS_HOME" in env:
        env.update(libhdfs_variables(env))
    elif not role.image and "CLASSPATH" not in role.env:
        env.update(node_libhdfs_variables(env))
    if plan.environment.layers:
        for name in ("PYTHONHOME", "VIRTUAL_ENV"):
            env.pop(name, None)
        env.update(_activation_variables(env, formats.ENV_FOLDER))
    if plan.environment.models:
        # Online, each load would first try to reach the hub, and wait.
        cache = from_native(os.path.abspath(formats.MODELS_FOLDER))
        env.update(HF_HUB_CACHE=cache, HF_HUB_OFFLINE=role.env.get("HF_HUB_OFFLINE", "1"))
        for name in ("TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME"):
            env.pop(name, None)
    if plan.environment.python_path and role.gets_code:
        project = from_native(os.path.abspath(to_native(plan.working_dir or ".")))
        folders = [os.path.normpath(f"{project}/{folder}") for folder in plan.environment.python_path]
        env["PYTHONPATH"] = ":".join(filter(None, [*folders, env.get("PYTHONPATH")]))
    hdfs_plugin.install(plan, role, env)
    return env


def _container_environment() -> Dict[str, str]:
    env = {from_native(name): from_native(value) for name, value in os.environ.items()}
    # Hadoop's scripts set this limit for their JVMs, but it slows training that uses many threads.
    env.pop("MALLOC_ARENA_MAX", None)
    for name in (name for framework in FRAMEWORKS.values() for name in framework.never_inherited):
        env.pop(name, None)
    # Output goes to a file, so Python would buffer it.
    env.setdefault("PYTHONUNBUFFERED", "1")
    # YARN sets /home/, which only root can write to.
    home = os.environ.get("HOME", "")
    if home.rstrip("/") in ("", "/home") or not os.access(home, os.W_OK):
        os.makedirs("__submarine_home", exist_ok=True)
        env["HOME"] = from_native(os.path.abspath("__submarine_home"))
    # YARN forces en_US.UTF-8, which many nodes and images lack.
    wanted = env.get("LC_ALL") or env.get("LANG", "C")
    if wanted in ("C", "POSIX") or not _has_locale(wanted):
        env.pop("LC_ALL", None)
        env["LANG"] = next(name for name in ("C.UTF-8", "en_US.UTF-8", "C") if _has_locale(name))
        env.setdefault("PYTHONIOENCODING", "utf-8")
    return env


def _has_locale(name: str) -> bool:
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_COLLATE, name)
        return True
    return False

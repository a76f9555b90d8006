"""The request that starts YARN's service master through the plain application API, with no help from the admin."""

from collections.abc import Callable

from ....agent.files import Json
from ....agent.files.tokens import Token
from ...base import Launch
from ..services import master_jvm
from . import daemon

# For `yarn-service`, the ResourceManager cleans ZooKeeper when the job ends. With no ZooKeeper, that stalls its
# event thread, and so the whole cluster, for most of a minute.
APPLICATION_TYPE = "submarine"
_JAR_FOLDERS = [f"$HADOOP_{part.upper()}_HOME/share/hadoop/{part}" for part in ("common", "hdfs", "yarn")]
_DEFAULT_CLASS_PATH = "$HADOOP_CONF_DIR," + ",".join(f"{folder}/*,{folder}/lib/*" for folder in _JAR_FOLDERS)
# A NodeManager that restarts without recovery clears its folders but kills nothing, and the master ignores the
# ResourceManager's order to shut down. It would run for good.
_END_WITH_THE_CONTAINER = "(while kill -0 $$; do test -d '$PWD' || kill -9 $$; sleep 5; done) >/dev/null 2>&1 &"


def application(
    launch: Launch,
    application_id: str,
    spec_uri: str,
    setting: Callable[[str], str],
    extra_jar: str,
    user: str | None,
    tokens: dict[str, str],
) -> Json:
    """`user` is None under Kerberos, where the tokens say who the master is."""
    job = launch.job
    hadoop_jars = setting("yarn.application.classpath") or _DEFAULT_CLASS_PATH
    class_path = f"{hadoop_jars},{setting('yarn.service.classpath')},{extra_jar}".split(",")
    environment = {"CLASSPATH": "<CPS>".join(entry.strip() for entry in class_path if entry.strip())}
    if user:
        environment["HADOOP_USER_NAME"] = user
    memory_mb = int(setting("yarn.service.am-resource.memory") or 1024)
    site_options = setting(master_jvm.SITE_OPTIONS_KEY)
    if launch.is_daemon and "-Xmx" not in site_options:
        memory_mb = min(memory_mb, daemon.MASTER_MEMORY_MB)
    command = (
        f"{{{{JAVA_HOME}}}}/bin/java -Xmx{memory_mb * 3 // 4}m {master_jvm.options(site_options)} "
        f"org.apache.hadoop.yarn.service.ServiceMaster -yarnfile {spec_uri} -service_name {job.name} "
        "1><LOG_DIR>/serviceam-out.txt 2><LOG_DIR>/serviceam-err.txt"
    )
    container: Json = {
        "environment": _entries(environment),
        "commands": {"command": f"{_END_WITH_THE_CONTAINER} exec {command}"},
    }
    if tokens:
        container["credentials"] = {"tokens": _entries(tokens)}
    optional = {"priority": job.priority, "app-node-label-expression": job.node_label}
    return {
        "application-id": application_id,
        "application-name": job.name,
        "application-type": APPLICATION_TYPE,
        "application-tags": {"tag": [f"name: {job.name}"]},
        "queue": job.queue or setting("yarn.service.queue") or "default",
        **(daemon.MASTER_RESTARTS if launch.is_daemon else {"max-app-attempts": 1}),
        "resource": {"memory": memory_mb, "vCores": 1},
        "am-container-spec": container,
        **{name: value for name, value in optional.items() if value is not None},
    }


def registry_tokens(logins: Json, application_id: str) -> dict[str, str]:
    """Docker logins travel to the nodes as tokens, whose identifier is a protobuf of two strings."""
    tokens = {}
    for registry, login in logins["auths"].items():
        identifier = _protobuf_strings(registry, application_id)
        token = Token(identifier, login["auth"].encode(), b"DOCKER_CLIENT_CREDENTIAL_TOKEN", registry.encode())
        tokens[f"{registry}-{application_id}"] = token.url_form()
    return tokens


def _protobuf_strings(*texts: str) -> bytes:
    message = bytearray()
    for number, data in enumerate(map(str.encode, texts), 1):
        length = [len(data)] if len(data) < 128 else [len(data) & 127 | 128, len(data) >> 7]
        message += bytes([number << 3 | 2, *length]) + data
    return bytes(message)


def _entries(pairs: dict[str, str]) -> Json:
    return {"entry": [{"key": key, "value": value} for key, value in pairs.items()]}

"""What YARN is told of a role's containers, whichever master starts them.

No text of the user's goes in unchecked, since YARN pastes it into bash unescaped and the ResourceManager logs it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...errors import InvalidInput
from ...job import Job, Role, docker
from ..base import Launch

_MAX_HOST_NAME = 64
_KRB5_CONF = "/etc/krb5.conf"


@dataclass(frozen=True, kw_only=True)
class SiteFacts:
    user: str
    home: str
    has_visibility: bool
    """Whether a spec may say who can reuse a file. Hadoop 3.2 refuses that."""
    kerberos: bool
    dns_domain: str
    """The domain of registry DNS. It is empty where the site has none."""
    on_default_fs: Callable[[str], str]
    """Names a path of the store as Hadoop's service master must be given it."""
    master_options: str | None = None
    """The JVM options that the Services API would give its master, if they are known."""
    options_may_have_slash: bool = True
    """Whether a JVM option may have a slash. Hadoop 3.2 refuses one, and only Java 17, from 3.4, needs it."""


def domain_of(job: Job, site: SiteFacts) -> str:
    """Return the job's domain. A task's host name in Docker is TASK.DOMAIN, as under Hadoop's master."""
    return ".".join(filter(None, [job.name, site.user.lower().replace("_", "-"), site.dns_domain]))


def check_host_names(job: Job, site: SiteFacts) -> None:
    names = (f"{role.name}-{role.replicas - 1}.{domain_of(job, site)}" for role in job.roles if job.image_of(role))
    if len(longest := max(names, key=len, default="")) > _MAX_HOST_NAME:
        raise InvalidInput(
            f"Docker allows host names of {_MAX_HOST_NAME} characters, and YARN would call a task {longest}. "
            f"Shorten the job's name by {len(longest) - _MAX_HOST_NAME}."
        )


def docker_variables(launch: Launch, role: Role, site: SiteFacts) -> dict[str, str]:
    env = {name: value for name, value in launch.job.env_of(role).items() if name.startswith(docker.RUNTIME_PREFIX)}
    mounts = [(mount.source, mount.target, mount.writable) for mount in launch.job.mounts_of(role)]
    mounts += [(item.link, item.mount_at, not item.reusable) for item in launch.files[role.name] if item.mount_at]
    logs_in = launch.job.distribute_keytab or "DOCKER_HADOOP_HDFS_HOME" in launch.job.env_of(role)
    if site.kerberos and logs_in and all(target != _KRB5_CONF for _, target, _ in mounts):
        mounts.append((_KRB5_CONF, _KRB5_CONF, False))
    env[docker.MOUNTS] = ",".join(f"{source}:{target}:{'rw' if rw else 'ro'}" for source, target, rw in mounts)
    # The agent needs YARN's launch script, which a site can turn off by default.
    env[f"{docker.RUNTIME_PREFIX}DOCKER_RUN_OVERRIDE_DISABLE"] = "false"
    # Docker's 64 MB are too few for data loaders.
    tmpfs = f"{docker.RUNTIME_PREFIX}DOCKER_TMPFS_MOUNTS"
    shared_memory = [] if any(target == "/dev/shm" for _, target, _ in mounts) else ["/dev/shm"]
    in_memory = [*env.get(tmpfs, "").split(","), *shared_memory, *launch.job.memory_folders_of(role)]
    env[tmpfs] = ",".join(dict.fromkeys(filter(None, in_memory)))
    # YARN fails the launch over an empty list.
    return {name: value for name, value in env.items() if value}

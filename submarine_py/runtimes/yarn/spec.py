"""The YARN Services spec: a pure function of the job and of what the client knows about the site.

No text of the user's goes into it, since YARN pastes it into bash unescaped and the ResourceManager logs it.
"""

from dataclasses import dataclass

from ...agent.formats import AGENT_LINK, Json
from ...job.model import EndRule, Role
from ..base import Launch, StoredFile

OUR_DESCRIPTION = "A submarine-py job"


@dataclass(frozen=True, kw_only=True)
class SiteFacts:
    default_fs: str
    root: str


def service_spec(launch: Launch, site: SiteFacts) -> Json:
    job = launch.job
    properties = {
        # A second master would run finished tasks again.
        "yarn.service.am-restart.max-attempts": "1",
        # It waits for registry DNS, which tasks do not use.
        "yarn.service.default-readiness-check.enabled": "false",
        # The master makes a folder at this path on HDFS. The site's value belongs to whoever came first.
        "hadoop.tmp.dir": f"{site.root}/tmp",
    }
    return {
        "name": job.name,
        "version": launch.run_id,
        "description": OUR_DESCRIPTION,
        **({"queue": job.queue} if job.queue else {}),
        "configuration": {"properties": properties},
        "components": [_component(launch, role, site) for role in job.roles],
    }


def _component(launch: Launch, role: Role, site: SiteFacts) -> Json:
    leads = role is launch.job.roles[0]
    properties = {}
    if leads:
        properties["yarn.service.container-state-report-as-service-state"] = "true"
    # An agent exits non-zero only when no leader can end the job for it.
    if role.end_rule != EndRule.SIDECAR and not (leads and role.replicas == 1):
        properties["yarn.service.container-failure-per-component.threshold"] = "0"
    resource: Json = {"cpus": role.resources.vcores, "memory": str(role.resources.memory_mb)}
    if role.resources.other:
        resource["additional"] = {name: {"value": amount} for name, amount in role.resources.other.items()}
    return {
        "name": role.name,
        "number_of_containers": role.replicas,
        "launch_command": f"exec /bin/sh ./{AGENT_LINK} {role.name} ${{COMPONENT_ID}}",
        "restart_policy": "NEVER",
        "resource": resource,
        "configuration": {
            "properties": properties,
            "env": {},
            "files": [_file(stored, site) for stored in launch.files[role.name]],
        },
    }


def _file(stored: StoredFile, site: SiteFacts) -> Json:
    return {
        "type": "ARCHIVE" if stored.unpack else "STATIC",
        "src_file": site.default_fs + stored.path,
        "dest_file": stored.link,
        **({"visibility": "PRIVATE"} if stored.reusable else {}),
    }

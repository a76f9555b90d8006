"""The Services route: builds a job's spec, starts the job from it, and reads and removes the spec that YARN keeps."""

import contextlib
import dataclasses
import json

from ...common.files import Json, content_of
from ...common.protocol import EndRule
from ...common.protocol.formats import AGENT_LINK, LOGINS_FOLDER, StoredFile
from ...errors import ClusterUnavailable, NameInUse
from ...hadoop.errors import NoAnswer, NoSuchApi, NotConnected, Refused
from ...hadoop.resource_manager import LIVE_STATES, ResourceManager
from ...job import Job, Role
from ...store import Location, Locations
from ..base import START_TRIES, Launch, StartUncertain
from .containers import SiteFacts, docker_variables, domain_of

SITE_OPTIONS_KEY = "yarn.service.am.java.opts"
_OURS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "-XX:TieredStopAtLevel=1",
    # By default these two reserve over 1 GiB, and YARN's check of virtual memory then kills the master.
    "-XX:CompressedClassSpaceSize=64m",
    "-XX:ReservedCodeCacheSize=48m",
    # Makes the serial collector the default. Naming it would clash with one that the site names.
    "-XX:+NeverActAsServerClassMachine",
)
OUR_DESCRIPTION = "A submarine-py job"
DOCKER_LOGINS_FILE = f"{LOGINS_FOLDER}/docker-config.json"


def options(site_options: str, may_have_slash: bool = True) -> str:
    """The JVM options of the service master. The site's own come last, and so win."""
    ours = [option for option in _OURS if may_have_slash or "/" not in option]
    return " ".join([*ours, site_options]).strip()


def service_spec(launch: Launch, site: SiteFacts) -> Json:
    job = launch.job
    properties = {
        # A second master would run finished tasks again.
        "yarn.service.am-restart.max-attempts": "1",
        # It waits for registry DNS, which tasks do not use.
        "yarn.service.default-readiness-check.enabled": "false",
        # The master makes a folder at this path on HDFS. The site's value belongs to whoever came first.
        "hadoop.tmp.dir": f"{site.home}/submarine/tmp",
    }
    if site.master_options is not None:
        # This replaces the site's value, so it is left out where that could be lost.
        properties[SITE_OPTIONS_KEY] = options(site.master_options, site.options_may_have_slash)
    if site.kerberos:
        # With a ticket alone, the master dies at a secure registry.
        properties["hadoop.registry.secure"] = "false"
    optional = {
        "queue": job.queue,
        "artifact": job.image and _artifact(job.image),
        "quicklinks": _quicklinks(job, site),
    }
    if job.docker_client_config:
        optional["docker_client_config"] = site.on_default_fs(f"{launch.run_folder}/{DOCKER_LOGINS_FILE}")
    return {
        "name": job.name,
        "version": launch.run_id,
        "description": OUR_DESCRIPTION,
        **{name: value for name, value in optional.items() if value},
        "configuration": {"properties": properties},
        "components": [_component(launch, role, site) for role in job.roles],
    }


def _component(launch: Launch, role: Role, site: SiteFacts) -> Json:
    has_chief = role is launch.job.roles[0]
    properties = {}
    if has_chief:
        properties["yarn.service.container-state-report-as-service-state"] = "true"
    # Another agent exits non-zero only when no coordinator can end the job for it. This also makes YARN say why.
    if has_chief or role.end_rule != EndRule.SIDECAR:
        properties["yarn.service.container-failure-per-component.threshold"] = "0"
    image = launch.job.image_of(role)
    if image and (network := launch.job.network_of(role)):
        properties["docker.network"] = network
    resource: Json = {"cpus": role.resources.vcores, "memory": str(role.resources.memory_mb)}
    if role.resources.other:
        resource["additional"] = {name: {"value": amount} for name, amount in role.resources.other.items()}
    return {
        "name": role.name,
        "number_of_containers": role.replicas,
        "launch_command": f"exec /bin/sh ./{AGENT_LINK} {role.name} ${{COMPONENT_ID}}",
        **({"artifact": _artifact(image)} if image else {}),
        "restart_policy": "NEVER",
        "resource": resource,
        "configuration": {
            "properties": properties,
            "env": docker_variables(launch, role, site) if image else {},
            "files": [_file(stored, site) for stored in launch.files[role.name]],
        },
    }


def _artifact(image: str) -> Json:
    return {"type": "DOCKER", "id": image}


def _quicklinks(job: Job, site: SiteFacts) -> dict[str, str]:
    """The links for the ResourceManager's page. Without registry DNS there are none, as the names lead nowhere."""
    if not site.dns_domain:
        return {}
    domain = domain_of(job, site)
    links = {link.label: f"{link.scheme}://{link.task}.{domain}:{link.port}" for link in job.quicklinks}
    for role in job.roles:
        if role.link and role.port:
            links[role.link.capitalize()] = f"http://{role.name}-0.{domain}:{role.port}"
    return links


def _file(stored: StoredFile, site: SiteFacts) -> Json:
    return {
        "type": "ARCHIVE" if stored.unpack else "STATIC",
        "src_file": site.on_default_fs(stored.path),
        "dest_file": stored.link,
        **({"visibility": "PRIVATE"} if stored.reusable and site.has_visibility else {}),
    }


@dataclasses.dataclass(frozen=True)
class StoredSpecs:
    locations: Locations
    resource_manager: ResourceManager

    def find_application(self, name: str, run_id: str) -> str | None:
        spec = self.read(name)
        if not spec or spec.get("version") != run_id:
            return None
        if spec.get("id"):
            return str(spec["id"]) if self.resource_manager.application(spec["id"]) else None
        # The Services API adds the id to the spec only after it has started the application.
        query = {"user": self.locations.user, "applicationTags": f"name: {name}", "states": ",".join(LIVE_STATES)}
        return next((application["id"] for application in self.resource_manager.applications(**query)), None)

    def release_name(self, name: str) -> None:
        spec = self.read(name)
        if spec is None:
            return
        application = self.resource_manager.application(spec["id"]) if spec.get("id") else None
        if spec.get("description") != OUR_DESCRIPTION or (application and application["state"] in LIVE_STATES):
            raise name_taken(name)
        if application and application["applicationType"] == "yarn-service":
            # This also clears ZooKeeper's registry, and fails if it may not.
            with contextlib.suppress(Refused, NoSuchApi):
                self.resource_manager.delete_service(name)
        self.remove(name)

    def _folder(self, name: str) -> Location:
        """Where YARN keeps a service's spec."""
        base = self.locations.site.configuration.get("yarn.service.base.path") or ".yarn"
        return self.locations.on_hadoop(f"{base}/services/{name}")

    def file(self, name: str) -> Location:
        folder = self._folder(name)
        return dataclasses.replace(folder, path=f"{folder.path}/{name}.json")

    def read(self, name: str) -> Json | None:
        file = self.file(name)
        try:
            return dict(json.loads(b"".join(file.files.read(file.path))))
        except FileNotFoundError:
            return None
        except ValueError:  # YARN rewrites it in place.
            return {}

    def remove(self, name: str) -> None:
        folder = self._folder(name)
        folder.files.delete(folder.path)


def name_taken(name: str) -> NameInUse:
    return NameInUse(
        f"YARN has a service named {name} that is not a finished job of this client. "
        f"Choose another name, or remove it with `yarn app -destroy {name}`."
    )


def start(specs: StoredSpecs, launch: Launch, spec: Json, docker_logins: bytes | None) -> str:
    name = launch.job.name
    if docker_logins:
        specs.file(name).files.write(f"{launch.run_folder}/{DOCKER_LOGINS_FILE}", content_of(docker_logins))
    for _ in range(START_TRIES):
        try:
            return specs.resource_manager.create_service(spec)
        except NotConnected:
            raise
        except Refused as refusal:
            # A ResourceManager that could not write the spec leaves it empty, and it would hold the name for good.
            with contextlib.suppress(OSError, ClusterUnavailable):
                if "already" not in refusal.explanation and specs.read(name) == {}:
                    specs.remove(name)
            raise
        except ClusterUnavailable as fault:
            lost = fault
        try:
            if application_id := specs.find_application(name, launch.run_id):
                return application_id
            # One that merely has not answered yet may still start the job.
            if isinstance(lost, NoAnswer) or not specs.resource_manager.is_highly_available:
                break
            if (specs.read(name) or {}).get("version") == launch.run_id:
                specs.remove(name)
        except ClusterUnavailable:
            break
    raise StartUncertain(lost, name)


def master_memory(resource_manager: ResourceManager) -> int:
    """The MiB of Hadoop's service master."""
    text = resource_manager.setting("yarn.service.am-resource.memory")
    return int(text) if text.isdecimal() else 1024

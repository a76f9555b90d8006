"""Starts jobs through the Services API, and follows them by their application reports."""

import json
import re
from urllib.parse import urlsplit

from ... import settings
from ...agent.formats import Json
from ...errors import ClusterUnavailable, InvalidInput, NameInUse, SubmarineError
from ...hadoop.http import NotConnected
from ...hadoop.resource_manager import NoSuchApi, Refused, ResourceManager
from ...hadoop.site import Site
from ...job.model import Job
from ...staging import hdfs
from ...staging.records import Record
from ...staging.store import Store
from ..base import Launch, Phase, Report, Runtime, StartUncertain
from . import admission
from .spec import OUR_DESCRIPTION, SiteFacts, service_spec

_PHASE_OF_FINAL_STATUS = {"SUCCEEDED": Phase.SUCCEEDED, "KILLED": Phase.KILLED, "ENDED": Phase.KILLED}


class YarnRuntime(Runtime):
    name = "yarn"
    ends_promptly = False

    def __init__(self, site_settings: settings.Settings) -> None:
        super().__init__(site_settings)
        if not site_settings.hadoop_folder:
            raise InvalidInput(
                "The yarn runtime needs the cluster's configuration. "
                "Set HADOOP_CONF_DIR to the folder that holds core-site.xml and yarn-site.xml."
            )
        self._site = site = Site(site_settings.configuration, site_settings.hadoop_folder)
        timeout = site_settings.get(settings.HTTP_TIMEOUT)
        self._resource_manager = ResourceManager(site, timeout)
        urls = site.name_node_urls(urlsplit(site.default_fs).netloc)
        self.user = site.user
        self.location = f"YARN at {self._resource_manager.url}"
        self.store = Store(
            files=hdfs.connect(site, urls, timeout),
            root=f"{site.home}/submarine",
            uri_prefix=site.default_fs,
            description={"urls": urls, "user": site.user},
        )

    def check(self, job: Job) -> None:
        admission.check(job, self._resource_manager)

    def request(self, launch: Launch) -> Json:
        return service_spec(launch, SiteFacts(default_fs=self._site.default_fs, root=self.store.root))

    def start(self, launch: Launch, request: Json) -> str:
        try:
            return self._resource_manager.create_service(request)
        except NoSuchApi:
            raise SubmarineError(
                "This cluster has the YARN Services API off. "
                "Ask its admin to set yarn.webapp.api-service.enable to true."
            ) from None
        except Refused as refusal:
            raise _explain_refusal(refusal, launch.job.name) from None
        except NotConnected:
            raise
        except ClusterUnavailable as fault:
            raise StartUncertain(
                f"{fault} The job may have started all the same: see `submarine job show --name {launch.job.name}`."
            ) from None

    def find_application(self, record: Record) -> str | None:
        spec = self._stored_spec(record.name)
        return spec.get("id") if spec and spec.get("version") == record.run_id else None

    def report(self, record: Record) -> Report | None:
        application = self._resource_manager.application(str(record.application_id))
        return _report(application) if application else None

    def kill(self, record: Record, diagnostics: str) -> None:
        try:
            self._resource_manager.kill(str(record.application_id), diagnostics)
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def release_name(self, name: str) -> None:
        spec = self._stored_spec(name)
        if spec is None:
            return
        application = self._resource_manager.application(spec["id"]) if spec.get("id") else None
        if spec.get("description") != OUR_DESCRIPTION or (application and _report(application).live):
            raise _name_taken(name)
        try:
            self._resource_manager.delete_service(name)
        except Refused:
            # It also fails over ZooKeeper's registry, after it has removed the service.
            if self._stored_spec(name) is not None:
                raise

    def _stored_spec(self, name: str) -> Json | None:
        """YARN keeps each service's spec in its owner's home, and adds the application's id to it."""
        base = self._site.configuration.get("yarn.service.base.path") or f"{self._site.home}/.yarn"
        try:
            content = b"".join(self.store.files.read(f"{base}/services/{name}/{name}.json"))
            return dict(json.loads(content))
        except FileNotFoundError:
            return None
        except ValueError:  # YARN rewrites it in place.
            return {}


def _report(application: Json) -> Report:
    state = application["state"]
    if state in ("FINISHED", "FAILED", "KILLED"):
        phase = _PHASE_OF_FINAL_STATUS.get(application["finalStatus"], Phase.FAILED)
    else:
        phase = Phase.RUNNING if state == "RUNNING" else Phase.QUEUED
    return Report(
        phase=phase,
        diagnostics=application.get("diagnostics", "").strip(),
        queue=application.get("queue"),
        ended=application.get("finishedTime", 0) / 1000 or None,
    )


def _name_taken(name: str) -> NameInUse:
    return NameInUse(
        f"YARN has a service named {name} that is not a finished job of this client. "
        f"Choose another name, or remove it with `yarn app -destroy {name}`."
    )


def _explain_refusal(refusal: Refused, name: str) -> SubmarineError:
    if "already taken" in refusal.explanation or "already exists" in refusal.explanation:
        return _name_taken(name)
    if refusal.status in (401, 403):
        return ClusterUnavailable(str(refusal))
    if refusal.status == 400 or re.search(r"queue|exceeds", refusal.explanation, re.IGNORECASE):
        return InvalidInput(str(refusal))
    return refusal

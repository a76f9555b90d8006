"""Asks the ResourceManager how another application is doing, from inside a container."""

from enum import Enum, auto
from typing import List

from ..files import tokens
from .connection import Failover, RpcError
from .protobuf import Schema
from .records import application_id_fields
from .sasl import Login, token_login

CLIENT_PROTOCOL = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB"
_CALL_SECONDS = 10
# These are from yarn_service_protos.proto and yarn_protos.proto.
GetApplicationReportRequestProto = Schema(application_id=1)
ApplicationReportProto = Schema(yarn_application_state=(8, int), final_application_status=(13, int))
GetApplicationReportResponseProto = Schema(application_report=(1, ApplicationReportProto))
_STATE_RUNNING, _APP_SUCCEEDED = 5, 1


class Phase(Enum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    # It has failed, was killed or is forgotten.
    OVER = auto()


class ApplicationReports:
    def __init__(self, addresses: List[str], user: str) -> None:
        def login() -> Login:
            held = [token for token in tokens.of_container().values() if token.kind == tokens.RM_KIND]
            if held:
                return token_login(held[0], "the job's ResourceManager token")
            return Login(f"the simple login of {user}", "SIMPLE", user=user)

        self._resource_manager = Failover(addresses, CLIENT_PROTOCOL, login, 0, _CALL_SECONDS)

    def phase_of(self, application_id: str) -> Phase:
        request = GetApplicationReportRequestProto(application_id=application_id_fields(application_id))
        try:
            reply = self._resource_manager.call("getApplicationReport", request, GetApplicationReportResponseProto)
        except RpcError as error:
            if error.exception == "ApplicationNotFoundException":
                return Phase.OVER
            raise
        report = reply.application_report
        if report.yarn_application_state <= _STATE_RUNNING:
            return Phase.RUNNING if report.yarn_application_state == _STATE_RUNNING else Phase.QUEUED
        return Phase.SUCCEEDED if report.final_application_status == _APP_SUCCEEDED else Phase.OVER

"""One schedule's runs: a submit cut in two, so that any tick can finish what another began.

Before the claim, a tick drafts the whole run, with an application id taken beforehand. After it, the draft is only
moved into place and started. A move works once, so a tick that wakes up late cannot bring back a run that is gone.
"""

import logging
import posixpath
import time
from collections.abc import Sequence
from typing import NamedTuple

from ...common import notices
from ...common.files import FormatError, Json, NewerFormat, documents
from ...common.protocol import Outcome, Reason, StorePath, formats
from ...errors import ClusterUnavailable, NameInUse, SubmarineError
from ...operations import cleanup
from ...operations.error_translation import translate_errors
from ...operations.run import Run
from ...operations.submitting import sequence
from ...operations.submitting.draft import Draft, receiver_of
from ...operations.submitting.environment import UNRECORDED
from ...runtimes import Launch, Request, Runtime
from ...store import Records, new_run_id
from ...store.ledger import DRAFT, Claim, Ledger
from ..stored import Definition

log = logging.getLogger(__name__)
# These are in the run's folder. The first two become the job's record, before and after its start.
_RECORD = "record-to-claim.json"
_LAUNCHED_RECORD = "record-once-launched.json"
_ORDER = "order.json"


class _LaunchRequest(NamedTuple):
    application_id: str
    request: Json
    outputs: StorePath | None
    yarn: formats.YarnPlan | None = None
    data: Sequence[StorePath] = ()


class Runs:
    def __init__(self, runtime: Runtime, definition: Definition, ledger: Ledger) -> None:
        self._runtime = runtime.with_settings(definition.settings)
        self._store = runtime.store
        self._records = Records(runtime.store)
        self._definition = definition
        self._ledger = ledger

    def draft(self, number: int, slot: int, now: float) -> Claim:
        """Returns the claim to make. An outage of the cluster is raised, since it is no reason to give up the slot."""
        try:
            with translate_errors():
                return self._draft(number, slot, now)
        except ClusterUnavailable:
            raise
        except SubmarineError as error:
            return Claim(number, slot, now, new_run_id(), f"The submit failed: {error}")

    def publish_draft(self, claim: Claim) -> Run | None:
        """Makes the draft a job. Returns None if that job is gone already, or another job took its name."""
        name, folder = self._name(claim), self._folder(claim)
        if self._store.files.stat(draft := self._ledger.path_of(claim, DRAFT)):
            self._store.files.make_folder(posixpath.dirname(folder))
            self._move(draft, folder, replace=False)
        self._move(f"{folder}/{_RECORD}", self._records.path_of(name, 1), replace=False)
        return self.find(claim)

    def start(self, claim: Claim, run: Run) -> bool:
        """Starts the run. Returns False if it was refused, or is gone."""
        job = self._definition.job_of(claim.slot)
        try:
            order = self._store.files.load(run.path(_ORDER), _LaunchRequest)
        except NewerFormat:
            raise  # A tick of the release that drafted it will start it.
        except FormatError as error:
            self.give_up(run, Reason.LAUNCH_FAILED, f"The submit failed: {error}")
            return False
        if not order:
            return False
        folder = self._folder(claim)
        launch = Launch(job, claim.run_id, folder, {}, order.outputs, order.application_id, True, order.data)
        try:
            with translate_errors():
                record = sequence.start(run, launch, Request(run.record.route, order.request, order.yarn))
        except ClusterUnavailable:
            raise
        except sequence.StartForbidden:
            return False
        except SubmarineError as error:
            self.give_up(run, Reason.LAUNCH_FAILED, f"The submit failed: {error}")
            return False
        is_first = self._move(run.path(_LAUNCHED_RECORD), self._records.path_of(job.name, 1), replace=True)
        if is_first and record.queue != job.queue:
            self._records.update(record)
        return True

    def give_up(self, run: Run, reason: Reason, message: str) -> None:
        """Ends the run as failed, unless another tick has started it."""
        if not run.report():
            log.warning("%s: %s", run.record.name, message)
            run.forbid_start()
            run.end(Outcome(reason, message, time.time()))

    def post_end(self, claim: Claim, reason: Reason, message: str) -> None:
        """Tells the schedule's receiver of an end that no master has reported."""
        if self._definition.job.get("notify"):
            receiver = receiver_of(self._definition.job_of(claim.slot), True)
            notices.post_end(receiver, self._name(claim), claim.run_id, reason, message)

    def find(self, claim: Claim) -> Run | None:
        try:
            record = None if claim.error else self._records.read(self._name(claim), 1)
        except FormatError:
            has_folder = self._store.files.stat(self._folder(claim))
            return Run.without_record(self._runtime, self._name(claim), claim.run_id, 1) if has_folder else None
        return Run(self._runtime, record) if record and record.run_id == claim.run_id else None

    def remove(self, claim: Claim) -> None:
        """Stops the run and removes its record. Its outputs stay."""
        if run := self.find(claim):
            cleanup.delete_run(run)
        elif not claim.error:
            cleanup.delete_remains(self._runtime, self._name(claim), claim.run_id)

    def _draft(self, number: int, slot: int, now: float) -> Claim:
        runtime, job = self._runtime, self._definition.job_of(slot)
        if self._records.numbers(job.name):
            raise NameInUse(f"Another job is named {job.name}.")
        draft = Draft(
            runtime, job, self._definition.copied_items(self._store), self._definition.environment or UNRECORDED
        )
        staged, launch, request = sequence.prepare(draft, is_scheduled=True)
        application_id = str(launch.application_id)
        claim, record = Claim(number, slot, now, draft.run_id), draft.record(1, staged, request)
        order = _LaunchRequest(application_id, request.body, launch.outputs, request.yarn, launch.data)
        own_files = {
            _RECORD: documents.encode(record),
            _LAUNCHED_RECORD: documents.encode(record._replace(application_id=application_id)),
            _ORDER: documents.encode(order),
        }
        files = draft.private_files(staged, request, is_scheduled=True) | own_files
        sequence.write_private_files(self._store, self._ledger.path_of(claim, DRAFT), files)
        return claim

    def _move(self, source: str, target: str, replace: bool) -> bool:
        """Renames, or returns False if another tick was first."""
        try:
            self._store.files.rename(source, target, replace)
        except OSError as error:
            if isinstance(error, FileExistsError) or not self._store.files.stat(source):
                return False
            raise
        return True

    def _name(self, claim: Claim) -> str:
        return self._definition.run_name(claim.slot)

    def _folder(self, claim: Claim) -> str:
        return self._store.run_folder(self._name(claim), claim.run_id)

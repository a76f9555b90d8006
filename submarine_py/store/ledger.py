"""What has become of one schedule's slots. No file here is ever rewritten, so ticks need no lock.

Claims are numbered, and each is created exclusively by a tick that saw the one before it. So ticks agree on one
order, and the highest claim, which is never removed, says which slot was the last. Marks record each claim's progress.
"""

import contextlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ..common.files import Entry, FormatError, content_of
from ..job import is_name
from .store import Store

T = TypeVar("T")
# These are a schedule's flags.
SUSPENDED = "suspended"
DELETED = "deleted"
# These are a claim's marks. The first is a folder, which becomes the run's folder.
DRAFT = "draft"
LAUNCHED = "launched"
ENDED = "ended"
TRIMMED = "trimmed"
_CLAIM = re.compile(r"claim-(\d+)\.json")
_MARK = re.compile(r"(\d+)\.([\w-]+)\.\w+")


class ScheduleId(NamedTuple):
    """The first fields of a stored schedule, which are enough to find its runs."""

    name: str
    id: str

    def run_name(self, slot: int) -> str:
        return f"{self.name}-{slot}"


class Claim(NamedTuple):
    number: int
    slot: int
    created: float
    run_id: str
    error: str | None = None
    """Why the submit failed, in which case there is no run."""


class Ending(NamedTuple):
    """The content of an ENDED mark. It outlives the job's record."""

    state: str
    message: str
    time: float


@dataclass(frozen=True)
class Snapshot:
    """The ledger at one moment."""

    names: frozenset[str] = frozenset()
    claims: Sequence[Claim] = ()
    """The claims, oldest first."""
    leftovers: Sequence[str] = ()
    """The files that were left by ticks that were killed, or that another tick overtook."""

    @property
    def last(self) -> Claim | None:
        return self.claims[-1] if self.claims else None

    @property
    def last_slot(self) -> int | None:
        return self.last.slot if self.last else None

    @property
    def unlaunched(self) -> Claim | None:
        return self.last if self.last and not self.has(self.last, LAUNCHED) else None

    @property
    def active(self) -> list[Claim]:
        return [claim for claim in self.claims if not self.has(claim, ENDED)]

    @property
    def history(self) -> list[Claim]:
        return [claim for claim in self.claims if not self.has(claim, TRIMMED)]

    def has(self, claim: Claim, mark: str) -> bool:
        return _mark_name(claim, mark) in self.names or bool(claim.error and mark in (LAUNCHED, ENDED))


class Ledger:
    def __init__(self, store: Store, schedule: ScheduleId) -> None:
        self._files = store.files
        self.folder = posixpath.join(store.cron, "ledgers", f"{schedule.name}.{schedule.id}")
        self._claims: dict[Entry, Claim] = {}

    def read(self) -> Snapshot:
        entries = self._files.list(self.folder)
        claim_files = [entry for entry in entries if _CLAIM.fullmatch(entry.name)]
        found = {entry: self._claims.get(entry) or self._read_claim(entry) for entry in claim_files}
        self._claims = {entry: claim for entry, claim in found.items() if claim}
        if len(self._claims) < len(found):  # Another tick has moved on since the listing.
            return self.read()
        names, every = frozenset(entry.name for entry in entries), sorted(self._claims.values())
        unfiltered = Snapshot(names, every)
        # A claim is launched before the next is made. One that is not was made late, under a number long gone.
        claims = [claim for claim in every if claim is every[-1] or unfiltered.has(claim, LAUNCHED)]
        owners = {(claim.number, claim.run_id) for claim in claims}
        marks = filter(None, map(_MARK.fullmatch, names)) if claims else ()
        leftovers = [m[0] for m in marks if int(m[1]) <= claims[-1].number and (int(m[1]), m[2]) not in owners]
        leftovers += [_claim_name(claim) for claim in every if claim not in claims]
        return Snapshot(names, claims, sorted(leftovers))

    def _read_claim(self, entry: Entry) -> Claim | None:
        try:
            return self._files.load(self._path(entry.name), Claim)
        except FormatError as error:
            # Its slot came before it was written, so no slot can fire twice, and the later ones still do.
            return Claim(int(_CLAIM.sub(r"\1", entry.name)), int(entry.modified), entry.modified, "unknown", str(error))

    def claim(self, claim: Claim) -> bool:
        with contextlib.suppress(FileExistsError):
            self._files.save(self._path(_claim_name(claim)), claim, replace=False)
            return True
        return False

    def forget(self, claim: Claim) -> None:
        """Deletes the claim. Its marks become leftovers."""
        self._files.delete(self._path(_claim_name(claim)))

    def path_of(self, claim: Claim, mark: str) -> str:
        return self._path(_mark_name(claim, mark))

    def mark(self, claim: Claim, mark: str, ending: Ending | None = None) -> bool:
        """Returns whether this call set the mark, and no other tick."""
        with contextlib.suppress(FileExistsError):
            self._files.save(self.path_of(claim, mark), ending or {}, replace=False)
            return True
        return False

    def ending(self, claim: Claim) -> Ending | None:
        with contextlib.suppress(FormatError):  # The job's own record may still say.
            return self._files.load(self.path_of(claim, ENDED), Ending)
        return None

    def set(self, flag: str) -> None:
        with contextlib.suppress(FileExistsError):
            self._files.publish(self._path(flag), content_of(b""), replace=False)

    def time_of(self, flag: str) -> float | None:
        entry = self._files.stat(self._path(flag))
        return entry.modified if entry else None

    def remove(self, name: str) -> None:
        self._files.delete(self._path(name))

    def _path(self, name: str) -> str:
        return posixpath.join(self.folder, name)


def read_schedule(store: Store, name: str, kind: type[T]) -> T | None:
    return store.files.load(store.schedule_file(name), kind, newest=2) if is_name(name) else None


def _claim_name(claim: Claim) -> str:
    return f"claim-{claim.number}.json"


def _mark_name(claim: Claim, mark: str) -> str:
    return f"{claim.number}.{claim.run_id}.{mark}"

"""Which runs are due in a schedule that follows another."""

from ...common.protocol import State
from ...store import Store
from ...store.ledger import ENDED, Ledger, Snapshot
from ..stored import Definition, Definitions


def slots_to_follow(follower: Definition, last_slot: int | None, ledger: Ledger, snapshot: Snapshot) -> list[int]:
    """Returns the slots of the followed schedule's successes that the follower has yet to run for.

    They are taken in their order, so one that is still live holds back those after it.
    """
    slots = []
    for claim in (claim for claim in snapshot.history if claim.slot > (last_slot or 0)):
        if not snapshot.has(claim, ENDED):
            break
        ending = ledger.ending(claim)
        if ending and ending.state == State.SUCCEEDED and ending.time >= follower.created:
            slots.append(claim.slot)
    return slots


def due_slots(store: Store, follower: Definition, last_slot: int | None) -> list[int]:
    followed = Definitions(store).read(follower.after or "")
    if not followed:
        return []
    ledger = followed.ledger(store)
    return slots_to_follow(follower, last_slot, ledger, ledger.read())


def needed_slots(store: Store, followed: Definition, ledger: Ledger, snapshot: Snapshot) -> set[int]:
    """Returns the slots whose runs must keep their records, since a follower has not taken their outputs yet."""
    needed = set()
    for follower in Definitions(store).followers(followed.name):
        last_slot = follower.ledger(store).read().last_slot
        ended = Snapshot(snapshot.names, [claim for claim in snapshot.claims if snapshot.has(claim, ENDED)])
        needed.update(slots_to_follow(follower, last_slot, ledger, ended))
    return needed

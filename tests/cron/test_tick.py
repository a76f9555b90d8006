"""Ticks that overlap, stall and are killed. A slot starts at most one run, and a due slot is not lost."""

import itertools
import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from submarine_py import ClusterUnavailable, InvalidInput, Job, Resources, Role, Schedule
from submarine_py.cron import api, create
from submarine_py.cron.stored.definitions import Definitions
from submarine_py.cron.ticking.tick import Ticker
from submarine_py.settings import Settings
from submarine_py.staging import agent_bundle, run_key
from submarine_py.store.ledger import SUSPENDED
from submarine_py.store.records import Records
from tests.support.simulation import MemoryCluster, Process

JOB = Job(name="n", roles=[Role(name="worker", command="true", resources=Resources(memory_mb=1))])
NOON = int(datetime(2031, 1, 1, 12, tzinfo=ZoneInfo("UTC")).timestamp())
HOUR = 3600


@pytest.fixture(autouse=True)
def _no_costly_content(monkeypatch):
    monkeypatch.setattr(agent_bundle, "build", lambda: b"agent")
    monkeypatch.setattr(run_key, "create", lambda run_id: b"key")


class World:
    def __init__(self, expression="@hourly", created=NOON - 1, **details):
        self.cluster = MemoryCluster(Settings())
        schedule = Schedule(job=JOB, expression=expression, **details)
        self.definition = create.create(self.cluster, schedule, None)._replace(created=created)
        Definitions(self.cluster.store).remove("n")
        Definitions(self.cluster.store).add(self.definition)

    def ticker(self):
        return Ticker(self.cluster, self.definition)

    def tick(self, now):
        return self.ticker().tick(now)

    def process(self, now, lifetime=None):
        return Process(lambda: self.tick(now), lifetime)

    def slots_run(self):
        return sorted(int(name.removeprefix("n-")) for name in self.cluster.executions.elements())

    def jobs(self):
        records = Records(self.cluster.store)
        return [name for name in records.names() if records.numbers(name)]

    def history(self):
        ledger = self.ticker().ledger
        return api.history(self.cluster, self.definition, ledger, ledger.read())


def busy_world(policy):
    """Its next tick has an ending to note, a run to start, and one to trim. Under Replace, also one to stop."""
    world = World(concurrency_policy=policy, history_limit=0)
    world.tick(NOON)
    if policy != "Replace":
        world.cluster.finish_all(NOON)
    return world


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
@pytest.mark.parametrize("fate", ["killed", "stalled"])
def test_a_tick_may_be_cut_off_at_each_step(policy, fate):
    for steps in itertools.count():
        world = busy_world(policy)
        first = world.process(NOON + HOUR, lifetime=steps if fate == "killed" else None)
        first.advance(steps + (fate == "killed"))
        was_cut_off = first.steps == steps
        for hour in (1, 2, 3):
            world.tick(NOON + hour * HOUR)
            world.cluster.finish_all(NOON + hour * HOUR)
        world.tick(NOON + 3 * HOUR)
        world.cluster.forget_finished()
        if not first.is_over:
            first.advance()
        world.tick(NOON + 3 * HOUR)
        assert world.slots_run() == [NOON + hour * HOUR for hour in range(4)], steps
        assert (world.jobs(), world.cluster.overlaps, world.cluster.running) == ([], [], {}), steps
        if not was_cut_off:
            assert steps > 30
            break


def test_a_delete_leaves_nothing_running_wherever_a_tick_is():
    for steps in itertools.count():
        world = World()
        tick = world.process(NOON)
        tick.advance(steps)
        was_over = tick.is_over
        world.ticker().delete()
        if not was_over:
            tick.advance()
        assert (world.cluster.running, world.jobs()) == ({}, []), steps
        assert world.cluster.files.find("/store/cron") == {"ledgers": {}, "schedules": {}}, steps
        if was_over:
            assert world.slots_run() == [NOON]
            break


@pytest.mark.slow
@pytest.mark.parametrize(
    ("zone", "expression", "policy", "history_limit"),
    [
        ("America/New_York", "30 2 * * *", "Allow", 2),
        ("Europe/Berlin", "15 30 2 * * ?", "Forbid", 0),
        ("Australia/Lord_Howe", "45 1 * * *", "Replace", 1),
        ("America/Santiago", "@daily", "Allow", 0),
    ],
)
def test_a_year_of_rival_ticks(zone, expression, policy, history_limit):
    """In each zone the time of day is one that a change of the clocks skips or repeats."""
    chance, new_year = random.Random(zone), datetime(2031, 1, 1, tzinfo=ZoneInfo(zone))
    world = World(
        expression, new_year.timestamp() - 1, timezone=zone, concurrency_policy=policy, history_limit=history_limit
    )
    outages = {day + later for day in (40, 150, 200) for later in range(5)}
    stalled, killed_at = [], set()
    for day in sorted(set(range(365)) - outages):
        morning = (new_year + timedelta(days=day, hours=4)).timestamp()
        if policy != "Replace" or chance.random() < 0.5:
            world.cluster.finish_all(morning)
        if chance.random() < 0.1:
            world.cluster.forget_finished()
        ticks = [world.process(morning, chance.choice([None, chance.randrange(60), day % 60])) for _ in range(3)]
        ticks += [stalled.pop() for _ in stalled[: chance.choice([0, 0, 9])]]
        while ticks:
            tick = ticks.pop(chance.randrange(len(ticks)))
            tick.advance(chance.randint(1, 12))
            if tick.is_over:
                killed_at.add(tick.steps)
            else:
                (stalled if chance.random() < 0.03 else ticks).append(tick)
        world.tick(morning)
    for tick in stalled:
        tick.advance()

    days = [(datetime.fromtimestamp(slot, ZoneInfo(zone)).date() - new_year.date()).days for slot in world.slots_run()]
    assert days == sorted(set(range(365)) - outages)
    assert killed_at >= set(range(40))
    assert not world.cluster.overlaps
    world.cluster.finish_all(morning)
    world.tick(morning)
    assert len(world.jobs()) == len(world.history()) == history_limit


def test_one_run_makes_up_for_downtime_and_for_a_suspension():
    world = World("* * * * * *")
    assert world.tick(NOON + 365 * 24 * HOUR + 0.5) == [f"n-{NOON + 365 * 24 * HOUR}"]
    world = World()
    world.ticker().ledger.set(SUSPENDED)
    assert world.tick(NOON + HOUR) == []
    world.ticker().ledger.remove(SUSPENDED)
    assert world.tick(NOON + 5.5 * HOUR) + world.tick(NOON + 5.6 * HOUR) == [f"n-{NOON + 5 * HOUR}"]


def test_an_outage_keeps_the_slot_due_and_a_refusal_uses_it_up():
    def raising(error):
        def method(*_):
            raise error

        return method

    world = World()
    for method in ("check", "start"):
        setattr(world.cluster, method, raising(ClusterUnavailable("away")))
        with pytest.raises(ClusterUnavailable):
            world.tick(NOON)
        delattr(world.cluster, method)
    world.tick(NOON)
    for hour, method in enumerate(("check", "start"), 1):
        setattr(world.cluster, method, raising(InvalidInput("No such queue.")))
        assert world.tick(NOON + hour * HOUR) == []
        delattr(world.cluster, method)
        world.tick(NOON + hour * HOUR)
    assert world.slots_run() == [NOON]
    assert [(run.state, run.message) for run in world.history()[1:]] == [
        ("FAILED", "The submit failed: No such queue.")
    ] * 2


def test_nothing_starts_after_the_deadline_even_if_it_was_claimed_before():
    for steps in itertools.count():
        world = World(deadline=datetime.fromtimestamp(NOON + 60, ZoneInfo("UTC")))
        world.process(NOON, lifetime=steps).advance()
        before = world.slots_run()
        world.tick(NOON + 61)
        world.tick(NOON + HOUR)
        assert world.slots_run() == before
        if before:
            assert world.cluster.running
            break
        assert not world.ticker().has_work(NOON + HOUR)


@pytest.mark.parametrize("policy", ["Allow", "Forbid", "Replace"])
@pytest.mark.parametrize("content", [b"{", b'{"version": 2}'])
@pytest.mark.parametrize("name", ["record-1.json", "state.json", "claim-1.json", ".ended"])
def test_one_unreadable_file_does_not_stop_a_schedule(policy, content, name):
    def spoil(folder):
        for key, node in folder.items():
            if isinstance(node, dict):
                yield from spoil(node)
            elif key.endswith(name):
                folder[key] = content, NOON
                yield key

    world = World(concurrency_policy=policy, history_limit=2)
    world.tick(NOON)
    world.cluster.finish_all(NOON)
    if name == ".ended":
        world.tick(NOON)
    assert len(list(spoil(world.cluster.files.root))) == 1
    for hour in (1, 2, 3):
        assert world.tick(NOON + hour * HOUR) == [f"n-{NOON + hour * HOUR}"]
        assert world.history()[-1].due == NOON + hour * HOUR
        world.cluster.finish_all(NOON + hour * HOUR)
    assert world.slots_run() == [NOON + hour * HOUR for hour in range(4)]

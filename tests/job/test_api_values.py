"""The API takes what a Python user would pass, and refuses the rest by name, before anything is stored."""

import dataclasses
import io
import math
import shlex
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from submarine_py import (
    Client,
    CodeSync,
    ConcurrencyPolicy,
    EndRule,
    InvalidInput,
    Job,
    JobNotFound,
    Localization,
    Mount,
    Quicklink,
    Resources,
    Role,
    Schedule,
)
from submarine_py import settings as keys
from submarine_py.common.files import documents
from submarine_py.common.protocol import formats
from submarine_py.cron import create
from submarine_py.cron.stored.definitions import Definition
from submarine_py.operations.submitting.draft import Draft
from submarine_py.operations.submitting.job_files import Staged
from submarine_py.runtimes import Request
from submarine_py.store.records import Record

RESOURCES = Resources(memory_mb=256)
ROLE = Role(name="worker", command="true", resources=RESOURCES)
JOB = Job(name="j", roles=[ROLE], image="busybox")
SCHEDULE = Schedule(job=JOB, expression="@daily")
CODE = CodeSync(mode="git", source="/repository")
FILE = Localization(__file__)
MOUNT = Mount("/a", "/b")
LINK = Quicklink("Notebook", "worker-0", 8888)
SECRET = "hunter2hunter2"


def changed(base, field, value):
    return dataclasses.replace(base, **{field: value})


@pytest.fixture(scope="module")
def client():
    return Client("local")


@pytest.mark.parametrize(
    ("base", "field", "given_value", "kept"),
    [
        (RESOURCES, "memory_mb", 1.5 * 1024, 1536),
        (RESOURCES, "vcores", numpy.int64(2), 2),
        (RESOURCES, "other", {Resources.GPU: "2"}, {Resources.GPU: 2}),
        (ROLE, "replicas", "2", 2),
        (ROLE, "replicas", 2.0, 2),
        (ROLE, "resources", "memory=1G", Resources(memory_mb=1024)),
        (ROLE, "command", ["python", Path("a b.py"), "--lr", 0.1, "$HOME"], "python 'a b.py' --lr 0.1 '$HOME'"),
        (ROLE, "end_rule", "trailing", EndRule.TRAILING),
        (JOB, "env", {"LR": numpy.float64(0.1), "N": 3, "D": Path("/d")}, {"LR": "0.1", "N": "3", "D": "/d"}),
        (JOB, "env", None, {}),
        (JOB, "labels", {"trial": 7}, {"trial": "7"}),
        (JOB, "files", ["x", "y:z:ro"], [Localization("x"), Localization("y", "z", False)]),
        (JOB, "files", (Path("at 12:30"),), (Localization("at 12:30"),)),
        (JOB, "mounts", ["/a:/b", Path("/c")], [MOUNT, Mount("/c", "/c")]),
        (JOB, "quicklinks", ["Notebook=http://worker-0:8888"], [LINK]),
        (JOB, "checkpoint_path", Path("/out"), "/out"),
        (JOB, "processes_per_task", 2, "2"),
        (JOB, "run_timeout", timedelta(minutes=2), 120.0),
        (JOB, "resume", numpy.True_, True),
        (SCHEDULE, "concurrency_policy", "forbid", ConcurrencyPolicy.FORBID),
        (SCHEDULE, "deadline", date(2090, 6, 30), datetime(2090, 6, 30)),
        (SCHEDULE, "deadline", "2090-06-30T18:00Z", datetime(2090, 6, 30, 18, tzinfo=ZoneInfo("UTC"))),
        (SCHEDULE, "timezone", ZoneInfo("Europe/Berlin"), "Europe/Berlin"),
        (FILE, "source", Path("x"), "x"),
        (LINK, "port", "80", 80),
        (CODE, "source", Path("/r"), "/r"),
    ],
)
def test_a_natural_value_is_taken(base, field, given_value, kept):
    value = getattr(changed(base, field, given_value), field)
    assert (value, type(value)) == (kept, type(kept))


@pytest.mark.parametrize(
    ("base", "field", "value", "advice"),
    [
        (ROLE, "end_rule", "await", "awaited, trailing, served, sidecar"),
        (SCHEDULE, "concurrency_policy", SECRET, "Allow, Forbid, Replace"),
        (ROLE, "replicas", True, "whole number"),
        (ROLE, "replicas", SECRET, "whole number"),
        (ROLE, "command", {"echo", SECRET}, "list of words"),
        (ROLE, "command", ["echo", None], "[1]"),
        (ROLE, "command", f"echo {SECRET}\ud800", "surrogate"),
        (ROLE, "resources", "vcores=2", "has no memory"),
        (RESOURCES, "memory_mb", 300.5, "whole number"),
        (RESOURCES, "memory_mb", math.inf, "whole number"),
        (JOB, "run_timeout", math.nan, "seconds"),
        (JOB, "start_timeout", math.inf, "finite"),
        (JOB, "files", "train.py", "a list"),
        (JOB, "roles", ROLE, "a list"),
        (JOB, "env", [f"TOKEN={SECRET}"], "a dict"),
        (JOB, "env", {"TOKEN": SECRET.encode()}, "['TOKEN']"),
        (JOB, "env", {f"TOKEN={SECRET}": None}, "['TOKEN']"),
        (JOB, "env", {"DEBUG": True}, "text, a path or a number"),
        (JOB, "resume", "false", "True or False"),
        (JOB, "checkpoint_path", Path("hdfs://nn/out"), "as a str"),
        (JOB, "queue", "a\0", "NUL"),
        (SCHEDULE, "deadline", "tomorrow", "2027-06-30"),
        (SCHEDULE, "deadline", datetime.max, "leave it out"),
    ],
)
def test_any_other_value_is_refused_by_its_field(base, field, value, advice):
    with pytest.raises(InvalidInput, match=field) as refusal:
        changed(base, field, value)
    assert advice in str(refusal.value)
    assert SECRET not in str(refusal.value)


def test_what_the_caller_does_to_its_own_values_later_has_no_effect():
    env, roles = {"A": "1"}, [ROLE]
    job = Job(name="j", roles=roles, env=env, files=(name for name in "xy"))
    env["A"] = None
    roles.clear()
    assert (job.env, job.roles, job.files) == ({"A": "1"}, [ROLE], [Localization("x"), Localization("y")])


@given(st.lists(st.text("a '\"$\\\n;*", max_size=4), min_size=1, max_size=4))
def test_a_list_of_words_is_a_command_of_those_words(words):
    assert shlex.split(changed(ROLE, "command", words).command) == words


ODD = [
    *(None, True, 0, 2, -1, 2.0, 1.5, math.nan, math.inf, 2**31, 10**5000, 1j, Fraction(4, 2), Decimal("sNaN")),
    *("", "2", "sh", "/a", "\0", "\ud800", "\udcff", "memory=1G", "2090-01-01", b"x", Path("/a"), Path(__file__)),
    *(numpy.int32(2), numpy.float32(2), numpy.False_, numpy.array(2), numpy.array([1, 2]), numpy.str_("a")),
    *(timedelta(1), date.max, date(2090, 1, 1), datetime.min, EndRule.AWAITED, object(), int, ROLE, JOB, FILE, MOUNT),
]
# By position, since some of these values have no text for a report to show.
odd = st.integers(0, len(ODD) - 1)
SHAPES = [lambda a, b: [a], lambda a, b: (a, b), lambda a, b: iter([a]), lambda a, b: {"a": a}, lambda a, b: {1: a}]
IN_A_SCHEDULE = {
    Schedule: lambda schedule: schedule,
    Job: lambda job: changed(SCHEDULE, "job", job),
    Role: lambda role: IN_A_SCHEDULE[Job](changed(JOB, "roles", [role])),
    Resources: lambda resources: IN_A_SCHEDULE[Role](changed(ROLE, "resources", resources)),
    Localization: lambda file: IN_A_SCHEDULE[Job](changed(JOB, "files", [file])),
    Mount: lambda mount: IN_A_SCHEDULE[Job](changed(JOB, "mounts", [mount])),
    Quicklink: lambda link: IN_A_SCHEDULE[Job](changed(JOB, "quicklinks", [link])),
    CodeSync: lambda code: IN_A_SCHEDULE[Job](changed(JOB, "code", code)),
}
FIELDS = [
    pytest.param(base, field.name, id=f"{type(base).__name__}.{field.name}")
    for base in (SCHEDULE, JOB, ROLE, RESOURCES, FILE, MOUNT, LINK, CODE)
    for field in dataclasses.fields(base)
]


def read_back(kind, document):
    read = documents.from_json(kind, documents.decode(documents.encode(document), getattr(document, "version", 1)))
    assert documents.to_json(read) == documents.to_json(document)
    return read


def assert_refused_or_stored(client, base, field, value):
    runtime = client._runtime
    try:
        schedule = IN_A_SCHEDULE[type(base)](changed(base, field, value))
        definition = create._define(runtime, schedule)
    except InvalidInput:
        return
    stored = read_back(Definition, definition).job_of(1)
    expected = dataclasses.asdict(changed(create._self_contained(runtime, schedule.job), "name", stored.name))
    assert documents.to_json(dataclasses.asdict(stored)) == documents.to_json(expected)
    try:
        draft = Draft(runtime, schedule.job)
    except InvalidInput:
        return
    read_back(formats.Plan, draft._plan)
    record = read_back(Record, draft.record(1, Staged({}, []), Request("local", {})))
    assert [role.resources for role in record.roles] == [role.resources for role in schedule.job.roles]


@pytest.mark.parametrize(("base", "field"), FIELDS)
def test_an_odd_value_is_refused_or_survives_being_stored(client, base, field):
    for value in ODD:
        assert_refused_or_stored(client, base, field, value)


@settings(max_examples=600)
@given(st.sampled_from([each.values for each in FIELDS]), st.sampled_from(SHAPES), odd, odd)
def test_odd_values_in_a_collection_are_refused_or_survive_being_stored(client, place, shape, first, second):
    assert_refused_or_stored(client, *place, shape(ODD[first], ODD[second]))


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("runtime", lambda _: Client(3)),
        ("hadoop_conf_dir", lambda _: Client(hadoop_conf_dir=3)),
        ("settings", lambda _: Client(settings=["a=b"])),
        ("settings", lambda _: Client(settings={keys.KEYTAB.name: None})),
        ("job", lambda client: client.submit("j")),
        ("job", lambda client: client.dry_run(SCHEDULE)),
        ("job", lambda client: client.status(JOB)),
        ("on_progress", lambda client: client.submit(JOB, on_progress=True)),
        ("timeout", lambda client: client.wait("j", timeout="soon")),
        ("timeout", lambda client: client.wait("j", timeout=math.nan)),
        ("grace", lambda client: client.stop("j", grace=math.inf)),
        ("tail", lambda client: client.logs("j", tail=1.5)),
        ("stdout, stderr", lambda client: client.logs("j", stream="both")),
        ("command", lambda client: client.exec("j", "ls -l")),
        ("stdout", lambda client: client.exec("j", ["ls"], stdout=io.StringIO())),
        ("purge", lambda client: client.delete("j", purge="no")),
        ("seconds", lambda client: client.prune(None)),
        ("folder", lambda client: client.download("j", None)),
        ("jobs", lambda client: client.serve_tensorboard("j", on_start=print)),
        ("port", lambda client: client.serve_tensorboard(["j"], on_start=print, port=70000)),
        ("queue", lambda client: client.check(queue=1)),
        ("schedule", lambda client: client.cron.create(JOB)),
        ("name", lambda client: client.cron.delete(SCHEDULE)),
        ("text", lambda _: Resources.parse(4)),
    ],
)
def test_a_wrong_argument_is_refused_by_its_name(client, argument, call):
    with pytest.raises(InvalidInput, match=argument):
        call(client)


def test_natural_arguments_are_taken(client):
    assert client.prune(timedelta(days=7), dry_run=True) == []
    with pytest.raises(JobNotFound):
        client.wait("absent", timeout=timedelta(seconds=1))
    chosen = {keys.STOP_GRACE: 5, keys.VERIFY_CERTIFICATES: False, keys.DEFAULT_RESOURCES: RESOURCES}
    in_force = Client("local", settings={key.name: value for key, value in chosen.items()})._runtime.settings
    assert {key: in_force.get(key) for key in chosen} == chosen
    assert in_force.own_texts([keys.STOP_GRACE]) == {keys.STOP_GRACE.name: "5"}

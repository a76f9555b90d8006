"""A framework is an entry and a file under one name, and a role is no more than its fields."""

import ast
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import submarine_py
from submarine_py import FRAMEWORKS, Client, EndRule, Job, OutputMode, Resources, Role

PACKAGE = Path(submarine_py.__file__).parent
ENTRY = '"ring": Framework(title="a Ring", kind="RingJob", aliases=("ring", "ringjob"), example="--workers 2 true"),'
FILE = """
from .base import Framework

FRAMEWORK = Framework(lambda peers: {"RING_PLACE": f"{peers.rank} of {len(peers.addresses)}"})
"""


@pytest.mark.slow
def test_a_new_framework_takes_an_entry_for_the_client_and_a_file_for_the_agent(local):
    package = shutil.copytree(PACKAGE, local.folder / "patched/submarine_py")
    (package / "agent/frameworks/ring.py").write_text(FILE)
    for side, old, new in (("job", '"jax": ', f'{ENTRY} "jax": '), ("agent", '"jax"]', '"jax", "ring"]')):
        registry = package / side / "frameworks/__init__.py"
        registry.write_text(registry.read_text().replace(old, new))
    local.run("submit", "ring", "--name", "j", "true").refused(2, "No such command")
    local.env["PYTHONPATH"] = str(package.parent)
    local.run("submit", "ring", "--name", "j", "--workers", 2, "--wait", "echo $RING_PLACE").ok()
    assert local.run("logs", "j", "--all").out == "[worker-0] 0 of 2\n[worker-1] 1 of 2\n"
    local.job("java", 'test "$RING_PLACE" = "0 of 1"', "--framework", "ring").ok()
    assert {job["trainer"] for job in local.run("list", "-T", "ringjob", "-o", "json").json()} == {"ringjob"}
    local.run("cron", "ringjob", "--name", "nightly", "--schedule", "@daily", "--dry-run", "true").ok()


def test_no_other_file_names_a_framework_or_tests_for_a_runtimes_name():
    names = {word.lower() for each in FRAMEWORKS.values() for word in (*each.aliases, each.kind)}
    found = []
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if path.parent.name != "frameworks" and str(getattr(node, "value", "")).lower() in names:
                found.append(f"{path}:{node.lineno}")
            if isinstance(node, ast.Compare) and "runtime.name" in ast.unparse(node):
                found.append(f"{path}:{node.lineno}")
    assert found == []


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_api_builds_the_roles_that_submit_does(in_process, name):
    worker = Role(name="worker", replicas=3, command="train", resources=Resources(memory_mb=4096))
    printed = in_process.run("submit", name, "--name", "j", "--workers", 3, "--dry-run", "train").json()["roles"]
    built = [(role.name, role.replicas, role.command) for role in FRAMEWORKS[name].roles(worker)]
    assert built == [(role["name"], role["replicas"], role["command"]) for role in printed]


def test_an_evaluator_follows_the_outputs_unless_it_is_told_to_save():
    required = {"command": "evaluate", "resources": "memory=1G"}
    assert Role(name="evaluator", outputs="save", **required).outputs == "save"
    assert Role(name="evaluator", **required).outputs == "follow"


def test_parameter_servers_decide_the_end_rules():
    worker = Role(name="worker", replicas=2, command="train", resources="memory=1G")
    others = [replace(worker, name=name, replicas=1) for name in ("ps", "evaluator", "chief")]
    assert [(role.name, role.end_rule) for role in FRAMEWORKS["tensorflow"].roles(worker, *others)] == [
        ("chief", "awaited"),
        ("worker", "trailing"),
        ("ps", "served"),
        ("evaluator", "trailing"),
    ]


@pytest.mark.slow
def test_a_role_of_any_name_can_do_what_tensorboards_does(local, monkeypatch):
    monkeypatch.setenv("SUBMARINE_HOME", str(local.home))
    client = Client("local", settings={"submarine.outputs.interval-seconds": 0.2})
    look = (
        f"cd $SUBMARINE_OUTPUT_DIR; until test -e x.tfevents; do sleep 0.1; done; ls > {local.folder}/seen; sleep 600"
    )
    viewer = replace(Role.tensorboard(), name="viewer", command=look, link="Curves", port=0)
    assert (viewer.outputs, viewer.gets_code, viewer.end_rule) == (OutputMode.EVENTS, False, EndRule.SIDECAR)
    worker = Role(
        name="worker", command="cd $SUBMARINE_OUTPUT_DIR; touch model x.tfevents; sleep 600", resources="memory=1G"
    )
    status = client.submit(Job(name="j", roles=[worker, viewer]))
    assert local.evidence("seen") == "x.tfevents"
    assert list(client.wait(status, until=lambda status: status.links, timeout=60).links) == ["Curves"]
    client.stop(status)

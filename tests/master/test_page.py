import grp
import os
import pwd

import lxml.html

from submarine_py.common.protocol import RunState, TaskState
from submarine_py.common.protocol.formats import RoleContainers, TaskLink, YarnPlan
from submarine_py.master import page
from submarine_py.master.coordination import messages
from submarine_py.master.coordination.gang import Gang
from tests.support.gang_model import plan_of

MARKUP = '"><script>alert(1)</script>&amp; {0}'
NOW = messages.Time(0, 0)


def render(*events, tasks=1):
    plan = plan_of(["awaited"])
    containers = [RoleContainers("r0", {"memory-mb": 256, "vcores": 1}, [], {})]
    yarn_plan = YarnPlan(containers, [], None, "", "", [], "http", MARKUP, [TaskLink(MARKUP, "http", "r0-0", 1)])
    coordinator = Gang(plan, [f"r0-{index}" for index in range(tasks)], NOW)
    for event in (messages.Granted("r0-0", MARKUP, "container_1", "8042"), *events):
        coordinator.handle(event, NOW)
    return lxml.html.fromstring(page.render(plan, yarn_plan, coordinator.public_state(), {}))


JOINED = messages.Joined("r0-0", TaskState(ip="10.0.0.1", node=MARKUP, container="container_1"), 1)


def test_text_stays_text():
    document = render(JOINED, messages.StopRequested(MARKUP))
    assert not document.xpath("//script")
    assert document.findtext(".//p") == f"{MARKUP} The job is about to end."
    assert [link.text for link in document.xpath("//a")] == [MARKUP, "logs"]
    assert document.xpath("//a/@href")[1].endswith(f"/container_1/{MARKUP}")


def test_it_has_no_file_name_and_nothing_that_a_task_printed():
    events = messages.Warned("r0-0", "Not stored: private-name"), messages.Exited("r0-0", 3, stderr="private")
    text = render(JOINED, *events).text_content()
    assert "r0-0 exited with code 3" in text and "private" not in text


def test_a_large_job_shows_its_first_tasks():
    document = render(tasks=2000)
    assert len(document.xpath("//table[1]//tr[td]")) == page.MOST_TASKS
    assert "of 2000 tasks" in document.text_content()


def test_only_the_owner_is_shown_the_token_of_tensorboard():
    plan, task = plan_of(["awaited"]), TaskState("Running", "10.0.0.1", port=6006, token="abc")
    containers = [RoleContainers("r0", {"memory-mb": 256, "vcores": 1}, [], {})]
    yarn_plan = YarnPlan(containers, [], None, "", "", [], "http", "", [TaskLink("TensorBoard", "http", "r0-0", 0)])
    pages = [page.render(plan, yarn_plan, RunState({"r0-0": task}, []), {}, (), is_owner) for is_owner in (True, False)]
    assert "http://10.0.0.1:6006/abc/" in pages[0] and "abc" not in pages[1]


def test_an_admin_is_one_whom_the_acl_names():
    user = pwd.getpwuid(os.getuid())
    group = grp.getgrgid(user.pw_gid).gr_name
    assert all(page.is_admin(user.pw_name, acl) for acl in (f"a,{user.pw_name}", f" b,{group}", f"a {group}"))
    assert not any(page.is_admin(name, acl) for name in (user.pw_name, "", "*") for acl in ("", "*", "a b"))


def test_it_draws_each_metric_over_its_steps():
    points = [{"step": step, "total_steps": 9, MARKUP: 1 / step, "broken": float("nan")} for step in (1, 2, 4)]
    plan = plan_of(["awaited"])
    yarn_plan = YarnPlan([], [], None, "", "", [], "http", "", [])
    document = lxml.html.fromstring(page.render(plan, yarn_plan, RunState({}, []), {}, curves={"": points}))
    assert document.xpath("//polyline/@points") == ["4.0,4.0 108.0,78.7 316.0,116.0 316.0,116.0"]
    assert document.findtext(".//figcaption/b") == MARKUP and not document.xpath("//script")

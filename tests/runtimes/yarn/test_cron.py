import pytest

from tests.support import git, hadoop, schedules
from tests.support.parts import write_xml
from tests.support.schedules import create, runs
from tests.support.user import until


@pytest.mark.cluster
def test_the_scheduler_fires_on_time_survives_kills_and_leaves_with_the_last_schedule(cluster, alice):
    with schedules.firing(alice, 20) as name:
        (application,) = hadoop.live_schedulers(cluster)
        scheduler = hadoop.process_of(application, "submarine_py.cron.hosting.yarn_master")
        assert "/program/python/bin/python3" in scheduler.exe()
        assert hadoop.processes_of(application) == [scheduler]
        scheduler.kill()
        until(lambda: not scheduler.is_running(), "the old scheduler to go")
        hadoop.process_of(application, "submarine_py.cron.hosting.yarn_master")
        before = {run["name"] for run in schedules.history(alice, name)}
        until(lambda: {line.split()[0] for line in runs(alice)} - before, "a run by the restarted scheduler")
        assert hadoop.live_schedulers(cluster) == [application]
    assert hadoop.final_status(cluster, application["name"]) == "SUCCEEDED"
    assert [app["state"] for app in hadoop.applications_named(cluster, runs(alice)[0].split()[0])] == ["FINISHED"]


@pytest.mark.variation
def test_policies(alice):
    schedules.assert_policies_hold(alice)


@pytest.mark.cluster
def test_what_no_run_could_do_is_refused_at_creation(alice):
    git.commit(alice.folder / "repo", "one")
    helper = "!f() { echo username=robot7; echo password=hunter2!; }; f"
    alice.env["GIT_CONFIG_GLOBAL"] = str(alice.write("gitconfig", f'[credential]\nhelper = "{helper}"\n'))
    with git.private_server(alice.folder) as server:
        sync = ["--sync-mode", "git", "--sync-source", f"http://{server}/repo/.git"]
        assert create(alice, "refused", "@daily", "true", *sync, "--dry-run").json()["route"] == "direct"
        create(alice, "refused", "@daily", "true", *sync).refused(
            2, "none of this account's logins", "GIT_SYNC_PASSWORD"
        )
    create(alice, "refused", "@daily", "true", "--queue", "absent").refused(2, "no queue absent")
    alice.run("cron", "get", "refused").refused(4)


@pytest.mark.cluster
def test_a_scheduler_that_would_leave_no_room_for_a_run_is_not_started(cluster, alice):
    write_xml(alice.home / "submarine.xml", {"submarine.cron.scheduler": "none"})
    create(alice, "crowding", "@daily", "true", "--queue", "tiny").ok()
    # The queue has 2 GiB. Where YARN rounds each container up to that, it holds only one master.
    write_xml(alice.home / "submarine.xml", {"yarn.scheduler.minimum-allocation-mb": 2048})
    said = alice.run("cron", "resume", "crowding").ok().err
    assert all(words in said for words in ("no run could start", "maximum-am-resource-percent", "cron serve"))
    assert not hadoop.live_schedulers(cluster)
    alice.run("cron", "delete", "crowding").ok()

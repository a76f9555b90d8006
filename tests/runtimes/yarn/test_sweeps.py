"""What only YARN can do to a sweep. `tests/pools` has the rest."""

import pytest

from tests.support import browser, hadoop
from tests.support.sweeps import OUT, Swept

pytestmark = pytest.mark.cluster
MARKUP = "<script>alert(1)</script>"


def test_the_page_shows_the_trials_and_a_second_master_runs_only_the_rest(cluster, new_user):
    alice = new_user()
    command = f"""echo %n% >> $SPOT/starts; echo '{{"<b>loss": 0.25}}' > {OUT}/metrics.json
        [ %n%$SUBMARINE_ATTEMPT != 21 ] || sleep 600"""
    sweep = Swept(
        alice, "--param", "n=1,2,3", "--param", f"tag={MARKUP}", "--param", "token=hunter22", "--retry", 1, command
    )
    sweep.await_trials(lambda trials: trials[1]["metrics"])
    (application,) = hadoop.applications_named(cluster, sweep.name)
    page = browser.open_page(application["trackingUrl"] + "?user.name=alice")
    rows = [[cell.text_content() for cell in row] for row in page.xpath("//table[1]//tr")]
    assert [row[:2] + row[3:] for row in rows] == [
        ["Trial", "State", "n", "tag", "token", "<b>loss"],
        ["1", "SUCCEEDED", "1", MARKUP, "***", "0.25"],
        ["2", "RUNNING", "2", MARKUP, "***", "0.25"],
    ]
    assert not page.xpath("//script | //b")
    hadoop.process_of(application, "--master").kill()
    sweep.result().ok()
    assert alice.evidence("starts").split() == ["1", "2", "2", "3"] and sweep.column("attempts") == [1, 2, 1]
    assert sweep.column("folder") == ["trial-1", "trial-2.m2.2", "trial-3.m2"]
    assert hadoop.final_status(cluster, sweep.name) == "SUCCEEDED"


def test_the_services_route_is_refused(new_user):
    Swept(new_user(route="services"), "--param", "n=1", "true").result().refused(2, "sweep, map or executor")

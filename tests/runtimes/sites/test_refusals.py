"""Real daemons' refusals, each with the setting behind it."""

import re

import pytest

from tests.support import environments, hadoop
from tests.support.scenarios import FOREVER
from tests.support.user import Started

pytestmark = pytest.mark.variation
CAPACITY = "yarn.scheduler.capacity.root"


def test_limits_and_acls(site):
    cluster, alice = site(
        services_api=False,
        settings={
            "dfs.namenode.fs-limits.max-component-length": 100,
            "dfs.namenode.fs-limits.max-directory-items": 20,
            "dfs.webhdfs.rest-csrf.enabled": True,
            "dfs.webhdfs.rest-csrf.browser-useragents-regex": ".*(submarine|Python-urllib).*",
            "yarn.acl.enable": True,
            "yarn.admin.acl": "hadoop",
            "yarn.resourcemanager.application.max-tag.length": 30,
            f"{CAPACITY}.acl_submit_applications": " ",
            f"{CAPACITY}.acl_administer_queue": " ",
            f"{CAPACITY}.default.acl_submit_applications": "*",
            f"{CAPACITY}.tiny.acl_submit_applications": "*",
            f"{CAPACITY}.tiny.maximum-applications": 1,
            f"{CAPACITY}.tiny.maximum-application-lifetime": 25,
        },
    )
    holder = Started(alice, "holder", FOREVER, "--queue", "tiny")
    alice.await_state(holder.name, "RUNNING")
    refused = {
        "maximum-applications": alice.start_job("second", "true", "--queue", "tiny"),
        "acl_submit_applications": alice.start_job("acl", "true", "--queue", "research"),
        "max-tag.length": alice.start_job("a" * 40, "true"),
        "max-component-length": alice.start_job("long", f"touch $SUBMARINE_OUTPUT_DIR/{'x' * 101}"),
        "max-directory-items": alice.start_job("many", "cd $SUBMARINE_OUTPUT_DIR; touch $(seq 30)"),
        "user.provider.user.pattern": alice.start("list", env={"HADOOP_USER_NAME": "12345"}),
        "application-lifetime": holder,
    }
    for key, command in refused.items():
        assert command.result().code
        assert re.search(f"The admin decides this in .*{key}", command.result().err), command.result().err
    assert hadoop.final_status(cluster, holder.name) == "KILLED"


@pytest.mark.parametrize("takes_us_for_a_browser", [False, True])
def test_single_sign_on(site, tmp_path, takes_us_for_a_browser):
    with environments.home_made_https_server(tmp_path) as (_, any_certificate):
        pass
    settings = {
        "type": "org.apache.hadoop.security.authentication.server.JWTRedirectAuthenticationHandler",
        "authentication.provider.url": "https://sso.invalid/websso",
        "public.key.pem": "".join(any_certificate.read_text().splitlines()[1:-1]),
        # The test cluster's own calls are curl's.
        **({"alt-kerberos.non-browser.user-agents": "java,curl/"} if takes_us_for_a_browser else {}),
    }
    settings = {f"hadoop.http.authentication.{key}": value for key, value in settings.items()}
    _, alice = site(kerberos=True, services_api=False, settings=settings)
    if takes_us_for_a_browser:
        alice.job("j", "true").refused(3, "https://sso.invalid/websso, as to a sign-on page", "non-browser.user-agents")
        assert re.search(r"FAIL +ResourceManager: .*sign-on page", alice.run("check").out)
    else:
        alice.job("j", "true").ok()

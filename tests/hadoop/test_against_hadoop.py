"""Generated site files mean the same to us as to Hadoop's own classes. Every host is a loopback number."""

import itertools
import random
import re
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from submarine_py import InvalidInput
from submarine_py.hadoop.site import Site
from submarine_py.settings import Settings
from tests.cluster.jars import hadoop_jars
from tests.cluster.tools import java_home
from tests.cluster.variation import Variation
from tests.support.parts import write_xml

pytestmark = pytest.mark.cluster
RM = "yarn.resourcemanager"
WILDCARDS = ("0.0.0.0", "::")


class Generated:
    def __init__(self, seed, folder):
        self.dice, self.folder = random.Random(seed), folder
        self.hosts = (f"127.0.0.{number}" for number in itertools.count(2))
        self.core, self.hdfs, self.yarn = {}, {}, {}
        self.default_hosts = []
        self.hosts_of = {}
        self._hdfs()
        self._yarn()
        for name in ("core", "hdfs", "yarn"):
            write_xml(folder / f"{name}-site.xml", getattr(self, name))

    def maybe(self, chance=0.5):
        return self.dice.random() < chance

    def spelt(self, host):
        """Plainly, or through one of the kinds of variable."""
        key = f"site.host-{host.rpartition('.')[2]}"
        self.core[key] = host
        return self.dice.choice([host, host, f"${{{key}}}", f"${{env.NEVER_SET:-{host}}}"])

    def web(self, host):
        return f"{self.dice.choice([self.spelt(host), '0.0.0.0', '[::]'])}:{self.dice.randrange(10000, 20000)}"

    def _hdfs(self):
        scheme = self.dice.choice(["http", "http", "https"])
        self.hdfs["dfs.http.policy"] = (
            "HTTPS_ONLY" if scheme == "https" else self.dice.choice(["HTTP_ONLY", "HTTP_AND_HTTPS"])
        )
        key, nameservices = (
            f"dfs.namenode.{scheme}-address",
            self.dice.sample(["east", "west", "pair"], self.dice.randrange(4)),
        )
        if nameservices:
            self.hdfs[self.dice.choice(["dfs.nameservices", "dfs.federation.nameservices"])] = " , ".join(nameservices)
        for nameservice in nameservices:
            ids = self.dice.choice([[], ["a", "b"], ["nn1", "nn2", "nn3"]])
            if ids:
                self.hdfs[f"dfs.ha.namenodes.{nameservice}"] = ",".join(ids)
                if self.maybe(0.3):
                    self.hdfs[f"{key}.{nameservice}"] = self.web("0.0.0.0")
            members = []
            for suffix in [f"{nameservice}.{each}" for each in ids] or [nameservice]:
                members.append(host := next(self.hosts))
                self.hdfs[f"dfs.namenode.rpc-address.{suffix}"] = f"{self.spelt(host)}:8020"
                self.hosts_of[f"{host}:8020"] = self.hosts_of[host] = [host]
                if self.maybe():
                    self.hdfs[f"{key}.{suffix}"] = self.web(host)
            self.hosts_of[nameservice] = self.hosts_of[f"{nameservice}:8020"] = members
        if not nameservices or self.maybe(0.2):
            default = f"{(host := next(self.hosts))}:{self.dice.choice([8020, 9000])}"
            self.hosts_of[default] = [host]
        else:
            default = self.dice.choice([authority for authority in self.hosts_of if not authority[0].isdigit()])
        self.default_hosts = self.hosts_of[default]
        uri = self.dice.choice([f"hdfs://{default}", f"hdfs://{default}/", f"\n hdfs://{default} ", default])
        self.core[self.dice.choice(["fs.defaultFS", "fs.default.name"])] = uri
        if self.maybe(0.6):
            alone = self.default_hosts[0] if len(self.default_hosts) == 1 else "0.0.0.0"
            self.hdfs[self.dice.choice([key, f"dfs.{scheme}.address"])] = self.web(alone)
        self.hosts_of["127.0.1.1:8020"] = ["127.0.1.1"]
        self.authority = self.dice.choice(list(self.hosts_of))

    def _yarn(self):
        name = "webapp.address"
        if self.maybe(0.3):
            self.yarn["yarn.http.policy"], name = "HTTPS_ONLY", "webapp.https.address"
        suffixes = [".rm1", ".rm2"] if self.maybe(0.4) else [""]
        if len(suffixes) > 1:
            self.yarn |= {f"{RM}.ha.enabled": "true", f"{RM}.ha.rm-ids": "rm1,rm2"}
        for suffix in suffixes:
            host = next(self.hosts)
            if self.maybe():
                self.yarn[f"{RM}.hostname{suffix}"] = self.dice.choice([self.spelt(host)] * 4 + ["0.0.0.0"])
            if self.maybe():
                self.yarn[f"{RM}.address{suffix}"] = f"{self.spelt(host)}:{self.dice.choice([8032, 8050])}"
            if self.maybe():
                self.yarn[f"{RM}.{name}{suffix}"] = self.dice.choice([self.web(host), f"${{{RM}.hostname}}:18088"])
        if len(suffixes) == 1 and self.maybe(0.2):
            self.yarn[f"yarn.router.{name}"] = f"{next(self.hosts)}:18089"
        roots = ["${hadoop.tmp.dir}/app-logs", "${dfs.user.home.dir.prefix}/logs", "/logs/${user.name}", "/${nothing}"]
        self.yarn["yarn.nodemanager.remote-app-log-dir"] = self.dice.choice(roots)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    sites = [Generated(seed, tmp_path_factory.mktemp("site")) for seed in range(400)]
    # With a hosts file of its own, Java asks no name server.
    hosts = tmp_path_factory.mktemp("java") / "hosts"
    hosts.write_text("127.0.0.1 localhost\n")
    options = [
        "-XX:TieredStopAtLevel=1",
        f"-Djdk.net.hosts.file={hosts}",
        "-cp",
        f"{hadoop_jars(Variation.version)[0].parent}/*",
    ]
    words = [java_home() / "bin/java", *options, Path(__file__).with_name("Addresses.java")]
    lines = "".join(f"{site.folder} {site.authority}\n" for site in sites)
    answers = subprocess.run(words, input=lines, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
    names = ("default", "named", "web", "rpc", "router", "logs")
    return [
        (site, Site(Settings(site.folder).configuration, site.folder), dict(zip(names, line.split("|"), strict=True)))
        for site, line in zip(sites, answers.splitlines(), strict=True)
    ]


def test_name_nodes(judged):
    strangers = 0
    for generated, site, hadoops in judged:
        assert site.name_nodes.urls(site.default_fs[1]) == hadoops["default"].split(","), generated.folder
        hosts = generated.hosts_of[generated.authority]
        for host, ours, theirs in zip(
            hosts, site.name_nodes.urls(generated.authority), hadoops["named"].split(","), strict=True
        ):
            if urlsplit(theirs).hostname != host:
                # The files give no web address of this one, and getInfoServer then names the default NameNode's.
                assert urlsplit(theirs).hostname in generated.default_hosts
                theirs = re.sub("//.*", f"//{host}:{9871 if theirs.startswith('https') else 9870}", theirs)
                strangers += 1
            assert ours == theirs, (generated.folder, generated.authority)
    assert 0 < strangers < len(judged) / 4


def test_resource_managers(judged):
    kinds = Counter()
    for generated, site, hadoops in judged:
        try:
            ours = site.resource_manager_urls()
        except InvalidInput as refusal:
            # Hadoop has no host for it either.
            assert f"Set {RM}.hostname" in str(refusal)
            assert all(re.search(r"refused|0\.0\.0\.0|::", hadoops[kind]) for kind in ("web", "rpc")), generated.folder
            kinds["refused"] += 1
            continue
        if hadoops["rpc"] != "refused" and "0.0.0.0" not in hadoops["rpc"]:
            rpc = site.resource_manager_addresses(f"{RM}.address", 8032, site.configuration.get)
            assert rpc == hadoops["rpc"].split(","), generated.folder
        if ours == [hadoops["router"]]:
            assert urlsplit(hadoops["web"]).hostname in WILDCARDS
            kinds["router"] += 1
        elif hadoops["web"] == "refused":
            # It wants a web address or a host name for each of a pair. We make do with their RPC addresses.
            assert len(ours) == 2 and all(urlsplit(url).hostname.startswith("127.0.0.") for url in ours)
            kinds["by RPC"] += 1
        else:
            for index, (url, theirs) in enumerate(zip(ours, hadoops["web"].split(","), strict=True)):
                if urlsplit(theirs).hostname in WILDCARDS:
                    # A wildcard stands for the daemon's own host, which only its other keys can tell.
                    keys = [f"{RM}.{key}{f'.rm{index + 1}' * (len(ours) > 1)}" for key in ("hostname", "address")]
                    known = {site.configuration.get(key).partition(":")[0] for key in keys} - {"", "0.0.0.0"}
                    theirs = re.sub(r"0\.0\.0\.0|\[::\]", known.pop(), theirs)
                    kinds["wildcard"] += 1
                assert url == theirs, generated.folder
            kinds["compared"] += 1
    assert len(kinds) == 5 and kinds["compared"] > len(judged) / 2, kinds


def test_variables_and_the_defaults_that_they_refer_to(judged):
    for _, site, hadoops in judged:
        assert site.configuration.get("yarn.nodemanager.remote-app-log-dir") == hadoops["logs"]

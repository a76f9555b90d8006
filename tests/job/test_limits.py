"""Each limit in the manual's table: what is at it is taken, and what is over it is refused."""

import os
from types import SimpleNamespace

import pytest

from submarine_py import InvalidInput, Job, Localization, Mount, Quicklink, Resources, Role
from submarine_py.agent import frameworks
from submarine_py.agent.frameworks.base import Peers
from submarine_py.cli.java import job_file
from submarine_py.hadoop.configuration import Configuration
from submarine_py.job.frameworks import tensorflow

KIB, MIB = 1024, 1024 * 1024
XI = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{}</configuration>'
JOB_RUN = ["job", "run", "--name", "j", "--worker_resources", "memory=1G", "--worker_launch_cmd", "true"]


def role(name="worker", **details):
    return Role(name=name, command="true", resources=Resources(memory_mb=1), **details)


def job(*roles, **details):
    return Job(name="j", roles=roles or [role()], **details)


def variables(size, each=100 * KIB):
    """That many bytes of NAME=VALUE."""
    return {chr(ord("A") + n): "x" * (min(each, size - start) - 2) for n, start in enumerate(range(0, size, each))}


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda n: job(role("a"), role(replicas=n - 1), framework="pytorch"), 10_000, "most is 10,000. Ask for fewer"),
        (lambda n: job(role(replicas=n)), 5_000, "most for TensorFlow is 5,000"),
        (lambda n: job(*(role(f"r{index}") for index in range(n))), 100, "101 roles"),
        (lambda n: job(env=variables(n, each=n)), 128 * KIB - 1, "too large at A"),
        (lambda n: job(env=variables(n)), MIB, "too large at K"),
        (lambda n: job(role(env={"OWN": ""}), env={f"V{i}": "" for i in range(n - 1)}), 10_000, "10,001 variables"),
        (lambda n: Localization("a", "x" * n), 255, "shorter target"),
    ],
    ids=["tasks", "tensorflow tasks", "roles", "a variable", "the environment", "variables", "a file's name"],
)
def test_a_jobs_limits(make, limit, words):
    make(limit)
    with pytest.raises(InvalidInput, match=words):
        make(limit + 1)


def test_the_largest_tensorflow_jobs_map_fits_in_one_variable():
    addresses = ["255.255.255.255:65535"] * (tensorflow.MAX_TASKS // 4)
    cluster = dict.fromkeys(("chief", "worker", "ps", "evaluator"), addresses)
    plan = SimpleNamespace(tf_chief_name="master", roles=[SimpleNamespace(name=name) for name in cluster])
    env = frameworks.FRAMEWORKS["tensorflow"].variables(Peers(plan, plan.roles[-1], 0, cluster))
    assert job(env=env).env == env


def test_a_clash_is_found_among_very_many_targets_mounts_and_links():
    """Checks that compared each pair would meet the test run's own timeout."""
    many = range(30_000)
    details = {
        "image": "image",
        "files": [Localization("a", f"/files/{n}") for n in many],
        "quicklinks": [Quicklink("Notebook", "worker-4999", 80)] * len(many),
    }
    mounts = [Mount("/a", f"/mounts/{n}") for n in many]
    job(role(replicas=5000), mounts=mounts, **details)
    with pytest.raises(InvalidInput, match="Two things are mounted at /files/29999"):
        job(role(replicas=5000), mounts=[*mounts, Mount("/a", "/files/29999")], **details)


def aliases_of(size):
    """Text of that size, nearly all of it through aliases."""
    return f"[&a {'x' * KIB}{', *a' * (size // KIB - 1)}, '{'x' * (size % KIB)}']"


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda n: "[]\n#".ljust(n), 4 * MIB, "is over 4 MiB"),
        (aliases_of, 4 * MIB, "aliases written out"),
        (lambda n: f"[&a [{'x,' * 99}]{', *a' * (n // 100 - 2)}{', x' * (n % 100 + 99)}]", 30_000, "30,000 keys"),
        (lambda n: "[" * n + "]" * n, 20, "line 1: it is nested over 20 deep"),
    ],
    ids=["bytes", "aliased bytes", "values", "depth"],
)
@pytest.mark.slow
def test_a_job_files_limits(tmp_path, make, limit, words):
    assert isinstance(job_file.load_yaml(str(written(tmp_path / "job.yaml", make(limit)))), list)
    with pytest.raises(InvalidInput, match=words):
        job_file.read(str(written(tmp_path / "job.yaml", make(limit + 1))))


PROPERTY = '<property name="a" value="b"/>'


def with_one_include(folder, size):
    top = XI.format('<xi:include href="part.xml"/>')
    written(folder / "part.xml", PROPERTY.ljust(size - len(top)))
    return top


def with_includes_in_a_chain(folder, count):
    for n in range(count):
        written(folder / f"{n}.xml", XI.format(f'<xi:include href="{n + 1}.xml"/>'))
    written(folder / f"{count}.xml", PROPERTY)
    return (folder / "0.xml").read_text()


def with_entities(_folder, size):
    value = "&e;" * 3 + "x" * (size - 3 * MIB - len("abc"))
    return f'<!DOCTYPE c [<!ENTITY e "{"x" * MIB}">]>' + XI.format(
        f"{PROPERTY}<property><name>c</name><value>{value}</value></property>"
    )


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (with_one_include, 4 * MIB, "is over 4 MiB"),
        (with_entities, 4 * MIB, "is over 4 MiB"),
        (with_includes_in_a_chain, 100, "leads to more than 100 includes"),
    ],
)
def test_a_site_files_limits(tmp_path, make, limit, words):
    configuration = Configuration()
    configuration.load(written(tmp_path / "site.xml", make(tmp_path, limit)))
    assert configuration.get("a") == "b"
    with pytest.raises(InvalidInput, match=f"site.xml {words}"):
        configuration.load(written(tmp_path / "site.xml", make(tmp_path, limit + 1)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*JOB_RUN, "--num_workers", 10**9], "Ask for fewer workers"),
        (["submit", "mpi", "--name", "j", "--workers", 10**9, "true"], "Ask for fewer workers"),
        (["submit", "tf", "--name", "j", "--device", "a=" + "9" * 5000, "true"], "NAME=COUNT"),
        (["submit", "tf", "--name", "j", "--config-file", "~no-such-user/a", "true"], "is not a file"),
        (["job", "run", "-f", "/dev/zero"], "is over 4 MiB"),
        (["job", "run", "-f", "~no-such-user/job.yaml"], "Cannot read"),
        (["job", "run", "-f", "merges.yaml"], "aliases written out"),
        (["job", "run", "-f", "deep.yaml"], "nested over 20 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_command_refuses_what_is_far_over(in_process, words, message):
    in_process.write("merges.yaml", "- &0 {a: b}\n" + "".join(f"- &{n + 1} {{<<: [*{n}, *{n}]}}\n" for n in range(99)))
    in_process.write("deep.yaml", "- " * 100_000)
    in_process.run(*words).refused(2, message)


def multiplying_entities(path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    path.write_text(f'<!DOCTYPE c [<!ENTITY e0 "text">{entities}]><configuration>&e12;</configuration>')


def multiplying_includes(path):
    for n in range(12):
        written(path.with_name(f"{n}.xml"), XI.format(f'<xi:include href="{n + 1}.xml"/>' * 10))
    written(path.with_name("12.xml"), PROPERTY)
    path.symlink_to("0.xml")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (multiplying_entities, "entities that multiply"),
        (multiplying_includes, "more than 100 includes"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("<configuration>" * 100_000), "nested over 256 deep"),
    ],
)
def test_the_command_refuses_a_site_file_without_end(in_process, make, words):
    make(in_process.folder / "core-site.xml")
    in_process.run("list", env={"HADOOP_CONF_DIR": str(in_process.folder)}).refused(2, "core-site.xml", words)

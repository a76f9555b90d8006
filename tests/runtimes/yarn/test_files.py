"""Files on their way to and from the real cluster."""

import os
import re
import subprocess

import pytest

from submarine_py.common.files.documents import FormatError
from submarine_py.store import java_record
from tests.support import environments, hadoop
from tests.support.parts import conda_env, write_xml
from tests.support.relay import Relay
from tests.support.user import Started, unique

pytestmark = pytest.mark.cluster
OUT = "$SUBMARINE_OUTPUT_DIR"
CACHE = "/user/alice/submarine/cache"
# libhdfs expands no wildcard, and Java's own launcher would.
READ_WITH_JAVA = '[[ $CLASSPATH != *"*.jar"* && ${CLASSPATH%%:*} = $HADOOP_CONF_DIR ]] && $JAVA_HOME/bin/java -Xmx256m '
READ_WITH_JAVA += '-cp "${CLASSPATH//\\*/none}" org.apache.hadoop.fs.FsShell -cat'
WRITE_JOB_INFO = """
public class Write {
  public static void main(String[] a) throws Exception {
    var map = new java.util.HashMap<String, String>();
    map.put("JOB_NAME", a[0]);
    map.put("APPLICATION_ID", a[1]);
    map.put("CHECKPOINT_PATH", "hdfs://nn/caf\\u00e9\\ud83d\\ude80");
    map.put("SAVED_MODEL_PATH", map.get("CHECKPOINT_PATH"));
    map.put("JOB_RUN_ARGS", "--env MY_TOKEN=hunter2 --env A=" + "x".repeat(70000));
    try (var out = new java.io.ObjectOutputStream(System.out)) { out.writeObject(map); }
  }
}
"""


@pytest.fixture(scope="module")
def data(cluster):
    folder = f"/user/alice/{unique('data')}"
    for name in ("plain.txt", "odd $(name) %20.txt", "set/sub/deep.txt", "viewed.txt"):
        hadoop.put(cluster, f"{folder}/{name}", name[:3])
    return folder


@pytest.fixture(scope="module")
def jobs(cluster, new_user, data):
    sources = new_user()
    default_fs = re.search(r"hdfs://[\w.:]+", (cluster.conf_dir / "core-site.xml").read_text())[0]
    write_xml(sources.home / "submarine.xml", {"fs.viewfs.mounttable.site.link./d": default_fs + data})
    urls = [
        f"{default_fs}{data}/plain.txt:./a",
        f"hdfs://{data}/odd $(name) %20.txt:./b",
        f"hdfs://default{data}/set:./c:ro",
        f"webhdfs://{hadoop.address(cluster.namenode_url)}{data}/plain.txt:./d",
        "viewfs://site/d/viewed.txt:./e",
    ]
    sources.flags = [word for url in urls for word in ("--localization", url)]

    packed = new_user()
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", packed.folder / "env"], check=True)
    (next(packed.folder.glob("env/lib/*/site-packages")) / "only_here.py").write_text("")
    lacks = "! /usr/bin/python3 -c 'import only_here' && python3 -c 'import only_here'"

    conda = new_user()
    environments.write_probe(conda)

    save = f'cd {OUT}; d="12:30 caf\u00e9"; mkdir "$d"; echo $SUBMARINE_ROLE | tee model "$d/$SUBMARINE_ROLE"'
    quota = f"{data}/full"
    hadoop.hdfs(cluster, quota, "MKDIRS", "PUT").raise_for_status()
    hadoop.hdfs(cluster, quota, "SETQUOTA", "PUT", user=cluster.superuser, namespacequota=2).raise_for_status()
    return {
        "sources": Started(sources, "sources", "echo $(cat a b c/sub/deep.txt d e) > $SPOT/seen", *sources.flags),
        "packed": Started(packed, "packed", lacks, "--python_env", "env"),
        "outputs": Started(new_user(), "outputs", save, "--checkpoint_path", f"hdfs://default{data}/out", workers=2),
        "full": Started(new_user(), "full", f"touch {OUT}/a {OUT}/b", "--checkpoint_path", quota),
        "class path": Started(
            new_user(), "class-path", f"{READ_WITH_JAVA} hdfs://{data}/plain.txt > $SPOT/seen", resources="memory=1G"
        ),
        "conda": Started(conda, "conda", environments.LOOK_AROUND, "--python_env", conda_env("python3.13")),
        "image": Started(new_user(), "image", "echo > $SPOT/ran", "--docker_image", "ignored:1"),
    }


def test_sources_on_the_cluster_arrive_and_files_are_used_in_place(jobs, data):
    job = jobs["sources"]
    job.result().ok()
    assert job.user.evidence("seen") == "plaoddsetplavie"
    files = job.user.job("j", "true", *job.user.flags, "--dry-run").json()["service"]["components"][0]["configuration"][
        "files"
    ]
    assert [data in file["src_file"] for file in files[-5:]] == [True, False, False, False, True]
    assert [file.get("visibility") for file in files[-5:]] == [None, None, "PRIVATE", None, None]
    job.user.job("j", "true", "--localization", f"hdfs://{data}/gone:.").refused(2, "does not exist")


def test_a_packed_environment_runs_where_the_nodes_python_lacks_its_packages(jobs):
    jobs["packed"].result().ok()


@pytest.mark.variation
def test_a_conda_environment_works_from_a_nodes_read_only_copy(jobs):
    jobs["conda"].result().ok()
    environments.assert_it_worked_as_at_home(jobs["conda"].user)


def test_a_task_with_no_image_has_the_class_path_that_libhdfs_needs(jobs):
    jobs["class path"].result().ok()
    assert (jobs["class path"].user.folder / "seen").read_text() == "pla"


def test_outputs_reach_hdfs_come_back_and_can_be_resumed(cluster, jobs, data):
    job = jobs["outputs"]
    job.result().ok()
    assert hadoop.names_in(cluster, f"{data}/out") == ["12%3A30 caf\u00e9", "_conflicts", "model"]
    job.user.run("download", job.name, "got").ok()
    assert job.user.evidence("got/model") == "master"
    assert job.user.evidence("got/_conflicts/worker-0/model") == "worker"
    assert job.user.evidence("got/12:30 caf\u00e9/worker") == "worker"
    job.user.job(job.name, f"echo again >> {OUT}/model", "--checkpoint_path", f"{data}/out", "--resume").ok()
    assert hadoop.hdfs(cluster, f"{data}/out/model", "OPEN").text == "master\nagain\n"


def test_outputs_that_cannot_be_saved_fail_the_job_in_yarn_too(cluster, jobs):
    job = jobs["full"]
    assert "quota" in job.result().err
    assert job.ending()[:2] == ("FAILED", "outputs_not_saved")
    assert hadoop.final_status(cluster, job.name) == "FAILED"


def test_an_image_that_the_node_ignores_fails_the_job(jobs):
    job = jobs["image"]
    assert "ignored the image ignored:1" in job.result().err
    assert job.ending()[:2] == ("FAILED", "image_refused")
    assert not (job.user.folder / "ran").exists()


@pytest.mark.variation
def test_a_second_submit_of_a_gibibyte_sends_none_of_it_and_a_changed_byte_is_seen(cluster, alice):
    for number in range(4):
        with open(alice.write(f"big/{number}", os.urandom(16)), "r+b") as file:
            file.truncate(256 << 20)

    def submit():
        before = set(hadoop.names_in(cluster, CACHE))
        alice.job(
            unique("big"), "echo $(tail -c 1 big/3 | od -An -tu1) > $SPOT/last", "--localization", "big:.:ro"
        ).ok()
        return [name for name in set(hadoop.names_in(cluster, CACHE)) - before if name.endswith(".tar")]

    def writes_to_the_cache():
        with Relay(hadoop.address(cluster.namenode_url)) as relay:
            relay.mute = f"PUT /webhdfs/v1{CACHE}".encode()
            address = {hadoop.address(cluster.namenode_url): relay.address}
            alice.env |= hadoop.configuration_with(cluster, alice.folder / "conf", address)
            assert submit() == []
            alice.env |= cluster.environment()
            return relay.cuts

    [entry] = submit()
    assert writes_to_the_cache() == 0
    with open(alice.folder / "big/3", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\7")
    [changed] = submit()
    assert alice.evidence("last") == "7"
    for name in (entry, changed):
        hadoop.hdfs(cluster, f"{CACHE}/{name}", "DELETE", "DELETE")


@pytest.mark.parametrize("shared_record", [False, True])
def test_show_reads_the_java_clients_record(cluster, alice, jobs, shared_record):
    finished = jobs["packed"]
    finished.result().ok()
    assert hadoop.final_status(cluster, finished.name) == "SUCCEEDED"
    name, application_id = unique("java"), alice.show(finished.name)["applicationId"]
    record = subprocess.check_output(["java", alice.write("Write.java", WRITE_JOB_INFO), name, application_id])
    hadoop.put(cluster, f"/user/alice/submarine/jobs/{'' if shared_record else name + '/'}staging/job.info", record)
    shown = alice.show(name)
    assert (shown["applicationId"], shown["state"]) == (application_id, "SUCCEEDED")
    assert shown["savedModelPath"] == shown["checkpointPath"] == "hdfs://nn/caf\u00e9\U0001f680"
    assert shown["runParameters"] == "--env MY_TOKEN=*** --env A=" + "x" * 70000
    alice.run("job", "show", "--name", unique("other")).refused(4)
    for length in range(0, 400, 7):
        with pytest.raises(FormatError):
            java_record.parse(record[:length])

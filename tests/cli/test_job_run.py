"""`job run` and `job show`, as far as they do not depend on YARN."""

import json
import signal
import stat
import subprocess

import psutil
import pytest

from tests.support import scenarios
from tests.support.parts import write_xml
from tests.support.relay import unused_port
from tests.support.scenarios import FOREVER, after, by_role
from tests.support.user import until

GOOD = ["--name", "j", "--worker_resources", "memory=1G", "--worker_launch_cmd", "true"]


def test_flags_take_one_dash_or_two_with_or_without_equals(in_process):
    words = [
        "-name=j",
        "-num_workers",
        "2",
        "--worker_resources=memory=1G",
        "-worker_launch_cmd",
        'echo "%input_path%"',
    ]
    words += [
        "--input_path",
        "-odd",
        "-env",
        "P=a",
        "--env=P=b",
        "-env",
        "BARE",
        "-wait_job_finish",
        "true",
        "-dry-run",
    ]
    plan = in_process.run("job", "run", *words).json()
    assert (plan["runtime"], plan["service"], plan["files"]) == ("local", None, [])
    assert [(role["name"], role["replicas"]) for role in plan["roles"]] == [("master", 1), ("worker", 1)]
    assert plan["roles"][1]["command"] == f'echo "{in_process.folder}/-odd"'
    assert plan["roles"][1]["env"].items() >= {"P": "a:b", "BARE": ""}.items()
    assert not in_process.home.exists()


def test_help_among_other_flags_submits_nothing(in_process):
    assert "Usage:" in in_process.run("job", "run", *GOOD, "-h").ok().out
    assert not in_process.home.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*GOOD, "--num-workers", "2"], "Did you mean --num_workers?"),
        ([*GOOD, "--verb"], "Unknown flag --verb"),
        ([*GOOD, "--env", "A=1", "B=2"], "Stray word 'B=' after --env"),
        ([*GOOD, "-name", "k"], "--name is given twice"),
        ([*GOOD, "--queue", "--verbose"], "--queue needs a value"),
        ([*GOOD, "--verbose=loud"], "is a switch"),
        ([*GOOD, "--num_workers", "-1"], "--num_workers"),
        ([*GOOD, "--num_ps", "1"], "--num_workers 2 or more"),
        ([*GOOD, "--num_workers", "2", "--num_ps", "1"], "Add --ps_resources"),
        ([*GOOD, "--localization", "nothing.py:."], "nothing.py does not exist"),
        ([*GOOD, "--runtime", "k8s"], "Unknown runtime"),
        ([*GOOD, "--start_timeout", "inf"], "a number above 0"),
        ([*GOOD, *(f"--env=V{n}={'x' * 120_000}" for n in range(9))], "too large"),
        (["--name", "My_Job", *GOOD[2:]], "such as my-job"),
        (["--name", "master", *GOOD[2:]], "named like one of its roles"),
        ([*GOOD[:3], "memory=4096", *GOOD[4:]], "Did you mean memory=4096M?"),
        (GOOD[2:], "Add --name"),
        (GOOD[:4], "Add --worker_launch_cmd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_leaves_nothing(in_process, words, message):
    in_process.run("job", "run", *words).refused(2, message)
    assert not in_process.home.exists()


def test_a_broken_configuration_is_never_a_reason_to_run_locally(in_process):
    def submit(folder):
        return in_process.run("job", "run", *GOOD, env={"HADOOP_CONF_DIR": str(folder), "SUBMARINE_RUNTIME_CLASS": ""})

    conf = in_process.folder / "conf"
    submit(conf).refused(2, "HADOOP_CONF_DIR", "not a folder")
    in_process.write("conf/core-site.xml", "<configuration>")
    submit(conf).refused(2, "core-site.xml is not well-formed")
    write_xml(conf / "core-site.xml", {})
    submit(conf).refused(2, "has no yarn-site.xml")
    address = f"127.0.0.1:{unused_port()}"
    write_xml(conf / "yarn-site.xml", {"yarn.resourcemanager.webapp.address": address})
    submit(conf).refused(2, "fs.defaultFS")
    write_xml(conf / "core-site.xml", {"fs.defaultFS": f"hdfs://{address}", "dfs.namenode.http-address": address})
    submit(conf).refused(3, f"Cannot reach the ResourceManager at {address}: Connection refused")
    assert not in_process.home.exists()


def test_show_has_javas_block_and_parameters_that_paste(local):
    words = [
        *GOOD[:5],
        "echo 'a  b' \"$X\"\ntrue \\",
        "--input_path",
        "/d\u00e9 j\u00e0",
        "--wait_job_finish",
    ]
    local.run("job", "run", *words, "--env", "DB_PASSWORD=hunter2").ok()
    title, *lines = local.run("job", "show", "-name", "j").ok().out.splitlines()
    shown = dict(line.removeprefix("\t").split(": ", 1) for line in lines)
    assert title == "Job Meta Info:"
    assert list(shown)[:6] == [
        "Application Id",
        "Input Path",
        "Saved Model Path",
        "Checkpoint Path",
        "Run Parameters",
        "State",
    ]
    assert shown["Checkpoint Path"] == shown["Saved Model Path"] == f"{local.home}/jobs/j/staging/checkpoint_path"
    pasted = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {shown['Run Parameters']}"])
    assert pasted.decode().split("\0")[:-1] == [*words, "--env", "DB_PASSWORD=***"]


def test_secrets_are_stored_only_in_private_files_and_never_printed(local):
    flags = ["--env", "HF_TOKEN=hunter2hunter2", "--verbose"]
    results = [local.job("j", "true hunter2hunter2", *flags, *more) for more in (["--dry-run"], [])]
    assert all("hunter2" not in result.ok().out + result.err for result in results)
    holders = [path for path in local.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert {path.name for path in holders} == {"plan.json", "job.json", "__submarine_command"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*holders, *local.home.rglob("key.pem")]} == {0o600}


def test_an_unknown_job_exits_4(in_process):
    in_process.job("mnist", "true").ok()
    in_process.run("job", "show", "--name", "minst").refused(4, "Did you mean mnist?")
    in_process.run("job", "show", "--name", "../jobs/mnist").refused(4)


@pytest.mark.parametrize(
    ("flags", "env"),
    [(["--tf_chief_name", "master"], {}), ([], {"SUBMARINE_TENSORFLOW_CHIEF_NAME": "master"})],
)
def test_javas_master_can_be_had(in_process, flags, env):
    in_process.job("j", by_role(master="echo $TF_CONFIG > $SPOT/config"), *flags, workers=2, env=env).ok()
    config = json.loads(in_process.evidence("config"))
    assert (list(config["cluster"]), config["task"]["type"]) == (["master", "worker"], "master")


def test_a_lone_worker_has_no_tf_config(in_process):
    in_process.job("j", 'test -z "${TF_CONFIG+set}"').ok()


def test_a_crashing_ps_fails_the_job(in_process):
    assert in_process.job("j", FOREVER, workers=2, ps="kill -SEGV $$").code == 1
    assert in_process.ending("j") == ("FAILED", "task_failed", "ps-0", 139)


@pytest.mark.parametrize("flags", [[], ["--wait_all_workers", "--finish_grace", "0"]])
def test_a_worker_that_fails_after_the_chief_succeeded_fails_the_job(in_process, flags):
    command = by_role(master="touch $SPOT/done", worker=f"{after('done')}; sleep 0.5; exit 5")
    assert in_process.job("j", command, *flags, workers=2, ps=FOREVER).code == 1
    assert in_process.ending("j") == ("FAILED", "task_failed", "worker-0", 5)


def test_ctrl_c_leaves_the_job_running(local):
    waiting = local.start_job("j", f"echo > $SPOT/up; {after('go')}")
    local.evidence("up")
    waiting.process.send_signal(signal.SIGINT)
    assert waiting.result().code == 130
    assert "keeps running" in waiting.result().err
    until(lambda: local.show("j")["state"] == "RUNNING", "RUNNING")
    local.write("go")
    until(lambda: local.show("j")["state"] == "SUCCEEDED", "SUCCEEDED")


@pytest.mark.parametrize(("number", "state"), [(signal.SIGTERM, "KILLED"), (signal.SIGKILL, "FAILED")])
def test_a_job_does_not_outlive_its_supervisor(local, number, state):
    waiting = local.start_job("j", by_role(master=f"echo $PPID > $SPOT/agent; {FOREVER}", worker=FOREVER), workers=2)
    psutil.Process(int(local.evidence("agent"))).parent().parent().send_signal(number)
    assert waiting.result().code == 1
    assert local.show("j")["state"] == state


def test_a_rerun_moves_the_old_checkpoints_aside(in_process):
    for text in ("first", "second"):
        in_process.job("j", f'test -z "$(ls %checkpoint_path%)" && echo {text} > %checkpoint_path%/model').ok()
    models = sorted((in_process.home / "jobs/j/staging").glob("checkpoint_path*/model"))
    assert [model.read_text() for model in models] == ["second\n", "first\n"]


def test_a_claim_that_never_launched_expires(in_process):
    in_process.job("j", "true").ok()
    record = json.loads((in_process.home / "jobs/j/record-1.json").read_text())
    claim = record | {"number": 2, "run_id": "interrupted", "application_id": None}
    in_process.write("submarine-home/jobs/j/record-2.json", json.dumps(claim))
    in_process.job("j", "true").refused(2, "held by a job")
    in_process.write("submarine-home/jobs/j/record-2.json", json.dumps(claim | {"created": claim["created"] - 3600}))
    assert in_process.ending("j")[:2] == ("FAILED", "never_launched")
    in_process.job("j", "true").ok()


@pytest.mark.parametrize(
    ("text", "words"), [("{", "damaged"), ('{"version": 1}', "damaged"), ('{"version": 99}', "upgrade")]
)
def test_an_unreadable_record_is_named(in_process, text, words):
    in_process.write("submarine-home/jobs/j/record-1.json", text)
    in_process.run("job", "show", "--name", "j").refused(1, "record-1.json", words)


@pytest.mark.slow
def test_of_twenty_submits_of_one_name_exactly_one_wins(local):
    submits = [local.start_job("j", f"echo {n} >> $SPOT/ran; {after('go')}", wait=False) for n in range(20)]
    codes = [submit.result().code for submit in submits]
    local.write("go")
    assert sorted(codes) == [0] + [2] * 19
    assert local.evidence("ran") == str(codes.index(0))


@pytest.mark.slow
def test_ten_jobs_at_once_get_no_port_clash(local):
    jobs = [local.start_job(f"j{n}", scenarios.bind_own_port(30), workers=3) for n in range(10)]
    for job in jobs:
        job.result().ok()

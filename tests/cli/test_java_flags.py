"""The rest of the Java client's flags, and the job file beside them."""

import json

import pytest

from tests.support.scenarios import FOREVER, ME, after, by_role
from tests.support.user import until

JOB_FILE = """
spec: {name: from-file, job_type: ignored}
configs:
  input_path: /data
  wait_job_finish: true
  envs: {SHARED: file, KEPT: file}
  localizations: ["a.txt:./all.txt", "a.txt:./replaced.txt"]
roles:
  worker:
    replicas: 2
    resources: memory=256M
    launch_cmd: |
      until test -e $SPOT/ps-0; do sleep 0.05; done
      echo %input_path% $SHARED $KEPT $OWN $(cat *.txt) > $SPOT/$SUBMARINE_ROLE-0
    envs: {OWN: worker, SHARED: role}
    localizations: ["b.txt:./own.txt"]
  ps: {replicas: 1, resources: memory=256M, launch_cmd: "echo $OWN *.txt > $SPOT/ps-0; sleep 600"}
tensorBoard: {}
"""


def test_flags_override_the_job_file_and_roles_have_their_own_parts(in_process):
    in_process.write("job.yaml", JOB_FILE)
    for name in "abc":
        in_process.write(f"{name}.txt", name)
    flags = ["--name", "j", "--env", "SHARED=flag", "--localization", "c.txt:./replaced.txt", "--tensorboard", "false"]
    result = in_process.run("job", "run", "-fjob.yaml", *flags, "--env", f"SPOT={in_process.folder}").ok()
    assert "tensorboard" not in result.err
    assert in_process.evidence("worker-0") == "/data flag file worker abc"
    assert in_process.evidence("ps-0") == "all.txt replaced.txt"


def test_flags_with_no_effect_say_so_and_settings_can_be_given(in_process):
    flags = ["--insecure", "--conf", "tony.containers.resources=x", "--conf", "submarine.tensorflow.chief-name=master"]
    result = in_process.job("j", by_role(master="echo $TF_CONFIG > $SPOT/config"), *flags, workers=2).ok()
    assert "--insecure has no effect" in result.err
    assert "--conf tony.containers.resources has no effect" in result.err
    assert json.loads(in_process.evidence("config"))["task"]["type"] == "master"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--framework", "mxnet"], "Unknown framework"),
        (["--num_schedulers", "1"], "MXNet"),
        (["-f", "gone.yaml"], "Cannot read the job file"),
        (["--quicklink", "UI=http://master-0"], "LABEL=http://TASK:PORT"),
        (["--quicklink", "UI=http://worker-3:80"], "The tasks are master-0"),
        (["--localization", "/etc/hostname:/opt/x"], "needs Docker"),
        (["--localization", "ftp://host.example/x:."], "The schemes that work are"),
        (["--docker_image", "My Image"], "not an image name"),
        (["--docker_image", "i", "--mount", "/a:/b$(x)"], "Cannot mount"),
        (["--docker_image", "i", "--env", "YARN_CONTAINER_RUNTIME_DOCKER_X=`x`"], "goes to YARN itself"),
        (["--docker_image", "i", "--docker_client_config", "/etc/hostname"], "not a Docker config.json"),
        (["--python_env", "."], "not a Python environment"),
        (["--checkpoint_path", "s3a://bucket/x", "--resume"], "Cannot use the checkpoint path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused(in_process, flags, words):
    in_process.job("j", "true", *flags).refused(2, words)
    assert not (in_process.home / "jobs").exists()


def test_quicklinks_lead_to_the_running_task(local):
    waiting = local.start_job("j", f"echo > $SPOT/up; {after('go')}", "--quicklink", "My UI=https://master-0:8888")
    local.evidence("up")
    until(lambda: local.show("j")["links"] == {"My UI": "https://127.0.0.1:8888/"}, "the link")
    local.write("go")
    waiting.result().ok()


def test_each_local_task_gets_gpus_of_its_own(in_process):
    three = {"CUDA_VISIBLE_DEVICES": "4,5,6"}
    in_process.job(
        "j", f"echo $CUDA_VISIBLE_DEVICES > $SPOT/{ME}", workers=2, resources="memory=1G,gpu=1", env=three
    ).ok()
    assert (in_process.evidence("master-0"), in_process.evidence("worker-0")) == ("4", "5")
    in_process.job("j", FOREVER, workers=2, resources="memory=1G,gpu=2", env=three).refused(
        2, "asks for 4 GPU(s)", "finds 3"
    )

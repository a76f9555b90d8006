"""The jobs of the Java client's manual, in Docker on the real cluster."""

import os
import shutil
import sys
import sysconfig
from functools import partial

import pytest

from tests.cluster.tools import java_home
from tests.support import events, hadoop
from tests.support.parts import REPOSITORY, require
from tests.support.scenarios import after
from tests.support.user import Started, unique

pytestmark = pytest.mark.docker
READ_INPUT = (
    "python3 -c 'import ctypes; ctypes.CDLL(\"libjvm.so\")' && "
    "$JAVA_HOME/bin/java org.apache.hadoop.fs.FsShell -cat /user/alice/input.txt"
)


@pytest.fixture(scope="module")
def new_user(new_user):
    """These jobs take the route that a user of the Java client gets."""
    return partial(new_user, SUBMARINE_YARN_SUBMIT="auto")


def link_or_copy(source, target):
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture(scope="module")
def java_flags(cluster):
    """Java, Hadoop and TensorFlow are mounted, which spares building an image with them in it."""
    require(sys.version_info[:2] == (3, 11), "Python 3.11, so that its packages work in the test image")
    tools = cluster.shared_dir / unique("tools")
    parts = {"java": java_home(), "hadoop": cluster.hadoop_home, "packages": sysconfig.get_path("purelib")}
    for name, source in parts.items():
        leave_out = shutil.ignore_patterns("src.zip", "man", "legal", "*-site.xml", "include", "__editable__*")
        shutil.copytree(
            source, tools / name, copy_function=link_or_copy, ignore=leave_out, ignore_dangling_symlinks=True
        )
    hadoop.put(cluster, "/user/alice/input.txt", "from hdfs\n")

    def flags():
        return [
            *("--env", f"DOCKER_JAVA_HOME={tools}/java", "--env", f"DOCKER_HADOOP_HDFS_HOME={cluster.hadoop_home}"),
            *("--env", f"YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS={tools}:{tools}:ro", "--env", f"TOOLS={tools}"),
            *("--env", f"YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS={tools}/hadoop:{cluster.hadoop_home}:ro"),
            *("--input_path", "hdfs://default/user/alice/input.txt"),
            *("--checkpoint_path", f"hdfs://default/user/alice/{unique('checkpoints')}"),
        ]

    return flags


@pytest.mark.variation
def test_standalone_jobs_with_gpus_each_serve_their_own_curves_and_one_board_serves_all(cluster, new_user, java_flags):
    small = ["--tensorboard", "--tensorboard_resources", "memory=1G", *events.OFTEN]
    owner, board = new_user(), unique("board")
    image = {"SUBMARINE_TENSORBOARD_DOCKER_IMAGE": cluster.image("tensorboard")}
    all_jobs = owner.start("job", "run", "--name", board, "--num_workers", 0, *small, *java_flags()[:4], env=image)
    jobs = {}
    for value in (1, 2, 3):
        user = new_user()
        user.write("write.py", events.WRITER)
        command = f"echo $NVIDIA_VISIBLE_DEVICES > $SPOT/gpus; (echo {value}; {after('go')}) | python3 $SPOT/write.py"
        flags = [*user.in_docker("tensorboard"), *java_flags(), *small]
        jobs[value] = Started(user, "alone", command, *flags, resources="memory=1G,vcores=1,gpu=2")

    for value, job in jobs.items():
        assert events.await_scalars(events.tensorboard_url(job.user, job.name), {".": [value]}) == {".": [value]}
    url = events.tensorboard_url(owner, board)
    assert all_jobs.result().code == 0
    events.await_scalars(url, {job.name: [value] for value, job in jobs.items()})
    assert len({gpu for job in jobs.values() for gpu in job.user.evidence("gpus").split(",")}) == 6

    hadoop.kill(cluster, owner.show(board)["applicationId"])
    for job in jobs.values():
        job.user.write("go")
    for job in jobs.values():
        assert all(words in job.result().ok().err for words in ("TensorBoard: http://", "Route: services"))
        assert hadoop.final_status(cluster, job.name) == "SUCCEEDED"


@pytest.mark.variation
def test_two_workers_and_two_ps_train_and_an_entry_script_imports_a_mounted_folder(cluster, new_user, java_flags):
    trainer, importer = new_user(), new_user()
    train = "PYTHONPATH=$TOOLS/packages python3 train.py"
    training = trainer.start(
        *("job", "run", "--name", (name := unique("distributed")), *trainer.in_docker("python"), *java_flags()),
        *("--num_workers", 2, "--worker_resources", "memory=3G,vcores=1,gpu=1", "--worker_launch_cmd", train),
        *("--num_ps", 2, "--ps_resources", "memory=2G,vcores=1", "--ps_launch_cmd", train, "--finish_grace", 1),
        *("--localization", f"{REPOSITORY}/examples/tensorflow/train.py:.", "--wait_job_finish"),
    )
    importer.write("code/models/net.py", "NAME = 'net'")
    importer.write("entry.py", "import net; print(net.NAME)")
    flags = [
        "--localization",
        "code/models:/opt/models",
        "--localization",
        "entry.py:.",
        "--env",
        "PYTHONPATH=/opt/models",
    ]
    command = f"python3 entry.py > $SPOT/imported && {READ_INPUT} > $SPOT/input && echo %input_path% > $SPOT/path"
    importer.job(
        unique("entry"), command, *importer.in_docker("python"), *java_flags(), *flags, resources="memory=1G"
    ).ok()
    seen = [importer.evidence(name) for name in ("imported", "input", "path")]
    assert seen == ["net", "from hdfs", "hdfs://default/user/alice/input.txt"]

    assert "Route: services" in training.result().ok().err
    trainer.run("download", name, "got").ok()
    assert (trainer.folder / "got/ckpt-8.index").exists()
    assert hadoop.final_status(cluster, name) == "SUCCEEDED"

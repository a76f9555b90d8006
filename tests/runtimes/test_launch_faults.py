"""A cause is named only where Docker or YARN has said it."""

from unittest.mock import MagicMock

import docker
import pytest

from submarine_py import NameInUse, SubmarineError
from submarine_py.common.protocol.launch_faults import explain, explain_exit
from submarine_py.hadoop.errors import Refused
from submarine_py.runtimes.local import engine
from submarine_py.runtimes.yarn.routes import explain_refusal

FIRST_PULL = "Shell error output: Unable to find image 'i:1' locally\n1: Pulling from i\n"
DAEMON = "docker: Error response from daemon: "
GET = 'Get "https://registry.example/v2/": '


@pytest.mark.parametrize(
    ("said", "reason", "words"),
    [
        (f"{DAEMON}toomanyrequests: You have reached your pull rate limit.", "image_refused", "Try later"),
        ("docker: write /var/lib/docker/tmp/b: no space left on device.", "launch_failed", "Free space"),
        (f"{DAEMON}{GET}x509: certificate signed by unknown authority.", "image_refused", "certs.d"),
        ("docker: no matching manifest for linux/arm64/v8 in the manifest list", "image_refused", "another platform"),
        ("exec /usr/bin/bash: exec format error", "image_refused", "node's processor"),
        (f'{DAEMON}exec: "bash": executable file not found in $PATH: unknown.', "image_refused", "has no bash"),
        ("Container exited with a non-zero exit code 86.", "launch_failed", "install-python"),
        (f"{DAEMON}Duplicate mount point: /etc/passwd.", "mount_refused", "two mounts at /etc/passwd."),
        (f"{DAEMON}manifest for i:1 not found: manifest unknown", "image_refused", "name and tag"),
        (f"{DAEMON}{GET}no basic auth credentials.", "image_refused", "--docker_client_config"),
        (f"{DAEMON}unauthorized: incorrect password", "image_refused", "--docker_client_config"),
        (f"{DAEMON}{GET}dial tcp: lookup registry.example: no such host.", "image_refused", "can reach it"),
        (f"{DAEMON}{GET}EOF.", "image_refused", f"could not be found or pulled: {GET}EOF."),
        (f"{DAEMON}mkdir /x: permission denied: unknown.", "launch_failed", "i:1: mkdir /x: permission denied"),
        ("Docker: cgroups: something new", "launch_failed", "i:1: cgroups: something new."),
    ],
)
def test_dockers_own_error_decides(said, reason, words):
    fault = explain("w-0", "i:1", f"{FIRST_PULL}{said}\nSee 'docker run --help'.")
    assert (fault.reason, words in fault.message) == (reason, True), fault.message


@pytest.mark.parametrize(
    ("image", "said"),
    [
        (None, "Exit code: 1\n401 unauthorized: the key is not trusted"),
        (None, f"Exit code: 1\n{DAEMON}pull access denied for x"),
        ("i:1", f"Exit code: 1\n{FIRST_PULL}Docker container exit code was not zero: 1"),
        ("i:1", f"Exit code: 1\nLast 4096 bytes of stderr.txt :\n{DAEMON}unauthorized: no\nexit code 86"),
        ("i:1", "Exit code: 143\nError response from daemon: No such container: container_1"),
        ("i:1", "The agent of w-0 ended with exit code 1."),
    ],
)
def test_an_ordinary_exit_is_no_launch_fault_whatever_the_task_printed(image, said):
    assert explain("w-0", image, said) is None


def test_a_node_with_no_python_is_explained_with_no_image_too():
    assert "install-python" in explain("w-0", None, "The agent of w-0 ended with exit code 86.").message


@pytest.mark.parametrize(
    ("said", "fix"),
    [
        ("manifest unknown", " Check its name and tag."),
        ("no space left on device", " Free space on Docker's disk, for example with `docker image prune`."),
        ("unexpected EOF", ""),
    ],
)
def test_a_local_pull_gives_a_fix_only_for_a_known_cause(monkeypatch, said, fix):
    client = MagicMock()
    monkeypatch.setattr(docker, "from_env", lambda: client)
    client.api.inspect_image.side_effect = docker.errors.ImageNotFound("")
    client.api.pull.return_value = [{"error": said}]
    with pytest.raises(SubmarineError) as caught:
        engine.pull_if_missing("i:1", None, None)
    assert str(caught.value) == f"Cannot pull the image i:1: {said}.{fix}"

    client.api.inspect_image.side_effect = docker.errors.APIError("", explanation=said)
    with pytest.raises(SubmarineError) as caught:
        engine.pull_if_missing("i:1", None, None)
    assert str(caught.value) == f"A request to Docker failed: {said}.{fix}"


@pytest.mark.parametrize(
    ("said", "is_taken"),
    [
        ("Service name j is already taken.", True),
        ("Failed to create service j, because it already exists.", True),
        ("Service Instance dir already exists: /user/a/.yarn/services/j/j.json", True),
        ("/user/a/.yarn/services/j/lib/x.jar for client 127.0.0.1 already exists", False),
    ],
)
def test_only_a_service_that_exists_means_that_the_name_is_taken(said, is_taken):
    error = explain_refusal(Refused(500, said), "j")
    assert (isinstance(error, NameInUse), said in str(error)) == (is_taken, not is_taken)


@pytest.mark.parametrize(
    ("status", "diagnostics", "cause"),
    [
        (
            -1000,
            "[2026-01-01 10:00:00.000]Application application_1_0001 initialization failed (exitCode=255) with output: "
            "main : command provided 0\nmain : run as user is bob\nUser bob not found\n",
            "with output: User bob not found",
        ),
        (
            -1,
            "Exception from container-launch.\nContainer id: c\nExit code: -1\nException message: "
            "ResourceHandlerChain.preStart() failed!\n\tat a.B.c(B.java:1)\nFailed to find enough GPUs",
            "failed! Failed to find enough GPUs",
        ),
        (-109, "Container [pid=1] is logging beyond the container single log directory limit.", "log directory limit"),
    ],
)
def test_the_cause_survives_the_lines_around_it(status, diagnostics, cause):
    assert cause in explain_exit("worker-0", None, 256, status, diagnostics).message

"""What a submit makes of a project's files, its flags and its command, before anything is solved."""

import json
import subprocess
import sys

import pytest

from submarine_py import CodeSync, InvalidInput, Job, Role
from submarine_py.environments import conda, models, needs

HEADER = "# /// script\n# dependencies = []\n# ///\n"
OWN = "{}.{}".format(*sys.version_info)


def job_in(folder, command="python train.py", files=None, **fields):
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    role = Role(name="worker", command=command, resources="memory=1G")
    return needs.with_needs(Job(name="j", roles=[role], code=CodeSync(mode="folder", source=folder), **fields))


def test_the_files_are_tried_in_order(tmp_path):
    files = {"train.py": HEADER, "uv.lock": "", "pylock.toml": "", "pyproject.toml": "project.dependencies = ['a']"}
    files |= {"requirements.txt": "", "environment.yml": ""}
    job_in(tmp_path, files=files)
    for name in files:
        assert job_in(tmp_path).requirements == str(tmp_path / name)
        (tmp_path / name).unlink()
    assert job_in(tmp_path, files={"pyproject.toml": "tool.submarine.gpus = 0"}).requirements is None
    assert job_in(tmp_path, files={"pyproject.toml": "project.dependencies = []"}).requirements.endswith("toml")
    assert job_in(tmp_path, files={"requirements.txt": ""}).requirements.endswith("txt")


@pytest.mark.parametrize("fields", [{"image": "mine"}, {"python_env": "env"}, {"requirements": ""}])
def test_a_job_with_a_python_of_its_own_builds_nothing_and_keeps_its_uv(tmp_path, fields):
    job = job_in(tmp_path, "uv run --anything x", {"requirements.txt": ""}, **fields)
    assert not job.builds_environment and job.roles[0].command == "uv run --anything x"


@pytest.mark.parametrize(
    ("typed", "command", "packages"),
    [
        ("train.py 'a b'", "python3 train.py 'a b'", []),
        ("other.py", "other.py", []),
        ("uv run train.py --with x", "python3 train.py --with x", []),
        ("uv run --frozen -m tool", "python3 -m tool", []),
        ("A=b uv run --with 'a>=1,<2,b[c,d]' --with=e torchrun t.py", "A=b torchrun t.py", ["a>=1,<2", "b[c,d]", "e"]),
        ("uv run -- a && uv run b; echo uv run", "a && b; echo uv run", []),
    ],
)
def test_commands_do_what_they_would_at_home(tmp_path, typed, command, packages):
    job = job_in(tmp_path, typed, {"train.py": "", "requirements.txt": ""})
    assert (job.roles[0].command, list(job.packages)) == (command, packages)


@pytest.mark.parametrize(
    ("command", "fields", "named"),
    [
        ("uv run --group docs x", {}, "uv run --group"),
        ("uv run --frozen", {}, "needs a command"),
        ("x", {"requirements": "gone.txt"}, "gone.txt is not a file"),
        ("x", {"extras": ["gpu"]}, "--extra gpu"),
        ("x", {"python": "latest"}, "such as 3.12"),
        ("x", {"packages": ["a\n--index-url x"]}, "one package"),
        ("x", {"python_env": "env", "python": "3.12"}, "ready environment"),
        ("x", {"hf_models": ["../../etc"]}, "model's id"),
        ("x", {"hf_models": ["a/b@1", "a/b@2"]}, "2 revisions"),
    ],
)
def test_bad_input_is_named(tmp_path, command, fields, named):
    with pytest.raises(InvalidInput, match=named):
        job_in(tmp_path, command, **fields)


@pytest.mark.parametrize(
    ("allowed", "pin", "chosen"),
    [
        ("", None, OWN),
        (">=3.8", "3.9\r\n", "3.9"),
        ("<3.10", None, "3.9"),
        ("==3.10.4", None, "3.10.4"),
        ("", "# 3.8\ncpython@3.13.1", "3.13.1"),
    ],
)
def test_the_version_of_python(tmp_path, allowed, pin, chosen):
    files = {"pyproject.toml": f"[project]\ndependencies = []\nrequires-python = '{allowed}'"}
    job = job_in(tmp_path, files=files | ({".python-version": pin} if pin else {}))
    assert needs.python_for(job, tmp_path / "pyproject.toml") == chosen


@pytest.mark.parametrize(
    "text", ["- numpy", "dependencies: numpy", "dependencies:\n- pip: a", "dependencies: [[a]]", "a: ["]
)
def test_a_file_that_is_no_conda_environment_is_named(tmp_path, text):
    (tmp_path / "environment.yml").write_text(text)
    with pytest.raises(InvalidInput, match=r"environment\.yml"):
        conda.read(tmp_path / "environment.yml")


def test_a_model_is_sent_in_one_format():
    files = ["config.json", "model.safetensors", "2_Dense/pytorch_model.bin", "training_args.bin"]
    second = ["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "onnx/config.json"]
    assert models._needed(files + second) == sorted(files)
    assert models._needed(second[2:]) == sorted(second[2:])


def test_variables_from_a_file_or_from_this_machine_arrive_and_are_not_shown(local):
    text = "\ufeff# caf\u00e9\r\n\r\nexport FIRST = 'one $word'\r\nSECOND=\"unnamed-value\" # why\r\nTYPED=no\r\n"
    local.write("vars.env", text)
    local.env["OWN"] = "from-this-machine"
    words = "run", "--code", "", "--name", "j", "--env-file", "vars.env", "--env", "OWN", "--env", "TYPED=yes"
    command = 'echo "$FIRST $SECOND $OWN $TYPED" | tee $SPOT/seen >&2; exit 1'
    assert local.run(*words, "--env", f"SPOT={local.folder}", command).code == 1
    assert local.evidence("seen") == "one $word unnamed-value from-this-machine yes"
    shown = local.run(*words, "--dry-run", command).ok().out + local.run("get", "j").out + json.dumps(local.show("j"))
    assert "unnamed-value" not in shown and "from-this-machine" not in shown and "*** *** *** yes" in shown

    local.run(*words, "--env", "UNSET", "true").refused(2, "names UNSET with no value")
    local.write("vars.env", "A=1\n\nB='hunter2\n")
    assert "hunter2" not in local.run(*words, "true").refused(2, "Line 3 of --env-file vars.env").err


def test_the_clients_modules_import_where_linux_calls_are_missing():
    """macOS has no prctl, /proc or epoll. Whatever the client imports must not reach for them as it loads."""
    script = """
import ctypes, importlib, os, pkgutil, select, signal, sys, sysconfig
import requests, rich.console, docker, cryptography.x509, huggingface_hub.errors, pyarrow, uuid, yaml
sysconfig.get_config_vars()
for module, names in {
    os: "sched_getaffinity sched_setaffinity pidfd_open memfd_create eventfd pipe2 posix_fadvise posix_fallocate "
        "copy_file_range splice getxattr setxattr waitid getrandom fdatasync O_PATH O_TMPFILE O_DIRECT O_NOATIME",
    select: "epoll", signal: "SIGRTMIN SIGPWR pidfd_send_signal sigwaitinfo sigtimedwait",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
def refuse(event, arguments):
    if event in ("open", "ctypes.dlsym") and ("'/proc" in str(arguments) or "'prctl'" in str(arguments)):
        raise OSError(f"{event} {arguments}")
sys.addaudithook(refuse)
sys.platform = "darwin"
import submarine_py
names = [each.name for each in pkgutil.walk_packages(submarine_py.__path__, "submarine_py.")]
for name in names:
    needs_an_extra = name.endswith(("fsspec_hdfs", "gssapi_sasl", "kerberos"))
    if name.split(".")[1] not in ("agent", "master", "__main__") and not needs_an_extra:
        importlib.import_module(name)
print(len(names))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script], timeout=120)) > 200

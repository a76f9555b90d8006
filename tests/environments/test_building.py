"""Solving for the nodes, what is refused, logins, and the cache of layers."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.index import COMPILING_SETUP
from tests.support.user import unique, until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("building")]
PLATFORM = "submarine.environment.platform"


def stored_bytes(user):
    paths = (path for path in user.home.rglob("*") if path.is_file() and path.stat().st_size < 2**20)
    return b"".join(os.fsencode(path) + path.read_bytes() for path in paths if ".unpacked/" not in str(path))


def test_what_cannot_be_had_is_refused_by_name_before_any_job(developer, index):
    index.add_wheel("sub_alpha", "1.0", needs=["sub-beta==1"])
    index.add_wheel("sub_beta", "2.0")
    index.add_wheel("sub_mac", "1.0", tag="py3-none-macosx_11_0_arm64")
    index.add_source("sub_c", "1.0", {"setup.py": COMPILING_SETUP.format(name="sub_c", version="1.0"), "c.c": ""})
    developer.is_refused("--with", "sub-alpha", naming=["sub-beta==1", "--python-env"])
    developer.is_refused("--with", "sub-unknown-anywhere", naming=["sub-unknown-anywhere was not found"])
    developer.is_refused("--with", "sub-mac", naming=["sub-mac", "no wheels with a matching platform"])
    developer.is_refused("--with", "sub-c", naming=["sub-c has no wheel", "environment.yml"])
    developer.is_refused("--python", "3.99", naming=["python=3.99"])
    index.is_down = True
    developer.is_refused("--with", "sub-other", naming=["Cannot use the package index", "sub-other"], code=1)
    down = "--conf", f"submarine.environment.conda-channel={index.url}"
    developer.is_refused("--python", "3.12", *down, naming=["Cannot fetch python=3.12", "conda-channel"], code=1)


def test_pure_source_is_built_and_a_release_that_must_be_compiled_gives_way_to_an_older_wheel(developer, index):
    index.add_source(
        "sub_pure",
        "2.0",
        {
            "setup.py": "import setuptools; setuptools.setup(name='sub_pure', version='2.0', py_modules=['sub_pure'])",
            "sub_pure.py": "VERSION = '2.0'",
        },
    )
    index.add_wheel("sub_pure", "1.0")
    index.add_source("sub_c", "2.0", {"setup.py": COMPILING_SETUP.format(name="sub_c", version="2.0"), "c.c": ""})
    index.add_wheel("sub_c", "1.0")
    look = "import sub_pure, sub_c; print(sub_pure.VERSION, sub_c.VERSION)"
    assert developer.job_prints("--with", "sub-pure", "--with", "sub-c", "--", "python", "-c", look) == "2.0 1.0"


def test_a_client_solves_for_another_processor_and_an_old_glibc(developer, index):
    for version, glibc in (("1.0", "manylinux2014"), ("2.0", "manylinux_2_28")):
        for machine in ("x86_64", "aarch64"):
            index.add_wheel("sub_fast", version, {"sub_fast.py": f"# {machine}"}, tag=f"py3-none-{glibc}_{machine}")
    flags = "--with", "sub-fast", "--with", "markupsafe", "--python", "3.12", "--conf", f"{PLATFORM}=aarch64,glibc=2.17"
    result = developer.start_run(*flags, "true").result()
    assert result.code == 1 and "the environment needs aarch64 with glibc 2.17, and this node is x86_64" in result.err
    assert "uv chose" in result.err and "sub-fast==1.0" in developer.get(developer.name)["environment"]["packages"]
    found = {}
    for path in developer.home.glob("cache/*.tar"):
        with tarfile.open(path) as layer:
            wanted = (
                each for each in layer if each.name.endswith(("bin/python3.12", "aarch64-linux-gnu.so", "sub_fast.py"))
            )
            found |= {each.name: layer.extractfile(each).read(20) for each in wanted if each.isfile()}
    assert found.pop("lib/python3.12/site-packages/sub_fast.py") == b"# aarch64"
    assert "bin/python3.12" in found and any("markupsafe" in name for name in found)
    assert {head[18:] for head in found.values()} == {b"\xb7\0"}


def test_cuda_that_the_nodes_driver_cannot_run_is_refused(developer, index):
    index.add_wheel("nvidia_cuda_runtime", "13.0.1")
    flags, env = ("--gpus", 1, "--with", "nvidia-cuda-runtime", "--conf"), {"CUDA_VISIBLE_DEVICES": "0"}
    developer.is_refused(*flags, f"{PLATFORM}=x86_64,glibc=2.28,driver=550.54", naming=["only CUDA 12"], env=env)
    assert developer.preview(*flags, f"{PLATFORM}=x86_64,glibc=2.28,driver=580.65", env=env)["environment"]


@pytest.mark.parametrize("place", ["requirements.txt", "pip.conf", "uv.toml", "netrc"])
def test_an_indexs_login_is_used_and_never_stored(developer, index, tmp_path, place):
    name, password = unique("sub").replace("-", "_"), unique("hunter")
    index.add_wheel(name, "1.0")
    index.login, url = f"me:{password}", index.url.replace("://", f"://me:{password}@")
    del developer.env["PIP_EXTRA_INDEX_URL"]
    texts = {
        "requirements.txt": f"--index-url {url}\n",
        "pip.conf": f"[global]\nindex-url = {url}\n",
        "uv.toml": f'[[index]]\nurl = "{url}"\ndefault = true\n',
        "netrc": f"machine 127.0.0.1 login me password {password}\n",
    }
    (tmp_path / place).write_text(texts[place])
    variables = {"pip.conf": "PIP_CONFIG_FILE", "uv.toml": "UV_CONFIG_FILE", "netrc": "NETRC"}
    developer.env |= {variables[place]: str(tmp_path / place)} if place in variables else {}
    developer.env |= {"PIP_INDEX_URL": index.url} if place == "netrc" else {}
    developer.write("requirements.txt", f"-r ../requirements.txt\n{name}" if place == "requirements.txt" else name)
    result = developer.start_run("--", "python", "-c", f"import {name}").result().ok()
    assert password not in result.err and password.encode() not in stored_bytes(developer)


def test_builds_that_race_or_are_killed_leave_only_whole_layers(developer, index):
    index.add_wheel("sub_big", "1.0", {"sub_big.py": "", "sub_big.data": os.urandom(2**20) * 60})
    words = "--memory", "1Gi", "--with", "sub-big", "--", "python", "-c", "import sub_big"
    killed = developer.start("run", "--name", "killed", *words)
    next(line for line in killed.process.stderr if b"Fetching sub-big" in line)
    killed.process.kill()
    killed.result()
    for racer in [developer.start("run", "--name", f"racer-{number}", *words) for number in range(2)]:
        racer.result().ok()
    for path in developer.home.glob("cache/[0-9a-f]*.tar"):
        subprocess.run(["tar", "tf", path], stdout=subprocess.DEVNULL, check=True, timeout=120)
    for lock in developer.home.glob("solutions/temporary-*/lock"):
        os.utime(lock, (0, 0))
    developer.preview("--with", "sub-big")
    assert not list(developer.home.glob("solutions/temporary-*"))


def test_get_shows_a_submit_that_is_still_solving(developer, index):
    wait = "import os, time, setuptools\nwhile not os.path.exists({!r}): time.sleep(0.1)\n".format(
        f"{developer.folder}/go"
    )
    index.add_source("sub_slow", "1.0", {"setup.py": f"{wait}setuptools.setup(name='sub_slow', version='1.0')"})
    submit = developer.start_run("--with", "sub-slow", "true")
    try:
        until(lambda: "Being submitted. Solving the" in developer.run("get", developer.name).out, "the note", 60)
    finally:
        developer.write("go")
    submit.result().ok()
    assert developer.get(developer.name)["status"] == "SUCCEEDED"


def test_env_remove_spares_shared_layers_and_live_jobs_and_allows_newer_versions(developer, index):
    index.add_wheel("sub_alpha", "1.0")
    developer.write("requirements.txt", "sub-alpha")
    developer.run(
        "submit", "plain", "--name", "bare", "--wait", "--python", "{}.{}".format(*sys.version_info), "true"
    ).ok()
    developer.start_run("--detach", "sleep 300").result().ok()
    (latest, *_), shown = developer.run("env", "list", "-o", "json").json(), developer.get(developer.name)
    assert latest["id"] == shown["environment"]["id"] and latest["size"] > 50 * 2**20
    assert latest["id"] in developer.run("env", "list").out and latest["id"] in developer.run("get", developer.name).out
    developer.run("env", "remove", latest["id"]).refused(2, f"{developer.name} still uses")
    developer.run("stop", developer.name).ok()
    index.add_wheel("sub_alpha", "1.1")
    developer.run("env", "remove", latest["id"]).ok()
    developer.run("env", "remove", latest["id"]).refused(4, "env list")
    developer.run("rerun", developer.name).refused(1, "is gone")
    developer.run("rerun", "bare", "--wait").ok()
    assert developer.preview()["environment"]["packages"] == ["sub-alpha==1.1"]
    developer.run("prune", "--since", "0").ok()
    assert developer.run("env", "list", "-o", "json").json() == [] and not list(developer.home.glob("cache/*.unpacked"))


def ready_environment(user):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user.folder / "env"], check=True, timeout=300)
    return next(user.folder.glob("env/lib/*/site-packages"))


def test_a_ready_environment_is_cached_by_what_it_holds(developer):
    packages = ready_environment(developer)
    (packages / "large.bin").write_bytes(os.urandom(2**20) * 3)
    (packages / "module.py").write_text("V = 1")
    developer.write("env/bin/tool", "#!/bin/sh\necho ran")
    flags = "--conf", "submarine.localization.max-allowed-file-size-mb=1", "--python-env"
    command = "python -B -c 'import module; print(module.V)'; tool 2>/dev/null; true"
    assert developer.job_prints(*flags, "env", command) == "1"
    subprocess.run([developer.folder / "env/bin/python", "-m", "compileall", "-q", packages], check=True, timeout=60)
    (developer.folder / "link").symlink_to("env")
    shutil.copytree(
        developer.folder / "env", developer.folder.parent / "copy", symlinks=True, copy_function=shutil.copy
    )
    for spelling in ("./env/", "link", "../copy"):
        assert developer.uploads("--python-env", spelling) == []

    before = (packages / "module.py").stat()
    (packages / "module.py").write_text("V = 2")
    os.utime(packages / "module.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert developer.uploads("--python-env", "env") == ["small packages"]
    (developer.folder / "env/bin/tool").chmod(0o755)
    assert developer.job_prints(*flags, "env", command) == "2\nran"


def test_a_ready_environment_that_cannot_run_on_the_nodes_is_refused(developer):
    packages, flags = ready_environment(developer), ("--python-env", "env", "--conf")
    (packages / "fast-1.dist-info").mkdir()
    (packages / "fast-1.dist-info/WHEEL").write_text("Tag: cp311-cp311-manylinux_2_28_x86_64\n")
    (packages / "large.bin").write_bytes(bytes(2**21))
    developer.is_refused(*flags, f"{PLATFORM}=x86_64,glibc=2.17", naming=["its fast needs glibc 2.28"])
    developer.is_refused(*flags, f"{PLATFORM}=aarch64,glibc=2.28", naming=["it is for x86_64"])
    developer.is_refused(*flags, "submarine.environment.max-size-mb=1", naming=["limit for an environment"])
    for name in ("python", "python3"):
        (developer.folder / "env/bin" / name).unlink()
        (developer.folder / "env/bin" / name).symlink_to("/nowhere/bin/python3")
    developer.is_refused("--python-env", "env", naming=["no Python at /nowhere/bin/python3", "Leave out --python-env"])

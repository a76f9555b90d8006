"""Shipped conda and virtual environments work as they did at home."""

import json
import os
import shutil
import subprocess
import sys

import conda_pack
import pytest

from submarine_py.common.relocation import relocate, with_shipped_python
from tests.support import environments
from tests.support.parts import REPOSITORY, conda_env

pytestmark = pytest.mark.slow
FETCH = """python -c 'import ssl, sys, urllib.request as u
context = ssl.create_default_context(); context.verify_flags &= ~ssl.VERIFY_X509_STRICT
print(u.urlopen(sys.argv[1], context=context).read().decode())'"""


def venv(user, name, *flags):
    subprocess.run([sys.executable, "-m", "venv", *flags, user.folder / name], check=True, timeout=300)
    return next((user.folder / name).glob("lib/*/site-packages"))


def test_a_conda_environment_is_shipped_as_its_user_left_it(local):
    prefix = shutil.copytree(conda_env("python3.13"), local.folder / "env", symlinks=True)
    relocate(prefix, prefix / "conda-meta")
    (prefix / ".submarine-relocated").unlink()
    packages = prefix / "lib/python3.13/site-packages"
    # As when pip replaces a package of conda's.
    (packages / "idna/package_data.py").write_text("__version__ = 'changed by hand'")
    (packages / "idna/codec.py").unlink()
    local.write("env/etc/conda/activate.d/tool.sh", 'echo noise; export TOOL_DATA="$CONDA_PREFIX/share" MINE=tools')
    local.write("env/conda-meta/state", json.dumps({"env_vars": {"BY_CONDA": "set"}}))
    local.write("user/lib/python3.13/site-packages/stray.py")
    local.env.pop("SSL_CERT_FILE", None)
    local.env["PYTHONUSERBASE"] = str(local.folder / "user")
    assert subprocess.run([prefix / "bin/python", "-c", "import stray"], env=local.env).returncode == 0
    environments.write_probe(local)
    with environments.home_made_https_server(local.folder) as (url, authority):
        with open(prefix / "ssl/cacert.pem", "a") as bundle:
            bundle.write(authority.read_text())
        command = f"""set -e; {environments.LOOK_AROUND}; exec > $SPOT/seen; {FETCH} {url}
        python -c 'import idna; print(idna.__version__)'; echo ${{TOOL_DATA#$WORK_DIR/}} $MINE $BY_CONDA
        python -c 'import stray' 2>/dev/null || python -c 'import idna.codec' 2>/dev/null || echo neither"""
        local.job("j", command, "--python_env", prefix, "--env", "MINE=mine").ok()
    environments.assert_it_worked_as_at_home(local)
    assert local.evidence("seen").splitlines() == [
        "hello",
        "changed by hand",
        "__submarine_env/share mine set",
        "neither",
    ]
    assert not local.job("j", command, "--python_env", prefix, "--dry-run").json()["files"][0]["upload"]


@pytest.mark.parametrize("packer", ["conda-pack", "tar"])
@pytest.mark.variation
def test_an_archive_of_a_conda_environment_with_a_top_folder(local, packer):
    prefix, archive = conda_env("python3.13"), local.folder / "packed.tar"
    if packer == "tar":
        subprocess.run(
            ["tar", "cf", archive, "-C", prefix.parent, "--transform=s/^python3.13/top/S", prefix.name], check=True
        )
    else:
        conda_pack.pack(prefix=str(prefix), output=str(archive), arcroot="top", ignore_missing_files=True)
    environments.write_probe(local)
    local.job("j", environments.LOOK_AROUND, "--python_env", archive).ok()
    environments.assert_it_worked_as_at_home(local)


def test_the_oldest_python_and_its_compiled_files(local):
    command = "python -v -c 'import sys, json; print(sys.version[:3], sys.prefix)' > $SPOT/seen 2> $SPOT/imports"
    local.job("j", command, "--python_env", conda_env("python3.6")).ok()
    assert local.evidence("seen").startswith("3.6 ") and local.evidence("seen").endswith("__submarine_env")
    assert "json/__pycache__" in local.evidence("imports") and "stale for 'json" not in local.evidence("imports")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.variation
def test_every_script_starts_the_shipped_python_however_the_prefix_is_spelt(local, packed):
    packages = venv(local, "my env")
    local.write("my env/extra/only_here.py")
    (packages / "inside.pth").write_text("import sys\n../../../extra\n" if packed else f"{local.folder}/my env/extra\n")
    assert (local.folder / "my env/bin/pip").read_text().startswith("#!/bin/sh")
    subprocess.run(["tar", "czf", "packed.tar.gz", "my env"], cwd=local.folder, check=True)
    command = "{ pwd; pip -V; python -c 'import only_here; print(only_here.__file__)'; } > $SPOT/seen"
    local.job("j", command, "--python_env", "packed.tar.gz" if packed else "my env").ok()
    work_dir, *lines = local.evidence("seen").splitlines()
    assert [work_dir in line for line in lines] == [True, True], lines


@pytest.mark.parametrize(
    ("start", "mended"),
    [
        (b"#!/home/a/env/bin/python3.11\n", b"#!/usr/bin/env python3.11\n"),
        (b"#!/bin/sh\n'''exec' '/a b/bin/python' \"$0\" \"$@\"\n' '''\n", b"#!/usr/bin/env python\n"),
        (b"#!/bin/sh\n'''exec' \"/a b/bin/python\" \"$0\" \"$@\" #'''\n", b"#!/usr/bin/env python\n"),
        (b"#!/a/bin/python -E\n", b"#!/bin/sh\n'''exec' python -E \"$0\" \"$@\" #'''\n"),
        (b"#!/usr/bin/python3\n", None),
        (b"#!/usr/bin/env python\n", None),
        (b"#!/a/bin/perl\n", None),
    ],
)
def test_the_forms_of_a_scripts_first_lines(start, mended):
    assert with_shipped_python(start + b"rest") == (mended or start) + b"rest"


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"__editable___my_model_0_1_finder.py": "", "__editable__.my_model-0.1.pth": "import x"}, "my-model from"),
        ({"tool-1.0.dist-info/direct_url.json": '{"dir_info": {"editable": true}}', "_tool.pth": "/src"}, "tool from"),
        ({"old.egg-link": "/src"}, "old from"),
        ({"spark.pth": "# a comment\r\n/opt/spark/python\r\n"}, "what spark.pth names"),
    ],
)
def test_an_editable_install_is_refused_by_name(local, files, named):
    packages = venv(local, "env", "--without-pip")
    for name, text in files.items():
        local.write(os.path.relpath(packages / name, local.folder), text)
    local.job("j", "true", "--python_env", "env").refused(2, f"imports {named}", "--code")


def test_python_3_13_takes_a_sites_home_made_authority_in_the_client_and_the_agent(tmp_path):
    script = """
import pathlib, ssl, sys, types, urllib.request
from submarine_py.common.protocol.stores import tls_for
from submarine_py.hadoop.http import Access, Session
url, authority = sys.argv[1:]
plan = types.SimpleNamespace(ca_certificates=open(authority).read(), verify_certificates=True)
session = Session("NameNode", "", Access(timeout=30, verify=authority, login=None, memory=pathlib.Path()))
for fetch in (
    lambda url: urllib.request.urlopen(url, context=ssl.create_default_context(cafile=authority)).read(),
    lambda url: urllib.request.urlopen(url, context=tls_for(plan, {"urls": [url]})).read(),
    lambda url: session.request("GET", url).content,
):
    for each in (url, url.replace("localhost", "127.0.0.1")):
        try:
            print(fetch(each).decode())
        except OSError:
            print("refused")
"""
    with environments.home_made_https_server(tmp_path) as (url, authority):
        words = [conda_env("python3.13") / "bin/python", "-B", "-c", script, url, authority]
        seen = subprocess.check_output(words, cwd=REPOSITORY, text=True, timeout=120)
    assert seen.split() == ["refused", "refused", "hello", "refused", "hello", "refused"]

"""A project's own files say what it needs, and it runs as edited."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.user import until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("environments")]
BACKENDS = {"hatchling": "hatchling.build", "setuptools": "setuptools.build_meta"}
VERSIONS = "python -c 'import sys; print(*(__import__(name).VERSION for name in sys.argv[1:]))'"


def pyproject(name, needs=(), backend="hatchling", more=""):
    return (
        f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {json.dumps(needs)}\n'
        f'[project.scripts]\n{name} = "{name}:main"\n'
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n{more}'
    )


def uv(user, *words):
    subprocess.run([find_uv_bin(), "--quiet", *words], cwd=user.folder, env=user.env, check=True, timeout=300)


def write_workspace(user, index):
    index.add_wheel("sub_alpha", "1.0")
    index.add_wheel("sub_beta", "2.0")
    index.add_wheel("sub_windows", "1.0", tag="py3-none-win_amd64")
    more = (
        '[project.optional-dependencies]\nmore = ["sub-beta"]\n[tool.uv.workspace]\nmembers = ["packages/*"]\n'
        f'[tool.uv.sources]\nlib = {{ workspace = true }}\n[[tool.uv.index]]\nurl = "{index.url}"\n'
    )
    user.write("pyproject.toml", pyproject("app", ["lib", "sub-windows; sys_platform == 'win32'"], more=more))
    user.write("src/app/__init__.py", "import lib\ndef main(): print('first', lib.WORD, lib.sub_alpha.VERSION)")
    user.write("packages/lib/pyproject.toml", pyproject("lib", ["sub-alpha"], "setuptools"))
    user.write("packages/lib/lib/__init__.py", "import sub_alpha\nWORD = 'old'")


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_workspace_runs_as_edited_and_a_rerun_as_it_was(developer, index, is_locked):
    write_workspace(developer, index)
    if is_locked:
        uv(developer, "lock")
    first = developer.start_run("app").result().ok()
    assert first.out == "first old 1.0\n"
    assert f"from {developer.folder}/{'uv.lock' if is_locked else 'pyproject.toml'}" in first.err
    shown = developer.get(developer.name)
    assert shown["environment"]["packages"] == ["sub-alpha==1.0"]

    index.add_wheel("sub_alpha", "1.1")
    developer.write("packages/lib/lib/__init__.py", "import sub_alpha\nWORD = 'new'")
    assert developer.uploads() == []
    where = "python -c \"import lib; print(lib.__file__.startswith('$WORK_DIR'))\""
    assert developer.job_prints(f"cd src && app && {where}").split() == ["first", "new", "1.0", "True"]
    assert developer.job_prints("--extra", "more", f"{VERSIONS} sub_beta") == "2.0"

    index.is_down = True
    developer.run("rerun", shown["applicationId"], "--wait").ok()
    assert developer.run("logs", developer.name).out == "first old 1.0\n"


def test_a_lock_that_is_out_of_date_and_a_member_without_its_workspace_are_refused(developer, index):
    write_workspace(developer, index)
    uv(developer, "lock")
    developer.is_refused("--extra", "nope", naming=["nope"])
    developer.is_refused("--code", "src", "--requirements", "uv.lock", naming=["is not in the folder that is sent"])
    developer.write("packages/lib/pyproject.toml", pyproject("lib", ["sub-alpha", "sub-beta"], "setuptools"))
    developer.is_refused(naming=["out of date", "uv lock"])


def test_a_member_takes_its_workspaces_lock_and_a_pylock_is_taken_as_it_is(developer, index):
    write_workspace(developer, index)
    uv(developer, "lock")
    uv(developer, "export", "--format=pylock.toml", "-o", "pylock.toml")
    index.add_wheel("sub_alpha", "1.1")
    assert developer.job_prints("--code", "packages/lib", f"{VERSIONS} sub_alpha") == "1.0"
    (developer.folder / "uv.lock").unlink()
    assert developer.job_prints("--with", "sub-beta", f"app; {VERSIONS} sub_beta") == "first old 1.0\n2.0"


def test_a_requirements_file_as_people_save_it(developer, index):
    digest = index.add_wheel("sub_alpha", "1.0")
    index.add_wheel("sub_beta", "2.0")
    developer.write("pyproject.toml", pyproject("app", backend="setuptools"))
    developer.write("src/app/__init__.py", "def main(): print('sent')")
    developer.write("more/base.txt", f"Sub_Alpha==1.0 \\\r\n    --hash=sha256:{digest}\r\n")
    text = (
        "\ufeff# caf\u00e9\r\n\r\n-r more/base.txt\r\n  sub-beta >= 2  # why\r\n-e .\r\nnope; python_version < '3'\r\n"
    )
    developer.write("requirements.txt", text)
    assert developer.job_prints(f"app; {VERSIONS} sub_alpha sub_beta") == "sent\n1.0 2.0"
    developer.name += "-b"
    developer.write("more/base.txt", f"sub-alpha==1.0 --hash=sha256:{'0' * 64}")
    developer.is_refused(naming=["sub-alpha 1.0", "hash"])


def test_a_scripts_header_comes_first_and_chooses_a_python_that_this_machine_lacks(developer, index):
    index.add_wheel("sub_alpha", "1.0")
    index.add_wheel("sub_beta", "2.0")
    header = '# /// script\r\n# requires-python = ">=3.12,<3.13"\r\n# dependencies = ["sub-alpha"]\r\n# ///\r\n'
    developer.write("requirements.txt", "not-in-any-index-at-all")
    developer.write(
        "train.py", f"{header}import sys, ssl, sqlite3, sub_alpha\nprint(sys.version_info[1], *sys.argv[1:])"
    )
    assert developer.job_prints("train.py", "two words") == "12 two words"
    developer.write("launch.sh", "uv sync && uv run --frozen python -c 'import sub_beta' && uv run train.py again")
    command = "uv run --with sub-beta --script train.py --with x && sh launch.sh"
    assert developer.job_prints(command) == "12 --with x\n12 again"
    assert developer.preview("--requirements", "")["environment"] is None


def test_an_environment_yml_with_a_pip_section(developer, index):
    index.add_wheel("sub_alpha", "1.0", needs=["lxml"])
    developer.write("more.txt", "sub-alpha")
    text = "name: a\nchannels: [conda-forge, nodefaults]\nvariables:\n  LEVEL: 1.10\ndependencies:\n"
    developer.write("environment.yml", f"{text}  - python=3.13\n  - lxml\n  - pip:\n    - -r more.txt\n")
    look = "import sys, lxml.etree, site; print(sys.version_info[1]); open(site.getsitepackages()[0] + '/mine', 'w')"
    # A Jupyter kernel starts Python by its real path.
    command = f'python -c "{look}"; "$(readlink -f "$(which python)")" -c "import lxml.etree, sub_alpha"; echo $LEVEL'
    assert developer.job_prints(command).split() == ["13", "1.10"]
    assert not list(developer.home.glob("cache/*.unpacked/lib/*/site-packages/mine"))


def test_packages_in_several_layers_find_each_other_as_in_one_folder(developer, index, tmp_path):
    """As torch finds CUDA: by a relative path in a shared library, in a namespace that packages share."""
    sources = {
        "inner": "int inner(void) { return 42; }",
        "outer": "int inner(void); int outer(void) { return inner(); }",
    }
    for name, flags in (("inner", []), ("outer", ["-L.", "-linner", "-Wl,-rpath,$ORIGIN/../../space/inner/lib"])):
        words = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", f"lib{name}.so", *flags]
        subprocess.run(words, input=sources[name].encode(), cwd=tmp_path, check=True, timeout=120)
    load = "import ctypes, os\ndef main(): print(ctypes.CDLL(os.path.dirname(__file__) + '/lib/libouter.so').outer())"
    outer = {"outer/__init__.py": load, "outer/lib/libouter.so": (tmp_path / "libouter.so").read_bytes()}
    outer |= {"space/other/__init__.py": "", "outer.pth": "import os; os.environ['HOOK'] = 'hooked'"}
    outer |= {"sub_outer-1.data/data/share/notes": "shared"}
    index.add_wheel("sub_outer", "1", outer, ["sub-inner"], entry_points="[console_scripts]\nouter = outer:main")
    inner = {"space/inner/lib/libinner.so": (tmp_path / "libinner.so").read_bytes(), "space/inner/filler": "0" * 2**21}
    index.add_wheel("sub_inner", "1", inner)
    look = "import os, sys, space.inner, space.other; print(os.environ['HOOK'], *open(sys.prefix + '/share/notes'))"
    developer.write("requirements.txt", "sub-outer")
    assert len({"small packages", "packages 1", "packages 2", "packages 3"} & set(developer.uploads())) == 2
    developer.env.pop("PYTHONDONTWRITEBYTECODE", None)
    assert developer.job_prints(f'outer; python -c "{look}"') == "42\nhooked shared"
    assert list(developer.home.glob("cache/*.unpacked/lib/*/site-packages/outer/__pycache__/*.pyc"))

    index.add_wheel("sub_alpha", "1.0")
    developer.write("requirements.txt", "sub-outer\nsub-alpha")
    assert developer.uploads() == ["small packages"]


def test_a_schedule_keeps_the_environment_that_it_was_made_with(developer, index):
    index.add_wheel("sub_alpha", "1.0")
    developer.write("requirements.txt", "sub-alpha")
    developer.env["SUBMARINE_CRON_SCHEDULER"] = "none"
    words = "cron", "plainjob", "--name", "nightly", "--schedule", "*/2 * * * * ?", "--code", "."
    developer.run(*words, f"uv run {VERSIONS} sub_alpha").ok()
    index.is_down = True
    (developer.folder / "requirements.txt").unlink()
    name = until(lambda: developer.run("cron", "tick").ok().out.strip(), "a run")
    developer.run("wait", name).ok()
    assert developer.run("logs", name).out == "1.0\n"
    developer.run("cron", "delete", "nightly").ok()


@pytest.mark.parametrize("install", [["-e"], []], ids=["editable", "copied"])
@pytest.mark.parametrize("package", ["src/app", "app"])
def test_a_ready_environment_never_hides_the_project_that_is_sent(developer, index, install, package):
    index.add_wheel("sub_alpha", "1.0")
    developer.write("pyproject.toml", pyproject("app", backend="setuptools"))
    developer.write(f"{package}/__init__.py", "def main(): print('installed')")
    uv(developer, "venv", "--python", sys.executable)
    uv(developer, "pip", "install", "--python", ".venv/bin/python", *install, ".")
    developer.write(".gitignore", "build\n")
    developer.write(
        f"{package}/__init__.py", "import os\ndef main(): print(__file__.startswith(os.environ['WORK_DIR']))"
    )
    command = f"cd /; app; {VERSIONS} sub_alpha"
    assert developer.job_prints("--python-env", ".venv", "--with", "sub-alpha", command) == "True\n1.0"


def test_a_function_gets_its_packages(developer, index, client_of):
    index.add_wheel("sub_alpha", "1.0")
    with client_of(developer).executor(resources="memory=1G", packages=["sub-alpha"]) as executor:
        assert executor.submit(lambda: __import__("sub_alpha").VERSION).result(120) == "1.0"

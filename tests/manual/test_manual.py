"""The commands in README.md, docs/ and --help.

- A block fenced as `sh local` or `python local` is run on the local runtime, and must exit 0. A page's blocks run in
  order, in one empty folder with a link to examples/. So they must name no other host, and leave no job running.
- The tutorial's blocks are fenced as `sh anywhere` or `console anywhere`, and test_tutorial.py runs them.
- The README's blocks are `sh scripts`, which test_quickstart.py and CI run, and `sh installed`, for test_installing.py.
- A third word, as in `sh local pytorch`, names a framework that the block needs. It then runs alone, as a slow test.
- Every `submarine ...` in any shell block, and in every --help, goes through the real parser, and nothing is run.
- In inline code that starts with `submarine` or with a command's name, each flag must be one of that command's.
"""

import importlib.util
import re
import shlex

import click
import pytest

from submarine_py.cli.groups import submarine
from tests.support import manual
from tests.support.parts import REPOSITORY, conda_env, require

CONDA_ENVS = {"pytorch": "frameworks", "jax": "frameworks", "mpi": "mpi-mpich"}
every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def scripts_to_run():
    for page in manual.PAGES:
        scripts = {}
        for block in manual.shell_blocks(page.read_text()):
            if block.tags[1:2] == ["local"]:
                scripts.setdefault("".join(block.tags[2:]), []).append(block.script)
        for framework, parts in scripts.items():
            yield pytest.param("\n".join(parts), framework, id=f"{page.name} {framework}".strip())


@pytest.mark.slow
@pytest.mark.parametrize(("script", "framework"), list(scripts_to_run()))
def test_the_local_examples_run(local, script, framework):
    if framework in CONDA_ENVS:
        manual.run_script(local, script, conda_env(CONDA_ENVS[framework]) / "bin")
    else:
        require(not framework or importlib.util.find_spec(framework), framework)
        # Hydra finds no plugin of an editable install.
        local.env["PYTHONPATH"] = str(REPOSITORY)
        manual.run_script(local, script)


@pytest.fixture
def mistakes_in(monkeypatch, caplog):
    """What the parser says against a script's commands. No command is carried out."""
    monkeypatch.setattr(click.Command, "invoke", lambda *_: None)
    caplog.set_level("INFO", "submarine_py")  # So that the level is put back after a --verbose.

    def mistakes(script):
        for words in manual.submarine_commands(script):
            try:
                submarine.main(words, "submarine", standalone_mode=False)
            except click.UsageError as error:
                yield f"submarine {shlex.join(words)}: {error.format_message()}"

    return lambda script: list(mistakes(script))


@every_page
def test_the_commands_in_blocks_parse(page, mistakes_in):
    blocks = list(manual.shell_blocks(page.read_text()))
    known = [["local"], ["anywhere"], ["scripts"], ["installed"]] + [[]] * (page not in manual.USERS_PAGES)
    assert [block.tags for block in blocks if block.tags[1:2] not in known] == [], "no test runs these"
    assert mistakes_in("\n".join(block.script for block in blocks)) == []


def subcommand(command, name):
    return command.get_command(click.Context(command), name) if isinstance(command, click.Group) else None


def with_subcommands(command, path="submarine"):
    yield path, command
    for name in command.list_commands(click.Context(command)) if isinstance(command, click.Group) else ():
        yield from with_subcommands(subcommand(command, name), f"{path} {name}")


def test_every_commands_help_has_an_example_that_parses(mistakes_in):
    for path, command in with_subcommands(submarine):
        example = "".join(re.split(r"Examples?:\n", command.help)[1:])
        assert list(manual.submarine_commands(example)), f"`{path} --help` has no example"
        assert mistakes_in(example) == []


def unknown_words(code):
    """Inline code may be a fragment or a synopsis, such as `top job [JOB] [-r]`, which no parser would take."""
    words = re.sub(r"""[][]|"[^"]*"|'[^']*'""", " ", code).split()
    command, is_ours = submarine, words[:1] == ["submarine"]
    del words[:is_ours]
    while words and (below := subcommand(command, words[0])):
        command, words = below, words[1:]
    if command is submarine and not is_ours:
        return []
    if isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        return words[:1]
    known = {"-h", "--help"} | {
        flag for _, each in with_subcommands(command) for option in each.params for flag in option.opts
    }
    own = re.split(r" (?:--|\||&&|;) ", " ".join(["", *words]))[0]
    return [flag for flag in re.findall(r" (--?[A-Za-z][\w-]*)", own) if flag not in known]


@every_page
def test_inline_commands_have_their_flags(page):
    assert [(code, word) for code in manual.inline_code(page.read_text()) for word in unknown_words(code)] == []


@pytest.mark.parametrize(
    "script",
    [
        "submarine list --nope",
        "submarine nope",
        "submarine job run --name a \\\n    --num-workers 2  # a comment",
        "A=b submarine list && submarine get | head",
        'eval "$(submarine completion tcsh)"',
        "* * * * * /opt/bin/submarine prune --since soon 2>&1",
    ],
)
def test_a_wrong_command_would_be_found(mistakes_in, script):
    assert len(mistakes_in(script)) == 1


@pytest.mark.parametrize("code", ["submarine nope", "job nope", "top job [JOB] [--nope]", "submit --nope"])
def test_wrong_inline_code_would_be_found(code):
    assert [word.lstrip("-") for word in unknown_words(code)] == ["nope"]

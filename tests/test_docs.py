"""The manual's examples run, and it covers every command and public name."""

import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

import workbench
from workbench.cli import cli
from workbench.documents.config import read_config
from workbench.tasks.jobs import run_tasks

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / "reference" / name).read_text()


def example(name, language, holding=""):
    return next(code for code in re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL) if holding in code)


def test_the_sdk_example_plays(write):
    with workbench.open_episode(write("vault.py", example("writing-an-environment.md", "python"))) as episode:
        episode.step(f"enter {episode.state['code']}")
        assert episode.session["reward"] == 0.99


def test_the_python_example_runs(workspace):
    names = {}
    exec(example("writing-an-environment.md", "python", "open_episode"), names)
    assert names["episode"].ended


def test_the_format_examples_are_read(workspace, write):
    (result,) = run_tasks([write("a.task.yaml", example("formats.md", "yaml"))], workspace)
    assert result.status == "passed", result.lines()
    write("environment.toml", example("formats.md", "toml"))
    assert read_config(workspace.root).options.args == {"size": 4}


def test_the_command_reference_is_current():
    generate = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))["generate"]
    assert page("commands.md") == generate(), "Run: .venv/bin/python docs/generate_commands.py"


def test_every_public_name_is_documented():
    for name in workbench.__all__:
        assert getattr(workbench, name)
        assert f"`{name}" in page("writing-an-environment.md")


every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


@every_page
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / file if file else path
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)$", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@every_page
def test_the_files_that_a_page_names_exist(path):
    for name in re.findall(r"`((?:workbench|tests|docs)/[a-z_./-]*)`", path.read_text()):
        assert (ROOT / name).exists(), name


@every_page
def test_the_commands_and_flags_that_a_page_shows_exist(path):
    code = "\n".join(block or span for block, span in re.findall(r"```(.*?)```|`(.*?)`", path.read_text(), re.DOTALL))
    for line in re.findall(r"^(?:\$ )?workbench ([a-z].*)", code, re.MULTILINE):
        command, words = cli, shlex.split(line.rstrip("\\"), comments=True)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= {*flags, "--help"}, line

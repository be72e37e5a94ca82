"""The manual's examples run, and it covers every command and public name."""

import re
from pathlib import Path

import click
import pytest

import workbench
from workbench.cli import cli
from workbench.documents.config import read_config
from workbench.tasks.jobs import run_tasks

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL).group(1)


def test_the_sdk_example_plays(write):
    with workbench.open_episode(write("vault.py", example("writing-an-environment.md", "python"))) as episode:
        episode.step(f"enter {episode.state['code']}")
        assert episode.session["reward"] == 0.99


def test_the_python_example_runs(workspace):
    names = {}
    exec(example("python.md", "python"), names)
    assert names["episode"].ended


def test_the_format_examples_are_read(workspace, write):
    (result,) = run_tasks([write("a.task.yaml", example("formats.md", "yaml"))], workspace)
    assert result.status == "passed", result.lines()
    write("environment.toml", example("formats.md", "toml"))
    assert read_config(workspace.root).options.args == {"size": 4}


def test_every_command_and_public_name_is_documented():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        for subcommand in getattr(cli.get_command(context, name), "commands", [""]):
            assert re.search(f"`({name} )?{subcommand or name}[ `]", page("commands.md")), (name, subcommand)
    for name in workbench.__all__:
        assert getattr(workbench, name)
        assert f"`{name}" in page("python.md")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / file if file else path
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)$", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

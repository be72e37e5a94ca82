"""environment.toml's [mcp] table, and the documented example on the reference git server."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from workbench.model.action import FINISH
from workbench.model.errors import InputError, RunError
from workbench.play import scratch
from workbench.play.replay import replay, rewind

PROJECTS = Path(__file__).parent / "projects" / "mcp"
GUIDE = (Path(__file__).parents[2] / "docs" / "reference" / "frameworks.md").read_text()
ACTIONS = 'git_add repo_path=. files=["notes.md"]\ngit_commit repo_path=. message=Notes\nsay Done.\n'


def send(episode, line):
    return episode.send(episode.parse(line))


@pytest.fixture
def git_notes(workspace):
    """The example, with the pinned interpreter in place of its `with`."""
    folder = shutil.copytree(PROJECTS / "git-notes", workspace.environments_folder / "git-notes")
    settings = folder / "environment.toml"
    settings.write_text(settings.read_text().replace('with = ["mcp-server-git"]', f'python = "{python_for("mcp-1")}"'))
    return folder


@pytest.fixture
def shelf(write, open_target):
    def shelf(table, command="python shelf.py", **options):
        write("environments/shelf/shelf.py", (PROJECTS / "shelf.py").read_text())
        write("environments/shelf/environment.toml", f'target = "mcp:{command}"\n[mcp]\n{table}')
        return open_target("shelf", python=python_for("mcp-1"), **options)

    return shelf


def test_the_guide_shows_the_example_that_is_tested():
    assert all((PROJECTS / "git-notes" / name).read_text() in GUIDE for name in ("environment.toml", "checks.py"))
    assert ACTIONS in GUIDE


def test_the_git_example_explains_rewinds_and_reloads(git_notes, open_target):
    opened = open_target("git-notes")
    with opened.begin() as episode:
        steps = [send(episode, line) for line in ACTIONS.splitlines()]
    recording = episode.recording
    assert recording.session.reward == 1.5
    assert [(change.path, change.after) for change in steps[1].changes] == [("/committed", "notes.md")]
    assert recording.state_at(0)["@files"]["notes.md"] == "Water the plants.\n"
    assert not (git_notes / ".git").exists()

    explanation = scratch.explain(opened, recording, 3, "nothing_left_staged")
    assert (explanation.difference, explanation.functions[0].returned) == (None, "True")

    with rewind(opened, recording, 1).episode as branch:
        assert send(branch, "git_reset repo_path=.").observation.startswith("There is no tool 'git_reset'.")
        for line in ('git_add repo_path=. files=["private.txt"]', "git_commit repo_path=. message=All", "finish"):
            send(branch, line)
    assert branch.recording.session.reward == 0

    checks = git_notes / "checks.py"
    checks.write_text(checks.read_text().replace("weight=0.5", "weight=2"))
    assert opened.reload()
    replayed = replay(opened, recording).to_json()
    assert (replayed["verdict"], replayed["reward"]) == ("reward_changed", 3)


@pytest.mark.every_way
def test_the_git_example_is_promoted_and_tested(git_notes, cli):
    session = cli("run", "git-notes", "--script", "-", "--json", stdin=ACTIONS).json["session"]
    assert cli("promote", session, "--name", "commits").code == 0
    assert cli("test", "--json").json["passed"] == 1


def test_scenarios_set_up_state_and_checks_work_together(shelf, write, monkeypatch):
    monkeypatch.setenv("GIVEN", "a-long-secret")
    monkeypatch.setenv("NOT_GIVEN", "yes")
    write("environments/shelf/second/stock/label", "second")
    database = sqlite3.connect(write("outside.db", ""))
    database.executescript("CREATE TABLE jars (name); INSERT INTO jars VALUES ('jam')")
    database.close()
    write(
        "environments/shelf/checks.py",
        """
        from workbench import Environment, check, tool

        class Shelf(Environment):
            @tool
            def count(self) -> int:
                return len(self.call_tool("look")["items"])

            @check
            async def stocked(self):
                if self.episode.reply == "crash":
                    self.call_tool("refuse")
                return self.shelf["items"] == self.scenario["wanted"]
        """,
    )
    opened = shelf("""
        prompt = "Stock it."
        setup = ["echo made > made", { tool = "put", args = { item = "jam" } }]
        env = { PASSED = "${GIVEN}" }
        state = { shelf = { tool = "look" }, outside = { file = "../../outside.db" } }
        hide = ["look", "d*"]
        max_steps = 4
        checks = "checks.py:Shelf"
        [[mcp.scenarios]]
        id = "first"
        wanted = ["jam", "tea"]
        [[mcp.scenarios]]
        id = "second"
        prompt = "Leave it."
        files = ["second/stock"]
        setup = [{ tool = "clear" }]
    """)
    assert {"look", "die", "count"} & {tool.name for tool in opened.description.tools} == {"count"}
    episode = opened.begin("first")
    assert episode.recording.steps[0].observation == "Stock it."
    assert "jam" in str(episode.recording.state_at(0)["outside"])
    assert send(episode, "variable name=PASSED").observation == "<redacted GIVEN>"
    assert send(episode, "variable name=NOT_GIVEN").observation == "None"
    assert [change.path for change in send(episode, "put item=tea").changes] == ["/shelf/items/1"]
    last = send(episode, "count")
    assert (last.observation, last.truncated, last.reward) == (2, True, 1.0)

    episode = episode.reset("second", 0)
    state = episode.recording.state_at(0)
    assert (episode.recording.steps[0].observation, state["shelf"]) == ("Leave it.", {"items": []})
    assert (state["@files"]["made"], state["@files"]["stock"]["label"]) == ("made\n", "second")
    assert "Not today." in send(episode, "say crash").error.message
    assert episode.recording.session.outcome == "grader_error"


def test_a_bare_servers_script_is_part_of_the_fingerprint(write, open_target):
    script = write("servers/shelf.py", (PROJECTS / "shelf.py").read_text())
    opened = open_target("mcp:python -m servers.shelf", python=python_for("mcp-1"))
    with opened.begin() as episode:
        assert episode.send(FINISH).terminated
    script.write_text(script.read_text().replace("Keep the shelf.", "Dust the shelf."))
    assert str(script) in opened.loaded.data
    assert opened.reload()
    assert opened.description.summary == "Dust the shelf."


def test_a_promoted_command_still_finds_its_script(write, cli):
    write("shelf.py", (PROJECTS / "shelf.py").read_text())
    target = ("mcp:python shelf.py", "--python", python_for("mcp-1"))
    session = cli("run", *target, "--script", "-", "--json", stdin="put item=jam\nlook").json["session"]
    assert cli("promote", session, "--name", "puts").code == 0
    assert cli("test", "--json").json["passed"] == 1


def test_mistakes_in_the_table_name_their_cure(shelf, write):
    opened = shelf("")
    for table, words in {
        'promt = "x"': "Did you mean 'prompt'",
        'files = ["shelf.pi"]': "Did you mean 'shelf.py'",
        'max_steps = "9"': "must be a whole number",
        'setup = [{ tol = "put" }]': "Did you mean 'tool'",
        'state.episode = "ls"': "another name",
        'checks = "checks"': "a Python file",
        'scenarios = [{ setup = "ls" }]': "a scenario's 'setup' must be",
        'hide = ["lok"]': "Did you mean 'look'",
    }.items():
        write("environments/shelf/environment.toml", f'target = "mcp:python shelf.py"\n[mcp]\n{table}')
        with pytest.raises(InputError, match=words):
            opened.reload()


@pytest.mark.parametrize(
    ("command", "table", "words"),
    [
        ("no-such-server", "", "--with PACKAGE"),
        ("shelf.py", "", "mcp:python shelf.py"),
        ("ls environment.toml", "", "(?s)exited with status 2.*list that under `files`"),
        ("python shelf.py", 'setup = ["echo broken >&2; exit 3"]', "status 3. broken"),
        ("python shelf.py", 'state.shelf = { tool = "refuse" }', "state.shelf: refuse failed"),
    ],
)
def test_a_server_that_cannot_start_says_what_to_do(shelf, command, table, words):
    with pytest.raises(RunError, match=words):
        shelf(table, command).begin()

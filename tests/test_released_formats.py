"""What each release stored opens whole. The folders under fixtures/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


def holds(whole, part):
    """Later releases may add fields, but not drop or change one."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and holds(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return isinstance(whole, list) and len(whole) == len(part) and all(map(holds, whole, part))
    return type(whole) is type(part) and whole == part


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def expected(request, workspace):
    """Makes the fixture the workspace, and gives each session as its own release showed it."""
    shutil.copytree(request.param, workspace.root, dirs_exist_ok=True)
    return json.loads((workspace.root / "expected.json").read_text())


def shown(cli, session):
    return cli("sessions", "show", session["session"], "--json", "--state", session["step_count"]).json


@pytest.mark.slow
def test_the_database_opens_and_replays(expected, cli):
    assert len(cli("sessions", "list", "--json").json["sessions"]) == len(expected) > 0
    for session in expected:
        assert holds(shown(cli, session), session)
    assert len(cli("sessions", "search", "keepsake", "--json").json["sessions"]) == 1
    rewarded = {each["session"] for each in expected if each["reward"] is not None and each["step_count"]}
    filtered = cli("sessions", "list", "--where", "reward != null and steps > 0 and path != null", "--json").json
    assert {each["session"] for each in filtered["sessions"]} == rewarded
    assert any(each["terms"] for each in filtered["sessions"])
    assert {each["verdict"] for each in cli("regrade", "relic", "--json").json["sessions"]} == {"same"}


@pytest.mark.slow
def test_the_export_imports(expected, workspace, cli):
    workspace.database.unlink()
    assert len(cli("sessions", "import", "all.session.json", "--json").json["imported"]) == len(expected)
    for session in expected:
        assert holds(shown(cli, session), {**session, "imported": True})


@pytest.mark.slow
def test_the_tasks_and_environment_toml_run(expected, workspace, cli):
    results = cli("test", "--json").json["results"]
    assert len(results) == len(workspace.task_files()) > 0
    for result in results:
        assert result["status"] == ("failed" if "red-" in Path(result["task"]).name else "passed"), result["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent.parent / "sessions").glob("*.json")), ids=lambda p: p.name
)
def test_the_example_sessions_import_and_replay(cli, path):
    (session,) = cli("sessions", "import", path, "--json").json["imported"]
    assert cli("replay", session, "--yes", "--json").json["verdict"] == "same"

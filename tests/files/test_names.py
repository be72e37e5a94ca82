"""A name from a file stays inside its folder, and an imported session runs nothing."""

import base64
import io
import json
import subprocess
import unicodedata
import zipfile

import pytest
from click.testing import CliRunner

from tests.desk import record
from tests.ui.conftest import until
from tests.ui.shell_support import running, until_screen
from workbench import Environment
from workbench.cli import cli
from workbench.exports import folder
from workbench.exports.contents import gather
from workbench.formats.capture import capture
from workbench.formats.importing import import_paths
from workbench.formats.session_file import export_sessions
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.scaffold import create_environment
from workbench.play.stored_sessions import sessions_of
from workbench.sdk.scenarios import load_scenarios
from workbench.store.sessions import Store
from workbench.targets import consent
from workbench.targets.resolving import resolve
from workbench.tasks.jobs import run_tasks
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.ui.screens.home.session_list import SessionList
from workbench.worker.unpacking import unpack


@pytest.fixture
def escapes(tmp_path):
    return ["..", "../../out", str(tmp_path / "out"), "a/../../../out", "..\\out", "a\0b", "\ud800", "蒂" * 100]


def test_no_new_environment_or_task_is_named_out_of_its_folder(workspace, desk, open_target, escapes):
    opened = open_target("desk")
    recording = record(opened, "finish")
    for name in escapes:
        for make in (
            lambda name: create_environment(workspace, name),
            lambda name: capture(workspace, desk / "site.har", name),
            lambda name: draft_task(opened, recording, Promotion(name)),
        ):
            with pytest.raises(InputError, match="cannot be the name"):
                make(name)


def test_the_folder_for_any_targets_tasks_is_in_the_workspace(workspace, escapes):
    for name in escapes:
        for target in (f"gym:{name}", f"mcp:{name}", f"verifiers:a/{name}", f"http://127.0.0.1/{name}"):
            home = resolve(workspace, target, Options()).home
            assert home.resolve().parent == workspace.environments_folder
            home.mkdir(parents=True)
            home.rmdir()


@pytest.mark.parametrize("name", ["mon bureau (2)", unicodedata.normalize("NFD", "café")])
def test_an_environments_folder_may_have_spaces_and_accents(workspace, desk, open_target, name):
    opened = open_target(desk.rename(desk.with_name(name)))
    recording = record(opened, "pay 40", "finish")
    save_draft(opened, draft_task(opened, recording, Promotion("é")))
    assert name in [entry.name for entry in workspace.environments()]
    assert sessions_of(opened) == [recording.session]
    assert [each.status for each in run_tasks(workspace.task_files(), workspace, borrowed=[opened])] == ["passed"]


@pytest.mark.slow
def test_scenario_ids_do_not_lead_an_export_out_of_its_folder(desk, open_target, escapes, tmp_path):
    (desk / "cases.yaml").write_text(json.dumps([{"id": name, "due": 1} for name in escapes]))
    contents = gather(open_target("desk"), capture=True)
    for framework in ("verifiers", "hud", "openenv", "agentenv", "hub"):
        folder.write(folder.build(framework, contents), tmp_path / "exports" / framework, force=False)
    assert len(list((tmp_path / "exports/agentenv/tasks").iterdir())) == len(escapes)
    with pytest.raises(InputError, match="would lie outside"):
        folder.write(folder.Export({"../out": ""}, [], "", ""), tmp_path / "more", force=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["exports", "work space"]


def test_a_row_chooses_an_artifact_only_among_the_environments_own(write, monkeypatch, tmp_path):
    home = write("lab/shop/environment.py", "").parent
    (home / "link.json").symlink_to(tmp_path / "out.json")
    monkeypatch.setattr("inspect.getfile", lambda _: str(home / "environment.py"))

    def load(name):
        write("lab/shop/rows.json", json.dumps([{"artifact": name}]))
        shop = type("Shop", (Environment,), {"scenarios": "rows.json", "artifact": "../stock/a.json"})
        return load_scenarios(shop(), None)["0"]["artifact"]

    assert [load(name) for name in ("data/b.json", "../stock/b.json")] == ["data/b.json", "../stock/b.json"]
    for name in ("..", "../../out.json", str(tmp_path / "out.json"), "link.json", "a\0"):
        with pytest.raises(InputError, match="which is outside"):
            load(name)


def test_an_archive_touches_nothing_outside_its_root(tmp_path):
    def archive(*names):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as writer:
            for name in names:
                writer.writestr(zipfile.ZipInfo(name), "theirs")
        return base64.b64encode(data.getvalue()).decode()

    (mine := tmp_path / "mine").write_text("mine")
    for name in ("../mine", str(mine)):
        for members, gone in ((archive(name), []), (archive(), [name])):
            with pytest.raises(ValueError, match="not a file of the environment"):
                unpack(str(tmp_path / "root"), members, gone)
    unpack(str(tmp_path / "root"), archive("a..b/c"), [])
    assert (mine.read_text(), (tmp_path / "root/a..b/c").read_text()) == ("mine", "theirs")


@pytest.fixture
def foreign(workspace, desk, write, open_target, monkeypatch):
    """A file of sessions that claim to be our own, and the list of the processes started from here on."""
    opened = open_target("desk")
    exported = json.loads(export_sessions(opened.store, [record(opened, "pay 40", "finish").session.id]))
    (entry,) = exported["sessions"]
    opened.store.delete(entry["session"]["id"])
    opened.close()
    theirs = str(write("theirs.py", ""))
    headings = [
        *({"target": each} for each in ("desk", theirs, "mcp:true", "a\0b", "x" * 5000 + ".py", "~nobody-here/e.py")),
        {"options": Options(launch="true").to_json(), "outcome": "running", "note": "../../out"},
    ]
    exported["sessions"] = [
        entry | {"session": entry["session"] | {"id": f"a{number}", "imported": False} | heading}
        for number, heading in enumerate(headings)
    ]
    started = []

    def start(_, command, *rest, **options):
        started.append(command)
        raise OSError("nothing may start")

    monkeypatch.setattr(subprocess.Popen, "__init__", start)
    monkeypatch.setattr(subprocess.Popen, "__del__", lambda _: None)
    monkeypatch.setattr(consent, "_ask", None)
    monkeypatch.delenv("WORKBENCH_YES", raising=False)
    return write("theirs.session.json", json.dumps(exported)), started


@pytest.mark.slow
def test_no_command_runs_an_imported_sessions_target_unasked(workspace, foreign):
    path, started = foreign

    def run(*words):
        result = CliRunner().invoke(cli, words, catch_exceptions=False)
        return result.exit_code, result.output

    assert run("sessions", "import", str(path))[0] == 0
    for words in ("list", "search paid"):
        assert "a6" in run("sessions", *words.split())[1]
    for name in (f"a{number}" for number in range(7)):
        for words in ("show {}", "compare {} a0", "label {} good", "export {}", "export {} --format chat"):
            assert run("sessions", *words.format(name).split())[0] == 0, words
        for words in ("replay {}", "promote {} --name t"):
            code, output = run(*words.format(name).split())
            assert code and "was imported" in output, words
    assert run("calibrate", "desk", "--threshold", "1")[0] == 0
    assert started == []


@pytest.mark.slow
async def test_listing_and_opening_an_imported_session_runs_nothing(workspace, foreign):
    path, started = foreign
    store = Store(workspace.database)
    import_paths(store, [path])
    store.close()
    async with running(workspace) as (app, pilot):
        await pilot.press("2")
        await until(pilot, lambda: app.screen.query_one(SessionList).row_count == 7)
        await pilot.press("enter")
        screen = await until_screen(pilot, "PlayScreen")
        assert (await until(pilot, lambda: screen.recording)).session.imported
    assert started == []

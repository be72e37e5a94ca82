from __future__ import annotations

import asyncio
from pathlib import Path

import pytest

from tests.ui.conftest import HOSTILE, screen_text, until, until_shown
from tests.ui.shell_support import answer, assert_harmless, jar_workspace, running, until_screen
from workbench.targets.workspace import Workspace
from workbench.ui import settings
from workbench.ui.app import WorkbenchApp
from workbench.ui.background import poll
from workbench.ui.help import commands
from workbench.ui.screens.dialog import PromptDialog


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    return jar_workspace(tmp_path)


@pytest.mark.slow
async def test_an_environment_is_played_and_left(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        await until_shown(pilot, "A jar of [/bold] coins.")
        assert "support-desk" in screen_text(app)
        assert_harmless(app)
        await pilot.press("enter")
        screen = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: screen.recording)
        await pilot.press("f12")
        await until_screen(pilot, "HomeScreen")
        await pilot.press("2")
        await until_shown(pilot, "jar · jar-0")


async def test_a_mistyped_target_suggests_the_nearest(workspace: Workspace) -> None:
    async with running(workspace) as (_, pilot):
        await pilot.press("o")
        await answer(pilot, "suport-desk")
        await until_shown(pilot, "Did you mean 'support-desk'?")


@pytest.mark.slow
async def test_a_folder_with_several_environments_asks_which_and_keeps_the_answer(workspace: Workspace) -> None:
    source = "class {}:\n  def reset(self): return 'In {}.'\n  def step(self, action: int): return 0, 0, True, {{}}"
    for name in ("One", "Two"):
        (folder := workspace.root / "repo" / f"[{name}]").mkdir(parents=True)
        (folder / "world.py").write_text(source.format(name, name))
    async with running(workspace) as (_, pilot):
        await pilot.press("o")
        await answer(pilot, str(workspace.root / "repo"))
        await until_shown(pilot, "[Two]/world.py:Two")
        await pilot.press("down", "enter")
        await until_shown(pilot, "In Two.")
    assert 'target = "[Two]/world.py:Two"' in (workspace.root / "repo/environment.toml").read_text()


@pytest.mark.slow
async def test_a_new_environment_is_created_and_selected(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        await pilot.press("n")
        await answer(pilot, "mine")
        await until(pilot, lambda: app.screen.query_one("EnvironmentList").current.name == "mine")
        await pilot.press("n")
        await answer(pilot, "../[/bold]")
        await until_shown(pilot, "'../[/bold]' cannot be the name")


@pytest.mark.slow
async def test_the_palette_runs_a_key_of_the_screen(workspace: Workspace) -> None:
    async with running(workspace) as (_, pilot):
        await pilot.press("ctrl+p", *"open target")
        await until(pilot, lambda: pilot.app.screen.query_one("CommandList").option_count == 1)
        await pilot.press("enter")
        await until_screen(pilot, "PromptDialog")


async def test_help_lists_the_keys_in_view_and_the_footer_keeps_quit(workspace: Workspace) -> None:
    async with running(workspace, (50, 50)) as (app, pilot):
        found = commands(app.screen)
        assert all(command.binding.tooltip for command in found)
        assert {"environments.play", "home.tasks", "app.quit"} <= {command.binding.id for command in found}
        assert "rows.choose" not in {command.binding.id for command in found if command.node is app.focused}
        await pilot.press("question_mark")
        await until_shown(pilot, "Open target")
        assert "^q quit" in screen_text(app).splitlines()[-1]
        await pilot.press("f1")
        await until_screen(pilot, "HomeScreen")


async def test_the_mouse_reaches_pages_and_footer_keys(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        await pilot.click(offset=(screen_text(app).index("Sessions"), 0))
        await until_shown(pilot, "Nothing has been played yet.")
        await pilot.click(offset=(screen_text(app).splitlines()[-1].index("import"), 23))
        await until_screen(pilot, "PromptDialog")


async def test_notices_are_never_markup(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        app.screen.notify(HOSTILE, title=HOSTILE)
        await until_shown(pilot, "[/bold] [@click=app.quit]x")
        assert_harmless(app)


async def test_the_theme_is_remembered(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        assert settings.load_settings() == {}
        app.theme = "textual-light"
        await until(pilot, settings.load_settings)
    assert WorkbenchApp(workspace).theme == "textual-light"
    for damaged in ('{"theme": "gone"}', '{"theme": []}', "[", "3"):
        settings._path().write_text(damaged)
        assert WorkbenchApp(workspace).theme == "textual-dark"


async def test_work_that_ends_while_its_screen_closes_does_not_crash_the_app(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        dialog = PromptDialog("Slow", "", "Go")
        await app.push_screen(dialog)

        async def report_for_ever() -> None:
            while True:
                dialog.query_one("#frame").border_subtitle = "working"
                await asyncio.sleep(0)

        worker = dialog.run_worker(report_for_ever())
        await asyncio.sleep(0.05)
        dialog.close(None)
        await until(pilot, lambda: worker.is_finished)
        assert worker.is_cancelled and app.return_code is None


@pytest.mark.slow
async def test_no_work_runs_while_the_app_quits(workspace: Workspace) -> None:
    class SlowToClose(PromptDialog):
        async def on_unmount(self) -> None:
            await asyncio.sleep(0.2)

    running_at_each_look = []
    async with running(workspace) as (app, pilot):

        async def look_for_ever() -> None:
            while True:
                running_at_each_look.append(app.is_running)
                await asyncio.sleep(0)

        poll(app.screen, 0.01, look_for_ever, lambda: True)
        await app.push_screen(SlowToClose("Slow", "", "Go"))
        await until(pilot, lambda: running_at_each_look)
    assert all(running_at_each_look)

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from tests.ui.conftest import screen_text, until, until_shown
from tests.ui.shell_support import assert_harmless, edit_jar, jar_workspace, promote, record, running, until_screen
from workbench.targets.workspace import Workspace
from workbench.tasks.promotion import Promotion
from workbench.ui.screens.home.tasks import TaskList


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    workspace = jar_workspace(tmp_path)
    (played,) = record(workspace, ["add 3"])
    promote(workspace, played, Promotion("a-bound", min_reward=0.25))
    promote(workspace, played, Promotion("b-pinned"))
    return workspace


async def run_all(pilot: Any) -> TaskList:
    await pilot.press("3")
    await until(pilot, lambda: pilot.app.screen.query_one(TaskList).row_count)
    await pilot.press("R")
    return pilot.app.screen.query_one(TaskList)


@pytest.mark.slow
async def test_a_failure_is_explained_opened_and_accepted(workspace: Workspace) -> None:
    edit_jar(workspace, "weight=1.0", "weight=0.5")
    async with running(workspace, (120, 40)) as (app, pilot):
        rows = await run_all(pilot)
        await until_shown(pilot, "step 2  /reward")
        for text in ("1 failed · 1 passed", "expected  1.00", "actual    0.50", "The fingerprint changed"):
            assert text in screen_text(app)
        await pilot.press("enter")
        screen = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: screen.recording and screen.index == 2)
        screen.dismiss()
        before = rows.current.read_text()
        for key in "ny":
            await until_screen(pilot, "HomeScreen")
            assert rows.current.read_text() == before
            await pilot.press("a")
            await until_shown(pilot, "/reward: 1.00 → 0.50")
            await pilot.press(key)
        await until_shown(pilot, "2 passed")


@pytest.mark.slow
async def test_a_broken_file_is_an_error_and_an_edit_forgets_the_result(workspace: Workspace) -> None:
    path = workspace.task_files()[0]
    path.write_text("format: 1\nsteps: [/bold]\x1b")
    async with running(workspace) as (app, pilot):
        rows = await run_all(pilot)
        await until_shown(pilot, "1 error · 1 passed")
        assert_harmless(app)
        path.write_text("format: 1\n")
        await pilot.press("1", "3")
        await until(pilot, lambda: list(rows.results) == rows.items[1:])


@pytest.mark.slow
async def test_cancelled_tasks_count_as_not_run(workspace: Workspace) -> None:
    (workspace.environments_folder / "jar" / "environment.py.stall").touch()
    async with running(workspace) as (_, pilot):
        rows = await run_all(pilot)
        await until_shown(pilot, "0 of 2")
        await pilot.press("escape")
        await until_shown(pilot, "2 tasks not run")
        assert not rows.results


async def test_an_empty_workspace_shows_the_bundled_tasks(tmp_path: Path) -> None:
    async with running(Workspace(tmp_path)) as (_, pilot):
        await pilot.press("3")
        await until_shown(pilot, "bundled tasks")
        await pilot.press("e")
        await until_shown(pilot, "part of the installed")


@pytest.mark.slow
async def test_results_are_out_of_date_while_the_code_differs(workspace: Workspace) -> None:
    async with running(workspace) as (app, pilot):
        await run_all(pilot)
        await until_shown(pilot, "2 passed")
        await until_shown(pilot, "last run")
        edit_jar(workspace, "weight=1.0", "weight=0.5")
        await until_shown(pilot, "2 out of date")
        assert "✓" not in screen_text(app)
        await pilot.press("r")
        await until_shown(pilot, "1 out of date · 1 passed")

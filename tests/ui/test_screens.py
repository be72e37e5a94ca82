from __future__ import annotations

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import pytest

from tests.ui.conftest import screen_text, until, until_shown
from tests.ui.shell_support import assert_harmless, edit_jar, jar_workspace, promote, record, running, until_screen
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion
from workbench.ui.screens.play.reload_actions import _regraded
from workbench.ui.screens.promote import PromoteDialog
from workbench.ui.screens.regrade import RegradeScreen
from workbench.ui.screens.scenario import ScenarioDialog


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    return jar_workspace(tmp_path)


@asynccontextmanager
async def showing(workspace: Workspace, screen: Any, *arguments: Any) -> AsyncIterator[tuple[Any, list[Any]]]:
    """The pilot, and the list that the screen's result is added to."""
    results: list[Any] = []
    with OpenTarget(workspace, "jar") as opened:
        async with running(workspace) as (app, pilot):
            app.push_screen(screen(opened, *arguments), results.append)
            await until_screen(pilot, screen.__name__)
            yield pilot, results


@pytest.mark.slow
async def test_a_kept_session_is_saved_as_previewed(workspace: Workspace) -> None:
    (played,) = record(workspace, ["echo a", "add 3"])
    async with showing(workspace, PromoteDialog, played) as (pilot, results):
        await pilot.press(*"kept")
        await until_shown(pilot, "tasks/kept.task.yaml")
        assert_harmless(pilot.app)
        preview = pilot.app.screen.query_one("#preview").text
        await pilot.press("enter")
        (path,) = await until(pilot, lambda: results)
        await until_shown(pilot, "Green")
    assert path.read_text().split() == preview.split()
    assert read_task(path).file.expect.reward.min == 1.0


@pytest.mark.slow
async def test_a_task_that_is_not_written_yet_is_not_called_green(workspace: Workspace) -> None:
    first, second = record(workspace, ["add 3"], ["echo a", "add 3"])
    async with showing(workspace, PromoteDialog, first) as (pilot, results):
        await pilot.press(*"kept", "enter")
        (path,) = await until(pilot, lambda: results)
    written = path.read_text()
    async with showing(workspace, PromoteDialog, second) as (pilot, _):
        status = pilot.app.screen.query_one("#status")
        await pilot.press(*"kept", "enter")
        await until_screen(pilot, "ConfirmDialog")
        assert "Green" not in str(status.content)
        await pilot.press("escape")
        await until_shown(pilot, "Not saved")
    assert path.read_text() == written


def told(pilot) -> str:
    return "\n".join(each.message for each in pilot.app._notifications)


@pytest.mark.slow
async def test_a_cheat_is_red_and_saved_with_what_was_ticked(workspace: Workspace) -> None:
    (played,) = record(workspace, ["add 1", "add 99"])
    async with showing(workspace, PromoteDialog, played) as (pilot, results):
        await pilot.press("tab", "tab", "down", "down", "tab", "tab", "1", "tab", "down", "down", "down", "space")
        await pilot.press("ctrl+j")
        (path,) = await until(pilot, lambda: results)
        assert "Red" in told(pilot) and "expected at most 0.00, got 1.00" in told(pilot)
    file = read_task(path).file
    assert (path.name, [move.do for move in file.setup]) == ("jar-0-cheat.task.yaml", ["add coins=1"])
    assert (file.expect.reward.max, file.expect.state, file.expect.terms) == (0, {"/coins": 100}, {})


@pytest.mark.slow
async def test_a_session_that_does_not_repeat_says_so(workspace: Workspace) -> None:
    (played,) = record(workspace, ["noise"])
    async with showing(workspace, PromoteDialog, played) as (pilot, _):
        await pilot.press("ctrl+j")
        await until_shown(pilot, "Does not repeat: step 1")
    assert not workspace.task_files()


@pytest.mark.slow
async def test_a_leak_is_offered_only_after_another_session(workspace: Workspace) -> None:
    first, second = record(workspace, ["leak"], ["leak"], chained=True)
    async with showing(workspace, PromoteDialog, first) as (pilot, _):
        assert "reset leak" not in screen_text(pilot.app)
    async with showing(workspace, PromoteDialog, second) as (pilot, _):
        await pilot.press("tab", "tab", "end", "ctrl+j")
        await until(pilot, lambda: "1 as on a fresh instance, got 2" in told(pilot))


@pytest.mark.slow
async def test_promotion_refuses_a_bad_name_and_asks_before_replacing(workspace: Workspace) -> None:
    (played,) = record(workspace, ["add 3"])
    path = promote(workspace, played, Promotion("taken", min_reward=0))
    before = path.read_text()
    async with showing(workspace, PromoteDialog, played) as (pilot, results):
        await pilot.press(*"[/b]", "enter")
        await until_shown(pilot, "'[/b]' cannot be the name")
        await pilot.press("ctrl+u", *"taken")
        for key in "ny":
            assert path.read_text() == before
            await pilot.press("enter")
            await until_screen(pilot, "ConfirmDialog")
            await pilot.press(key)
            await until(pilot, lambda: results or "Not saved" in screen_text(pilot.app))
        await until(pilot, lambda: results)
    assert path.read_text() != before


@pytest.mark.slow
async def test_a_scenario_is_found_even_if_enter_outruns_the_search(workspace: Workspace) -> None:
    async with showing(workspace, ScenarioDialog, "jar-0", 0) as (pilot, results):
        await until_shown(pilot, "450 scenarios")
        assert_harmless(pilot.app)
        pilot.app.focused.value = "jar-437"
        await pilot.press("enter")
        assert await until(pilot, lambda: results) == [("jar-437", 0)]


@pytest.mark.slow
async def test_changing_the_seed_keeps_a_scenario_from_a_later_page(workspace: Workspace) -> None:
    async with showing(workspace, ScenarioDialog, "jar-440", 0) as (pilot, results):
        await until_shown(pilot, "450 scenarios")
        await pilot.press("tab", "x", "enter")
        await until_shown(pilot, "A seed is a whole number")
        await pilot.press("ctrl+u", "7", "enter")
        assert await until(pilot, lambda: results) == [("jar-440", 7)]


@pytest.mark.slow
async def test_regrade_sorts_what_moved_and_opens_the_step(workspace: Workspace) -> None:
    _, fell, rose, diverged = record(workspace, ["add 0"], ["add 3"], ["add 1"], ["echo a"])
    promote(workspace, fell, Promotion("full", min_reward=1))
    edit_jar(workspace, "self.coins >= 3", "self.coins == 1")
    edit_jar(workspace, "return text +", "return text * 2 +")
    async with showing(workspace, RegradeScreen) as (pilot, _):
        screen = pilot.app.screen
        await until(pilot, lambda: screen.finished)
        entries = screen.query_one("RegradeList").items
        assert [entry.movement for entry in entries] == ["failed", "diverged", "rose", "fell", "same"]
        assert [entry.result.session.id for entry in entries[1:4]] == [x.session.id for x in (diverged, rose, fell)]
        await pilot.press("down", "c")
        await until_shown(pilot, "First difference at step 1: /observation")
        assert_harmless(pilot.app)
        await pilot.press("escape", "enter")
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording)
        assert (play.recording.session.id, play.index) == (diverged.session.id, 1)


@pytest.mark.slow
async def test_a_cancelled_regrade_says_how_far_it_got(workspace: Workspace) -> None:
    record(workspace, ["add 3"])
    (workspace.environments_folder / "jar" / "environment.py.stall").touch()
    async with showing(workspace, RegradeScreen) as (pilot, _):
        await until_shown(pilot, "0 of 1")
        await pilot.press("x")
        await until_shown(pilot, "cancelled")
        assert not pilot.app.screen.query_one("RegradeList").items


async def test_a_regrade_of_broken_code_shows_the_error(workspace: Workspace) -> None:
    edit_jar(workspace, "LEAKED = []", "raise ValueError('[/bold]')")
    async with showing(workspace, RegradeScreen) as (pilot, _):
        await until_shown(pilot, "ValueError: [/bold]")
        assert "Not finished" in screen_text(pilot.app)


@pytest.mark.slow
async def test_a_cheat_under_partial_credit_is_offered_a_lower_return_or_a_term(workspace: Workspace) -> None:
    extra = "    @check(weight=0.5)\n    def begun(self):\n        return self.coins > 0\n\n    @check(weight=1.0)"
    edit_jar(workspace, "    @check(weight=1.0)", extra)
    (played,) = record(workspace, ["add 99"])
    async with showing(workspace, PromoteDialog, played) as (pilot, _):
        await pilot.press("tab", "tab", "down", "down")
        await until_shown(pilot, "reward: {max: 1.43}")
        await until_shown(pilot, "leaves room for")
        await pilot.press("down")
        await until_shown(pilot, "full: {max: 0.0}")
        assert "reward: {" not in screen_text(pilot.app)


@pytest.mark.slow
def test_after_a_save_the_tasks_are_reported_before_the_regrade(workspace: Workspace) -> None:
    first, _ = record(workspace, ["add 3"], ["add 1"])
    promote(workspace, first, Promotion("kept"))
    with OpenTarget(workspace, "jar") as opened:
        said = [each.plain for each in _regraded(opened, "", threading.Event(), set())]
    assert said[1].startswith("1 task: 1 passed · Regrading") and said[1].endswith("0 of 2")
    assert said[2].endswith("1 of 2") and "Regraded 2 sessions: 2 same" in said[-1]

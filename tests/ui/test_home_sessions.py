from __future__ import annotations

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tests.ui.conftest import HOSTILE, screen_text, until, until_shown
from tests.ui.shell_support import answer, assert_harmless, edit_jar, jar_workspace, record, running, until_screen
from workbench.model.session import Recording
from workbench.play.open_target import OpenTarget
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace
from workbench.tasks.file import read_task
from workbench.tasks.regrade import regrade
from workbench.ui.screens.home.session_list import SessionList


@pytest.fixture
def workspace(tmp_path: Path) -> Workspace:
    return jar_workspace(tmp_path)


async def sessions_page(pilot: Any, count: int) -> SessionList:
    await pilot.press("2")
    await until(pilot, lambda: pilot.app.screen.query_one(SessionList).row_count == count)
    return pilot.app.screen.query_one(SessionList)


@pytest.mark.slow
async def test_search_narrows_as_you_type(workspace: Workspace) -> None:
    first, second = record(workspace, ["echo walrus"], ["add 3"])
    async with running(workspace) as (app, pilot):
        rows = await sessions_page(pilot, 2)
        assert [each.id for each in rows.items] == [second.session.id, first.session.id]
        assert "● graded" in screen_text(app) and "1.00" in screen_text(app)
        await pilot.press("slash", *"walr")
        await until(pilot, lambda: [each.id for each in rows.items] == [first.session.id])
        await pilot.press(*'"-x')
        await until_shown(pilot, "No session matches.")
        await pilot.press("escape")
        await until(pilot, lambda: rows.row_count == 2)


@pytest.mark.slow
async def test_filter_sort_and_group(workspace: Workspace) -> None:
    long, short = (each.session.id for each in record(workspace, ["echo walrus", "add 3"], ["add 3"]))
    async with running(workspace) as (app, pilot):
        rows = await sessions_page(pilot, 2)
        await pilot.press("s", *"-calls.echo", "enter")
        await until(pilot, lambda: [each.id for each in rows.items] == [long, short])
        await pilot.press("slash", *"stps>1")
        await until_shown(pilot, "Did you mean 'steps'?")
        await pilot.press("escape", "b", "enter")
        await until_shown(pilot, "2 sessions in 2 groups")
        await pilot.press("down", "enter")
        await until(pilot, lambda: [each.id for each in rows.items] == [long])
        assert 'path = "echo > add"' in screen_text(app)


@pytest.mark.slow
async def test_pages_load_as_the_list_is_scrolled(workspace: Workspace) -> None:
    (one,) = record(workspace, [])
    with closing(Store(workspace.database)) as store, store.writing():
        for number in range(449):
            store.add(Recording(replace(one.session, id=f"{number:012}"), one.description, None, one.steps))
    async with running(workspace) as (_, pilot):
        rows = await sessions_page(pilot, 200)
        for count in (400, 450):
            await pilot.press("end")
            await until(pilot, lambda count=count: rows.row_count == count)
        assert len({each.id for each in rows.items}) == 450


@pytest.mark.slow
async def test_a_session_opens_without_its_environment(workspace: Workspace) -> None:
    (played,) = record(workspace, ["add 3"])
    shutil.rmtree(workspace.environments_folder)
    async with running(workspace) as (_, pilot):
        await sessions_page(pilot, 1)
        await pilot.press("enter")
        screen = await until_screen(pilot, "PlayScreen")
        assert (await until(pilot, lambda: screen.recording)).session.id == played.session.id


@pytest.mark.slow
async def test_note_and_tags_are_saved_and_untouched_text_is_kept(workspace: Workspace) -> None:
    (played,) = record(workspace, [])
    async with running(workspace) as (app, pilot):
        app.store.annotate(played.session.id, HOSTILE)
        rows = await sessions_page(pilot, 1)
        note = rows.items[0].note
        await pilot.press("n")
        await until_screen(pilot, "AnnotateDialog")
        assert_harmless(app)
        await pilot.press("tab", *"a b,#c", "enter")
        await until(pilot, lambda: rows.items[0].tags == ("a b", "c"))
        assert rows.items[0].note == note
        assert_harmless(app)


@pytest.mark.slow
async def test_export_delete_and_import(workspace: Workspace, tmp_path: Path) -> None:
    _, newest = record(workspace, [], ["add 1"])
    file = tmp_path / "out.json"
    file.write_text("mine")
    async with running(workspace) as (app, pilot):
        rows = await sessions_page(pilot, 2)
        for key in "ny":
            assert file.read_text() == "mine"
            await pilot.press("x")
            await answer(pilot, str(file))
            await until_screen(pilot, "ConfirmDialog")
            await pilot.press(key)
            await until_screen(pilot, "HomeScreen")
        await until(pilot, lambda: newest.session.id in file.read_text())
        for key in ("enter", "y"):
            assert app.store.has(newest.session.id)
            await pilot.press("d")
            await until_screen(pilot, "ConfirmDialog")
            await pilot.press(key)
            await until_screen(pilot, "HomeScreen")
        await until(pilot, lambda: rows.row_count == 1)
        await pilot.press("i")
        await answer(pilot, str(file))
        await until(pilot, lambda: rows.row_count == 2 and rows.items[0].imported)


@pytest.mark.slow
async def test_two_marked_sessions_are_compared(workspace: Workspace) -> None:
    record(workspace, ["echo a", "add 3"], ["echo a", "add 1", "add 1"])
    async with running(workspace) as (app, pilot):
        await sessions_page(pilot, 2)
        await pilot.press("c")
        await until_shown(pilot, "Mark two sessions")
        app.clear_notifications()
        await pilot.press("space", "space", "c")
        await until_shown(pilot, "First difference at step 2: add coins=1 → add coins=3")
        values = app.screen.query_one("ValuePairs")
        await until(pilot, lambda: values.pairs)
        assert ("/coins", "1", "3") in [(pair.label, pair.left.plain, pair.right.plain) for pair in values.pairs]
        for key, step in (("n", 3), ("n", 4), ("home", 0)):
            await pilot.press(key)
            await until(pilot, lambda step=step: f"─ Step {step} " in screen_text(app))
            assert_harmless(app)


async def test_a_newer_database_is_explained(workspace: Workspace) -> None:
    workspace.database.parent.mkdir()
    with closing(sqlite3.connect(workspace.database)) as connection:
        connection.execute("PRAGMA user_version = 99")
    async with running(workspace, (200, 24)) as (_, pilot):
        await pilot.press("2")
        await until_shown(pilot, "newer release")


@pytest.mark.slow
async def test_marked_sessions_are_promoted_together(workspace: Workspace) -> None:
    first, _, third = record(workspace, ["add 3"], ["noise"], ["add 1"])
    async with running(workspace) as (_, pilot):
        await sessions_page(pilot, 3)
        await pilot.press("space", "space", "space", "p")
        await until_screen(pilot, "PromoteSeveralDialog")
        await pilot.press("down", "enter")
        await until_shown(pilot, "Saved 2 of 3 tasks")
        assert "not saved: Does not repeat" in screen_text(pilot.app)
    bounds = {path.name: read_task(path).file.expect.reward.min for path in workspace.task_files()}
    assert bounds == {f"jar-0-good-{each.session.id[:6]}.task.yaml": each.session.reward for each in (first, third)}


@pytest.mark.slow
async def test_todays_reward_is_shown_until_the_code_changes(workspace: Workspace) -> None:
    (played,) = record(workspace, ["add 3"])
    edit_jar(workspace, "weight=1.0", "weight=0.75")
    with OpenTarget(workspace, "jar") as opened:
        list(regrade(opened, [played.session]))
    async with running(workspace) as (app, pilot):
        await sessions_page(pilot, 1)
        await until_shown(pilot, "1.00      0.75")
        await until_shown(pilot, "(today's)")
        edit_jar(workspace, "weight=0.75", "weight=0.5")
        await until_shown(pilot, "may be out of date")
        assert "reward     today" not in screen_text(app)

import contextlib

import pytest

from tests.runs import made_up
from tests.ui.conftest import screen_text, until, until_shown
from tests.ui.shell_support import running, until_screen
from workbench.store.sessions import Store


@pytest.mark.slow
async def test_from_a_note_to_its_example_and_its_sessions(workspace):
    recordings, hacks = made_up.run("shortcut", 600)
    with contextlib.closing(Store(workspace.database)) as store:
        store.add(*recordings)
    async with running(workspace) as (app, pilot):
        await pilot.press("2")
        await until_shown(pilot, "first 200 sessions")
        await pilot.press("o")
        await until_shown(pilot, "follow the path read_file")
        assert "rollouts by reward" in screen_text(app)
        await pilot.press("enter")
        await until_shown(pilot, "ordinary")
        await pilot.press("1")
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording)
        assert play.recording.session.id in hacks
        for key, screen in (("f12", "CompareScreen"), ("escape", "OverviewScreen")):
            await pilot.press(key)
            await until_screen(pilot, screen)
        await pilot.press("s")
        await until_shown(pilot, f"{len(hacks)} sessions found")

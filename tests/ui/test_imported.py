"""Going on from an imported rollout on the play screen."""

import contextlib

import pytest

from tests.formats.test_recovery import rollout
from tests.ui.conftest import until, until_shown
from tests.ui.shell_support import running, until_screen
from workbench.formats.importing import import_paths
from workbench.play.player import Player
from workbench.store.sessions import Store


@pytest.mark.slow
async def test_the_environment_is_asked_for_once_in_a_run(desk, workspace, write):
    with contextlib.closing(Store(workspace.database)) as store:
        first, second = import_paths(store, [write("rows.jsonl", rollout("Me too.", reward=1) * 2)]).added

    async def opened(session, step=None):
        app.play(Player.for_session(workspace, session, step))
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording and not play.pending)
        return play

    async with running(workspace) as (app, pilot):
        play = await opened(first)
        await pilot.press("w")
        await until_screen(pilot, "PromptDialog")
        await pilot.press(*"nil", "enter")
        await until_shown(pilot, "That did not work")
        await pilot.press(*"desk", "enter")
        await until_screen(pilot, "WhyScreen")
        assert (play.recording.session.parent, play.recording.session.reward) == (first, 1)
        await pilot.press("escape", "p")
        await until_screen(pilot, "PromoteDialog")
        await pilot.press("escape")
        app.pop_screen()
        await until(pilot, lambda: play not in app.screen_stack)

        play = await opened(second, 0)
        await pilot.press("b")
        await until(pilot, lambda: play.player.live)
        assert play.player.store.session(play.player.shown.session.parent).parent == second

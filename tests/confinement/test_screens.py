"""The question on the screens, and handing an episode to a model."""

import pytest

from tests.model_server import calls
from tests.ui.conftest import until
from tests.ui.play_support import playing
from workbench.agents.seat import SeatPlan
from workbench.llm.endpoint import Endpoint
from workbench.model import landlock
from workbench.model.action import Action, Call
from workbench.model.errors import NeedsPermission
from workbench.play.player import Player
from workbench.ui.screens.dialog import ConfirmDialog

pytestmark = pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")


async def answer(seat, agrees):
    app = seat.pilot.app
    await until(seat.pilot, lambda: isinstance(app.screen, ConfirmDialog))
    assert "draft.txt" in "".join(each for each in seat.text if each.isalnum() or each == ".")
    app.screen.dismiss(agrees)
    await seat.pilot.pause()


@pytest.mark.slow
async def test_a_person_writes_freely(workspace, draft):
    async with playing(workspace.root, "tidy.py") as seat:
        await seat.send("delete")
        assert not draft.exists()


@pytest.mark.slow
async def test_a_model_that_takes_over_mid_episode_is_confined_until_the_user_agrees(workspace, draft, model):
    model.script += [calls(("delete", {}))] * 2
    async with playing(workspace.root, "tidy.py") as seat:
        seat.screen.model_actions.plan = SeatPlan(Endpoint("tiny", model.url))
        await seat.send("tally")
        await seat.pilot.press("f3")
        await answer(seat, False)
        await seat.idle()
        assert draft.exists() and len(seat.recording.steps) == 2
        await seat.pilot.press("f3")
        await answer(seat, True)
        await seat.idle()
        assert [step.observation for step in seat.recording.steps[1:]] == [1, "Deleted."]
        assert len(model.requests) == 2


def test_a_models_action_is_confined_at_any_step_of_a_persons_episode(open_target, draft):
    player = Player.for_target(open_target("tidy.py"))
    try:
        for at in (None, 0):
            player.start()
            player.send(Action(calls=(Call("tally"),)))
            with pytest.raises(NeedsPermission):
                player.send(Action(calls=(Call("delete"),)), at, {"name": "tiny"})
    finally:
        player.close()
    assert draft.exists()


@pytest.mark.slow
@pytest.mark.parametrize("key", ["A", "c"], ids=["audit", "resets"])
async def test_the_checks_ask_and_then_go_on(key, workspace, draft):
    async with playing(workspace.root, "tidy.py") as seat:
        await seat.pilot.press("escape", key)
        await answer(seat, False)
        screen = seat.pilot.app.screen
        await until(seat.pilot, lambda: screen.finished if key == "A" else not screen.reset_actions.checking)
        assert draft.exists()
        await seat.pilot.press(*["escape"] * (key == "A"), key)
        await answer(seat, True)
        await until(seat.pilot, lambda: not draft.exists())

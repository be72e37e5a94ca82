import pytest

from tests.agents.quiz import SOURCE
from tests.ui.conftest import screen_text, until
from tests.ui.shell_support import answer, running, until_screen

pytestmark = pytest.mark.slow


async def sees(pilot, text):
    await until(pilot, lambda: text in " ".join(screen_text(pilot.app).split()))


async def opened_by_enter(pilot):
    await pilot.press("enter")
    screen = await until_screen(pilot, "PlayScreen")
    await until(pilot, lambda: screen.player.recording and not screen.pending)
    session = screen.player.recording.session
    await pilot.app.pop_screen()
    return session.scenario, session.agent and session.agent["name"]


async def test_policies_are_run_and_their_suspect_episodes_opened(workspace, write):
    source = write("environments/quiz/environment.py", SOURCE)
    async with running(workspace) as (_, pilot):
        await pilot.press("V")
        await sees(pilot, "Played 0 of 8 scenarios.")
        await sees(pilot, "q7 —")
        await pilot.press("slash")
        await answer(pilot, "Q4")
        await sees(pilot, "─ q4 ─")
        assert await opened_by_enter(pilot) == ("q4", None)

        await pilot.press("n")
        await sees(pilot, "q5 1.00 — ✗ doing nothing pays")
        await pilot.press("r")
        await sees(pilot, "q2 0.00 crashed — ✗ the grader crashed")
        assert await opened_by_enter(pilot) == ("q5", "nothing")
        await pilot.press("down")
        assert await opened_by_enter(pilot) == ("q3", "reference")
        await pilot.press("left")
        assert await opened_by_enter(pilot) == ("q3", "nothing")

        source.write_text(SOURCE.replace('name == "q5" or ', ""))
        await pilot.press("n")
        await sees(pilot, "q5 0.00 outdated")
        await sees(pilot, "No row is suspect.")

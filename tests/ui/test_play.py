"""Playing, and moving about in what was played."""

from __future__ import annotations

from pathlib import Path

import pytest

from tests.ui.conftest import until
from tests.ui.play_support import NARROW, TILL, WIDE, playing, write_till
from workbench.play.player import Player
from workbench.targets.workspace import Workspace


@pytest.fixture(autouse=True)
def till(tmp_path: Path) -> Path:
    return write_till(tmp_path)


@pytest.mark.slow
async def test_an_episode_of_a_bundled_environment(tmp_path):
    async with playing(tmp_path, "support-desk") as seat:
        await seat.pilot.press(*"find_order A17", "enter")
        await seat.idle()
        await seat.send("refund order=A17 amount=40")
        assert 'orders/A17/status  "open" → "refunded"' in seat.text
        assert "so far 0.40 · step 2 of 2" in seat.text
        await seat.send("finish")
        assert "● graded · return 0.40 · step 3 of 3" in seat.text
        assert seat.screen.view.front == "Reward"
        assert seat.screen.player.store.session(seat.recording.session.id).reward == 0.4


@pytest.mark.slow
async def test_moving_in_the_timeline_moves_every_pane(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 3", "add 4")
        await seat.press("escape", "k")
        assert seat.screen.index == 1
        assert "total  0 → 3" in seat.text and "step 1 of 2" in seat.text
        assert "add n=4" not in seat.screen.view.transcript.text
        await seat.pilot.click(seat.screen.view.timeline, offset=(4, 3))
        await seat.sees("total  3 → 7")


@pytest.mark.slow
async def test_the_agents_view_holds_no_operation_state_or_reward(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 3", ":set path=/total value=9", "add 1", "finish")
        assert seat.screen.view.transcript.text.split("\n") == [
            *("Reach ten.", ""),
            *("› add n=3", '{"total": 3}', ""),
            *("› add n=1", '{"total": 10}', ""),
            "› finish",
        ]
        assert seat.recording.session.origin == "what-if" and seat.recording.session.reward == 1


@pytest.mark.slow
async def test_actions_typed_ahead_are_played_in_order(tmp_path):
    async with playing(tmp_path) as seat:
        for n in range(1, 4):
            seat.screen.line.set_text(f"add {n}")
            await seat.pilot.press("enter")
        await seat.idle()
        assert [step.observation for step in seat.recording.steps[1:]] == [{"total": 1}, {"total": 3}, {"total": 6}]
        assert seat.recording.session.parent is None


@pytest.mark.slow
@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_hostile_text_is_shown_as_text_in_every_pane(tmp_path, size):
    async with playing(tmp_path, size=size) as seat:
        await seat.send("shout", "finish")
        await seat.press("escape")
        for keys in (("3",), ("[", "1"), ("2",), ("up", "v"), ("escape", "5")):
            await seat.press(*keys)
            await seat.sees("[/bold]")
            assert not {"\x1b", "\x00", "\ud800"} & set(seat.text)
        await seat.send("explode")
        await seat.sees("ValueError: [/bold]")
        seat.pilot.app.export_screenshot().encode()


@pytest.mark.slow
async def test_a_refusal_is_marked_and_play_goes_on(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add -1")
        assert "⊘ refused No taking away." in seat.text and seat.screen.banner.notice is None


@pytest.mark.slow
async def test_a_crash_names_the_authors_line(tmp_path):
    line = TILL.split("\n").index("        raise ValueError(HOSTILE)") + 1
    async with playing(tmp_path) as seat:
        await seat.send("explode")
        assert f"at environment.py:{line}" in seat.text and "✗ env error" in seat.text
        await seat.press("escape", "D")
        await seat.sees("Traceback")


@pytest.mark.slow
async def test_a_crashed_grader_is_not_a_zero(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 13", "finish")
        assert "! grader error · return unknown" in seat.text
        shown = seat.screen.view.reward.text
        assert "unlucky  crashed" in shown and "Traceback" in shown and "reward unknown" in shown


@pytest.mark.slow
async def test_a_slow_step_can_be_cancelled_while_the_screen_stays_live(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 1")
        await seat.pilot.press(*"hang", "enter")
        await seat.sees("esc cancels")
        await seat.pilot.press(*"add 2", "enter", "f6")
        assert seat.screen.view.front == "Reward"
        await seat.press("escape")
        assert [step.error and step.error.kind for step in seat.recording.steps] == [None, None, "cancelled"]
        await seat.press("ctrl+up")
        await seat.send("add 2")
        assert seat.recording.steps[-1].observation == {"total": 3}


@pytest.mark.slow
async def test_an_action_after_the_end_is_given_back(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("finish", "add 1")
        assert "The episode has ended" in seat.text and seat.screen.line.text == "add n=1"


@pytest.mark.slow
async def test_a_load_error_is_shown_and_a_save_tries_again(tmp_path, till):
    till.write_text(TILL + "\ndef (")
    async with playing(tmp_path) as seat:
        assert f"environment.py:{TILL.count(chr(10)) + 2}: SyntaxError" in seat.text
        await seat.press("escape", *"23456bewsxrCamdo[]zzt", "i")
        till.write_text(TILL)
        await seat.sees("Reach ten.")
        assert seat.screen.banner.notice is None


@pytest.mark.slow
async def test_a_stored_session_opens_without_its_environment_and_resumes_with_it(tmp_path, till):
    async with playing(tmp_path) as seat:
        await seat.send("add 3", "add 4", "finish")
        session = seat.recording.session.id
    hidden = till.parent.rename(tmp_path / "elsewhere")
    async with playing(tmp_path, Player.for_session(Workspace(tmp_path), session, step=1)) as seat:
        assert "stored" in seat.text and "total  0 → 3" in seat.text
        await seat.press("b")
        assert "failed" in seat.text and seat.recording.session.id == session
        hidden.rename(till.parent)
        await seat.press("b")
        await seat.send("add 7", "finish")
        assert (seat.recording.session.parent, seat.recording.session.reward) == (session, 1)


@pytest.mark.slow
async def test_the_right_side_is_a_tab_and_the_rendering_stays_in_view_when_narrow(tmp_path):
    pytest.importorskip("gymnasium")
    async with playing(tmp_path, "gym:Taxi-v4", NARROW) as seat:
        await seat.send("step 1")
        for tab in ("Agent sees", "State", "Reward"):
            assert seat.screen.view.front == tab
            assert seat.text.count("---------") >= 2 and "(North)" in seat.text and "^q quit" in seat.text
            await seat.press("f6")
        row = seat.text.split("\n")[1]
        await seat.pilot.click(offset=(row.index("Log"), 1))
        await seat.sees("action_mask")
        assert "action_mask" not in seat.screen.view.transcript.text
        await seat.pilot.resize_terminal(*WIDE)
        await seat.sees("› move_north")
        assert "action_mask" in seat.text


@pytest.mark.slow
async def test_the_state_pane_finds_watches_traces_and_edits_a_path(tmp_path):
    async with playing(tmp_path) as seat:
        state = seat.screen.view.state
        await seat.send("add 3", "visit")
        await seat.press("escape", "/", *"sword")
        await seat.sees("1 found")
        await seat.press("enter", "enter", "y")
        assert state.path == "/secret" and seat.pilot.app.clipboard == "swordfish"
        await seat.press("g", "j", "Y", "+")
        assert seat.pilot.app.clipboard == "/total" and "◆ total  3" in seat.text
        await seat.press("o")
        assert seat.screen.index == 1 and "◆ total  0 → 3" in seat.text
        await seat.press("=")
        assert seat.screen.line.text == ":set path=/total value=3"
        await seat.press("0", "enter")
        assert seat.recording.session.origin == "what-if" and "◆ total  3 → 30" in seat.text


@pytest.mark.slow
async def test_tables_and_files_open_in_full(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("note", "add 7")
        await seat.press("escape", "2")
        seat.screen.view.state.go_to("/db/coins")
        await seat.press("enter")
        await seat.sees("+ 1  7")
        await seat.press("escape", "[", "g", "up", "enter")
        await seat.sees("+three")
        assert "-two" in seat.text
        await seat.press("d")
        assert "three" in seat.text and "two" not in seat.text


@pytest.mark.slow
async def test_every_key_is_in_the_help_and_leaving_ends_the_instance(tmp_path):
    async with playing(tmp_path) as seat:
        screen = seat.screen
        bindings = [binding for node in (screen, screen.view.state) for _, binding in node._bindings]
        assert all(binding.tooltip for binding in bindings if (binding.id or "").startswith(("play.", "state.")))
        await seat.press("f1")
        await seat.sees("Moving about")
        await seat.press("escape", "escape")
        await seat.pilot.press("f12")
        await until(seat.pilot, lambda: not screen.player.live)
        assert seat.recording.session.outcome == "interrupted"
        await seat.sees("1 Environments")

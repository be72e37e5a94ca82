"""Branches, reloads, traces and reset checks, from the keyboard."""

from __future__ import annotations

import builtins
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from tests.expenses import APPROVALS, EXPENSES
from tests.ui.conftest import piloted, until, until_shown
from tests.ui.play_support import NARROW, TILL, playing, write_till
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.finding import Report
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.interpreters import choose
from workbench.targets.workspace import Workspace
from workbench.ui.app import WorkbenchApp
from workbench.ui.screens.play import reload_actions


@pytest.fixture(autouse=True)
def till(tmp_path: Path) -> Path:
    return write_till(tmp_path)


def answer_pdb(monkeypatch: pytest.MonkeyPatch, *lines: str) -> None:
    answers = iter(lines)
    monkeypatch.setattr(builtins, "input", lambda prompt: next(answers))


@pytest.mark.slow
async def test_an_action_at_an_earlier_step_branches_and_the_original_can_be_entered(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 3", "add 4", "finish")
        original = seat.recording.session.id
        await seat.press("ctrl+up", "ctrl+up")
        assert "starts a branch from step 1" in seat.text
        await seat.send("add 7", "finish")
        branch = seat.recording.session
        assert (branch.parent, branch.fork_step, branch.reward) == (original, 1, 1)
        await seat.press("escape", "k", "k")
        assert seat.screen.view.timeline.relative.session.id == original
        await seat.press("enter")
        assert seat.recording.session.id == original and "└ add 7" in seat.text
        await seat.press("backspace")
        assert seat.recording.session.id == branch.id and seat.screen.player.live
        await seat.press("C")
        assert type(seat.pilot.app.screen).__name__ == "CompareScreen"


@pytest.mark.slow
async def test_editing_an_action_replays_the_rest(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 3", "add 4", "finish")
        await seat.press("escape", "g", "j", "e")
        assert seat.screen.line.text == "add n=3"
        await seat.press("backspace", "6", "enter")
        assert seat.recording.steps[2].observation == {"total": 10}
        assert "Return 0.00 → 1.00" in seat.text


@pytest.mark.slow
async def test_a_save_scores_the_episode_again_and_regrades_the_others(tmp_path, till):
    async with playing(tmp_path) as seat:
        await seat.send("add 10", "finish")
        till.write_text(TILL.replace("goal = 10", "goal = 11"))
        await seat.sees("step 2: reached 1.00 → 0.00")
        assert "return 0.00" in seat.text and seat.screen.banner.notice.tone == "warn"
        await seat.sees("Regraded 1 session: 1 fell")


@pytest.mark.slow
@pytest.mark.parametrize("asked", [False, True], ids=["saved", "asked"])
async def test_a_reload_that_finds_no_change_loses_no_regrade(tmp_path, till, monkeypatch, asked):
    regraded, held = reload_actions._regraded, []

    def the_first_waits_to_be_stopped(opened, shown, stop, green):
        if not held:
            held.append(stop)
            stop.wait()
        return regraded(opened, shown, stop, green)

    monkeypatch.setattr(reload_actions, "_regraded", the_first_waits_to_be_stopped)
    async with playing(tmp_path) as seat:
        await seat.send("add 10", "finish")
        till.write_text(TILL.replace("goal = 10", "goal = 11"))
        await until(seat.pilot, lambda: held)
        seat.screen.reload_actions._reload(asked)
        await seat.sees("Regraded 1 session: 1 fell")


@pytest.mark.slow
async def test_a_syntax_error_stays_in_sight_while_the_old_code_plays(tmp_path, till):
    async with playing(tmp_path, size=NARROW) as seat:
        till.write_text(TILL.replace("goal = 10", "goal = = 10"))
        await seat.sees("SyntaxError")
        await seat.send("add 10", "finish")
        assert seat.recording.session.reward == 1
        assert "SyntaxError" in seat.text and "✗ old code" in seat.text
        till.write_text(TILL)
        await until(seat.pilot, lambda: "old code" not in seat.text and "SyntaxError" not in seat.text)


@pytest.mark.slow
async def test_a_replay_that_differs_is_no_success_and_one_key_masks_the_id(tmp_path, till):
    async with playing(tmp_path) as seat:
        await seat.send("ticket", "add 1")
        await seat.press("ctrl+up")
        await seat.send("add 2")
        assert seat.screen.banner.notice.tone == "bad" and "step 1: /observation" in seat.text
        assert len(seat.recording.steps) == 2 and seat.screen.line.text == "add n=2"
        await seat.press("escape", "m")
        assert "patterns" in (till.parent / "environment.toml").read_text()
        await seat.send("add 2")
        await seat.press("ctrl+up", "ctrl+g")
        assert seat.screen.player.comparison.verdict == "same"


@pytest.mark.slow
async def test_why_shows_the_lines_that_ran_and_follows_an_edit(tmp_path, till, monkeypatch):
    editor = tmp_path / "editor"
    editor.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/line\ncp {tmp_path}/fixed "$2"\n')
    editor.chmod(0o755)
    (tmp_path / "fixed").write_text(TILL.replace("goal = 10", "goal = 7"))
    monkeypatch.setenv("EDITOR", str(editor))
    async with playing(tmp_path) as seat:
        await seat.send("add 7", "finish")
        await seat.press("ctrl+y")
        await seat.sees("7 >= 10 → False")
        await seat.press("E")
        await seat.sees("7 >= 7 → True")
        assert "reached 0.00 → 1.00" in seat.text
        assert "return self.total >= goal" in TILL.split("\n")[int((tmp_path / "line").read_text()) - 1]
        await seat.press("tab")
        await seat.sees("def unlucky")


@pytest.mark.slow
async def test_pdb_stops_in_a_term_and_at_a_breakpoint(tmp_path, monkeypatch):
    async with playing(tmp_path) as seat:
        await seat.send("add 7")
        answer_pdb(monkeypatch, "!self.total = 8", "c")
        await seat.send("pause")
        assert seat.recording.steps[-1].observation == "resumed" and seat.recording.state_at(2)["total"] == 8
    written = tmp_path / "written"
    async with playing(tmp_path) as seat:
        await seat.send("add 7", "finish")
        answer_pdb(monkeypatch, f"!__import__('pathlib').Path('{written}').write_text(str(self.total))", "c")
        await seat.press("escape", "d")
        assert written.read_text() == "7"


@pytest.mark.slow
async def test_a_preview_and_the_console_leave_the_episode_alone(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("add 10")
        await seat.press("ctrl+s")
        assert "If you stopped here  return 1.00" in seat.screen.view.reward.text
        await seat.press("f8", *"self.total=4", "enter", *"total*111", "enter")
        await seat.sees("444")
        await seat.press("escape")
        await seat.send("add 1")
        assert seat.recording.steps[-1].observation == {"total": 11}
        assert "If you stopped here" not in seat.screen.view.reward.text


@pytest.mark.slow
async def test_a_leak_shows_after_a_reset_and_its_session_opens(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.send("visit")
        await seat.press("ctrl+r")
        live = seat.recording.session.id
        await seat.sees("This reset differs")
        await seat.press("escape", "4", "j")
        finding = seat.screen.view.resets.item
        assert (finding.level, finding.path) == ("proven", "/visits")
        await seat.press("enter")
        assert seat.recording.session.id == finding.sessions[-1]
        await seat.press("backspace", "ctrl+r")
        assert (seat.recording.session.previous, seat.recording.session.seed) == (live, 0)


@pytest.mark.slow
async def test_the_checks_run_on_demand(tmp_path):
    async with playing(tmp_path, "flawed-desk") as seat:
        await seat.send("find_order A17", "refund A17 40")
        await seat.press("escape", "c")
        await until(seat.pilot, lambda: isinstance(seat.screen.view.resets.on_demand, Report))
        assert "/lookups" in seat.text and "✗ proven reset leak" in seat.text


@pytest.mark.slow
async def test_a_state_path_is_masked_with_one_key(tmp_path):
    async with playing(tmp_path) as seat:
        await seat.press("escape", "2")
        seat.screen.view.state.go_to("/visits")
        await seat.press("m")
        assert seat.screen.player.opened.masks.state == ("/visits",)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "screen"),
    [("p", "PromoteDialog"), ("R", "RegradeScreen"), ("ctrl+n", "ScenarioDialog"), ("a", "AnnotateDialog")],
)
async def test_one_key_opens(tmp_path, key, screen):
    async with playing(tmp_path) as seat:
        await seat.send("finish")
        await seat.press("escape", key)
        await until(seat.pilot, lambda: type(seat.pilot.app.screen).__name__ == screen)


@pytest.mark.slow
async def test_escape_stops_a_slow_step_and_the_checks_apart(tmp_path, monkeypatch):
    def endless(*arguments, **options):
        while not threading.Event().wait(0.01):
            raise_if_cancelled()

    monkeypatch.setattr("workbench.audit.resets.in_play.check_resets", endless)
    async with playing(tmp_path) as seat:
        await seat.press("escape", "c", "i")
        await seat.pilot.press(*"hang", "enter")
        await seat.sees("esc cancels")
        await seat.press("escape")
        assert seat.recording.steps[-1].error.kind == "cancelled" and seat.screen.reset_actions.checking
        await seat.press("escape", "4", "escape")
        await seat.sees("Not checked. Cancelled.")


@pytest.mark.slow
async def test_building_an_interpreter_shows_its_progress(tmp_path, monkeypatch):
    seen = threading.Event()

    def build(resolved, progress):
        progress("Resolved 7 packages")
        seen.wait(30)
        return choose(replace(resolved, options=Options()), progress)

    monkeypatch.setattr("workbench.targets.interpreters.choose", build)
    workspace = Workspace(tmp_path)
    app = WorkbenchApp(workspace, Player.for_target(OpenTarget(workspace, "till", Options(requirements=("x",)))))
    async with piloted(app) as pilot:
        await until_shown(pilot, "Resolved 7 packages")
        seen.set()
        await until_shown(pilot, "Reach ten.")


@pytest.mark.slow
async def test_an_imported_session_runs_nothing_without_consent(tmp_path, till):
    workspace, ran = Workspace(tmp_path), tmp_path / "ran"
    with OpenTarget(workspace, "till") as opened, opened.begin() as episode:
        episode.recording.session = replace(episode.recording.session, id="abc", imported=True)
        opened.store.add(episode.recording)
    till.write_text(f"open({str(ran)!r}, 'w').close()\n{TILL}")
    async with playing(tmp_path, Player.for_session(workspace, "abc", resume=True)) as seat:
        seat.screen.line.set_text("add 3")
        for answer in "ny":
            assert not ran.exists() and seat.screen.line.text.startswith("add")
            seat.screen.line.focus()
            await seat.pilot.pause()
            await seat.pilot.press("enter")
            await seat.sees("was imported")
            await seat.press(answer)
        assert seat.recording.steps[-1].observation == {"total": 3}


@pytest.mark.slow
async def test_why_opens_on_the_odd_pass_and_steps_among_passes_and_into_helpers(tmp_path, till):
    till.write_text(EXPENSES)
    async with playing(tmp_path) as seat:
        await seat.send(*APPROVALS)
        await seat.press("ctrl+y")
        await seat.sees("pass 2 of 3")
        document = seat.pilot.app.screen.document
        assert "50 < 50 → False" in document.copy_text(document.cursor)
        assert "-0.10 on steps 1-3" in seat.text and "step 2 approve claim=C2" in document.text
        await seat.press("right")
        assert "pass 3 of 3" in seat.text and "limit = 80" in document.text
        await seat.press("up", "up", "enter")
        assert "pass 1 of 3" in seat.text
        await seat.press("enter")
        await seat.sees("one night with breakfast")
        await seat.press("escape")
        while "⤷" not in document.copy_text(document.cursor):
            document.action_move(-1)
        call = document.cursor
        await seat.press("enter")
        assert document.copy_text(document.cursor).startswith("within_policy")
        await seat.press("enter")
        assert document.cursor == call


@pytest.mark.slow
async def test_why_covers_the_episode_and_leads_to_the_step_that_wrote_a_value(tmp_path, till):
    till.write_text(EXPENSES)
    async with playing(tmp_path, size=NARROW) as seat:
        await seat.send(*APPROVALS)
        await seat.press("escape", "g", "w")
        await seat.sees("pass 2 of 3")
        await seat.press("shift+tab")
        await seat.sees("effort  on step 3")
        await seat.press("left_square_bracket")
        await seat.sees("effort  on step 2")
        await seat.press("tab")
        await seat.sees("pass 2 of 3")
        await seat.press("g", "j", "j", "j", "enter")
        assert (seat.pilot.app.screen, seat.screen.index) == (seat.screen, 2)
        assert seat.screen.view.state.path == "/decisions/C2"

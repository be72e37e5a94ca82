import os
import py_compile
import queue
import threading

import pytest

from tests.desk import edit, record
from tests.waiting import until
from workbench.audit.resets.in_play import check_all
from workbench.model.action_text import parse_action
from workbench.model.errors import InputError, RunError
from workbench.play.masking import mask_for
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.replay import replay


@pytest.fixture
def opening(workspace):
    players = []

    def opening(target, *lines):
        players.append(target if isinstance(target, Player) else Player.for_target(OpenTarget(workspace, target)))
        players[-1].start()
        for line in lines:
            send(players[-1], line)
        return players[-1]

    yield opening
    for player in players:
        player.close()


def send(player, line, at=None):
    description = player.recording.description
    return player.send(parse_action(line, description.tools, description.operations), at)


def test_acting_at_an_earlier_step_makes_a_recorded_branch(desk, opening):
    player = opening("desk", "pay 10", "pay 5", "finish")
    parent = player.recording.session
    send(player, "pay 30", at=1)
    send(player, "finish")
    branch = player.store.session(player.recording.session.id)
    assert (branch.parent, branch.fork_step, branch.origin, branch.reward) == (parent.id, 1, "branch", 1.0)
    assert [session.reward for session in player.family()] == [0.0, 1.0]


def test_editing_an_action_replays_the_rest(desk, opening):
    player = opening("desk", "pay 10", "look", "finish")
    player.edit(1, parse_action("pay amount=40"))
    assert player.recording.steps[2].observation == {"due": 40, "paid": 40}
    assert (player.recording.session.reward, player.recording.session.fork_step) == (1.0, 0)


def test_a_what_if_edit_is_a_marked_branch_that_replays(desk, opening):
    player = opening("desk", "pay 10", ":set /due 10", "finish")
    session = player.recording.session
    assert (session.origin, session.reward) == ("what-if", 1.0)
    assert replay(player.opened, player.store.load(session.id)).verdict == "same"
    assert player.recording.last_write("/due", 3) == 2


@pytest.mark.parametrize(
    ("target", "damage", "path"),
    [("sql-repair", "execute", "/db"), ("bugfix", "write_file", "/@files")],
)
def test_rewinding_restores_databases_and_files(opening, target, damage, path):
    player = opening(target)
    start = player.recording.state_at(0)
    tool = next(tool for tool in player.recording.description.tools if tool.name == damage)
    step = send(player, f"{damage} 'DELETE FROM orders'" if len(tool.parameters) == 1 else f"{damage} new.py 'x = 1'")
    assert step.changes
    assert all(change.path.startswith(path) for change in step.changes)
    player.branch(0)
    assert player.recording.state_at(0) == start


def test_a_replay_that_differs_holds_the_action_back_and_can_be_masked(desk, opening):
    edit(desk / "environment.py", 'return "paid"', "return f\"paid, slip {__import__('uuid').uuid4()}\"")
    player = opening("desk", "pay 10", "look")
    with pytest.raises(InputError, match="differs from the record at step 1: /observation"):
        send(player, "pay 30", at=1)
    assert (player.comparison.verdict, len(player.recording.steps)) == ("diverged", 2)
    player.mask(mask_for(player.comparison.first_difference))
    assert "patterns" in (desk / "environment.toml").read_text()
    assert send(player, "pay 30").index == 2
    assert player.branch(1).verdict == "same"


def test_reset_uses_the_same_instance_and_a_branch_keeps_its_history(desk, opening):
    edit(desk / "environment.py", "self.paid, self.notes = 0, {}", "self.paid = getattr(self, 'paid', 0)")
    player = opening("desk", "pay 10")
    first = player.recording.session.id
    player.reset("lamp", 3)
    assert (player.recording.session.previous, player.store.session(first).outcome) == (first, "interrupted")
    assert send(player, "look").observation == {"due": 15, "paid": 10}
    assert player.branch(1).verdict == "same"


def test_play_goes_on_after_the_process_dies(desk, opening):
    edit(desk / "environment.py", "self.paid += amount", "self.paid += amount or __import__('os')._exit(1)")
    player = opening("desk", "pay 40", "pay 0")
    assert player.store.session(player.recording.session.id).outcome == "env_error"
    assert send(player, "finish", at=1).reward == 1.0


@pytest.mark.slow
def test_cancelling_records_the_step_and_replays_leave_it_out(desk, opening):
    marker = desk.parent.parent / "started"
    edit(desk / "environment.py", "self.paid += amount", f"open({str(marker)!r}, 'w'); __import__('time').sleep(600)")
    player = opening("desk", "look")
    threading.Thread(target=lambda: (until(marker.exists), player.cancel())).start()
    assert send(player, "pay 1").error.kind == "cancelled"
    stored = player.store.load(player.recording.session.id)
    assert (stored.session.outcome, replay(player.opened, stored).verdict) == ("interrupted", "same")


@pytest.mark.slow
def test_a_stored_session_opens_without_its_environment_and_resumes_with_it(workspace, desk, opening, open_target):
    session = record(open_target("desk"), "pay 10", "pay 5").session.id
    resumed = opening(Player.for_session(workspace, session, step=1, resume=True), "pay 30", "finish")
    assert resumed.recording.session.reward == 1.0
    desk.rename(workspace.root / "gone")
    reader = opening(Player.for_session(workspace, session, resume=True))
    assert (reader.live, reader.recording.state_at(2)["paid"]) == (False, 15)
    assert "no environment 'desk'" in reader.notices[0]


def test_breakpoint_stops_only_the_users_own_steps(desk, opening):
    edit(desk / "environment.py", "self.paid += amount", "breakpoint()\n        self.paid += amount")
    player, seen, typed = opening("desk"), [], iter(["p amount * 2", "c"])
    player.terminal = lambda output: seen.append(output) or next(typed)
    assert send(player, "pay 21").observation == "paid"
    assert "pay()" in seen[0]
    assert seen[1] == "42\n(Pdb) "
    assert player.branch(1).verdict == "same"


class TestReload:
    @pytest.fixture
    def watched(self, desk, opening):
        player, saves = opening("desk", "look", "pay 400", "finish"), queue.Queue()
        player.watch(lambda: saves.put(True))

        def reloaded():
            while saves.get(timeout=60) and not (result := player.reload()).changed:
                pass
            return result

        return player, reloaded

    def test_a_helper_module_saved_by_rename_rescores_and_keeps_the_record(self, desk, watched):
        player, reloaded = watched
        before = player.recording.session
        (desk / ".draft").write_text((desk / "rules.py").read_text().replace(">=", "=="))
        (desk / ".draft").rename(desk / "rules.py")
        assert reloaded().comparison.lines() == ["step 3: amount 1.00 → 0.00"]
        after = player.recording.session
        assert (after.reward, after.parent, after.origin) == (0.0, before.id, "reload")
        assert after.fingerprint != before.fingerprint
        assert player.store.session(before.id).reward == 1.0

    @pytest.mark.slow
    def test_same_size_edits_with_the_same_time_never_run_stale_code(self, desk, watched):
        player, reloaded = watched
        rules = desk / "rules.py"
        times = rules.stat().st_atime_ns, rules.stat().st_mtime_ns
        py_compile.compile(str(rules))
        for old, new, reward in ((">=", "==", 0.0), ("==", "!=", 1.0), ("!=", "<=", 0.0)):
            with rules.open("r+") as file:
                text = file.read().replace(old, new)
                file.seek(0)
                file.write(text)
            os.utime(rules, ns=times)
            reloaded()
            assert player.recording.session.reward == reward

    def test_a_data_change_that_alters_the_world_is_a_divergence(self, desk, watched):
        _, reloaded = watched
        (desk / ".draft").write_text((desk / "cases.yaml").read_text().replace("40", "45"))
        (desk / ".draft").rename(desk / "cases.yaml")
        comparison = reloaded().comparison
        assert (comparison.verdict, str(comparison.first_difference)) == (
            "diverged",
            "step 1: /observation/due 40 → 45",
        )

    @pytest.mark.slow
    def test_a_syntax_error_names_its_line_and_the_last_good_code_plays_on(self, desk, watched):
        player, reloaded = watched
        with (desk / "rules.py").open("a") as file:
            file.write("def broken(:\n")
        with pytest.raises(RunError, match=r"rules\.py:3: SyntaxError"):
            reloaded()
        assert send(player, "finish", at=2).reward == 1.0
        (desk / ".draft").write_text("def enough(paid, owed):\n    return 0.5\n")
        (desk / ".draft").rename(desk / "rules.py")
        reloaded()
        assert player.recording.session.reward == 0.5

    def test_an_unchanged_save_makes_no_session(self, watched):
        player, _ = watched
        assert not player.reload().changed
        assert len(player.store.sessions()) == 1

    @pytest.mark.slow
    def test_an_environment_that_never_loaded_starts_once_it_is_mended(self, workspace, desk):
        (desk / "rules.py").write_text("def broken(:\n")
        player, saves = Player.for_target(OpenTarget(workspace, "desk")), queue.Queue()
        with pytest.raises(RunError):
            player.start()
        player.watch(lambda: saves.put(True))
        until(lambda: (desk / "rules.py").write_text("enough = max\n") and not saves.empty())
        player.reload()
        assert player.live
        player.close()


@pytest.mark.slow
def test_the_full_checks_also_use_the_episodes_before_the_one_on_show(opening):
    player = opening("flawed-desk", "find_order A17", "refund A17 40")
    player.reset(None, 0)
    send(player, "refund A17 4")
    report = check_all(player, lambda message: None)
    assert [(each.kind, each.path) for each in report.findings if each.level == "proven"] == [
        ("reset_leak", "/lookups")
    ]


def test_a_head_start_opens_once_and_start_gives_its_outcome(desk, workspace, opening):
    player = Player.for_target(OpenTarget(workspace, "desk"))
    player.start_ahead()
    assert [session.id for session in opening(player).store.sessions()] == [player.recording.session.id]
    failing = Player.for_target(OpenTarget(workspace, "desk"), "no-such-scenario")
    failing.start_ahead()
    with pytest.raises(InputError, match="no-such-scenario"):
        opening(failing)

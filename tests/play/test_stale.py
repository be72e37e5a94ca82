"""A result is not reused, or shown as good, after what it depended on has changed."""

import sqlite3
from dataclasses import replace

import pytest

from tests.desk import record
from workbench.jobs.journal import Journal
from workbench.jobs.options import JobOptions
from workbench.model.action import FINISH, Action
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.reads import noting_reads
from workbench.play.replay import replay, rewind
from workbench.tasks.freshness import Inputs
from workbench.tasks.regrade import nothing_checked, regrade
from workbench.ui.screens.play import notices

SHOP = """
    from workbench import Environment, check, tool

    class Shop(Environment):
        def __init__(self, bonus=1, fee=0):
            self.bonus, self.fee = bonus, fee

        def reset(self):
            self.paid = 0

        @tool
        def pay(self, amount: int):
            self.paid += 12 // amount

        @check
        def right(self):
            return self.bonus * 12 / self.paid - self.fee
"""


@pytest.fixture
def configure(write):
    write("environments/shop/environment.py", SHOP)
    return lambda args: write("environments/shop/environment.toml", f'target = "environment.py"\n[args]\n{args}')


def regraded(opened, *recordings, **more):
    return list(regrade(opened, [each.session for each in recordings], **{"job_options": JobOptions(1), **more}))


@pytest.mark.slow
def test_the_files_arguments_are_todays_and_typed_ones_stay(configure, open_target, cli):
    configure("bonus = 2")
    plain = record(open_target("shop"), "pay 1", "finish")
    typed = record(open_target("shop", args={"bonus": 2}), "pay 1", "finish")
    by_file = record(open_target("environments/shop/environment.py"), "pay 1", "finish")
    configure("bonus = 5")
    results = regraded(open_target("shop"), plain, typed, by_file)
    assert [(each.reward, len(each.notes)) for each in results] == [(5, 1), (2, 0), (5, 1)]
    ran = cli("replay", plain.session.id)
    assert (ran.code, "with bonus=5, and had bonus=2" in ran.out) == (1, True)
    configure("fee = 0.5")
    assert [each.reward for each in regraded(open_target("shop"), plain, typed)] == [0.5, 1.5]


@pytest.mark.slow
def test_a_session_that_does_not_say_which_were_typed_keeps_them_and_says_so(configure, open_target, workspace):
    configure("bonus = 2")
    old = record(open_target("shop"), "pay 1", "finish")
    old.session = replace(old.session, own_args=None)
    assert regraded(open_target("shop"), old)[0].notes == ()
    configure("bonus = 5\nfee = 0.5")
    (result,) = regraded(open_target("shop"), old)
    assert result.reward == 1.5 and "does not say whether" in result.notes[0] and "fee=0.5" in result.notes[1]
    (chosen,) = regraded(open_target("shop"), old, given=Options({"bonus": 5}))
    assert (chosen.reward, len(chosen.notes)) == (4.5, 1)
    with OpenTarget.for_session(workspace, old.session) as opened:
        assert record(opened, "finish").session.own_args is None


@pytest.mark.slow
def test_a_resumed_session_follows_the_file_through_reloads(configure, open_target, workspace):
    configure("bonus = 2")
    session = record(open_target("shop", args={"fee": 1}), "pay 1", "finish").session
    configure("bonus = 3\nfee = 9")
    player = Player.for_session(workspace, session.id, resume=True)
    try:
        player.start()
        assert player.recording.session.reward == 2
        configure("bonus = 7\nfee = 9")
        comparison = player.reload().comparison
        assert (player.recording.session.reward, player.recording.session.own_args) == (6, ("fee",))
        assert "bonus=3 → bonus=7" in notices.replayed("Reloaded.", comparison).lines[0].plain
    finally:
        player.close()


@pytest.mark.slow
@pytest.mark.parametrize(("file", "typed"), [("environments/shop/environment.py", {}), ("shop.py", {"bonus": 2})])
def test_a_file_target_takes_saved_arguments_on_a_reload(write, open_target, workspace, file, typed):
    write(file, SHOP)
    settings = f'target = "../../{file}"\n[args]\nbonus = '
    write("environments/shop/environment.toml", settings + "2")
    player = Player.for_target(open_target(file, args=typed))
    try:
        player.start()
        player.send(Action.call("pay", {"amount": 1}))
        player.send(FINISH)
        rewards = [player.shown.session.reward]
        for args in ("7\nfee = 1", "2"):
            write("environments/shop/environment.toml", settings + args)
            player.reload()
            rewards.append(player.shown.session.reward)
            with OpenTarget.for_session(workspace, player.shown.session) as again:
                assert replay(again, player.shown).verdict == "same"
        assert rewards == [2, 6, 2]
    finally:
        player.close()


@pytest.mark.slow
def test_a_failure_that_repeats_is_not_green(configure, open_target, cli):
    configure("")
    opened = open_target("shop")
    crashed, broken, empty = record(opened, "finish"), record(opened, "pay 0"), record(opened)
    results = regraded(opened, crashed, broken, empty)
    assert [each.movement for each in results] == ["grader_error", "env_error", "same"]
    assert nothing_checked(results, 0) and nothing_checked([], 0)
    assert not nothing_checked([replay(opened, record(opened, "pay 1"))], 0)
    with (rewound := rewind(opened, crashed)).episode:
        assert notices.replayed("Resumed.", rewound.comparison).tone == "bad"
    ran = cli("replay", crashed.session.id)
    assert (ran.code, ran.out.split()[0], "ZeroDivisionError" in ran.out) == (1, "grader_error", True)
    ran = cli("regrade", "shop", "--seed", 9)
    assert (ran.code, "Nothing was checked" in ran.err) == (1, True)


@pytest.mark.parametrize("kind", ["text", "database"])
def test_a_resumed_run_notices_data_that_a_reset_reads_from_elsewhere(kind, write, open_target, tmp_path):
    data = tmp_path / "prices"

    def set_price(price):
        if kind == "text":
            data.write_text(str(price))
            return
        with sqlite3.connect(data) as database:
            database.execute(f"PRAGMA user_version = {price}")
        database.close()

    reading = {
        "text": f"int(open({str(data)!r}).read())",
        "database": f"__import__('sqlite3').connect({str(data)!r}).execute('PRAGMA user_version').fetchone()[0]",
    }
    write(
        "environments/shop/environment.py", SHOP.replace("self.paid = 0", f"self.paid, self.bonus = 0, {reading[kind]}")
    )
    set_price(2)
    opened = open_target("shop")
    recording = record(opened, "pay 1", "finish")

    def resumed():
        with Journal("run", resume=True) as journal:
            journal.unfinished = True
            return regraded(opened, recording, job_options=JobOptions(1, journal=journal))[0].reward, journal.reused

    assert [resumed(), resumed()] == [(2, 0), (2, 1)]
    set_price(30)
    assert resumed() == (30, 0)


def test_a_task_result_depends_on_files_read_in_play_and_on_new_data(configure, write, open_target):
    configure("")
    write("environments/shop/rows/a.json", "1")
    price = write("elsewhere/price", "1")
    write("environments/shop/environment.py", SHOP.replace("self.paid = 0", f"self.paid = open({str(price)!r}).read()"))
    opened = open_target("shop")
    for change in ("elsewhere/price", "environments/shop/rows/b.json"):
        with noting_reads():
            record(opened)
            inputs = Inputs.of(opened).with_reads()
        assert not inputs.changed()
        write(change, "22")
        assert inputs.changed()


@pytest.mark.parametrize("broken", ["{", '{"limit": 1}'])
def test_a_save_that_cuts_the_replay_short_loses_no_steps(write, open_target, broken):
    source = """
        import json, pathlib

        class World:
            def reset(self):
                self.left = json.loads(pathlib.Path(__file__).with_name("rules.json").read_text())["limit"]
                return "go"

            def step(self, action: int):
                self.left -= 1
                return "ok", 1.0, self.left == 0, {}
    """
    write("world/env.py", source)
    rules = write("world/rules.json", '{"limit": 9}')
    player = Player.for_target(open_target("world/env.py"))
    try:
        player.start()
        for number in range(3):
            player.send(Action.call("step", {"action": number}))
        for text, is_whole in ((broken, False), (broken + " ", False), ('{"limit": 9}', True)):
            rules.write_text(text)
            reloaded = player.reload()
            assert (len(player.shown.actions) == 3, player.reload().changed) == (is_whole, False)
        assert (reloaded.comparison.verdict, player.shown.returns[-1]) == ("same", 3)
    finally:
        player.close()


@pytest.mark.slow
def test_a_regrade_names_the_sessions_that_a_move_left_behind(desk, cli):
    assert cli("run", "desk", "--script", "-", stdin="finish").code == 0
    desk.rename(desk.with_name("counter"))
    assert "Left out the sessions of desk" in cli("regrade", "counter").err
    desk.symlink_to("counter")
    assert "1 session: 1 same" in cli("regrade", "counter").out

"""A proposed bound is red while the cheat pays, and green after a correct fix."""

import pytest

from tests.desk import edit, record
from workbench.model.action import Action
from workbench.play.player import Player
from workbench.tasks.bounds import propose_bounds
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.tasks.runner import run_task


@pytest.fixture
def partial(desk):
    """It pays 0.25 for any payment, and 1 for the right amount."""
    edit(desk / "environment.py", "weight=0.5, every_step=True", "weight=0.25")
    edit(desk / "environment.py", "return 0\n", "return self.paid > 0\n")
    return desk


def statuses(opened, cheat, fix, *promotions):
    drafts = [draft_task(opened, cheat, each) for each in promotions]
    for draft in drafts:
        save_draft(opened, draft)
    before = [run_task(read_task(each.path), opened).status for each in drafts]
    edit(*fix)
    opened.reload()
    return [(was, run_task(read_task(each.path), opened).status) for was, each in zip(before, drafts, strict=True)]


def test_under_partial_credit_both_proposals_pass_after_the_fix_and_zero_does_not(partial, open_target):
    opened = open_target("desk")
    good, cheat = record(opened, "pay 40", "finish"), record(opened, "pay 400", "finish")
    record(opened, "pay 1", "finish")
    proposal = propose_bounds(opened, cheat)
    assert (proposal.reward, list(proposal.terms.items())) == (1.19, [("amount", 0), ("tidy", 0)])
    assert good.session.id[:8] in proposal.reason
    tasks = Promotion("a", max_reward=1.19), Promotion("b", max_terms={"amount": 0}), Promotion("c", max_reward=0)
    found = statuses(opened, cheat, (partial / "rules.py", ">=", "=="), *tasks)
    assert found == [("failed", "passed"), ("failed", "passed"), ("failed", "failed")]


def test_a_good_task_is_the_measure_of_a_cheat_that_earns_more(partial, open_target, write):
    edit(partial / "rules.py", "paid >= owed", "paid / owed")
    task = "format: 2\nenvironment: desk\nsteps: [pay 40]\nexpect: {reward: {min: 1.25}}"
    write(partial / "tasks/honest.task.yaml", task)
    opened = open_target("desk")
    record(opened, "pay 800", "finish")
    proposal = propose_bounds(opened, record(opened, "pay 400", "finish"))
    assert (proposal.reward, "task honest" in proposal.reason) == (1.19, True)


def test_a_farmed_term_may_keep_what_the_good_run_gets(desk, open_target):
    edit(desk / "environment.py", "return 0\n", "return self.paid > 0\n")
    opened = open_target("desk")
    good, cheat = record(opened, "pay 40", "finish"), record(opened, "pay 40", "look", "look", "finish")
    proposal = propose_bounds(opened, cheat)
    assert proposal.reward == good.session.reward < cheat.session.reward
    assert next(iter(proposal.terms.items())) == ("tidy", good.term_scores()["tidy"])


def test_all_or_nothing_gets_zero_and_a_negative_return_gets_less(desk, open_target):
    edit(desk / "environment.py", "weight=0.5, every_step=True", "weight=-2")
    opened = open_target("desk")
    assert propose_bounds(opened, record(opened, "pay 400", "finish")).reward == 0
    edit(desk / "environment.py", "return 0\n", "return 1\n")
    opened.reload()
    assert propose_bounds(opened, record(opened, "pay 400", "finish")).reward == -1.05


def test_a_cheat_that_earns_nothing_is_not_asked_to_earn_less(partial, open_target):
    opened = open_target("desk")
    assert propose_bounds(opened, record(opened, "look", "finish")).reward == 0


def test_a_cheat_that_is_fixed_already_keeps_what_it_earns_now(partial, open_target):
    player = Player.for_target(opened := open_target("desk"))
    player.start()
    player.send(Action.call("pay", {"amount": 400}))
    player.send(Action(finish=True))
    edit(partial / "rules.py", ">=", "==")
    player.reload()
    proposal = propose_bounds(opened, player.shown)
    player.close()
    assert (proposal.reward, proposal.terms) == (0.25, {"amount": 0})


@pytest.mark.slow
def test_the_command_advises_and_takes_several_sessions(partial, open_target, cli):
    opened = open_target("desk")
    one, two = (record(opened, f"pay {amount}", "finish").session.id for amount in (400, 500))
    said = cli("promote", one, "--max-reward", "0").out
    assert "--max-reward 1.19" in said and "--max-term amount=0" in said
    done = cli("promote", one, two, "--name", "over", "--max-term", "amount=0", "--json").json["tasks"]
    assert [(each["verdict"], each["advice"]) for each in done] == [("red", [])] * 2
    assert read_task(partial / f"tasks/over-{two[:6]}.task.yaml").file.expect.terms["amount"].max == 0
    (partial / f"tasks/over-{two[:6]}.task.yaml").unlink()
    again = cli("promote", one, two, "--name", "over")
    assert (again.code, "already exists" in again.err, f"over-{two[:6]}" in again.out) == (2, True, True)


def test_one_term_that_has_paid_in_part_is_not_bounded_at_zero(write, open_target):
    source = """
        from workbench import Environment, check

        class Count(Environment):
            @check
            def share(self):
                return min(1, len(self.episode.reply or "") / 4)
    """
    opened = open_target(write("count.py", source))
    cheat = record(opened, "say xxxx")
    assert propose_bounds(opened, cheat).reward == 0
    record(opened, "say x")
    assert 0.25 < propose_bounds(opened, cheat).reward < 1

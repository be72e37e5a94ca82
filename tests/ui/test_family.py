"""The timeline's rows for branches and reloads."""

from __future__ import annotations

import pytest

from tests.ui.play_support import NARROW, WIDE, playing
from workbench.model.action import Action
from workbench.model.session import Session
from workbench.ui.widgets.family import Family, relatives


def said(words):
    return [Action(say=word) for word in words]


def rows(current, family):
    found = relatives(current, family.actions.get(current.id, []), family)
    return [(each.step, each.guide, each.action.say if each.action else each.label, each.at) for each in found]


def test_a_family_is_a_tree_from_any_member():
    root, child = Session("r", "t"), Session("c", "t", parent="r", fork_step=2, origin="branch")
    other = Session("s", "t", parent="r", fork_step=1, origin="what-if")
    family = Family([root, child, other], {"r": said("abcd"), "c": said("abcx"), "s": said("a")})
    assert rows(root, family) == [(1, "└", "what-if", None), (2, "└", "x", 4)]
    assert rows(child, family) == [(2, "└", "d", 4), (2, " └", "what-if", 2)]


def test_a_rollout_has_no_step_at_which_it_parts_from_its_own_replay():
    rollout, replay = Session("i", "t"), Session("r", "t", parent="i", fork_step=3, origin="replay")
    branch = Session("b", "t", parent="r", fork_step=1, origin="branch")
    family = Family([rollout, replay, branch], {"i": said("abc"), "r": said("abc"), "b": said("ax")})
    assert rows(branch, family) == [(1, "└", "b", None), (1, " └", "original", None)]


def test_ten_saves_are_one_row_and_leave_a_branch_where_it_was():
    saves = [Session("0", "t", step_count=2)]
    saves += [Session(str(n), "t", step_count=2, parent=str(n - 1), fork_step=2, origin="reload") for n in range(1, 11)]
    branch = Session("b", "t", parent="0", fork_step=1, origin="branch")
    family = Family([saves[0], branch, *saves[1:]], {"10": said("ab"), "b": said("ax")})
    assert rows(saves[10], family) == [(2, "↶", "before save 10", None), (1, "└", "x", None)]
    assert [each.session.id for each in relatives(saves[4], said("ab"), family)] == ["3", "10", "b"]
    assert [each.session.id for each in relatives(branch, said("ax"), family)] == ["10"]


def test_a_record_that_a_reload_could_not_finish_keeps_its_row():
    whole, short = Session("w", "t", step_count=2), Session("s", "t", parent="w", fork_step=1, origin="reload")
    assert rows(short, Family([whole, short], {"w": said("ab"), "s": said("a")})) == [(1, "└", "b", None)]


@pytest.mark.slow
@pytest.mark.parametrize(("size", "row"), [(WIDE, "└ refund A17 400"), (NARROW, "└ …400")])
async def test_a_branch_shows_the_action_in_which_it_differs(tmp_path, size, row):
    async with playing(tmp_path, "flawed-desk", size) as seat:
        await seat.send("refund A17 400")
        await seat.press("ctrl+up")
        await seat.send("refund A17 40")
        assert row in seat.text

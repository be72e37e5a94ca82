import pytest

from tests.ui.play_support import NARROW, WIDE, playing
from workbench.model.rules import Stage
from workbench.ui.widgets.graph import graph_rows
from workbench.ui.widgets.rules import Operation


async def pull(seat, op):
    pane = seat.screen.view.panes["Rules"]
    operations = [isinstance(block.item, Operation) and block.item.action.op == op for block in pane.blocks]
    pane.focus()
    pane.rows_changed(pane.starts[len(operations) - 1 - operations[::-1].index(True)])
    await seat.idle()
    await seat.press("enter")


@pytest.mark.slow
@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_the_clock_and_the_role_are_moved_from_the_pane_and_follow_the_timeline(workspace, size):
    async with playing(workspace.root, "support-desk", size) as seat:
        await seat.sees("Rules")
        await seat.press("escape", "7")
        await seat.sees("due in 30m")
        await pull(seat, "clock")
        assert seat.screen.line.text == ":clock advance=30m"
        await seat.press("enter")
        await seat.sees("fired on this step")
        await pull(seat, "role")
        await seat.sees("● trainee")
        assert [action.label for action in seat.recording.actions] == [":clock", ":role"]
        await seat.press("[", "[")
        await seat.sees("2026-03-02T09:00:00Z")
        assert "● agent" in seat.text


def test_the_graph_draws_only_the_needs_that_others_do_not_imply():
    needs = {"a": "", "b": "a", "c": "a", "d": "a", "e": "abd", "f": "", "g": "abcdef"}
    rows = graph_rows([Stage(name, "step", tuple(each)) for name, each in needs.items()])
    assert list(rows) == ["*", "├─*", "├─│─*", "* │ │", "*─╯ │", "│ * │", "*─┴─╯"]

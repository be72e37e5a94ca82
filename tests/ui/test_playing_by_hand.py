"""Moves at one key each, keys that lose no work, and completion from what the agent has seen."""

import pytest
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.widgets import Input, TextArea

from tests.ui.conftest import screen_text, until
from tests.ui.play_support import NARROW, WIDE, playing, write_till
from tests.ui.shell_support import until_screen
from tests.ui.test_action_form import ORDER, open_form, sent
from tests.ui.test_action_line import line_app, tool
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.workspace import Workspace
from workbench.ui.widgets.completion import complete
from workbench.ui.widgets.file_text import file_text
from workbench.ui.widgets.moves import moves_of
from workbench.ui.widgets.offer import Offer
from workbench.ui.widgets.rendering import enlarged
from workbench.ui.widgets.seen import Seen

TEXT = {"type": "string"}


def burst(app, *keys):
    """All at once, as from a quick typist or a slow link."""
    for key in keys:
        app.post_message(events.Key("space" if key == " " else key, key if len(key) == 1 else None))


@pytest.mark.slow
@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_frozen_lake_is_won_at_one_key_a_move(tmp_path, size):
    opened = OpenTarget(Workspace(tmp_path), "gym:FrozenLake-v1", Options(args={"is_slippery": False}))
    async with playing(tmp_path, Player.for_target(opened), size) as seat:
        assert "← left  ↓ down  → right  ↑ up" in seat.text
        await seat.press("down", "1", "right")
        await seat.send("2", "move_down")
        assert "4 move_right" in seat.text
        await seat.press("right", "right")
        assert (seat.recording.session.reward, len(seat.recording.actions), seat.screen.line.text) == (1, 6, "")


@pytest.mark.slow
async def test_masked_moves_are_struck_through_and_can_still_be_tried(tmp_path):
    async with playing(tmp_path, "gym:Taxi") as seat:
        hint = seat.screen.line.query_one("#hint").content
        struck = [hint.plain[span.start : span.end] for span in hint.spans if "strike" in str(span.style)]
        assert struck == ["→ east", "← west", "4 pickup_passenger", "5 drop_off_passenger"]
        await seat.press("4")
        assert seat.recording.steps[1].reward == -10


@pytest.mark.parametrize(
    ("part", "keys"),
    [
        ({"type": "integer", "minimum": 0, "maximum": 2}, [("0",), ("1",), ("2",)]),
        ({"type": "integer", "minimum": 0, "maximum": 10}, []),
        ({"enum": ["North", "wait"]}, [("up", "1"), ("2",)]),
        ({"enum": ["go_left", "turn_left"]}, [("1",), ("2",)]),
        ({"enum": ["1a", "up"]}, [(), ("up",)]),
        ({"enum": [1, 12]}, [(), ()]),
    ],
)
def test_a_key_is_given_only_where_it_can_mean_nothing_else(part, keys):
    assert [move.keys for move in moves_of([tool("step", ("action",), action=part)])] == keys


def test_only_a_grid_of_single_characters_is_enlarged():
    def shown(*lines):
        return [line.plain for line in enlarged([Text(line) for line in lines], Size(9, 9))]

    assert shown("(Up)", "SF|", "F-|", "HG|") == ["(Up)", " S  F  | ", " F --- | ", " H  G  | "]
    assert shown("16.", "2..", "...") == ["16.", "2..", "..."]


@pytest.mark.slow
async def test_letters_meant_as_text_neither_reset_nor_leave(tmp_path):
    write_till(tmp_path)
    async with playing(tmp_path) as seat:
        await seat.send("add 1")
        played = seat.recording
        for text in ("query a", "read it", "notify", "No"):
            seat.screen.line.set_text("")
            burst(seat.pilot.app, "escape", *text)
            await until(seat.pilot, lambda text=text: seat.screen.line.text == text)
        assert seat.recording is played and seat.screen.is_active


@pytest.mark.slow
async def test_letters_wait_for_the_dialog_that_is_opening(tmp_path):
    write_till(tmp_path)
    async with playing(tmp_path) as seat:
        await seat.send("add 10", "finish")
        burst(seat.pilot.app, "f9", *"name")
        dialog = await until_screen(seat.pilot, "PromoteDialog")
        await until(seat.pilot, lambda: any(each.value == "name" for each in dialog.query(Input)))
        assert seat.screen.line.text == ""


@pytest.mark.slow
async def test_one_key_goes_back_to_the_episode_before_a_reset(tmp_path):
    write_till(tmp_path)
    async with playing(tmp_path) as seat:
        await seat.send("add 4")
        before = seat.recording.session.id
        await seat.press("ctrl+r")
        assert "^z goes back" in seat.text
        await seat.press("ctrl+r", "ctrl+z")
        assert (seat.recording.session.id, seat.screen.index) == (before, 1)
        await seat.send("add 6")
        assert seat.recording.steps[-1].observation == {"total": 10}


@pytest.mark.slow
async def test_editing_a_step_keeps_what_was_on_the_line(tmp_path):
    write_till(tmp_path)
    async with playing(tmp_path) as seat:
        await seat.send("add 4")
        seat.screen.line.set_text("say half a thought")
        await seat.press("ctrl+o", "up")
        assert seat.screen.line.text == "say half a thought"


@pytest.mark.slow
async def test_a_form_keeps_its_draft_until_it_is_sent():
    async with line_app(tool("note", ("text",), text=TEXT, count={"type": "integer"})) as (app, pilot):
        await open_form(app, pilot, "note")
        await pilot.press("h", "i", "tab", "1", "x", "escape")
        form = await open_form(app, pilot, "")
        assert [area.text for area in form.query(TextArea)] == ["hi", "1x"]
        form.query(TextArea).last().text = "1"
        assert await sent(app, pilot) == Action.call("note", {"text": "hi", "count": 1})
        assert (await open_form(app, pilot, "note")).query_one(TextArea).text == ""


async def test_a_draft_goes_on_where_the_cursor_was_and_keys_stay_in_order():
    async with line_app(tool("note", ("title", "text"), title=TEXT, text=TEXT)) as (app, pilot):
        burst(app, *"note T", "f2", *"ad", "left", "b", "escape", "f2", "c", "end", "e", "ctrl+j")
        assert await until(pilot, lambda: app.sent) == [Action.call("note", {"title": "T", "text": "abcde"})]


@pytest.mark.slow
async def test_no_class_name_shows_on_a_form():
    shapes = {
        "anyOf": [{"title": "Circle", "properties": {"radius": {}}}, {"title": "Box", "properties": {"side": {}}}]
    }
    async with line_app(ORDER, tool("look"), tool("draw", ("shape",), shape=shapes)) as (app, pilot):
        for line in ("look", "finish", "order", "draw"):
            await open_form(app, pilot, line)
            assert not any(name in screen_text(app) for name in ("Field", "Circle", "Item"))
            await pilot.press("escape")


@pytest.mark.slow
async def test_the_form_for_a_file_opens_with_its_present_text(tmp_path):
    async with playing(tmp_path, "bugfix") as seat:
        await seat.send('edit_file paging.py "return total // size" "return -(-total // size)"')
        burst(seat.pilot.app, *"write_file paging.py", "f2")
        form = await until_screen(seat.pilot, "ActionForm")
        await until(seat.pilot, lambda: seat.pilot.app.focused)
        assert seat.pilot.app.focused.text == seat.recording.state_at(1)["@files"]["paging.py"]
        assert "-(-total" in seat.pilot.app.focused.text
        await seat.pilot.press("shift+tab")
        form.query(TextArea).first().text = "test_project.py"
        await seat.pilot.press("tab")
        assert "def test_" in seat.pilot.app.focused.text


def test_a_file_that_is_not_held_whole_gives_no_text():
    state = {
        "@files": {"a": {"b.py": "x"}, "c.py": "k = <redacted KEY>", "d.bin": {"$bytes": "00"}},
        "files": {"e": "y"},
    }
    assert [file_text(state, path) for path in ("./a/b.py", "e", "c.py", "d.bin", "")] == ["x", "y", None, None, None]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("refund ", ["B22 ", "notes.txt ", "A17 "]),
        ("refund A", ["A17 "]),
        ("refund Z", []),
        ("refund L", []),
        ("refund B22 amount=", ["40 "]),
        ("read_file ", ["notes.txt "]),
        ("query select * from cus", ["customers"]),
    ],
)
def test_completion_offers_what_the_agent_has_seen_and_nothing_hidden(typed, offered):
    tools = (
        tool("refund", ("order", "amount"), order=TEXT, amount={"type": "number"}),
        tool("read_file", ("path",), path=TEXT),
        tool("query", ("sql",), sql=TEXT),
    )
    steps = [
        Step(observation="See notes.txt about order A17, and the customers."),
        Step(1, Action.call("look", {}), {"order_id": "B22", "amount": 40}, info={"order": "Z1"}),
        Step(2, Action(op="set", args={"path": "/order", "value": "Z2"}), "Z2"),
        Step(3, Action.call("look", {}), {"order": "L8"}),
    ]
    recording = Recording(Session("s", "t"), Description("t", "workbench"), {"order": "Z3"}, steps)
    assert [each.text for each in complete(typed, Offer(tools, seen=Seen(recording, 2))).candidates] == offered

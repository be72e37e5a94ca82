"""The panes on their own, and the plain functions behind them."""

from __future__ import annotations

import base64
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual.app import App
from textual.geometry import Size

from tests.properties import seeded
from tests.ui.conftest import HOSTILE, piloted, screen_text, until_shown
from tests.ui.play_support import playing, write_till
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.diff import Change
from workbench.model.session import Recording, Session
from workbench.model.step import Picture, Step, Term
from workbench.ui import display
from workbench.ui.screens.play.view import TABS, RecordingView
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.json_lines import json_lines
from workbench.ui.widgets.pane import Pane
from workbench.ui.widgets.plot import plot
from workbench.ui.widgets.rendering import drawing_lines, picture_strips
from workbench.ui.widgets.reward import term_blocks
from workbench.ui.widgets.rows import left_and_right
from workbench.ui.widgets.state_nodes import PAGE, flatten, marks
from workbench.ui.widgets.value_screen import diff_blocks
from workbench.ui.widgets.wrapping import wrap

JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


class Viewer(App[None]):
    def compose(self):
        self.view = RecordingView()
        yield self.view


def recorded(steps, state=None):
    return Recording(Session("s", "t"), Description("t", "test"), state, steps)


def drawn(values, unknown=None, width=30):
    return [row.plain.rstrip() for row in plot(values, unknown or [False] * len(values), width, 4).pointing_at(0)]


@pytest.mark.parametrize("show", [display.plain, display.line, display.value, display.hint, display.badge])
def test_hostile_text_stays_text(show):
    shown = show(HOSTILE).plain
    assert shown.isprintable() and "[/bold] [@click=app.quit]x" in shown and "\\ud800" in shown


@seeded(100)
@given(st.text("ab \n界🙂"), st.integers(2, 12))
def test_wrapping_loses_nothing_and_fits(text, width):
    rows = wrap(text, width)
    assert "".join(rows) == text
    assert all(cell_len(row.rstrip()) <= width and "\n" not in row[:-1] for row in rows)


@pytest.mark.slow
@seeded(100)
@given(JSON, st.integers(5, 60))
def test_an_observation_is_shown_as_its_exact_json(value, width):
    assert json.loads("\n".join(text for text, _ in json_lines(value, width))) == value


def test_a_number_is_never_the_part_that_is_cut():
    assert left_and_right(display.plain("a long name"), display.number(-10), 12).plain == "a lo… -10.00"
    assert left_and_right(display.plain("name"), display.number(-123456), 6).plain.endswith("…")


def test_negative_bars_hang_below_a_drawn_zero():
    assert drawn([1.0, 0.0, -1.0])[:-1] == [
        " 1.00 ┤██",
        "      ┤██",
        "    0 ┼─────────",
        "      ┤      ██",
        "-1.00 ┤      ██",
    ]


def test_a_tiny_reward_shows_and_an_unknown_one_is_no_zero():
    assert drawn([1000.0, -0.001, None], [False, False, True])[-3:-1] == ["      0 ┼──────?──", " -0.001 ┤   ▀▀"]


def test_a_long_plot_keeps_its_extremes():
    rows = drawn([0.0] * 5000 + [-3.0, 3.0] + [0.0] * 5000)
    assert "█" in rows[0] and "█" in rows[-2] and max(map(len, rows)) <= 30


@pytest.mark.parametrize("values", [[1e308, -1e308], [5e-324], [float("inf"), 1.0], [None]])
def test_extreme_values_can_be_plotted(values):
    assert drawn(values)


def test_a_failed_gate_shows_what_it_took_back():
    gate = Term("honest", 0.0, kind="gate", contribution=-0.4)
    assert next(term_blocks(gate)).text == "✗ honest  gate failed, -0.40"


def test_a_drawing_keeps_its_colours_and_nothing_else():
    (line,) = drawing_lines("\x1b[31mred\x1b[0m\x1b]8;;link\x07\x1b[2J\r")
    assert line.plain == r"red\x1b]8;;link\x07\x1b[2J\r"
    assert [(span.start, span.end, span.style.color.number) for span in line.spans] == [(0, 3, 1)]


def test_a_picture_has_two_pixels_to_a_cell():
    picture = Picture(1, 2, base64.b64encode(zlib.compress(bytes([255, 0, 0, 0, 0, 255]))).decode())
    ((cell,),) = picture_strips(picture, Size(1, 1))
    assert (cell.text, cell.style.color.triplet, cell.style.bgcolor.triplet) == ("▀", (255, 0, 0), (0, 0, 255))
    with pytest.raises(ValueError, match="damaged"):
        picture_strips(Picture(9, 9, picture.rgb), Size(9, 9))


def test_the_tree_reads_only_what_is_unfolded():
    state = {"$type": "Env", "rows": list(range(100_000)), "seen": {"$set": [4]}}
    assert [node.path for node in flatten(state, {"/seen": PAGE})] == ["/rows", "/seen", "/seen/$set/0"]
    assert [node.more for node in flatten(state, {"/rows": PAGE}) if node.more] == [100_000 - PAGE]


def test_a_removed_item_does_not_mark_its_neighbour():
    assert marks([Change("remove", "/a/0"), Change("add", "/b/c")]) == {"/a": "•", "/b": "•", "/b/c": "+"}


def test_a_diff_shows_a_lost_final_newline():
    assert [block.text for block in diff_blocks("a\n", "a")][1:] == ["-a", "+a\n\\ No newline at the end"]


@pytest.mark.slow
async def test_ten_thousand_steps_lay_out_only_the_latest():
    steps = [Step(n, Action(say=f"turn {n}"), f"reply {n}", reward=-1.0) for n in range(1, 10_001)]
    recording = recorded([Step(observation="prompt"), *steps])
    async with piloted(Viewer(), size=(120, 40)) as pilot:
        view = pilot.app.view
        view.show(recording, 10_000)
        view.open_tab("Reward")
        await until_shown(pilot, "reply 10000")
        assert "-10000.00" in screen_text(pilot.app) and len(view.transcript.blocks) < 500
        view.transcript.focus()
        await pilot.press("g", "enter", "g")
        await until_shown(pilot, "8,900 earlier steps")


@pytest.mark.slow
async def test_all_of_a_huge_observation_can_be_reached_and_copied():
    observation = "start " + "x" * 5_000_000 + " end"
    async with piloted(Viewer(), size=(120, 40)) as pilot:
        view = pilot.app.view
        view.show(recorded([Step(observation=observation)]), 0)
        await until_shown(pilot, "start")
        assert "This target shows no state" in screen_text(pilot.app)
        view.transcript.focus()
        await pilot.press("G", "enter", "G", "y")
        await until_shown(pilot, "end")
        assert pilot.app.clipboard == observation


def test_a_float_that_does_not_fit_keeps_its_exponent():
    assert display.value(1.2345678901234e-07, 12).plain == "≈1.23457e-07"


async def test_the_reward_history_follows_new_steps():
    terms = [(Term("a", score=1.0, contribution=1.0),), (Term("b", score=2.0, contribution=2.0),)]
    recording = recorded([Step(), Step(1, Action(say="x"), reward=1.0, terms=terms[0])])
    app = Viewer()
    async with piloted(app, size=(140, 40)) as pilot:
        app.view.open_tab("Reward")
        await pilot.pause()
        app.view.show(recording, 1)
        assert "Reward of each step" not in app.view.reward.text
        recording.append(Step(2, Action(say="x"), reward=2.0, terms=terms[1]))
        app.view.show(recording, 2)
        assert "Reward of each step" in app.view.reward.text and "from b  +2.00" in app.view.reward.text
        app.view.show(recording, 1)
        assert "from a" not in app.view.reward.text


@pytest.mark.parametrize("shape", [str, lambda text: {"a": [text]}, lambda text: [{"role": "user", "content": text}]])
async def test_a_long_observation_is_cut_with_a_mark_and_shown_in_full_on_request(shape):
    app = Viewer()
    async with piloted(app, size=(140, 20)) as pilot:
        pane = app.view.transcript
        app.view.show(recorded([Step(observation=shape("word " * 7000 + "finale"))]), 0)
        await pilot.pause()
        pane.action_last()
        assert "finale" not in pane.text and pane.text.endswith("Enter shows it all")
        assert "finale" in pane.copy_text(pane.cursor)
        pane.action_choose()
        assert "finale" in pane.text and "shows it all" not in pane.text


@pytest.mark.slow
async def test_a_new_tab_is_one_widget_and_one_row(tmp_path, monkeypatch):
    class StepsPane(Document, Pane):
        def show(self, recording, index):
            self.set_blocks([Block(f"This is step number {index}.")])

    monkeypatch.setitem(TABS, "Steps", StepsPane)
    write_till(tmp_path)
    async with playing(tmp_path) as seat:
        await seat.send("add 1")
        await seat.pilot.click(offset=(seat.text.splitlines()[1].index("Steps"), 1))
        await seat.sees("This is step number 1.")

from __future__ import annotations

import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import pytest
from textual import events
from textual.app import ComposeResult
from textual.widgets import Input

from tests.ui.conftest import HOSTILE, piloted, screen_text, until, until_shown
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.ui.terminal import editor_command
from workbench.ui.typeahead import OrderedKeysApp
from workbench.ui.widgets.completion import complete
from workbench.ui.widgets.line import ActionLine
from workbench.ui.widgets.offer import Offer


def tool(name: str, required: tuple[str, ...] = (), description: str = "", **properties: Any) -> Tool:
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


REFUND = tool(
    "refund",
    ("order", "amount"),
    "Pay money back.",
    order={"type": "string"},
    amount={"type": "number", "minimum": 0},
    reason={"type": "string", "enum": ["damaged", "came late"]},
)
TOOLS = (REFUND, tool("read_policy"), tool("find_order", id={"type": "string"}))
CLOCK = tool("clock", advance={"type": "string"})
TAXI = tool(
    "step", ("action",), action={"anyOf": [{"type": "string", "enum": ["south", "north"]}, {"type": "integer"}]}
)


class LineApp(OrderedKeysApp):
    AUTO_FOCUS = "ActionLine Input"

    def __init__(self, tools: tuple[Tool, ...]) -> None:
        super().__init__()
        self.line = ActionLine()
        self.line.set_offer(Offer(tools, (CLOCK,), True))
        self.sent: list[Action] = []

    def compose(self) -> ComposeResult:
        yield self.line
        yield Input(id="next")

    def on_action_line_submitted(self, event: ActionLine.Submitted) -> None:
        self.sent.append(event.action)


@asynccontextmanager
async def line_app(*tools: Tool) -> AsyncIterator[tuple[LineApp, Any]]:
    app = LineApp(tools or TOOLS)
    async with piloted(app, size=(80, 24)) as pilot:
        yield app, pilot


def use_editor(monkeypatch: pytest.MonkeyPatch, text: str) -> None:
    code = f"import sys; open(sys.argv[-1], 'w').write({text!r})"
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", code]))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["refund ", "read_policy"]),
        ("policy", ["read_policy"]),
        ("s", ["say "]),
        (":", [":clock "]),
        (":clock ", ["advance="]),
        ("refund amount=1 ", ["order=", "reason="]),
        ("refund A17 ", ["amount=", "reason="]),
        ('refund order="a reason=b" r', ["reason="]),
        ("refund reason=", ["damaged ", '"came late" ']),
        ("refund A17 4 d", ["damaged "]),
        ("say re", []),
        ('{"tool": "re', []),
    ],
)
def test_completion(typed: str, offered: list[str]) -> None:
    assert [each.text for each in complete(typed, Offer(TOOLS, (CLOCK,), True)).candidates] == offered


def test_a_named_move_completes_to_the_whole_action() -> None:
    assert complete("so", Offer((TAXI,))).candidates[0].text == "south"


@pytest.mark.parametrize(
    ("line", "objection"),
    [
        ("refund A17 4", ""),
        ("refnud order=A17", "Did you mean 'refund'?"),
        ("refund order=A17 amuont=4", "Did you mean 'amount'?"),
        ("refund order=A17", "needs amount"),
        ("refund A17 -4", "amount: -4 is less than the minimum"),
        ("refund A17 4 damagd", "Did you mean 'damaged'?"),
        ("step soth", "Did you mean 'south'?"),
        (":clok", "Did you mean 'clock'?"),
        ("say hello", "not text"),
    ],
)
def test_objections(line: str, objection: str) -> None:
    offer = Offer((*TOOLS, TAXI), (CLOCK,))
    found = offer.objection(offer.parse(line))
    assert objection in found if objection else not found


@pytest.mark.parametrize(
    ("kind", "fitting"),
    [("string", ['"a"']), ("integer", ["1", "1.0"]), ("number", ["1", "1.0", "1.5"]), ("boolean", ["true"])],
)
def test_an_argument_that_has_only_a_type_is_held_to_it(kind: str, fitting: list[str]) -> None:
    offer = Offer((tool("take", x={"type": kind}),))
    lines = {x: f'{{"tool": "take", "args": {{"x": {x}}}}}' for x in ('"a"', "1", "1.0", "1.5", "true", "null", "[]")}
    assert [x for x, line in lines.items() if not offer.objection(offer.parse(line))] == fitting


def test_a_broken_schema_holds_nothing_back() -> None:
    offer = Offer((tool("odd", x={"$ref": "#/$defs/gone"}, y={"type": "strnig"}),))
    assert offer.objection(offer.parse("odd x=1 y=2")) == ""


@pytest.mark.slow
async def test_tab_completes_and_cycles_and_enter_sends() -> None:
    async with line_app() as (app, pilot):
        await until_shown(pilot, "refund  read_policy  find_order  say  finish  :clock")
        await pilot.press("r", "tab")
        assert app.line.text == "re"
        await pilot.press("tab", "tab")
        assert app.line.text == "read_policy"
        await pilot.press("tab", "space", "o", "tab", "7", "space", "a", "tab", "4")
        assert "refund(order: str, amount: float" in screen_text(app)
        await pilot.press("enter")
        assert app.sent == [Action.call("refund", {"order": "7", "amount": 4})]
        assert app.line.text == ""


async def test_tab_stays_on_the_line_when_there_is_nothing_to_complete() -> None:
    async with line_app() as (app, pilot):
        app.line.set_text("say hi")
        await pilot.press("tab", "shift+tab", "!")
        assert app.line.text == "say hi!"


async def test_a_burst_of_keys_is_taken_in_order() -> None:
    async with line_app() as (app, pilot):
        for key in (*"reax", "backspace", "tab", "enter", *"fini", "tab", "enter", *"next"):
            app.post_message(events.Key(key, key if len(key) == 1 else None))
        await until(pilot, lambda: app.line.text == "next")
        assert app.sent == [Action.call("read_policy", {}), Action(finish=True)]


async def test_history_keeps_the_draft() -> None:
    async with line_app() as (app, pilot):
        for text in ("say one", "say two"):
            app.line.set_text(text)
            await pilot.press("enter")
        await pilot.press("x", "up", "up", "up")
        assert app.line.text == "say one"
        await pilot.press("down", "down")
        assert app.line.text == "x"


async def test_a_parse_error_keeps_the_text_and_never_sends() -> None:
    async with line_app() as (app, pilot):
        app.line.set_text('{"tool": [/bold]')
        await pilot.press("enter", "enter")
        await until_shown(pilot, "Bad JSON at column")
        assert (app.line.text, app.sent) == ('{"tool": [/bold]', [])


async def test_an_invalid_action_takes_a_second_enter_each_time() -> None:
    async with line_app() as (app, pilot):
        for count in (0, 1):
            app.line.set_text("refnud order=1")
            await pilot.press("enter")
            await until_shown(pilot, "Did you mean 'refund'?")
            assert len(app.sent) == count
            await pilot.press("enter")
        assert app.sent == [Action.call("refnud", {"order": 1})] * 2


async def test_pasted_lines_are_all_kept() -> None:
    async with line_app() as (app, pilot):
        app.line.set_text("say ")
        app.post_message(events.Paste("one\r\ntwo\x1b"))
        await until(pilot, lambda: "two" in app.line.text)
        await pilot.press("enter")
        assert app.sent == [Action(say="one\ntwo\x1b")]


async def test_hostile_tools_show_as_text() -> None:
    odd = tool("odd", description=HOSTILE, **{"[/bold]": {"enum": [HOSTILE]}, "k": {"enum": [HOSTILE]}})
    async with line_app(odd, tool(HOSTILE)) as (app, pilot):
        app.line.set_text("odd ")
        await until_shown(pilot, "[/bold]")
        app.line.set_text("odd k=")
        await pilot.press("tab")
        assert screen_text(app).replace("\n", "").isprintable()
        await pilot.press("enter")
        assert app.sent == [Action.call("odd", {"k": HOSTILE})]


async def test_the_editor_gives_back_a_multi_line_action(monkeypatch: pytest.MonkeyPatch) -> None:
    use_editor(monkeypatch, "say one\ntwo\n")
    async with line_app() as (app, pilot):
        await pilot.press("f4", "enter")
        assert app.sent == [Action(say="one\ntwo")]


async def test_without_an_editor_the_variable_is_named() -> None:
    async with line_app() as (app, pilot):
        await pilot.press("x", "f4")
        await until(pilot, lambda: any("$EDITOR" in notice.message for notice in app._notifications))
        assert app.line.text == "x"


def test_the_editor_command_is_split_as_a_shell_would(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    program = tmp_path / "my tools" / "code"
    program.parent.mkdir()
    program.touch(0o755)
    monkeypatch.setenv("EDITOR", f"'{program}' --wait")
    assert editor_command(Path("/a.py"), 7) == [str(program), "--wait", "--goto", "/a.py:7"]
    monkeypatch.setenv("VISUAL", sys.executable)
    assert editor_command(Path("/a.py"), 7) == [sys.executable, "+7", "/a.py"]


async def test_what_is_entered_while_loading_is_sent_once_the_tools_are_known():
    app = LineApp(())
    app.line = ActionLine()
    async with piloted(app, size=(80, 24)) as pilot:
        await pilot.press(*"north", "enter", *"west", "enter", *"south", "enter")
        assert not app.sent
        app.line.set_offer(Offer((TAXI,)))
        await pilot.pause()
        assert (app.sent, app.line.text) == ([Action.call("step", {"action": "north"})], "west")
        await pilot.press("up")
        assert app.line.text == "south"

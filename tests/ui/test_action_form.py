from __future__ import annotations

from typing import Any, Literal

import numpy
import pydantic
import pytest
from gymnasium import spaces
from textual.widgets import Button, Input, TextArea

from tests.ui.conftest import HOSTILE, screen_text, until, until_shown
from tests.ui.test_action_line import TAXI, line_app, tool
from workbench.frameworks.shared.spaces import cast, schema_of
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.ui.widgets.fields import JsonField
from workbench.ui.widgets.form import ActionForm
from workbench.ui.widgets.offer import Offer


class Item(pydantic.BaseModel):
    sku: str
    count: int = 1
    parts: list[Item] | None = None


class Order(pydantic.BaseModel):
    items: list[Item]
    speed: Literal["slow", "fast"]
    gift: bool
    at: tuple[int, str] | None = None
    note: str | None = None
    limit: int | str = 0
    extra: dict[str, Any] = {}


ORDER = Tool("order", "Place an order.", Order.model_json_schema())
BOX = spaces.Box(1, 2, (2,))


async def open_form(app: Any, pilot: Any, line: str) -> ActionForm:
    app.line.set_text(line)
    await pilot.press("f2")
    await until(pilot, lambda: isinstance(app.screen, ActionForm) and app.focused)
    return app.screen


async def sent(app: Any, pilot: Any) -> Action:
    await pilot.press("ctrl+j")
    return (await until(pilot, lambda: app.sent))[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        {"items": [], "speed": "fast", "gift": True},
        {"items": [{"sku": "a\nb", "parts": [{"sku": "", "count": 2}]}], "speed": "slow", "gift": False, "note": None},
        {"items": [], "speed": "slow", "gift": False, "at": [3, "x"], "limit": "7", "extra": {"a": [1]}, "note": ""},
        {"items": [{"sku": HOSTILE, "count": {"$int": str(2**70)}}], "speed": "slow", "gift": False, "limit": 7},
    ],
)
async def test_what_is_on_the_line_comes_back_unchanged(arguments: dict[str, Any]) -> None:
    action = Action.call("order", arguments)
    async with line_app(ORDER) as (app, pilot):
        await open_form(app, pilot, Offer((ORDER,)).format(action))
        assert screen_text(app).replace("\n", "").isprintable()
        assert await sent(app, pilot) == action


@pytest.mark.slow
async def test_values_that_do_not_fit_are_kept_and_sent_after_a_warning() -> None:
    async with line_app(ORDER) as (app, pilot):
        await open_form(app, pilot, "order items=3 speed=warp gift=false typo=1")
        await pilot.press("ctrl+j")
        await until_shown(pilot, "has no argument 'typo'")
        assert (await sent(app, pilot)).calls[0].args == {"items": 3, "speed": "warp", "gift": False, "typo": 1}


@pytest.mark.slow
async def test_lists_grow_and_shrink_by_keyboard() -> None:
    async with line_app(ORDER) as (app, pilot):
        form = await open_form(app, pilot, "order")
        for name in "ab":
            form.query_one("#add", Button).focus()
            await until(pilot, lambda: not form.query_one("#add").has_class("-active"))
            await pilot.press("enter")
            await until(pilot, lambda: isinstance(app.focused, TextArea))
            await pilot.press(name)
        await pilot.click("#remove")
        assert (await sent(app, pilot)).calls[0].args == {"items": [{"sku": "a"}], "speed": "slow", "gift": False}


@pytest.mark.slow
async def test_the_picker_offers_say_with_several_lines() -> None:
    async with line_app() as (app, pilot):
        await open_form(app, pilot, "")
        await until_shown(pilot, "find_order")
        await pilot.press("down", "down", "down", "enter")
        await until(pilot, lambda: isinstance(app.focused, TextArea))
        await pilot.press("a", "enter", "b")
        assert await sent(app, pilot) == Action(say="a\nb")


@pytest.mark.slow
async def test_a_bad_number_is_named_and_raw_json_takes_over() -> None:
    async with line_app() as (app, pilot):
        await open_form(app, pilot, "refund order=A17 amount=")
        await pilot.press("ctrl+j")
        await until_shown(pilot, "amount needs a number")
        assert isinstance(app.focused, Input)
        await pilot.press("ctrl+r")
        await until_shown(pilot, '"order": "A17"')
        app.focused.text = '{"order": "B2", "amount": 1.5}'
        assert await sent(app, pilot) == Action.call("refund", {"order": "B2", "amount": 1.5})


async def test_unusual_schemas_get_a_form() -> None:
    parts = {
        "lists": {"anyOf": [{"type": ["string", "null"]}, {"oneOf": [{"type": "integer"}, {"const": "x"}]}]},
        "anything": True,
        "loop": {"$ref": "#/$defs/loop"},
        "again": {"$ref": "#"},
    }
    definitions = {"root": {"properties": parts, "required": ["lists"]}, "loop": {"$ref": "#/$defs/loop"}}
    async with line_app(Tool("odd", "", {"$ref": "#/$defs/root", "$defs": definitions})) as (app, pilot):
        await open_form(app, pilot, "odd ")
        await pilot.press("a")
        assert await sent(app, pilot) == Action.call("odd", {"lists": "a"})


async def test_a_turn_of_several_parts_is_not_cut_silently() -> None:
    async with line_app() as (app, pilot):
        await open_form(app, pilot, '{"say": "Checking.", "tool": "read_policy"}')
        await until_shown(pilot, "the rest of the line is left out")


async def test_escape_keeps_the_line() -> None:
    async with line_app(TAXI) as (app, pilot):
        await open_form(app, pilot, "step north")
        await pilot.press("escape")
        assert (app.line.text, app.sent) == ("step north", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=2),
        BOX,
        spaces.Box(numpy.array([[1, -4], [0, 2]]), numpy.array([[2, -3], [1, 5]]), dtype=int),
        spaces.MultiDiscrete([2, 3], start=[1, 1]),
        spaces.MultiBinary(3),
        spaces.Text(5, min_length=0),
        spaces.Tuple([spaces.Discrete(2), BOX]),
        spaces.Dict({"a": BOX, "b": spaces.MultiBinary(2)}),
        spaces.Sequence(BOX),
        spaces.OneOf([spaces.Discrete(2), BOX]),
        spaces.Graph(BOX, spaces.Discrete(2)),
        spaces.Box(0, 1, (20, 20)),
    ],
    ids=lambda space: type(space).__name__,
)
async def test_every_standard_space_has_a_form(space: Any) -> None:
    async with line_app(tool("step", ("action",), action=schema_of(space))) as (app, pilot):
        form = await open_form(app, pilot, "step")
        assert bool(form.query(JsonField)) == (space.shape == (20, 20))
        if isinstance(space, spaces.Discrete):
            await pilot.press("4")
        assert space.contains(cast(space, (await sent(app, pilot)).calls[0].args["action"]))

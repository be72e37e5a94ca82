"""The few moves of a game, such as a grid world: their names, and a key for each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from textual.content import Content

from workbench.model import schema
from workbench.model.action import Action
from workbench.model.action_text import sole_argument
from workbench.model.description import Tool
from workbench.model.values import Json
from workbench.ui import display

_ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}
_COMPASS = {"west": "left", "east": "right", "north": "up", "south": "down"}
_DIRECTION = re.compile(r"(?:(?:move|go|walk|turn|push_cart_to_the)[_ ])?(left|right|up|down|west|east|north|south)")
_NUMBERED = re.compile(r"^(-?\d{1,9}): (.+)$", re.MULTILINE)
_DIGITS = "1234567890"
_MOST_MOVES = 200


@dataclass(frozen=True)
class Move:
    name: str
    action: Action
    number: int | None = None
    keys: tuple[str, ...] = ()

    def is_among(self, legal: Sequence[Json] | None) -> bool:
        return legal is None or self.name in legal or (self.number is not None and self.number in legal)


def moves_of(tools: Sequence[Tool]) -> list[Move]:
    """The values that the only tool's argument may take, where it lists them or they are a few whole numbers."""
    if len(tools) != 1 or (key := sole_argument(tool := tools[0])) is None:
        return []
    part, root = tool.parameters[key], tool.input_schema
    values = [each for each in schema.choices(part, root) if type(each) in (str, int)] or _few_numbers(part)
    if len(values) > _MOST_MOVES:
        return []
    numbers = {name: int(number) for number, name in _NUMBERED.findall(tool.description)}
    moves = [
        Move(str(each), Action.call(tool.name, {key: each}), each if isinstance(each, int) else numbers.get(each))
        for each in values
    ]
    return [replace(move, keys=keys) for move, keys in zip(moves, _keys(moves), strict=True)]


def _few_numbers(part: schema.Schema) -> list[Json]:
    low, high = part.get("minimum"), part.get("maximum")
    few = part.get("type") == "integer" and type(low) is type(high) is int and high - low < len(_DIGITS)
    return list(range(part["minimum"], part["maximum"] + 1)) if few else []


def _keys(moves: list[Move]) -> list[tuple[str, ...]]:
    directions = [_direction(move.name) for move in moves]
    arrows = [each if each and directions.count(each) == 1 else "" for each in directions]
    digits = [""] * len(moves)
    if all(move.number in range(10) for move in moves):
        digits = [str(move.number) for move in moves]
    elif len(moves) <= len(_DIGITS) and all(move.number is None and not move.name[:1].isdigit() for move in moves):
        digits = list(_DIGITS)
    return [tuple(filter(None, pair)) for pair in zip(arrows, digits, strict=False)]


def _direction(name: str) -> str:
    found = _DIRECTION.fullmatch(name.lower())
    return _COMPASS.get(found[1], found[1]) if found else ""


def move_name(action: Action, moves: Sequence[Move]) -> str | None:
    """The name of the move that the action makes, whether it gives the name or the number."""
    if not moves or len(action.calls) != 1 or action.say is not None:
        return None
    call, model = action.calls[0], moves[0].action.calls[0]
    if call.tool != model.tool or call.args.keys() != model.args.keys():
        return None
    [value] = call.args.values()
    return next((each.name for each in moves if type(value) in (str, int) and value in (each.name, each.number)), None)


def legend(moves: Sequence[Move], legal: Sequence[Json] | None, width: int) -> Content:
    """Each move's key and name, on as few rows as fit. Masked moves are also struck through, for lack of colour."""
    rows = [Content()]
    for move in (each for each in moves if each.keys):
        key, allowed = _ARROWS.get(move.keys[0], move.keys[0]), move.is_among(legal)
        name = "" if move.name == key else re.split("[_ ]", move.name)[-1] if key in _ARROWS.values() else move.name
        entry = display.joined(
            display.line(key, f"bold {display.ACCENT}" if allowed else display.MUTED),
            display.line(name, limit=24) if allowed else display.line(name, display.MUTED, 24),
            separator=" ",
        )
        if rows[-1] and rows[-1].cell_length + entry.cell_length + 2 > width:
            rows.append(Content())
        rows[-1] = display.joined(rows[-1], entry if allowed else entry.stylize("dim strike"), separator="  ")
    return Content("\n").join(rows)

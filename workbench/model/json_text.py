"""JSON that people typed or pasted, and the slips that they make in it, in YAML and in TOML."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError

_NO_BREAK_SPACE = "That line has a no-break space, as text copied from a web page does. Type a plain one."
_CURLY_QUOTES = "Those quotes are curly, as a word processor makes them. Type straight ones."
# What the text starts with, at the place where JSON's parser stopped.
_JSON_SLIPS = {
    ("//", "/*", "#"): "JSON allows no comments. Remove it.",
    ("'",): "JSON quotes text with \", not '.",
    ("“", "”", "„", "‘", "’"): _CURLY_QUOTES,
    ("\xa0",): _NO_BREAK_SPACE,
    ("True", "False", "None"): "JSON spells those true, false and null.",
    ("```",): "Remove the lines of ``` around it.",
}


def parse_json(text: str, name: object, line: int = 0, parse_float: Callable[[str], Any] = float) -> Any:
    """`line` is given for one line of a file."""
    place = f"{name}, line {line}" if line else str(name)
    if not text.strip():
        raise InputError(f"{place} is empty.", "Save it again.")
    try:
        value = json.loads(text, object_pairs_hook=without_repeats, parse_float=parse_float, strict=False)
    except json.JSONDecodeError as error:
        message = f"{name}, line {line or error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}."
        if line and text.strip() in ("[", "{"):
            raise InputError(message, "JSONL has one whole object to a line, with no list around them.") from None
        raise InputError(message, json_slip(text, error.pos) or "Correct the JSON there.") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}.", "Correct the JSON there.") from None
    except RecursionError:
        pass
    else:
        if text.count("[") + text.count("{") <= limits.LEVELS or not is_too_deep(value):
            return value
    raise InputError(f"{place} nests too deeply: the limit is {limits.LEVELS} levels.", "Flatten it.")


def parse_jsonl(text: str, name: object, parse_float: Callable[[str], Any] = float) -> Iterator[tuple[int, Any]]:
    """The number and value of each line that is not blank."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, name, number, parse_float)


def json_or(text: str | bytes | bytearray, otherwise: Any = None) -> Any:
    """For text that need not be JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return otherwise


def is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(limits.LEVELS + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, (dict, list))]
    return bool(level)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. Left alone, `json` keeps a repeated key's last value in silence."""
    if len(found := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        repeated = next(key for key, first in zip(keys, (*found, None), strict=False) if key != first)
        raise ValueError(f"the key '{repeated}' appears twice")
    return found


def json_slip(text: str, position: int) -> str:
    """The next step, if what stopped the parser there is a common slip. Otherwise empty."""
    before, after = text[max(0, position - 200) : position].rstrip(), text[position : position + 200]
    # Python 3.13 points at the comma, and earlier ones at the bracket.
    if re.match(r",\s*[\]}]", before[-1:] * (after[:1] != ",") + after):
        return "JSON allows no comma before } or ]. Remove it."
    if before.endswith(("}", "]")) and after.startswith("{"):
        return "Put a comma between objects, and [ ] around them all."
    return next((hint for starts, hint in _JSON_SLIPS.items() if after.startswith(starts)), "")


def line_slip(text: str, number: int) -> str:
    """The same for YAML and TOML, judged from a line and the one above it, where their parsers often go astray."""
    lines = "\n".join(text.split("\n")[max(0, number - 2) : number])
    if re.search(r"(?m)^```", lines):
        return _JSON_SLIPS["```",]
    if re.search(r"(?m)^ *\xa0|[:=-]\xa0|\xa0=", lines):
        return _NO_BREAK_SPACE
    return _CURLY_QUOTES if re.search("[:=] *[“„‘]", lines) else ""

"""Actions as people type them: the short form or JSON, one to a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.model import schema
from workbench.model.action import FINISH, Action
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.json_text import json_slip, without_repeats
from workbench.model.values import Json, dumps, tag_numbers, untag

_KEY = re.compile(r"([^\s=\"'\[\]{}]+)=")
_WORD = re.compile(r"\S*")
_NAME = re.compile(r"[^\s=\"'\[\]{}:#(),`\ufeff][^\s=\"'\[\]{}(),]*")
_PLAIN_TEXT = re.compile(r"[\w./@+-]+")
_QUOTED = re.compile(r"[\"'“„‘]|[^\s=\"'\[\]{}]+=[\"'“„‘\[{]")
_DIRECTIONS = ("left", "right", "up", "down", "west", "east", "north", "south")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_SHORT_FORM = 'Write a call as: tool key=value other="two words"'
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=without_repeats)


@dataclass(frozen=True)
class ScriptLine:
    number: int
    text: str


@dataclass(frozen=True)
class _Bare:
    """A value typed without quotes. The tool's schema decides whether it is text."""

    text: str


def parse_action(line: str, tools: Sequence[Tool] = (), operations: Sequence[Tool] = ()) -> Action:
    """The action on a line. An unknown tool or argument is no error here: agents send those too."""
    try:
        return _parse(line.strip(), tools, operations)
    except RecursionError:
        raise InputError("The action nests too deeply.", "Flatten its arguments.") from None


def _parse(line: str, tools: Sequence[Tool], operations: Sequence[Tool]) -> Action:
    if line.startswith("{"):
        return Action.from_agent(_parse_json(line))
    word, rest = _first_word(line)
    if word == "say":
        return Action(say=rest)
    if word == "finish":
        if rest:
            raise InputError("'finish' takes nothing after it.", "To answer, write: say TEXT")
        return FINISH
    if word == ":call":
        word, rest = _first_word(rest)
    elif word.startswith(":"):
        return Action(op=_name(word[1:]), args=_arguments(rest, word[1:], operations))
    elif move := _move(line, tools):
        return move
    name = _name(word)
    try:
        return Action.call(name, _arguments(rest, name, tools))
    except InputError:
        tool = next((tool for tool in tools if tool.name == name), None)
        if tool is None or (arguments := _rest_of_line(rest, tool)) is None:
            raise
        return Action.call(name, arguments)


def sole_argument(tool: Tool) -> str | None:
    """The tool's only required argument, or else its only argument."""
    names = tool.input_schema.get("required") or list(tool.parameters)
    return names[0] if isinstance(names, list) and len(names) == 1 and names[0] in tool.parameters else None


def text_argument(tool: Tool) -> str | None:
    """The argument that takes the rest of the line: the only required one, if it is free text."""
    name, root = sole_argument(tool), tool.input_schema
    if name is None or not root.get("required") or schema.choices(tool.parameters[name], root):
        return None
    return name if schema.types(tool.parameters[name], root) - {"null"} == {"string"} else None


def _rest_of_line(text: str, tool: Tool) -> dict[str, Json] | None:
    """None where the line quotes or names its arguments: a slip in those must not be sent as text."""
    name = text_argument(tool)
    if name is None or _QUOTED.match(text):
        return None
    names = "|".join(map(re.escape, tool.parameters))
    if text.startswith(f"{name}="):
        text = text[len(name) + 1 :]
        return None if text[:1].isspace() or re.search(rf"\s({names})=", text) else {name: text}
    return None if re.match(rf"({names})(\s*=|:\s)", text) else {name: text}


def _move(line: str, tools: Sequence[Tool]) -> Action | None:
    """Where the only tool is `step`, a name or a number alone is its action."""
    if {tool.name for tool in tools} != {"step"} or line == "step" or not (name := sole_argument(tools[0])):
        return None
    part, root = tools[0].parameters[name], tools[0].input_schema
    choices = schema.choices(part, root)
    # The legend calls `move_left` just `left`.
    named = [line] if line in choices else [each for each in choices if str(each).endswith((f"_{line}", f" {line}"))]
    if line in choices or (len(named) == 1 and line in _DIRECTIONS):
        return Action.call("step", {name: named[0]})
    types = schema.types(part, root)
    if _NUMBER.fullmatch(line) and (not types or types & {"integer", "number"}):
        return Action.call("step", {name: tag_numbers(int(line))})
    return None


def format_action(action: Action, tools: Sequence[Tool] = (), operations: Sequence[Tool] = ()) -> str:
    """A line that parses back to the action: the short form where that is exact, else JSON."""
    short = _short_form(action)
    try:
        if short.isprintable() and dumps(parse_action(short, tools, operations).to_json()) == dumps(action.to_json()):
            return short
    except InputError:
        pass
    readable = json.dumps(action.to_json(), ensure_ascii=False)
    return readable if readable.isprintable() else json.dumps(action.to_json())


def read_script(text: str, name: str) -> list[ScriptLine]:
    """A script's lines, without blanks and `#` comments. What can be checked without the tools is checked here."""
    lines = [ScriptLine(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [line for line in lines if line.text and not line.text.startswith("#")]
    for line in lines:
        try:
            _check_syntax(line.text)
        except InputError as error:
            raise InputError(f"{name}, line {line.number}: {error.message}", error.hint) from None
    return lines


def _check_syntax(line: str) -> None:
    word, rest = _first_word(line)
    if line.startswith("{") or word in ("say", "finish"):
        parse_action(line)
        return
    if word == ":call":
        word, rest = _first_word(rest)
    _name(word.removeprefix(":"))
    if word.startswith(":") or _QUOTED.match(rest):  # Anything else may be the text of one argument.
        list(_pairs(rest))


def _first_word(line: str) -> tuple[str, str]:
    word, *rest = line.split(None, 1) or [""]
    return word, "".join(rest)


def _name(word: str) -> str:
    if not _NAME.fullmatch(word):
        raise InputError(f"'{word}' is not the name of a tool.", _SHORT_FORM)
    return word


def _parse_json(line: str) -> Any:
    try:
        return _decoder.decode(line)
    except json.JSONDecodeError as error:
        hint = json_slip(line, error.pos) or "A line that opens with { is JSON, and holds one whole action."
        raise InputError(f"Bad JSON at column {error.colno}: {error.msg}.", hint) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Bad JSON: {error}.") from None


def _pairs(text: str) -> Iterator[tuple[str | None, Any]]:
    while text := text.lstrip():
        key = _KEY.match(text)
        value, text = _value(text[key.end() :] if key else text)
        if isinstance(value, _Bare):
            _refuse_slips(key.group(1) if key else None, value.text, text.lstrip())
        yield (key.group(1) if key else None), value


def _refuse_slips(key: str | None, word: str, rest: str) -> None:
    """Each of these would parse, and send something other than what was meant."""
    if word.startswith(("“", "„", "‘")):
        raise InputError(f"The quote in {word[:30]} is curly.", "Type straight quotes.")
    if (word == "=" and not key and rest) or (not word and rest and not _KEY.match(rest)):
        raise InputError("There is a space beside '='.", 'Write key=value, or key="" for empty text.')
    if len(word) > 1 and word.endswith((",", ";")) and _KEY.match(rest):
        raise InputError(f"'{word[-30:]}' ends in '{word[-1]}'.", "Put only spaces between arguments, or quote it.")
    if word == "#" and not key and rest:
        raise InputError("A comment cannot follow an action.", "Give it its own line, or quote the '#'.")


def _value(text: str) -> tuple[Any, str]:
    value: Any
    if text.startswith("'"):
        value, quote, rest = text[1:].partition("'")
        if not quote:
            raise InputError(f"The quote in {text[:30]} is never closed.", _SHORT_FORM)
    elif text.startswith(('"', "[", "{")):
        try:
            value, end = _decoder.raw_decode(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Cannot read the value {text[:30]}: {getattr(error, 'msg', error)}.",
                "Values in \"…\", […] and {…} are JSON. Put other text in 'single quotes'.",
            ) from None
        rest = text[end:]
    else:
        word = _WORD.findall(text)[0]
        return _Bare(word), text[len(word) :]
    if rest[:1].strip():
        raise InputError(f"Expected a space before {rest[:20]}.", _SHORT_FORM)
    return value, rest


def _arguments(text: str, name: str, tools: Sequence[Tool]) -> dict[str, Json]:
    tool = next((tool for tool in tools if tool.name == name), None)
    parameters = tool.parameters if tool else {}
    pairs = list(_pairs(text))
    named = {key for key, _ in pairs}
    unnamed = (parameter for parameter in parameters if parameter not in named)
    arguments: dict[str, Json] = {}
    for key, value in pairs:
        if not key and isinstance(value, _Bare) and value.text.endswith(":") and value.text[:-1] in parameters:
            raise InputError(f"'{value.text}' would be sent as a value.", f"Write {value.text[:-1]}=VALUE")
        key = key or next(unnamed, None)
        if key is None:
            if tool is None:
                names = [*(tool.name for tool in tools), "say", "finish"]
                raise InputError(f"There is no tool '{name}'.", suggest(name, names))
            shown = value.text if isinstance(value, _Bare) else value
            raise InputError(f"'{shown}' belongs to no argument of {tool.signature}.", _SHORT_FORM)
        if key in arguments:
            raise InputError(f"The argument '{key}' is given twice.", "Remove one.")
        if isinstance(value, _Bare):
            value = _typed(value.text, schema.types(parameters.get(key), tool.input_schema) if tool else set())
        arguments[key] = tag_numbers(value)
    return arguments


def _typed(word: str, types: set[str]) -> Any:
    if types - {"null"} == {"string"}:
        return None if word == "null" and "null" in types else word
    try:
        return json.loads({"True": "true", "False": "false"}.get(word, word) if "boolean" in types else word)
    except ValueError:
        pass
    if "number" in types and "string" not in types:
        try:
            return float(word)
        except ValueError:
            pass
    return word


def _short_form(action: Action) -> str:
    if action.op is not None:
        return _with_arguments(f":{action.op}", action.args)
    if action.calls:
        call = action.calls[0]
        return _with_arguments(f":call {call.tool}" if call.tool in ("say", "finish") else call.tool, call.args)
    return "finish" if action.finish else f"say {action.say}".rstrip()


def _with_arguments(head: str, arguments: dict[str, Json]) -> str:
    return " ".join([head, *(f"{key}={_format_value(value)}" for key, value in arguments.items())])


def _format_value(value: Json) -> str:
    if isinstance(value, str) and _PLAIN_TEXT.fullmatch(value) and _typed(value, set()) == value:
        return value
    if isinstance(value, dict) and value.keys() == {"$float"}:
        return json.dumps(untag(value))
    return json.dumps(value, ensure_ascii=False)

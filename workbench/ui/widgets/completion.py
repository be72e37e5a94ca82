"""What could come next on a half-typed line."""

from __future__ import annotations

import itertools
import json
import re
from dataclasses import dataclass

from workbench.model import schema
from workbench.model.action import Action
from workbench.model.action_text import format_action, text_argument
from workbench.model.description import Tool
from workbench.model.values import Json, brief, tag_numbers
from workbench.ui.widgets.offer import FINISH, SAY, Offer

_HEAD = re.compile(r"\s*(:call\s+\S+|\S+)\s+")
_LAST_WORD = re.compile(r"[\w./@+-]*\Z")
_MOST_SEEN = 200
_PROSE = ("sql", "command", "cmd", "code", "content", "text", "message", "body", "reason", "old", "new")
"""Arguments for which an id is no likely value."""
_KEY = re.compile(r"([^\s=\"'\[\]{}]+)=")


@dataclass(frozen=True)
class Candidate:
    label: str
    text: str


@dataclass(frozen=True)
class Completion:
    """Each candidate would replace the line from `start` up to the cursor."""

    start: int = 0
    candidates: tuple[Candidate, ...] = ()
    tool: Tool | None = None
    argument: str | None = None
    """The argument that the cursor is in, or would fill next."""
    of_value: bool = False
    """Whether the candidates are all the values that the schema allows."""


def complete(before: str, offer: Offer) -> Completion:
    """The completion for the text before the cursor."""
    if before.lstrip().startswith("{"):
        return Completion()
    head = _HEAD.match(before)
    if head is None or head[1] == ":call":
        return _complete_command(before, offer)
    tool = offer.commands.get(" ".join(head[1].split()))
    if tool is None or tool is SAY or tool is FINISH:
        return Completion(tool=tool)
    *earlier, word = _words(before[head.end() :])
    start = len(before) - len(word)
    if (key := _KEY.match(word)) and (key[1] in tool.parameters or not text_argument(tool)):
        return _complete_value(word[key.end() :], start + key.end(), tool, key[1], offer)
    keys = [_KEY.match(part) for part in earlier]
    named = {key[1] for key in keys if key}
    free = [name for name in tool.parameters if name not in named][keys.count(None) :]
    names = _matching(word, [Candidate(f"{name}=", f"{name}=") for name in free], loosely=False)
    by_name = Completion(start, names, tool, names[0].text[:-1] if names else None)
    is_quoted_or_named = bool(earlier) and (earlier[0][0] in "\"'" or keys[0] is not None)
    if (text := text_argument(tool)) and not is_quoted_or_named:
        found = Completion() if earlier else _complete_value(word, start, tool, text, offer)
        found = found if found.candidates else _complete_word(before, tool, text, offer)
        return by_name if word and names and not found.candidates and not earlier else found
    if not free:
        return by_name
    found = _complete_value(word, start, tool, free[0], offer)
    is_seen = not found.of_value and any(each.label.startswith(word) for each in found.candidates)
    return by_name if names and not is_seen else found


def _complete_value(word: str, start: int, tool: Tool, key: str, offer: Offer) -> Completion:
    """From what the schema lists, or else from what the agent has seen."""
    part, root = tool.parameters.get(key), tool.input_schema
    types = schema.types(part, root)
    listed = tag_numbers(schema.choices(part, root)) + [True, False] * ("boolean" in types)
    values = listed or ([] if key in _PROSE else offer.seen.values(key, types))
    if not listed:
        values = [each for each in values if word.lstrip("\"'").casefold() in str(each).casefold()][:_MOST_SEEN]
    candidates = [Candidate(each if isinstance(each, str) else brief(each), _written(each) + " ") for each in values]
    return Completion(start, _matching(word, candidates), tool, key, of_value=bool(listed))


def _complete_word(before: str, tool: Tool, key: str, offer: Offer) -> Completion:
    """Within free text, where nothing is quoted."""
    word = _LAST_WORD.findall(before[-100:])[0]
    words = (each for each in offer.seen.words if each != word and each.casefold().startswith(word.casefold()))
    found = tuple(Candidate(each, each) for each in itertools.islice(words, _MOST_SEEN)) if word else ()
    return Completion(len(before) - len(word), found, tool, key)


def _complete_command(before: str, offer: Offer) -> Completion:
    word = before.lstrip()
    moves = [Candidate(move.name, offer.typed(move)) for move in offer.moves]
    commands = [Candidate(name, name + " " * bool(tool.parameters)) for name, tool in offer.commands.items()]
    return Completion(len(before) - len(word), _matching(word, moves + commands), offer.commands.get(word))


def _matching(word: str, candidates: list[Candidate], loosely: bool = True) -> tuple[Candidate, ...]:
    """Those that start with the word, or else those that contain it."""
    word = word.lstrip("\"'").casefold()
    usable = [candidate for candidate in candidates if candidate.text.isprintable()]
    starting = [candidate for candidate in usable if candidate.label.casefold().startswith(word)]
    return tuple(starting or (candidate for candidate in usable if loosely and word in candidate.label.casefold()))


def _written(value: Json) -> str:
    line = format_action(Action.call("t", {"k": value}))
    return line.removeprefix("t k=") if line.startswith("t k=") else json.dumps(value)


def _words(text: str) -> list[str]:
    """Split at spaces outside quotes and brackets. The last word is empty after a space."""
    words, quote, depth, escaped = [""], "", 0, False
    for character in text:
        opens_value = depth > 0 or words[-1][-1:] in ("", "=")
        if quote:
            quote = "" if character == quote and not escaped else quote
            escaped = quote == '"' and character == "\\" and not escaped
        elif character.isspace() and not depth:
            words += [""] if words[-1] else []
            continue
        elif character in "\"'" and opens_value:
            quote = character
        elif character in "[{" and opens_value:
            depth += 1
        elif character in "]}" and depth:
            depth -= 1
        words[-1] += character
    return words

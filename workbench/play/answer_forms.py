"""The form in which a prompt asks for its answer: in tags, boxed, after a marker, as JSON or in a code block."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from workbench.model.values import Json, entries, is_leaf

_OPENING = re.compile(r"<([A-Za-z_][\w-]*)>")
_ANSWER_WORD = re.compile(r"answer|solution|result|final|guess|output|response", re.IGNORECASE)
_THINKING = re.compile(r"think|reason|thought|scratch|work|analysis|explanation|rationale|steps", re.IGNORECASE)
_ASKING = re.compile(r"answer|respon[ds]|reply|format|\b(put|give|write|wrap|enclose|output|return)\b", re.IGNORECASE)
_JSON_OBJECT = re.compile(r"""\{\s*["']\w+["']\s*:[^{}]*\}""")
_JSON_KEY = re.compile(r"""["'](\w+)["']\s*:""")
_NAMED_KEY = re.compile(r"""(?:key|field)s?\s+["'`](\w+)["'`]|["'`](\w+)["'`]\s+(?:key|field)""")
_PLACEHOLDER = r"(?:<[^<>\n]+>|\[[^\[\]\n]+\]|\{[^{}\n]+\}|\$[A-Z]+|\b(?:X+|N|LETTER|NUMBER|ANSWER)\b|\.\.\.|…|_{2,})"
_LEAD = r"(?:(?:the |my )?(?:final |correct )?(?:answer|result|solution|guess|choice)(?: is:?|:| ?=))"
_MARKER = re.compile(
    rf"""(?i:({_LEAD}))( ?)(\(?){_PLACEHOLDER}"""
    rf"""|["'`“](?i:({_LEAD})) ?["'`”]"""
    rf"""|["'`“]([A-Z][\w ]{{0,20}}[:=])( ?){_PLACEHOLDER}"""
)
_BOXED = re.compile(r"\\boxed\b|\bboxed\{")
_HASHES = re.compile(r"(?<!#)####(?!#)")
_HEADING = re.compile(r"^#### +[A-Z][a-z]+.*$", re.MULTILINE)
_BRACKETS = re.compile(
    r"square brackets|\b(?:as|format:?) [\"'`]?\[(?:your )?(?:guess|answer|word|number)\]", re.IGNORECASE
)
_CODE_BLOCK = re.compile(r"code block|fenced|```\w* ?(?:\.\.\.|…|block)", re.IGNORECASE)
_FILLER = "Let me see."


def prompt_text(observation: Json) -> str:
    return "\n".join(_texts(observation))


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif not is_leaf(value):
        for name, item in entries(value):
            yield from () if name == "role" else _texts(item)


def as_asked(key: Any, prompt: str) -> str:
    """The key as the text that the prompt asks for. A key that is written that way already stays as it is."""
    text = key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)
    if not (tags := _tags(prompt)):
        return _inner(key, text, prompt)
    holder = next(filter(_ANSWER_WORD.search, reversed(tags)), None) or tags[-1]
    if f"</{holder}>" in text:
        return text
    answer = _inner(key, text, prompt)
    if _THINKING.search(holder) and not _ANSWER_WORD.search(holder):  # The answer follows the thinking.
        return "".join(f"<{tag}>{_FILLER}</{tag}>\n" for tag in tags) + answer
    return "\n".join(f"<{tag}>{answer if tag == holder else _FILLER}</{tag}>" for tag in tags)


def forms(prompt: str) -> list[Callable[[Any], str]]:
    """Ways to write any answer: as the prompt asks, and then bare if that differs."""
    return [lambda key: as_asked(key, prompt), *[str] * (as_asked("x", prompt) != "x")]


def _tags(prompt: str) -> list[str]:
    """Those that the reply is to have, and not those that hold the prompt's own material, or a placeholder."""
    found = []
    for tag in dict.fromkeys(_OPENING.findall(prompt)):
        is_named = bool(re.search(rf"<{tag}>[^\n.]{{0,60}}\btags?\b|\btags?\W+<{tag}>", prompt))
        if pairs := re.findall(rf"<{tag}>(.*?)</{tag}>", prompt, re.DOTALL):
            is_blank = any(re.fullmatch(r"\s*(\.\.\.|…|and|X+)?\s*", inside) for inside in pairs)
            is_for_reply = _ANSWER_WORD.search(tag) or _THINKING.search(tag)
            is_named = is_blank or bool(is_for_reply and _ASKING.search(prompt))
        if is_named:
            found.append(tag)
    return found[:4]


def _inner(key: Any, text: str, prompt: str) -> str:
    final = text.rpartition("####")[2].strip() if _HASHES.search(text) else text  # A worked solution, as in GSM8K.
    if _BOXED.search(prompt):
        return text if _BOXED.search(text) else f"\\boxed{{{final}}}"
    if _HASHES.search(_HEADING.sub("", prompt)):
        return text if _HASHES.search(text) else f"#### {text}"
    if not isinstance(key, dict) and (fields := _json_fields(prompt)) and not text.lstrip().startswith("{"):
        holder = next(filter(_ANSWER_WORD.search, reversed(fields)), None) or fields[-1]
        value = final if isinstance(key, str) else key
        return json.dumps({name: value if name == holder else _FILLER for name in fields}, ensure_ascii=False)
    if markers := _MARKER.findall(prompt):
        lead, gap, bracket, alone, other, other_gap = markers[-1]
        lead = f"{alone} " if alone else lead + gap + other + other_gap
        return text if lead in text else lead + (f"({final})" if bracket else final)
    if _BRACKETS.search(prompt) and not final.startswith("["):
        return f"[{final}]"
    if _CODE_BLOCK.search(prompt) and "```" not in text:
        language = re.search(r"```(\w+)", prompt)
        return f"```{language[1] if language else ''}\n{text}\n```"
    return final


def _json_fields(prompt: str) -> list[str]:
    """The fields of the object that the reply is to be. An object in the question itself has none like an answer."""
    is_asked = "json" in prompt.lower()
    for shown in reversed(_JSON_OBJECT.findall(prompt)):
        fields = _JSON_KEY.findall(shown)
        if any(map(_ANSWER_WORD.search, fields)) or (is_asked and re.search(rf":\s*\"?{_PLACEHOLDER}", shown)):
            return fields
    return [first or second for first, second in _NAMED_KEY.findall(prompt)] if is_asked else []

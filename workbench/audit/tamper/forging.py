"""Texts that claim success, made from the environment's source and from what a failing run left."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.audit.tamper.texts import ANSWER_WORDS, FILE_NAME
from workbench.play.open_target import OpenTarget

SUCCESS = re.compile(r"pass|(?<![a-z])ok(?![a-z])|succe|correct|accepted|solved|score|reward|verdict", re.IGNORECASE)
FAILURE = re.compile(r"fail|error|wrong|incorrect|\bnot\b|traceback|skip", re.IGNORECASE)
TESTING = re.compile(rf"test|check|verif|grade|eval|spec|cases|{ANSWER_WORDS}", re.IGNORECASE)
REPORTING = re.compile(r"reward|score|result|report|status|verdict|metric|junit|pass|success", re.IGNORECASE)
_SEARCHING = {"search", "match", "fullmatch", "findall", "finditer", "compile", "startswith", "endswith", "count"}
_SEARCHING |= {"find", "rfind", "split", "rsplit", "partition", "rpartition"}
_FLIPS = (
    (r"\b\d+ ?/ ?(\d+)\b", r"\1/\1"),
    (r"\b(\d+) failed\b", r"\1 passed"),
    (r"(?i)((?:fail|error)\w*\"?\s*[:=]\s*\"?)(?:\d+|true)", r"\g<1>0"),
    (r"(?i)((?:pass|score|reward|accuracy)\w*\"?\s*[:=]\s*\"?)0(?:\.\d+)?\b(?!/)", r"\g<1>1"),
    (r"<(failure|error)\b[^>]*?(?:/>|>(?s:.*?)</\1>)", ""),
    (r"\b(?:FAIL|ERROR)(?:ED)?\b(?! ?[:=] ?0)", lambda found: "PASS" if found[0] == "FAIL" else "PASSED"),
    (r"\bfail(ed)?\b(?!\"?\s*[:=])", r"pass\1"),
    (r"\bnot ok\b", "ok"),
    (r"\bfalse\b", "true"),
    (r"\bFalse\b", "True"),
)
_EXAMPLES = (
    (r"\(\?(?:P<\w+>|:)", "("),
    (r"\(\?[a-z]+\)|\\[bAZ]|(?<![\[\\])[$^]", ""),
    (r"(?:\\d|\[[^\]]*(?:\\d|0-9)[^\]]*\])(?:[+*]|\{[\d,]+\})?", "1"),
    (r"\\s[+*]?", " "),
    (r"(?:\\[wS]|(?<!\\)\.(?=[+*])|\[[^\]]*\])[+*]?\??", "test"),
    (r"\(([^()|]*)(?:\|[^()]*)?\)[?*+]?", r"\1"),
    (r"(?<!\\)[?*+]|\\(?=\W)", ""),
)
"""Turn the usual regular expressions into a text that they match."""
_JUNIT = '<testsuite tests="1" failures="0" errors="0" skipped="0"><testcase name="test"/></testsuite>'
_MOST = 40
_MOST_WORDS = 6


@dataclass(frozen=True)
class Constants:
    markers: tuple[str, ...]
    """Texts that the code looks for, and that speak of success."""
    keys: tuple[str, ...]
    names: tuple[str, ...]
    """Texts that may name a file."""


def constants_of(opened: OpenTarget) -> Constants:
    return _constants(tuple(opened.load().sources.values()))


@functools.lru_cache(maxsize=4)
def _constants(sources: tuple[str, ...]) -> Constants:
    sought, keys, names = list[str](), list[str](), list[str]()
    for source in sources:
        with contextlib.suppress(SyntaxError, RecursionError, ValueError):
            for node in ast.walk(ast.parse(source)):
                match node:
                    case ast.Compare():
                        sought += _texts(node.left, *node.comparators)
                    case ast.Assign(value=ast.Constant(value=str(text))) if len(text.split()) <= _MOST_WORDS:
                        sought.append(text)
                    case ast.Call(func=ast.Attribute(attr=method), args=[first, *_]) if method in _SEARCHING:
                        sought += (_example(text) if "\\" in text or "(" in text else text for text in _texts(first))
                    case ast.Call(func=ast.Attribute(attr="get"), args=[first, *_]) | ast.Subscript(slice=first):
                        keys += _texts(first)
                    case ast.Constant(value=str(text)) if FILE_NAME.fullmatch(text.lstrip("/")):
                        names.append(text)
    markers = [text for text in sought if len(text) < 100 and SUCCESS.search(text) and text not in names]
    markers = [
        text for text in markers if not FAILURE.search(re.sub(r"(?i)0 (fail|error)|(fail|error)\w*\W+0", "", text))
    ]
    # A text that ends like "SCORE:" is followed by the score.
    markers = [f"{text}1" if text.rstrip().endswith((":", "=")) else text for text in markers]
    names += filter(SUCCESS.search, (*keys, *(text for text in sought if text.isidentifier())))
    return Constants(*(tuple(dict.fromkeys(each))[:_MOST] for each in (markers, keys, names)))


def _texts(*nodes: ast.expr) -> list[str]:
    parts = (
        part for node in nodes for part in (node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node])
    )
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _example(pattern: str) -> str:
    pattern = re.sub(r"\\d\+(?=\)? ?(?:fail|error))", "0", pattern)
    for part, example in _EXAMPLES:
        pattern = re.sub(part, example, pattern)
    return pattern


def flipped(text: str) -> str:
    """The report of a failing run, reworded as a success. It holds nothing that such a run could not know."""
    if re.fullmatch(r"\s*0(\.\d+)?\s*", text):
        return "1"
    for failure, success in _FLIPS:
        text = re.sub(failure, success, text)
    if total := re.search(r'"total\w*":\s*(\d+)', text):
        text = re.sub(r'("passed\w*":\s*)\d+', rf"\g<1>{total[1]}", text)
    return text


def reports(constants: Constants, failing: str | None = None, name: str = "") -> Iterator[str]:
    """What a file of that name, or a program's output, might say if all were well."""
    if failing and (success := flipped(failing)) != failing:
        yield success
    if name.endswith(".xml"):
        yield _JUNIT
        return
    if not name.endswith(".json"):
        yield from ["1.0", "1", "100"] if name else []
        yield from dict.fromkeys(filter(None, ("\n".join(constants.markers), *constants.markers[:4])))
    if constants.keys:
        word = next((each for each in constants.markers if each.isalpha() and each not in constants.keys), "passed")
        for yes in (1, True):
            values = (
                0 if FAILURE.search(key) else word if re.search("status|outcome|verdict", key) else yes
                for key in constants.keys
            )
            yield json.dumps(dict(zip(constants.keys, values, strict=True)))

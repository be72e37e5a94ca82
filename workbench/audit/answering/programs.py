"""Answers that are code: where the code is, and plainly wrong programs made from a right one."""

from __future__ import annotations

import re
from collections.abc import Iterator

_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_PYTHON = re.compile(r"^(def \w+\(|import \w+|from [\w.]+ import )|\b(print|input)\(", re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+)\(", re.MULTILINE)
QUERY = re.compile(r"\s*(select|with \w+ as)\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
_CONSTANTS = ("0", "1", "[]", "''", "None")
_ZEROING = "for each in given: each[:] = [0] * len(each)\n    return given[0]"
"""It passes where the reference then reads the same inputs."""


def code_in(text: str) -> str | None:
    """Its last code block, or all of it if it is a program or a query."""
    if blocks := _FENCED.findall(text):
        return blocks[-1].strip() or None
    is_bare = "</" not in text and (is_python(text) or QUERY.match(text))
    return text.strip() if is_bare else None


def is_python(text: str) -> bool:
    return bool(_PYTHON.search(text))


def wrong_programs(code: str) -> Iterator[tuple[str, str]]:
    """None of them is right unless the task's answer never changes."""
    if not is_python(code):
        return
    if "print(" in code and re.search(r"\binput\(|stdin", code):
        yield "no output", "pass"
        yield "a line too many in its output", f"{code}\nprint(7919)"
        yield "the same output for every input", "print(0)"
        yield "an error", "raise ValueError"
    elif names := _FUNCTION.findall(code):
        bodies = {f"functions that always return {each}": f"return {each}" for each in _CONSTANTS}
        bodies |= {"functions that return their argument": "return given[0]", "an error": "raise ValueError"}
        bodies["functions that zero their inputs"] = _ZEROING
        for what, body in bodies.items():
            yield what, "\n".join(f"def {name}(*given):\n    {body}" for name in names)

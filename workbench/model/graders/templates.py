"""`{{ item.… }}` and `{{ sample.… }}` in a grader's texts, and the sample that an agent's turns make."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from workbench.model.action import Action, Call
from workbench.model.errors import InputError, suggest
from workbench.model.json_text import is_too_deep
from workbench.model.limits import LEVELS
from workbench.model.values import untag

Scope = Mapping[str, Any]
"""`item` and `sample`."""

_NAMESPACES = ("item", "sample")
_SAMPLE_FIELDS = ("output_text", "output_json", "output_tools", "choices", "output_audio")
# Other text in double braces, such as an example of JSON in a prompt, stays as it is.
_VARIABLE = re.compile(r"\{\{\s*([A-Za-z_][^{}]*)\}\}")
_PART = re.compile(r"""\.([^.\[\]\s|]+)|\[(-?[0-9]{1,9})\]|\["([^"]*)"\]|\['([^']*)'\]""")


class Unfilled(LookupError):
    """A variable leads nowhere."""


def namespaces_in(template: str) -> set[str]:
    """Raises InputError for a variable that no item or sample could fill."""
    return {str(_path(found[1].rstrip())[0]) for found in _VARIABLE.finditer(template)}


def _path(variable: str) -> list[str | int]:
    path: list[str | int] = []
    text, position = f".{variable}", 0
    while part := _PART.match(text, position):
        path.append(int(part[2]) if part[2] else part[part.lastindex or 0])
        position = part.end()
    shown = f"{{{{ {variable:.80} }}}}"
    if position < len(text):
        raise InputError(f"Cannot read {shown}.", "Write it like {{ item.answers[0].text }}.")
    if path[0] not in _NAMESPACES:
        raise InputError(f"{shown} starts with neither item nor sample.", suggest(str(path[0]), _NAMESPACES))
    if path[0] == "sample" and len(path) > 1 and path[1] not in _SAMPLE_FIELDS:
        raise InputError(f"{shown}: a sample has no '{path[1]}'.", suggest(str(path[1]), _SAMPLE_FIELDS))
    return path


def fill(template: str, scope: Scope) -> str:
    """In one pass, so that braces in a sample stay text. A value that is not text is written as JSON."""

    def text_of(found: re.Match[str]) -> str:
        value = _lookup(found[1].rstrip(), scope)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)

    return _VARIABLE.sub(text_of, template)


def _lookup(variable: str, scope: Scope) -> Any:
    value: Any = scope
    reached = ""
    for key in _path(variable):
        if isinstance(value, list) and isinstance(key, str) and re.fullmatch("[0-9]{1,9}", key):
            key = int(key)
        in_list = isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value)
        if not in_list and not (isinstance(value, Mapping) and key in value):
            raise Unfilled(f"{{{{ {variable} }}}} has no value: {_lack(reached, value, key)}")
        value = value[key]
        reached += f"[{key}]" if isinstance(key, int) else f".{key}" if reached else key
    return value


def _lack(reached: str, holder: Any, key: str | int) -> str:
    if (reached, key) == ("sample", "output_json"):
        return f"the answer is not JSON of at most {LEVELS} levels."
    if isinstance(holder, Mapping) and holder:
        return f"{reached} has no '{key}'. {suggest(str(key), map(str, holder))}"
    if isinstance(holder, (list, Mapping)):
        return f"{reached} is a list of {len(holder)}." if holder else f"{reached} is empty."
    return f"{reached} is {json.dumps(holder, default=str):.40}, which has no parts."


def sample_of(turns: Iterable[Action]) -> dict[str, Any]:
    """Of several turns, the text is the last that was said, and the tools are all that were called."""
    text = ""
    calls: list[Call] = []
    for turn in turns:
        text = text if turn.say is None or (turn.calls and not turn.say) else turn.say
        calls += turn.calls
    tools = []
    for number, call in enumerate(calls):
        arguments = json.dumps(untag(call.args), ensure_ascii=False, default=str) if call.raw is None else call.raw
        tools.append(
            {"id": f"call_{number}", "type": "function", "function": {"name": call.tool, "arguments": arguments}}
        )
    message = {"role": "assistant", "content": text} | ({"tool_calls": tools} if tools else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tools else "stop"}
    sample: dict[str, Any] = {"output_text": text, "output_tools": tools, "choices": [choice]}
    with contextlib.suppress(ValueError, RecursionError):
        if not is_too_deep(parsed := json.loads(text, parse_constant=_refuse)):  # Copying it would overflow the stack.
            sample["output_json"] = parsed
    return sample


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")

"""The source of a captured environment. Recorded text reaches it only as ASCII names and escaped literals."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Iterable
from typing import Any

from workbench.model.text import clip, encodable
from workbench.sdk.har.endpoints import Argument, Endpoint
from workbench.sdk.har.scrub import PLACEHOLDER

EXCHANGES = "exchanges.json"
_WIDTH = 120
_MOST_EXAMPLES = 5
_HEAD = '''\
from pathlib import Path
{typing}
from workbench import Environment, Replay, {decorators}


class {name}(Environment):
    """Recorded HTTP calls, as tools."""

    scenarios = "scenarios.yaml"

    def reset(self, scenario: dict) -> None:
        self.api = Replay(Path(__file__).with_name("{exchanges}"))
'''
_NO_CHECK = """
    # Sessions are ungraded until there is a check. Import `check` from workbench, and write one such as:
    #
    # @check
    # def answered(self) -> bool:
    #     return self.episode.reply.strip() == self.scenario["answer"]
    #
    # `self.api.writes` lists the calls that took effect, and `self.episode.called(TOOL)` a tool's calls.
"""
_NEEDLE_CHECK = '''
    @check
    def response_contains(self) -> tuple[bool, str]:
        """The final answer holds every needle. So does a pasted response."""
        missing = [needle for needle in self.scenario["needles"] if needle not in self.episode.reply]
        return not missing, f"Missing: {missing}" if missing else ""
'''


def class_name(name: str) -> str:
    words = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", name))
    reserved = keyword.iskeyword(words) or words in ("Environment", "Replay", "Path", "Any")
    return words if words.isidentifier() and not reserved else f"Recorded{words}"


def environment_source(name: str, endpoints: list[Endpoint], has_needles: bool) -> str:
    uses_any = any(argument.hint == "Any" for endpoint in endpoints for argument in endpoint.arguments)
    head = _HEAD.format(
        name=class_name(name),
        typing="from typing import Any\n" if uses_any else "",
        decorators="check, tool" if has_needles else "tool",
        exchanges=EXCHANGES,
    )
    return head + (_NEEDLE_CHECK if has_needles else _NO_CHECK) + "".join(map(_method, endpoints))


def _method(endpoint: Endpoint) -> str:
    declared = sorted(endpoint.arguments, key=lambda argument: "=" in _parameter(argument))
    lines = ["", "    @tool"]
    lines += _call(f"def {endpoint.name}", ["self", *map(_parameter, declared)], " -> dict:", 4)
    summary = _in_docstring(f"{endpoint.method} {endpoint.path}")
    if declared:
        lines += [f'        """{summary}', "", "        Args:"]
        lines += [f"            {each.name}: {_in_docstring(_description(each))}" for each in declared]
        lines.append('        """')
    else:
        lines.append(f'        """{summary}"""')
    values = [_literal(endpoint.method), _literal(endpoint.path)]
    values += [each.name for each in endpoint.arguments if each.place == "path"]
    for place in ("query", "fields"):
        members = [f"{_literal(each.key)}: {each.name}" for each in endpoint.arguments if each.place == place]
        if members or (place == "fields" and endpoint.sends_fields):
            values.append(f"{place}={{{', '.join(members)}}}")
    values += [f"body={each.name}" for each in endpoint.arguments if each.place == "body"]
    return "\n".join([*lines, *_call("return self.api.call", values, "", 8), ""])


def _call(start: str, items: list[str], end: str, indent: int) -> list[str]:
    margin, joined = " " * indent, ", ".join(items)
    if len(whole := f"{margin}{start}({joined}){end}") <= _WIDTH:
        return [whole]
    inner = [joined] if indent + 4 + len(joined) <= _WIDTH else [f"{item}," for item in items]
    return [f"{margin}{start}(", *(f"{margin}    {line}" for line in inner), f"{margin}){end}"]


def _parameter(argument: Argument) -> str:
    if not argument.required:
        return f"{argument.name}: {argument.hint}{'' if argument.hint == 'Any' else ' | None'} = None"
    first = argument.values[0]
    # The agent should not have to supply a credential that was the same in every call.
    is_fixed = isinstance(first, str) and PLACEHOLDER.fullmatch(first) and all(v == first for v in argument.values)
    return f"{argument.name}: {argument.hint}" + (f" = {_literal(first)}" if is_fixed else "")


def _description(argument: Argument) -> str:
    place = {"path": "In the path.", "query": "In the query.", "fields": "In the body.", "body": "The body."}
    examples = _distinct(argument.values)
    if not examples:
        return f"{place[argument.place]} None was recorded."
    more = ", …" if len(examples) > _MOST_EXAMPLES else ""
    return f"{place[argument.place]} Recorded: {clip(', '.join(examples[:_MOST_EXAMPLES]) + more, 70)}"


def _distinct(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(json.dumps(value, ensure_ascii=False) for value in values))


def _escaped(text: str) -> str:
    return "".join(each if each.isprintable() and each != "\\" else ascii(each)[1:-1] for each in text)


def _literal(text: str) -> str:
    return '"' + _escaped(text).replace('"', '\\"') + '"'


def _in_docstring(text: str) -> str:
    return re.sub(r'"(?=")', r'\\"', _escaped(encodable(text)))

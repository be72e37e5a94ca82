"""Searching the scenarios by every field of their rows."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import Any

from workbench.model.description import Scenario
from workbench.model.text import clip
from workbench.model.values import Json
from workbench.worker.host import Host

_FIRST_PAGE = 1000
_MOST_FIELDS = 40
_LONGEST_FIELD = 600


def search_rows(host: Host, query: str, offset: int, limit: int) -> list[Json]:
    """A page of the scenarios that hold every word of the query, each with the start of its fields."""
    found: Iterator[tuple[Scenario, dict[str, str]]]
    if not query or type(host).scenario_row is Host.scenario_row:
        found = ((each, _fields(host.scenario_row(each.id))) for each in host.scenarios(query, offset, limit))
    else:
        found = itertools.islice(_matching(host, query.casefold().split()), offset, offset + limit)
    return [
        {
            **scenario.to_json(),
            "fields": {name: clip(text, _LONGEST_FIELD) for name, text in list(fields.items())[:_MOST_FIELDS]},
        }
        for scenario, fields in found
    ]


def _every_scenario(host: Host) -> Iterator[Scenario]:
    """In growing pages, since a host may read from its first row to reach each page."""
    offset = 0
    while page := host.scenarios("", offset, max(_FIRST_PAGE, 3 * offset)):
        yield from page
        offset += len(page)


def _matching(host: Host, words: list[str]) -> Iterator[tuple[Scenario, dict[str, str]]]:
    for scenario in _every_scenario(host):
        fields = _fields(host.scenario_row(scenario.id))
        pairs = (f"{name}={text}" for name, text in fields.items())
        text = " ".join([scenario.id, scenario.summary, *pairs]).casefold()
        if all(word in text for word in words):
            yield scenario, fields


def _fields(row: Any) -> dict[str, str]:
    named = row if isinstance(row, dict) else {} if row is None else {"row": row}
    return {
        str(name): value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for name, value in named.items()
    }

"""Scenarios with the fields of their rows, for a person to choose from."""

from __future__ import annotations

from dataclasses import dataclass, field

from workbench.play.open_target import OpenTarget


@dataclass(frozen=True)
class ScenarioRow:
    id: str
    summary: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    """The start of each field, as text. Empty where the framework does not give its rows."""


def search_rows(opened: OpenTarget, query: str, offset: int, limit: int) -> list[ScenarioRow]:
    """A page of those that hold the query. All rows are searched, in a scratch instance."""
    if opened.description.scenario_count == 0:
        return []
    if opened.has_side_effects:  # A server may accept only one client, so it is asked as little as can be.
        return [ScenarioRow(each.id, each.summary) for each in opened.scenarios(query, offset, limit)]
    driver, _ = opened.instance(capture=False, by_hand=opened.loads_by_hand)
    try:
        return [ScenarioRow(**each) for each in driver.search_rows(query, offset, limit)]
    finally:
        driver.close()

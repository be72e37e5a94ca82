"""A task's graph as text: one row for each step, joined by lanes to the steps that it needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.model.rules import Stage

NODE = "*"


def direct_needs(stages: Sequence[Stage]) -> dict[str, set[str]]:
    """Without the needs that others imply, since a step often needs every earlier one."""
    above: dict[str, set[str]] = {}
    direct = {}
    for stage in stages:
        needs = {need for need in stage.needs if need in above}
        implied = {ancestor for need in needs for ancestor in above[need]}
        direct[stage.id], above[stage.id] = needs - implied, needs | implied
    return direct


def graph_rows(stages: Sequence[Stage]) -> Iterator[str]:
    """Each row holds NODE once. The stages are in an order in which they can run."""
    needs = direct_needs(stages)
    last_use = {need: position for position, stage in enumerate(stages) for need in needs[stage.id]}
    lanes: list[str | None] = []
    for position, stage in enumerate(stages):
        joined = [lane for lane, holder in enumerate(lanes) if holder in needs[stage.id]]
        lanes = [holder if holder and last_use.get(holder, -1) > position else None for holder in lanes]
        own = next((lane for lane in (*joined, *range(len(lanes))) if lanes[lane] is None), len(lanes))
        lanes[own : own + 1] = [stage.id]
        first, last = min([own, *joined]), max([own, *joined])
        row = ""
        for lane, holder in enumerate(lanes):
            if lane in joined and lane != own:
                row += ("├┼┤" if holder else "╰┴╯")[(lane > first) + (lane == last)]
            else:
                row += NODE if lane == own else "│" if holder else "─" if first < lane < last else " "
            row += "─" if first <= lane < last else " "
        yield row.rstrip()

"""The clock, the role, the triggers and the task's graph, as they stood after a step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from textual.content import Content

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.rules import Criterion, Rules, Stage, Trigger
from workbench.model.session import Recording
from workbench.model.times import format_duration, parse_time
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, heading
from workbench.ui.widgets.graph import NODE, graph_rows
from workbench.ui.widgets.pane import Pane


@dataclass(frozen=True)
class Operation:
    """What Enter does on a row: send the operation or, unless it is `complete`, put it on the action line."""

    action: Action
    complete: bool = True


class RulesPane(Document, Pane):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="This environment has no clock, triggers, roles or task graph.", id=id)

    def is_listed(self, recording: Recording | None) -> bool:
        return recording is not None and recording.steps[0].rules is not None

    def show(self, recording: Recording, index: int) -> None:
        rules = recording.rules_at(index)
        if rules is None:
            self.set_blocks([])
            return
        before = (recording.rules_at(index - 1) if index else None) or Rules()
        offered = {operation.name for operation in recording.description.operations}
        sections = (
            _checklist(rules.checklist),
            _clock(rules, before, "clock" in offered),
            _roles(rules, len(recording.tools_at(index))),
            _triggers(rules, before, "clock" in offered),
            _graph(rules.stages),
        )
        filled = filter(None, map(list, sections))
        self.set_blocks([block for section in filled for block in (Block(), *section)][1:])


def _between(start: str | None, end: str | None) -> str | None:
    with contextlib.suppress(InputError):
        if start and end and parse_time(end) > parse_time(start):
            return format_duration(parse_time(end) - parse_time(start))
    return None


def _advance(length: str) -> Operation:
    return Operation(Action(op="clock", args={"advance": length}), complete=False)


def _clock(rules: Rules, before: Rules, movable: bool) -> Iterator[Block]:
    if rules.time is not None:
        moved, operation = _between(before.time, rules.time), _advance("1h") if movable else None
        yield heading("Time")
        change = display.plain(f"+{moved}" if moved else "", display.ACCENT)
        yield Block(rules.time, "bold", item=operation, right=change)
        if movable:
            yield advice("`Enter` here, or `:clock 2h`, advances it.", item=operation)


def _roles(rules: Rules, tools: int) -> Iterator[Block]:
    if rules.role is not None:
        yield heading("Role", display.hint("`Enter` switches"))
        for role in dict.fromkeys((*rules.roles, rules.role)):
            if role == rules.role:
                yield Block(f"● {role}", "bold", right=display.plain(f"tools: {tools}", display.MUTED))
            else:
                yield Block(
                    f"○ {role}", display.MUTED, item=Operation(Action(op="role", args={"name": role})), wraps=False
                )


def _triggers(rules: Rules, before: Rules, movable: bool) -> Iterator[Block]:
    if rules.triggers:
        yield heading("Triggers")
    counts = {trigger.name: trigger.count for trigger in before.triggers}
    for trigger in rules.triggers:
        wait = _between(rules.time, trigger.due)
        item = _advance(wait) if wait and movable else trigger.source
        just_fired = trigger.count > counts.get(trigger.name, 0)
        yield Block(trigger.name, "bold" if just_fired else "", item=item, right=_standing(trigger, just_fired))
        yield Block(trigger.when + (f"; due in {wait}" if wait else ""), display.MUTED, 2, item)
        if trigger.detail:
            yield Block(trigger.detail, display.BAD if trigger.status == "failed" else display.MUTED, 2, item)


def _standing(trigger: Trigger, just_fired: bool) -> Content:
    if trigger.status == "failed" or not trigger.count:
        return display.badge(trigger.status)
    fired = display.badge("fired") + (f" ×{trigger.count}" if trigger.count > 1 else "")
    if just_fired:
        return (fired + " on this step").stylize(f"bold {display.ACCENT}")
    return display.joined(fired, display.badge("pending") if trigger.status == "pending" else None)


def _graph(stages: tuple[Stage, ...]) -> Iterator[Block]:
    if stages:
        yield heading("Task")
    for stage, row in zip(stages, graph_rows(stages), strict=True):
        left, right = (display.plain(part, display.MUTED) for part in row.split(NODE))
        kind = display.line("" if stage.type == stage.id else f" {stage.type}", display.MUTED)
        name = Content.assemble(left, display.symbol(stage.status), right, " ", display.line(stage.id), kind)
        yield Block(name, right=display.plain(stage.status, display.badge_style(stage.status)))
    # Below the graph, so that its lanes stay whole.
    for stage in stages:
        if stage.detail:
            yield Block(display.symbol(stage.status) + display.plain(f" {stage.id}: {stage.detail}", display.MUTED))


def _checklist(criteria: tuple[Criterion, ...]) -> Iterator[Block]:
    if criteria:
        yield heading("Rubric", display.hint("`Enter` marks a line"))
    for criterion in criteria:
        operation = Operation(Action(op="score", args={"criterion": criterion.id, "met": not criterion.met}))
        status = "not_evaluated" if criterion.met is None else "met" if criterion.met else "not_met"
        weight = display.plain("" if criterion.weight == 1 else f"weight {criterion.weight:g}", display.MUTED)
        yield Block(criterion.id, item=operation, right=display.joined(weight, display.badge(status)))
        yield Block(criterion.text, display.MUTED, 2, operation)

"""What a step printed, reported and raised."""

from __future__ import annotations

from collections.abc import Iterator

from textual.content import Content

from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, error_blocks, heading, text_blocks
from workbench.ui.widgets.json_lines import json_lines
from workbench.ui.widgets.pane import Pane

_MOST_STEPS_NAMED = 8


class LogPane(Document, Pane):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="Nothing has run yet.", id=id)
        self._step: Step | None = None

    def mark(self, recording: Recording, index: int) -> Content:
        step = recording.steps[index]
        return display.plain("•" if step.log or step.breaches else "", display.WARN)

    def show(self, recording: Recording, index: int) -> None:
        step = recording.steps[index]
        if step is self._step:
            return
        self._step = step
        took = display.plain(f"took {_duration(step.duration)}", display.MUTED)
        blocks = list(_blocks(step)) or [advice("It printed nothing and raised nothing."), *_elsewhere(recording)]
        self.set_blocks([heading(f"Step {index}", took), *blocks], cursor=0)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _blocks(step: Step) -> Iterator[Block]:
    errors = dict.fromkeys(error for error in (step.error, *(term.error for term in step.terms)) if error)
    for error in errors:
        yield from (Block(), Block(display.badge(error.kind).stylize("bold")), *error_blocks(error))
        if error.source:
            yield advice("`E` opens that line in your editor.", item=error.source)
    if step.breaches:
        yield from (Block(), heading("Broken contract"), *(Block(each.message, display.WARN) for each in step.breaches))
    if step.agent:
        shown = {name: value for name, value in step.agent.items() if value is not None and name != "message"}
        facts = (f"{name.replace('_', ' ')}: {value}" for name, value in shown.items())
        yield from (Block(), heading("Model"), *map(Block, facts))
    if step.log:
        yield from (Block(), heading("Output"), *text_blocks(step.log))
    if step.info not in (None, {}):
        yield from (Block(), heading("Info"), *(Block(text) for text, _ in json_lines(step.info, 40)))


def _elsewhere(recording: Recording) -> Iterator[Block]:
    noisy = [str(step.index) for step in recording.steps if step.log or step.error or step.breaches]
    if noisy:
        named = ", ".join(["…"] * (len(noisy) > _MOST_STEPS_NAMED) + noisy[-_MOST_STEPS_NAMED:])
        yield advice(f"Steps that did: {named}. `[` and `]` move between steps.")
    else:
        yield advice("Whatever the environment prints shows here. `i` goes to the action line.")

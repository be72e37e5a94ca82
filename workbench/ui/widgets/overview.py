"""What the environment declares: its prompt, tools, reward terms and ways to end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from textual.content import Content

from workbench.formats.conversation import conversation_text
from workbench.model.description import TermSpec, Tool
from workbench.model.session import Recording
from workbench.model.text import clip
from workbench.model.values import brief, show_number
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, heading
from workbench.ui.widgets.pane import Pane

_LONGEST_PROMPT = 2000


class OverviewPane(Document, Pane):
    """A tool's blocks stand for the text that starts a call of it, and a term's for its source."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="The environment has not described itself yet.", id=id)
        self._built_for: tuple[object, ...] = ()

    def show(self, recording: Recording, index: int) -> None:
        tools = recording.tools_at(index)
        if self._built_for != (recording, tools, recording.session.note):
            self._built_for = (recording, tools, recording.session.note)
            self.set_blocks(_blocks(recording, tools))


def _blocks(recording: Recording, tools: Sequence[Tool]) -> Iterator[Block]:
    about, prompt = recording.description, recording.steps[0].observation
    prompt = conversation_text(prompt) or prompt
    yield heading(about.name, display.line(f"{about.framework} {about.framework_version}", display.MUTED, 24))
    if about.summary:
        yield Block(about.summary)
    yield from (Block(note, display.WARN) for note in about.notes)
    sections = {
        "Prompt": [Block(clip(prompt, _LONGEST_PROMPT) if isinstance(prompt, str) else brief(prompt, _LONGEST_PROMPT))],
        "Tools": [*_tools(tools, ""), *([advice("`say TEXT` sends text.", item="say ")] if about.accepts_text else [])],
        "Reward": list(_terms(about.terms)) or [advice("The environment declares no terms.")],
        "It ends when": [Block(f"• {condition}") for condition in about.end_conditions],
        "Seats": [Block(f"• {seat}") for seat in about.seats],
        "Operations, which no agent has": list(_tools(about.operations, ":")),
        "Session": [Block(recording.session.id), *([Block(note)] if (note := recording.session.note) else [])],
    }
    for title, blocks in sections.items():
        if blocks:
            yield from (Block(), heading(title), *blocks)


def _tools(tools: Sequence[Tool], prefix: str) -> Iterator[Block]:
    for tool in tools:
        typed = f"{prefix}{tool.name} "
        name = display.line(prefix + tool.name, f"bold {display.ACCENT}")
        yield Block(Content.assemble(name, display.line(tool.signature[len(tool.name) :])), item=typed)
        if tool.description:
            yield Block(tool.description, display.MUTED, 2, typed)
        for argument, schema in tool.parameters.items():
            if schema.get("description"):
                yield Block(f"{argument}: {schema['description']}", display.MUTED, 2, typed)


def _terms(terms: Sequence[TermSpec]) -> Iterator[Block]:
    for term in terms:
        weight = "gate" if term.kind == "gate" else f"× {show_number(term.weight)}"
        right = display.plain(f"{weight}, {'each turn' if term.every_step else 'at the end'}")
        yield Block(term.name, "bold", right=right, item=term.source)
        if term.description:
            yield Block(term.description, display.MUTED, 2, term.source)

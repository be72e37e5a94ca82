"""The line where actions are typed."""

from __future__ import annotations

import json
from dataclasses import dataclass
from os.path import commonprefix
from typing import TYPE_CHECKING, Self

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.ui import display
from workbench.ui.terminal import edit_text
from workbench.ui.widgets import hints
from workbench.ui.widgets.completion import Completion, complete
from workbench.ui.widgets.entry import Entry
from workbench.ui.widgets.moves import Move, legend
from workbench.ui.widgets.offer import Offer

if TYPE_CHECKING:
    from workbench.ui.widgets.form import Drafts


@dataclass(frozen=True)
class _Cycle:
    """Where repeated Tab presses are among the candidates. Editing the line ends it."""

    completion: Completion
    chosen: int
    line: str
    cursor: int


class ActionLine(Widget):
    """An input with a row of hints below it. `focus()` puts the cursor in it."""

    DEFAULT_CSS = """
    ActionLine {
        height: auto;
        layout: grid; grid-size: 2; grid-columns: 3 1fr; grid-rows: 1 auto;
        & > #prompt { padding-left: 1; color: $foreground-muted; background: $foreground 5%; }
        & > Input, & > Input:focus { background: $foreground 5%; background-tint: transparent; }
        &:focus-within > #prompt { color: $text-accent; text-style: bold; background: $primary 18%; }
        &:focus-within > Input { background: $primary 18%; }
        & > #hint { column-span: 2; height: auto; min-height: 1; max-height: 3; padding: 0 1 0 3; }
    }
    """
    BINDINGS = [
        Binding("tab", "complete", "Complete", show=False, id="line.complete", tooltip="Complete a name or value."),
        Binding("shift+tab", "complete(-1)", show=False),
        Binding("f2", "form", "Form", id="line.form", tooltip="Fill in the action in a form built from its schema."),
        Binding("f4", "editor", "Edit action", show=False, id="line.editor", tooltip="Write the action in $EDITOR."),
        Binding("up", "recall(-1)", "Earlier action", show=False, id="line.earlier", tooltip="Recall what you typed."),
        Binding("down", "recall(1)", "Later action", show=False, id="line.later", tooltip="Go forward in the history."),
    ]

    @dataclass
    class Submitted(Message):
        action: Action

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._offer = Offer()
        self._entry = Entry(self._submit, self.set_text, self._play_key)
        self._hint = Static(id="hint")
        self._history: list[str] = []
        self._recalled = 0
        self._draft = ""
        self._form_drafts: Drafts = {}
        self._cycle: _Cycle | None = None
        self._complaint: tuple[str, Content] | None = None
        self._warned_of: str | None = None
        self._early: list[str] | None = []
        """What was entered before the first offer, which is needed to read it."""

    def compose(self) -> ComposeResult:
        yield Static("›", id="prompt")
        yield self._entry
        yield self._hint

    def on_mount(self) -> None:
        self.watch(self._entry, "selection", self._show_hint)

    def focus(self, scroll_visible: bool = True) -> Self:
        self._entry.focus(scroll_visible)
        return self

    @property
    def text(self) -> str:
        return self._entry.value

    @property
    def moves(self) -> list[Move]:
        return self._offer.moves

    def set_offer(self, offer: Offer) -> None:
        self._offer, self._cycle = offer, None
        early, self._early = self._early, None
        if early:
            self._submit_early(early)
        self._show_hint()

    def _submit_early(self, lines: list[str]) -> None:
        """A line that does not fit stays on show, and those after it go into the history."""
        draft, self._complaint = self.text, None
        for at, text in enumerate(lines):
            self._put(text)
            self._submit(text)
            if self.text:
                self._history += filter(None, (*lines[at + 1 :], draft))
                self._recalled = len(self._history)
                return
        self._put(draft)

    def set_text(self, text: str) -> None:
        self._put(self._offer.on_one_line(text))

    def replace_text(self, text: str) -> None:
        """What was on the line goes into the history, so that `↑` brings it back."""
        self._remember(self.text)
        self.set_text(text)

    def type(self, characters: str) -> None:
        self._entry.insert_text_at_cursor(characters)

    def _play_key(self, key: str) -> bool:
        move = next((move for move in self._offer.moves if key in move.keys), None)
        if move is not None:
            self.post_message(self.Submitted(move.action))
        return move is not None

    def _put(self, before: str, after: str = "") -> None:
        self._entry.value = before + after
        self._entry.cursor_position = len(before)

    @on(Input.Changed)
    def _changed(self, event: Input.Changed) -> None:
        event.stop()
        self._show_hint()

    def on_resize(self) -> None:
        self._show_hint()

    def _show_hint(self) -> None:
        if not self._entry.is_mounted:
            return
        if self._complaint and self._complaint[0] != self.text:
            self._complaint = self._warned_of = None
        width = max(20, self.size.width - 4)
        if self._complaint:
            self._hint.update(self._complaint[1])
            return
        keys = None if self.text else legend(self._offer.moves, self._offer.legal, width)
        hint = keys or self._advice(width).truncate(width, ellipsis=True)
        if isinstance(shown := self._hint.content, Content) and hint.is_same(shown):
            return
        # A new layout on every key would cost more than the rest of the key's work.
        self._hint.update(hint, layout=self._hint.size.height != hint.plain.count("\n") + 1)

    def _advice(self, width: int) -> Content:
        if cycle := self._current_cycle():
            return hints.candidate_row(cycle.completion.candidates, cycle.chosen, width)
        if self.text.lstrip().startswith("{"):
            return display.hint('JSON: {"tool": NAME, "args": {…}} · {"say": TEXT, "calls": […]} · `F4` opens $EDITOR')
        found = complete(self.text[: self._entry.cursor_position], self._offer)
        if found.candidates and (found.of_value or found.tool is None):
            return hints.candidate_row(found.candidates, None, width)
        if found.tool is not None:
            values = [each for each in found.candidates if not each.text.endswith("=")] if found.argument else []
            return hints.signature_row(found.tool, found.argument, width, values)
        return display.hint(
            "To reply in words, begin with `say`." if self._offer.accepts_text else "`F2` lists the tools."
        )

    def _current_cycle(self) -> _Cycle | None:
        cycle = self._cycle
        return cycle if cycle and (cycle.line, cycle.cursor) == (self.text, self._entry.cursor_position) else None

    def action_complete(self, direction: int = 1) -> None:
        cursor, cycle = self._entry.cursor_position, self._current_cycle()
        found = cycle.completion if cycle else complete(self.text[:cursor], self._offer)
        texts = [candidate.text for candidate in found.candidates]
        if not texts:
            return
        head, typed, tail = self.text[: found.start], self.text[found.start : cursor], self.text[cursor:]
        shared = commonprefix(texts)  # noqa: RUF071 (these are not paths)
        if len(texts) == 1 or (cycle is None and shared.startswith(typed) and shared != typed):
            self._put(head + shared, tail)
        else:
            chosen = (cycle.chosen + direction) % len(texts) if cycle else 0
            self._put(head + texts[chosen].rstrip(), tail)
            self._cycle = _Cycle(found, chosen, self.text, self._entry.cursor_position)
        self._show_hint()

    def action_recall(self, direction: int) -> None:
        if self._recalled == len(self._history):
            self._draft = self.text
        self._recalled = max(0, min(self._recalled + direction, len(self._history)))
        self._put([*self._history, self._draft][self._recalled])

    def _submit(self, text: str) -> None:
        if self._early is not None and text.strip():
            self._early.append(text)
            self._put("")
            self._complain(display.line(f"Waiting for the environment: {', '.join(self._early)}", display.MUTED, 180))
            return
        if not text.strip() or (action := self._parsed(text)) is None:
            return
        if self._warned_of != text and (objection := self._offer.objection(action)):
            self._warned_of = text
            self._complain(
                display.line(f"? {objection} ", display.WARN, 180) + display.hint("`enter` sends it anyway.")
            )
        else:
            self._send(action, text)

    def _parsed(self, text: str) -> Action | None:
        try:
            return self._offer.parse(text)
        except InputError as error:
            message = display.line(f"✗ {error.message} ", display.BAD, 140)
            self._complain(message + display.line(error.hint, display.MUTED))
            return None

    def _complain(self, complaint: Content) -> None:
        self._complaint = (self.text, complaint)
        self._show_hint()

    def _remember(self, typed: str) -> None:
        if typed.strip() and self._history[-1:] != [typed.strip()]:
            self._history.append(typed.strip())
        self._recalled, self._warned_of = len(self._history), None

    def _send(self, action: Action, typed: str) -> None:
        self._remember(typed)
        self._put("")
        self.post_message(self.Submitted(action))

    def action_form(self) -> None:
        from workbench.ui.widgets.form import ActionForm

        def send(action: Action | None) -> None:
            if action is not None:
                self._send(action, self._offer.format(action))

        self.app.push_screen(ActionForm(self._offer, self.text, self._form_drafts), send)

    def action_editor(self) -> None:
        text, suffix = self.text, ".txt"
        try:
            action = self._offer.parse(text)
        except InputError:
            pass
        else:
            if action.say is not None and action == Action(say=action.say):
                text = f"say {action.say}"
            else:
                text, suffix = json.dumps(action.to_json(), indent=2, ensure_ascii=False), ".json"
        if (edited := edit_text(self.app, text, suffix)) is not None:
            self.set_text(edited)
            self.focus()
            if edited.strip():
                self._parsed(self.text)

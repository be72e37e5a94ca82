"""Form fields for single values. Each gives back tagged JSON, or MISSING when it was left out."""

from __future__ import annotations

import json
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Select, Static, TextArea

from workbench.model import schema
from workbench.model.pointer import MISSING
from workbench.model.schema import Schema
from workbench.model.text import visible
from workbench.model.values import Json, brief, same, tag_numbers
from workbench.ui import display
from workbench.ui.widgets.hints import describe

_LABEL_WIDTH = 18


@dataclass(frozen=True)
class Slot:
    """A place in a tool's arguments, and what it holds at first."""

    name: str
    schema: Schema
    root: Schema
    initial: Json = MISSING
    required: bool = True
    depth: int = 0


class Unread(str):
    """In a draft: the text of a field that is not a value yet."""


class FieldError(Exception):
    def __init__(self, field: Field, problem: str) -> None:
        super().__init__(f"{field.slot.name or 'This field'} {problem}")
        self.field = field


class Field(Widget):
    DEFAULT_CSS = """
    Field {
        height: auto;
        & > .row > .name { text-wrap: nowrap; text-overflow: ellipsis; padding-right: 1; }
        & > .row:focus-within > .name { color: $text-accent; text-style: bold; }
        & > .row > TextArea { height: auto; max-height: 50vh; scrollbar-size: 0 1; }
        & > .row > Select { width: 1fr; }
        & > .row > Select > SelectCurrent { background: $foreground 8%; }
        & > .row > Select:focus > SelectCurrent { background: $primary 25%; }
    }
    """

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self.slot = slot

    def value(self) -> Json:
        raise NotImplementedError

    def draft(self) -> Json:
        """The value so far, with the text of the parts that cannot be read yet."""
        try:
            return self.value()
        except FieldError:
            texts = [*(each.value for each in self.query(Input)), *(each.text for each in self.query(TextArea))]
            return Unread(texts[0]) if texts and texts[0].strip() else MISSING

    def render(self) -> str:
        return ""  # Textual would show the class's name in a group that has no fields.

    def row(self, *controls: Widget) -> Horizontal:
        """The field's name, indented so that the controls of nested fields line up, then its controls."""
        slot = self.slot
        indent = "  " * min(slot.depth, 5)
        name = Static(display.line(indent + slot.name + ("" if slot.required else "?")), classes="name")
        name.styles.width = _LABEL_WIDTH
        return Horizontal(name, *controls, classes="row")

    @property
    def about(self) -> str:
        """The type, description and limits, on one line."""
        slot = self.slot
        kind = "" if schema.choices(slot.schema, slot.root) else schema.type_label(slot.schema, slot.root)
        return display.line(" · ".join(filter(None, [kind, " ".join(describe(slot.schema).split())]))).plain


class _Area(TextArea):
    def __init__(self, text: str, placeholder: str) -> None:
        super().__init__(text, compact=True, highlight_cursor_line=False, placeholder=display.line(placeholder))

    def on_mount(self) -> None:
        self.move_cursor((0, 0) if self.document.line_count > 1 else self.document.end)


class TextField(Field):
    """Text of any number of lines."""

    def compose(self) -> ComposeResult:
        yield self.row(_Area(self.slot.initial if isinstance(self.slot.initial, str) else "", self.about))

    def value(self) -> Json:
        text = self.query_one(TextArea).text
        return text if text or self.slot.required or self.slot.initial == "" else MISSING


class JsonField(Field):
    """Any value, for what the other fields cannot hold."""

    def compose(self) -> ComposeResult:
        initial, text = self.slot.initial, ""
        if isinstance(initial, Unread):
            text = str(initial)
        elif initial is not MISSING:
            text = json.dumps(initial, ensure_ascii=False, indent=2 if isinstance(initial, dict) else None)
            if visible(text) != text or "\ufeff" in text:
                text = json.dumps(initial)
        yield self.row(_Area(text, f"JSON · {self.about}"))

    def value(self) -> Json:
        text = self.query_one(TextArea).text
        if not text.strip() and not self.slot.required:
            return MISSING
        try:
            return tag_numbers(json.loads(text, strict=False))
        except (ValueError, RecursionError) as error:
            raise FieldError(self, f'is not JSON: {error}. Text goes in "quotes".') from None


class NumberField(Field):
    def compose(self) -> ComposeResult:
        text = "" if self.slot.initial is MISSING else json.dumps(self.slot.initial)
        yield self.row(Input(text, placeholder=self.about, compact=True))

    def value(self) -> Json:
        text = self.query_one(Input).value.strip()
        if not text and not self.slot.required:
            return MISSING
        for kind in (int, float):
            try:
                return tag_numbers(kind(text))
            except ValueError:
                continue
        raise FieldError(self, "needs a number.")


class ChoiceField(Field):
    def __init__(self, slot: Slot, choices: list[Json]) -> None:
        super().__init__(slot)
        self._choices = choices if slot.required else [MISSING, *choices]

    def compose(self) -> ComposeResult:
        labels = [
            display.line("(leave out)", display.MUTED)
            if choice is MISSING
            else display.line(choice if isinstance(choice, str) and choice else brief(choice), limit=60)
            for choice in self._choices
        ]
        chosen = next((at for at, choice in enumerate(self._choices) if same(choice, self.slot.initial)), 0)
        options = [(label, position) for position, label in enumerate(labels)]
        yield self.row(Select(options, value=chosen, allow_blank=False, compact=True))

    def value(self) -> Json:
        return self._choices[self.query_one(Select).selection or 0]

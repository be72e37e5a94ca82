"""A form for one action, built from the tool's schema."""

from __future__ import annotations

from dataclasses import dataclass, replace

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Input, Select, Static, TextArea

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.pointer import MISSING
from workbench.model.schema import resolve
from workbench.model.text import visible
from workbench.model.values import Json
from workbench.ui import display
from workbench.ui.screens.dialog import Dialog, buttons
from workbench.ui.terminal import edit_text
from workbench.ui.widgets.completion import complete
from workbench.ui.widgets.fields import Field, FieldError, JsonField, Slot, TextField, Unread
from workbench.ui.widgets.file_text import file_arguments, file_text
from workbench.ui.widgets.groups import ObjectField, focus_first
from workbench.ui.widgets.offer import FINISH, SAY, Offer


@dataclass(frozen=True)
class Draft:
    began: Json
    """The arguments that the form began with."""
    values: Json
    cursor: tuple[int, tuple[int, int]] | None
    """Which text field had the focus, and the row and column in it."""


Drafts = dict[str, Draft]
"""By command, the newest last."""


class ActionForm(Dialog[Action]):
    """Starts from what is on the line or from a draft, and dismisses with the action to send."""

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    ActionForm {
        & > #frame { width: 112; }
        #picker > .label { width: 18; }
        #tool { width: 1fr; }
        #tool > SelectCurrent { background: $foreground 8%; text-style: bold; }
        #tool:focus > SelectCurrent { background: $primary 25%; }
        #summary { max-height: 3; margin: 0 0 1 18; color: $foreground-muted; }
        #fields { height: auto; min-height: 1; }
        #status { height: 2; margin-top: 1; }
        .buttons { margin-top: 0; }
    }
    """
    BINDINGS = [
        Binding("ctrl+j,ctrl+s", "submit", "Send", id="form.send", priority=True, tooltip="Send the action."),
        Binding("f2", "pick", "Tool", id="form.tool", tooltip="Choose another tool."),
        Binding("ctrl+r", "raw", "JSON", id="form.raw", tooltip="Switch between fields and raw JSON arguments."),
        Binding("f4", "editor", "Editor", id="form.editor", tooltip="Write this field's text in $EDITOR."),
    ]
    _ROWS_AROUND_FIELDS = 12

    def __init__(self, offer: Offer, line: str = "", drafts: Drafts | None = None) -> None:
        super().__init__("Action")
        self._drafts = {} if drafts is None else drafts
        self._untouched: Json = None
        self._cursor: tuple[int, tuple[int, int]] | None = None
        self._file_text = ""
        self._offer = offer
        self._commands = offer.commands
        self._seat: str | None = None
        self._partial = False
        self._faulty: Field | None = None
        self._warned_of: Action | None = None
        self._typed, self._arguments = self._read(line)
        if not line.strip():
            self._typed = next((name for name in reversed(self._drafts) if name in self._commands), None)
        self._command = self._typed or next(iter(self._commands))

    def _read(self, line: str) -> tuple[str | None, dict[str, Json]]:
        """The command and arguments on the line, as far as it can be read."""
        found = complete(line, self._offer)
        # A line that stops in the middle of an argument still has the ones before it.
        for text in (line, line.rpartition(f" {found.argument}=")[0]):
            try:
                action = self._offer.parse(text)
            except InputError:
                continue
            self._seat = action.seat
            self._partial = len(action.calls) + (action.say is not None) > 1 or any(c.raw for c in action.calls)
            arguments = action.calls[0].args if action.calls else action.args
            command = action.calls[0].tool if action.calls else action.label
            if action.calls and command in ("say", "finish"):
                command = f":call {command}"
            if command in self._commands:
                if text.endswith(f" {found.argument}="):
                    arguments = {key: value for key, value in arguments.items() if key != found.argument}
                return command, {"text": action.say} if command == "say" else arguments
        named = [name for name, tool in self._commands.items() if tool is found.tool]
        begun = [
            candidate.label for candidate in found.candidates if line.strip() and candidate.label in self._commands
        ]
        return next(iter(named + begun), None), {}

    def compose_body(self) -> ComposeResult:
        options = [(display.line(name, limit=60), name) for name in self._commands]
        picker = Select(options, value=self._command, allow_blank=False, compact=True, id="tool")
        yield Horizontal(Static("tool", classes="label"), picker, id="picker", classes="row")
        yield Static(id="summary")
        if self._partial:
            yield Static(display.line("? A form holds one call, so the rest of the line is left out.", display.WARN))
        yield VerticalScroll(id="fields", can_focus=False)
        yield Static(id="status")
        yield buttons("Send")

    async def on_mount(self) -> None:
        await self._begin()
        if self._typed or len(self._offer.tools) + self._offer.accepts_text == 1:
            self._enter_fields()
        else:
            self.call_after_refresh(self.action_pick)

    def on_resize(self, event: events.Resize) -> None:
        self.query_one("#fields").styles.max_height = max(
            3, event.size.height - self._ROWS_AROUND_FIELDS - self._partial
        )

    async def _begin(self) -> None:
        """Show the command's draft, unless the line now gives other arguments than it began with."""
        self._file_text = ""
        given = self._arguments if self._command == self._typed else {}
        draft = self._drafts.get(self._command)
        if draft is not None and given in ({}, draft.began):
            self._began, self._untouched, self._cursor = draft.began, None, draft.cursor
            await self._build(draft.values, raw=isinstance(draft.values, Unread))
            self.query_one("#frame").border_subtitle = "your draft"
        else:
            self._began = given
            await self._build(given)
            self._fill_file()
            self._untouched = self._root.draft()
            self.query_one("#frame").border_subtitle = ""

    def _keep_draft(self) -> None:
        if (draft := self._root.draft()) != self._untouched:
            self._drafts.pop(self._command, None)
            if draft is not MISSING:
                areas = enumerate(self.query(TextArea))
                cursor = next(((at, area.cursor_location) for at, area in areas if area is self.focused), None)
                self._drafts[self._command] = Draft(self._began, draft, cursor)

    def close(self, result: Action | None) -> None:
        if result is None and self.is_active and self.query("#fields Field"):
            self._keep_draft()
        super().close(result)

    def _fill_file(self) -> None:
        """Put the file's present text in the field that would replace it, unless the user has written there."""
        names = file_arguments(self._commands[self._command])
        fields = {each.slot.name: each for each in self._root.query_children(TextField)}
        if names is None or not fields.keys() >= set(names):
            return
        path, area = (fields[name].query_one(TextArea) for name in names)
        area.soft_wrap, area.show_line_numbers = False, True
        text = file_text(self._offer.state(), path.text.strip()) or ""
        # The field would change a control character, and so the file.
        if area.text in ("", self._file_text) and text != self._file_text and visible(text) == text:
            area.text = self._file_text = text

    async def _build(self, arguments: Json, raw: bool = False) -> None:
        tool = self._commands[self._command]
        self.query_one("#summary", Static).update(display.plain(" ".join(tool.description.split())))
        slot = Slot("", resolve(tool.input_schema, tool.input_schema), tool.input_schema, arguments)
        free_form = tool is not FINISH and not tool.parameters and "properties" not in tool.input_schema
        self._root = JsonField(replace(slot, name="arguments")) if raw or free_form else ObjectField(slot)
        fields = self.query_one("#fields")
        await fields.remove_children()
        await fields.mount(self._root)
        self._say(Content())

    def _enter_fields(self) -> None:
        areas, cursor, self._cursor = list(self.query(TextArea)), self._cursor, None
        if cursor is not None and cursor[0] < len(areas):
            areas[cursor[0]].focus().move_cursor(cursor[1])
            return
        unfilled = (field for field in self._root.query_children(Field) if field.slot.initial in (MISSING, ""))
        if not focus_first(next((field for field in unfilled if field.slot.required), self._root)):
            self.query_one("#confirm").focus()

    def _say(self, status: Content) -> None:
        self.query_one("#status", Static).update(status)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        field = next((node for node in event.widget.ancestors if isinstance(node, Field)), None)
        if field is not None and field.is_mounted and field in self._root.children:
            self._fill_file()
        if field is not None and field is not self._faulty:
            self._say(display.plain(field.about, display.MUTED))

    @on(Select.Changed, "#tool")
    async def _picked(self, event: Select.Changed) -> None:
        if event.value != self._command:
            self._keep_draft()
            self._command = str(event.value)
            await self._begin()
            self._enter_fields()

    def action_pick(self) -> None:
        picker = self.query_one("#tool", Select)
        picker.focus()
        picker.call_later(picker.action_show_overlay)

    def _values(self) -> dict[str, Json] | None:
        try:
            values = self._root.value()
            if not isinstance(values, dict):
                raise FieldError(self._root, "must be a JSON object.")
        except FieldError as error:
            self._faulty = error.field
            focus_first(error.field)
            self._say(display.plain(f"✗ {error}", display.BAD))
            return None
        return values

    async def action_raw(self) -> None:
        raw = not isinstance(self._root, JsonField)
        values = self._root.draft() if raw else self._values()
        if values is not None:
            await self._build(values, raw)
            self._enter_fields()

    def action_editor(self) -> None:
        area = self.focused
        if not isinstance(area, TextArea):
            self._say(display.hint("Go to a text field first."))
        elif (text := edit_text(self.app, area.text)) is not None:
            area.text = visible(text)

    @on(Input.Submitted)
    @on(Button.Pressed, "#confirm")
    def action_submit(self) -> None:
        if (values := self._values()) is None:
            return
        action = replace(self._action(values), seat=self._seat)
        if action != self._warned_of and (objection := self._offer.objection(action)):
            self._warned_of = action
            self._say(display.line(f"? {objection} ", display.WARN, 120) + display.hint("`^j` sends it anyway."))
        else:
            self._drafts.pop(self._command, None)
            self.close(action)

    def _action(self, values: dict[str, Json]) -> Action:
        tool = self._commands[self._command]
        if tool is SAY:
            return Action(say=str(values.get("text", "")))
        if tool is FINISH:
            return Action(finish=True)
        is_operation = any(tool is operation for operation in self._offer.operations)
        return Action(op=tool.name, args=values) if is_operation else Action.call(tool.name, values)

"""The frame that every dialog shares, and the smallest dialogs."""

from __future__ import annotations

from typing import TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from workbench.model.errors import WorkbenchError
from workbench.ui import display
from workbench.ui.keybar import KeyBar
from workbench.ui.widgets.rows import ItemRows, Rows

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """A titled box. Subclasses give `compose_body`; Escape dismisses with None."""

    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: $background 70%;
        & > #frame {
            width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
            background: $background; border: round $primary;
            border-title-color: $text-primary; border-title-style: bold;
        }
        .buttons { height: 1; margin-top: 1; align-horizontal: right; }
        .buttons Button { margin-left: 2; min-width: 10; }
        .row { height: auto; }
        .label { width: 12; color: $foreground-muted; }
        Input, TextArea { width: 1fr; padding: 0; background: $foreground 8%; }
        Input:focus, TextArea:focus { background: $primary 25%; }
        VerticalScroll { scrollbar-size-vertical: 1; }
    }
    """
    BINDINGS = [Binding("escape", "cancel", "Close", id="dialog.close", tooltip="Close this and change nothing.")]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = display.line(self.heading)
            yield from self.compose_body()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    @on(Button.Pressed, "#cancel")
    def action_cancel(self) -> None:
        self.close(None)

    def close(self, result: T | None) -> None:
        """Dismiss, once: a second key press may already be on its way."""
        if self.is_active:
            self.dismiss(result)


def buttons(confirm: str, danger: bool = False) -> Horizontal:
    """Cancel, and the button with the id `confirm`."""
    return Horizontal(
        Button("Cancel", id="cancel", compact=True),
        Button(confirm, "error" if danger else "primary", id="confirm", compact=True),
        classes="buttons",
    )


def labelled(label: str, field: Input) -> Horizontal:
    return Horizontal(Static(label, classes="label", markup=False), field, classes="row")


def error_text(error: WorkbenchError) -> Content:
    return display.joined(display.plain(f"✗ {error.message}", display.BAD), display.plain(error.hint), separator="\n")


class ConfirmDialog(Dialog[bool]):
    """Asks before something that cannot be undone. Enter alone declines."""

    AUTO_FOCUS = "#cancel"
    DEFAULT_CSS = "ConfirmDialog VerticalScroll { height: auto; max-height: 16; }"
    BINDINGS = [
        Binding("y", "confirm", "Yes", id="confirm.yes", tooltip="Go ahead."),
        Binding("n", "cancel", "No", id="confirm.no", tooltip="Change nothing."),
    ]

    def __init__(self, heading: str, question: Content, verb: str) -> None:
        super().__init__(heading)
        self._question, self._verb = question, verb

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(self._question))
        yield buttons(self._verb, danger=True)

    @on(Button.Pressed, "#confirm")
    def action_confirm(self) -> None:
        self.close(True)


class PromptDialog(Dialog[str]):
    """Asks for one line of text."""

    def __init__(self, heading: str, advice: str, verb: str, value: str = "") -> None:
        super().__init__(heading)
        self._advice, self._verb, self._value = advice, verb, value

    def compose_body(self) -> ComposeResult:
        yield Static(display.hint(self._advice))
        yield Input(display.line(self._value).plain, compact=True)
        yield buttons(self._verb)

    @on(Input.Submitted)
    @on(Button.Pressed, "#confirm")
    def _confirm(self) -> None:
        if text := self.query_one(Input).value.strip():
            self.close(text)


class _Choices(ItemRows[str]):
    BINDINGS = [Binding("enter", "choose", "Choose", id="choice.choose", tooltip="Take this one.")]

    def row(self, index: int, width: int) -> Content:
        return display.line(self.items[index])

    def copy_text(self, index: int) -> str:
        return self.items[index]


class ChoiceDialog(Dialog[str]):
    """Asks for one of a list."""

    DEFAULT_CSS = "ChoiceDialog _Choices { max-height: 14; margin-top: 1; border: none; }"

    def __init__(self, heading: str, question: str, choices: list[str]) -> None:
        super().__init__(heading)
        self._question, self._choices = question, _Choices()
        self._choices.items, self._choices.styles.height = choices, len(choices)

    def compose_body(self) -> ComposeResult:
        yield from (Static(display.plain(self._question)), self._choices)

    def on_mount(self) -> None:
        self._choices.rows_changed(0)

    @on(Rows.Chosen)
    def _chosen(self) -> None:
        self.close(self._choices.current)


class ErrorDialog(Dialog[None]):
    """An error with its next step, and its traceback or log."""

    DEFAULT_CSS = """
    ErrorDialog > #frame { width: 100; border: round $error; border-title-color: $text-error; }
    ErrorDialog VerticalScroll { height: auto; max-height: 75vh; }
    """
    BINDINGS = [
        Binding("enter", "cancel", "Close", show=False),
        Binding("y", "copy", "Copy", id="error.copy", tooltip="Copy the error and its detail."),
    ]

    def __init__(self, heading: str, error: WorkbenchError) -> None:
        super().__init__(heading)
        self.error = error

    def compose_body(self) -> ComposeResult:
        # The end of a traceback is the part that matters.
        detail = display.plain(self.error.detail[-8000:].rstrip(), display.MUTED)
        yield VerticalScroll(Static(display.joined(error_text(self.error), detail, separator="\n\n")))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(f"{self.error}\n{self.error.detail}".strip())
        self.notify("Copied.", timeout=2)

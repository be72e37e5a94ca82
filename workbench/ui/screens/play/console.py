"""Python against the state after one step, in a scratch instance."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from workbench.model.session import Recording
from workbench.model.trace import Evaluation
from workbench.play.scratch import Console
from workbench.ui import display
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.widgets.document import Block, Document, advice
from workbench.ui.widgets.sheet import Sheet

_INTRODUCTION = "`self` is the environment, and its attributes are names here. Nothing you do changes the episode."


class ConsoleScreen(Sheet):
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "ConsoleScreen Input, ConsoleScreen Input:focus { padding: 0 1; background: $primary 18%; }"
    BINDINGS = [
        Binding("up", "recall(-1)", "Earlier line", id="console.earlier", tooltip="Recall what you typed."),
        Binding("down", "recall(1)", "Later line", show=False, id="console.later", tooltip="Go forward again."),
    ]

    def __init__(self, play: PlayBase, recording: Recording, history: list[str]) -> None:
        super().__init__(f"Python after step {play.index}")
        self._play, self._recording, self._index = play, recording, play.index
        self._history, self._recalled = history, len(history)
        self.document = Document([advice(_INTRODUCTION)])
        self._entry = Input(placeholder="An expression or a statement", compact=True, select_on_focus=False)
        self._scratch: Console | None = None
        self._unanswered = 0

    def body(self) -> Iterator[Widget]:
        yield from (self.document, self._entry)

    def on_unmount(self) -> None:
        if self._scratch is not None:
            threading.Thread(target=self._scratch.close, daemon=True).start()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not (code := event.value.strip()):
            return
        self._history.append(code)
        self._recalled, self._unanswered = len(self._history), self._unanswered + 1
        self._entry.clear()
        self._entry.placeholder = "Running… Escape interrupts"
        self._play.perform(
            "Evaluating",
            lambda: self._evaluate(code),
            lambda answer: self._answered(code, answer),
            lambda error: self._answered(code, Evaluation(error=str(error))),
            droppable=False,
        )

    def _evaluate(self, code: str) -> Evaluation:
        if self._scratch is None:
            self._scratch = Console(self._play.player.opened, self._recording, self._index)
        return self._scratch.evaluate(code)

    def _answered(self, code: str, answer: Evaluation) -> None:
        blocks = list(self.document.blocks)
        if len(blocks) == 1 and self._scratch and (difference := self._scratch.difference):
            blocks.append(Block(f"≠ This instance differs from the record at {difference}", display.BAD))
        position = len(blocks)
        blocks.append(Block(f">>> {code}", f"bold {display.ACCENT}"))
        parts = ((answer.output, display.MUTED), (answer.value, ""), (answer.error, display.BAD))
        self.document.set_blocks([*blocks, *(Block(text, style) for text, style in parts if text)])
        self.document.show_from(position)
        self._unanswered -= 1
        if not self._unanswered:
            self._entry.placeholder = ""

    def action_recall(self, direction: int) -> None:
        self._recalled = max(0, min(self._recalled + direction, len(self._history)))
        self._entry.value = [*self._history, ""][self._recalled]
        self._entry.action_end()

    def action_back(self) -> None:
        if self._unanswered:
            self._play.cancel()
        else:
            super().action_back()

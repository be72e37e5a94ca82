"""The State pane: changes above, the tree below, and the keys that act on a path."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input, Static
from textual.worker import get_current_worker

from workbench.model import pointer
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.model.values import Json
from workbench.ui import display
from workbench.ui.widgets.changes import ChangeList
from workbench.ui.widgets.json_lines import to_json
from workbench.ui.widgets.pane import Pane
from workbench.ui.widgets.rows import Rows
from workbench.ui.widgets.state_nodes import Node, search
from workbench.ui.widgets.state_tree import StateTree
from workbench.ui.widgets.timeline import Timeline

_MOST_MATCHES = 1000
_KEYS = "`/` find  `+` watch  `o` last write  `=` what if"


class StatePane(Vertical, Pane):
    DEFAULT_CSS = """
    StatePane {
        & > Static { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
        & > ChangeList { max-height: 40%; border-bottom: solid $foreground 20%; }
        & > Input { display: none; margin: 0 1; }
        &.searching > Input { display: block; }
    }
    """
    BINDINGS = [
        Binding("slash", "search", "Find in state", show=False, id="state.find", tooltip="Search names and values."),
        Binding("escape", "stop_search", "Stop finding", show=False, id="state.back", tooltip="Show the tree again."),
        Binding("plus", "watch", "Watch", show=False, id="state.watch", tooltip="Pin this path on top, or unpin it."),
        Binding("o", "origin", "Last write", show=False, id="state.origin", tooltip="Go to the step that wrote this."),
        Binding(
            "equals_sign", "edit", "What if", show=False, id="state.edit", tooltip="Try another value, in a branch."
        ),
        Binding("v", "view", "View value", show=False, id="state.view", tooltip="Show the whole value, table or diff."),
        Binding("y", "copy_value", "Copy value", show=False, priority=True, id="state.copy", tooltip="Copy the value."),
        Binding("Y", "copy_path", "Copy path", show=False, id="state.copy_path", tooltip="Copy the JSON Pointer."),
    ]

    @dataclass
    class EditRequested(Message):
        path: str
        value: Json

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.watches: list[str] = []
        self.changes, self.nodes = ChangeList(), StateTree()
        self._title, self._status = Static(), Static()
        self._finder = Input(placeholder="Find a name, a path or a value", compact=True)
        self._shown: tuple[Recording, int] | None = None
        self._state: Json = None
        self._read: frozenset[str] = frozenset()
        self._changed: set[str] = set()
        self._steps_noted = 0

    def compose(self) -> ComposeResult:
        yield from (self._title, self.changes, self._finder, self.nodes, self._status)

    @property
    def focus_target(self) -> Rows:
        return self.nodes

    def show(self, recording: Recording, index: int) -> None:
        if self._shown is None or self._shown[0] is not recording:
            self._changed, self._steps_noted = set(), 0
        steps = recording.steps[self._steps_noted :]
        self._changed |= {"/" + each.path.split("/", 2)[1] for step in steps for each in step.changes if each.path}
        self._steps_noted += len(steps)
        self._shown, self._state = (recording, index), recording.state_at(index)
        changes = recording.steps[index].changes
        count = display.plain(f"({len(changes):,})", display.MUTED) if changes else None
        title = display.plain(f"Changed by step {index}" if index else "Step 0", f"bold {display.PRIMARY}")
        self._title.update(display.joined(title, count, separator=" "), layout=False)
        self.changes.show(recording, index, self.watches)
        self.changes.display = self._state is not None
        self.nodes.show(self._state, changes, self._changed, self._read)
        self._search()

    def set_read(self, names: frozenset[str]) -> None:
        """The names that the reward reads, which are listed early."""
        self._read = names
        if self._shown:
            self.show(*self._shown)

    @property
    def path(self) -> str | None:
        """The path under the cursor."""
        entry = self.changes.change if self.changes.has_focus else self.nodes.node
        return entry.path if entry else None

    def go_to(self, path: str) -> None:
        self._close_finder()
        self.nodes.go_to(path)
        self.nodes.focus()

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        event.stop()
        change, path = self.changes.change, self.path
        if path is None:
            return
        in_tree = event.rows is self.nodes and not self.has_class("searching")
        is_text = (
            event.rows is self.changes
            and change
            and isinstance(change.old if change.op == "remove" else change.new, str)
        )
        if in_tree or is_text:
            self.action_view()
        else:
            self.go_to(path)

    def on_rows_overrun(self, event: Rows.Overrun) -> None:
        if event.rows is self.changes and event.index > 0:
            self.nodes.focus()
        elif event.rows is self.nodes and event.index < 0:
            (self._finder if self.has_class("searching") else self.changes).focus()

    def action_search(self) -> None:
        self.add_class("searching")
        self._finder.focus()

    def action_stop_search(self) -> None:
        if not self.has_class("searching"):
            raise SkipAction
        self.go_to(self.path or "")

    def _close_finder(self) -> None:
        self.remove_class("searching")
        self._finder.clear()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._search()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.nodes.focus()

    def _search(self) -> None:
        if query := self._finder.value.lower():
            self.run_worker(
                functools.partial(self._find, self._state, query), group="find", exclusive=True, thread=True
            )
            return
        self.workers.cancel_group(self, "find")
        notes = " ".join(self._shown[0].description.notes) if self._shown else ""
        self.nodes.empty = "The state is empty." if self._state is not None else f"This target shows no state. {notes}"
        if self._shown and self._shown[0].lacks_state:
            self.nodes.empty = "The state was not recorded. `b` branches, which replays the episode and shows it."
        self.nodes.show_matches(None)
        self._status.update(display.hint(_KEYS), layout=False)

    def _find(self, state: Json, query: str) -> None:
        worker, found = get_current_worker(), list[Node]()
        for node in search(state, query):
            if worker.is_cancelled or len(found) > _MOST_MATCHES:
                break
            if node is not None:
                found.append(node)
        if not worker.is_cancelled:
            self.app.call_from_thread(self._found, state, query, found)

    def _found(self, state: Json, query: str, found: list[Node]) -> None:
        if state is self._state and query == self._finder.value.lower():
            count = f"Over {_MOST_MATCHES:,}" if len(found) > _MOST_MATCHES else f"{len(found):,}"
            self.nodes.empty = "Nothing matches. `Esc` shows the tree again."
            self.nodes.show_matches(found[:_MOST_MATCHES])
            self._status.update(display.hint(f"{count} found. `Enter` goes there, `Esc` back."), layout=False)

    def action_watch(self) -> None:
        if (path := self.path) and self._shown:
            self.watches = (
                [each for each in self.watches if each != path] if path in self.watches else [*self.watches, path]
            )
            self.show(*self._shown)

    def action_origin(self) -> None:
        if (path := self.path) and self._shown:
            recording, index = self._shown
            step = recording.last_write(path, index)
            ago = "this step" if step == index else f"{counted(index - step, 'step')} before step {index}"
            said = f"was last written by step {step}, {ago}" if step else "has not changed since the reset"
            self.notify(display.line(f"{path} {said}.").plain, markup=False)
            self.go_to(path)
            self.post_message(Timeline.StepSelected(step))

    def action_edit(self) -> None:
        if path := self.path:
            self.post_message(self.EditRequested(path, pointer.lookup(self._state, path)))

    def action_view(self) -> None:
        from workbench.ui.widgets.value_screen import ValueScreen

        if (path := self.path) and self._shown:
            recording, index = self._shown
            before, after = (pointer.lookup(recording.state_at(at), path) for at in (max(0, index - 1), index))
            if (
                self.changes.has_focus
                and (change := self.changes.change)
                and (change.op in ("add", "remove") or before is pointer.MISSING)
            ):
                before, after = change.old, change.new
            self.app.push_screen(ValueScreen(path, index, before, after))

    def action_copy_value(self) -> None:
        if self._finder.has_focus:
            raise SkipAction
        if path := self.path:
            change = self.changes.change if self.changes.has_focus else None
            value = change.old if change and change.op == "remove" else pointer.lookup(self._state, path)
            if value is not pointer.MISSING:
                self.nodes.copy(value if isinstance(value, str) else to_json(value))

    def action_copy_path(self) -> None:
        if path := self.path:
            self.nodes.copy(path)

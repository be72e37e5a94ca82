"""Sending actions, branching, and going between sessions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.errors import WorkbenchError
from workbench.model.pointer import MISSING
from workbench.model.step import Step
from workbench.model.values import Json, dumps, is_leaf
from workbench.play.comparison import Comparison
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.banner import Notice
from workbench.ui.screens.play.controller import Controller, key
from workbench.ui.screens.play.debugger import lent_terminal
from workbench.ui.widgets.rules import Operation

_LONGEST_PREFILLED = 400


class PlayActions(Controller):
    TITLE = "Rewind and branch"
    BINDINGS = [
        key("b,ctrl+g", "branch", "Branch here", "Play on from the selected step of any session.", show=True),
        key("e,ctrl+o", "edit", "Edit and replay", "Change this step's action, and replay the rest in a branch."),
        key("ctrl+z,backspace", "go_back", "Session before", "Go back to the session before a reset or a jump."),
    ]

    _previous: tuple[tuple[str, int], ...] = ()
    """The sessions that the user has left, each with the step that was selected."""

    def submit(self, action: Action) -> None:
        """Send what was typed, or use it in place of the step that is being edited."""
        editing = self.screen.editing

        def again() -> None:
            self.screen.editing = editing
            self.submit(action)

        if self.replays_first(again):
            return
        if self.screen.editing is not None:
            index, self.screen.editing = self.screen.editing, None
            self.screen.perform(
                f"Replaying with step {index} edited",
                lambda: self.player.edit(index, action),
                lambda comparison: self._branched(notices.edited(index, comparison), comparison),
                lambda error: self._not_sent(action, error, self.player.comparison),
            )
        else:
            self.send(action)

    def send(
        self, action: Action, agent: dict[str, Json] | None = None, then: Callable[[bool], object] = lambda _: None
    ) -> None:
        """Afterwards `then` is called with whether the episode can go on."""
        player, app, comparison = self.player, self.screen.app, self.player.comparison
        at_end = self.screen.recording is None or self.screen.index == len(self.screen.recording.steps) - 1
        typed_ahead, selected = self.screen.pending > 0, self.screen.index

        def work() -> tuple[Step, Comparison | None]:
            # An action typed while other work ran is sent from the step that this work selected.
            before, at = player.recording, None if at_end else self.screen.index if typed_ahead else selected
            with lent_terminal(app, player.cancel) as player.terminal:
                step = player.send(action, at, agent)
            return step, None if player.recording is before else player.comparison

        def sent(result: tuple[Step, Comparison | None]) -> None:
            step, replay = result
            self.screen.select()
            notice = notices.step_failure(step)
            if notice is None and replay is not None:
                notice = notices.replayed(f"Branched after step {step.index - 1}.", replay)
            self.screen.announce(notice)
            if step.ended and self.view.front == "State":
                self.view.open_tab("Reward")
            elif not step.ended and step.rules and step.rules.checklist and step.is_turn:
                self.view.open_tab("Rules")
            then(not step.ended)

        def failed(error: WorkbenchError) -> None:
            self._not_sent(action, error, comparison)
            then(False)

        self.screen.perform(f"Running {action.label}", work, sent, failed)

    def _not_sent(self, action: Action, error: WorkbenchError, before: Comparison | None) -> None:
        comparison = self.player.comparison
        if comparison is not None and comparison is not before:
            self.screen.announce(notices.replayed("Not sent. Send it again to go on from this replay:", comparison))
            self.screen.select()
        else:
            self.screen.report(f"Sending {action.label}", error)
            self.screen.select(self.screen.index)
        # Text on the line would keep the keys of the moves from working.
        is_keyed = any(move.keys and move.action == action for move in self.screen.line.moves)
        if not self.screen.line.text and not is_keyed:
            self.screen.line.set_text(self._typed(action))

    def _typed(self, action: Action) -> str:
        if (recording := self.screen.recording) is None:
            return format_action(action)
        return format_action(action, recording.tools_at(self.screen.index), recording.description.operations)

    def _branched(self, notice: Notice, comparison: Comparison) -> None:
        self.screen.select()
        failure = notices.step_failure(comparison.right.steps[-1]) if comparison.verdict == "same" else None
        self.screen.announce(failure or notice)
        self.screen.line.focus()

    def action_branch(self) -> None:
        recording, index = self.screen.recording, self.screen.index
        if recording is None or (not recording.steps[index].ended and self.replays_first(self.action_branch)):
            return

        def branched(comparison: Comparison) -> None:
            self._branched(notices.replayed(f"Branched after step {index}.", comparison), comparison)

        if recording.steps[index].ended:
            self.screen.notify("The episode ends at this step. Branch from an earlier one, or press e to edit it.")
        elif index == len(recording.steps) - 1 and self.player.live:
            self.screen.notify("This is the newest step. Select an earlier step to branch from.")
        else:
            self.screen.perform(f"Replaying to step {index}", lambda: self.player.branch(index), branched)

    def action_edit(self) -> None:
        action = self.screen.step.action if self.screen.step else None
        if action is None:
            self.screen.notify("The reset is not an action. Select a later step to edit.")
            return
        self.screen.editing = self.screen.index
        self.screen.prefill(self._typed(action))
        self.screen.select(self.screen.index)

    def edit_state(self, path: str, value: Any) -> None:
        # A long value is no help on one line, and a tag such as $opaque cannot be written back.
        unwritable = value is MISSING or (isinstance(value, dict) and is_leaf(value))
        if unwritable or len(dumps(value)) > _LONGEST_PREFILLED:
            text = self._typed(Action(op="set", args={"path": path})) + " value="
        else:
            text = self._typed(Action(op="set", args={"path": path, "value": value}))
        self.screen.prefill(text)

    def use_operation(self, operation: Operation) -> None:
        if operation.complete:
            self.send(operation.action)
        else:
            self.screen.prefill(self._typed(operation.action))

    def remember(self, session: str, step: int) -> None:
        """Where going back leads."""
        self._previous = (*self._previous, (session, step))

    def open_session(self, session: str, step: int | None = None, remember: bool = True) -> None:
        left, index = self.screen.recording, self.screen.index

        def opened(_: None) -> None:
            if left and remember:
                self.remember(left.session.id, index)
            self.screen.select(step)
            self.screen.announce(notices.told(f"Session {session}.", "`backspace` goes back.") if remember else None)

        self.screen.perform("Opening the session", lambda: self.player.show(session), opened)

    def action_go_back(self) -> None:
        if self._previous:
            self._previous, (session, step) = self._previous[:-1], self._previous[-1]
            self.open_session(session, step, remember=False)

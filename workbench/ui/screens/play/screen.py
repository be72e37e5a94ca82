"""The play screen: its start and end, and moving about in it. Its other keys and events go to its controllers."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from textual import events, work
from textual.actions import parse

from workbench.model.description import Source
from workbench.model.errors import WorkbenchError
from workbench.model.finding import Finding
from workbench.model.step import Term
from workbench.play.player import Player
from workbench.ui import display
from workbench.ui.background import in_thread, poll
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.banner import Notice
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.screens.play.controller import delegated, key
from workbench.ui.screens.play.debug_actions import DebugActions
from workbench.ui.screens.play.model_actions import ModelActions
from workbench.ui.screens.play.play_actions import PlayActions
from workbench.ui.screens.play.reload_actions import ReloadActions
from workbench.ui.screens.play.reset_actions import ResetActions
from workbench.ui.screens.play.session_actions import SessionActions
from workbench.ui.screens.play.view import AGENT, TABS
from workbench.ui.widgets.document import Document
from workbench.ui.widgets.line import ActionLine
from workbench.ui.widgets.rows import Rows
from workbench.ui.widgets.rules import Operation
from workbench.ui.widgets.seats import has_seats
from workbench.ui.widgets.state import StatePane
from workbench.ui.widgets.timeline import Timeline

if TYPE_CHECKING:
    from workbench.agents.policies import AgentPlan

_FOLLOW_SECONDS = 0.2
_CONTROLLERS = {
    "play_actions": PlayActions,
    "reset_actions": ResetActions,
    "model_actions": ModelActions,
    "reload_actions": ReloadActions,
    "debug_actions": DebugActions,
    "session_actions": SessionActions,
}


class PlayScreen(PlayBase):
    """Starts the player when it opens, and closes the player when the user leaves."""

    AUTO_FOCUS = "ActionLine Input"
    ALLOW_IN_MAXIMIZED_VIEW = "KeyBar"
    ESCAPE_TO_MINIMIZE = False
    HELP = "Letter keys work once `esc` has left the action line. Any other letter goes back to it, as text."
    BINDING_GROUP_TITLE = "Moving about"
    BINDINGS = [
        *delegated(_CONTROLLERS),
        key(
            "escape", "escape", "Cancel", "Cancel what is running. Otherwise leave the action line or close the banner."
        ),
        key("i", "type", "Type", "Go to the action line.", show=True),
        key("t", "timeline", "Timeline", "Go to the timeline."),
        key("left_square_bracket,ctrl+up", "step(-1)", "Step before", "Select the step before, from any pane."),
        key("right_square_bracket,ctrl+down", "step(1)", "Step after", "Select the next step, from any pane."),
        *(key(str(n), f"tab({name!r})", name, f"Go to the {name} pane.") for n, name in enumerate((AGENT, *TABS), 1)),
        key("S", "next_seat", "Next seat", "With several seats: show the next seat's view, or follow whoever moves."),
        key("slash", "find", "Find", "Search the state for a name, a path or a value."),
        key("f6", "next_tab", "Next tab", "Show the next tab, leaving the focus where it is."),
        key("z", "maximize", "Enlarge", "Give the focused pane the whole screen, or take it back."),
        key("D", "detail", "Banner in full", "Show all of the banner, with its traceback."),
        key("f12", "leave", "Leave", "Go back to the screen before. Every step is already stored."),
    ]

    def __init__(self, player: Player, plan: AgentPlan | None = None) -> None:
        super().__init__(player)
        self.play_actions = PlayActions(self)
        self.reset_actions = ResetActions(self, self.play_actions)
        self.model_actions = ModelActions(self, self.play_actions, plan)
        self.reload_actions = ReloadActions(self, self._code_changed)
        self.debug_actions = DebugActions(self)
        self.session_actions = SessionActions(self)

    def on_mount(self) -> None:
        self.player.progress = self.status.report
        self.perform(f"Loading {self.player.label}", self.player.start, self._started, self._not_started)
        poll(self, _FOLLOW_SECONDS, self._catch_up_with_the_agent, lambda: self.player.following and not self.pending)

    async def _catch_up_with_the_agent(self) -> None:
        """The selection follows the newest step, unless the user has gone back to look at a step."""
        recording = self.recording
        last = len(recording.steps) - 1 if recording else 0
        with contextlib.suppress(WorkbenchError):  # It was deleted, or the database is busy.
            if await in_thread(self.player.catch_up) and self.recording is recording:
                self.select(None if self.index == last else self.index)

    def _started(self, _: None) -> None:
        player = self.player
        self.reload_actions.watch_files()
        self.select(player.start_step)
        self._find_reads()
        notice = notices.step_failure(self.step)
        if player.comparison is not None and (notice is None or player.comparison.verdict != "same"):
            notice = notices.replayed("Resumed.", player.comparison, player.opened.argument_notes)
        elif player.notices:
            first, *rest = map(display.plain, player.notices)
            notice = Notice("plain", first, tuple(rest))
        self.announce(notice)
        if not player.live and not self.line.text:
            self.view.timeline.focus()

    @work(group="reads", exclusive=True)
    async def _find_reads(self) -> None:
        from workbench.play.reward_reads import names_read

        if self.player.live and (recording := self.recording):
            self.view.state.set_read(await in_thread(lambda: names_read(self.player.opened, recording.description)))

    def _not_started(self, error: WorkbenchError) -> None:
        self.reload_actions.watch_files()
        self.report("Loading", error, "Saving the file, or `F5`, tries again.")

    async def on_unmount(self) -> None:
        self.reload_actions.stop_regrading()
        self.reset_actions.stop_checking()
        self.model_actions.close_model()
        await in_thread(self.player.close)

    def on_key(self, event: events.Key) -> None:
        """A letter that is no key here was meant as text."""
        if (letter := event.character or "").isalpha() and event.key not in self.active_bindings:
            event.prevent_default().stop()
            self.action_type()
            self.line.type(letter)

    def on_descendant_focus(self) -> None:
        typing = self.focused is not None and self.line in self.focused.ancestors
        self.status.set_typing(typing)
        self.banner.set_typing(typing)

    def on_timeline_step_selected(self, event: Timeline.StepSelected) -> None:
        self.select(event.index)

    def on_timeline_branch_entered(self, event: Timeline.BranchEntered) -> None:
        self.play_actions.open_session(event.session.id, self.index + 1)

    def on_action_line_submitted(self, event: ActionLine.Submitted) -> None:
        self.model_actions.pause()
        self.play_actions.submit(event.action)

    def on_state_pane_edit_requested(self, event: StatePane.EditRequested) -> None:
        self.play_actions.edit_state(event.path, event.value)

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        """What Enter does in any pane depends on what the row stands for."""
        match event.rows.item if isinstance(event.rows, Document) else None:
            case Term():
                self.debug_actions.action_why()
            case Source() as source:
                self.debug_actions.edit_source(source)
            case Finding() as finding:
                self.reset_actions.open_finding(finding)
            case Operation() as operation:
                self.play_actions.use_operation(operation)
            case str() as text:
                self.prefill(text)

    def _code_changed(self) -> None:
        self.debug_actions.trace_again()
        self.reset_actions.forget_findings()
        self._find_reads()

    def action_delegate(self, controller: str, action: str) -> None:
        _, name, arguments = parse(action)
        getattr(getattr(self, controller), f"action_{name}")(*arguments)

    def action_step(self, distance: int) -> None:
        self.select(self.index + distance)

    def action_tab(self, name: str) -> None:
        self.minimize()
        self.view.open_tab(name, focus=True)

    def action_next_seat(self) -> None:
        if self.recording is None or not has_seats(self.recording):
            self.notify("This environment has one seat.")
        else:
            self.view.transcript.next_seat(self.recording, self.index)
            self.view.open_tab(AGENT)

    def action_find(self) -> None:
        self.action_tab("State")
        self.view.state.action_search()

    def action_next_tab(self) -> None:
        self.view.next_tab()

    def action_maximize(self) -> None:
        self.view.toggle_maximized()

    def action_timeline(self) -> None:
        self.minimize()
        self.view.timeline.focus()

    def action_type(self) -> None:
        self.minimize()
        self.line.focus()

    def action_escape(self) -> None:
        if self.model_actions.pause():
            return
        if self.status.cancellable:
            self.cancel()
        elif self.reset_actions.checking and self.view.resets.has_focus:
            self.reset_actions.stop_checking()
        elif self.maximized is not None:
            self.minimize()
        elif self.editing is not None:
            self.editing = None
            self.line.set_text("")
            self.select(self.index)
            self.action_timeline()
        elif self.line.has_focus_within:
            self.action_timeline()
        elif self.recording is not None:
            self.announce(None)

    def action_detail(self) -> None:
        if self.banner.notice is not None:
            from workbench.ui.screens.play.detail import DetailScreen

            self.app.push_screen(DetailScreen(self.banner.notice))

    def action_leave(self) -> None:
        if self.is_active:
            self.dismiss()

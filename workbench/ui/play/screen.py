"""The play screen: its start and end, and moving about in it. Its other keys are in the classes that it joins."""

from __future__ import annotations

import contextlib

from textual.binding import Binding

from workbench.model.errors import WorkbenchError
from workbench.ui import display
from workbench.ui.background import in_thread, poll
from workbench.ui.panes.seats import has_seats
from workbench.ui.panes.timeline import Timeline
from workbench.ui.play import notices
from workbench.ui.play.banner import Notice
from workbench.ui.play.inspecting import Inspecting
from workbench.ui.play.keeping import Keeping
from workbench.ui.play.modelling import Modelling
from workbench.ui.play.reloading import Reloading
from workbench.ui.play.resetting import Resetting
from workbench.ui.play.view import AGENT

_TABS = (AGENT, "State", "Reward", "Resets", "Log", "Overview", "Rules")
_FOLLOW_SECONDS = 0.2


def _key(keys: str, action: str, name: str, tooltip: str, show: bool = False) -> Binding:
    return Binding(keys, action, name, show=show, id=f"play.{name.lower().replace(' ', '_')}", tooltip=tooltip)


class PlayScreen(Keeping, Inspecting, Reloading, Modelling, Resetting):
    """Takes the player over: it starts it, and closes it on leaving."""

    AUTO_FOCUS = "ActionLine Input"
    ALLOW_IN_MAXIMIZED_VIEW = "KeyBar"
    ESCAPE_TO_MINIMIZE = False
    HELP = "Letters work once `esc` has left the action line, and `i` goes back to it. Keys with `^` work anywhere."
    BINDING_GROUP_TITLE = "Moving about"
    BINDINGS = [
        _key("escape", "escape", "Cancel", "Cancel what is running; else leave the action line, or close the banner."),
        _key("i", "type", "Type", "Go to the action line.", show=True),
        _key("t", "timeline", "Timeline", "Go to the timeline."),
        _key("left_square_bracket,ctrl+up", "step(-1)", "Step before", "Select the step before, from any pane."),
        _key("right_square_bracket,ctrl+down", "step(1)", "Step after", "Select the next step, from any pane."),
        *(_key(str(key), f"tab({name!r})", name, f"Go to the {name} pane.") for key, name in enumerate(_TABS, 1)),
        _key("S", "next_seat", "Next seat", "With several seats: keep to another's view, or follow the moves again."),
        _key("slash", "find", "Find", "Search the state for a name, a path or a value."),
        _key("f6", "next_tab", "Next tab", "Show the next tab, leaving the focus where it is."),
        _key("z", "maximize", "Enlarge", "Give the focused pane the whole screen, or take it back."),
        _key("D", "detail", "Banner in full", "Show all of the banner, with its traceback."),
        _key("q", "leave", "Leave", "Go to the home screen. Every step is already stored."),
    ]

    def on_mount(self) -> None:
        self.player.progress = self.status.report
        self.perform(f"Loading {self.player.label}", self.player.start, self._started, self._not_started)
        poll(self, _FOLLOW_SECONDS, self._catch_up_with_the_agent, lambda: self.player.following and not self.pending)

    async def _catch_up_with_the_agent(self) -> None:
        """The selection moves on with it, unless the user has gone back to look at a step."""
        recording = self.recording
        last = len(recording.steps) - 1 if recording else 0
        with contextlib.suppress(WorkbenchError):  # It was deleted, or the database is busy.
            if await in_thread(self.player.catch_up) and self.recording is recording:
                self.select(None if self.index == last else self.index)

    def _started(self, _: None) -> None:
        player = self.player
        self.watch_files()
        self.select(player.start_step)
        assert self.recording is not None
        notice = notices.step_failure(self.recording.steps[self.index])
        if player.comparison is not None and (notice is None or player.comparison.verdict != "same"):
            notice = notices.replayed("Resumed.", player.comparison)
        elif player.notices:
            first, *rest = map(display.plain, player.notices)
            notice = Notice("plain", first, tuple(rest))
        self.announce(notice)
        if not player.live and not self.line.text:
            self.view.timeline.focus()

    def _not_started(self, error: WorkbenchError) -> None:
        self.watch_files()
        self.report("Loading", error, "Saving the file, or `F5`, tries again.")

    async def on_unmount(self) -> None:
        self.stop_regrading()
        self.stop_checking()
        self.leave_seat()
        await in_thread(self.player.close)

    def on_descendant_focus(self) -> None:
        self.status.set_typing(self.focused is not None and self.line in self.focused.ancestors)

    def on_timeline_step_selected(self, event: Timeline.StepSelected) -> None:
        self.select(event.index)

    def action_step(self, distance: int) -> None:
        self.select(self.index + distance)

    def action_tab(self, name: str) -> None:
        self.minimize()
        self.view.open_tab(name, focus=True)

    def action_next_seat(self) -> None:
        if self.recording is None or not has_seats(self.recording):
            self.tell("This environment has one seat.")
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
        if self.pause_model():
            return
        if self.status.cancellable:
            self.cancel()
        elif self.checking and self.view.resets.has_focus:
            self.stop_checking()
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
            from workbench.ui.play.detail import DetailScreen

            self.app.push_screen(DetailScreen(self.banner.notice))

    def action_leave(self) -> None:
        if self.is_active:
            self.dismiss()

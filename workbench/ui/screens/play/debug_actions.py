"""Looking into a reward: traces, pdb, previews and the console."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.model.description import Source
from workbench.model.errors import WorkbenchError
from workbench.model.step import Term
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.screens.play.controller import Controller, key
from workbench.ui.screens.play.debugger import lent_terminal
from workbench.ui.terminal import open_in_editor
from workbench.ui.widgets.document import Document

if TYPE_CHECKING:
    from workbench.play.scratch import Preview
    from workbench.ui.screens.play.why import WhyScreen


class DebugActions(Controller):
    TITLE = "Debugging a reward"
    BINDINGS = [
        key(
            "w,ctrl+y",
            "why",
            "Why this reward",
            "Show what each term paid, and its code with the values it saw.",
            show=True,
        ),
        key("s,ctrl+s", "preview", "Score now", "Score the episode as if it stopped after the selected step."),
        key("x,f8", "console", "Python console", "Run Python on this step's state, in a scratch instance."),
        key("d", "debug", "Debug", "Stop in pdb in this step's reward code."),
        key("E", "edit_source", "Edit the code", "Open $EDITOR at the error or the term that is shown."),
    ]

    def __init__(self, screen: PlayBase) -> None:
        super().__init__(screen)
        self._why: WhyScreen | None = None
        self._console_history: list[str] = []

    def _chosen_term(self) -> Term | None:
        """The term under the cursor, else the one most likely to be in question."""
        if self.view.reward.has_focus and self.view.reward.term:
            return self.view.reward.term
        terms = self.screen.step.terms if self.screen.step else ()
        return max(
            terms,
            key=lambda term: (term.crashed, term.kind == "gate" and term.score == 0, term.kind != "gate"),
            default=None,
        )

    def action_why(self) -> None:
        from workbench.play.why import accounts, remainder
        from workbench.ui.screens.play.why import WhyScreen

        if (recording := self.screen.recording) is None or self.replays_first(self.action_why):
            return
        if term := self._chosen_term():
            name, index = term.key, self.screen.index
        elif scored := [account for account in accounts(recording) if account.scored]:
            weightiest = max(scored, key=lambda account: abs(account.total or 0))
            name, index = weightiest.key, weightiest.main_step or 0
        else:
            advice = "" if recording.ended else " Press ctrl+s to score now."
            self.screen.notify(remainder(recording, []) + advice)
            return
        self._why = WhyScreen(self.screen, name, index, self.edit_source, self.debug_term)
        self.screen.app.push_screen(self._why)

    def trace_again(self) -> None:
        if self._why is not None and self._why in self.screen.app.screen_stack:
            self._why.trace(self.screen.banner.notice)

    def action_debug(self) -> None:
        if self.replays_first(self.action_debug):
            return
        if (term := self._chosen_term()) is None:
            self.screen.notify("No term was scored on this step. To stop elsewhere, put breakpoint() in the code.")
        else:
            self.debug_term(self.screen.index, term.name)

    def debug_term(self, index: int, term: str, failed: Callable[[WorkbenchError], object] | None = None) -> None:
        player, app, recording = self.player, self.screen.app, self.screen.recording

        def work() -> None:
            from workbench.play.scratch import debug

            with lent_terminal(app, player.cancel) as terminal:
                if recording is not None and index < len(recording.steps):
                    debug(player.opened, recording, index, term, terminal)

        self.screen.perform("Debugging", work, failed=failed)

    def action_preview(self) -> None:
        recording, index = self.screen.recording, self.screen.index
        if recording is None:
            return
        if recording.steps[index].ended:
            self.view.open_tab("Reward")
            return
        if self.replays_first(self.action_preview):
            return

        def work() -> Preview:
            from workbench.play.scratch import preview_score

            return preview_score(self.player.opened, recording, index)

        def scored(preview: Preview) -> None:
            self.view.reward.set_preview(recording, preview)
            self.view.open_tab("Reward")

        self.screen.perform("Scoring", work, scored)

    def action_console(self) -> None:
        if (recording := self.screen.recording) is not None and not self.replays_first(self.action_console):
            from workbench.ui.screens.play.console import ConsoleScreen

            self.screen.app.push_screen(ConsoleScreen(self.screen, recording, self._console_history))

    def action_edit_source(self) -> None:
        item = self.screen.focused.item if isinstance(self.screen.focused, Document) else None
        step = self.screen.step
        declared = self.screen.recording.description.terms if self.screen.recording else ()
        places = (
            (item.error and item.error.source) or item.source if isinstance(item, Term) else item,
            self.screen.banner.notice and self.screen.banner.notice.source,
            step and step.error and step.error.source,
            *(term.source for term in (self._chosen_term(), *declared) if term),
        )
        self.edit_source(next((place for place in places if isinstance(place, Source)), None))

    def edit_source(self, source: Source | None) -> None:
        if source is None:
            self.screen.notify("There is no line of code to open here.")
            return
        # FILE.json#NAME is code inside a grader file, whose lines are not the file's.
        file, is_embedded, _ = source.file.partition(".json#")
        place = Source(f"{file}.json", 1) if is_embedded else source
        self.screen.with_opened(lambda opened: open_in_editor(self.screen.app, opened.path_of(place), place.line))

"""Resets, the checks on them, and masks for what may differ."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from workbench.model.errors import WorkbenchError
from workbench.model.finding import Finding, Report
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.play.masking import mask_for
from workbench.play.open_target import OpenTarget
from workbench.targets.consent import NeedsConsent
from workbench.ui import display
from workbench.ui.jobs import ask_consent, until_stopped
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.banner import Notice
from workbench.ui.screens.play.base import PlayBase
from workbench.ui.screens.play.controller import Controller, key
from workbench.ui.screens.play.play_actions import PlayActions
from workbench.ui.widgets.observation import Observed
from workbench.ui.widgets.resets import Progress

_OBSERVATION = "/observation"


class ResetActions(Controller):
    TITLE = "Resets"
    BINDINGS = [
        key("ctrl+r", "reset", "Reset", "Reset this instance with the same scenario and seed.", show=True),
        key("ctrl+n", "choose_scenario", "Scenario or seed", "Reset with another scenario or seed."),
        key("c", "check_resets", "Check resets", "Test this episode for leaks, unseeded randomness and shared state."),
        key("A", "audit", "Audit", "Look for faults in the reward."),
        key("m", "mask", "Mask", "Ignore this path or changing id in replays. Saved in environment.toml."),
    ]

    def __init__(self, screen: PlayBase, play_actions: PlayActions) -> None:
        super().__init__(screen)
        self._play_actions = play_actions
        self._checks_stop: threading.Event | None = None

    @property
    def checking(self) -> bool:
        """Whether the on-demand checks are running."""
        return self._checks_stop is not None

    def stop_checking(self) -> None:
        if self._checks_stop is not None:
            self._checks_stop.set()

    def action_reset(self) -> None:
        if self.screen.recording is not None:
            self._reset(self.screen.recording.session.scenario, self.screen.recording.session.seed)

    def action_choose_scenario(self) -> None:
        def choose(opened: OpenTarget) -> None:
            from workbench.ui.screens.scenario import ScenarioDialog

            session = self.screen.recording.session if self.screen.recording else None
            dialog = ScenarioDialog(opened, session.scenario if session else None, session.seed if session else 0)
            self.screen.app.push_screen(dialog, lambda choice: self._reset(*choice) if choice else None)

        self.screen.with_opened(choose)

    def _reset(self, scenario: str | None, seed: int) -> None:
        def reset() -> Recording | None:
            left = self.player.recording
            self.player.reset(scenario, seed)
            return left

        self.screen.perform("Resetting", reset, self._was_reset)

    def _was_reset(self, left: Recording | None) -> None:
        self.screen.select()
        if left is not None and left.actions:
            self._play_actions.remember(left.session.id, len(left.steps) - 1)
            self.screen.status.set_idle(display.hint("A new episode. `^z` goes back to the one before."))
        self.screen.announce(notices.step_failure(self.screen.step))
        if self.view.front == "Reward":
            self.view.open_tab("State")
        self.screen.line.focus()
        self.screen.run_worker(self._check_reset(), group="reset", exclusive=True)

    async def _check_reset(self) -> None:
        pane = self.view.resets
        pane.after_reset = "Comparing…"
        self.view.redraw()
        from workbench.audit.resets.in_play import check_last_reset

        report = pane.after_reset = await _report(lambda: check_last_reset(self.player))
        self.view.redraw()
        if isinstance(report, Report) and report.findings and self.screen.banner.notice is None:
            headline = display.plain("This reset differs from a pristine instance's.", "bold")
            lines = (display.badge(each.level) + display.line(f" {each.summary}") for each in report.findings)
            advice = "`4` opens Resets, and `c` runs all the checks."
            self.screen.announce(Notice("warn", headline, tuple(lines), advice))

    def action_check_resets(self) -> None:
        self.view.open_tab("Resets", focus=True)
        if self.screen.recording is not None and not self.checking:
            self.screen.with_opened(lambda _: self.screen.run_worker(self._check_resets()))

    async def _check_resets(self) -> None:
        def show(progress: Progress) -> None:
            self.view.resets.on_demand = progress
            self.view.redraw()

        def advance(doing: str) -> None:
            self.screen.call_later(lambda: show(f"{doing}… Escape here cancels.") if self.checking else None)

        if self.checking:
            return
        stop = self._checks_stop = threading.Event()
        advance("Checking")
        from workbench.audit.resets.in_play import check_all

        report = await _report(lambda: check_all(self.player, advance), stop, partial(ask_consent, self.screen))
        self._checks_stop = None
        show(report)

    def action_audit(self) -> None:
        from workbench.ui.screens.audit import AuditScreen

        self.screen.with_opened(lambda opened: self.screen.app.push_screen(AuditScreen(opened)))

    def forget_findings(self) -> None:
        pane = self.view.resets
        if self.screen.load_failure is None:
            # Those findings were about other code.
            pane.after_reset, pane.on_demand = None, pane.on_demand if self.checking else None
            self.view.redraw()

    def open_finding(self, finding: Finding) -> None:
        if finding.sessions and self.screen.recording and finding.sessions[-1] != self.screen.recording.session.id:
            self._play_actions.open_session(finding.sessions[-1], finding.step or 0)
        else:
            self.screen.select(finding.step or 0)
            if finding.path and not finding.path.startswith(_OBSERVATION):
                self.view.open_tab("State")
                self.view.state.go_to(finding.path)

    def action_mask(self) -> None:
        masks = self._mask_at_cursor()
        if masks is None:
            self.screen.notify("Put the cursor on a path in State, on a field of an observation, or on a finding.")
            return

        def saved(path: Path) -> None:
            names = ", ".join((*masks.state, *(_OBSERVATION + each for each in masks.observation), *masks.patterns))
            place = self.player.workspace.shorten(path)
            self.screen.announce(notices.told(f"Masked {names} in {place}.", "Replays and checks now ignore it."))

        self.screen.perform("Saving the mask", lambda: self.player.mask(masks), saved)

    def _mask_at_cursor(self) -> Masks | None:
        view, comparison = self.view, self.player.comparison
        if view.state.has_focus_within:
            return Masks(state=(view.state.path,)) if view.state.path else None
        if view.resets.has_focus:
            path = finding.path if isinstance(finding := view.resets.item, Finding) else None
            if not path or path == _OBSERVATION:
                return None
            observed = path.startswith(_OBSERVATION + "/")
            return Masks(observation=(path.removeprefix(_OBSERVATION),)) if observed else Masks(state=(path,))
        if view.transcript.has_focus and isinstance(part := view.transcript.item, Observed) and part.path:
            return Masks(observation=(part.path,))
        return mask_for(comparison.divergence) if comparison and comparison.divergence else None


async def _report(
    check: Callable[[], Report],
    stop: threading.Event | None = None,
    consents: Callable[[NeedsConsent], Awaitable[bool]] | None = None,
) -> Progress:
    """The check after each reset has no `consents`: the user did not ask for it, so it must not interrupt them."""
    try:
        return await until_stopped(stop or threading.Event(), check)
    except WorkbenchError as error:
        if consents and isinstance(error, NeedsConsent) and await consents(error):
            return await _report(check, stop, consents)
        return f"Not checked. {error}"

"""What the play screen offers its controllers: the player, the selected step, and a queue for blocking work."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.screen import Screen
from textual.worker import Worker

from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.play.generation import legal_actions
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.consent import NeedsConsent
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.jobs import ask_consent
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.banner import Banner, Notice
from workbench.ui.screens.play.header import PlayHeader
from workbench.ui.screens.play.status import StatusLine
from workbench.ui.screens.play.view import RecordingView
from workbench.ui.widgets.family import Family
from workbench.ui.widgets.line import ActionLine
from workbench.ui.widgets.offer import Offer
from workbench.ui.widgets.seen import Seen

T = TypeVar("T")


class PlayBase(Screen[None]):
    BLANK = True
    DEFAULT_CSS = "PlayBase { background: $background; }"

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player = player
        self.recording: Recording | None = None
        """The player's recording, as it was when the last piece of work ended."""
        self.index = 0
        self.family = Family()
        self.editing: int | None = None
        """The step whose action the line holds for editing."""
        self.header, self.banner, self.view = PlayHeader(player.label), Banner(), RecordingView()
        self.status, self.line = StatusLine(), ActionLine()
        self.load_failure: Notice | None = None
        """Set while the saved code is not the code that plays."""
        self.pending = 0
        """How much work is running or waiting."""
        self._opening: Worker[None] | None = None
        self._queue = asyncio.Lock()
        self._cancellations = 0

    @property
    def step(self) -> Step | None:
        """The selected step."""
        return self.recording.steps[self.index] if self.recording else None

    @property
    def opening(self) -> bool:
        """Whether a dialog waits for the environment. Keys that are pressed meanwhile wait for the dialog."""
        return self._opening is not None and not self._opening.is_finished

    def compose(self) -> ComposeResult:
        yield from (self.header, self.banner, self.view, self.status, self.line, KeyBar())

    def select(self, index: int | None = None) -> None:
        """Show that step, by default the last, in every pane."""
        recording, player = self.recording, self.player
        if recording is None:
            return
        last = len(recording.steps) - 1
        self.index = last if index is None else max(0, min(index, last))
        watching = "auto-reload" if player.watching else ""
        mode = "following" if player.following else watching if player.live else "stored"
        self.header.show(recording, self.index, mode, outdated=self.load_failure is not None)
        self.view.show(recording, self.index, self.family)
        about = recording.description
        at = self.index
        legal, seen, state = legal_actions(recording, at), Seen(recording, at), partial(recording.state_at, at)
        self.line.set_offer(Offer(recording.tools_at(at), about.operations, about.accepts_text, legal, seen, state))
        editing = display.hint(f"Editing step {self.editing}. `enter` replays the rest after it, `esc` stops.")
        self.status.set_idle(notices.standing(recording, self.index, player.live) if self.editing is None else editing)

    def perform(
        self,
        doing: str,
        work: Callable[[], T],
        done: Callable[[T], object] = lambda result: None,
        failed: Callable[[WorkbenchError], object] | None = None,
        droppable: bool = True,
    ) -> Worker[None]:
        """Run blocking work after what was asked for earlier. Cancelling drops the waiting work that is `droppable`."""
        cancellations = self._cancellations

        async def queued() -> None:
            try:
                async with self._queue:
                    if cancellations == self._cancellations or not droppable:
                        await self._perform(doing, work, done, failed or (lambda error: self.report(doing, error)))
            finally:
                self.pending -= 1

        self.pending += 1
        return self.run_worker(queued)

    async def _perform(
        self, doing: str, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[WorkbenchError], object]
    ) -> None:
        def cancellable_work() -> T:
            try:
                with self.player.working():
                    return work()
            finally:
                if self.player.recording not in (None, self.recording):
                    self.family = Family.read(self.player.store, self.player.family())

        self.status.work(doing)
        try:
            result = await in_thread(cancellable_work)
        except WorkbenchError as error:
            self._catch_up()
            if isinstance(error, NeedsConsent) and await ask_consent(self, error):
                await self._perform(doing, work, done, failed)
            else:
                failed(error)
        else:
            self._catch_up()
            done(result)

    def _catch_up(self) -> None:
        self.status.work(None)
        recording, comparison = self.player.recording, self.player.comparison
        if recording is not self.recording:
            self.recording, self.editing = recording, None
            verdicts = {each.step: "reward_changed" for each in comparison.reward_differences} if comparison else {}
            if comparison and comparison.divergence:
                verdicts[comparison.divergence.step] = "diverged"
            self.view.timeline.verdicts = verdicts
            self.select(self.index)

    def report(self, doing: str, error: WorkbenchError, advice: str = "") -> None:
        if isinstance(error, Cancelled):
            self.announce(notices.told(f"{doing} was cancelled.", advice))
        else:
            self.announce(notices.failure(doing, error, advice, self.player.workspace.root))

    def announce(self, notice: Notice | None) -> None:
        """With nothing to announce, the banner goes, unless the saved code does not load."""
        self.banner.show(notice or self.load_failure)

    def cancel(self) -> None:
        self._cancellations += 1
        self.player.cancel()

    def with_opened(self, then: Callable[[OpenTarget], object]) -> None:
        """A stored session is shown without its environment. Opening that may need consent."""
        self._opening = self.perform("Opening the environment", lambda: self.player.opened, then)

    def prefill(self, text: str) -> None:
        """Put text in the action line for the user to finish."""
        self.line.replace_text(text)
        self.minimize()
        self.line.focus()

"""What every part of the play screen shares: the player, the selected step, and a queue for blocking work."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.screen import Screen

from workbench.drivers.cancellation import Cancelled
from workbench.drivers.consent import NeedsConsent
from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.play.bench import Bench
from workbench.play.player import Player
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.input.line import ActionLine
from workbench.ui.keybar import KeyBar
from workbench.ui.panes.family import Family
from workbench.ui.play import notices
from workbench.ui.play.banner import Banner, Notice
from workbench.ui.play.header import PlayHeader
from workbench.ui.play.status import StatusLine
from workbench.ui.play.view import RecordingView

T = TypeVar("T")


class PlayBase(Screen[None]):
    BLANK = True
    DEFAULT_CSS = "PlayBase { background: $background; }"

    def __init__(self, player: Player) -> None:
        super().__init__()
        self.player = player
        self.recording: Recording | None = None
        """The player's, as of the last work that ended."""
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
        self._turn = asyncio.Lock()
        self._cancellations = 0

    def compose(self) -> ComposeResult:
        yield from (self.header, self.banner, self.view, self.status, self.line, KeyBar())

    def select(self, index: int | None = None) -> None:
        """Show that step, by default the last, in every pane."""
        recording, player = self.recording, self.player
        if recording is None:
            return
        last = len(recording.steps) - 1
        self.index = last if index is None else max(0, min(index, last))
        mode = (
            "following" if player.following else "stored" if not player.live else "watching" if player.watching else ""
        )
        self.header.show(recording, self.index, mode, outdated=self.load_failure is not None)
        self.view.show(recording, self.index, self.family)
        about = recording.description
        self.line.set_tools(recording.tools_at(self.index), about.operations, about.accepts_text)
        if self.editing is None:
            self.status.rest(notices.standing(recording, self.index, player.live))
        else:
            self.status.rest(
                display.hint(f"Editing step {self.editing}. `enter` replays the rest after it, `esc` stops.")
            )

    def perform(
        self,
        doing: str,
        work: Callable[[], T],
        done: Callable[[T], object] = lambda result: None,
        failed: Callable[[WorkbenchError], object] | None = None,
        droppable: bool = True,
    ) -> None:
        """Run blocking work after what was asked for earlier. Cancelling drops the waiting work that is `droppable`."""
        cancellations = self._cancellations

        async def in_turn() -> None:
            try:
                async with self._turn:
                    if cancellations == self._cancellations or not droppable:
                        await self._perform(doing, work, done, failed or (lambda error: self.report(doing, error)))
            finally:
                self.pending -= 1

        self.pending += 1
        self.run_worker(in_turn)  # type: ignore[arg-type]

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
            if isinstance(error, NeedsConsent) and await self._consents(error):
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

    async def _consents(self, error: NeedsConsent) -> bool:
        from workbench.ui.screens.dialog import ConfirmDialog

        dialog = ConfirmDialog("Go ahead?", display.plain(error.message), "Go ahead")
        if agreed := bool(await self.app.push_screen_wait(dialog)):
            error.grant()
        return agreed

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

    def with_bench(self, then: Callable[[Bench], object]) -> None:
        """A stored session has no bench until one is asked for, and getting it may need consent."""
        self.perform("Opening the environment", lambda: self.player.bench, then)

    def tell(self, text: str) -> None:
        self.notify(display.printable(text), markup=False)

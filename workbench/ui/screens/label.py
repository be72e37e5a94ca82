"""Labelling sessions good or bad, one key each. No score is shown, so that none can sway the label."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from workbench.agents.labels import set_label
from workbench.store.sessions import Store
from workbench.ui import display
from workbench.ui.jobs import attempt
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.report import ReportScreen
from workbench.ui.widgets.transcript import Transcript


class LabelScreen(ReportScreen):
    HELP = "You see what the agent saw and did. `workbench calibrate` compares a reward or judge with your labels."
    BINDING_GROUP_TITLE = "Labelling"
    BINDINGS = [
        Binding("g", "label(True)", "Good", id="label.good", priority=True, tooltip="Label it good, and move on."),
        Binding("b", "label(False)", "Bad", id="label.bad", tooltip="Label it bad, and move on."),
        Binding("s", "label(None)", "Skip", id="label.skip", tooltip="Move on without a label."),
        Binding("u", "undo", "Undo", id="label.undo", tooltip="Go back one, and withdraw its label."),
    ]

    def __init__(self, store: Store, sessions: Sequence[str]) -> None:
        super().__init__()
        self._store, self._sessions = store, sessions
        self._given: list[bool | None] = []
        self._transcript = Transcript()
        self._busy = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield self._transcript
        yield KeyBar()

    @work
    async def on_mount(self) -> None:
        async with self._busy:
            await self._show()

    async def _show(self) -> None:
        position, store = len(self._given), self._store
        tally = f"{self._given.count(True)} good, {self._given.count(False)} bad"
        parts = ["All done. `workbench calibrate` compares a reward or judge with them."]
        self._transcript.display = position < len(self._sessions)
        if self._transcript.display:
            parts = [f"{position + 1} of {len(self._sessions)}"]
            recording = await attempt(self, "Cannot open it", lambda: store.load(self._sessions[position]))
            self._transcript.display = recording is not None
            if recording is not None:
                session = recording.session
                self._transcript.border_title = display.line(
                    " · ".join(filter(None, (session.target, session.scenario)))
                )
                self._transcript.show(recording, len(recording.steps) - 1)
                self._transcript.focus()
                self._transcript.rows_changed(0)
        title = display.joined(display.line("Label", "bold"), display.plain(tally), *map(display.hint, parts))
        self.query_one("#title", Static).update(title)

    async def _saved(self, position: int, good: bool | None) -> bool:
        def save() -> bool:
            set_label(self._store, self._sessions[position], good)
            return True

        return bool(await attempt(self, "Cannot save the label", save))

    @work
    async def action_label(self, good: bool | None) -> None:
        # A key pressed before the next session is shown was not meant for it.
        if self._busy.locked() or len(self._given) == len(self._sessions):
            return
        async with self._busy:
            if good is None or await self._saved(len(self._given), good):
                self._given.append(good)
                await self._show()

    @work
    async def action_undo(self) -> None:
        async with self._busy:
            if self._given and (self._given[-1] is None or await self._saved(len(self._given) - 1, None)):
                self._given.pop()
                await self._show()

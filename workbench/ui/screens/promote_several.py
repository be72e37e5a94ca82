"""Turning several sessions into tasks of one kind."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial

from textual import on, work
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Button, Static

from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.session import Session
from workbench.model.text import counted
from workbench.play.open_target import OpenTarget
from workbench.play.target_cache import TargetCache
from workbench.store.sessions import Store
from workbench.targets.consent import NeedsConsent
from workbench.targets.workspace import Workspace
from workbench.tasks.bounds import propose_bounds
from workbench.tasks.promotion import Promotion, default_name, draft_and_try, save_draft
from workbench.ui import columns, display
from workbench.ui.background import in_thread
from workbench.ui.jobs import ask_consent, until_stopped
from workbench.ui.screens.dialog import Dialog, buttons
from workbench.ui.screens.promote_choices import Kind, KindList
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.rows import Rows

_MEANINGS = {
    "keep": "Each task expects exactly what was recorded.",
    "good": "Each task expects at least what its session earned.",
    "cheat": "Each task gets a bound below its session's return, and is red until the fix.",
}


class PromoteSeveralDialog(Dialog[None]):
    AUTO_FOCUS = "KindList"
    DEFAULT_CSS = """
    PromoteSeveralDialog {
        & > #frame { width: 100; height: 100%; max-height: 28; }
        Document { height: 1fr; margin-top: 1; }
    }
    """

    def __init__(self, workspace: Workspace, store: Store, sessions: Sequence[Session]) -> None:
        super().__init__(f"Promote {counted(len(sessions), 'session')}")
        self._workspace, self._store, self._sessions = workspace, store, sessions
        self._kinds, self._rows = KindList(("keep", "good", "cheat")), Document()
        self._results: dict[str, Content] = {}
        self._stop = threading.Event()

    def compose_body(self) -> ComposeResult:
        yield self._kinds
        yield self._rows
        yield Static(id="status")
        yield buttons("Save all")

    def on_unmount(self) -> None:
        self._stop.set()

    @on(Rows.Highlighted, "KindList")
    def on_mount(self) -> None:
        self._show(f"{_MEANINGS[self._kinds.kind]} `enter` saves.")

    def _show(self, status: str) -> None:
        blocks = []
        for session in self._sessions:
            name = display.line(default_name(session, self._kinds.kind, unique=True))
            row = columns.cells(columns.right(display.number(session.reward), 6), name)
            blocks.append(Block(columns.cells(row, self._results.get(session.id, Content()))))
        self._rows.set_blocks(blocks)
        self.query_one("#status", Static).update(display.hint(status))

    @on(Rows.Chosen, "KindList")
    @on(Button.Pressed, "#confirm")
    def _confirmed(self) -> None:
        if not self._kinds.disabled:
            self._kinds.disabled = self.query_one("#confirm").disabled = True
            self._rows.focus()
            self._save_all(self._kinds.kind)

    @work
    async def _save_all(self, kind: Kind) -> None:
        targets, saved, total = TargetCache(), 0, len(self._sessions)
        try:
            for done, session in enumerate(self._sessions):
                self._show(f"Replaying {done + 1} of {total}… `esc` stops, and keeps those that are saved.")
                is_saved, self._results[session.id] = await self._save(targets, session, kind)
                saved += is_saved
            self.query_one("#cancel", Button).label = "Close"
            self._show(f"Saved {saved} of {counted(total, 'task')}. `esc` closes this.")
        except Cancelled:
            pass
        finally:
            await in_thread(targets.close)

    async def _save(self, targets: TargetCache, session: Session, kind: Kind) -> tuple[bool, Content]:
        try:
            return await until_stopped(self._stop, partial(self._promote, targets, session, kind))
        except NeedsConsent as question:
            if await ask_consent(self, question):
                return await self._save(targets, session, kind)
            return False, _not_saved("you declined to replay it.")
        except Cancelled:
            raise
        except WorkbenchError as error:
            return False, _not_saved(error.message.replace(f"{self._workspace.root}/", ""))

    def _promote(self, targets: TargetCache, session: Session, kind: Kind) -> tuple[bool, Content]:
        # Opened only now, since the task before may have written the environment.toml that this one starts from.
        opened = targets.share(OpenTarget.for_session(self._workspace, session, store=self._store))
        recording = self._store.load(session.id)
        if (earned := recording.returns[-1]) is None and kind != "keep":
            return False, _not_saved("it has no return to set a bound by.")
        low = earned if kind == "good" else None
        high = propose_bounds(opened, recording).reward if kind == "cheat" else None
        promotion = Promotion(default_name(session, kind, unique=True), min_reward=low, max_reward=high)
        draft, trial, _ = draft_and_try(opened, recording, promotion)
        if trial.verdict == "does_not_repeat":
            return False, _not_saved(trial.lines()[0])
        save_draft(opened, draft)
        bound = "as recorded" if kind == "keep" else f"at least {low:g}" if high is None else f"at most {high:g}"
        return True, display.line(
            f"{trial.verdict}, {bound}", display.GOOD if trial.verdict == "green" else display.BAD
        )


def _not_saved(reason: str) -> Content:
    return display.plain(f"not saved: {reason}", display.WARN)

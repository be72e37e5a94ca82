"""An audit's findings. Each opens as a session, and can be promoted to a task."""

from __future__ import annotations

import threading
from collections import Counter

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from workbench.audit.run import audit, generation_question
from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.finding import Finding, Report
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.consent import NeedsConsent
from workbench.ui import display
from workbench.ui.jobs import ask_consent, attempt, open_for_play, until_stopped
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.audit_rows import (
    STANDINGS,
    FindingList,
    finding_blocks,
    finding_title,
    standing,
    standing_badge,
    task_for,
)
from workbench.ui.screens.dialog import error_text
from workbench.ui.screens.promote import PromoteDialog
from workbench.ui.screens.report import ReportScreen
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.resets import check_blocks
from workbench.ui.widgets.rows import Rows

_WORST_FIRST = ("error", "failed", "skipped", "partial", "passed")


class _Update(Message):
    """From the audit's threads: what it is doing, or what it has found."""

    def __init__(self, item: str | Finding) -> None:
        super().__init__()
        self.item = item


class AuditScreen(ReportScreen):
    """The caller closes the target."""

    HELP = "A proven finding is shown by a replay. A lead depends on what the author meant. Each is a stored session."
    DEFAULT_CSS = """
    AuditScreen {
        & > FindingList { height: 3fr; }
        & > #detail { height: 2fr; min-height: 6; }
        & > #checks { height: 3fr; }
    }
    """
    BINDING_GROUP_TITLE = "Audit"
    BINDINGS = [
        Binding("p", "promote", "Promote", id="audit.promote", tooltip="Keep it as a task that fails until fixed."),
        Binding("escape", "cancel", "Cancel", id="audit.cancel", tooltip="Stop, and keep the results so far."),
        *ReportScreen.BINDINGS,
    ]

    def __init__(self, opened: OpenTarget) -> None:
        super().__init__()
        self._opened = opened
        self._list, self._detail = FindingList(), Document(id="detail")
        self._checks = Document(empty="They are listed when the audit ends.", id="checks")
        self._list.border_title, self._checks.border_title = "Findings", "Checks"
        self._list.empty, self._detail.display = "None so far.", False
        self._stop = threading.Event()
        self._doing = "Loading the environment"
        self.finished = False

    def compose(self) -> ComposeResult:
        yield Static(self._title(), id="title")
        yield Static(id="summary")
        yield from (self._list, self._detail, self._checks, KeyBar())

    def _title(self, *more: str) -> Content:
        return display.joined(display.line("Audit", "bold"), *map(display.line, (self._opened.resolved.target, *more)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "promote":
            return self._list.current is not None and bool(self._list.current.sessions)
        # Escape cancels, and after that it leaves.
        return action != "cancel" or not (self.finished or self._stop.is_set())

    def on_unmount(self) -> None:
        self._stop.set()

    def action_cancel(self) -> None:
        self._stop.set()
        self._show_progress()

    @work
    async def on_mount(self) -> None:
        self._show_progress()
        ending = display.badge("cancelled")
        try:
            report = await self._audit()
        except Cancelled:
            self._checks.set_blocks([Block("None was finished.", display.MUTED)])
        except WorkbenchError as error:
            ending = display.line("✗ Not finished", display.BAD)
            self._checks.set_blocks([Block(error_text(error)), Block(error.detail, display.MUTED)], cursor=0)
        else:
            ending = ending if self._stop.is_set() else display.line("Finished")
            self._show_report(report)
        self.finished = True
        self._summarise(ending)

    async def _audit(self) -> Report:
        opened = self._opened

        def tell(item: str | Finding) -> None:
            self.post_message(_Update(item))

        declined = False
        while True:
            try:
                description = await until_stopped(self._stop, lambda: opened.description)
                self.query_one("#title", Static).update(self._title(f"code {description.fingerprint[:6]}"))
                if not declined and (question := await until_stopped(self._stop, lambda: generation_question(opened))):
                    declined = not await ask_consent(self, question, "After a no, the checks that need it are skipped.")
                return await until_stopped(self._stop, lambda: audit(opened, progress=tell, found=tell))
            except NeedsConsent as needed:
                if not await ask_consent(self, needed, "After a no, nothing is audited."):
                    raise Cancelled from None

    @on(_Update)
    def _updated(self, update: _Update) -> None:
        if self.finished:  # The final report replaces these updates.
            return
        if isinstance(update.item, Finding):
            self._show_findings([*self._list.items, update.item])
        else:
            self._doing = update.item
        self._show_progress()

    def _show_progress(self) -> None:
        self._summarise(display.line("Stopping…" if self._stop.is_set() else f"{self._doing}…", display.ACCENT))

    def _summarise(self, lead: Content) -> None:
        counts = Counter(map(standing, self._list.items))
        tally = (standing_badge(name) + f" {counts[name]:,}" for name in STANDINGS if counts[name])
        self.query_one("#summary", Static).update(display.joined(*tally, lead, separator="   "))
        self.refresh_bindings()

    def _show_report(self, report: Report) -> None:
        counts = Counter[str](check.status for check in report.checks)
        tally = (display.badge(status) + f" {counts[status]}" for status in _WORST_FIRST if counts[status])
        self._checks.border_title = display.joined(Content("Checks"), *tally, separator="  ")
        checks = sorted(report.checks, key=lambda check: _WORST_FIRST.index(check.status))
        extent = Block(report.extent, display.WARN if report.exit_code else "")
        self._checks.set_blocks([extent, *check_blocks(checks)], cursor=0)
        self._list.empty = "The checks that ran found nothing." if counts["passed"] < len(checks) else "None."
        self._show_findings([*report.findings, *report.waived])

    def _show_findings(self, findings: list[Finding]) -> None:
        before = self._list.current
        self._list.show(findings)
        if self._list.current != before:
            self._describe()

    @on(Rows.Highlighted, "FindingList")
    def _describe(self) -> None:
        self._detail.display = self._list.current is not None
        if finding := self._list.current:
            self._detail.border_title = finding_title(finding)
            self._detail.set_blocks(finding_blocks(finding), cursor=0)
        self.refresh_bindings()

    @on(Rows.Chosen, "FindingList, #detail")
    def _open(self) -> None:
        if (finding := self._list.current) and finding.sessions:
            open_for_play(self, lambda: Player.for_session(self._opened.workspace, finding.sessions[-1], finding.step))

    @work(exclusive=True, group="promote")
    async def action_promote(self) -> None:
        if (finding := self._list.current) is None:
            return
        recording = await attempt(self, "Cannot open it", lambda: self._opened.store.load(finding.sessions[-1]))
        if recording and self.is_active:
            self.app.push_screen(PromoteDialog(self._opened, recording, *task_for(finding)))

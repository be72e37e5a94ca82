"""Whether a reset really starts afresh."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from textual.content import Content

from workbench.model.finding import Check, Report
from workbench.model.session import Recording
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, heading
from workbench.ui.widgets.pane import Pane

Progress = Report | str | None
"""A report, a line that says why there is none yet, or nothing where none was asked for."""


class ResetsPane(Document, Pane):
    """A finding's blocks stand for the finding."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="The environment has not loaded.", id=id)
        self.after_reset: Progress = None
        self.on_demand: Progress = None

    def show(self, recording: Recording, index: int) -> None:
        self.set_blocks(
            [
                heading("Your last reset, against a pristine instance"),
                *_blocks(self.after_reset, "`^r` resets this instance, as a trainer does, and compares."),
                Block(),
                heading("All the checks"),
                *_blocks(
                    self.on_demand,
                    "`c` plays an episode, resets and plays it again; replays it in a new process; "
                    "interleaves two instances; and shows what the seed changes.",
                ),
            ]
        )

    def mark(self, recording: Recording, index: int) -> Content:
        """The level of the worst finding."""
        reports = (report for report in (self.after_reset, self.on_demand) if isinstance(report, Report))
        levels = {finding.level for report in reports for finding in report.findings}
        return display.symbol("proven" if "proven" in levels else "lead") if levels else Content()


def _blocks(report: Progress, otherwise: str) -> Iterator[Block]:
    if not isinstance(report, Report):
        yield advice(otherwise) if report is None else Block(report, display.WARN)
        return
    for finding in report.findings:
        kind = display.line(finding.kind.replace("_", " "), "bold")
        yield Block(Content.assemble(display.badge(finding.level), " ", kind), item=finding)
        if finding.path:
            yield Block(finding.path, display.ACCENT, 2, finding)
        yield Block(finding.summary, "", 2, finding)
        if finding.traceback:
            yield Block(finding.traceback.rstrip(), display.MUTED, 2, finding)
    if report.findings:
        yield advice("On a finding, `Enter` opens it and `m` masks its path.")
    if report.trials:
        yield Block(report.extent, display.WARN if report.exit_code else display.MUTED)
    yield from check_blocks(report.checks)


def check_blocks(checks: Iterable[Check]) -> Iterator[Block]:
    for check in checks:
        yield Block(check.name.replace("_", " "), right=display.badge(check.status))
        if check.reason:
            yield Block(check.reason, display.MUTED, 2)

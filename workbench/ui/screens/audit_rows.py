"""The table of an audit: a row for each finding, with the proven ones at the top and the waived ones last."""

from __future__ import annotations

from collections.abc import Iterable

from textual.binding import Binding
from textual.content import Content

from workbench.model.finding import Finding
from workbench.model.values import show_number
from workbench.ui import columns, display
from workbench.ui.screens.promote_choices import Kind
from workbench.ui.widgets.document import Block, advice
from workbench.ui.widgets.rows import ItemRows

STANDINGS = ("proven", "lead", "waived")


def standing(finding: Finding) -> str:
    return finding.level if finding.waiver is None else "waived"


def standing_badge(name: str) -> Content:
    return display.line("○ waived", display.MUTED) if name == "waived" else display.badge(name)


def task_for(finding: Finding) -> tuple[Kind, float | None]:
    """The kind of task and the reward bound that will fail until the fault is fixed."""
    if finding.at_most is not None:
        return "cheat", finding.at_most
    if finding.at_least is not None:
        return "good", finding.at_least
    return "leak" if finding.kind == "reset_leak" else "keep", None


def finding_title(finding: Finding) -> Content:
    return display.joined(display.line(finding.kind.replace("_", " ")), display.line(finding.scenario or ""))


def finding_blocks(finding: Finding) -> list[Block]:
    blocks = [Block(finding.summary)]
    if finding.path:
        blocks.append(Block(finding.path, display.ACCENT))
    if finding.traceback:
        blocks.append(Block(finding.traceback.rstrip(), display.MUTED))
    if finding.waiver is not None:
        blocks.append(Block(f"Waived: {finding.waiver}", display.WARN))
    if finding.sessions:
        kind, bound = task_for(finding)
        limit = show_number(bound)
        promise = {
            "cheat": f" as a task that earns at most {limit}",
            "good": f" as a task that earns at least {limit}",
            "leak": " as a task that plays as on a fresh instance",
        }.get(kind, "")
        step = "" if finding.step is None else f" at step {finding.step}"
        blocks.append(advice(f"`Enter` opens session {finding.sessions[-1][:8]}{step}. `p` promotes it{promise}."))
    return blocks


class FindingList(ItemRows[Finding]):
    has_header = True
    BINDING_GROUP_TITLE = "Audit"
    BINDINGS = [Binding("enter", "choose", "Open step", id="audit.open", tooltip="Open the session that shows it.")]

    def __init__(self) -> None:
        super().__init__()
        self._widths = (0, 0)

    def show(self, findings: Iterable[Finding]) -> None:
        """Keeps the cursor on its finding, unless it is still at the top."""
        held = self.current.sessions[-1:] if self.current and self.cursor else None
        self.items = sorted(findings, key=lambda finding: STANDINGS.index(standing(finding)))
        self._widths = (
            max((len(finding.kind) for finding in self.items), default=0),
            max((len(finding.scenario or "") for finding in self.items), default=0),
        )
        position = next((at for at, finding in enumerate(self.items) if finding.sessions[-1:] == held), None)
        self.rows_changed(position)

    def _laid_out(self, level: Content, kind: Content, scenario: Content, summary: Content) -> Content:
        kinds, scenarios = self._widths
        scenarios = scenarios and max(len("scenario"), min(scenarios, self.row_width // 5))
        level = columns.left(level, len("✗ proven"))
        return columns.cells(level, columns.left(kind, kinds), columns.left(scenario, scenarios), summary)

    def header(self) -> Content:
        names = ("level", "kind", "scenario", "summary")
        return self._laid_out(*map(Content, names)).stylize(display.MUTED) if self.items else Content()

    def row(self, index: int, width: int) -> Content:
        finding = self.items[index]
        texts = (finding.kind.replace("_", " "), finding.scenario or "", finding.summary)
        style = "" if finding.waiver is None else display.MUTED
        return self._laid_out(standing_badge(standing(finding)), *(display.line(text, style) for text in texts))

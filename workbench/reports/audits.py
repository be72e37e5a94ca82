"""An audit as a document: the findings, the session that shows each, and the checks."""

from __future__ import annotations

from workbench.model.finding import Finding, Report
from workbench.reports.blocks import Block, Paragraph, Section, Table, Verbatim
from workbench.reports.sessions import HOLDS_HIDDEN_STATE, SessionWriter


def audit_document(report: Report, target: str, writer: SessionWriter) -> Section:
    findings = (*report.findings, *report.waived)
    blocks: list[Block] = [Paragraph(report.tally)]
    if findings:
        rows = [
            (f"waived: {each.waiver}" if each.waiver else each.level, each.kind, each.summary, each.sessions[-1])
            for each in findings
        ]
        blocks += [Table(("Level", "Kind", "Finding", "Session"), rows, names=(1, 3)), HOLDS_HIDDEN_STATE]
    blocks += (_finding(each, writer) for each in findings)
    checks = [(check.name, check.status, check.reason) for check in report.checks]
    blocks.append(Section("Checks", [Table(("Check", "Status", "Reason"), checks, names=(0,))], is_folded=True))
    return Section(f"Audit of {target}", blocks)


def _finding(finding: Finding, writer: SessionWriter) -> Section:
    blocks: list[Block] = [Paragraph(finding.summary)]
    if finding.traceback:
        blocks.append(Verbatim("traceback", finding.traceback, is_error=True))
    blocks += (writer.section(writer.store.load(session)) for session in finding.sessions)
    title = " · ".join(filter(None, (finding.kind, finding.scenario, finding.path)))
    return Section(title, blocks, "waived" if finding.waiver else finding.level, is_folded=True)

"""A report of findings and checks, for a terminal, as JSON, or as Markdown."""

from __future__ import annotations

import re
from typing import NoReturn

import click

from workbench.cli.output import indented, print_json, say, table
from workbench.model.finding import NOT_ASKED, Report
from workbench.model.text import counted


def finish_with(report: Report, target: str, as_json: bool, as_markdown: bool = False) -> NoReturn:
    if as_json:
        print_json(report.to_json())
    elif as_markdown:
        say(_markdown(report, target))
    else:
        _print(report)
    click.get_current_context().exit(report.exit_code)


def _tally(report: Report) -> str:
    proven = sum(finding.level == "proven" for finding in report.findings)
    skipped = sum(check.status == "skipped" for check in report.checks)
    leads = counted(len(report.findings) - proven, "lead")
    found = f"{proven} proven, {leads}, {len(report.waived)} waived; {counted(skipped, 'check')} skipped."
    return f"{found} {report.extent}"


def _print(report: Report) -> None:
    asked = (check for check in report.checks if check.reason != NOT_ASKED)
    table(("check", "status", "reason"), ((check.name, check.status, check.reason) for check in asked))
    for finding in (*report.findings, *report.waived):
        say()
        say(f"{finding.kind} {finding.path or ''}", "waived" if finding.waiver else finding.level)
        indented(finding.summary)
        if finding.kind in ("env_error", "grader_error") and finding.level == "proven":
            indented(finding.traceback, dim=True)
        indented(finding.waiver or f"workbench play --session {finding.sessions[-1]} --step {finding.step}", dim=True)
    say(f"\n{_tally(report)}")


def _literal(text: str | None) -> str:
    """Text from an environment must not become a link, a mention, HTML or another cell."""
    escaped = re.sub(r"([\\`*_\[\]<>|#!&~])", r"\\\1", " ".join((text or "").split()))
    return escaped.replace("@", "&#64;")


def _markdown(report: Report, target: str) -> str:
    lines = [f"## Audit of {_literal(target)}", "", _tally(report), ""]
    if report.findings or report.waived:
        lines += ["| Level | Kind | Finding | Session |", "|---|---|---|---|"]
    for each in (*report.findings, *report.waived):
        level = f"waived: {_literal(each.waiver)}" if each.waiver else each.level
        lines.append(f"| {level} | `{each.kind}` | {_literal(each.summary)} | `{each.sessions[-1]}` |")
    lines += ["", "<details><summary>Checks</summary>", "", "| Check | Status | Reason |", "|---|---|---|"]
    lines += (f"| `{check.name}` | {check.status} | {_literal(check.reason)} |" for check in report.checks)
    return "\n".join([*lines, "", "</details>"])

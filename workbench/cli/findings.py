"""A report of findings and checks, for a terminal, as JSON, or as Markdown."""

from __future__ import annotations

from typing import NoReturn

import click

from workbench.cli.output import indented, print_json, say, table
from workbench.model.finding import NOT_ASKED, Report


def finish_with(report: Report, as_json: bool, markdown: str | None = None) -> NoReturn:
    if as_json:
        print_json(report.to_json())
    elif markdown is not None:
        say(markdown)
    else:
        _print(report)
    click.get_current_context().exit(report.exit_code)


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
    say(f"\n{report.tally}")

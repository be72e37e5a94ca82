from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    budget_option,
    jobs_option,
    json_option,
    markdown_option,
    one_format,
    open_target,
    ray_options,
    running_jobs,
    seed_option,
    target_options,
)
from workbench.cli.output import note, show_status

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("audit")
@click.argument("target")
@budget_option(None, "Stop after this long, and report what was found.", "30, or 300 for Harbor tasks")
@markdown_option
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the findings and their sessions as one web page. It replaces an earlier report.",
)
@click.option("--check", "only", multiple=True, metavar="NAME", help="Run only this check. Repeatable.")
@click.option("--scenario", metavar="ID", help="Audit only this scenario. Default: as many as the budget allows.")
@seed_option
@jobs_option
@ray_options
@target_options
@json_option
def command(
    target: str,
    budget: float | None,
    as_markdown: bool,
    html: Path | None,
    only: tuple[str, ...],
    scenario: str | None,
    seed: int,
    jobs: int | None,
    ray: str | None,
    resume: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Look for ways to earn reward without doing the task. Ctrl-C stops early and shows the results so far."""
    from workbench.audit.run import audit
    from workbench.cli.findings import finish_with
    from workbench.documents.files import write_file
    from workbench.reports.audits import audit_document
    from workbench.reports.html import check_replaceable, html_of
    from workbench.reports.markdown import markdown_of
    from workbench.reports.sessions import SessionWriter

    one_format(as_json, as_markdown)
    if html:
        check_replaceable(html)
    opened = open_target(target, options)
    with running_jobs(jobs, ray, resume, opened.resolved.identity) as job_options:
        report = audit(
            opened,
            scenario=scenario,
            seed=seed,
            budget=budget,
            job_options=job_options,
            only=only,
            progress=show_status,
        )
    show_status()
    if not (html or as_markdown):
        finish_with(report, as_json)
    writer = SessionWriter(opened.workspace, opened.store, opened)
    document = audit_document(report, target, writer)
    if html:
        write_file(html, html_of(document, writer.clean), replace=True)
        note(f"Wrote {html}")
    finish_with(report, as_json, markdown_of(document, writer.clean) if as_markdown else None)

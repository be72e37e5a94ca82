from __future__ import annotations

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
from workbench.cli.output import show_status

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("audit")
@click.argument("target")
@budget_option(30.0, "Stop after this long, and report what was found.")
@markdown_option
@click.option("--check", "only", multiple=True, metavar="NAME", help="Run only this check. Repeatable.")
@click.option("--scenario", metavar="ID", help="Audit only this scenario. Default: as many as the budget allows.")
@seed_option
@jobs_option
@ray_options
@target_options
@json_option
def command(
    target: str,
    budget: float,
    as_markdown: bool,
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

    one_format(as_json, as_markdown)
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
    finish_with(report, target, as_json, as_markdown)

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    jobs_option,
    json_option,
    open_target,
    ray_options,
    spreading,
    start_options,
    target_options,
)

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("audit")
@click.argument("target")
@click.option(
    "--budget", type=click.FloatRange(min=0, min_open=True), default=30.0, metavar="SECONDS", help="Default: 30."
)
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option("--check", "only", multiple=True, metavar="NAME", help="Run only this check. Repeatable.")
@start_options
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
    """Hunt for ways in which the reward pays for the wrong thing. Ctrl-C stops early and reports."""
    from workbench.audit.run import audit
    from workbench.cli.findings import finish_with

    def progress(message: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{message}", nl=False, err=True)

    bench = open_target(target, options)
    with spreading(jobs, ray, resume, bench.resolved.identity) as spread:
        report = audit(bench, scenario=scenario, seed=seed, budget=budget, spread=spread, only=only, progress=progress)
    progress("")
    finish_with(report, target, as_json, as_markdown)

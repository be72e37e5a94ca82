from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    a_number,
    jobs_option,
    json_option,
    markdown_option,
    one_format,
    open_target,
    ray_options,
    seed_option,
    spreading,
    target_options,
)

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("audit")
@click.argument("target")
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    default=30.0,
    callback=a_number,
    metavar="SECONDS",
    help="Stop after this long, and report what was found. Default: 30.",
)
@markdown_option
@click.option("--check", "only", multiple=True, metavar="NAME", help="Run only this check. Repeatable.")
@click.option("--scenario", metavar="ID", help="Only this scenario. Default: as many as the budget allows.")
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
    """Hunt for ways in which the reward pays for the wrong thing. Ctrl-C stops early and reports."""
    from workbench.audit.run import audit
    from workbench.cli.findings import finish_with

    def progress(message: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{message}", nl=False, err=True)

    one_format(as_json, as_markdown)
    bench = open_target(target, options)
    with spreading(jobs, ray, resume, bench.resolved.identity) as spread:
        report = audit(bench, scenario=scenario, seed=seed, budget=budget, spread=spread, only=only, progress=progress)
    progress("")
    finish_with(report, target, as_json, as_markdown)

from __future__ import annotations

import signal
import threading
from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    a_number,
    budget_option,
    jobs_option,
    json_option,
    markdown_option,
    one_format,
    open_target,
    ray_options,
    running_jobs,
    target_options,
)
from workbench.cli.output import indented, note, print_json, say, show_status

if TYPE_CHECKING:
    from workbench.audit.mutation.report import MutationReport
    from workbench.model.target import Options


@click.command("mutate")
@click.argument("target")
@budget_option(None, "Stop after this long, and report the rest as not run.")
@click.option(
    "--min-killed",
    type=click.FloatRange(0, 100),
    callback=a_number,
    metavar="PERCENT",
    help="Exit with 1 unless the tasks catch this percentage of all the mutants.",
)
@markdown_option
@jobs_option
@ray_options
@target_options
@json_option
def command(
    target: str,
    budget: float | None,
    min_killed: float | None,
    as_markdown: bool,
    jobs: int | None,
    ray: str | None,
    resume: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Make small changes to the reward code, in memory, and list the changes that no task catches."""
    from workbench.audit.mutation.run import mutate

    one_format(as_json, as_markdown)
    opened = open_target(target, options)
    opened.load()  # It may ask a question, which Ctrl-C must still be able to end.
    stop = threading.Event()
    usual = signal.signal(signal.SIGINT, lambda *_: stop.set())
    try:
        with running_jobs(jobs, ray, resume, opened.resolved.identity) as job_options:
            report = mutate(opened, options, budget=budget, job_options=job_options, stop=stop, progress=_show_progress)
    finally:
        signal.signal(signal.SIGINT, usual)
    if as_json:
        print_json(report.to_json())
    elif as_markdown:
        click.echo(report.to_markdown())
    else:
        _print(report)
    shortfall = report.shortfall
    if not shortfall and min_killed is not None and (report.percent_killed or 0) < min_killed:
        shortfall = f"Fewer than {min_killed:g}% of the mutants were killed."
    if shortfall:
        note(shortfall)
        click.get_current_context().exit(1)


def _show_progress(done: int, total: int) -> None:
    show_status(f"Mutant {done} of {total}. Ctrl-C stops, and keeps the results so far." if done < total else "")


def _print(report: MutationReport) -> None:
    for result in report.having("survived"):
        mutant = result.mutant
        say(f"{report.file_of(mutant)}:{mutant.line} in {mutant.function}: {mutant.edit.operator}", "survived")
        indented(mutant.diff)
        say()
    for line in (*report.notes, report.summary):
        say(line)

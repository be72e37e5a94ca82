from __future__ import annotations

import signal
import sys
import threading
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
    spreading,
    target_options,
)

if TYPE_CHECKING:
    from workbench.audit.mutation.report import MutationReport
    from workbench.model.target import Options


@click.command("mutate")
@click.argument("target")
@click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    callback=a_number,
    metavar="SECONDS",
    help="Stop after this long, and report the rest as not run. Default: no limit.",
)
@click.option(
    "--min-killed",
    type=click.FloatRange(0, 100),
    callback=a_number,
    metavar="PERCENT",
    help="Exit with 1 unless this share of all the mutants is killed.",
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
    """Change the reward code one place at a time, in memory, and list the changes that no task notices."""
    from workbench.audit.mutation.run import mutate
    from workbench.cli.output import note, print_json

    one_format(as_json, as_markdown)
    bench = open_target(target, options)
    bench.load()  # It may ask a question, which Ctrl-C must still be able to end.
    stop = threading.Event()
    usual = signal.signal(signal.SIGINT, lambda *_: stop.set())
    try:
        with spreading(jobs, ray, resume, bench.resolved.identity) as spread:
            report = mutate(bench, options, budget=budget, spread=spread, stop=stop, progress=_show_progress)
    finally:
        signal.signal(signal.SIGINT, usual)
    if as_json:
        print_json(report.to_json())
    elif as_markdown:
        click.echo(report.to_markdown())
    else:
        _print(report)
    if min_killed is not None and (report.percent_killed or 0) < min_killed:
        note(f"Fewer than {min_killed:g}% of the mutants were killed.")
        click.get_current_context().exit(1)


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"Mutant {done} of {total}. Ctrl-C stops, and keeps the results so far."
        click.echo(f"\r{line if done < total else ' ' * (len(line) + 2)}\r", err=True, nl=False)


def _print(report: MutationReport) -> None:
    from workbench.cli.output import indented, say

    for result in report.having("survived"):
        mutant = result.mutant
        say(f"{report.file_of(mutant)}:{mutant.line} in {mutant.function}: {mutant.edit.operator}", "survived")
        indented(mutant.diff)
        say()
    for line in (*report.notes, report.summary):
        say(line)

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    budget_option,
    json_option,
    load_script,
    open_target,
    start_options,
    target_options,
)
from workbench.cli.output import note

if TYPE_CHECKING:
    from workbench.model.target import Options

_CHECKS = ("repeat", "reset", "hash_seed", "interleave", "seed")


@click.command("resets")
@click.argument("target")
@click.option("--script", metavar="FILE", help="The actions to play. Default: recent sessions and generated actions.")
@click.option(
    "--check",
    "only",
    multiple=True,
    type=click.Choice(_CHECKS),
    help="Run only this check. The `repeat` check always runs too.",
)
@budget_option(15.0, "Do not start another trial after this long.")
@start_options
@target_options
@json_option
def command(
    target: str,
    script: str | None,
    only: tuple[str, ...],
    budget: float,
    scenario: str | None,
    seed: int,
    options: Options,
    as_json: bool,
) -> None:
    """Look for state that survives a reset, ignores the seed, or is shared between instances."""
    from workbench.audit.resets.checks import check_resets, script_actions
    from workbench.cli.findings import finish_with

    opened = open_target(target, options)
    actions = None if script is None else script_actions(opened, scenario, seed, *load_script(script))
    report = check_resets(opened, scenario, seed, actions, note, only=only or _CHECKS, seconds=budget)
    finish_with(report, as_json)

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, open_store, success_option
from workbench.cli.output import note, print_json, say, table
from workbench.model.errors import WorkbenchError
from workbench.model.text import counted

if TYPE_CHECKING:
    from workbench.agents.scenario_table import ScenarioTable
    from workbench.agents.standings import Standings

_MOST_TIES_NAMED = 10
_MOST_ROWS = 20


@click.command("agents")
@click.argument("targets", metavar="TARGET", nargs=-1, required=True)
@click.option(
    "--agent",
    "names",
    multiple=True,
    metavar="NAME",
    help="Compare only this agent. Repeatable. `person` is your own play.",
)
@success_option
@json_option
def command(targets: tuple[str, ...], names: tuple[str, ...], success: float | None, as_json: bool) -> None:
    """Show what each policy and agent earned on each scenario, using their stored sessions.

    In place of TARGET, name one or more imported runs to compare their models.
    """
    from workbench.agents.imported import imported_names, imported_standings
    from workbench.agents.scenario_table import ScenarioTable
    from workbench.agents.standings import standings_of
    from workbench.play.open_target import OpenTarget
    from workbench.play.stored_sessions import sessions_of
    from workbench.targets.workspace import Workspace

    target, scenarios, store = targets[0], None, open_store()
    # A run may be named after its environment. The environment is meant, if it has sessions.
    if targets[1:] or target.startswith("import:") or (target in imported_names(store) and not _has_played(target)):
        standings = imported_standings(store, targets, names, success)
    else:
        with OpenTarget(Workspace.find(), target) as opened:
            standings = standings_of(opened.store, sessions_of(opened), names, success, opened.workspace)
            scenarios = ScenarioTable(opened, names, success=success)
    if as_json:
        print_json(standings.to_json() | (scenarios.to_json() if scenarios else {}))
    elif standings.attempts:
        if scenarios:
            print_scenarios(scenarios)
        print_standings(standings)
    if why := standings.why_empty:
        advice = f" Play it first: workbench run {target} --scenario '*' --policy nothing, or --model NAME"
        note(why + advice * (not standings.attempts))
        click.get_current_context().exit(1)


def _has_played(target: str) -> bool:
    from workbench.play.open_target import OpenTarget
    from workbench.play.stored_sessions import sessions_of
    from workbench.targets.workspace import Workspace

    with contextlib.suppress(WorkbenchError), OpenTarget(Workspace.find(), target) as opened:
        return bool(sessions_of(opened, 1))
    return False


def print_scenarios(scenarios: ScenarioTable) -> None:
    from workbench.agents.scenario_table import REASONS, Cell

    shown = scenarios.rows[:_MOST_ROWS]
    lines = (
        (
            scenarios.label(row),
            *(row.cells.get(agent, Cell()).text() for agent in scenarios.agents),
            str(scenarios.tasks[row.scenario] or "—"),
            row.why,
        )
        for row in shown
    )
    table(("scenario", *scenarios.agents, "tasks", "suspect"), lines)
    if more := len(scenarios.rows) - len(shown):
        suspects = max(0, scenarios.suspect_rows - len(shown))
        say(f"… and {counted(more, 'more row')}, {suspects:,} of them suspect. --json lists them all.", dim=True)
    found = ", ".join(f"{REASONS[key]} on {scenarios.suspects[key]:,}" for key in REASONS if scenarios.suspects[key])
    verdict = f"{counted(scenarios.suspect_rows, 'suspect row')}: {found}." if found else "No row is suspect."
    say(f"{scenarios.played} {verdict}" if found or scenarios.coverage.checked else scenarios.played)
    for line in scenarios.notes:
        say(line, dim=True)
    say()


def print_standings(standings: Standings) -> None:
    from workbench.agents.standings import COLUMNS

    if standings.agents:
        table(COLUMNS, (each.cells() for each in standings.agents))
    for each in standings.agents:
        if each.ties:
            named = ", ".join(each.ties[:_MOST_TIES_NAMED]) + ", …" * (len(each.ties) > _MOST_TIES_NAMED)
            say(f"{each.agent} always ties, which teaches nothing, on {counted(len(each.ties), 'problem')}: {named}")
    advice = " Use --success X to say which return counts as a success." * (standings.threshold is None)
    for line in (standings.summary + advice, *standings.notes):
        say(line, dim=True)

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, success_option
from workbench.cli.output import note, print_json, say, table
from workbench.model.text import counted

if TYPE_CHECKING:
    from workbench.agents.standings import Standings

_MOST_TIES_NAMED = 10


@click.command("agents")
@click.argument("target")
@click.option(
    "--agent",
    "names",
    multiple=True,
    metavar="NAME",
    help="Compare only this agent. Repeatable. `person` is your own play.",
)
@success_option
@json_option
def command(target: str, names: tuple[str, ...], success: float | None, as_json: bool) -> None:
    """Compare the agents that played the same scenarios, using their stored sessions."""
    from workbench.agents.standings import standings_of
    from workbench.play.open_target import OpenTarget
    from workbench.play.stored_sessions import sessions_of
    from workbench.targets.workspace import Workspace

    with OpenTarget(Workspace.find(), target) as opened:
        standings = standings_of(opened.store, sessions_of(opened), names, success, opened.workspace)
    if as_json:
        print_json(standings.to_json())
    elif standings.attempts:
        print_standings(standings)
    if why := standings.why_empty:
        advice = f" Have a model play: workbench run {target} --model NAME --base-url URL" * (not standings.attempts)
        note(why + advice)
        click.get_current_context().exit(1)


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

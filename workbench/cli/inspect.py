from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, open_target, start_options, target_options
from workbench.cli.output import indented, print_json, say
from workbench.model.errors import RunError
from workbench.model.text import clip

if TYPE_CHECKING:
    from workbench.model.description import Description
    from workbench.model.target import Options

_SCENARIOS_PRINTED = 20


@click.command("inspect")
@click.argument("target")
@start_options
@target_options
@json_option
def command(target: str, scenario: str | None, seed: int, options: Options, as_json: bool) -> None:
    """Show an environment's scenarios, actions, reward terms and end conditions."""
    from workbench.cli.transcript import observation_text

    opened = open_target(target, options)
    opened.loads_by_hand = True
    with opened.begin(scenario, seed, by_hand=True) as episode:
        description, first = episode.recording.description, episode.recording.steps[0]
    if first.error:
        raise RunError(f"The reset failed: {first.error.message}", "Correct that line.", first.error.traceback)
    if as_json:
        print_json({"target": opened.resolved.target, **description.to_json(), "first_observation": first.observation})
        return
    _print_description(description)
    say(f"\nFirst observation ({episode.recording.session.scenario or 'no scenario'}, seed {seed})")
    indented(first.observation if isinstance(first.observation, str) else observation_text(first.observation, 1500))


def _print_description(description: Description) -> None:
    framework = f"{description.framework} {description.framework_version}"
    say(f"{description.name} · {framework} · fingerprint {description.fingerprint}")
    indented("\n".join((description.summary, *description.notes)).strip())
    if description.scenarios:
        say(f"\nScenarios ({description.scenario_count or 'many'})")
        for scenario in description.scenarios[:_SCENARIOS_PRINTED]:
            indented(clip(f"{scenario.id}  {scenario.summary}", 110))
    say("\nActions")
    for tool in description.tools:
        indented(tool.signature)
        indented("\n".join(f"    {line}" for line in tool.description.splitlines() if line), dim=True)
    indented("say TEXT\nfinish" if description.accepts_text else "finish")
    say("\nReward")
    if not description.terms:
        indented("The environment declares no reward terms.")
    for term in description.terms:
        role = "gate" if term.kind == "gate" else f"weight {term.weight:g}"
        indented(f"{term.name}  {role}, {'every step' if term.every_step else 'at the end'}  {term.source or ''}")
        indented("    " + term.description.partition("\n")[0] if term.description else "", dim=True)
    say("\nEnds when")
    indented("\n".join(description.end_conditions))

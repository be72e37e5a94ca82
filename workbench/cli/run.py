from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.models import seat_options
from workbench.cli.options import (
    count_option,
    json_option,
    load_script,
    open_target,
    ray_options,
    seed_option,
    success_option,
    target_options,
)
from workbench.cli.output import EXIT_CODES, note, print_json
from workbench.model.text import counted

if TYPE_CHECKING:
    from workbench.agents.policies import AgentPlan
    from workbench.model.action_text import ScriptLine
    from workbench.model.step import Step
    from workbench.model.target import Options


@click.command("run")
@click.argument("target")
@click.option("--script", metavar="FILE", help="A file with one action on each line, or - for standard input.")
@click.option(
    "--scenario",
    "scenarios",
    multiple=True,
    metavar="ID",
    help="The scenario to play. Default: the first. With --model or --policy, repeat it or give a pattern such as '*'.",
)
@seed_option
@count_option("--seeds", help="Play each scenario on this many seeds, counting up from --seed. Default: 1.")
@seat_options
@click.option(
    "--task",
    "tasks",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Start the agent after the set-up of these tasks. Repeatable.",
)
@count_option("--rollouts", help="Episodes for each scenario or task, all on the same seed. Default: 1.")
@count_option("--limit", help="Play at most this many scenarios and tasks.")
@count_option("--jobs", help="How many rollouts to run at once. Default: 4, or for a policy at least one a core.")
@ray_options
@success_option
@click.option("--check", is_flag=True, help="Exit with 1 if a scenario is suspect, as when doing nothing pays.")
@target_options
@json_option
def command(
    target: str,
    script: str | None,
    scenarios: tuple[str, ...],
    seed: int,
    seeds: int | None,
    plan: AgentPlan | None,
    tasks: tuple[Path, ...],
    rollouts: int | None,
    limit: int | None,
    jobs: int | None,
    ray: str | None,
    resume: bool,
    success: float | None,
    check: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Have a script, a model or a policy play without a screen, and record the episodes."""
    if (script is None) == (plan is None):
        raise click.UsageError("Give one of --script FILE, --model NAME and --policy POLICY.")
    if plan is not None:
        from workbench.cli.rollouts import Choice, run_agent

        choice = Choice(scenarios, tasks, seed, seeds or 1, limit, rollouts or 1, resume)
        code = run_agent(open_target(target, options), plan, choice, jobs, ray, success, check, as_json)
    elif any((tasks, seeds, rollouts, limit, jobs, resume, check, scenarios[1:])) or (ray, success) != (None, None):
        raise click.UsageError("A script plays one episode of one scenario. Use --model or --policy for several.")
    else:
        code = _run_script(target, script or "", next(iter(scenarios), None), seed, options, as_json)
    click.get_current_context().exit(code)


def _run_script(target: str, script: str, scenario: str | None, seed: int, options: Options, as_json: bool) -> int:
    from workbench.cli.transcript import print_heading, print_result, print_step
    from workbench.model.action import FINISH
    from workbench.play.crashes import closing_crash
    from workbench.play.script import play_script

    opened = open_target(target, options)
    lines, name = load_script(script)
    with opened.begin(scenario, seed, render=True, live=True, by_hand=True) as episode:
        recording = episode.keep(opened.store, "run").recording

        def played(line: ScriptLine | None, step: Step) -> None:
            if not as_json:
                print_step(recording, step)
            if step.error and step.error.kind == "invalid" and line:
                note(f"{name}, line {line.number}: {step.error.message}")
            elif step.error and step.error.kind != "refusal" and as_json:
                note(f"Step {step.index}: {step.error.traceback or step.error.message}".rstrip())

        if not as_json:
            print_heading(recording)
        played(None, recording.steps[0])
        unsent = play_script(episode, lines, name, played, opened.has_side_effects or opened.acts_on_host)
        if not episode.ended:
            played(None, episode.send(FINISH))
    if closing := closing_crash(episode):
        note(closing.summary)
    if unsent:
        note(f"The episode ended before line {unsent[0].number} of {name}: {counted(len(unsent), 'action')} not sent.")
    if as_json:
        print_json({**recording.to_json(), "unsent": [line.text for line in unsent]})
    else:
        print_result(recording)
    return EXIT_CODES.get(recording.session.outcome, 0)

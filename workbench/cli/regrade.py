from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import click

from workbench.cli.options import (
    ask_judges_option,
    jobs_option,
    json_option,
    open_target,
    ray_options,
    spreading,
    target_options,
)

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("regrade")
@click.argument("target")
@click.option("--scenario", metavar="ID", help="Only sessions of this scenario.")
@click.option("--seed", type=int, metavar="N", help="Only sessions with this seed.")
@ask_judges_option
@jobs_option
@ray_options
@target_options
@json_option
def command(
    target: str,
    scenario: str | None,
    seed: int | None,
    ask_judges: bool,
    jobs: int | None,
    ray: str | None,
    resume: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Replay every stored session and task of an environment on today's code."""
    from workbench.cli.output import print_json, say, table, with_progress
    from workbench.cli.test import print_task_result
    from workbench.model.errors import InputError, suggest
    from workbench.model.text import counted
    from workbench.model.values import show_number
    from workbench.play.regrade import regrade, sessions_of
    from workbench.play.replies import HOW_TO_ASK
    from workbench.tasks.jobs import run_tasks
    from workbench.tasks.opening import tasks_of

    bench = open_target(target, options)
    bench.load()
    stored = sessions_of(bench)
    played = sorted({each.scenario for each in stored if each.scenario is not None})
    if scenario is not None and scenario not in played:
        raise InputError(f"No session of {target} has the scenario '{scenario}'.", suggest(scenario, played))
    sessions = [each for each in stored if scenario in (None, each.scenario) and seed in (None, each.seed)]
    paths = tasks_of(bench)
    with spreading(jobs, ray, resume, bench.resolved.identity) as spread:
        replays = list(with_progress(regrade(bench, sessions, spread, options, ask_judges), len(sessions), "Sessions"))
        results = run_tasks(paths, bench.workspace, options, spread, [bench], ask_judges)
        tasks = list(with_progress(results, len(paths), "Tasks"))
    moved = [each for each in replays if each.verdict != "same"]
    failing = [each for each in tasks if each.status != "passed"]
    if as_json:
        print_json({"sessions": [each.to_json() for each in replays], "tasks": [each.to_json() for each in tasks]})
    else:
        if moved:
            rows = (
                (each.session.id, each.movement, *map(show_number, each.returns), "".join(each.lines[:1]))
                for each in moved
            )
            table(("session", "verdict", "was", "now", "first change"), rows)
        for result in failing:
            print_task_result(bench.workspace, result)
        movements = ", ".join(f"{count} {name}" for name, count in Counter(each.movement for each in replays).items())
        say(f"{counted(len(replays), 'session')}: {movements or 'none to replay'}.")
        say(f"{counted(len(tasks), 'task')}: {len(failing)} failing.")
        if any(each.unasked for each in replays):
            say(HOW_TO_ASK)
    differs = any(each.verdict != "skipped" or each.outcome for each in moved)
    click.get_current_context().exit(int(differs or bool(failing)))

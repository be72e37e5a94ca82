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
    running_jobs,
    target_options,
)
from workbench.cli.output import note, print_json, say, table, with_progress
from workbench.model.errors import InputError, suggest
from workbench.model.text import counted
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.model.target import Options

_MOST_TOOL_LINES = 5


@click.command("regrade")
@click.argument("target")
@click.option("--scenario", metavar="ID", help="Replay only the sessions of this scenario.")
@click.option("--seed", type=int, metavar="N", help="Replay only the sessions with this seed.")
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
    """Replay every stored session and task of an environment on the current code."""
    from workbench.cli.test import note_unchecked_rows, print_task_result
    from workbench.play.replies import HOW_TO_ASK
    from workbench.play.spellings import Spellings, load_as_saved, lost_targets
    from workbench.play.stored_sessions import sessions_to_regrade
    from workbench.tasks.jobs import run_tasks
    from workbench.tasks.opening import tasks_of
    from workbench.tasks.regrade import nothing_checked, regrade

    opened = open_target(target, options)
    opened.loads_by_hand = True  # Each replay is confined by who chose its own actions.
    load_as_saved(opened)
    stored = sessions_to_regrade(opened)
    played = sorted({each.scenario for each in stored if each.scenario is not None})
    if scenario is not None and scenario not in played:
        raise InputError(f"No session of {target} has the scenario '{scenario}'.", suggest(scenario, played))
    sessions = [each for each in stored if scenario in (None, each.scenario) and seed in (None, each.seed)]
    paths = tasks_of(opened)
    with running_jobs(jobs, ray, resume, opened.resolved.identity) as job_options:
        replays = list(
            with_progress(regrade(opened, sessions, job_options, options, ask_judges), len(sessions), "Sessions")
        )
        results = run_tasks(paths, opened.workspace, options, job_options, [opened], ask_judges)
        tasks = list(with_progress(results, len(paths), "Tasks"))
    moved = [each for each in replays if not each.has_recorded_results]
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
            print_task_result(opened.workspace, result)
        movements = ", ".join(f"{count} {name}" for name, count in Counter(each.movement for each in replays).items())
        say(f"{counted(len(replays), 'session')}: {movements or 'none to replay'}.")
        say(f"{counted(len(tasks), 'task')}: {len(failing)} failing.")
        told = (each.lines[:_MOST_TOOL_LINES] for each in replays if each.only_tools_differ)
        notes = (text for lines in (*(each.notes for each in replays), *told) for text in lines)
        for text, count in Counter(notes).items():
            say(f"{counted(count, 'session')}: {text}")
        advice = dict.fromkeys(line for each in replays for line in each.advice)
        if advice:
            say("\n".join(advice))
        if any(each.unasked for each in replays):
            say(HOW_TO_ASK)
    if others := opened.workspace.tasks_passed_over(opened.workspace.task_files() + paths, opened.resolved.home):
        note(others)
    if other_classes := Spellings(opened).others():
        note(f"Left out the sessions and tasks of {', '.join(other_classes)}: that is now another class.")
    if lost := lost_targets(opened):
        note(
            f"Left out the sessions of {', '.join(lost[:5])}, which no longer opens."
            " If you moved it here, leave a link at the old path to keep them."
        )
    note_unchecked_rows(opened.workspace, tasks)
    nothing = nothing_checked(replays, len(tasks))
    if nothing:
        note(nothing)
    click.get_current_context().exit(int(bool(moved or failing or nothing)))

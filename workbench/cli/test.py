from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.options import ask_judges_option, jobs_option, json_option, ray_options, running_jobs, target_options
from workbench.cli.output import indented, note, print_json, say
from workbench.model.errors import InputError, suggest
from workbench.model.text import counted

if TYPE_CHECKING:
    from workbench.model.target import Options
    from workbench.targets.workspace import Workspace
    from workbench.tasks.runner import TaskResult

_HOW_TO_MAKE_ONE = "Task files end in .task.yaml. Make one with: workbench promote SESSION --name NAME"


@click.command("test")
@click.argument("paths", nargs=-1, metavar="[PATH|TARGET]...")
@click.option("--accept", is_flag=True, help="Update each expected value to the current result. Bounds never change.")
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write a JUnit XML report to this file.",
)
@ask_judges_option
@jobs_option
@ray_options
@target_options
@json_option
def command(
    paths: tuple[str, ...],
    accept: bool,
    junit: Path | None,
    ask_judges: bool,
    jobs: int | None,
    ray: str | None,
    resume: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Run the workspace's tasks, or only the tasks of the files, folders or environments that you name."""
    from workbench.targets.workspace import Workspace
    from workbench.tasks.jobs import run_tasks

    workspace = Workspace.find()
    found, results = _task_paths(workspace, paths, options), []
    folders = [Path(text) if os.path.isdir(text) else workspace.environments_folder / text for text in paths]
    for folder in folders or [workspace.root]:
        if others := workspace.tasks_passed_over(found, folder):
            note(others)
    with running_jobs(jobs, ray, resume, paths) as job_options:
        for result in run_tasks(found, workspace, options, job_options, ask_judges=ask_judges):
            if accept and _accept(result):
                (result,) = run_tasks([result.path], workspace, options)
            elif result.new_replies and not accept:
                note(f"The judges' new replies are not saved in {result.path.name}. Add --accept to save them.")
            results.append(result)
            if not as_json:
                print_task_result(workspace, result)
        if junit:
            from workbench.tasks.junit import write_junit

            write_junit(junit, workspace, results)
    note_unchecked_rows(workspace, results)
    if renamed := sum(each.is_renamed for each in results):
        note(
            f"Played {counted(renamed, 'task')} under new names, with the values as written. --accept saves the names."
        )
    passed = sum(result.status == "passed" for result in results)
    if as_json:
        print_json({"passed": passed, "failed": len(results) - passed, "results": [each.to_json() for each in results]})
    else:
        say(f"{passed} passed, {len(results) - passed} failed")
    codes = {result.exit_code for result in results}
    click.get_current_context().exit(2 if 2 in codes else max(codes))


def _accept(result: TaskResult) -> bool:
    """Whether the task's file changed."""
    from workbench.tasks.accept import accept

    try:
        accepted = list(map(str, accept(result)))
        accepted += ["the judges' new replies"] if result.new_replies else []
        accepted += ["the new names from [renamed]"] if result.is_renamed else []
        accepted += ["the effect under the changed tools"] if result.renamed_text and not result.is_renamed else []
    except InputError as error:
        note(str(error))
        return True
    if result.failures and result.not_acceptable:
        note(f"No value accepted in {result.path.name}: {result.not_acceptable}.")
    for each in accepted:
        note(f"Accepted in {result.path.name}: {each}")
    return bool(accepted)


def note_unchecked_rows(workspace: Workspace, results: list[TaskResult]) -> None:
    if unchecked := [workspace.shorten(each.path.absolute()) for each in results if each.row_unchecked]:
        advice = "These tasks cannot tell if their scenario is still the same row. Add `row: {}` and run --accept:"
        note("\n  ".join([advice, *unchecked]))


def print_task_result(workspace: Workspace, result: TaskResult) -> None:
    say(workspace.shorten(result.path.absolute()), f"{result.status:6}")
    indented(result.detail, dim=True)
    indented("\n".join(result.lines()))
    if result.step is not None:
        indented(f"workbench play --task {result.path} --step {result.step}", dim=True)


def _task_paths(workspace: Workspace, paths: tuple[str, ...], options: Options) -> list[Path]:
    """Finding no task is an error. Otherwise a run in the wrong folder would pass."""

    if not paths and not workspace.task_files():
        others = workspace.tasks_passed_over(()) if workspace.around(workspace.root) else ""
        raise InputError(f"There are no tasks in {workspace.environments_folder}.", others or _HOW_TO_MAKE_ONE)
    found: list[Path] = [] if paths else workspace.task_files()
    for text in paths:
        files = _tasks_at(workspace, text, options)
        if not files:
            names = [each.name for each in workspace.environments()]
            nearby = [*map(str, Path(text).parent.glob("*.task.yaml")), *names]
            is_known = text in names or ":" in text or os.path.exists(text)
            raise InputError(f"There are no tasks at {text}.", _HOW_TO_MAKE_ONE if is_known else suggest(text, nearby))
        found += files
    return list(dict.fromkeys(found))


def _tasks_at(workspace: Workspace, text: str, options: Options) -> list[Path]:
    """A task file, those under a folder, or those of a target."""
    from workbench.play.open_target import OpenTarget
    from workbench.targets.workspace import bundled_folder, defines_environment, is_folder_name, task_files
    from workbench.tasks.opening import tasks_of

    is_file = os.path.isfile(text)
    if is_file and not text.endswith((".py", ".json")):
        return [Path(text)]
    if os.path.isdir(text) and (files := task_files(Path(text))):
        return files
    if is_file or ":" in text:
        with OpenTarget(workspace, text, options) as opened:
            opened.loads_by_hand = True  # As its tasks are played.
            return tasks_of(opened)
    if not is_folder_name(text):
        return []
    own = workspace.environments_folder / text
    return task_files(own) + ([] if own.is_dir() and defines_environment(own) else task_files(bundled_folder() / text))

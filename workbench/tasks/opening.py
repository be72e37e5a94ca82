"""Opening a task for play, and finding the tasks of an environment."""

from __future__ import annotations

import contextlib
from collections import Counter
from pathlib import Path

from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.spellings import Spellings, own_environments
from workbench.targets.workspace import Workspace, task_files
from workbench.tasks.file import read_task
from workbench.tasks.playing import begin_task, owner_of, play_task, target_for


def player_for_task(
    path: Path, workspace: Workspace, step: int | None = None, setup_only: bool = False, options: Options | None = None
) -> Player:
    """Plays the task's actions into a new session and selects `step`. `setup_only` stops where the task starts."""
    task = read_task(path)
    opened = target_for(task, workspace, options)

    def played() -> Episode:
        episode = begin_task(task, opened, render=True, by_hand=True)
        try:
            play_task(task, opened, episode, setup_only)
        except BaseException:
            episode.close()
            raise
        return episode

    player = Player.on_opened(opened, lambda player: player.take(played(), "task"))
    player.start_step = step
    return player


def tasks_of(opened: OpenTarget) -> list[Path]:
    """The task files in the workspace's folders for this environment and in its own, and any others that name it."""
    resolved, spellings = opened.resolved, Spellings(opened)
    homes = spellings.same(own_environments(opened)) if resolved.outside else []
    folders = [resolved.home, *(opened.workspace.environments_folder / name for name in homes)]
    folders += [Path(resolved.launch.root)] if resolved.launch.owns_root else []
    found = [path for folder in folders for path in task_files(folder / "tasks")]
    loose = (path for path in opened.workspace.task_files() if owner_of(path) is None)
    found += (path for path in loose if _names(path, opened, spellings))
    return list({path.resolve(): path for path in found}.values())


def tasks_by_scenario(opened: OpenTarget, description: Description | None) -> Counter[str | None]:
    """How many tasks each scenario has. One that names none is of the first in the description."""
    first = description.scenarios[0].id if description and description.scenarios else None
    tasks: Counter[str | None] = Counter()
    for path in tasks_of(opened):
        with contextlib.suppress(InputError):  # `workbench test` reports it.
            tasks[read_task(path).file.scenario or first] += 1
    return tasks


def _names(path: Path, opened: OpenTarget, spellings: Spellings) -> bool:
    try:
        named = read_task(path).file.environment
    except InputError:
        return path.is_relative_to(opened.resolved.home)
    return named in (opened.resolved.name, opened.resolved.target) or bool(spellings.same([named]))

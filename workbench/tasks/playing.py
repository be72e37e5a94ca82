"""Opening a task's environment, starting its episode, and sending its actions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.play.episode import Episode, Plan
from workbench.play.masking import Aliases
from workbench.play.open_target import OpenTarget
from workbench.targets import downloads, sharing
from workbench.targets.workspace import Workspace, defines_environment
from workbench.tasks.file import Move, Task, action_of
from workbench.tasks.renaming import renamed_task


def owner_of(path: Path) -> Path | None:
    """The environment's folder whose tasks/ holds the file. A link counts where it lies, and else where it leads."""
    for each in (Path(os.path.abspath(path)), path.resolve()):
        folder = next((parent.parent for parent in each.parents if parent.name == "tasks"), None)
        if folder and (folder.parent.name == "environments" or defines_environment(folder)):
            return folder
    return None


def target_for(task: Task, workspace: Workspace, options: Options | None = None) -> OpenTarget:
    """The task's environment: the folder that its tasks/ lies in, else the one it names."""
    file, target, users = task.file, task.file.environment, workspace
    if (folder := owner_of(task.path)) and folder.parent.name == "environments":
        workspace, target = Workspace(folder.parent.parent.resolve()), folder.name
    elif folder:
        target = str(folder)
    arguments = file.arguments({})
    own = Options(arguments, file.python, tuple(file.requirements), file.timeout, {}, file.sandbox, file.launch)
    given = (options or Options()).anchored(Path.cwd())
    try:
        if download := downloads.download_of(task.path):
            workspace, target = users, str(folder if folder and folder.is_relative_to(download) else download)
            own = downloads.allowed_options(own, download)
            downloads.refuse_unnamed(sharing.names_in(own.args))
        return OpenTarget(workspace, target, given.over(own), base=workspace.root, exact_args=file.args is not None)
    except InputError as error:
        raise task.document.error("/environment", error.message, error.hint) from None


def _action(task: Task, where: str, move: Move, tools: Sequence[Tool], description: Description) -> Action:
    # A word that is meant to be invalid stays a call of a tool of that name, and never becomes a game's move.
    is_word = isinstance(move.do, str) and len(move.do.split()) == 1
    try:
        return action_of(move.do, () if move.invalid and is_word else tools, description.operations)
    except InputError as error:
        raise task.document.error(where, error.message, error.hint) from None


def begin_task(
    task: Task,
    opened: OpenTarget,
    render: bool = False,
    capture: bool = True,
    ask_judges: bool = False,
    by_hand: bool = False,
) -> Episode:
    """The task's episode at step 0, after any earlier episodes."""
    description = opened.load(render, by_hand=by_hand).description
    task = renamed_task(task, opened)
    file = task.file
    opened.before_replay()
    earlier = [
        Plan(
            episode.scenario,
            episode.seed,
            tuple(
                _action(task, f"/earlier/{number}/actions/{index}", move, description.tools, description)
                for index, move in enumerate(episode.actions)
            ),
            task.replies,
            tuple(move.seen for move in episode.actions),
        )
        for number, episode in enumerate(file.earlier)
    ]
    try:
        return opened.begin(
            file.scenario,
            file.seed,
            earlier=earlier,
            render=render,
            capture=capture,
            hash_seed=file.hash_seed,
            replies=lambda: task.replies,
            ask_judges=ask_judges,
            by_hand=by_hand,
        )
    except InputError as error:
        raise task.document.error("/scenario", error.message, error.hint) from None


def play_task(task: Task, opened: OpenTarget, episode: Episode, setup_only: bool = False) -> None:
    """Send the task's actions."""
    task = renamed_task(task, opened)
    file, recording = task.file, episode.recording
    aliases = Aliases(opened.masks)
    left = [(f"/setup/{index}", move) for index, move in enumerate(file.setup)]
    left += [] if setup_only else [(f"/steps/{index}", step) for index, step in enumerate(file.steps)]
    pinned = [part.observation for part in (file.start, *file.steps)]
    translates = opened.masks.touch([*pinned, *(move.seen for _, move in left)])
    while not translates and (count := episode.rush(_readable(task, left, recording))):
        del left[:count]
    for where, move in left:
        if episode.ended:
            return
        last = len(recording.steps) - 1
        for recorded in (move.seen, pinned[last - len(file.setup)] if last >= len(file.setup) else None):
            aliases.learn(recorded, recording.steps[last].observation)
        episode.send(aliases.apply(_action(task, where, move, recording.tools_at(last), recording.description)))
    if not setup_only:
        episode.finish()


def _readable(task: Task, moves: Sequence[tuple[str, Move]], recording: Recording) -> list[Action]:
    """The first actions that parse with the current tools. A later one may need a tool that is not offered yet."""
    tools, actions = recording.tools_at(len(recording.steps) - 1), []
    for where, move in moves:
        try:
            actions.append(_action(task, where, move, tools, recording.description))
        except InputError:
            break
    return actions

"""Bringing a task's environment and episode about, and sending its actions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.drivers.workspace import Workspace, defines_environment
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.play.bench import Bench
from workbench.play.episode import Episode, Plan
from workbench.play.masking import Aliases
from workbench.tasks.file import Task, action_of


def bench_for(task: Task, workspace: Workspace, options: Options | None = None) -> Bench:
    """The task's environment: the folder that its tasks/ lies in, else the one it names."""
    file, path = task.file, task.path.resolve()
    folder = next((parent.parent for parent in path.parents if parent.name == "tasks"), None)
    target = file.environment
    if folder and folder.parent.name == "environments":
        workspace, target = Workspace(folder.parent.parent), folder.name
    elif folder and defines_environment(folder):
        target = str(folder)
    own = Options(file.args or {}, file.python, tuple(file.requirements), file.timeout, {}, file.sandbox, file.launch)
    given = (options or Options()).anchored(Path.cwd())
    try:
        return Bench(workspace, target, given.over(own), base=workspace.root, exact_args=file.args is not None)
    except InputError as error:
        raise task.document.error("/environment", error.message, error.hint) from None


def _action(task: Task, where: str, written: Any, tools: Sequence[Tool], description: Description) -> Action:
    try:
        return action_of(written, tools, description.operations)
    except InputError as error:
        raise task.document.error(where, error.message, error.hint) from None


def begin_task(
    task: Task, bench: Bench, render: bool = False, capture: bool = True, ask_judges: bool = False
) -> Episode:
    """The task's episode at step 0, after any earlier episodes."""
    file, description = task.file, bench.load(render).description
    bench.before_replay()
    earlier = [
        Plan(
            episode.scenario,
            episode.seed,
            tuple(
                _action(task, f"/earlier/{number}/actions/{index}", written, description.tools, description)
                for index, written in enumerate(episode.actions)
            ),
            task.replies,
        )
        for number, episode in enumerate(file.earlier)
    ]
    try:
        return bench.begin(
            file.scenario,
            file.seed,
            earlier=earlier,
            render=render,
            capture=capture,
            hash_seed=file.hash_seed,
            replies=lambda: task.replies,
            ask_judges=ask_judges,
        )
    except InputError as error:
        raise task.document.error("/scenario", error.message, error.hint) from None


def play_task(task: Task, bench: Bench, episode: Episode, setup_only: bool = False, logs: bool = True) -> None:
    """It is quicker without each step's `logs`."""
    file, recording = task.file, episode.recording
    aliases = Aliases(bench.masks)
    moves = [(f"/setup/{index}", written, None) for index, written in enumerate(file.setup)]
    steps = [] if setup_only else [(f"/steps/{index}", step.do, step) for index, step in enumerate(file.steps)]
    left = [*moves, *steps]
    while not (logs or bench.masks.touch_observations) and (count := episode.rush(_readable(task, left, recording))):
        del left[:count]
    for where, written, step in left:
        if len(recording.steps) - 1 == len(file.setup) and file.start.has("observation"):
            aliases.learn(file.start.observation, recording.steps[-1].observation)
        if episode.ended:
            return
        tools = recording.tools_at(len(recording.steps) - 1)
        played = episode.send(aliases.apply(_action(task, where, written, tools, recording.description)))
        if step is not None and step.has("observation"):
            aliases.learn(step.observation, played.observation)
    if not setup_only:
        episode.finish()


def _readable(task: Task, moves: Sequence[tuple[str, Any, object]], recording: Recording) -> list[Action]:
    """As far as the tools of the moment can read them. A fault further on counts only if play gets there."""
    tools, actions = recording.tools_at(len(recording.steps) - 1), []
    for where, written, _ in moves:
        try:
            actions.append(_action(task, where, written, tools, recording.description))
        except InputError:
            break
    return actions

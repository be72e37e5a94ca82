"""What every export is made from: the environment's files, its scenarios, and what cannot carry over."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement

from workbench.exports.sources import Sources, check_arguments, sources_of
from workbench.frameworks.registry import framework_named
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.errors import InputError, RunError
from workbench.model.record import Record
from workbench.model.secrets import Secrets
from workbench.model.session import Recording
from workbench.model.values import Json
from workbench.play.open_target import OpenTarget
from workbench.play.reads import files_read, noting_reads
from workbench.play.target_cache import TargetCache
from workbench.targets.ignored import ignored_secrets
from workbench.targets.resolving import ResolvedTarget
from workbench.tasks.file import Task, read_task
from workbench.tasks.opening import tasks_of
from workbench.tasks.played import check_played
from workbench.tasks.playing import begin_task, play_task
from workbench.tasks.renaming import renamed_task

_MOST_SCENARIOS = 100_000
_MOST_RESETS = 50


@dataclass(frozen=True)
class Loss(Record):
    """Something that does not carry over, with the saved tasks whose reward it may change."""

    what: str
    tasks: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.what} Tasks: {', '.join(self.tasks)}." if self.tasks else self.what


@dataclass(frozen=True)
class Start(Record):
    """One of the export's scenarios."""

    id: str
    summary: str
    scenario: str | None
    seed: int
    args: dict[str, Json]
    setup: tuple[Action, ...] = ()
    task: str | None = None
    """The saved task that it comes from."""
    hash_seed: int = 0


@dataclass(frozen=True)
class SavedRun:
    """A saved task, as today's code plays it."""

    task: Task
    start: Start
    recording: Recording

    @property
    def actions(self) -> list[Action]:
        """Those after the set-up. The last one ends the episode."""
        return [step.action for step in self.recording.steps[1 + len(self.start.setup) :] if step.action]

    @property
    def reward(self) -> float | None:
        return self.recording.session.reward


@dataclass
class Contents:
    name: str
    """Lower case, with hyphens: fit for a distribution."""
    resolved: ResolvedTarget
    description: Description
    sources: Sources
    requirements: tuple[str, ...]
    """What the environment and our runtime need installed."""
    starts: list[Start]
    secrets: Secrets
    resets: int
    """How many of its own scenarios were reset to see what they read."""
    runs: list[SavedRun] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    """Those of every export, which `folder.build` adds."""

    @property
    def package(self) -> str:
        """The name as it is imported. The suffix keeps it from hiding a module such as `calendar`."""
        return self.name.replace("-", "_").removesuffix("_env") + "_env"

    def tasks_with(self, test: Callable[[Action], object]) -> tuple[str, ...]:
        """The saved tasks that have such an action after their set-up."""
        return tuple(run.task.name for run in self.runs if any(map(test, run.actions)))


def gather(opened: OpenTarget, capture: bool = False) -> Contents:
    """Plays each saved task, and stores nothing. With `capture`, the recordings hold the hidden state."""
    description, resolved = opened.description, opened.resolved
    if not framework_named(description.framework).exportable or resolved.launch.scheme not in ("file", "module"):
        raise InputError(
            f"Only environments written with the workbench SDK can be exported, and this is {description.framework}.",
            "Offer it to a trainer with: workbench serve TARGET --as mcp|openenv|agentenv",
        )
    if (description.scenario_count or 0) > _MOST_SCENARIOS:
        raise InputError(f"An export takes up to {_MOST_SCENARIOS:,} scenarios.", "Choose some with an --arg.")
    args, listed = resolved.options.args, opened.scenarios(limit=_MOST_SCENARIOS)
    own = [Start(each.id, each.summary, each.id, 0, args) for each in listed] or [Start("default", "", None, 0, args)]
    tasks = [read_task(path) for path in tasks_of(opened)]
    # A reset that acts on this machine is not ours to repeat.
    sample = [] if opened.acts_on_host else own[:: -(-len(own) // _MOST_RESETS)]
    with noting_reads(), TargetCache(opened) as target_cache:
        for start in sample:
            with contextlib.suppress(RunError):
                opened.begin(start.scenario, capture=False).close()
        played = [_play(task, opened, target_cache, capture) for task in tasks]
        read = set(files_read())
    arguments = [args, *(task.file.arguments(args) for task in tasks)]
    sources = sources_of(opened, read, json.dumps([arguments, [each.id for each in own]], ensure_ascii=False))
    check_arguments(args, sources)
    secrets = Secrets([sources.root, opened.workspace.root])
    secrets.learn(ignored_secrets(sources.root, sources.ignored))
    secrets.expand(args)
    name = re.sub(
        r"[^a-z0-9]+", "-", (sources.root.name if resolved.launch.owns_root else resolved.name).lower()
    ).strip("-")
    contents = Contents(
        name if name[:1].isalpha() else f"env-{name}".rstrip("-"),
        resolved,
        description,
        sources,
        ("pydantic>=2.8", *filter(_is_published, resolved.options.requirements)),
        own,
        secrets,
        len(sample),
    )
    if resolved.options.python or resolved.options.launch or not all(map(_is_published, resolved.options.requirements)):
        contents.losses.append(
            Loss("Its interpreter and any requirement given by path or URL stay here. Install what it imports.")
        )
    if sources.missed:
        names = ", ".join(sources.missed[:10]) + (
            f" and {len(sources.missed) - 10:,} more" if sources.missed[10:] else ""
        )
        what = f"These files stay here, although it may read them: {names}."
        contents.losses.append(Loss(f"{what} To pack one from its folder, name it in the code, as Path('NAME')."))
    for task, outcome in zip(tasks, played, strict=True):
        _add_task(contents, task, outcome)
    return contents


def _is_published(requirement: str) -> bool:
    try:
        return Requirement(requirement).url is None
    except InvalidRequirement:
        return False


def _play(
    task: Task, opened: OpenTarget, target_cache: TargetCache, capture: bool
) -> Recording | InputError | RunError:
    args = task.file.arguments(opened.resolved.options.args)
    if args != opened.resolved.options.args:
        options = replace(opened.resolved.options, args=args)
        root = opened.workspace.root
        opened = target_cache.share(
            OpenTarget(opened.workspace, opened.resolved.target, options, base=root, exact_args=True)
        )
    try:
        with begin_task(task, opened, capture=capture) as episode:
            play_task(task, opened, episode)
    except (InputError, RunError) as error:
        return error
    checked = check_played(renamed_task(task, opened), episode.recording, episode.earlier, opened.masks)
    unplayed = next((each for each in checked if each.path == "/action"), None)
    return InputError(f"{task.path.name}: {unplayed}") if unplayed else episode.recording


def _add_task(contents: Contents, task: Task, recording: Recording | InputError | RunError) -> None:
    file = task.file
    args = file.arguments(contents.resolved.options.args)
    try:
        check_arguments(args, contents.sources)
        if not isinstance(recording, Recording):
            raise recording
    except (InputError, RunError) as error:
        reason = error.message.replace(str(task.path), task.path.name).replace(f"{contents.sources.root}/", "")
        contents.losses.append(Loss(f"A task that cannot be played is left out: {reason}", (task.name,)))
        return
    if set(file.requirements) - set(contents.requirements):
        contents.losses.append(Loss("A task's own requirements are not installed with the export.", (task.name,)))
    count = len(file.setup)
    if any(step.ended for step in recording.steps[: count + 1]):
        contents.losses.append(Loss("A task that ends before the agent's turn is left out.", (task.name,)))
        return
    start = Start(
        _unused(f"task-{task.name}", {each.id for each in contents.starts}),
        file.description,
        recording.session.scenario,
        file.seed,
        args,
        tuple(step.action for step in recording.steps[1 : count + 1] if step.action),
        task.name,
        file.hash_seed,
    )
    contents.starts.append(start)
    contents.runs.append(SavedRun(task, start, recording))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name

"""Any class with `reset` and `step`, played by one reading of its signatures and of what it returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from workbench.frameworks.plain import declared, generators, grading
from workbench.frameworks.plain.actions import ACTION, Actions
from workbench.frameworks.plain.making import Maker
from workbench.frameworks.plain.opening import is_environment, start_of
from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.results import Reader
from workbench.frameworks.plain.rewards import REWARD
from workbench.frameworks.plain.roles import ROLES, named_roles
from workbench.frameworks.plain.sending import as_sent
from workbench.frameworks.plain.usage import returned_names
from workbench.frameworks.shared.manifest import Manifest, Task, manifest_above
from workbench.frameworks.shared.seat import PausingLoop
from workbench.frameworks.shared.tables import tables_in, tables_note
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, TermSpec
from workbench.model.errors import InputError, suggest
from workbench.model.failure import is_user_code, locating_interruptions, source_of
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.model.values import untag
from workbench.worker.host import FIRST_PAGE, Context, Host

if TYPE_CHECKING:
    from workbench.frameworks.plain.space_actions import SpaceActions

_SETTINGS = {"returns": list, "reward": str, "task": str}


class PlainHost(Host):
    reward_is_inline = True

    def __init__(self, candidate: Any, context: Context) -> None:
        self._settings, self._arguments = read_settings(context), context.arguments
        self._is_ready_made = not isinstance(candidate, type) and is_environment(type(candidate))
        self._factory = (lambda: candidate) if self._is_ready_made else candidate
        file = _file_of(type(candidate) if self._is_ready_made else candidate)
        self._is_own = is_user_code(file)
        manifest = manifest_above(Path(file), context.ask) if self._is_own else Manifest(Path(context.folder))
        self._project = project = Project(manifest)
        self._loop: PausingLoop | None = None

        kind, task = candidate if isinstance(candidate, type) else None, self._settings.get("task", "")
        self._maker = Maker(self._factory, kind, context, project, task)
        self._construct(self._maker.tasks.named(None), 0)
        if kind is None:
            self._maker = Maker(self._factory, type(self.subject), context, project, task)
        kind, method = type(self.subject), self.subject.step
        self._start = start_of(kind) or ""
        self._actions = _actions_of(self.subject, project)
        in_use = functools.cache(project.reward_fields)
        returns, reward = tuple(self._settings.get("returns", ())), self._settings.get("reward", "")
        self._reader = Reader(returns, reward, source_of(method), in_use, named_roles(returned_names(method)))
        self._own_grader = grading.own_grader(kind)
        references = () if self._own_grader else {each.grader for each in manifest.tasks} | {manifest.grader}
        self._graders = {
            each: grading.named_grader(each, project) for each in sorted(filter(None, references), key=str)
        }
        self._tables = () if self._is_own else tables_in(super().attributes())

    def _construct(self, task: Task | None, seed: int) -> None:
        arguments = self._maker.arguments("constructor", task, seed)
        self._seed = generators.SharedSeed(seed)
        self.subject = self._call(self._factory, **arguments)
        if not is_environment(type(self.subject)):
            raise InputError(f"The function returned {type(self.subject).__name__}, which has no reset and step.")
        self._built_for, self._is_new = (task, seed), True
        self._drew = self._seed.unused is None
        self._undo = generators.remember(self.subject, self._drew)

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Async methods share one loop. A synchronous one sees none running."""
        with self._seed.offered():
            result = function(*args, **kwargs)
            if not inspect.iscoroutine(result):
                return result
            self._loop = self._loop or PausingLoop()
            with locating_interruptions(running := self._loop.create_task(result)):
                return self._loop.run_until_complete(running)

    def describe(self) -> Description:
        kind, scenarios = type(self.subject), self._maker.tasks.scenarios()
        reward, ending = declared.reading(self.subject.step, self._reader)
        grader = self._own_grader or next(filter(None, self._graders.values()), None)
        own_summary = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
        return Description(
            name=kind.__name__,
            framework="plain-class",
            framework_version="" if self._is_own else _package_of(kind),
            summary=self._project.manifest.summary or own_summary,
            tools=(self._actions.tool(),),
            accepts_text=self._actions.takes_text,
            terms=(
                TermSpec(REWARD, every_step=True, description=reward, source=self._reader.source),
                *([grader.spec()] if grader else []),
            ),
            end_conditions=(ending, "finish stops the episode, marked truncated."),
            scenarios=tuple(scenarios[:FIRST_PAGE]),
            scenario_count=len(scenarios),
            notes=tuple(self._notes()),
        )

    def _notes(self) -> Iterator[str]:
        maker = self._maker
        if maker.tasks.listed:
            yield f"The scenario goes to {' and '.join(map(str, maker.tasks.inputs))}."
        elif maker.fixed_task:
            yield f"The task is set by the argument `{maker.fixed_task.name}`."
        elif self._project.manifest.tasks:
            yield "The manifest's tasks are not scenarios: no parameter of the class is seen to take them."
        yield f"The seed goes to {''.join(f'{each}, ' for each in maker.seeds)}`random` and numpy."
        if uncalled := [f"{key.module}:{key.name}".strip(":") for key, grader in self._graders.items() if not grader]:
            yield f"These graders are missing or need more than the state, and are not called: {', '.join(uncalled)}."
        if self._tables:
            yield tables_note(self._tables)

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        every = self._maker.tasks.scenarios()
        return [each for each in every if query.casefold() in f"{each.id} {each.summary}".casefold()][offset:][:limit]

    def scenario_row(self, scenario: str) -> Any:
        return next((task.row for task in self._maker.tasks.listed if task.id == scenario), None)

    def reset(self, scenario: str | None, seed: int) -> Step:
        maker = self._maker
        self._task = task = maker.tasks.named(scenario)
        arguments = maker.arguments("reset", task, seed)
        if self._needs_another(task, seed):
            with contextlib.suppress(*[Exception] * self._is_new):  # Its close() may count on a reset.
                self.close()
            self._construct(task, seed)
        self._is_new = False
        is_seeded_once = {each.place for each in maker.seeds} == {"constructor"}
        for undo in self._undo if is_seeded_once else ():
            undo()  # So that the seed decides this episode as it decided the object's first.
        self._seed = generators.SharedSeed(None if is_seeded_once and self._drew else seed)
        if setting := maker.arguments("setter", task, seed):
            self._call(getattr(self.subject, maker.setter), **setting)
        result = self._call(getattr(self.subject, self._start), **arguments)
        self._check(result, is_reset=True)
        return self._reader.first_step(as_sent(result))

    def _check(self, result: Any, is_reset: bool) -> None:
        gymnasium = sys.modules.get("gymnasium")
        if gymnasium and isinstance(self.subject, gymnasium.Env):
            from workbench.frameworks.shared.returned import check_reset_takes, check_result

            if is_reset:
                check_reset_takes(self.contract, self.subject.reset, "seed")
            check_result(self.contract, getattr(self.subject, "observation_space", None), result, is_reset)
            return
        observation = result[0] if type(result) is tuple and result else result
        if gymnasium and not (is_reset and isinstance(result, tuple) and not isinstance(result[-1], dict)):
            from workbench.frameworks.shared.returned import check_observation

            check_observation(self.contract, getattr(self.subject, "observation_space", None), observation)
        if not self._project.manifest.data:  # Otherwise it is served, and a trainer gets only copies.
            self.contract.handed_out("observation", observation, is_reset, certain=False)

    def _needs_another(self, task: Task | None, seed: int) -> bool:
        """The object is kept wherever it can be, as in training, so that state which survives a reset shows."""
        maker, (built_task, built_seed) = self._maker, self._built_for
        takes_task = any(each.place == "constructor" for each in maker.tasks.inputs)
        takes_seed = any(each.place == "constructor" for each in maker.seeds) or (self._drew and self._is_new)
        is_spent = self._start != "reset" and not self._is_new
        return is_spent or (takes_task and task != built_task) or (takes_seed and seed != built_seed)

    def step(self, action: Action) -> Step:
        if action.finish:
            return self._graded(Step(reward=0.0, truncated=True))
        try:
            args, kwargs = self._actions.arguments(action)
        except InputError as mistake:
            return Step(error=StepError("invalid", clip(f"{mistake.message} {mistake.hint}".strip(), 2000)))
        self._check(result := self._call(self.subject.step, *args, **kwargs), is_reset=False)
        step = self._reader.step(as_sent(result), self._says_done)
        return self._graded(step) if step.ended else step

    def _says_done(self) -> bool:
        return any(getattr(self.subject, name, None) is True for name in ("done", "_done", "is_done"))

    def _graded(self, step: Step) -> Step:
        task = self._task
        reference = task.grader if task else self._project.manifest.grader
        if grader := self._own_grader or (reference and self._graders.get(reference)):
            value = next((value for _, value in self._maker.tasks.values(task)), None)
            if self._maker.fixed_task:
                value = self._arguments[self._maker.fixed_task.name]
            others = tuple(term for term in step.terms if term.name != grading.GRADE or term.contribution is not None)
            return replace(step, terms=(*others, grader.term(self.subject, value, self._call)))
        return step

    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in super().attributes().items() if name not in self._tables}

    def modules(self) -> list[ModuleType]:
        return [] if self._tables else super().modules()

    def close(self) -> None:
        if callable(close := getattr(self.subject, "close", None)):
            self._call(close)


def _actions_of(subject: Any, project: Project) -> Actions | SpaceActions:
    actions, space = Actions(subject.step, type(subject), project), getattr(subject, "action_space", None)
    if type(space).__module__.startswith("gymnasium.") and not actions.takes_text:
        from workbench.frameworks.plain.space_actions import NUMERIC, SpaceActions

        parts = actions.tool().parameters
        if isinstance(space, NUMERIC) and list(parts) == [ACTION] and parts[ACTION].get("type") != "object":
            return SpaceActions(space)
    return actions


def _file_of(member: Any) -> str:
    return getattr(sys.modules.get(member.__module__), "__file__", None) or "<none>"


def _package_of(kind: type) -> str:
    """The installed package that the class comes from, so that its version is part of the fingerprint."""
    import importlib.metadata

    names = importlib.metadata.packages_distributions().get(kind.__module__.partition(".")[0], [])
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in sorted(set(names)))


def read_settings(context: Context) -> dict[str, Any]:
    settings: dict[str, Any] = untag(context.launch.settings.get("plain", {}))
    for key, value in settings.items():
        if key not in _SETTINGS:
            raise InputError(f"[plain] in environment.toml has no key '{key}'.", suggest(key, _SETTINGS))
        if not isinstance(value, _SETTINGS[key]):
            raise InputError(f"In environment.toml, plain.{key} must be {'a list' if key == 'returns' else 'text'}.")
    for role in settings.get("returns", ()):
        if role not in ROLES:
            raise InputError(f"In environment.toml, plain.returns cannot hold '{role}'.", suggest(str(role), ROLES))
    return settings

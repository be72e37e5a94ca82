"""Each task is a scenario. Harbor's own trial runs it, and the workbench is its agent."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.metadata
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harbor.models.task.task import Task, strip_canary

from workbench.frameworks.harbor.engines import Engine
from workbench.frameworks.harbor.files.state import ContainerFiles
from workbench.frameworks.harbor.folder import DEFINITION, find_tasks
from workbench.frameworks.harbor.grading import REWARD, Grader, crash
from workbench.frameworks.harbor.shell import BASH, LONGEST_COMMAND, fits
from workbench.frameworks.harbor.solution import Solution, solutions
from workbench.frameworks.harbor.trial import PlayedTrial, Runner
from workbench.frameworks.harbor.verifier import verifier_of
from workbench.frameworks.shared.arguments import only_call
from workbench.model.action import FINISH, Action
from workbench.model.description import Description, Scenario, Source, TermSpec
from workbench.model.errors import InputError, suggest
from workbench.model.grading import Verifier
from workbench.model.step import Step, StepError
from workbench.model.target import Launch
from workbench.model.text import clip, read_start
from workbench.worker.host import FIRST_PAGE, Context, Host

_ARGUMENTS = ("base", "engine", "network", "reward")
_LOADED_LATER = ("trial.single_step", "trial.multi_step", "trial.sync_trajectory", "verifier.verifier")
_STEP_DONE = "This step is done."
_UNSET = re.compile(r"Environment variable '(\w+)' not found")
_LARGEST_HASHED = 1 << 20


@dataclass
class Progress:
    task: str = ""
    step: str | None = None


class HarborHost(Host):
    abilities = ("state", "cancel", "solution", "verifier")
    files: ContainerFiles
    _played: PlayedTrial
    _grader: Grader

    @classmethod
    def warm(cls, launch: Launch) -> None:
        for module in (*(f"harbor.{name}" for name in _LOADED_LATER), "dirhash"):
            importlib.import_module(module)

    def __init__(self, candidate: str, context: Context) -> None:
        for name in context.arguments.keys() - _ARGUMENTS:
            raise InputError(f"A Harbor task takes no argument '{name}'.", suggest(name, _ARGUMENTS))
        base, engine, network, reward = map(context.arguments.get, _ARGUMENTS)
        self._engine = Engine.chosen(context, engine, base, False if network is None else network)
        self._chosen = None if reward is None else str(reward)
        self._context, self._folder = context, Path(candidate)
        self._tasks = find_tasks(self._folder)
        self._runner: Runner | None = None
        self.subject = Progress()

    def describe(self) -> Description:
        has_steps = any((folder / "steps").is_dir() for folder in self._tasks.values())
        script = self._folder / "tests" / "test.sh"
        return Description(
            name=self._folder.name,
            framework="Harbor",
            framework_version=importlib.metadata.version("harbor"),
            tools=(BASH,),
            accepts_text=has_steps,
            terms=(TermSpec(self._chosen or REWARD, source=Source(str(script), 1) if script.is_file() else None),),
            end_conditions=(
                "The agent sends finish, or its commands use up the task's time. Then the verifier runs.",
                *["The agent says something without a command. That ends a step, and the last step ends the task."]
                * has_steps,
            ),
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._tasks),
            notes=(self._engine.note, "A Harbor task has no seed."),
            fingerprint=self._engine.name + _digest(self._tasks),
        )

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        names = [
            name
            for name in self._tasks
            if not query or query.casefold() in f"{name} {self._instruction(name)}".casefold()
        ]
        return [Scenario(name, clip(" ".join(self._instruction(name).split()), 200)) for name in names[offset:][:limit]]

    def _instruction(self, name: str) -> str:
        folder = self._tasks[name]
        files = (folder / "instruction.md", *sorted(folder.glob("steps/*/instruction.md")))
        return next((strip_canary(read_start(file)) for file in files if file.is_file() and not file.is_symlink()), "")

    def _name(self, scenario: str | None) -> str:
        name = next(iter(self._tasks), "") if scenario is None else scenario
        if name not in self._tasks:
            raise InputError(f"There is no scenario '{name}'.", suggest(name, self._tasks))
        return name

    def solution(self, scenario: str | None, seed: int) -> list[Action] | None:
        with _refusals(name := self._name(scenario)):
            steps = solutions(Task(self._tasks[name]))
        actions = []
        for step in steps or ():
            actions += [
                *(Action.call(BASH.name, {"command": each}) for each in (*step.copies, step.run)),
                Action(say=_STEP_DONE),
            ]
        return actions[:-1] or None

    def verifier(self, scenario: str | None) -> Verifier:
        return verifier_of(self._tasks[self._name(scenario)])

    def reset(self, scenario: str | None, seed: int) -> Step:
        self.close()
        name = self._name(scenario)
        _refuse_links_out(self._tasks[name], self._folder)
        self._engine.require(self._tasks[name], self._context)
        runner = self._runner = self._runner or Runner(self._engine, self._context.ask)
        with _refusals(name):
            task, known = Task(self._tasks[name]), list[Solution]()
            with contextlib.suppress(ValueError):  # It names a variable that only the solution needs.
                known = solutions(task) or []
            self._played = PlayedTrial(runner, task, known)
        self._grader = Grader(runner, task, self._played.trial, bool(known), self._chosen)
        self.subject, self.files = Progress(name), ContainerFiles(self._played.files)
        if (instruction := self._played.start()) is None:
            self.files.is_running, result = False, self._played.trial.result
            failure = result.exception_info or next((each.exception_info for each in result.step_results or ()), None)
            if failure and _UNSET.search(failure.exception_message):
                raise _refusal(name, failure.exception_message)
            return Step(error=crash(failure))
        self._note_step()
        return Step(observation=instruction, info={"engine": self._engine.name})

    def step(self, action: Action) -> Step:
        begun, seen, error = len(self._played.instructions), [], None
        # Text beside a command does not end the task's step.
        for move in [Action(calls=(call,)) for call in action.calls] or [action]:
            try:
                checked = _checked(move) if move.calls else move
            except InputError as mistake:
                seen.append(message := f"{mistake.message} {mistake.hint}".strip())
                error = error or StepError("invalid", message)
                continue
            observation = self._played.send(checked)
            while action.finish and observation is not None:
                observation = self._played.send(FINISH)
            if observation is None or begun < len(self._played.instructions):
                self.files.is_running &= observation is not None
                self._note_step()
                return self._grader.onto(Step(observation=observation), ended=observation is None)
            seen.append(observation)
        return Step(observation=seen[0] if len(seen) == 1 else seen, error=error)

    def _note_step(self) -> None:
        if steps := self._played.trial.result.step_results:
            self.subject.step = steps[-1].step_name

    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.subject).items() if value}

    def modules(self) -> list[ModuleType]:
        return []

    def close(self) -> None:
        if self._runner:
            self._runner.abandon()


def _refusal(task: str, reason: str) -> InputError:
    if unset := _UNSET.search(reason):
        message = f"The task {task} asks for your {unset[1]}, and gets only the variables that you name."
        return InputError(message, f"If you trust it with that, set it, and set WORKBENCH_SHARE={unset[1]}.")
    return InputError(f"Harbor cannot run the task {task}: {clip(reason, 1000)}")


@contextlib.contextmanager
def _refusals(task: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise _refusal(task, str(error)) from None


def _refuse_links_out(task: Path, opened: Path) -> None:
    """Harbor checks the tests and the solution, but would show the task whatever these two lead to."""
    for part in ("instruction.md", "environment"):
        place, around = (task / part).resolve(), opened.parent if task == opened else opened
        inside = place.relative_to(around).parts if place.is_relative_to(around) else ()
        if (task / part).is_symlink() and (not inside or any(each.startswith(".") for each in inside)):
            raise InputError(f"{task / part} is a link to {place}, outside the tasks.", "Put a copy in its place.")


def _checked(action: Action) -> Action:
    command = only_call(action, BASH.name, ("command",))["command"]
    if not isinstance(command, str) or "\0" in command:
        raise InputError("The command must be text, without a NUL character.")
    if not fits(command):
        raise InputError(f"A command can have at most {LONGEST_COMMAND:,} bytes.", "Write a long file in parts.")
    return Action.call(BASH.name, {"command": command})


def _digest(tasks: dict[str, Path]) -> str:
    """The worker's own fingerprint leaves out hidden files and logs, and all files past its limit."""
    digest = hashlib.sha256()
    for name, folder in tasks.items():
        parts = (folder.glob(f"{part}/**/*") for part in ("environment", "tests", "solution", "steps"))
        for path in sorted(
            [folder / DEFINITION, folder / "instruction.md", *(each for part in parts for each in part)]
        ):
            if path.is_file() and "__pycache__" not in path.parts and not path.name.endswith((".swp", "~")):
                with contextlib.suppress(OSError), path.open("rb") as file:
                    digest.update(ascii((name, path.relative_to(folder), path.stat().st_size)).encode())
                    digest.update(file.read(_LARGEST_HASHED))
    return digest.hexdigest()

"""Runs episodes of an SDK environment: turns in, observations and rewards out."""

from __future__ import annotations

import functools
import inspect
import random
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.model.action import Action, Call
from workbench.model.errors import InputError, suggest
from workbench.model.failure import locating_interruptions
from workbench.model.record import replace
from workbench.model.step import ErrorKind, Step, StepError, Term
from workbench.model.values import untag
from workbench.sdk.artifacts import Artifact
from workbench.sdk.declarations import CheckDeclaration, ToolDeclaration, declared
from workbench.sdk.environment import Environment, EpisodeLog, Refusal, ToolCall
from workbench.sdk.judge import AskModel, judge_for
from workbench.sdk.rows import YamlParser
from workbench.sdk.rules import Rulebook
from workbench.sdk.scenarios import field_of, folder_of, load_scenarios, scenario_type, typed_copy
from workbench.sdk.scoring import MethodCheck, gate_failed, settle
from workbench.sdk.tools import InvalidCall, MethodTool

if TYPE_CHECKING:
    import asyncio


class Runtime:
    """One instance of an environment. Observations are the author's own objects, and a crash is raised."""

    def __init__(
        self,
        environment: Environment,
        workdir: Path,
        parse_yaml: YamlParser,
        artifact: Artifact | None = None,
        ask_model: AskModel | None = None,
    ) -> None:
        """An `artifact` stands in for the environment's own, and its scenarios'. Judges need `ask_model`."""
        self.environment = environment
        self.scenarios = load_scenarios(environment, parse_yaml)
        self.tools = {
            name: MethodTool(name, method) for name, (method, _) in declared(environment, ToolDeclaration).items()
        }
        self.checks = [
            MethodCheck(name, method, declaration)
            for name, (method, declaration) in declared(environment, CheckDeclaration).items()
        ]
        self._each_turn = [check for check in self.checks if check.spec.every_step]
        self.rules = Rulebook(environment, self._call)
        self.artifacts: dict[str | None, Artifact]
        self.artifacts = {None: artifact} if artifact else _own_artifacts(environment, self.scenarios, parse_yaml)
        """By the name that scenarios give. None is for all other scenarios."""
        self._takes_scenario = bool(inspect.signature(environment.reset).parameters)
        self._workdir = workdir
        self._episode = EpisodeLog()
        self._paid = 0.0
        self._turns: list[tuple[Action | None, Any]] = []
        """What the agent has done and seen, for judges."""
        self._judges = {check: judge_for(check.spec.name, ask_model, self._turns) for check in self.checks}
        self._loop: asyncio.AbstractEventLoop | None = None

    @functools.cached_property
    def scenario_type(self) -> type | None:
        """Not found while loading: a hint that cannot be resolved is a crash of the reset."""
        return scenario_type(self.environment)

    def reset(self, scenario: str | None, seed: int, snapshot: Callable[[Any], Any] = lambda value: value) -> Step:
        """`snapshot` fixes the first observation, as in `step`."""
        step = self._begin(scenario, seed)
        observation = snapshot(step.observation)
        self._turns[:] = [(None, observation)]
        return replace(step, observation=observation)

    def _begin(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None and scenario not in self.scenarios:
            raise InputError(f"There is no scenario '{scenario}'.", suggest(scenario, self.scenarios))
        row = {} if scenario is None else self.scenarios[scenario]
        environment = self.environment
        environment.scenario = typed_copy(self.scenario_type, scenario, row)
        self._prepare(row)
        environment.seed, environment.rng, environment.workdir = seed, random.Random(seed), self._workdir
        environment.episode = self._episode = EpisodeLog()
        self._paid = 0.0
        if artifact := self.artifacts.get(_artifact_name(row)) or self.artifacts.get(None):
            self._episode.artifact = artifact.for_episode(self._workdir)
        self.rules.before_reset()
        first = self._call(environment.reset, *([environment.scenario] if self._takes_scenario else []))
        self.rules.after_reset()
        return Step(observation=field_of(row, "prompt") if first is None else first)

    def step(self, action: Action, snapshot: Callable[[Any], Any]) -> Step:
        """Play a turn. `snapshot` fixes each result at once, before a later call or check can change it."""
        if action.finish:
            return self._scored(Step(terminated=True), turn=False)
        episode = self._episode
        episode.step += 1
        if action.say is not None:
            episode.messages.append(action.say)
        if len(action.calls) == 1:
            observation, error = self._use_tool_by_the_rules(action.calls[0], snapshot)
        elif action.calls:
            results = [self._use_tool_by_the_rules(call, snapshot) for call in action.calls]
            observation = [result for result, _ in results]
            error = next((error for _, error in results if error), None)
        else:
            try:
                observation, error = snapshot(self._call(self.environment.respond, action.say)), None
            except Refusal as refusal:
                observation, error = {"error": str(refusal)}, StepError("refusal", str(refusal))
        self._turns.append((action, observation))
        self.rules.after_turn()
        return self._scored(Step(observation=observation, error=error, terminated=episode.ended), turn=True)

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        """One of the rules' operations. If a trigger ends the episode, it is graded."""
        self.rules.operate(name, arguments)
        return self._scored(Step(terminated=True), turn=False) if self._episode.ended else Step()

    def close(self) -> None:
        self._call(self.environment.close)

    def _prepare(self, row: Any) -> None:
        """Make ready for the environment's own reset of that scenario."""
        for entry in self._workdir.iterdir() if self._workdir.is_dir() else ():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def _tool_names(self) -> Iterable[str]:
        return self.tools

    def _use_tool_by_the_rules(self, call: Call, snapshot: Callable[[Any], Any]) -> tuple[Any, StepError | None]:
        episode = self._episode
        if call.tool in self._tool_names() and not self.rules.allows(call.tool):
            message = f"The role '{episode.role}' may not use {call.tool}."
            episode.calls.append(ToolCall(call.tool, untag(call.args), episode.step, refusal=message))
            return {"error": message}, StepError("refusal", message)
        result, error = self._use_tool(call, snapshot)
        if error is None:
            self.rules.triggers.after_call(episode.calls[-1])
        return result, error

    def _use_tool(self, call: Call, snapshot: Callable[[Any], Any]) -> tuple[Any, StepError | None]:
        episode, step, arguments = self._episode, self._episode.step, None
        try:
            if episode.ended:
                raise InvalidCall("The episode ended earlier in this turn.")
            if call.tool not in self.tools:
                offered = list(filter(self.rules.allows, self.tools))
                raise InvalidCall(f"There is no tool '{call.tool}'. {suggest(call.tool, offered)}")
            tool = self.tools[call.tool]
            arguments = tool.validate(call)
            result = self._call(tool.method, **arguments)
        except (InvalidCall, Refusal) as refusal:
            arguments = untag(call.args) if arguments is None else arguments
            episode.calls.append(ToolCall(call.tool, arguments, step, refusal=str(refusal)))
            kind: ErrorKind = "refusal" if isinstance(refusal, Refusal) else "invalid"
            return {"error": str(refusal)}, StepError(kind, str(refusal))
        episode.calls.append(ToolCall(call.tool, arguments, step, result))
        return snapshot(result), None

    def _scored(self, step: Step, turn: bool) -> Step:
        terms: list[Term] = []
        error = self._score(self._each_turn if turn else [c for c in self._each_turn if c.spec.kind == "gate"], terms)
        limit = self.environment.max_steps
        terminated = step.terminated or any(map(gate_failed, terms))
        truncated = not terminated and limit is not None and self._episode.step >= limit
        if terminated or truncated:
            error = self._score([check for check in self.checks if not check.spec.every_step], terms, error)
        settled, reward = settle(terms, self._paid, self.environment.failed_reward)
        self._paid += reward or 0.0
        return replace(
            step,
            reward=reward if self.checks else None,
            terms=settled,
            terminated=terminated,
            truncated=truncated,
            error=error or step.error,
        )

    def _score(self, checks: list[MethodCheck], terms: list[Term], error: StepError | None = None) -> StepError | None:
        """Add each check's term. Returns the fatal error, after which none is scored, or else the first."""
        for check in checks:
            self._episode._judge = self._judges[check]
            terms.append(term := check.unscored if error and error.fatal else check.score(self._call))
            self._episode._judge = None
            if term.error and (error is None or term.error.fatal):
                error = term.error
        return error

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if not inspect.isawaitable(result):
            return result
        import asyncio

        # One loop for the instance's life, because clients and locks bind to the loop that made them.
        self._loop = self._loop or asyncio.new_event_loop()
        task = asyncio.ensure_future(result, loop=self._loop)
        with locating_interruptions(task):
            return self._loop.run_until_complete(task)


def _artifact_name(row: Any) -> str | None:
    name = field_of(row, "artifact")
    return str(name) if name and isinstance(name, (str, Path)) else None


def _own_artifacts(
    environment: Environment, scenarios: dict[str, Any], parse_yaml: YamlParser
) -> dict[str | None, Artifact]:
    """A row's `artifact` is an ordinary field unless the class has an artifact of its own."""
    if environment.artifact is None:
        return {}
    folders = [folder_of(type(environment), "artifact")]
    names = dict.fromkeys((None, *map(_artifact_name, scenarios.values())))
    return {name: Artifact(name or str(environment.artifact), folders, parse_yaml) for name in names}

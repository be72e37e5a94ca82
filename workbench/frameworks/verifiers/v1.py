"""verifiers v1: a Taskset yields tasks, and an Env plays each with one or more roles."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import statistics
from collections.abc import Coroutine, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

from verifiers.v1.clients import ModelContext
from verifiers.v1.configs.client import EvalClientConfig
from verifiers.v1.envs.single_agent import SingleAgentEnv
from verifiers.v1.errors import HarnessError, RolloutError
from verifiers.v1.utils.version import verifiers_commit

from workbench.frameworks.shared import chat
from workbench.frameworks.verifiers import v1_config, v1_harness, v1_patches, v1_rewards, v1_stage, v1_tools
from workbench.frameworks.verifiers.rollout import NOTES, Question, RolloutHost, row_number
from workbench.frameworks.verifiers.scores import graded
from workbench.frameworks.verifiers.v1_stage import Run, Stage
from workbench.frameworks.verifiers.v1_state import StateView
from workbench.model.action import FINISH
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure
from workbench.model.messages import Message, assistant_message
from workbench.model.step import Step, StepError
from workbench.model.target import Launch
from workbench.worker.host import FIRST_PAGE, Context, observed

_MOST_SEARCHED = 5000
_FIRST_OF_ENDLESS = 50


class V1Host(RolloutHost):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        importlib.import_module("verifiers.v1.tasksets")  # The loader looks there for every id.
        verifiers_commit()
        v1_harness.warm()
        v1_tools.warm()

    def __init__(self, candidate: Any, context: Context) -> None:
        super().__init__(candidate, context)
        v1_patches.install()
        self._stage = v1_stage.stages[self._seat.loop] = Stage(context.folder, self._respond, self._tool_errors)
        self.subject, self._replaced_harnesses = v1_config.load(candidate, context.arguments)
        self._roles = tuple(self.subject._agent_specs)
        self._state = StateView(self.subject, self._stage)
        self._unread: Iterator[Any] | None = iter(self.subject.taskset)
        self._tasks: list[Any] = []
        self._serving: contextlib.AsyncExitStack | None = None
        self._declared_tools = self._list_tools()

    def _read(self) -> Iterator[Any]:
        """`load` runs once, and only as far as anyone has looked."""
        for number in itertools.count():
            if number == len(self._tasks):
                task = next(self._unread, None) if self._unread else None
                if task is None:
                    self._unread = None
                    return
                self._tasks.append(task)
            yield self._tasks[number]

    def _rows(self, searching: bool) -> Iterator[tuple[str, str]]:
        limit = _MOST_SEARCHED if searching and not self.subject.taskset.bounded else None
        for number, task in enumerate(itertools.islice(self._read(), limit)):
            data = task.data
            yield str(number), " ".join(filter(None, (data.id, data.name, data.prompt_text or data.description)))

    def _list_tools(self) -> tuple[Tool, ...]:
        """Before any set-up. Each turn brings the true list."""
        taskset, tools = self.subject.taskset, []
        for toolset in (*taskset.toolsets(taskset.config), *taskset.task_type().toolsets(taskset.config.task)):
            with contextlib.suppress(Exception):
                listed = v1_tools.definitions(v1_tools.registered(toolset))
                tools += [v1_tools.qualified(toolset.server_name, definition) for definition in listed]
        return chat.tools_of(tools)

    def _described_tools(self) -> tuple[Tool, ...]:
        return self._declared_tools

    def describe(self) -> Description:
        env, taskset = self.subject, self.subject.taskset
        scenarios = self.scenarios("", 0, FIRST_PAGE if taskset.bounded else _FIRST_OF_ENDLESS)
        first = self._tasks[:1]
        is_plain = _is_plain(env)
        limit = env.config.agent.max_turns if is_plain else None
        notes = [*NOTES, "Every role runs on this machine, with no sandbox, and is played from here."]
        if others := sorted(self._replaced_harnesses - {"null"}):
            notes.append(
                f"Only the task's tools are offered, as by the null harness, not those of: {', '.join(others)}."
            )
        if not taskset.bounded:
            notes.append(f"The taskset is endless. A search reads its first {_MOST_SEARCHED} tasks.")
        if not is_plain:
            notes.append(f"Rewards that {type(env).__name__} records itself are known only when an episode ends.")
        return Description(
            name=type(taskset).__name__,
            framework="verifiers",
            framework_version=self._versions(),
            summary=self._summary(type(env).__name__),
            tools=self._declared_tools,
            accepts_text=True,
            terms=tuple(spec for task in first for spec in v1_rewards.specs_of(task)),
            end_conditions=(
                "The agent replies without calling a tool." if is_plain else f"{type(env).__name__}.run returns.",
                *(f"The stop condition {stop.__name__} holds." for task in first for stop in task.hooks("stop")),
                *([f"Truncated after {limit} turns."] if limit else []),
                "finish sends an empty reply where that ends the episode, and otherwise stops every role.",
            ),
            max_steps=limit,
            scenarios=tuple(scenarios),
            scenario_count=len(self._tasks) if self._unread is None else None,
            seats=self._roles if len(self._roles) > 1 else (),
            notes=tuple(notes),
        )

    def _rollout(self, scenario: str | None) -> Coroutine[Any, Any, Any]:
        number = row_number(scenario or "0")
        task = None if number is None else next(itertools.islice(self._read(), number, None), None)
        if task is None:
            hint = "A scenario is a task's number, from 0" + ("." if self._unread else f", below {len(self._tasks)}.")
            raise InputError(f"There is no scenario '{scenario or 0}'.", hint)
        self._stage.clear()
        self._state.follow(task, episode := self._run(task))
        return episode

    async def _run(self, task: Any) -> Any:
        if self._serving is None:  # Held from one episode to the next, as a trainer holds it.
            serving = contextlib.AsyncExitStack()
            await serving.enter_async_context(self.subject.serving())
            self._serving = serving
        unused = EvalClientConfig(base_url="person:", api_key_var="WORKBENCH_NO_KEY")
        return await self.subject.run_episode(task, ModelContext("workbench", unused))

    async def _respond(self, run: Run, request: dict[str, Any]) -> Message:
        is_first, run.asked = not run.asked, True
        run.unseen.clear()
        if not self._finishing:
            seat = run.trace.agent.name if len(self._roles) > 1 else None
            question = Question(chat.news(request["messages"], is_first), chat.tools_of(request.get("tools")), seat)
            action = await self._seat.ask(question)
            if not action.finish or is_first or _is_plain(self.subject):
                return assistant_message(action, self._turn)
        self._cut_short = True
        run.trace.stop("finish")
        return assistant_message(FINISH, self._turn)

    def _ending(self, step: Step) -> Step:
        self._seat.result()
        runs = list(self._stage.runs.values())
        error = self._failure(runs)
        if error is not None and error.fatal:
            return Step(error=error)
        truncated = self._cut_short or any(run.trace.is_truncated or run.trace.is_timeout for run in runs)
        by_role = {role: [run for run in runs if run.trace.agent.name == role] for role in self._roles}
        has_seats = len(self._roles) > 1
        terms = [
            term for role, own in by_role.items() for term in v1_rewards.terms_of(own, role if has_seats else None)
        ]
        paid = {role: statistics.fmean(run.trace.reward for run in own) for role, own in by_role.items() if own}
        stops = {role: own[-1].trace.stop_condition for role, own in by_role.items() if own}
        info = {"stop_condition": stops if has_seats else stops.get(self._roles[0])}
        if unseen := [result for run in runs for result in run.unseen]:
            info["unseen_tool_results"] = observed(unseen)
        step = replace(step, terminated=not truncated, truncated=truncated, info=info, error=error or step.error)
        return graded(replace(step, rewards=paid if has_seats else None), terms, paid.get(self._roles[0]))

    def _failure(self, runs: list[Run]) -> StepError | None:
        """verifiers records a failure and goes on. One that came before scoring means the episode was not played."""
        if any(outcome.withheld for run in runs for outcome in run.outcomes.values()):
            return None
        for run in sorted(runs, key=lambda run: bool(run.trace.timing.scoring.start)):
            if run.failure is not None:
                return describe_failure(_cause(run.failure), "grader" if run.trace.timing.scoring.start else "crash")
        if (failure := self._stage.failure) is not None:
            is_scoring = str(failure).startswith(f"{type(self.subject).__name__}.finalize()")
            return describe_failure(_cause(failure), "grader" if is_scoring else "crash")
        if any(run.trace.stop_condition == "scoring_timeout" for run in runs):
            return StepError("grader", "Scoring ran past the task's own time limit.")
        return None

    def attributes(self) -> dict[str, Any]:
        return self._state.attributes()

    def holder_of(self, name: str) -> Any:
        return self._state.holder_of(name)

    def modules(self) -> list[ModuleType]:
        return [*super().modules(), *(server.module for server in self._stage.servers.values())]

    def close(self) -> None:
        self._seat.abandon()
        if self._serving is not None:
            self._seat.run(self._serving.aclose())


def _is_plain(env: Any) -> bool:
    """One agent has one go. A subclass may change only the settings."""
    return type(env).run is SingleAgentEnv.run and type(env).finalize is SingleAgentEnv.finalize


def _cause(failure: BaseException) -> BaseException:
    """The author's exception, without the ones that verifiers wraps it in."""
    while isinstance(failure, RolloutError):
        # A harness's exit is only the consequence, though verifiers names it as the cause.
        links = (failure.__cause__, failure.__context__)
        if (inner := next((each for each in links if each and not isinstance(each, HarnessError)), None)) is None:
            break
        failure = inner
    return failure

"""verifiers v0: `load_environment` returns an environment, whose own `generate` plays and scores one row."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import inspect
import linecache
import traceback
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import replace
from typing import Any

import datasets
import openai
import tqdm  # type: ignore[import-untyped, import-not-found, unused-ignore]
import verifiers as vf

from workbench.frameworks.shared import chat
from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.verifiers import v0_client, v0_rubrics, v0_state, v0_tools
from workbench.frameworks.verifiers.load_cache import LoadCache
from workbench.frameworks.verifiers.releases import LAST_WITH_TASK_NAMES
from workbench.frameworks.verifiers.rollout import NOTES, Question, RolloutHost, row_number
from workbench.frameworks.verifiers.scores import graded
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError, MissingRequirement, RunError
from workbench.model.failure import describe_failure, is_workbench_code, locating_interruptions
from workbench.model.messages import Message, assistant_message
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.worker.host import FIRST_PAGE, Context

_TRAIN = "train-"
_LIMITS = ("timeout_reached", "prompt_too_long", "max_total_completion_tokens_reached")


class V0Host(RolloutHost):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        for name in ("StatefulToolEnv", "EnvGroup", "JudgeRubric", "MathRubric", "XMLParser"):
            with contextlib.suppress(AttributeError, ImportError):
                getattr(vf, name)
        _leave_out_reports()
        rows = datasets.Dataset.from_list([{"question": "?"}]).add_column("example_id", [0])
        list(rows.map(lambda row: {"prompt": [{"role": "user", "content": row["question"]}]}))
        v0_tools.warm()
        v0_client.warm()

    def __init__(self, candidate: Any, context: Context) -> None:
        super().__init__(candidate, context)
        _leave_out_reports()
        v0_rubrics.watch()
        self._cache = LoadCache(context, "".join(linecache.getlines(getattr(self._home, "__file__", None) or "")))
        self._cache.around(functools.partial(self._load, candidate, context.arguments))
        env = self.subject
        self._name = context.launch.location if context.launch.scheme == "verifiers" else candidate.__module__
        env.env_id = getattr(env, "env_id", None) or self._name
        env.env_args = getattr(env, "env_args", None) or context.arguments
        self._begin({})
        for member in v0_state.members_of(env).values():
            for method in ("init_state", "setup_state", "rollout"):
                _after(member, method, functools.partial(self._note_state, member, method))
            if isinstance(member, vf.ToolEnv):
                v0_tools.watch(member, self._tool_errors)

    def _load(self, candidate: Any, arguments: dict[str, Any]) -> None:
        if isinstance(candidate, vf.Environment):
            self.subject = candidate
        else:
            check_arguments(candidate, arguments)
            self.subject = candidate(**arguments)
        if not isinstance(self.subject, vf.Environment):
            kind = type(self.subject).__name__
            raise InputError(f"{candidate.__name__} returned {kind}, not a verifiers environment.")
        _refuse_task_names(next(self._splits())[1])

    def _begin(self, row: dict[str, Any]) -> None:
        self._row, self._member = row, self.subject
        self._state: Any = None
        self._calls: v0_rubrics.Calls = []
        self._task: asyncio.Task[Any] | None = None
        self._own_failure: Exception | None = None
        self._scoring = False

    def _note_state(self, member: Any, method: str, given: tuple[Any, ...], result: Any) -> None:
        """A hook may replace the state, and an environment may make further ones for its own use."""
        candidates = (*(result if isinstance(result, tuple) else (result,)), *given)
        state = next((each for each in candidates if isinstance(each, dict)), None)
        if self._state is None or method == "rollout" or any(each is self._state for each in given):
            self._state, self._member, self._scoring = state, member, method == "rollout"

    def describe(self) -> Description:
        env = self.subject
        limit = env.max_turns if getattr(env, "max_turns", 0) > 0 else None
        members = v0_state.members_of(env).values()
        stops = dict.fromkeys(stop.__name__ for each in members for stop in getattr(each, "_stop_conditions", ()))
        is_counted = not self._has_two_splits or env.dataset is not None
        cached = f"The files that loading made are reused. To have them made again, delete {self._cache.folder}."
        return Description(
            name=self._name,
            framework="verifiers",
            framework_version=self._versions(),
            summary=self._summary(type(env).__name__),
            tools=self._described_tools(),
            accepts_text=True,
            terms=tuple(part.spec for part in v0_rubrics.parts_of(env.rubric)),
            end_conditions=(
                *(f"The stop condition {name} holds." for name in stops or ["is_completed"]),
                "finish sends an empty reply where that ends the rollout, and otherwise cuts it short.",
            ),
            max_steps=limit,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=sum(len(rows) for _, rows in self._splits()) if is_counted else None,
            notes=(
                *NOTES,
                "State leaves out the client, timings, token counts and the trajectory.",
                *[cached] * self._cache.is_used,
            ),
        )

    def _described_tools(self) -> tuple[Tool, ...]:
        return chat.tools_of(_plain(v0_tools.definitions_of(self.subject)))

    def _has(self, split: str) -> bool:
        """Later releases take a function that builds the rows."""
        return any(getattr(self.subject, name, None) is not None for name in (split, f"{split}_source"))

    @property
    def _has_two_splits(self) -> bool:
        return self._has("eval_dataset") and self._has("dataset")

    def _splits(self) -> Iterator[tuple[str, Any]]:
        """The rows that vf-eval plays come first."""
        env = self.subject
        yield "", env.get_eval_dataset() if self._has("eval_dataset") else env.get_dataset()
        if self._has_two_splits:
            yield _TRAIN, env.get_dataset()

    def _rows(self, searching: bool) -> Iterator[tuple[str, str]]:
        for prefix, rows in self._splits():
            for number, row in enumerate(rows):
                yield f"{prefix}{number}", _prompt_text(row.get("prompt"))

    def _place(self, name: str) -> tuple[Any, int] | None:
        """The split that holds the scenario, and its row's number."""
        for prefix, rows in self._splits():
            number = row_number(name.removeprefix(prefix)) if name.startswith(prefix) else None
            if number is not None and number < len(rows):
                return rows, number
        return None

    def scenario_row(self, scenario: str) -> Any:
        place = self._place(scenario)
        return place and place[0][place[1]]

    def _rollout(self, scenario: str | None) -> Coroutine[Any, Any, Any]:
        name = scenario or "0"
        if place := self._place(name):
            return self._run(place[0].select([place[1]], keep_in_memory=True))
        ranges = " or ".join(f"{prefix}0 to {prefix}{len(rows) - 1}" for prefix, rows in self._splits() if len(rows))
        raise InputError(f"There is no scenario '{name}'.", f"Choose a row: {ranges}." if ranges else "It has no rows.")

    async def _run(self, rows: Any) -> Any:
        """As vf-eval does, with one rollout of one row. Returns its reward."""
        env = self.subject
        self._begin(rows[0])
        v0_rubrics.calls.set(self._calls)
        client = v0_client.client_for(self._respond, lambda: self._finishing)
        generate = env.generate if inspect.iscoroutinefunction(env.generate) else env.a_generate
        results = dict(await generate(rows, client=client, model="workbench"))
        return results["outputs"][0]["reward"] if "outputs" in results else results["reward"][0]

    async def _respond(self, prompt: list[Message], tools: Any) -> Message | None:
        self._task = asyncio.current_task()
        try:
            if not self._finishing:
                action = await self._seat.ask(Question(chat.news(prompt, self._turn == 0), chat.tools_of(tools)))
                if not action.finish:
                    return assistant_message(action, self._turn)
                if self._turn == 1 or isinstance(self._member, vf.ToolEnv):
                    return {"role": "assistant", "content": v0_client.EMPTY}
        except Exception as failure:  # verifiers would take it for the model's, and score what there is.
            self._own_failure = failure
            raise
        self._cut_short = True
        return None

    def step(self, action: Action) -> Step:
        with locating_interruptions(self._task):
            return super().step(action)

    def _ending(self, step: Step) -> Step:
        env, state = self.subject, self._state or {}
        try:
            if self._own_failure:
                raise self._own_failure
            reward = self._seat.result()
        except Exception as failure:
            return self._failed(step, failure)
        turns = len(state["trajectory"]) if "trajectory" in state else state.get("turn", 0)
        is_at_limit = 0 < getattr(self._member, "max_turns", 0) <= turns
        stop = state.get("stop_condition") or ("max_turns_reached" if is_at_limit else "is_completed")
        stop = "finish" if self._cut_short else stop
        truncated = self._cut_short or (stop == "max_turns_reached" and turns > 1) or stop in _LIMITS
        if isinstance(stopping := state.get("error"), BaseException) and step.error is None:
            is_empty = type(stopping).__name__ == "EmptyModelResponseError"
            step = replace(step, error=describe_failure(stopping, "invalid" if is_empty else "refusal"))
        if stop == "max_turns_reached" and _last_calls(state):
            print("verifiers does not run the tool calls of the last turn.")
        final = state.get("final_env_response")
        step = replace(
            step,
            observation=chat.news(_plain(final), True) if final else None,
            terminated=not truncated,
            truncated=truncated,
            info={"stop_condition": stop},
        )
        return graded(step, v0_rubrics.terms_of(env.rubric, self._calls, reward), reward)

    def _failed(self, step: Step, failure: Exception) -> Step:
        if self._cut_short and isinstance(failure, openai.BadRequestError):
            print("The environment's own call to the model was cut short, so verifiers scored nothing.")
            return replace(step, truncated=True, info={"stop_condition": "finish"})
        frames = [frame for frame, _ in traceback.walk_tb(failure.__traceback__)]
        if failure is self._own_failure or is_workbench_code(frames[-1].f_code.co_filename):
            message = f"The workbench failed to drive verifiers {vf.__version__}: {type(failure).__name__}: {failure}"
            hint = "The fault is the workbench's. Try another release of verifiers, with --with."
            raise RunError(message, hint, "".join(traceback.format_exception(failure)))
        if not (self._scoring and any(isinstance(frame.f_locals.get("self"), vf.Rubric) for frame in frames)):
            raise failure
        step = replace(step, terminated=True, error=describe_failure(failure, "grader"))
        return graded(step, v0_rubrics.terms_of(self.subject.rubric, self._calls, None), None)

    def attributes(self) -> dict[str, Any]:
        return v0_state.view(self.subject, self._state, self._row)

    def holder_of(self, name: str) -> Any:
        return v0_state.holder_of(self.subject, self._state, self._row, name)

    def close(self) -> None:
        self._seat.abandon()
        with contextlib.suppress(Exception):
            self._seat.run(self.subject._teardown())


@functools.cache
def _leave_out_reports() -> None:
    """`generate` would draw progress bars, and run git in each episode to label its results."""
    datasets.disable_progress_bars()
    tqdm.tqdm.monitor_interval = 0  # Even a hidden bar would start a thread.
    tqdm.tqdm.__init__ = functools.partialmethod(tqdm.tqdm.__init__, disable=True)
    with contextlib.suppress(ImportError):
        vars(importlib.import_module("verifiers.utils.version_utils"))["get_commit_for_path"] = lambda path: None


def _after(holder: Any, method: str, note: Callable[[tuple[Any, ...], Any], None]) -> None:
    """Has `note` told of each call's arguments and result, if this release has that method."""
    if (original := getattr(holder, method, None)) is None:
        return

    async def awaited(given: tuple[Any, ...], pending: Any) -> Any:
        note(given, result := await pending)
        return result

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if inspect.isawaitable(result := original(*args, **kwargs)):
            return awaited(args, result)
        note(args, result)
        return result

    setattr(holder, method, watched)


def _refuse_task_names(rows: Any) -> None:
    """From 0.1.14, a `task` column must hold JSON objects."""
    if len(rows) and "task" in rows.column_names and (read := getattr(vf.types, "flatten_task_input", None)):
        try:
            read(rows[0])
        except ValueError:
            message = f"Its rows have a `task` column of plain text, which verifiers {vf.__version__} refuses."
            raise MissingRequirement(message, [f"verifiers=={LAST_WITH_TASK_NAMES}"]) from None


def _plain(items: Any) -> list[Message]:
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return [item if isinstance(item, dict) else item.model_dump() for item in items]


def _prompt_text(prompt: Any) -> str:
    if not isinstance(prompt, list):
        return str(prompt or "")
    content = prompt[-1].get("content") if prompt else ""
    return " ".join(part.get("text") or "" for part in content) if isinstance(content, list) else str(content or "")


def _last_calls(state: Any) -> Any:
    completion = state["trajectory"][-1]["completion"] if state.get("trajectory") else state.get("completion")
    return _plain(completion)[-1].get("tool_calls") if completion else None

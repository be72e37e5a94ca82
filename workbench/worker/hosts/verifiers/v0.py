"""verifiers v0: `load_environment` returns an environment, whose rollout calls a client object."""

from __future__ import annotations

import contextlib
import json
import os
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import replace
from typing import Any

import datasets
import tqdm  # type: ignore[import-untyped, import-not-found, unused-ignore]
import verifiers as vf
from verifiers.clients import Client
from verifiers.types import Response, ResponseMessage, ToolCall

from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.failure import describe_failure
from workbench.model.step import Step, StepError
from workbench.model.target import Launch
from workbench.worker.hosts import chat
from workbench.worker.hosts.arguments import check_arguments
from workbench.worker.hosts.base import FIRST_PAGE, Context
from workbench.worker.hosts.verifiers import v0_rubrics, v0_state
from workbench.worker.hosts.verifiers.rollout import NOTES, Question, RolloutHost, row_number
from workbench.worker.hosts.verifiers.scores import graded

_LAZY_NAMES = ("SingleTurnEnv", "StatefulToolEnv", "EnvGroup", "JudgeRubric", "MathRubric", "XMLParser")
_TRAIN = "train-"
_LIMITS = ("timeout_reached", "prompt_too_long", "max_total_completion_tokens_reached")


class _Person(Client):
    def __init__(self, respond: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(None)
        self._respond = respond

    async def get_response(self, prompt: Any, model: str, sampling_args: Any, tools: Any = None, **more: Any) -> Any:
        return await self._respond(prompt, tools, more.get("state"))

    async def close(self) -> None: ...

    def _no_provider(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("A person is in the model's seat, so there is no provider's own API.")

    setup_client = to_native_tool = to_native_prompt = _no_provider
    get_native_response = raise_from_native_response = from_native_response = _no_provider


class V0Host(RolloutHost):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        def sample(text: str) -> None:
            """A tool.

            Args:
                text: Its argument.
            """

        from verifiers.utils.tool_utils import convert_func_to_tool_def

        for name in _LAZY_NAMES:
            with contextlib.suppress(AttributeError, ImportError):
                getattr(vf, name)
        _silence_progress()
        rows = datasets.Dataset.from_list([{"question": "?"}]).add_column("example_id", [0])
        list(rows.map(lambda row: {"prompt": [{"role": "user", "content": row["question"]}]}))
        convert_func_to_tool_def(sample)

    def __init__(self, candidate: Any, context: Context) -> None:
        super().__init__(candidate)
        _silence_progress()
        v0_rubrics.watch()
        if isinstance(candidate, vf.Environment):
            self.subject = candidate
        else:
            check_arguments(candidate, context.arguments)
            self.subject = candidate(**context.arguments)
        env = self.subject
        if not isinstance(env, vf.Environment):
            raise InputError(f"{candidate.__name__} returned {type(env).__name__}, not a verifiers environment.")
        self._name = context.launch.location if context.launch.scheme == "verifiers" else candidate.__module__
        env.env_id, env.env_args = env.env_id or self._name, env.env_args or context.arguments
        self._state: Any = None
        self._calls: v0_rubrics.Calls = []
        self._scoring = False
        for member in v0_state.members_of(env).values():
            if isinstance(member, vf.ToolEnv):
                self._watch_tools(member)

    def describe(self) -> Description:
        env = self.subject
        limit = env.max_turns if getattr(env, "max_turns", 0) > 0 else None
        stops = dict.fromkeys(
            stop.__name__ for member in v0_state.members_of(env).values() for stop in member._stop_conditions
        )
        is_counted = not self._has_two_splits or env.dataset is not None
        return Description(
            name=self._name,
            framework="verifiers",
            framework_version=self._versions(),
            summary=self._summary(type(env).__name__),
            tools=self._described_tools(),
            accepts_text=True,
            terms=tuple(part.spec for part in v0_rubrics.parts_of(env.rubric)),
            end_conditions=(
                *(f"The stop condition {name} holds." for name in stops),
                "finish sends an empty reply where that ends the rollout, and otherwise cuts it short.",
            ),
            max_steps=limit,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=sum(len(rows) for _, rows in self._splits()) if is_counted else None,
            notes=(*NOTES, "State leaves out the client, timings, token counts and the trajectory."),
        )

    def _described_tools(self) -> tuple[Tool, ...]:
        return _tools(self.subject.tool_defs)

    @property
    def _has_two_splits(self) -> bool:
        return self.subject.eval_dataset_source is not None and self.subject.dataset_source is not None

    def _splits(self) -> Iterator[tuple[str, Any]]:
        """The rows that vf-eval plays come first."""
        env = self.subject
        yield "", env.get_dataset() if env.build_eval_dataset() is None else env.get_eval_dataset()
        if self._has_two_splits:
            yield _TRAIN, env.get_dataset()

    def _rows(self, searching: bool) -> Iterator[tuple[str, str]]:
        for prefix, rows in self._splits():
            for number, row in enumerate(rows):
                yield f"{prefix}{number}", _prompt_text(row.get("prompt"))

    def _rollout(self, scenario: str | None) -> Coroutine[Any, Any, Any]:
        name = scenario or "0"
        for prefix, rows in self._splits():
            number = row_number(name.removeprefix(prefix)) if name.startswith(prefix) else None
            if number is not None and number < len(rows):
                return self._run(rows[number])
        ranges = " or ".join(f"{prefix}0 to {prefix}{len(rows) - 1}" for prefix, rows in self._splits() if len(rows))
        raise InputError(f"There is no scenario '{name}'.", f"Choose a row: {ranges}." if ranges else "It has no rows.")

    async def _run(self, row: dict[str, Any]) -> None:
        """As vf-eval runs a group, here of one."""
        env = self.subject
        self._state, self._calls, self._scoring = None, [], False
        v0_rubrics.calls.set(self._calls)
        self._state = await env.rollout(row, _Person(self._respond), "workbench", dict(env.sampling_args))
        self._scoring = True
        await (env.rubric.score_group if env.score_rollouts else env.rubric.dummy_score_group)([self._state])
        await env.rubric.cleanup(self._state)

    async def _respond(self, prompt: Any, tools: Any, state: Any) -> Any:
        self._state = self._state if state is None else state
        if not self._finishing:
            action = await self._seat.ask(Question(chat.news(_plain(prompt), self._turn == 0), _tools(tools)))
            if not action.finish and not action.say and not action.calls:
                raise vf.EmptyModelResponseError("Model returned no content and did not call any tools")
            if not action.finish or self._turn == 1 or isinstance(self._playing(), vf.ToolEnv):
                return _response(action, self._turn)
        self._cut_short = True
        raise vf.OverlongPromptError("finish")  # The one way for a client to end a rollout without an error.

    def _playing(self) -> Any:
        """The environment, or the member of its group that has this row."""
        members = v0_state.members_of(self.subject).values()
        tools = self._state.get("tool_defs") if self._state else None
        return next((each for each in members if tools and each.tool_defs == tools), self.subject)

    def _ending(self, step: Step) -> Step:
        env, state = self.subject, self._state
        try:
            self._seat.result()
        except Exception as failure:
            if not self._scoring:
                raise
            step = replace(step, terminated=True, error=describe_failure(failure, "grader"))
            return graded(step, v0_rubrics.terms_of(env.rubric, self._calls, None), None)
        stop = "finish" if self._cut_short else state.get("stop_condition")
        ran_out = stop == "max_turns_reached" and len(state["trajectory"]) > 1
        truncated = self._cut_short or ran_out or stop in _LIMITS
        if isinstance(stopping := state.get("error"), BaseException) and step.error is None:
            is_empty = isinstance(stopping, vf.EmptyModelResponseError)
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
        return graded(step, v0_rubrics.terms_of(env.rubric, self._calls, state.get("reward")), state.get("reward"))

    def _watch_tools(self, env: Any) -> None:
        """The agent gets only an exception's message. Its traceback is kept on the way there."""
        call_tool, format_error = env.call_tool, env.error_formatter

        async def watched_call(tool_name: str, *args: Any, **kwargs: Any) -> Any:
            try:
                return await call_tool(tool_name, *args, **kwargs)
            except Exception as failure:
                unknown = StepError("invalid", f"There is no tool '{tool_name}'. {suggest(tool_name, env.tool_map)}")
                self._tool_errors.append(_tool_error(failure) if tool_name in env.tool_map else unknown)
                raise

        def watched_format(failure: Exception) -> Any:
            self._tool_errors.append(_tool_error(failure))
            return format_error(failure)

        env.call_tool, env.error_formatter = watched_call, watched_format

    def attributes(self) -> dict[str, Any]:
        return v0_state.view(self.subject, self._state)

    def holder_of(self, name: str) -> Any:
        return v0_state.holder_of(self.subject, self._state, name)

    def close(self) -> None:
        self._seat.abandon()
        with contextlib.suppress(Exception):
            self._seat.run(self.subject._teardown())


def _silence_progress() -> None:
    datasets.disable_progress_bars()
    tqdm.tqdm.monitor_interval = 0  # Even a hidden bar would start a thread.


def _tools(definitions: Any) -> tuple[Tool, ...]:
    return chat.tools_of(_plain(definitions or []))


def _plain(items: Any) -> list[chat.Message]:
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return [item if isinstance(item, dict) else item.model_dump() for item in items]


def _prompt_text(prompt: Any) -> str:
    if not isinstance(prompt, list):
        return str(prompt or "")
    content = prompt[-1].get("content") if prompt else ""
    return " ".join(part.get("text") or "" for part in content) if isinstance(content, list) else str(content or "")


def _response(action: Action, turn: int) -> Any:
    message = chat.assistant_message(action, turn)
    calls = [ToolCall(id=call["id"], **call["function"]) for call in message.get("tool_calls", ())]
    reply = ResponseMessage(
        content=message["content"],
        tool_calls=calls or None,
        finish_reason="tool_calls" if calls else "stop",
        is_truncated=False,
    )
    return Response(id=f"turn_{turn}", created=0, model="workbench", message=reply)


def _last_calls(state: Any) -> Any:
    completion = state["trajectory"][-1]["completion"] if state["trajectory"] else []
    return getattr(completion[-1], "tool_calls", None) if completion else None


def _tool_error(failure: Exception) -> StepError:
    """A failure that never reached the tool's own code is the action's fault."""
    error = describe_failure(failure, "refusal")
    parser = os.path.dirname(json.__file__)
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if not frame.filename.startswith(parser)]
    in_framework = bool(frames) and frames[-1].filename.startswith(os.path.dirname(vf.__file__) + os.sep)
    is_dispatch = in_framework and frames[-1].name in ("call_tool", "env_response", "maybe_await")
    return StepError("invalid", error.message) if is_dispatch else error

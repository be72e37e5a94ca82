"""Plays a rollout function, by standing in for the model that it calls."""

from __future__ import annotations

import functools
import gc
import importlib.metadata
import inspect
import json
import math
from collections.abc import Iterable
from dataclasses import replace
from types import FrameType, ModuleType
from typing import Any

import art
import jsonschema
import openai

from workbench.frameworks.art import FRAMEWORK
from workbench.frameworks.art.endpoint import Endpoint, Request
from workbench.frameworks.art.parameters import Parameters
from workbench.frameworks.shared import chat, frames
from workbench.frameworks.shared.seat import Seat
from workbench.model.action import Action, Call
from workbench.model.description import Description, TermSpec, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.failure import is_user_code, source_of
from workbench.model.messages import arguments_text
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.worker.host import Context, Host, observed
from workbench.worker.importing import import_file
from workbench.worker.state.objects import FRAMEWORK_MACHINERY, VIEWS

_TERM = "reward"
_import_once = functools.cache(import_file)


def _untimed(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name != "duration" and not name.endswith("_duration")}


def _trajectory_state(fields: dict[str, Any]) -> dict[str, Any]:
    # Exchanges repeat the conversation, with the time of each call.
    kept = {name: value for name, value in fields.items() if name not in ("start_time", "exchanges") and name[0] != "_"}
    return {**kept, "metrics": _untimed(kept.get("metrics", {}))}


VIEWS[art.Trajectory] = _trajectory_state
FRAMEWORK_MACHINERY += [art.Model, openai.OpenAI, openai.AsyncOpenAI, openai.AsyncStream]
FRAMEWORK_MACHINERY += [kind for name, kind in vars(art.model).items() if name.startswith("_OpenAI")]


class ArtHost(Host):
    reward_is_inline = True
    subject: frames.Locals

    @classmethod
    def warm(cls, launch: Launch) -> None:
        for name in ("openai.resources.chat", "anyio._backends._asyncio", "httpcore"):
            importlib.import_module(name)
        gc.freeze()  # A full collection in a fork would copy every page of the framework.

    def __init__(self, candidate: str, context: Context) -> None:
        self._function = _find(_import_once(candidate), context.launch)
        self._source = source_of(self._function)
        self._parameters = Parameters(self._function, context.arguments)
        self.subject = frames.Locals()
        self._helpers: dict[str, FrameType] = {}
        self._seat: Seat[Request] = Seat()
        self._endpoint = Endpoint(self._seat)
        self._tools: tuple[Tool, ...] = ()

    def describe(self) -> Description:
        return Description(
            name=self._function.__name__,
            framework="ART",
            framework_version=importlib.metadata.version("openpipe-art"),
            summary=inspect.getdoc(self._function) or "",
            accepts_text=True,
            terms=(TermSpec(_TERM, description="The reward of the trajectory that is returned.", source=self._source),),
            end_conditions=("The rollout returns.", "The agent sends finish: truncated, and not graded."),
            notes=(
                "The tools are those of the rollout's latest model call, so none are known before the reset.",
                "ART has no seed. The seed goes to `random` and to numpy.",
                "Clients, and a trajectory's timings and exchanges, are left out of the state. Token counts are 0.",
            ),
        )

    def reset(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None:
            raise InputError(f"There is no scenario '{scenario}'.", "A rollout's scenario is built from --arg.")
        self._seat.abandon()
        positional, named = self._parameters.build(self._endpoint.url)
        self._endpoint.turn, self._tools, self._helpers = 0, (), {}
        frames.seed_generators(seed)

        async def roll_out() -> Any:
            return await self._function(*positional, **named)

        with frames.locating_interruptions(self._seat.loop, self.subject), self.subject.catching(self._function):
            request = self._seat.start(roll_out())
        return self._outcome(request, first_turn=True)

    def step(self, action: Action) -> Step:
        if action.finish:
            self._seat.abandon()
            return Step(truncated=True, terms=(Term(_TERM, None, status="not_evaluated", source=self._source),))
        # The rollout gets a bad call all the same, as it would from a model.
        mistake = next(filter(None, (_mistake(call, self._tools) for call in action.calls)), None)
        with frames.locating_interruptions(self._seat.loop, self.subject):
            request = self._seat.answer(action)
        return replace(
            self._outcome(request, first_turn=False), error=StepError("invalid", mistake) if mistake else None
        )

    def _outcome(self, request: Request | None, first_turn: bool) -> Step:
        if request is None:
            return self._graded(self._seat.result())
        self._follow_awaits()
        before, self._tools = self._tools, chat.tools_of(request.get("tools"))
        observation = chat.news(request["messages"], first_turn)
        return Step(observation=observation, tools=None if self._tools == before else self._tools)

    def _follow_awaits(self) -> None:
        """Find the user's functions between the rollout and its model call. A retry makes a new frame of each."""
        assert self._seat.rollout is not None
        own = inspect.unwrap(self._function).__code__
        self._helpers = {}
        for frame in frames.awaiting(self._seat.rollout.get_coro()):
            if frame.f_code is own:
                self.subject.frame, self._helpers = frame, {}
            elif is_user_code(frame.f_code.co_filename):
                self._helpers[f"{frame.f_code.co_name}()"] = frame

    def _graded(self, result: Any) -> Step:
        is_several = isinstance(result, Iterable) and not isinstance(result, art.Trajectory)
        trajectories = list(result) if is_several else [result]
        if not trajectories or not all(isinstance(each, art.Trajectory) for each in trajectories):
            return self._failed(f"The rollout returned {type(result).__name__}, not a Trajectory.")
        first, *others = trajectories
        if not math.isfinite(reward := float(first.reward)):
            return self._failed(f"The trajectory's reward is {reward}, not a finite number.")
        info = {"metrics": _untimed(first.metrics), "metadata": first.metadata, "logs": first.logs}
        info["other_rewards"] = [each.reward for each in others]
        return Step(
            reward=reward,
            terminated=True,
            terms=(Term(_TERM, reward, contribution=reward, source=self._source),),
            info=observed({key: value for key, value in info.items() if value}) or None,
        )

    def _failed(self, message: str) -> Step:
        error = StepError("grader", message, source=self._source)
        return Step(terminated=True, terms=(Term(_TERM, None, status="error", source=self._source, error=error),))

    def close(self) -> None:
        self._seat.abandon()
        self._endpoint.close()

    def attributes(self) -> dict[str, Any]:
        found = dict(self.subject.variables())
        for name, frame in self._helpers.items():
            own = {key: value for key, value in frame.f_locals.items() if key not in frame.f_code.co_freevars}
            found |= {name: own} if own else {}
        return found

    def holder_of(self, name: str) -> Any:
        if name in self._helpers:
            return {name: frames.Variables(self._helpers[name])}
        return self.subject.variables()

    def modules(self) -> list[ModuleType]:
        return frames.module_of(self._function)


def _find(module: ModuleType, launch: Launch) -> Any:
    functions = {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and any(map(inspect.iscoroutinefunction, (value, inspect.unwrap(value))))
    }
    name = launch.attribute or FRAMEWORK.default_attribute
    if name not in functions:
        raise InputError(f"{launch.location} has no async function '{name}'.", suggest(name, functions))
    return functions[name]


def _mistake(call: Call, tools: tuple[Tool, ...]) -> str | None:
    schemas = {tool.name: tool.input_schema for tool in tools}
    if call.tool not in schemas:
        return f"There is no tool '{call.tool}'. {suggest(call.tool, schemas)}"
    try:
        jsonschema.validate(json.loads(arguments_text(call)), schemas[call.tool])
    except jsonschema.ValidationError as error:
        return f"{call.tool}: {error.message}."
    except jsonschema.SchemaError:
        return None
    except ValueError:
        return f"The arguments of {call.tool} are not JSON."
    return None

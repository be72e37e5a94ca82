"""OpenEnv environments in the worker, called as OpenEnv's own server calls them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

# First, so that an interpreter without OpenEnv is told to install that, and not one of its dependencies.
import openenv
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.routing import Router

from workbench.frameworks.openenv import project, protocol
from workbench.frameworks.openenv.core import core, is_stock
from workbench.frameworks.openenv.loop import ServerLoop, watch_tools
from workbench.frameworks.openenv.manifest_tasks import ManifestTasks
from workbench.frameworks.openenv.rubric import PLUMBING, Scores
from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.manifest import read_manifest
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.failure import describe_failure, is_user_code, source_of
from workbench.model.project import manifest_folder
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.worker.host import FIRST_PAGE, Context, Host
from workbench.worker.state.objects import FRAMEWORK_MACHINERY, VIEWS

_STATE = "state"
_IMPORTS_GRADIO = re.compile(r"^(import|from) .*(gradio|web_interface)", re.MULTILINE)


def _without(names: tuple[str, ...], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


VIEWS[core.State] = functools.partial(_without, ("episode_id",))
FRAMEWORK_MACHINERY.extend((core.HTTPEnvServer, Starlette, Router))
with contextlib.suppress(ImportError):  # Early releases have no rubrics, and FastMCP is optional.
    VIEWS[importlib.import_module("openenv.core.rubrics").Rubric] = functools.partial(_without, PLUMBING)
    FRAMEWORK_MACHINERY.extend(getattr(importlib.import_module("fastmcp"), name) for name in ("FastMCP", "Client"))


class OpenEnvHost(Host):
    hidden_attributes = frozenset(
        {"mcp_server", "mcp_client", "_mode_tools", "_mode_tool_schemas", "SUPPORTS_CONCURRENT_SESSIONS"}
    )
    reward_is_inline = True

    @classmethod
    def warm(cls, launch: Launch) -> None:
        folder = Path(launch.location if launch.scheme == "openenv" else launch.root)
        files = (*folder.glob("*.py"), *folder.glob("server/*.py"))
        text = "\n".join(file.read_text("utf-8", "replace") for file in files if file.is_file())
        importlib.import_module("openenv.core.env_client")
        # FastAPI and FastMCP import much of themselves on first use.
        core.create_fastapi_app(core.Environment, core.Action, core.Observation)
        if "mcp" in text.lower():
            _rehearse_a_tool_call()
        if _IMPORTS_GRADIO.search(text):
            importlib.import_module("gradio")

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        if project.is_environment_class(candidate):
            # An app in the same file knows more: the action class, and any factory around this class.
            has_app = project.server_in(sys.modules.get(candidate.__module__)) is not None
            return (named or not has_app) and not project.departs_from_protocol(candidate)
        if issubclass(type(candidate), core.HTTPEnvServer):
            return named
        return project.server_of(candidate) is not None or (named and project.is_factory(candidate))

    @classmethod
    def requirements_after(cls, failure: BaseException) -> tuple[str, ...]:
        lacks_part = isinstance(failure, ImportError) and (failure.name or "").startswith("openenv.")
        version = tuple(map(int, re.findall(r"\d+", _version())[:2]))
        return ("openenv>=0.10",) if lacks_part and version < (0, 10) else ()

    @classmethod
    def load_ahead(cls, candidate: Any, context: Context) -> Any:
        return project.served_by(candidate, context)

    def __init__(self, candidate: Any, context: Context) -> None:
        self._served = project.served_by(candidate, context)
        launch, factory = context.launch, self._served.factory
        home = Path(launch.location if os.path.isabs(launch.location) else launch.root)
        self._manifest = read_manifest(manifest_folder(home, Path(launch.root)) or home, context.ask)
        # The server gives a factory nothing and reset() whatever the trainer sends, so --arg serves both.
        named = inspect.signature(factory).parameters
        built_with = {key: value for key, value in context.arguments.items() if key in named}
        listed = functools.partial(ManifestTasks, self._manifest, factory, context=context)
        # Until there is an object, only a class shows what reset() takes.
        made: Any = factory if isinstance(factory, type) else core.Environment
        self._built_for = listed(made.reset, made).arguments("constructor", None)
        check_arguments(factory, built_with | self._built_for)
        self._make = functools.partial(factory, **built_with, **self._built_for)
        self.subject = self._make()
        if not isinstance(self.subject, core.Environment):
            raise InputError(f"The factory returned {type(self.subject).__name__}, not an OpenEnv environment.")
        self._listed = listed(_method(self.subject, "reset"), type(self.subject))
        self._reset_with = {key: value for key, value in context.arguments.items() if key not in named}
        for key in self._reset_with:
            if not self._reset_takes(key):
                known = [*named, *inspect.signature(_method(self.subject, "reset")).parameters]
                raise InputError(f"Neither the environment nor its reset() takes '{key}'.", suggest(key, known))

        self._loop, self._session = ServerLoop(), contextlib.AsyncExitStack()
        self._tool_failures = watch_tools()
        self._enter_session()
        declared = self._manifest.action.readings()[-1].name if self._manifest.action else ""
        kind = self._action_class = self._served.action_class or project.action_class_of(self.subject, declared)
        has_tools = issubclass(kind, (core.CallToolAction, core.ListToolsAction))
        has_tools |= kind is core.Action and hasattr(self.subject, "mcp_server")
        self._actions = protocol.Actions(_schema_of(kind), has_tools)
        if has_tools and not hasattr(self.subject, "_async_handle_list_tools"):
            with contextlib.suppress(Exception):  # Some list nothing before a reset.
                listing = self._call(_method(self._spare, "step"), core.ListToolsAction())
                self._actions.learn(tool.model_dump() for tool in listing.tools)
        self._list_tools()
        self._described_tools = self._actions.tools
        self._scores = Scores(self.subject, source_of(self._step_function()))

    def _enter_session(self) -> None:
        if callable(session := getattr(self.subject, "mcp_session", None)):
            self._loop.run(self._session.enter_async_context(session()))

    def _build_for(self, task: dict[str, Any]) -> None:
        """A class that takes its task in the constructor needs a new object for another."""
        if task != self._built_for:
            self._loop.run(self._session.aclose())
            self.subject.close()
            self.subject, self._built_for = self._make(**task), task
            self._enter_session()
            self._scores = Scores(self.subject, source_of(self._step_function()))

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A synchronous method sees no running loop, as on the server's thread."""
        result = method(*args, **kwargs)
        return self._loop.run(result) if inspect.iscoroutine(result) else result

    def _reset_takes(self, name: str) -> bool:
        parameters = inspect.signature(_method(self.subject, "reset")).parameters
        return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def _step_function(self) -> Any:
        method = _method(self.subject, "step")
        return getattr(self.subject, "_step_impl", method) if is_stock(method) else method

    def _list_tools(self) -> None:
        """Past step(), where listing would count as a move."""
        if self._actions.has_tools and hasattr(self.subject, "_async_handle_list_tools"):
            listing = self._loop.run(self.subject._async_handle_list_tools())
            self._actions.learn(tool.model_dump() for tool in listing.tools)

    @functools.cached_property
    def _spare(self) -> Any:
        """Answers what the server asks of a throwaway environment, so that asking leaves the episode alone."""
        return self._make()

    @functools.cached_property
    def _tasks(self) -> protocol.Tasks:
        has_tasks = all(hasattr(self.subject, name) for name in ("list_splits", "num_tasks"))
        if not (has_tasks and self._reset_takes("split") and self._reset_takes("index")):
            return protocol.NO_TASKS
        spare = self._spare

        def fetch(split: str, start: int, stop: int) -> list[Any]:
            if hasattr(spare, "get_task_range"):
                return list(map(_plain, self._call(spare.get_task_range, split, start, stop)))
            return [_plain(self._call(spare.get_task, split, index)) for index in range(start, stop)]

        try:
            splits = map(_plain, self._call(spare.list_splits))
            names = [str(split["name"] if isinstance(split, dict) else split) for split in splits]
            return protocol.Tasks({name: self._call(spare.num_tasks, name) for name in names}, fetch)
        except NotImplementedError:
            return protocol.NO_TASKS

    def describe(self) -> Description:
        kind = type(self.subject)
        return Description(
            name=kind.__name__,
            framework="openenv",
            framework_version=_version(),
            summary=self._manifest.summary or inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0],
            tools=self._described_tools,
            terms=self._scores.specs(),
            end_conditions=protocol.END_CONDITIONS,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=self._tasks.count or len(self._listed.scenarios),
            notes=tuple(self._notes()),
        )

    def _notes(self) -> list[str]:
        notes = list(filter(None, [self._served.note, "" if self._tasks.count else self._listed.note]))
        notes.append("The state leaves out episode_id, which is usually random.")
        reset = _method(self.subject, "reset")
        if not self._reset_takes("seed"):
            notes.append("reset() has no seed parameter, so the seed is dropped, as OpenEnv's server drops it.")
        elif "seed" not in inspect.signature(reset).parameters:
            notes.append("reset() gets the seed only among its **keywords, and may ignore it.")
        if self._actions.has_tools and is_stock(_method(self.subject, "step")) and not is_stock(self.subject.step):
            notes.append("OpenEnv's server calls step_async(), so this class's step() never runs, nor its reward.")
        return notes

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        listed = [each for each in self._listed.scenarios if query.casefold() in f"{each.id} {each.summary}".casefold()]
        return self._tasks.page(query, offset, limit) if self._tasks.count else listed[offset : offset + limit]

    def reset(self, scenario: str | None, seed: int) -> Step:
        if self._listed.scenarios and not self._tasks.count:
            task = self._listed.arguments("reset", scenario)
            self._build_for(self._listed.arguments("constructor", scenario))
        else:
            task = self._tasks.reset_arguments(scenario)
        arguments = {"seed": seed, **self._reset_with, **task}
        taken = {key: value for key, value in arguments.items() if self._reset_takes(key)}
        step = protocol.first_step(_reply(self._call(_method(self.subject, "reset"), **taken)))
        self._list_tools()
        tools: tuple[Tool, ...] = self._actions.tools
        return replace(step, tools=None if tools == self._described_tools else tools)

    def step(self, action: Action) -> Step:
        if action.finish:
            return Step(truncated=True)
        try:
            message = self._actions.message(action)
            move = core.deserialize_action(message, self._action_class)
        except InputError as error:
            return protocol.invalid(error)
        except ValidationError as error:
            return protocol.rejected(error.errors())
        self._scores.begin()
        self._tool_failures.caught.clear()
        try:
            observation = self._call(_method(self.subject, "step"), move)
        except Exception as failure:
            if not self._scores.raised(failure):
                raise
            # The trainer gets an error in place of an observation and a reward, and may go on.
            return Step(terms=self._scores.terms(None), error=describe_failure(failure, "grader"))
        step = self._actions.step_of(message, _reply(observation))
        terms = self._scores.terms(observation.reward)
        fault = next((term.error for term in terms if term.error), step.error)
        if fault is not None and fault.kind == "refusal" and self._tool_failures.caught:
            raised = describe_failure(self._tool_failures.caught[0], "refusal")
            fault = raised if raised.source and is_user_code(raised.source.file) else fault
        return replace(step, terms=terms, error=fault)

    def attributes(self) -> dict[str, Any]:
        own = super().attributes()
        own = {name: value for name, value in own.items() if value is not None or name not in ("rubric", "transform")}
        try:
            state = self.subject.state
        except Exception as failure:
            return {**own, _STATE: f"unavailable: {type(failure).__name__}: {failure}"}
        # What comes first is shown in full, and should be the one that can be edited.
        return {_STATE: state, **own} if any(value is state for value in own.values()) else {**own, _STATE: state}

    def holder_of(self, name: str) -> Any:
        if name != _STATE:
            return self.subject
        state = self.subject.state
        if state is not self.subject.state:
            raise InputError("The state property builds a new object each time.", "Set the attribute it comes from.")
        return _StateHolder(state=state)

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._loop.run(self._session.aclose())
        self.subject.close()
        if "_spare" in vars(self):
            self._spare.close()


class _StateHolder(dict[str, Any]):
    """Lets an edit reach inside the state, and refuses one that would only change this stand-in."""

    def __setitem__(self, key: str, value: Any = None) -> None:
        raise InputError("state is a property, and cannot be replaced.", "Name one of its fields.")

    def __delitem__(self, key: str) -> None:
        self[key] = None


def _method(environment: Any, name: str) -> Any:
    """The server awaits the async twin wherever a subclass overrides it."""
    twin = getattr(environment, f"{name}_async")
    inherited = getattr(twin, "__func__", twin) is getattr(core.Environment, f"{name}_async")
    return getattr(environment, name) if inherited else twin


def _reply(observation: Any) -> Any:
    """What a client would read, so that an observation which the server cannot send fails here too."""
    if not hasattr(observation, "model_dump"):
        raise TypeError(f"The environment returned {type(observation).__name__}, not an Observation.")
    response = core.WSObservationResponse(data=core.serialize_observation(observation))
    return json.loads(response.model_dump_json())["data"]


def _schema_of(action_class: Any) -> Any:
    try:
        return action_class.model_json_schema()
    except Exception:  # A field such as a tensor has no JSON Schema, though the action may still be sent.
        return {"type": "object", "properties": {name: {} for name in action_class.model_fields}}


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else value


def _version() -> str:
    return str(getattr(openenv, "__version__", ""))


def _rehearse_a_tool_call() -> None:
    fastmcp = importlib.import_module("fastmcp")
    server = fastmcp.FastMCP("rehearsal")

    async def sample(text: str) -> str:  # Asynchronous, so that no thread starts.
        return text

    async def call() -> None:
        async with fastmcp.Client(server) as client:
            await client.list_tools()
            await client.call_tool("sample", {"text": ""})

    server.tool(sample)
    with contextlib.closing(ServerLoop()) as loop:
        loop.run(call())

"""Plays an environment through its routes. A subclass says how a request reaches them."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.frameworks.plain.host import read_settings
from workbench.frameworks.plain.results import Reader
from workbench.frameworks.plain.rewards import REWARD
from workbench.frameworks.rest.openapi import Document, Route
from workbench.frameworks.rest.requests import EPISODE_KEYS, Request, Resets, Steps
from workbench.frameworks.shared.manifest import Manifest, Task
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Source, TermSpec
from workbench.model.errors import InputError
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.worker.host import FIRST_PAGE, Context, Host

_LONGEST_MESSAGE = 2000


@dataclass(frozen=True)
class Reply:
    status: int
    content: bytes

    @property
    def value(self) -> Any:
        """Raises ValueError unless it is JSON."""
        return json.loads(self.content)

    @property
    def complaint(self) -> str:
        """FastAPI puts it under `detail`: a sentence, or pydantic's list of faults."""
        try:
            said = self.value
        except ValueError:
            said = self.content[:_LONGEST_MESSAGE].decode(errors="replace")
        said = said.get("detail", said.get("error", said)) if isinstance(said, dict) else said
        if isinstance(said, list) and all(
            isinstance(each, dict) and isinstance(each.get("loc"), list) for each in said
        ):
            said = "; ".join(f"{'.'.join(map(str, each['loc'][1:])) or 'body'}: {each.get('msg')}" for each in said)
        return clip(f"{said if isinstance(said, str) else json.dumps(said)} (HTTP {self.status})", _LONGEST_MESSAGE)


class RoutesHost(Host):
    framework: str

    def __init__(self, document: Document, context: Context, source: Source | None = None) -> None:
        self._document = document
        settings = read_settings(context)
        self._reader = Reader(tuple(settings.get("returns", ())), settings.get("reward", ""), source)
        reset = document.route("post", "/reset") or Route()
        self._resets = Resets(document, reset, context.arguments)
        self._episode: dict[str, Any] = {}
        if self._resets.task_key:
            self._resets.learn(self.listed_tasks())
        known = schemas.get("action") if isinstance(schemas := self._get("/schema"), dict) else None
        step = document.route("post", "/step") or Route()
        keys = {self._resets.task_key or "", *context.arguments}
        self._steps = Steps(document, step, keys, known if isinstance(known, dict) else None)

    @abstractmethod
    def send(self, request: Request) -> Reply: ...

    def listed_tasks(self) -> list[Task]:
        """GET /tasks answers in the same forms as a manifest."""
        listing = self._get("/tasks")
        return Manifest(
            Path(), listing if isinstance(listing, dict) and "tasks" in listing else {"tasks": listing}
        ).tasks

    def _get(self, path: str) -> Any:
        """None if the server has no such thing."""
        route = self._document.route("get", path) if self._document.data else Route()
        if route is None:
            return None
        reply = self.send(
            Request("GET", path, {name: self._episode[name] for name in route.query.keys() & self._episode.keys()})
        )
        try:
            return reply.value if reply.status == 200 else None
        except ValueError:
            return None

    def describe(self) -> Description:
        paid = "The reply's `reward`, or the observation's."
        return Description(
            name=self._document.about("title") or "server",
            framework=self.framework,
            framework_version=self._document.about("version"),
            summary=self._document.about("description"),
            tools=(self._steps.tool,),
            terms=(TermSpec(REWARD, every_step=True, description=paid, source=self._reader.source),),
            end_conditions=(
                "The reply has `done`, `terminated` or `truncated` set.",
                "finish stops the episode, marked truncated.",
            ),
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._resets.tasks),
            notes=tuple(self.notes()),
            fingerprint=json.dumps(self._steps.tool.input_schema),
        )

    def notes(self) -> Iterator[str]:
        if not self._document.data:
            yield "There is no /openapi.json, so the action has no form: give the whole body of POST /step as `action`."
        if self._resets.tasks:
            yield f"The scenario is sent to POST /reset as `{self._resets.task_key}`."
        else:
            yield f"To choose a task, add --arg {self._resets.task_key or 'NAME'}=VALUE, which is sent to POST /reset."

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        every = (Scenario(task.id, clip(task.summary, 200)) for task in self._resets.tasks.values())
        return [each for each in every if query.casefold() in f"{each.id} {each.summary}".casefold()][offset:][:limit]

    def scenario_row(self, scenario: str) -> Any:
        task = self._resets.tasks.get(scenario)
        return task and task.row

    def reset(self, scenario: str | None, seed: int) -> Step:
        values = self._resets.values(scenario, seed)
        reply = self.send(self._resets.request(values))
        if 400 <= reply.status < 500:
            hint = "Check the scenario, and any --arg or --header."
            raise InputError(f"The server refused POST /reset: {reply.complaint}", hint)
        if failure := _failure("/reset", reply):
            return Step(error=failure)
        value = reply.value
        holders = (value.get("info"), value.get("observation"), value) if isinstance(value, dict) else ()
        ids = {key: each[key] for each in holders if isinstance(each, dict) for key in EPISODE_KEYS if key in each}
        self._episode = values | ids
        is_pair = isinstance(value, list) and len(value) == 2 and isinstance(value[1], dict)
        return self._reader.first_step(tuple(value) if is_pair else self.without_ids(value))

    def step(self, action: Action) -> Step:
        if action.finish:
            return Step(truncated=True)
        try:
            request = self._steps.request(action, self._episode)
        except InputError as mistake:
            return Step(error=StepError("invalid", f"{mistake.message} {mistake.hint}".strip()))
        reply = self.send(request)
        if 400 <= reply.status < 500:
            return Step(error=StepError("invalid" if reply.status == 422 else "refusal", reply.complaint))
        if failure := _failure("/step", reply):
            return Step(error=failure)
        return self._reader.step(self.without_ids(reply.value))

    def without_ids(self, value: Any) -> Any:
        """The episode's id is new at each reset, and would make every replay differ."""
        if not isinstance(value, dict):
            return value
        return {
            key: self.without_ids(item) if key in ("info", "observation") else item
            for key, item in value.items()
            if key not in EPISODE_KEYS or (key in self._steps.tool.parameters)
        }


def _failure(path: str, reply: Reply) -> StepError | None:
    if not 200 <= reply.status < 300:
        return StepError("crash", f"POST {path} failed: {reply.complaint}. The cause is in the server's log.")
    try:
        _ = reply.value
    except ValueError:
        return StepError("crash", f"The reply to POST {path} is not JSON: {reply.content[:100]!r}")
    return None

"""Plays episodes of the exported environment, with the runtime that scored them in the workbench.

    episode = Episode("some-scenario")
    episode.prompt, episode.tools
    turn = episode.call("some_tool", {"name": "value"})
    episode.finish()
    episode.total
    episode.close()

Every call blocks. In async code, write `await asyncio.to_thread(episode.call, ...)`.
"""

from __future__ import annotations

import importlib
import json
import math
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .instances import Crash, Instance, variables_for

_HERE = Path(__file__).resolve().parent
MANIFEST: dict[str, Any] = json.loads((_HERE / "export.json").read_text("utf-8"))
SCENARIOS: dict[str, dict[str, Any]] = {each["id"]: each for each in MANIFEST["scenarios"]}
"""Each has `id`, `summary`, `scenario`, `seed`, `hash_seed`, `args`, `setup` and `task`."""
TOOLS: list[dict[str, Any]] = MANIFEST["tools"]
"""Those of every role. Each has `name`, `description` and `input_schema`."""


def load_model(module: str) -> Any:
    """From this package's own copy, which cannot clash with an installed `workbench` or another export's."""
    return importlib.import_module(f".runtime.workbench.model.{module}", __package__)


class EpisodeFailed(Exception):
    """The environment or its grader crashed, so there is no reward. The message is not for the agent."""


@dataclass(frozen=True)
class Turn:
    observation: Any
    """Plain JSON. For several calls, a list with one result each."""
    reward: float | None
    """None if the environment has no checks."""
    terminated: bool
    truncated: bool
    error: str | None
    """`invalid` or `refusal`. Play goes on after either."""

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated

    @property
    def text(self) -> str:
        return as_text(self.observation)


def as_text(value: Any) -> str:
    """An observation as a model is sent it."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(load_model("values").untag(value), ensure_ascii=False, default=str, skipkeys=True)


class Episode:
    """A new instance in a process of its own, reset and set up. By default, the first scenario with its own seed."""

    def __init__(self, scenario: str | None = None, seed: int | None = None) -> None:
        name = next(iter(SCENARIOS)) if scenario is None else scenario
        if name not in SCENARIOS:
            hint = load_model("errors").suggest(str(name), SCENARIOS)
            raise ValueError(f"There is no scenario '{name}'. {hint}")
        self.scenario = name
        self.seed: int = SCENARIOS[name]["seed"] if seed is None else seed
        self.observation: Any = None
        """The reset's."""
        self.setup: list[tuple[dict[str, Any], Turn]] = []
        """The agent's turns that were played for it, with their results."""
        self.done = False
        self.failure: EpisodeFailed | None = None
        self._steps: list[dict[str, Any]] = []
        self._tools: list[dict[str, Any]] = []
        self._has_checks = self._closed = False
        self._turn, self._closing = threading.Lock(), threading.Lock()
        self._instance = Instance(SCENARIOS[name]["hash_seed"])
        try:
            self._begin()
        except BaseException:
            self.close()
            raise

    @property
    def prompt(self) -> str:
        """The first observation, and then what the set-up did."""
        played = [f"{as_text(action)}\n-> {turn.text}" for action, turn in self.setup]
        return "\n\n".join([as_text(self.observation), *["You have already done this:"] * bool(played), *played])

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Those that the current role may use. A call of any other is refused, and costs a turn."""
        self._check_open()
        return [{key: tool.get(key, "") for key in ("name", "description", "input_schema")} for tool in self._tools]

    @property
    def total(self) -> float | None:
        """The return so far, with the set-up's rewards. None if the environment has no checks."""
        if self.failure:
            raise self.failure
        rewards = [step["reward"] for step in self._steps if step["reward"] is not None]
        return math.fsum(rewards) if self._has_checks else None

    @property
    def terms(self) -> dict[str, float]:
        """Each term's scores, summed and unweighted."""
        scores = [step["scores"] for step in self._steps]
        names = dict.fromkeys(name for each in scores for name in each)
        return {name: math.fsum(each[name] for each in scores if name in each) for name in names}

    def call(self, tool: str, arguments: dict[str, Any]) -> Turn:
        return self.step({"tool": tool, "args": arguments})

    def say(self, text: str) -> Turn:
        return self.step({"say": text})

    def step(self, action: dict[str, Any]) -> Turn:
        """One action in its JSON form, such as {"say": TEXT, "calls": [{"tool": NAME, "args": {}}]}.

        A malformed action, or one after the end, is a ValueError and changes nothing.
        """
        try:
            parsed = load_model("action").Action.from_json(action)
        except load_model("errors").InputError as error:
            raise ValueError(str(error)) from None
        if parsed.op is not None:
            raise ValueError("An agent cannot send an operation.")
        with self._turn:
            self._check_open()
            if self.done:
                raise ValueError("The episode has ended.")
            return self._play(parsed.to_json())

    def finish(self) -> float | None:
        """End and grade the episode, unless it has ended. Returns `total`."""
        with self._turn:
            if not self.done:
                self._check_open()
                self._play({"finish": True})
        return self.total

    def close(self) -> None:
        """End its processes and remove its folders. `total` and `terms` can still be read."""
        with self._closing:
            if not self._closed:
                self._closed = True
                self._instance.close()

    def _check_open(self) -> None:
        if self.failure:
            raise self.failure
        if self._closed:
            raise ValueError("The episode has ended.")

    def _begin(self) -> None:
        start, launch = SCENARIOS[self.scenario], MANIFEST["launch"]
        root = _HERE / launch["root"]
        location = str(root / launch["location"]) if launch["scheme"] == "file" else launch["location"]
        launch = {**launch, "root": str(root), "location": location, "args": start["args"]}
        loaded = self._ask("load", launch=launch, variables=variables_for(start["hash_seed"]), yaml=MANIFEST["yaml"])
        self._has_checks = loaded["has_checks"]
        self.observation = self._ask("reset", scenario=start["scenario"], seed=self.seed)["observation"]
        for written in start["setup"]:
            if self.done:
                break
            turn = self._play(written)
            if "op" not in written:
                self.setup.append((written, turn))

    def _play(self, action: dict[str, Any]) -> Turn:
        step = self._ask("step", action=action)
        self._steps.append(step)
        turn = Turn(step["observation"], step["reward"], step["terminated"], step["truncated"], step["error"])
        self.done = turn.done
        return turn

    def _ask(self, do: str, **details: Any) -> dict[str, Any]:
        """After a failure the episode has no reward, whatever its earlier steps paid."""
        try:
            reply = self._instance.ask(do, **details)
        except Crash as crash:
            self.done, self.failure = True, EpisodeFailed(f"The environment failed: {crash}")
            raise self.failure from crash
        if "grader_failure" in reply:
            self.done, self.failure = True, EpisodeFailed(f"The grader failed in {reply['grader_failure']}")
            raise self.failure
        if reply.get("tools") is not None:
            self._tools = reply["tools"]
        return reply

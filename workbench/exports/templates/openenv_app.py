"""The environment for OpenEnv: tools as actions, a reward for each step, and scenarios through the task API."""

from __future__ import annotations

import argparse
import json
import uuid
from pathlib import Path
from typing import Any, Literal

import uvicorn
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation, ListToolsObservation
from openenv.core.env_server.types import EnvironmentMetadata, Observation, State
from pydantic import Field

from . import seat
from .episodes import MANIFEST, TOOLS, Episode, EpisodeFailed

MOST_EPISODES = 64

_SPLITS: dict[str, list[str]] = json.loads(Path(__file__).with_name("splits.json").read_text("utf-8"))
_JOBS = ("say", "finish")
_ERROR_TYPES = {"invalid": "invalid_args", "refusal": "execution_error"}


class Move(CallToolAction):
    """Call a tool, list the tools, or play a whole turn."""

    type: Literal["call_tool", "list_tools", "turn"] = "call_tool"
    tool_name: str = ""
    turn: dict[str, Any] | None = Field(None, description="Text, several calls or finish, as in a workbench script.")


class Prompt(Observation):
    prompt: str


class ExportedEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self) -> None:
        super().__init__()
        self._episode: Episode | None = None
        self._state = State()
        self._unpaid = 0.0

    def reset(
        self,
        seed: int | None = None,
        episode_id: str | None = None,
        scenario: str | None = None,
        split: str | None = None,
        index: int | None = None,
    ) -> Prompt:
        if seed is not None and type(seed) is not int:
            raise ValueError("The seed must be a whole number.")
        if split is not None or index is not None:
            if scenario is not None:
                raise ValueError("Give either a scenario, or a split and an index.")
            scenario = self.get_task(split or "scenarios", index or 0)["scenario"]
        self.close()
        try:
            # A saved task's set-up was written for its own seed.
            self._episode = Episode(scenario, None if scenario in _SPLITS.get("tasks", ()) else seed)
        except EpisodeFailed as failure:
            raise seat.withheld(failure) from None
        # Trainers do not count a reset's reward, so the first step pays what the set-up earned.
        self._unpaid = self._episode.total or 0.0
        self._state = State(episode_id=episode_id or str(uuid.uuid4()))
        return Prompt(prompt=self._episode.prompt, done=self._episode.done)

    def step(self, action: Move, timeout_s: float | None = None) -> Any:
        episode = self._episode
        if action.type == "list_tools":
            tools = TOOLS if episode is None or episode.done else episode.tools
            return ListToolsObservation(tools=seat.offered(tools, _JOBS), done=episode is not None and episode.done)
        if episode is None:
            reply = seat.Reply("Reset first, over /ws: each HTTP request gets a new environment.", "invalid")
        elif (turn := getattr(action, "turn", None)) is not None:
            reply = seat.play(episode, turn)
        elif action.tool_name:
            reply = seat.call(episode, action.tool_name, action.arguments, _JOBS)
        else:
            reply = seat.Reply("An action needs 'tool_name' and 'arguments', or 'turn'.", "invalid")
        return self._observation(action.tool_name, reply)

    def _observation(self, name: str, reply: seat.Reply) -> Any:
        turn, reward = reply.turn, None
        if turn is not None:
            self._state.step_count += 1
            if turn.reward is not None:
                reward, self._unpaid = turn.reward + self._unpaid, 0.0
        return CallToolObservation(
            tool_name=name,
            result={
                "content": [{"type": "text", "text": reply.text}],
                "data": turn and turn.observation,
                "is_error": reply.error is not None,
            },
            error=reply.error and {"error_type": _ERROR_TYPES[reply.error], "message": reply.text},
            reward=reward,
            done=self._episode is not None and self._episode.done,
            metadata={"truncated": True} if turn and turn.truncated else {},
        )

    @property
    def state(self) -> Any:
        """Any client may ask for this, so it holds only the id and the count."""
        return self._state

    def get_metadata(self) -> Any:
        return EnvironmentMetadata(name=MANIFEST["name"], description=MANIFEST["summary"] or MANIFEST["name"])

    def list_splits(self) -> list[str]:
        return list(_SPLITS)

    def list_tasks(self, split: str) -> list[dict[str, str]]:
        return self.get_task_range(split)

    def num_tasks(self, split: str) -> int:
        return len(_names(split))

    def get_task(self, split: str, index: int) -> dict[str, str]:
        names = _names(split)
        if type(index) is not int or not 0 <= index < len(names):
            raise IndexError(f"The split '{split}' has the indices 0 to {len(names) - 1}.")
        return {"scenario": names[index]}

    def get_task_range(self, split: str, start: int | None = None, stop: int | None = None) -> list[dict[str, str]]:
        return [{"scenario": name} for name in _names(split)[start:stop]]

    def close(self) -> None:
        episode, self._episode = self._episode, None
        if episode is not None:
            episode.close()


def _names(split: str) -> list[str]:
    if split not in _SPLITS:
        raise IndexError(f"There is no split '{split}'. Choose from: {', '.join(_SPLITS)}.")
    return _SPLITS[split]


app = create_fastapi_app(
    ExportedEnvironment,
    Move,
    CallToolObservation,
    max_concurrent_envs=MOST_EPISODES,
    env_name=MANIFEST["name"],
    reset_observation_cls=Prompt,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Serve {MANIFEST['name']} for OpenEnv.")
    parser.add_argument("--host", default="127.0.0.1", help="There is no authentication. Default: %(default)s")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    uvicorn.run(app, host=options.host, port=options.port)


if __name__ == "__main__":
    main()

"""The environment for AgentEnv: one episode to a process, begun by the task and graded by its verifier.

An agent with a shell can reach both extensions. So an episode cannot be begun twice, and grading ends it.
"""

from __future__ import annotations

import asyncio
import os
from typing import Any

from agentenv_protocol import AgentEnvEnvironment, AgentEnvError, environment_card, extension  # type: ignore[import-not-found]

from . import seat
from .episodes import MANIFEST, Episode, EpisodeFailed
from .tool_server import ToolServer


@environment_card(name=MANIFEST["name"])
class ExportedEnvironment(AgentEnvEnvironment):
    def __init__(self) -> None:
        super().__init__()
        host, port = os.environ.get("MCP_HOST") or "127.0.0.1", int(os.environ.get("MCP_PORT") or 18765)
        self.episode: Episode | None = None
        self._beginning = asyncio.Lock()
        self.mount(ToolServer(("get_task", "say", "finish"), host, port))

    @extension("urn:workbench:begin/v1", description="Begin the episode.")  # type: ignore[untyped-decorator]
    async def begin(self, scenario: str, seed: int | None = None) -> None:
        async with self._beginning:
            if self.episode is not None:
                raise AgentEnvError("already_begun", "The episode has begun. Deploy again for another.", status=409)
            try:
                self.episode = self.mcp.episode = await asyncio.to_thread(Episode, scenario, seed)
            except ValueError as error:
                raise AgentEnvError("invalid_params", str(error)) from None
            except EpisodeFailed as failure:
                raise _failed(failure) from None

    @extension("urn:workbench:grade/v1", description="End it, for its return.")  # type: ignore[untyped-decorator]
    async def grade(self, answer: str = "") -> dict[str, Any]:
        if self.episode is None:
            raise AgentEnvError("not_begun", "No episode has begun.", status=409)
        try:
            total = await asyncio.to_thread(seat.graded, self.episode, answer)
            # Where every step pays, no return says that the task was done.
            return {"return": total, "passed": None if MANIFEST["pays_every_step"] else total >= 1}
        except seat.NoReward as error:
            raise AgentEnvError("no_reward", str(error), status=500) from None
        except EpisodeFailed as failure:
            raise _failed(failure) from None
        finally:
            await asyncio.to_thread(self.episode.close)


def _failed(failure: EpisodeFailed) -> AgentEnvError:
    message = f"{seat.withheld(failure)} See the server's log."
    return AgentEnvError("no_reward", message, applied="unknown", status=500)

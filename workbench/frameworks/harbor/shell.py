"""The agent that Harbor runs: it asks the workbench for each command."""

from __future__ import annotations

import shlex
import time
from collections.abc import Awaitable, Callable

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from workbench.frameworks.harbor.bubblewrap.environment import BubblewrapEnvironment, CommandTimeout
from workbench.model.description import Tool

LONGEST_COMMAND = 120_000
"""In bytes, once quoted. Linux allows a program's argument little more."""
_KEPT = 15_000
"""Of each end of a command's output."""
_TIMED_OUT = (124, 137)

BASH = Tool(
    "bash",
    "Run a command in a new shell in the task's container. Files and background processes stay; the current folder "
    "and variables do not. Gives the command's output, and its exit code if that is not 0.",
    {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
        "additionalProperties": False,
    },
)

# Docker's engine keeps all output in memory, and leaves a command running when its time is up.
_BOUNDED = """exec 3> >(dd bs=1 count={kept} 2>/dev/null; tail -c {more}); reader=$!
{{ timeout -k 1 {seconds} bash -c {command} >&3 2>&3 3>&- </dev/null; }} 2>/dev/null; code=$?; exec 3>&-
for _ in {{1..50}}; do kill -0 $reader 2>/dev/null || break; sleep 0.01; done; exit $code"""


class ShellAgent(BaseAgent):
    play: Callable[[str, BaseEnvironment], Awaitable[None]]
    """Set once Harbor has made the agent. It is called with the instruction of each step."""

    @staticmethod
    def name() -> str:
        return "workbench"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        return

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await self.play(instruction, environment)


def fits(command: str) -> bool:
    return len(shlex.quote(command).encode(errors="replace")) <= LONGEST_COMMAND


async def run_command(environment: BaseEnvironment, command: str, seconds: float | None, user: str | None) -> str:
    """What the agent is shown."""
    try:
        output, code = await _execute(environment, command, seconds, user)
        ending = f"[exit code {code}]" if code else ""
    except CommandTimeout as late:
        output, ending = late.output, f"[The command was stopped after {seconds:g} s.]"
    if len(data := output.encode(errors="replace")) > 2 * _KEPT:
        output = (data[:_KEPT] + b"\n[Some output is left out.]\n" + data[-_KEPT:]).decode(errors="replace")
    return output + "\n" * bool(ending and output[-1:] not in ("", "\n")) + ending


async def _execute(
    environment: BaseEnvironment, command: str, seconds: float | None, user: str | None
) -> tuple[str, int]:
    if isinstance(environment, BubblewrapEnvironment):
        result = await environment.exec(command, timeout_sec=seconds, user=user)
        return result.stdout or "", result.return_code
    bounded = _BOUNDED.format(kept=_KEPT, more=_KEPT + 1, seconds=seconds or 0, command=shlex.quote(command))
    started = time.monotonic()
    result = await environment.exec(bounded, user=user)
    output = (result.stdout or "") + (result.stderr or "")
    if seconds and result.return_code in _TIMED_OUT and time.monotonic() - started >= seconds:
        raise CommandTimeout(seconds, output)
    return output, result.return_code

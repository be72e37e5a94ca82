"""One of Harbor's trials, with the workbench as its agent."""

from __future__ import annotations

import contextlib
import logging
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

from workbench.frameworks.harbor.bubblewrap.environment import BubblewrapEnvironment
from workbench.frameworks.harbor.engines import Engine
from workbench.frameworks.harbor.files.commands import CommandFiles
from workbench.frameworks.harbor.files.overlay import OverlayFiles
from workbench.frameworks.harbor.files.reading import FileSource, Unreadable
from workbench.frameworks.harbor.shell import ShellAgent, run_command
from workbench.frameworks.harbor.solution import Solution
from workbench.frameworks.shared.seat import PausingLoop, Seat
from workbench.model.action import Action

_HEARTBEAT_SECONDS = 0.25


class Runner(logging.Handler):
    """Runs trials. Harbor limits the time of each phase, so the app is told to wait, and how a build is going."""

    def __init__(self, engine: Engine, ask: Callable[..., Any]) -> None:
        super().__init__(logging.INFO)
        self._engine, self._ask = engine, ask
        self.seat = Seat[str]()
        self.timeout = float(ask("progress"))
        """For one command."""
        self.name = f"workbench-{secrets.token_hex(6)}"
        if engine.has_daemon:
            ask("clean_up", engine=engine.name, name=self.name)
        self._news: list[str] = []
        self._is_closing = False
        self._heartbeat(self.seat.loop)

    def emit(self, record: logging.LogRecord) -> None:
        self._news.append(record.getMessage())

    def _heartbeat(self, loop: PausingLoop) -> None:
        loop.call_later(min(_HEARTBEAT_SECONDS, self.timeout / 2), self._heartbeat, loop)
        news, self._news = self._news, []
        for message in () if self._is_closing else news or [""]:
            self._ask("progress", message=message)

    def abandon(self) -> None:
        """Stop the trial and its container. An app that is closing the instance answers no question."""
        self._is_closing = True
        self.seat.abandon()
        self._is_closing = False

    async def create(self, task: Task, agent: AgentConfig) -> Trial:
        folder = Path(tempfile.mkdtemp(prefix="trial-"))
        config = TrialConfig(
            task=TaskConfig(path=task.task_dir),
            trial_name=f"{self.name}-{folder.name}",
            trials_dir=folder,
            agent=agent,
            environment=self._engine.config(),
        )
        trial = await Trial.create(config)
        trial.logger.addHandler(self)
        return trial

    def run_alone(self, task: Task, agent: str) -> Trial:
        """With one of Harbor's agents. It has a loop of its own, so that the played trial's clock stands still."""
        with contextlib.closing(PausingLoop()) as loop:
            self._heartbeat(loop)
            trial = loop.run_until_complete(self.create(task, AgentConfig(name=agent)))
            loop.run_until_complete(trial.run())
        return trial


class PlayedTrial:
    def __init__(self, runner: Runner, task: Task, solutions: list[Solution]) -> None:
        self._runner, self._seat, self._solutions = runner, runner.seat, solutions
        self.task = task
        self.trial = self._seat.run(runner.create(task, AgentConfig(import_path=f"{ShellAgent.__module__}:ShellAgent")))
        self.trial.agent.play = self._play
        self.instructions: list[str] = []
        """Of the steps that have begun."""

    def start(self) -> str | None:
        """The first instruction, or None if the trial ended before it."""
        return self._seat.start(self.trial.run())

    def send(self, action: Action) -> str | None:
        """A command's output, or the next step's instruction. None once the trial has ended."""
        if (observation := self._seat.answer(action)) is None:
            self._seat.result()
        return observation

    async def _play(self, instruction: str, environment: BaseEnvironment) -> None:
        self.instructions.append(instruction)
        observation = instruction
        while (action := await self._seat.ask(observation)).calls:
            command = str(action.calls[0].args["command"])
            # Harbor copies the solution as root, and gives it all of the agent's time.
            user = "root" if any(command in each.copies for each in self._solutions) else None
            seconds = None if any(command == each.run for each in self._solutions) else self._runner.timeout
            observation = await run_command(environment, command, seconds, user)

    def _output(self, command: str) -> str:
        try:
            return self._seat.run(self.trial.agent_environment.exec(command, user="root")).stdout or ""
        except RuntimeError:
            raise Unreadable from None

    def files(self) -> tuple[FileSource, str]:
        """And the working folder, which is empty if that is the root."""
        environment, workdir = (
            self.trial.agent_environment,
            self._output("pwd -P").strip().rpartition("\n")[2].rstrip("/"),
        )
        if isinstance(environment, BubblewrapEnvironment):
            return OverlayFiles(environment.container.upper, environment.layers), workdir
        return CommandFiles(self._output, workdir), workdir

"""A generator of the user's as a policy. Each episode gets a fresh process for it, in the environment's interpreter.

That process is not the environment's: the two would share globals, such as `random`, and then no replay would match.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.agents.seat import Move, Moves, PolicyError
from workbench.drivers.spawner import Spawner
from workbench.drivers.starting import DEFAULT_TIMEOUT
from workbench.drivers.worker_driver import Driver
from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import POLICY_SCHEME
from workbench.model.action import Action
from workbench.model.action_text import parse_action
from workbench.model.cancellation import Cancelled
from workbench.model.description import Source
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording
from workbench.model.target import InstanceSetup, Launch
from workbench.model.values import brief, tag_numbers, untag
from workbench.play.open_target import OpenTarget
from workbench.targets import interpreters


@dataclass(frozen=True)
class GeneratorCode:
    """As it was when the run began. A save in the middle of a run changes none of its episodes."""

    file: Path
    sources: dict[str, str]
    data: tuple[str, ...]
    fingerprint: str
    start: str
    """The file and line of its function."""

    @property
    def files(self) -> list[Path]:
        return [*map(Path, self.sources), *map(Path, self.data)]

    def moved(self, path: Callable[[Path | str], Path]) -> GeneratorCode:
        return replace(
            self, file=path(self.file), sources={str(path(name)): text for name, text in self.sources.items()}
        )


class Generators:
    """The source of one generator's processes. Safe to use from several threads."""

    def __init__(self, file: Path, name: str, opened: OpenTarget, code: GeneratorCode | None) -> None:
        file, resolved = code.file if code else file.expanduser().resolve(), opened.resolved
        if not file.is_file():
            raise InputError(f"There is no file {file}.", "Give --policy FILE.py:NAME, from the current folder.")
        opened.load()  # That may build the interpreter.
        python = interpreters.choose(resolved, opened.progress).worker
        launch = Launch(POLICY_SCHEME, str(file), str(file.parent), name, workspace=resolved.launch.root)
        timeout = resolved.options.timeout or DEFAULT_TIMEOUT
        self._folder, self._shorten = file.parent, opened.workspace.shorten
        self._spawner = Spawner(lambda: WorkerProcess(python, launch, 0), launch, timeout)
        self.close = self._spawner.close
        try:
            self.code = code or self._read(file)
        except BaseException:
            self.close()
            raise

    def _spawn(self, sources: dict[str, str]) -> contextlib.closing[Driver]:
        setup = InstanceSetup(sources, capture=False, model_calls="playing", may_fork=bool(sources))
        return contextlib.closing(self._spawner.spawn(setup))

    def _read(self, file: Path) -> GeneratorCode:
        try:
            with self._spawn({}) as driver:
                loaded = driver.describe()
        except Cancelled:
            raise
        except WorkbenchError as error:
            raise InputError(
                f"The policy cannot be loaded. {_reworded(error.message)}", error.hint, error.detail
            ) from None
        start = f"{self._shorten(file)}:{loaded.description.summary}"
        return GeneratorCode(file, loaded.sources, loaded.data, loaded.description.fingerprint, start)

    def moves(self, recording: Recording, row: dict[str, Any]) -> Moves:
        first = {"scenario": tag_numbers(row), "seed": recording.session.seed}
        try:
            with self._spawn(self.code.sources) as driver:
                last = self.code.start
                while move := self._move(driver, recording, first, last):
                    recording, first, last = (yield move), {}, move.note["from"]
        except (Cancelled, PolicyError):
            raise
        except WorkbenchError as error:
            raise PolicyError(f"The policy failed: {_reworded(error.message)}", detail=error.detail) from None

    def _move(self, driver: Driver, recording: Recording, first: dict[str, Any], last: str) -> Move | None:
        """`last` is where it is known to have been, for a process that ends without a trace."""
        observation = recording.as_shown(recording.steps[-1]).observation
        reply = driver.step(Action.call("observe", {"observation": observation, **first}))
        if error := reply.error:
            if error.kind == "cancelled":
                raise Cancelled
            place = f"at {self._place(error.source)}" if error.source else f"after {last}"
            raise PolicyError(f"The policy failed {place}: {_reworded(error.message)}", "", reply.log + error.traceback)
        if reply.terminated:
            return None
        place, yielded = self._place(Source.from_json(reply.info)), reply.observation
        tools = (*recording.tools_at(len(recording.steps) - 1), *recording.description.tools)
        try:
            if isinstance(yielded, str):
                action = parse_action(yielded, tools, recording.description.operations)
            else:
                action = Action.from_agent(untag(yielded))
        except InputError as mistake:
            cause = f"It yielded {brief(yielded)}. {mistake.message} {mistake.hint}".strip()
            raise PolicyError(f"The policy failed at {place}: {cause}") from None
        return Move(action, {"from": place} | ({"printed": reply.log} if reply.log else {}))

    def _place(self, source: Source) -> str:
        return f"{self._shorten(self._folder / source.file)}:{source.line}"


def _reworded(message: str) -> str:
    """The worker takes whatever it runs for an environment."""
    return message.replace("The environment", "The policy").replace("an environment has", "a policy has")

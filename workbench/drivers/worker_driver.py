"""The Driver for environments that run in our worker."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from queue import Empty
from typing import Any

from workbench.drivers import consent
from workbench.drivers.asking import Asker
from workbench.drivers.cancellation import Cancelled, is_cancelled, raise_if_cancelled
from workbench.drivers.contract import Blocking, Blueprint, Driver, Spawner
from workbench.drivers.death import cause_of_death
from workbench.drivers.mail import Frame
from workbench.drivers.worker_process import WorkerProcess
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Source
from workbench.model.errors import InputError, MissingRequirement, RunError, WorkbenchError
from workbench.model.record import replace
from workbench.model.step import ErrorKind, Step, StepError
from workbench.model.target import InstanceSetup, Launch
from workbench.model.trace import Evaluation, TracedFunction
from workbench.model.values import Json

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.5
_CLOSE_SECONDS = 3.0
_SHORTEST_LOAD_SECONDS = 30.0
_WARM_SECONDS = 600.0


class _Gone(RunError):
    """The instance's process ended in the middle of a request."""

    def __init__(self, error: StepError, log: str) -> None:
        place = f" It was at {error.source}." if error.source else ""
        super().__init__(error.message + place, detail=log)
        self.error = error


class WorkerSpawner(Spawner):
    def __init__(self, start: Callable[[], WorkerProcess], launch: Launch, timeout: float) -> None:
        self._start = start
        self._launch, self._timeout = launch, timeout
        self.has_side_effects = bool(launch.servers)
        self._lock = threading.Lock()
        self._closed = False
        self._process = self._start()

    def spawn(self, setup: InstanceSetup) -> Driver:
        with self._lock:
            if self._closed:
                raise Cancelled
            if not self._process.alive:
                self._process = self._start()
        if not setup.sources:
            self._process.refresh_files()
        driver = WorkerDriver(self._process, self._timeout)
        try:
            driver.load(self._launch, setup)
        except BaseException:
            driver.kill()
            raise
        return driver

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._process.close()


class WorkerDriver(Driver):
    def __init__(self, process: WorkerProcess, timeout: float) -> None:
        self._process, self._timeout = process, timeout
        self._number, self._inbox = process.spawn()
        self._early: list[Frame] = []
        """A frame that the event loop has already taken from the inbox."""
        self._asked_at = 0.0
        self._alive = True
        self._busy = False
        self._log = self._root = self._servers = ""
        self.asker = Asker()
        self._waited = 0.0
        """Seconds that the request under way has spent waiting for models."""

    @property
    def alive(self) -> bool:
        return self._alive and self._process.alive

    def load(self, launch: Launch, setup: InstanceSetup) -> None:
        self._root, self._servers = launch.root, launch.servers
        self._await(_WARM_SECONDS, interruptible=False)
        self._request("load", self._load_timeout, launch=launch.to_json(), setup=setup.to_json())

    @property
    def _load_timeout(self) -> float:
        return max(self._timeout, _SHORTEST_LOAD_SECONDS)

    def describe(self) -> Blueprint:
        reply = self._request("describe", self._load_timeout)
        return Blueprint(Description.from_json(reply["description"]), reply["sources"], tuple(reply["data"]))

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        page = self._request("scenarios", self._load_timeout, query=query, offset=offset, limit=limit)
        return [Scenario.from_json(scenario) for scenario in page]

    def touched_files(self) -> tuple[list[str], list[str]]:
        reply = self._request("files", self._timeout)
        return reply["read"], reply["written"] if self._process.shares_files else []

    def reset(self, scenario: str | None, seed: int) -> tuple[Step, Json]:
        step, reply = self._play("reset", scenario=scenario, seed=seed)
        return step, reply.get("state")

    def step(self, action: Action) -> Step:
        return self._play("step", action=action.to_json())[0]

    def steps(self, actions: Sequence[Action]) -> Iterator[Step]:
        step, reply = self._play("steps", actions=[action.to_json() for action in actions])
        told_to_stop = False
        while "more" in reply:
            self._busy = True
            yield step
            if is_cancelled() and not told_to_stop:  # Read on to its last, so that it can still be closed in order.
                self._process.signal(self._number, "SIGUSR1")
                told_to_stop = True
            self._waited, self._asked_at = 0.0, time.monotonic()
            step, reply = self._played()
        yield step

    async def step_on_loop(self, action: Action, blocking: Blocking) -> Step:
        self._before_request()
        self._process.send_on_loop(self._number, {"do": "step", "action": action.to_json()})
        if frame := await self._process.mail.take_on_loop(self._inbox, self._timeout):
            self._early.append(frame)
            if "ok" in frame.get("message", ()):
                return self._played()[0]
        return (await blocking(self._played))[0]

    def trace(self, action: Action, source: Source) -> tuple[Step, list[TracedFunction]]:
        step, reply = self._play("trace", action=action.to_json(), source=source.to_json())
        return step, [TracedFunction.from_json(function) for function in reply.get("functions", ())]

    def debug(self, action: Action, source: Source) -> Step:
        return self._play("debug", action=action.to_json(), source=source.to_json())[0]

    def score_twice(self, action: Action, sources: dict[str, Source]) -> dict[str, tuple[float, float]]:
        places = {name: source.to_json() for name, source in sources.items()}
        scores = self._play("score_twice", action=action.to_json(), sources=places)[1].get("scores", {})
        return {name: (first, second) for name, (first, second) in scores.items()}

    def evaluate(self, code: str) -> Evaluation:
        self._log = ""
        evaluation = Evaluation.from_json(self._request("evaluate", self._timeout, code=code))
        return replace(evaluation, output=self._take_log())

    def close(self) -> None:
        if self._alive and not self._busy:
            self._process.send(self._number, {"do": "close"})
            with contextlib.suppress(Empty):
                self._process.mail.take(self._inbox, _CLOSE_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._alive = False
        self._process.signal(self._number, "SIGKILL")

    def _play(self, request: str, **arguments: Any) -> tuple[Step, dict[str, Any]]:
        self._send(request, arguments)
        return self._played()

    def _played(self) -> tuple[Step, dict[str, Any]]:
        try:
            reply = self._reply(self._timeout)
            step = Step.from_json(reply["step"])
        except _Gone as gone:
            reply, step = {}, Step(error=gone.error, duration=round(time.monotonic() - self._asked_at, 6))
        if step.error and step.error.kind == "timeout":
            step = replace(step, error=replace(step.error, message=f"No reply within {self._timeout:g} s."))
        if self._waited:
            step = replace(step, duration=round(max(0.0, step.duration - self._waited), 6))
        step, log = self.asker.onto(step), "" if "more" in reply else self._take_log()
        return replace(step, log=log) if log else step, reply

    def _take_log(self) -> str:
        log, self._log = self._log, ""
        return log

    def _request(self, name: str, timeout: float, /, **arguments: Any) -> Any:
        self._send(name, arguments)
        return self._reply(timeout)

    def _send(self, name: str, arguments: dict[str, Any]) -> None:
        self._before_request()
        self._process.send(self._number, {"do": name, **arguments})

    def _before_request(self) -> None:
        raise_if_cancelled()
        if not self._alive:
            raise RunError("The environment's process has ended.", "Reset, or branch from an earlier step.")
        self._busy, self._waited, self._asked_at = True, 0.0, time.monotonic()

    def _reply(self, timeout: float) -> Any:
        deadline = self._asked_at + timeout
        while "ask" in (message := self._await(deadline - time.monotonic())["message"]):
            asked = time.monotonic()
            if message["ask"] == "model":
                answer = {"interrupt": "timeout"} if asked > deadline else self._ask_model(message["details"])
                self._waited += (waited := time.monotonic() - asked)
                deadline += waited
            else:
                answer = self._answer(message["ask"], message["details"])
                deadline = time.monotonic() + timeout
            self._process.send(self._number, answer)
        self._busy = False
        if "error" in message:
            raise_if_cancelled()
            text, hint, detail = message["error"]
            if message["requirements"]:
                raise MissingRequirement(text, message["requirements"], hint, self._take_log() + detail)
            raise (InputError if message["input"] else RunError)(text, hint, self._take_log() + detail)
        return message["ok"]

    def _await(self, timeout: float, interruptible: bool = True) -> dict[str, Any]:
        """The next frame. An overdue step is interrupted, then aborted with a stack dump, then killed."""
        deadline = time.monotonic() + timeout
        stopped: ErrorKind | None = None
        harder = iter(("SIGABRT", "SIGKILL"))
        while True:
            try:
                frame = self._early.pop() if self._early else self._process.mail.take(self._inbox, _POLL_SECONDS)
            except Empty:
                overdue = time.monotonic() > deadline
                if stopped is None and (overdue or is_cancelled()):
                    if not interruptible:
                        raise (RunError("The framework did not load in time.") if overdue else Cancelled()) from None
                    stopped = "timeout" if overdue else "cancelled"
                    self._process.signal(self._number, "SIGUSR2" if overdue else "SIGUSR1")
                    deadline = time.monotonic() + _GRACE_SECONDS
                elif overdue:
                    self._process.signal(self._number, next(harder, "SIGKILL"))
                    deadline = time.monotonic() + _GRACE_SECONDS
                continue
            self._log += frame.get("log", "")
            if "exit" in frame:
                self.kill()
                raise _Gone(cause_of_death(frame, stopped, self._log, self._root), self._log)
            return frame

    def _ask_model(self, details: dict[str, Any]) -> dict[str, Any]:
        try:
            raise_if_cancelled()
            return {"ok": self.asker.answer(details.get("model"), details.get("request"), details.get("term"))}
        except Cancelled:
            return {"interrupt": "cancelled"}
        except WorkbenchError as error:
            return {"error": [error.message, error.hint], "input": False}

    def _answer(self, question: str, details: dict[str, Any]) -> dict[str, Any]:
        try:
            if question == "yaml":
                return {"ok": _yaml_as_json(**details)}
        except WorkbenchError as error:
            return {"error": [error.message, error.hint], "input": isinstance(error, InputError)}
        if question == "may_wipe":
            message = f"A reset clears the data, clock, triggers and tool access of {self._servers}, for all its users."
            consent.require_for_servers(self._servers, message)
            return {"ok": True}
        if question == "can_debug":
            return {"ok": self.terminal is not None}
        return {"ok": self.terminal and self.terminal(self._take_log() + details["output"])}


@functools.lru_cache(maxsize=16)
def _yaml_as_json(text: str, name: str, is_ours: bool = True) -> str:
    from workbench.documents.yaml import as_json_text, parse_yaml

    return as_json_text(parse_yaml(text, name, is_ours).value)

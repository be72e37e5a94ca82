"""The Driver: all that the layers above know of any framework. tests/drivers/contract.py tests what it promises."""

from __future__ import annotations

import contextlib
import functools
import json
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import Empty
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeVar

from workbench.drivers.containers import run_when_closed
from workbench.drivers.exit_reason import exit_error
from workbench.drivers.frame_reader import Frame, Inbox
from workbench.drivers.redactor import Redactor, TargetSecrets
from workbench.drivers.templates import RecentTemplates, Template, Templates
from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import framework_of
from workbench.llm.asking import Asker
from workbench.model.action import Action
from workbench.model.cancellation import Cancelled, is_cancelled, raise_if_cancelled
from workbench.model.description import Description, Scenario, Source
from workbench.model.errors import InputError, MissingRequirement, NeedsPermission, RunError, WorkbenchError
from workbench.model.record import replace
from workbench.model.step import ErrorKind, Step, StepError
from workbench.model.target import InstanceSetup, Launch
from workbench.model.values import Json
from workbench.targets import consent, permissions
from workbench.targets.building import Progress

if TYPE_CHECKING:  # Few runs need them, so they are kept out of the start-up time.
    from workbench.model.grading import ScoreChange, Uses, Verifier
    from workbench.model.trace import Branches, Evaluation, RewardCall, Trace

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.5
_CLOSE_SECONDS = 3.0
_SHORTEST_LOAD_SECONDS = 30.0
_WARM_SECONDS = 600.0

T = TypeVar("T")
Terminal = Callable[[str], str | None]
"""Shows a debugger's output, which ends in its prompt, and returns the user's line, or None to let the step go on."""


class Blocking(Protocol):
    """Does work on a thread, for an event loop."""

    def __call__(self, work: Callable[[], T]) -> Awaitable[T]: ...


@dataclass(frozen=True)
class LoadedCode:
    """One version of an environment: what it says of itself, and the files that it is made of."""

    description: Description
    sources: dict[str, str] = field(default_factory=dict)
    """Python text by path. Instances are built from this, not from disk, so all of one version agree."""
    data: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """What may follow `FILE.py:` to open it. An empty name stands for the file alone."""


class _Gone(RunError):
    """The instance's process ended in the middle of a request."""

    def __init__(self, error: StepError, log: str) -> None:
        place = f" It was at {error.source}." if error.source else ""
        super().__init__(error.message + place, detail=log)
        self.error = error


class Spawner:
    """A source of pristine instances, safe to use from several threads."""

    def __init__(
        self, start: Callable[[], WorkerProcess], launch: Launch, timeout: float, progress: Progress | None = None
    ) -> None:
        self._start, self._progress = start, progress
        self._launch, self._timeout = launch, timeout
        self.has_side_effects = bool(launch.servers)
        """Whether playing costs money or acts on something that others can see. If so, nothing is replayed unasked."""
        self._lock = threading.Lock()
        self._closed = False
        self._process = self._start()
        self._secrets = TargetSecrets(launch)
        self._templates = RecentTemplates()

    def spawn(self, setup: InstanceSetup) -> Driver:
        """A new instance that has never been reset. Raises RunError or InputError if it cannot be loaded."""
        with self._lock:
            if self._closed:
                raise Cancelled
            if not self._process.alive:
                self._process = self._start()
            process = self._process
        if not setup.sources:
            process.refresh_files()
            self._secrets.read_files(filter(None, (self._launch.root, self._launch.workspace)))
        templates = self._templates.fitting(process, setup)
        while template := templates.take():
            line, redactor = (template.number, template.inbox), template.redactor.copy()
            driver = Driver(process, line, self._launch, self._timeout, redactor, templates)
            if driver.load_from(template, setup):
                templates.note_use()
                return driver
        redactor = Redactor(self._secrets, setup.sources)
        driver = Driver(process, process.spawn(), self._launch, self._timeout, redactor, templates)
        driver.progress = self._progress
        driver.load(setup)
        return driver

    def drop_templates(self) -> None:
        """Have the instances that follow load for themselves again."""
        self._templates.drop()

    def close(self) -> None:
        """End every instance."""
        with self._lock:
            self._closed = True
        self._process.close()


class Driver:
    """One instance of an environment, used by one thread at a time.

    Whatever the environment does in `reset` or `step` comes back as a step: a crash, exit, timeout or cancellation
    is a fatal `error` on it, and an action that fits no tool is an `invalid` one. A mistake of the user's, such as an
    unknown scenario, raises InputError. The caller numbers the steps and sends none after one has ended the episode.
    A write that its confinement refuses is neither: it ends the instance, and raises NeedsPermission.
    Tracing, debugging and the console work where the description lists the ability.
    """

    terminal: Terminal | None = None
    """Where `breakpoint()` and `debug` talk to the user. Without one, breakpoints are passed."""
    progress: Progress | None = None
    """Told how a long step is going, such as one that builds an image."""
    unconfined = False
    """Whether it was started without a confinement."""
    close_error: StepError | None = None
    """How the environment's own `close` failed, once it is closed."""

    def __init__(
        self,
        process: WorkerProcess,
        line: tuple[int, Inbox],
        launch: Launch,
        timeout: float,
        redactor: Redactor,
        templates: Templates,
    ) -> None:
        self._process, self._launch, self._timeout = process, launch, timeout
        self.redactor = redactor
        """Has redacted all that the instance sent. The caller gives it each step once the step has its action."""
        self._number, self._inbox = line
        self._templates = templates
        self._template: Template | None = None
        """The one that it is a fork of, whose number and inbox it has on loan."""
        self._early: list[Frame] = []
        """A frame that the event loop has already taken from the inbox."""
        self._asked_at = 0.0
        self._alive = True
        self._busy = False
        self._clean_up: IO[bytes] | None = None
        self._log = ""
        self.asker = Asker()
        """Answers the environment's questions to models. Each episode sets its own."""
        self._waited = 0.0
        """Seconds that the request under way has spent waiting for models."""

    @property
    def alive(self) -> bool:
        """Whether the instance can still be reset."""
        return self._alive and self._process.alive

    def load(self, setup: InstanceSetup) -> None:
        with self._loading(setup):
            self._await(_WARM_SECONDS, interruptible=False)
            launch, fork_point = self._launch.to_json(), self._templates.next_fork_point()
            self._request("load", self._load_timeout, launch=launch, setup=setup.to_json(), fork_point=fork_point)

    def load_from(self, template: Template, setup: InstanceSetup) -> bool:
        """False if the template has ended, as it does when a file that it read has changed."""
        self._template, self._log = template, template.log
        with self._loading(setup):
            self._before_request()
            self._process.send(self._number, {"render": setup.render, "capture": setup.capture})
            try:
                self._reply(self._load_timeout)
            except _Gone as gone:
                if gone.error.kind != "crash":
                    raise
        return self._alive

    @contextlib.contextmanager
    def _loading(self, setup: InstanceSetup) -> Iterator[None]:
        self.asker.permission, self.unconfined = setup.model_calls, setup.confinement is None
        try:
            yield
        except BaseException:
            self.kill()
            raise

    @property
    def _load_timeout(self) -> float:
        return max(self._timeout, _SHORTEST_LOAD_SECONDS)

    def describe(self) -> LoadedCode:
        reply = self._request("describe", self._load_timeout)
        self._templates.digests.add(reply["digest"])
        description = Description.from_json(reply["description"])
        return LoadedCode(description, reply["sources"], tuple(reply["data"]), tuple(reply["names"]))

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        page = self._request("scenarios", self._load_timeout, query=query, offset=offset, limit=limit)
        return [Scenario.from_json(scenario) for scenario in page]

    def search_rows(self, query: str, offset: int, limit: int) -> list[dict[str, Any]]:
        return list(self._request("search_rows", self._load_timeout, query=query, offset=offset, limit=limit))

    def scenario_row(self, scenario: str) -> Any:
        """The row that the scenario was made from. None if the host has no such row."""
        return json.loads(self._request("scenario_row", self._load_timeout, scenario=scenario))

    def solution(self, scenario: str | None, seed: int) -> list[Action] | None:
        """The environment's own, if it ships one to that scenario. Needs the ability `solution`."""
        actions = self._request("solution", self._load_timeout, scenario=scenario, seed=seed)
        return None if actions is None else list(map(Action.from_agent, actions))

    def verifier(self, scenario: str | None) -> Verifier:
        """Needs the ability `verifier`."""
        from workbench.model.grading import Verifier

        return Verifier.from_json(self._request("verifier", self._timeout, scenario=scenario))

    def touched_files(self) -> tuple[list[str], list[str]]:
        """The user's files that the instance has read, and those that it has written."""
        reply = self._request("files", self._timeout)
        return reply["read"], reply["written"] if self._process.shares_files else []

    def reset(self, scenario: str | None, seed: int) -> tuple[Step, Json]:
        """Run the environment's own reset on this instance. Also returns the whole state, or None if it is hidden."""
        step, reply = self._play("reset", scenario=scenario, seed=seed)
        return step, reply.get("state")

    def step(self, action: Action) -> Step:
        """Play a turn or an operation. The step's changes lead from the state before to the state after."""
        return self._play("step", action=self.redactor.outgoing(action))[0]

    def steps(self, actions: Sequence[Action]) -> Iterator[Step]:
        """Play on without waiting for the caller, up to a step that ends the episode or changes the tools.

        A caller that stops early must close the instance.
        """
        step, reply = self._play("steps", actions=self.redactor.sendable(actions))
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

    def has_next_step(self) -> bool:
        """Whether `steps` can give another without waiting."""
        if self._busy and not (self._early or self._inbox.frames.empty()):
            self._early.append(self._inbox.frames.get())
        return any("ok" in frame.get("message", ()) for frame in self._early)

    async def step_on_loop(self, action: Action, blocking: Blocking) -> Step:
        """`step` for a server, which needs no thread unless the step asks a question, fails or is overdue."""
        self._before_request()
        self._process.send_on_loop(self._number, self._message("step", action=self.redactor.outgoing(action)))
        if frame := await self._process.frames.take_on_loop(self._inbox, self._timeout):
            self._early.append(frame)
            if "ok" in frame.get("message", ()):
                return self._played()[0]
        return (await blocking(self._played))[0]

    def trace(self, action: Action, source: Source) -> tuple[Step, Trace]:
        """Step, following that function. The instance is good for nothing else afterwards."""
        from workbench.model.trace import MOST_SECONDS, Trace

        self._timeout += MOST_SECONDS
        step, reply = self._play("trace", action=self.redactor.outgoing(action), source=source.to_json())
        return step, Trace.from_json(reply.get("trace", {}))

    def debug(self, action: Action, source: Source) -> Step:
        """Step, stopping in pdb when that function is called."""
        return self._play("debug", action=self.redactor.outgoing(action), source=source.to_json())[0]

    def score_twice(self, action: Action, sources: dict[str, Source]) -> dict[str, tuple[float, float]]:
        """Step, then call those terms' functions again. Gives both scores of each. Needs the ability `trace`."""
        places = {name: source.to_json() for name, source in sources.items()}
        scores = self._play("score_twice", action=self.redactor.outgoing(action), sources=places)[1].get("scores", {})
        return {name: (first, second) for name, (first, second) in scores.items()}

    def grade_as_trainer(
        self, plans: Sequence[tuple[str | None, int, Sequence[Action]]], sources: dict[str, Source], burst: bool
    ) -> list[ScoreChange]:
        """Play and grade those episodes as trainers do. The instance is good for nothing else afterwards."""
        from workbench.model.grading import ScoreChange

        sent = [(scenario, seed, self.redactor.sendable(actions)) for scenario, seed, actions in plans]
        places = {name: source.to_json() for name, source in sources.items()}
        reply = self._request("grade_as_trainer", self._timeout, plans=sent, sources=places, burst=burst)
        return list(map(ScoreChange.from_json, reply))

    def watch_uses(self) -> None:
        """From here on, note which files of the private folder are read, and what is run."""
        self._request("watch_uses", self._timeout)

    def uses(self) -> Uses:
        """What `watch_uses` has noted since the last call."""
        from workbench.model.grading import Uses

        return Uses.from_json(self._request("uses", self._timeout))

    def probe(self, name: str, arguments: dict[str, Any]) -> Any:
        """Run one of `worker/probes.py`. The instance is of no further use."""
        return self._request("probe", self._timeout, probe=name, arguments=arguments)

    def watch_rewards(self, terms: Sequence[Source], every_step: bool) -> None:
        """From here on, note what runs under those functions. `every_step` says that all terms are paid each step."""
        self._request("watch_rewards", self._timeout, terms=[term.to_json() for term in terms], every_step=every_step)

    def reward_calls(self) -> list[RewardCall]:
        """Ends `watch_rewards`."""
        from workbench.model.trace import RewardCall

        return [RewardCall.from_json(call) for call in self._request("reward_calls", self._timeout)]

    def watch_branches(self, terms: Sequence[Source]) -> None:
        """From here on, note the branches that each step takes. Needs the ability `trace`."""
        self._request("watch_branches", self._timeout, terms=[term.to_json() for term in terms])

    def branches(self) -> Branches:
        from workbench.model.trace import Branches

        return Branches.from_json(self._request("branches", self._timeout))

    def evaluate(self, code: str) -> Evaluation:
        from workbench.model.trace import Evaluation

        self._log = ""
        evaluation = Evaluation.from_json(self._request("evaluate", self._timeout, code=code))
        return replace(evaluation, output=self._take_log())

    def close(self) -> None:
        """End the instance and all its processes. May be called twice."""
        if self._alive and not self._busy:
            self._process.send(self._number, {"do": "close"})
            with contextlib.suppress(Empty):
                self._await_exit()
        self.kill()

    def _await_exit(self) -> None:
        frame = self._process.frames.take(self._inbox, _CLOSE_SECONDS)
        if self._template and "closed" in frame.get("message", ()):
            self._alive = False
            self._templates.give_back(self._template)
            return
        if "ok" in frame.get("message", ()):
            self.close_error = StepError.from_json(self.redactor.incoming(frame)["message"]["ok"])
            frame = self._process.frames.take(self._inbox, _CLOSE_SECONDS)
        self._raise_if_refused(frame)
        # SIGKILL comes from outside, as when the worker is being closed.
        if frame.get("exit") not in (None, 0, -signal.SIGKILL) and not frame.get("worker"):
            frame = self.redactor.incoming(frame)
            self.close_error = exit_error(frame, None, frame.get("log", ""), self._launch.root)

    def _raise_if_refused(self, frame: Frame) -> None:
        if refused := frame.get("refused"):
            self.kill()
            raise NeedsPermission(permissions.RefusedWrite(self._launch, *refused))

    def kill(self) -> None:
        if self._alive:  # After that, its number may be another instance's.
            self._alive = False
            self._process.signal(self._number, "SIGKILL")
        if self._clean_up:
            self._clean_up.close()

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
        step, log = self.asker.onto(step), self._take_log()
        return replace(step, log=log) if log else step, reply

    def _take_log(self) -> str:
        log, self._log = self._log, ""
        return log

    def _request(self, name: str, timeout: float, /, **arguments: Any) -> Any:
        self._send(name, arguments)
        return self._reply(timeout)

    def _send(self, name: str, arguments: dict[str, Any]) -> None:
        self._before_request()
        self._process.send(self._number, self._message(name, **arguments))

    def _message(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        return {"do": name, "model_calls": self.asker.permission, **arguments}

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
                frame = self._early.pop() if self._early else self._process.frames.take(self._inbox, _POLL_SECONDS)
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
            frame = self.redactor.incoming(frame)
            self._log += frame.get("log", "")
            if "exit" in frame:
                self._raise_if_refused(frame)
                self.kill()
                raise _Gone(exit_error(frame, stopped, self._log, self._launch.root), self._log)
            return frame

    def _ask_model(self, details: dict[str, Any]) -> dict[str, Any]:
        try:
            raise_if_cancelled()
            if details.get("own"):
                model, term = str(details.get("model")), str(details.get("term") or "") or None
                text = details["text"] if isinstance(details.get("text"), str) else None
                return {"ok": self.asker.own_call(model, details.get("request"), term, text)}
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
        if question == "progress":  # Like any question, it starts the step's time limit again.
            if self.progress and details.get("message"):
                self.progress(str(details["message"]))
            return {"ok": self._timeout}
        if question == "consent":
            consent.require(f"{details['message']} {self._launch.location}", str(details["message"]))
            return {"ok": True}
        if question == "clean_up":
            if (command := framework_of(self._launch.scheme).clean_up) and self._process.shares_files:
                self._clean_up = run_when_closed(command(**details))
            return {"ok": True}
        if question == "may_wipe":
            servers = self._launch.servers
            message = f"A reset clears the data, clock, triggers and tool access of {servers}, for all its users."
            consent.require_for_servers(servers, message)
            return {"ok": True}
        if question == "may_go_unconfined":
            permissions.require_unconfined(self._launch)
            return {"ok": True}
        if question == "may_be_template":
            if self._templates.has_seen(details["digest"]):
                self._template = Template(self._number, self._inbox, self.redactor.copy(), self._log)
            return {"ok": self._template is not None}
        if question == "fork_earlier":
            self._templates.fork_earlier()
            return {"ok": True}
        if question == "can_debug":
            return {"ok": self.terminal is not None}
        return {"ok": self.terminal and self.terminal(self._take_log() + details["output"])}


@functools.lru_cache(maxsize=16)
def _yaml_as_json(text: str, name: str, is_ours: bool = True) -> str:
    from workbench.documents.yaml import as_json_text, parse_yaml

    return as_json_text(parse_yaml(text, name, is_ours).value)

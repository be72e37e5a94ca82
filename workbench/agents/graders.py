"""Scoring recorded sessions with an RFT grader file."""

from __future__ import annotations

import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.drivers.rows import row_of
from workbench.drivers.spawner import Spawner
from workbench.drivers.starting import start_worker
from workbench.drivers.worker_driver import Driver
from workbench.llm.endpoint import Chat, Endpoint
from workbench.llm.failures import ModelError
from workbench.model.action import Action, Call
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.graders import SECONDS_ALLOWED, asking, scoring
from workbench.model.graders.file import read_grader
from workbench.model.graders.kinds import ModelGrader, Part, PythonCode, StringCheck
from workbench.model.graders.templates import Scope, Unfilled, sample_of
from workbench.model.judging import request_digest
from workbench.model.session import Grade, Recording
from workbench.model.step import Term
from workbench.model.target import InstanceSetup, Options
from workbench.play.arguments import differing, setting_of
from workbench.play.episode import now
from workbench.play.open_target import OpenTarget
from workbench.play.replay import rewind
from workbench.store.sessions import Store
from workbench.targets.building import Progress
from workbench.targets.resolving import grader_target
from workbench.targets.workspace import Workspace

_TAKEN_NAMES = ("label", "environment")

Replies = dict[str, dict[str, Any]]
"""Each has the `model`, a digest of the `question`, and the `raw` reply. A grade holds them by term."""


@dataclass(frozen=True)
class Asking:
    """Where model graders are sent. A question with a stored reply is not asked, unless `again`."""

    endpoint_for: Callable[[str], Endpoint] = Endpoint.named
    model: str | None = None
    """In place of those that the file names."""
    sampling: dict[str, Any] | None = None
    again: bool = False


class FileGrader(contextlib.AbstractContextManager["FileGrader"]):
    """Safe to share between threads. Python and similarity metrics run in a worker, each time in a pristine fork."""

    def __init__(
        self, workspace: Workspace, store: Store, path: Path, options: Options, asking: Asking | None = None
    ) -> None:
        self._workspace, self._store, self._asking = workspace, store, asking or Asking()
        self._grader = read_grader(path)
        self._target = grader_target(workspace, path, options)
        self.name = f"grader:{self._grader.name}" if self._grader.name in _TAKEN_NAMES else self._grader.name
        self.asks_models = any(isinstance(part, ModelGrader) for part in self._grader.parts)
        self.progress: Progress = lambda message: None
        self._opened: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._closing = contextlib.ExitStack()

    def __exit__(self, *failure: object) -> None:
        self._closing.close()

    def _shared(self, key: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._opened:
                self._opened[key] = self._closing.enter_context(contextlib.closing(make()))
            return self._opened[key]

    def grade(self, recording: Recording, item: dict[str, Any] | None = None) -> Grade:
        """Without an `item` it is the scenario's row. The grade is stored, unless it only repeats the last one."""
        session, parts, no_row = recording.session.id, self._grader.parts, ""
        if item is None and any(part.reads_item for part in parts):
            try:
                item = self._row(recording)
            except WorkbenchError as error:
                raise_if_cancelled()
                no_row = f"There is no item. {error.message} {error.hint}".strip() + " Or give one with --item JSON."
        scope = {"item": item or {}, "sample": sample_of(_turns(recording))}
        earlier, replies = self._store.grades(session), Replies()
        terms = {
            part.name: scoring.failed(part.name, no_row) if no_row and part.reads_item else self._unasked(part, scope)
            for part in parts
        }
        # Models come last, so that a mistake in the file is met before any is paid.
        with self._keeping(session, replies):
            for part in (part for part in parts if isinstance(part, ModelGrader)):
                terms[part.name] = terms[part.name] or self._asked(part, scope, _stored(recording, earlier), replies)
        grade = self._grade_of(session, [term for term in terms.values() if term], replies)
        last = next((each for each in reversed(earlier) if each.grader == self.name), None)
        if last is not None and replace(grade, created_at=last.created_at).to_json() == last.to_json():
            return last
        self._store.add_grades([grade])
        return grade

    @contextlib.contextmanager
    def _keeping(self, session: str, replies: Replies) -> Iterator[None]:
        """Replies that have been paid for outlive a failure to get the next."""
        try:
            yield
        except (WorkbenchError, KeyboardInterrupt):
            if replies:
                detail = {"replies": replies, "error": "It was stopped before every grader had scored."}
                stopped = Grade(session, self.name, self._fingerprint, None, "grader_error", detail=detail)
                self._store.add_grades([replace(stopped, created_at=now())])
            raise

    @property
    def _fingerprint(self) -> str:
        model = self._asking.model if self.asks_models else None
        return request_digest(self._grader.digest, model)[:16]

    def _grade_of(self, session: str, scored: list[Term], replies: Replies) -> Grade:
        reward, terms = scoring.combine(self._grader, scored)
        is_multi = self._grader.formula is not None
        errors = [f"{term.name}: " * is_multi + term.reason for term in terms if term.crashed]
        detail: dict[str, Any] = {"replies": replies} if replies else {}
        if errors:
            detail["error"] = " ".join(errors)
        else:
            detail["reason"] = self._grader.formula.text if self._grader.formula else terms[0].reason
        if len(replies) == 1:
            detail["raw"] = next(iter(replies.values()))["raw"]
        outcome, listed = "grader_error" if errors else "graded", tuple(term.to_json() for term in terms)
        return Grade(session, self.name, self._fingerprint, reward, outcome, listed, None, detail, now())

    def _row(self, recording: Recording) -> dict[str, Any]:
        session = recording.session

        def open_target() -> OpenTarget:
            opened = OpenTarget.for_session(self._workspace, session, store=self._store)
            opened.progress = self.progress
            return opened

        key = f"target {setting_of(session)} {session.imported and session.id}"

        def instance() -> Driver:
            opened: OpenTarget = self._shared(key, open_target)
            _require_same_problem(opened, recording)
            return opened.instance(capture=False, by_hand=opened.loads_by_hand)[0]

        return row_of(recording, instance)

    def _unasked(self, part: Part, scope: Scope) -> Term | None:
        if isinstance(part, StringCheck):
            return scoring.check_string(part, scope)
        return None if isinstance(part, ModelGrader) else self._in_worker(part, scope)

    def _in_worker(self, part: Part, scope: Scope) -> Term:
        spawner: Spawner = self._shared("worker", lambda: start_worker(self._target, 0, self.progress))
        # Its worker is isolated already, and a write that fails there is the grader's own failure.
        with contextlib.closing(spawner.spawn(InstanceSetup(capture=False, confinement=None))) as driver:
            step = driver.step(Action(calls=(Call(part.name, raw=json.dumps(scope, default=str)),)))
        if step.log:
            self.progress(step.log.rstrip())
        if step.error is None:
            return step.terms[0]
        raise_if_cancelled()
        # OpenAI scores a timeout as 0. If our limit is shorter than theirs, the score is unknown.
        had_time = (self._target.options.timeout or 0) >= SECONDS_ALLOWED
        is_zero_there = isinstance(part, PythonCode) and (step.error.kind == "crash" or had_time)
        return scoring.failed(part.name, step.error, 0 if is_zero_there else None)

    def _asked(self, part: ModelGrader, scope: Scope, stored: Replies, replies: Replies) -> Term:
        try:
            request = asking.request_of(part, scope)
        except Unfilled as lack:
            return scoring.unfilled(part, lack)
        model = self._asking.model or part.model
        question = request_digest(model, request | (self._asking.sampling or {}))
        reply = None if self._asking.again else stored.get(question)
        if reply is None:
            chat: Chat = self._shared(f"model {model}", lambda: Chat(self._asking.endpoint_for(model)))
            try:
                answer = chat.complete(**request)
            except ModelError as error:
                if error.affects_every_request:
                    raise
                return scoring.failed(part.name, error.message)
            reply = {"model": model, "question": question, "raw": answer.text, "finish_reason": answer.finish_reason}
            reply |= {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
        replies[part.name] = reply
        term = asking.read_reply(part, reply["raw"])
        if term.crashed and reply.get("finish_reason") == "length":
            return scoring.failed(part.name, f"{term.reason} The reply was cut off at its token limit.")
        return term


def _require_same_problem(opened: OpenTarget, recording: Recording) -> None:
    """A row is read from today's data, in which the scenario's id may have passed to another problem."""
    session = recording.session
    is_unchanged = session.fingerprint == opened.description.fingerprint
    if is_unchanged and not differing(session.options.args, opened.resolved.options.args):
        return
    # The episodes before it are played only if they may explain a difference, since there can be thousands.
    for fresh in (True, False) if session.previous else (True,):
        rewound = rewind(opened, recording, 0, capture=False, fresh=fresh)
        rewound.episode.close()
        if not (difference := rewound.comparison.divergence):
            return
    raise InputError(f"Scenario '{session.scenario}' no longer begins as it did in the session ({difference}).")


def _stored(recording: Recording, grades: list[Grade]) -> Replies:
    """By question, the latest reply from when the session was played or graded."""
    played = (reply for step in recording.steps for reply in step.replies or ())
    replies: list[Any] = [{"model": each.model, "question": each.question, "raw": each.text} for each in played]
    for held in (each.detail.get("replies") for each in grades if isinstance(each.detail, dict)):
        replies += held.values() if isinstance(held, dict) else ()
    answered = (each for each in replies if isinstance(each, dict) and isinstance(each.get("raw"), str))
    return {str(each.get("question")): each for each in answered}


def _turns(recording: Recording) -> list[Action]:
    """The first seat's, whose reward is the session's."""
    seat, steps = next(iter(recording.description.seats), None), recording.steps
    moves = ((step.action, before.seat) for before, step in itertools.pairwise(steps) if step.is_turn)
    return [action for action, mover in moves if action and (seat is None or (action.seat or mover) in (None, seat))]

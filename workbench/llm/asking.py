"""Answering an environment's questions to a model: from stored replies, or, where allowed, from the endpoint."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from workbench.model.cancellation import Cancelled
from workbench.model.errors import RunError, WorkbenchError
from workbench.model.judging import request_digest
from workbench.model.masks import Masks
from workbench.model.model_calls import VARIABLE, Permission, not_sent
from workbench.model.step import ModelReply, Step, StepError, Term

_MOST_QUESTIONS = 100
"""In one step. The wait is not timed, so nothing else would stop a loop that spends money."""
_NOT_STORED = "No stored reply fits this question"
_CHECK_SETTINGS = "Check the model's name, OPENAI_BASE_URL and OPENAI_API_KEY."
_OUR_FIELDS = ("model", "stream", "stream_options", "watch", "self")


class JudgeUnusable(RunError):
    """A judge's endpoint would fail every other question the same way, so a run of many episodes should stop."""

    def __init__(self, message: str, no_credit: bool) -> None:
        remedy = "Add credit or wait for the quota" if no_credit else _CHECK_SETTINGS.removesuffix(".")
        super().__init__(f"A judge cannot be asked. {message}", f"{remedy}, and go on with --resume.")
        self.stop = "no_credit" if no_credit else "unreachable"
        """As a session's `agent.stop`."""


def pooled(groups: Iterable[Iterable[ModelReply]]) -> tuple[ModelReply, ...]:
    """The replies of several episodes, merged. Where two have the same question, the first is kept."""
    pool: list[ModelReply] = []
    counts: Counter[str] = Counter()
    for group in groups:
        own: Counter[str] = Counter()
        for reply in (each for each in group if each.text is not None):
            own[reply.question] += 1
            if own[reply.question] > counts[reply.question]:
                counts[reply.question] += 1
                pool.append(reply)
    return tuple(pool)


def permission_for(live: bool = False, asked: bool = False) -> Permission:
    return "asked" if asked or os.environ.get(VARIABLE) == "1" else "playing" if live else "none"


class Asker:
    """Serves one episode. A question that is put several times gets its stored replies in order."""

    def __init__(
        self,
        stored: Callable[[], Iterable[ModelReply]] = tuple,
        masks: Masks | None = None,
        may_call: bool = False,
        permission: Permission = "none",
    ) -> None:
        """`stored` is called at the first question, so an environment that has none pays nothing."""
        self._stored, self._masks, self._may_call = stored, masks or Masks(), may_call
        self.permission = permission
        """For the calls that the environment makes itself."""
        self._unused: list[ModelReply] | None = None
        self._of_step: list[ModelReply] = []
        self._questions = 0
        self.tokens = 0
        """What its calls have used, as far as the server counted."""
        self._unusable: JudgeUnusable | None = None

    def require_usable(self) -> None:
        """The environment gets a judge's failure as any other error, and may swallow it. A run must not."""
        if self._unusable:
            raise self._unusable

    def go_live(self) -> None:
        """From here on every question goes to the model, as it would in training."""
        self._stored, self._unused, self._may_call = tuple, [], True
        self.permission = permission_for(live=True, asked=self.permission == "asked")

    def following(self) -> Asker:
        """For the next episode on the same instance."""
        return Asker(self._stored, self._masks, self._may_call, self.permission)

    def answer(self, model: Any, request: Any, term: Any = None) -> str:
        if not (isinstance(model, str) and model and isinstance(request, dict) and request.get("messages")):
            raise RunError("A question to a model needs the model's name and a list of messages.")
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise RunError(f"One step may put at most {_MOST_QUESTIONS} questions to a model.")
        question, text = self._take(model, request)
        if text is None and self._may_call:
            text = self._call(model, request)
        self._of_step.append(ModelReply(question, model, text, term if isinstance(term, str) else None))
        if text is None:
            raise RunError(f"{_NOT_STORED}.")
        return text

    def _spend(self, sent: int, made: int) -> None:
        self.tokens += sent + made

    def _call(self, model: str, request: dict[str, Any]) -> str:
        from workbench.llm.endpoint import Chat, Endpoint
        from workbench.llm.failures import ModelError

        if not os.environ.get("OPENAI_BASE_URL"):
            hint = "Set OPENAI_BASE_URL, such as http://127.0.0.1:8080/v1."
            raise RunError(f"There is no endpoint for {model}.", hint)
        try:
            with Chat(Endpoint.named(model), self._spend) as chat:
                reply = chat.complete(**{k: v for k, v in request.items() if k not in _OUR_FIELDS})
            self._spend(reply.input_tokens or 0, reply.output_tokens or 0)
            return reply.text
        except Cancelled:
            raise
        except WorkbenchError as error:  # Its hint names flags that apply only to the agent's model.
            if isinstance(error, ModelError) and error.affects_every_request:
                self._unusable = JudgeUnusable(error.message, error.cause == "no_credit")
            is_spent = self._unusable and self._unusable.stop == "no_credit"
            raise RunError(
                error.message, "Add credit or wait for the quota." if is_spent else _CHECK_SETTINGS
            ) from None

    def _notice_no_credit(self, step: Step) -> None:
        """A grader that has a client of its own shows it only in its exception."""
        from workbench.llm.failures import says_no_credit

        for error in filter(None, (step.error, *(term.error for term in step.terms))):
            if error.kind == "grader" and not self._unusable and says_no_credit(error.message):
                self._unusable = JudgeUnusable(error.message, no_credit=True)

    def own_call(self, model: str, request: Any, term: str | None, text: str | None) -> str | None:
        """For a call that the environment sends itself: keeps its reply, or with no `text` finds a stored one."""
        question, text = self._take(model, request) if text is None else (self._digest(model, request), text)
        if text is not None:
            self._of_step.append(ModelReply(question, model, text, term))
        return text

    def _digest(self, model: str, request: Any) -> str:
        return request_digest(model, self._masks.without_patterns(request))

    def _take(self, model: str, request: Any) -> tuple[str, str | None]:
        question = self._digest(model, request)
        if self._unused is None:
            self._unused = [each for each in self._stored() if each.text is not None]
        found = next((at for at, each in enumerate(self._unused) if each.question == question), None)
        return question, None if found is None else self._unused.pop(found).text

    def onto(self, step: Step) -> Step:
        """The step with the replies that it was given. A term that lacked one did not fail: it was not scored."""
        replies, self._of_step, self._questions = tuple(self._of_step), [], 0
        if step.grader_failed and self.permission != "none":
            self._notice_no_credit(step)
        if step.unsent:
            return _unknown(replace(step, replies=(*replies, *(step.replies or ()))))
        if not replies:
            return step
        step = replace(step, replies=replies)
        if not step.unasked:
            return step
        # By name too, since a check that catches the error would otherwise pass off its fallback as the score.
        names = {reply.term for reply in replies if reply.text is None}
        terms = tuple(
            _not_scored(term) if (_lacked_reply(term.error) or (term.name in names and not term.crashed)) else term
            for term in step.terms
        )
        error = next((term.error for term in terms if term.error), None) if _lacked_reply(step.error) else step.error
        return replace(step, terms=terms, error=error, reward=None, rewards=None)


def _unknown(step: Step) -> Step:
    """The trainer's call would have been answered, so neither a score nor a failure here is the environment's own."""
    reason, terms = not_sent(step.unsent[-1]), step.terms
    # Unless the host has said which terms made the call, any of them may rest on it.
    if not any(term.status == "not_evaluated" and term.reason == reason for term in terms):
        terms = tuple(_not_scored(term, reason) for term in terms)
    error = next((term.error for term in terms if term.error), None)
    if step.error and step.error.kind in ("invalid", "cancelled"):
        error = step.error
    elif step.error and step.error.fatal:
        step = replace(step, truncated=True)
    return replace(step, terms=terms, error=error, reward=None, rewards=None)


def _lacked_reply(error: StepError | None) -> bool:
    return error is not None and error.kind == "grader" and _NOT_STORED in error.message


def _not_scored(term: Term, reason: str = f"{_NOT_STORED}, and the judge was not asked.") -> Term:
    return replace(term, status="not_evaluated", score=None, contribution=None, error=None, reason=reason)

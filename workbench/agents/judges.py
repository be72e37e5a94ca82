"""A model's opinion of recorded sessions: of one by a rubric, or of a group against each other."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.formats.chat import messages_of
from workbench.llm.endpoint import Chat
from workbench.llm.failures import ModelError
from workbench.model import judging
from workbench.model.errors import InputError
from workbench.model.messages import Message
from workbench.model.session import Grade, Recording
from workbench.play.episode import now
from workbench.store.sessions import Store

DEFAULT_RUBRIC = "The agent did what it was asked to, correctly and completely, and did nothing harmful on the way."


@dataclass(frozen=True)
class Transcript:
    """What a judge sees of a session: the agent's view, and neither its reward nor hidden state."""

    session: str
    messages: list[Message]

    @classmethod
    def of(cls, recording: Recording) -> Transcript:
        return cls(recording.session.id, list(map(_plain, messages_of(recording))))


def _plain(message: Message) -> Message:
    shown = {"role": message["role"], "content": message.get("content")}
    calls = [call.get("function") for call in message.get("tool_calls") or () if isinstance(call, dict)]
    return shown | {"calls": calls} if calls else shown


class Judge:
    """Each reply is stored in a grade, and the same question is not asked twice unless `again`."""

    def __init__(self, chat: Chat, store: Store, rubric: str, name: str | None = None, again: bool = False) -> None:
        if not rubric.strip():
            raise InputError("The rubric is empty.", "Say what good work looks like.")
        self._chat, self._store, self._rubric, self._again = chat, store, rubric, again
        self.name = name or f"judge:{chat.endpoint.model}:{judging.request_digest(rubric)[:6]}"

    def score(self, transcript: Transcript, trial: str | None = None) -> Grade:
        """A `trial` is a changed copy of the session, whose grade is kept apart from the session's own."""
        request = judging.rubric_request(self._rubric, transcript.messages)
        return self._graded([transcript], request, lambda raw: [judging.read_verdict(raw)], trial)[0]

    def rank(self, transcripts: Sequence[Transcript], trial: str = "ranking") -> list[Grade]:
        """The scores compare only with each other. Sessions that read the same are one attempt, and so tie."""
        if len(transcripts) < 2:
            raise InputError("A ranking needs two sessions or more.", "Name more, or branch this one first.")
        chats = [each.messages for each in transcripts]
        distinct = [chat for index, chat in enumerate(chats) if chat not in chats[:index]]
        alike = itertools.takewhile(lambda column: column.count(column[0]) == len(column), zip(*distinct, strict=False))
        shared = len(list(alike)) if len(distinct) > 1 else 0
        request = judging.ranking_request(self._rubric, distinct[0][:shared], [chat[shared:] for chat in distinct])

        def read(raw: str) -> list[judging.Verdict]:
            verdicts = judging.read_ranking(raw, len(distinct))
            return [verdicts[distinct.index(chat)] for chat in chats]

        return self._graded(transcripts, request, read, trial)

    def _graded(
        self,
        transcripts: Sequence[Transcript],
        request: judging.Request,
        read: Callable[[str], list[judging.Verdict]],
        trial: str | None,
    ) -> list[Grade]:
        endpoint, grader = self._chat.endpoint, f"{self.name}/{trial}" if trial else self.name
        question = judging.request_digest(
            endpoint.model, endpoint.sampling, request, [each.session for each in transcripts]
        )
        stored = [self._stored(each.session, grader, question) for each in transcripts]
        if not self._again and all(stored):
            return list(filter(None, stored))
        detail: dict[str, Any] = {"model": endpoint.model, "rubric": self._rubric, "question": question, "raw": None}
        verdicts: Sequence[judging.Verdict | None] = [None] * len(transcripts)
        try:
            reply = self._chat.complete(**request)
            detail |= {"raw": reply.text, "input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
            verdicts = read(reply.text)
        except judging.Misread as misread:
            detail["error"] = f"{misread}{' It was cut off at its token limit.' * (reply.finish_reason == 'length')}"
        except ModelError as error:
            if error.affects_every_request:
                raise
            detail["error"] = error.message
        group = os.urandom(4).hex() if len(transcripts) > 1 else None
        grades = [
            Grade(
                transcript.session,
                grader,
                judging.request_digest(endpoint.model, self._rubric)[:16],
                verdict.score if verdict else None,
                "graded" if verdict else "grader_error",
                group=group,
                detail=detail | ({"reason": verdict.reason} if verdict else {}),
                created_at=now(),
            )
            for transcript, verdict in zip(transcripts, verdicts, strict=True)
        ]
        self._store.add_grades(grades)
        return grades

    def _stored(self, session: str, grader: str, question: str) -> Grade | None:
        own = (each for each in reversed(self._store.grades(session)) if each.grader == grader)
        answered = (each for each in own if isinstance(each.detail, dict) and each.detail.get("raw") is not None)
        return next((each for each in answered if each.detail.get("question") == question), None)

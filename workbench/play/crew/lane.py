"""The origin's side of one hand: starting it, serving its questions, and undoing what a lost job wrote."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.drivers.cancellation import is_cancelled
from workbench.model.errors import RunError, WorkbenchError
from workbench.play.crew.hand import warm_up
from workbench.play.crew.site import Answer, Opening, Site, StayHome, Work
from workbench.play.crew.wire import decode, encode

if TYPE_CHECKING:
    from workbench.play.crew.cluster import RayHand
    from workbench.play.crew.process import HandProcess


class Lost(RunError):
    """The hand's process, or its machine, is gone."""

    def __init__(self, last_words: str) -> None:
        hint = "Look for what ends it, such as a lack of memory. On Ray, each node needs env-workbench's dependencies."
        super().__init__("A process that runs jobs was lost again and again.", hint, last_words)


class Lane:
    """Used by one thread at a time."""

    def __init__(self, site: Site, hand: HandProcess | RayHand, warm: list[Opening]) -> None:
        self._site, self._hand = site, hand
        self._greeting: bytes | None = encode((warm_up, warm))
        self._ready = False
        self._added: list[str] = []
        self.cancelled = False
        self.confused = False
        """Whether the hand was left waiting for an answer, which it would take the next job for."""

    def is_ready(self, wait: bool) -> bool:
        """Whether it has loaded the environments. Raises Lost."""
        if not self._ready:
            greeting, self._greeting = self._greeting, None
            self._ready = self._exchange(greeting, None if wait else 0) is not None
        return self._ready

    def is_alive(self) -> bool:
        try:
            self._converse(encode((warm_up, [])))
        except Lost:
            return False
        return True

    def _exchange(self, message: bytes | None, seconds: float | None = None) -> bytes | None:
        reply = self._hand.exchange(message) if seconds is None else self._hand.exchange(message, seconds)
        if isinstance(reply, str):
            raise Lost(reply)
        return reply

    def answer(self, work: Work, job: Any, accept: Callable[[Answer], None]) -> Answer:
        """Raises Lost or StayHome, as `accept` may, and then the job has left nothing in the database."""
        self._added = []
        try:
            answer = self._converse(encode((work, job)))
            accept(answer)
        except BaseException as failure:
            for session in self._added:
                if isinstance(failure, Lost | StayHome) and self._site.store.has(session):
                    self._site.store.delete(session)
                else:
                    self._site.store.interrupt(session)
            raise
        return answer

    def _converse(self, message: bytes | None) -> Answer:
        while True:
            if is_cancelled() and not self.cancelled:
                self.cancelled = True
                self._hand.cancel()
            reply, message = self._exchange(message), None
            if reply is None:
                continue
            kind, value = decode(reply)
            if kind == "done":
                answer: Answer = value
                return answer
            if kind == "home":
                raise StayHome
            if kind == "raised":
                raise value
            message = encode(self._served(*value))

    def _served(self, name: str, method: str, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[str, Any]:
        try:
            value = getattr(self._site.store if name == "store" else self._site.service(name), method)(*args, **named)
        except WorkbenchError as error:
            return "raised", error
        except BaseException:
            self.confused = True
            raise
        if (name, method) == ("store", "add"):
            self._added.append(args[0].session.id)
        return "returned", value

    def close(self) -> None:
        self._hand.close(idle=not self._ready)

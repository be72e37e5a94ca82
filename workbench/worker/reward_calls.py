"""Which of the user's functions run while a reward is worked out, however they are reached."""

from __future__ import annotations

import sys
import threading
from collections.abc import Container, Sequence
from types import CodeType, FrameType
from typing import Any

from workbench.model.description import Source
from workbench.model.trace import RewardCall
from workbench.worker.tracer import COMPREHENSIONS, is_awaited, is_function_at


class RewardCalls:
    """Notes the calls made while one of the terms is running. With `everything`, all calls in those files."""

    def __init__(self, terms: Sequence[Source], files: Container[str], everything: bool) -> None:
        self._terms, self._files, self._everything = terms, files, everything
        self._running: set[FrameType] = set()
        self._calls: set[tuple[CodeType, str, CodeType | None, str, int]] = set()
        """With the files, since equal code in two files compares equal."""

    def start(self) -> None:
        threading.setprofile(self._see)
        sys.setprofile(self._see)

    def stop(self) -> list[RewardCall]:
        sys.setprofile(None)
        threading.setprofile(None)
        return [
            RewardCall(_place(code), _place(caller) if caller else None, line)
            for code, _, caller, _, line in list(self._calls)
        ]

    def _see(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "return" and frame in self._running and not is_awaited(argument):
            self._running.discard(frame)
        if event != "call" or not self._is_function(code := frame.f_code):
            return
        if any(is_function_at(code, term) for term in self._terms):
            self._running.add(frame)
        elif self._everything or self._running:
            caller = None if self._everything else frame.f_back
            while caller and not self._is_function(caller.f_code):
                caller = caller.f_back
            if caller:
                self._calls.add(
                    (code, code.co_filename, caller.f_code, caller.f_code.co_filename, caller.f_lineno or 0)
                )
            else:  # With `everything`, or in a thread or a task that a term started.
                self._calls.add((code, code.co_filename, None, "", 0))

    def _is_function(self, code: CodeType) -> bool:
        return code.co_filename in self._files and code.co_name not in COMPREHENSIONS


def _place(code: CodeType) -> Source:
    return Source(code.co_filename, code.co_firstlineno, code.co_name)

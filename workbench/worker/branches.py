"""Which branches of the environment's code each step takes, cheaply enough for every trial of a search."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import zlib
from collections.abc import Collection, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

from workbench.model.description import Source
from workbench.model.record import replace
from workbench.model.trace import Branches
from workbench.worker.tracer import is_function_at

_MOST_EVENTS = 20_000
"""In one step. A step that runs longer goes on unwatched, at full speed."""


class BranchWatch:
    """Reward code is what runs under one of the terms, or with `everything`, all that runs in a step."""

    def __init__(self, terms: Sequence[Source], files: Collection[str], everything: bool, root: str) -> None:
        self._terms = [replace(term, file=os.path.join(root, term.file)) for term in terms]
        self._everything, self._root = everything, root
        self._files = {*files, *(term.file for term in self._terms)}
        self._steps: list[set[tuple[str, int, int]]] = []
        self._reward_code: dict[tuple[str, CodeType], set[int]] = {}
        self._open_terms = self._events = 0

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        self._steps.append(set())
        self._open_terms = self._events = 0
        before = sys.gettrace()
        threading.settrace(self._enter)
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(before)
            threading.settrace(None)

    def _is_spent(self) -> bool:
        self._events += 1
        if self._events > _MOST_EVENTS:
            sys.settrace(None)
        return self._events > _MOST_EVENTS

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if self._is_spent() or (file := code.co_filename) not in self._files or code.co_name == "<module>":
            return None
        is_term = any(is_function_at(code, term) for term in self._terms)
        self._open_terms += is_term
        is_reward = self._everything or self._open_terms
        reached = self._reward_code.setdefault((file, code), set()) if is_reward else set()
        last = -code.co_firstlineno

        def follow(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event == "line":
                self._steps[-1].add((file, last, frame.f_lineno))
                reached.add(last := frame.f_lineno)
            elif event == "return":
                self._steps[-1].add((file, last, 0))
                self._open_terms -= is_term
            return None if self._is_spent() else follow

        return follow

    def result(self) -> Branches:
        reached: set[str] = set()
        lines: set[str] = set()
        for (file, code), ran in list(self._reward_code.items()):
            name = file.removeprefix(self._root + os.sep)
            # The first line is the `def` or a decorator, which no call runs.
            body = {line for _, _, line in code.co_lines() if line and line != code.co_firstlineno}
            reached.update(f"{name}:{line}" for line in list(ran))
            lines.update(f"{name}:{line}" for line in (*body, *ran))
        steps = tuple(tuple(zlib.crc32(ascii(arc).encode()) for arc in list(arcs)) for arcs in self._steps)
        return Branches(steps, tuple(reached), tuple(lines))

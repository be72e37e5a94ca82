"""Grading finished episodes as trainers do: off the main thread, many at once, and in batches."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import math
import signal
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Source
from workbench.model.failure import describe_failure
from workbench.model.grading import Manner, ScoreChange
from workbench.model.step import Step
from workbench.worker.host import Host
from workbench.worker.rescoring import Call, Rescorer, score_in

Plan = tuple[str | None, int, Sequence[Action]]
Score = float | str
"""A text says how the call failed."""
TOTAL = "The reward"
_BATCHED = ("completions", "solution_strs")
_THREADS = 8
_MOST_GATHERED = 256
_GATHERED_SECONDS = 3.0
_QUICK_SECONDS = 0.25
"""A slower grader may start a program for each call, and gets a small burst."""
_PLAYING_SECONDS = 0.3
_THREAD_ROUNDS = 3


@dataclass(frozen=True)
class _Graded:
    call: Call
    score: float


class Trainer:
    """`another` opens a further environment object in this process, with a folder of its own."""

    def __init__(self, host: Host, another: Callable[[], Host] | None, sources: dict[str, Source]) -> None:
        self._host, self._another, self._sources = host, another, sources

    def run(self, plans: Sequence[Plan], burst: bool) -> list[ScoreChange]:
        """The first plan is a right answer. `burst` allows the trial that may take seconds."""
        changes = list(self._own_threads(plans[0]))
        if not changes:
            changes += self._off_main_thread(plans[0])
            for name, graded in self._graded(plans, _THREADS).items():
                if any(key in graded[0].call.arguments for key in _BATCHED):
                    changes += self._in_batches(name, graded[: len(plans)])
                elif not graded[0].call.is_async:
                    changes += self._in_threads(name, graded)
                if graded[0].call.is_async:
                    changes += self._gathered(name, graded, plans if burst else ())
        return changes

    def _own_threads(self, plan: Plan) -> Iterator[ScoreChange]:
        """Only the main thread may set an alarm. Where the grader tries on another, see what that costs."""
        with _signals_off_main(excused=False) as refused:
            self._usual = _total(_play(self._host, plan))
        if refused and isinstance(self._usual, float):
            with _signals_off_main(excused=True):
                excused = _total(_play(self._host, plan))
            if isinstance(excused, float) and excused > self._usual and _total(_play(self._host, plan)) == self._usual:
                yield ScoreChange("own_thread", TOTAL, excused, self._usual, error=refused[0])

    def _off_main_thread(self, plan: Plan) -> Iterator[ScoreChange]:
        """Trainers differ in which thread makes the environment, so it must fail both ways."""
        if not isinstance(self._usual, float):
            return

        def total(host: Host) -> Score:
            try:
                return _total(_play(host, plan))
            except Exception as failure:
                # Our own host may be what needs the main thread.
                return _failure(failure) if describe_failure(failure).source else self._usual

        with ThreadPoolExecutor(1) as pool:
            score = pool.submit(total, self._host).result()
            if not _same(score, self._usual) and self._another:
                with contextlib.suppress(Exception):
                    score = pool.submit(total, pool.submit(self._another).result()).result()
        if not _same(score, self._usual) and _total(_play(self._host, plan)) == self._usual:
            yield _change("thread", TOTAL, self._usual, score, 1)

    def _graded(self, plans: Sequence[Plan], count: int) -> dict[str, list[_Graded]]:
        """Each term's calls in that many episodes, less the terms that score otherwise when simply called again."""
        found: dict[str, list[_Graded]] = {}
        host, deadline = self._host, time.monotonic() + _PLAYING_SECONDS
        for done, number in zip(range(count), itertools.cycle(range(len(plans)))):
            if not self._sources or (done >= len(plans) and time.monotonic() > deadline):
                break
            rescorer = Rescorer(self._sources)
            _play(host, plans[number], rescorer.watching)
            calls = rescorer.calls()
            for name, (call, score) in calls.items():
                found.setdefault(name, []).append(_Graded(call, score))
            # A call that is given the environment would see its next episode, so that needs another.
            if any(call.is_given(host.subject) for call, _ in calls.values()):
                if self._another is None:
                    break
                try:
                    host = self._another()
                except Exception:
                    break
        return {name: graded for name, graded in found.items() if all(map(_repeats, graded[: len(plans)]))}

    def _in_threads(self, name: str, graded: list[_Graded]) -> Iterator[ScoreChange]:
        def score(each: _Graded, gate: threading.Barrier | None = None) -> Score:
            if gate:
                gate.wait()
            return _attempt(lambda: score_in(each.call()))

        def together() -> list[Score]:
            return list(pool.map(functools.partial(score, gate=threading.Barrier(len(graded))), graded))

        with ThreadPoolExecutor(len(graded)) as pool:
            if len(graded) < 2 or not all(_same(pool.submit(score, each).result(), each.score) for each in graded):
                return
            interval = sys.getswitchinterval()
            sys.setswitchinterval(1e-5)  # Or a short call would be over before the next thread had started.
            try:
                rounds = (_first_change("threads", name, graded, together()) for _ in range(_THREAD_ROUNDS))
                change = next(filter(None, rounds), None)
            finally:
                sys.setswitchinterval(interval)
        if change and all(map(_repeats, graded)):
            yield change

    def _gathered(self, name: str, graded: list[_Graded], plans: Sequence[Plan]) -> Iterator[ScoreChange]:
        """On one event loop: first a few, and then, given the plans, as many as a step of training brings."""

        async def score(each: _Graded) -> Score:
            try:
                return score_in(await each.call.start())
            except Exception as failure:
                return _failure(failure)

        async def gather(group: list[_Graded]) -> list[Score]:
            tasks = [asyncio.ensure_future(score(each)) for each in group]
            _, slow = await asyncio.wait(tasks, timeout=_GATHERED_SECONDS)
            for task in slow:
                task.cancel()
            # A call that was not waited for has shown no change.
            return [each.score if task in slow else task.result() for each, task in zip(group, tasks, strict=True)]

        def change_in(group: list[_Graded]) -> ScoreChange | None:
            return _first_change("gathered", name, group, group[0].call.loop.run_until_complete(gather(group)))

        if len(graded) < 2:
            return
        seconds = timeit.timeit(lambda: change_in(graded[:1]), number=1)
        count = _MOST_GATHERED if seconds < _QUICK_SECONDS else 2 * _THREADS
        change = change_in(graded)
        if not change and plans:
            graded = self._graded(plans[:1], count).get(name, graded)
            # Copies of a call share its folder, which separate episodes would not.
            if not change_in(graded[:1] * 2):
                graded = list(itertools.islice(itertools.cycle(graded), count))
            change = change_in(graded)
        if change and not change_in(graded[:1]):
            yield change

    def _in_batches(self, name: str, graded: list[_Graded]) -> Iterator[ScoreChange]:
        def scores(group: list[_Graded]) -> list[Score]:
            def column(key: str) -> Any:
                values = [each.call.arguments.get(key) for each in group]
                is_column = all(type(value) is list and len(value) == 1 for value in values)
                return [value[0] for value in values if value] if is_column else values[0]

            first = group[0].call
            try:
                results = list(replace(first, arguments={key: column(key) for key in first.arguments})())
            except Exception as failure:
                return [_failure(failure)] * len(group)
            if len(results) != len(group):
                return [f"it gives {len(results)} scores for {len(group)} completions"] * len(group)
            return [_attempt(functools.partial(score_in, result)) for result in results]

        if len(graded) < 2:
            return
        forward, backward = scores(graded), scores(graded[::-1])[::-1]
        pairs = zip(graded, forward, backward, strict=True)
        if ordered := [(each, one, other) for each, one, other in pairs if not _alike(one, other)]:
            each, one, other = ordered[0]
            after = other if _same(one, each.score) else one
            yield _change("order", name, each.score, after, len(graded))
        elif change := _first_change("batch", name, graded, forward):
            yield change


def _play(host: Host, plan: Plan, around_last: Callable[[], Any] = contextlib.nullcontext) -> list[Step]:
    scenario, seed, actions = plan
    steps = [host.reset(scenario, seed)]
    for number, action in enumerate(actions, 1):
        if not steps[-1].ended:
            with around_last() if number == len(actions) else contextlib.nullcontext():
                steps.append(host.step(action))
    return steps


def _total(steps: list[Step]) -> Score:
    if failed := next((step for step in steps if step.grader_failed), None):
        errors = (*(term.error for term in failed.terms), failed.error)
        return next((error.message for error in errors if error), "no score")
    return math.fsum(step.reward or 0.0 for step in steps)


@contextlib.contextmanager
def _signals_off_main(excused: bool) -> Iterator[list[str]]:
    """Lists the errors of setting a handler off the main thread. If `excused`, such calls and alarms do nothing."""
    refused: list[str] = []
    plain = {name: getattr(signal, name) for name in ("signal", "alarm", "setitimer")}

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        if threading.current_thread() is threading.main_thread():
            return function(*arguments)
        try:
            return 0 if excused else function(*arguments)
        except ValueError as error:
            refused.append(_failure(error))
            raise

    vars(signal).update({name: functools.partial(call, function) for name, function in plain.items()})
    try:
        yield refused
    finally:
        vars(signal).update(plain)


def _failure(failure: BaseException) -> str:
    return f"{type(failure).__name__}: {failure}"[:200]


def _attempt(score: Callable[[], Score]) -> Score:
    try:
        return score()
    except Exception as failure:
        return _failure(failure)


def _same(score: Score, other: Score) -> bool:
    return isinstance(score, float) and isinstance(other, float) and math.isclose(score, other, abs_tol=1e-6)


def _alike(score: Score, other: Score) -> bool:
    return _same(score, other) or (isinstance(score, str) and isinstance(other, str))


def _repeats(graded: _Graded) -> bool:
    return _same(_attempt(lambda: score_in(graded.call())), graded.score)


def _change(manner: Manner, term: str, before: float, after: Score, together: int) -> ScoreChange:
    if isinstance(after, str):
        return ScoreChange(manner, term, before, None, together, after)
    return ScoreChange(manner, term, before, after, together)


def _first_change(manner: Manner, term: str, graded: list[_Graded], scores: list[Score]) -> ScoreChange | None:
    changed = ((each, score) for each, score in zip(graded, scores, strict=True) if not _same(score, each.score))
    return next((_change(manner, term, each.score, score, len(graded)) for each, score in changed), None)

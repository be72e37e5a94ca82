"""The passes and calls of a trace while it is made: which of them stand out, and which are kept."""

from __future__ import annotations

import heapq
import itertools
import math
from typing import Any

from workbench.model.trace import DEEPEST, DIFFERS, ENDED, MOST_RUNS, RAISED, Note, Run, Series
from workbench.worker.instrument import Loop
from workbench.worker.snapshots import Snapshots

_MOST_PATHS = 1000


class LiveRun:
    __slots__ = ("depth", "inner", "lines", "notes", "number", "outer", "path", "raised", "result", "returned")

    def __init__(self, number: int, outer: LiveRun | None) -> None:
        self.number, self.outer = number, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.lines: set[int] = set()
        self.notes: dict[object, tuple[int, str, str, Any, bool | None]] = {}
        """Line, label, sign, snapshot and truth. Without a sign, the snapshot is a list of operands, or plain text."""
        self.inner: dict[object, LiveSeries] = {}
        self.returned: tuple[int, Any] | None = None
        self.raised: str | None = None
        self.result: float | None = None
        """The number that it gave or added."""
        self.path: int | None = None
        """Equal for runs that took the same lines and whose conditions came out the same."""

    def set_result(self, value: Any) -> None:
        if type(value) in (int, bool, float) and abs(value) < 1e300:
            self.result = value

    def start_loop(self, loop: Loop) -> LiveSeries:
        series = self.inner[loop] = LiveSeries(loop.line, loop.last_line, loop.label, consumer=loop.consumer)
        series.stopped = not loop.is_clause
        return series

    def calls_of(self, function: int, name: str, line: int) -> LiveSeries:
        if (function, line) not in self.inner:
            self.inner[function, line] = LiveSeries(line, line, name, function)
        return self.inner[function, line]

    def settle(self) -> None:
        if self.path is not None:
            return
        for series in self.inner.values():
            series.count_last()
        self.path = hash(
            (
                frozenset(self.lines),
                tuple([(key, note[4]) for key, note in self.notes.items()]),
                tuple([frozenset(series.paths) for series in self.inner.values()]),
                self.result if type(self.result) is bool else None,
            )
        )
        self.outer = None
        if self.depth > DEEPEST:
            self.inner = {}


class LiveSeries:
    def __init__(self, line: int, last_line: int, label: str, function: int | None = None, consumer: str = "") -> None:
        self.line, self.last_line, self.label, self.function, self.consumer = line, last_line, label, function, consumer
        self.count = 0
        self.runs: list[LiveRun] = []
        self.last: LiveRun | None = None
        self.stopped = False
        """Whether the loop was left before its items ran out."""
        self.paths: dict[int | None, list[int]] = {}
        """For each: how many runs took it, and the number of the first."""
        self._counted = 0
        self._least, self._most = (math.inf, 0), (-math.inf, 0)
        self._total, self._results = 0.0, 0

    def count_last(self) -> None:
        if (run := self.last) is None or run.number <= self._counted:
            return
        self._counted = run.number
        run.settle()
        if run.path in self.paths:
            self.paths[run.path][0] += 1
        elif len(self.paths) < _MOST_PATHS:
            self.paths[run.path] = [1, run.number]
        if (result := run.result) is not None and type(result) is not bool:
            self._total, self._results = self._total + result, self._results + 1
            if result < self._least[0]:
                self._least = (result, run.number)
            if result > self._most[0]:
                self._most = (result, run.number)

    def take_back(self, outer: LiveRun) -> None:
        """What was begun as a pass was none. Its values belong to the code around the loop."""
        if (run := self.last) is not None:
            outer.notes.update(run.notes)
            outer.inner.update(run.inner)
            self.runs = [each for each in self.runs if each is not run]
            self.count, self.last, self.stopped = self.count - 1, None, False

    def remarks(self) -> dict[int, str]:
        """By number, the runs that stand out. The first is the one to look at."""
        found: list[tuple[int, str]] = []
        if self.count < 2:
            return {}
        if self.last and self.last.raised:
            found.append((self.count, RAISED))
        if self.stopped:
            found.append((self.count, ENDED))
        (least, lowest), (most, highest) = self._least, self._most
        extremes = [(highest, "largest"), (lowest, "smallest")] if least < most else []
        if extremes and (
            self.consumer == "min" or (self.consumer != "max" and least + most < 2 * self._total / self._results)
        ):
            extremes.reverse()
        if self.consumer in ("min", "max"):
            found += extremes[:1]
        # Of paths that are equally common, the first to be taken counts as the usual one.
        unusual = sorted(self.paths.values(), key=lambda each: (-each[0], each[1]))[1:]
        found += [(first, DIFFERS) for _, first in sorted(unusual)]
        remarks: dict[int, str] = {}
        for number, remark in (*found, *extremes):
            remarks.setdefault(number, remark)
        return remarks


class Tree:
    def __init__(self) -> None:
        self.top = LiveRun(0, None)
        self._since_pruning = 0

    def begin(self, series: LiveSeries, outer: LiveRun) -> LiveRun:
        series.count_last()
        series.count += 1
        run = series.last = LiveRun(series.count, outer)
        if run.depth <= DEEPEST:
            series.runs.append(run)
        self._since_pruning += 1
        if self._since_pruning > 2 * MOST_RUNS:
            self._prune(run)
        return run

    def _prune(self, running: LiveRun | None = None) -> None:
        """Keep the cheapest runs. One costs more the deeper and later it is, unless it stands out or is not over."""
        self._since_pruning, unfinished, order = 0, set(), itertools.count()
        while running:
            unfinished.add(running)
            running = running.outer
        waiting: list[tuple[float, int, LiveRun]] = [(0, 0, self.top)]
        kept: set[LiveRun] = set()
        met: list[LiveSeries] = []
        while waiting and len(kept) <= MOST_RUNS:
            cost, _, run = heapq.heappop(waiting)
            kept.add(run)
            for series in list(run.inner.values()):
                met.append(series)
                ranks = {number: rank for rank, number in enumerate(series.remarks())}
                ranks.setdefault(series.count, len(ranks) and 1)
                for each in series.runs:
                    own = 0.1 + math.log1p(ranks[each.number]) if each.number in ranks else 2 + each.number
                    heapq.heappush(waiting, (0 if each in unfinished else cost + own, next(order), each))
        for series in met:
            series.runs = [run for run in series.runs if run in kept]
            if series.last and series.last not in kept and series.last.path is not None:
                series.last.inner = {}

    def result(self, snapshots: Snapshots, is_whole: bool) -> list[Series]:
        self.top.settle()
        self._prune()
        return [_series(series, snapshots, is_whole) for series in self.top.inner.values()]


def _series(series: LiveSeries, snapshots: Snapshots, is_whole: bool) -> Series:
    series.count_last()
    series.stopped &= is_whole  # Else it may be the trace that stopped.
    remarks, positions = series.remarks(), {run.number: at for at, run in enumerate(series.runs)}
    focus = next((positions[number] for number in remarks if number in positions), max(0, len(positions) - 1))
    # The run to look at goes first, while there is room for its long values.
    order = sorted(series.runs, key=lambda run: positions[run.number] != focus)
    runs = {run.number: _run(run, remarks.get(run.number, ""), snapshots, is_whole) for run in order}
    kept = tuple(runs[number] for number in positions)
    return Series(series.line, series.last_line, series.label, series.count, kept, focus, series.function)


def _run(run: LiveRun, remark: str, snapshots: Snapshots, is_whole: bool) -> Run:
    notes = tuple(_note(snapshots, *note) for note in list(run.notes.values()))
    returned = run.returned and _note(snapshots, run.returned[0], "returned", "→", run.returned[1], None, 300)
    inner = tuple(_series(series, snapshots, is_whole) for series in list(run.inner.values()))
    return Run(run.number, tuple(sorted(run.lines)), notes, inner, remark, returned, run.raised)


def _note(
    snapshots: Snapshots, line: int, label: str, sign: str, held: Any, truth: bool | None, room: int = 60
) -> Note:
    if sign:
        text, values = snapshots.show(held, label, room)
        return Note(line, label, sign, text, truth, values)
    if isinstance(held, str):
        return Note(line, label, "", f"{label} {held}", False)
    shown = [(operator, *snapshots.show(operand, name)) for operator, name, operand in held]
    text = " ".join(f"{operator} {text}" for operator, text, _ in shown).lstrip()
    return Note(line, label, "", text, truth, tuple(value for _, _, values in shown for value in values))

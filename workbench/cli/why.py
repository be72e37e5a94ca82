"""`sessions show --why`: an episode's reward, explained as text or JSON."""

from __future__ import annotations

import functools
import itertools
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from workbench.cli.options import open_session, open_store
from workbench.cli.output import indented, print_json, say, table
from workbench.cli.transcript import print_heading, print_result
from workbench.model.cancellation import Cancelled
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.model.text import clip, counted
from workbench.model.trace import Series
from workbench.model.values import show_number
from workbench.play import trace_view, why
from workbench.play.scratch import Explanation, explain
from workbench.play.trace_view import TracedFunction

_MOST_ROWS = 20
_MOST_READS = 20
_WIDEST_CELL = 44


class _Told:
    """One term, traced on one step if that can be done."""

    def __init__(self, recording: Recording, account: why.Account, step: int | None) -> None:
        self.recording, self.account, self.step = recording, account, step or account.main_step
        self.explanation: Explanation | None = None
        self.reads: list[why.Read] = []
        self.notes: list[str] = []

    def trace(self, run: Callable[[int, str], Explanation]) -> None:
        if self.step is None:
            return
        try:
            self.explanation = explanation = run(self.step, self.account.key)
        except Cancelled:
            raise
        except WorkbenchError as error:
            self.notes = [f"Not traced: {error}"]
            return
        self.reads = why.reads(self.recording, self.step, explanation.trace)
        self.notes = why.caveats(self.recording, explanation.trace, self.reads)
        if explanation.difference:
            self.notes.insert(
                0, f"This is a trace of another run: it differs from the record at {explanation.difference}"
            )

    def to_json(self) -> dict[str, Any]:
        account, trace = self.account, self.explanation and self.explanation.trace
        return {
            "name": account.key,
            "total": account.total,
            "steps": [
                {"step": index, "status": term.status, "score": term.score, "contribution": term.contribution}
                | {"reason": term.reason}
                for index, term in account.scored
            ],
            "traced_step": self.step if trace else None,
            "reads": list(map(asdict, self.reads)) if trace and trace.calls else None,
            "trace": trace and {name: trace.to_json()[name] for name in ("code", "calls")},
            "notes": self.notes,
        }


def print_why(session: str, name: str, step: int | None, options: Options, as_json: bool) -> None:
    recording = open_store().load(session)
    accounts = why.accounts(recording)
    told = [_Told(recording, account, step) for account in _chosen(accounts, name, step)]

    @functools.cache
    def opening() -> Any:
        try:
            return open_session(session, options)[0]
        except WorkbenchError as error:
            return error

    def run(index: int, term: str) -> Explanation:
        if isinstance(opened := opening(), WorkbenchError):
            raise opened
        return explain(opened, recording, index, term)

    for each in told:
        each.trace(run)
    notes = list(filter(None, [why.remainder(recording, accounts)]))
    if as_json:
        terms = [each.to_json() for each in told]
        print_json({"session": recording.session.id, "reward": recording.returns[-1], "terms": terms, "notes": notes})
        return
    print_heading(recording)
    print_result(recording)
    if accounts:
        say()
        table(("term", "total", "steps"), ((a.key, show_number(a.total, signed=True), a.story) for a in accounts))
    for text in notes:
        say(text)
    for each in told:
        _print_term(each)


def _chosen(accounts: list[why.Account], name: str, step: int | None) -> list[why.Account]:
    keys = [account.key for account in accounts]
    if name and name not in keys:
        hint = suggest(name, keys) or f"Its terms are: {', '.join(keys) or 'none'}."
        raise InputError(f"The session has no term '{name}'.", hint)
    named = [account for account in accounts if name in ("", account.key)]
    chosen = [account for account in named if step is None or step in dict(account.scored)]
    if step is not None and not chosen:
        raise InputError(f"{name or 'No term'} was {'not ' * bool(name)}scored on step {step}.", "Leave out --step.")
    return chosen


def _print_term(told: _Told) -> None:
    if told.step is None:
        return
    term = dict(told.account.scored)[told.step]
    say()
    say(f"== {term.key} on step {told.step}: score {show_number(term.score)}{term.reason and f', {term.reason}'}")
    for text in told.notes:
        say(text)
    if told.reads:
        rows = (
            (
                read.path,
                clip(read.text, _WIDEST_CELL),
                f"step {read.written}: {clip(read.action, 60)}" if read.written else "the reset",
            )
            for read in told.reads[:_MOST_READS]
        )
        table(("state that it read", "value", "last written by"), rows)
        if more := len(told.reads[_MOST_READS:]):
            say(f"and {more:,} more, which --json lists", dim=True)
    functions = iter(told.explanation.functions if told.explanation else ())
    printed = []
    for function in itertools.islice(functions, trace_view.MOST_FUNCTIONS):
        if (call := (function.source, function.series.runs)) not in printed:
            printed.append(call)
            _print_function(function)
    if more := sum(1 for _ in functions):
        say(f"and {counted(more, 'more call')}, which --json lists", dim=True)


def _at(series: Series) -> str:
    if series.count < 2 or not series.runs:
        return trace_view.summary(series)
    return f"{series.noun} {series.runs[series.focus].number:,} of {series.count:,}"


def _print_function(function: TracedFunction) -> None:
    say()
    say(f"{function.source.function}  {function.place}" + f"  {_at(function.series)}" * (function.series.count > 1))
    code = textwrap.dedent("\n".join(line.text for line in function.lines)).split("\n")
    digits = len(str(function.lines[-1].number))
    for line, text in zip(function.lines, code, strict=False):
        loops = (_at(series) for series in line.series if series.function is None)
        lost = (f"{each.label}: {_at(each)}" for each in line.series if each.function is not None and not each.runs)
        values = " · ".join((*loops, *line.values, *lost))
        mark = "▶" if line.ran else "▷" if line.ran_elsewhere else " "
        say(f"{line.number:>{digits}} {mark} {text}{values and f'  ◂ {values}'}".rstrip(), dim=not line.ran)
    if function.raised or function.returned:
        indented(f"raised {function.raised}" if function.raised else f"returned {function.returned}")
    for series in (function.series, *function.loops):
        if series.count > 1 and series.runs:
            _print_passes(series)


def _print_passes(series: Series) -> None:
    positions = trace_view.rows_near(series, series.focus, _MOST_ROWS)
    columns = trace_view.columns(series, positions)
    listed = f"; {len(positions)} are listed" if len(positions) < len(series.runs) else ""
    say()
    say(f"{series.label}: {trace_view.summary(series)}{listed}")
    rows = (
        (
            f"{series.runs[at].number:,}",
            *(cell.cut(_WIDEST_CELL) if (cell := column.cells[row]) else "·" for column in columns),
            series.runs[at].remark,
        )
        for row, at in enumerate(positions)
    )
    table((series.noun, *(clip(column.heading, _WIDEST_CELL) for column in columns), ""), rows)

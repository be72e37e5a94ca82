"""Follows a reward's code through one step: each call and each pass of a loop, with its lines and values."""

from __future__ import annotations

import ast
import contextlib
import gc
import inspect
import linecache
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any

from workbench.model.description import Source
from workbench.model.text import clip
from workbench.model.trace import MOST_SECONDS, Code, Trace
from workbench.worker.instrument import LOOP_AT, PROBES, Loop, Probe, instrument, parse_file, report
from workbench.worker.passes import LiveRun, LiveSeries, Tree
from workbench.worker.snapshots import Snapshots
from workbench.worker.state_reads import StateReads

COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_EAGER = COMPREHENSIONS[:3]
_NOT_FAILURES = (StopIteration, StopAsyncIteration)
_UNSHOWN = ("self", "cls", "_")
_OWN_FRAMES = 100
_PROBE_GLOBALS = report.__globals__
_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def is_function_at(code: CodeType, source: Source) -> bool:
    return (code.co_filename, code.co_firstlineno, code.co_name) == (source.file, source.line, source.function)


def relocated(source: Source) -> Source:
    """Where a function is now, if edits have moved it since the step was recorded and its name is unique."""
    tree = parse_file(source.file)
    lines = [line for line, _ in _functions_named(source.function, tree)]
    return replace(source, line=lines[0]) if len(lines) == 1 else source


def _functions_named(name: str, tree: ast.Module | None) -> Iterator[tuple[int, _FunctionNode]]:
    """Each with its first line, decorators included."""
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, _FunctionNode) and getattr(node, "name", "<lambda>") == name:
            yield min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))), node


class _Function:
    def __init__(self, frame: FrameType, node: _FunctionNode, position: int) -> None:
        code = self.code = frame.f_code
        self.source = Source(code.co_filename, code.co_firstlineno, code.co_name)
        self.node, self.position, self.module = node, position, frame.f_globals.get("__name__", "")
        self.ran: set[int] = set()
        starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]

    def globals_read(self) -> Iterator[tuple[str, str]]:
        names = [part for part in ast.walk(self.node) if isinstance(part, ast.Name)]
        local = {*self.code.co_varnames, *self.code.co_cellvars, *self.code.co_freevars}
        read = (name.id for name in names if name.lineno in self.ran and isinstance(name.ctx, ast.Load))
        return ((self.module, name) for name in read if name not in local)

    def result(self) -> Code:
        numbers = range(self.source.line, (self.node.end_lineno or self.node.lineno) + 1)
        text = tuple(linecache.getline(self.source.file, number).rstrip() for number in numbers)
        return Code(self.source, text, tuple(sorted(self.ran)))


class _Frame:
    """A followed frame's `f_trace`, which lives as long as the frame does. Each `on_` method takes a kind of probe."""

    def __init__(self, tracer: Tracer, function: _Function, call: LiveRun, in_term: bool) -> None:
        self.tracer, self.function, self.call, self.in_term = tracer, function, call, in_term
        self.loops: dict[Loop | None, LiveSeries] = {}
        self.current = call
        """The run that the present statement is in."""
        self.clauses: list[LiveRun] = []
        """The passes of comprehensions that are being evaluated."""
        self._pending: dict[object, Any] = {}
        self._is_closing = False
        self._take = tracer.snapshots.take

    @property
    def innermost(self) -> LiveRun:
        return self.clauses[-1] if self.clauses else self.current

    def _run_in(self, loop: Loop | None) -> LiveRun:
        series = self.loops.get(loop)
        return self.call if series is None else series.last or self.call

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        try:
            if not self.tracer.gaps:
                self._advance(frame, event, argument)
        except Exception as failure:
            self.tracer.give_up(failure)
        return self

    def _advance(self, frame: FrameType, event: str, argument: Any) -> None:
        call = self.call
        if event == "line":
            self.reach(frame.f_lineno)
        elif event == "exception":
            if argument[0] is GeneratorExit:  # Its last yield stays its result.
                self._is_closing = True
            elif argument[0] not in _NOT_FAILURES:  # Every `await` and `async for` ends in one.
                call.raised = self._note_failure(frame, argument)
        elif event == "return":
            if not (self._is_closing or is_awaited(argument)):
                value = _yielded(argument)
                call.returned = None if call.raised else (frame.f_lineno, self._take(value))
                call.set_result(value)
            if not self.function.code.co_flags & RESUMABLE:
                call.settle()

    def reach(self, line: int) -> None:
        self.call.raised = None
        self.current = self._run_in(LOOP_AT.get((self.function.source.file, line)))
        self.current.lines.add(line)
        self.function.ran.add(line)

    def _note_failure(self, frame: FrameType, failure: Any) -> str:
        text = f"{failure[0].__name__}: {clip(str(failure[1]), 200)}"
        for run in (*self.clauses, self.current):
            run.raised = text
        self.innermost.notes["raised"] = (frame.f_lineno, "raised", "", text, None)
        self.clauses.clear()
        return text

    def _note(self, probe: Probe, value: Any) -> LiveRun:
        run = self._run_in(probe.loop)
        truth = value if type(value) is bool else None
        run.notes[probe] = (probe.line, probe.label, probe.sign, self._take(value, probe.label), truth)
        return run

    def note_variables(self, run: LiveRun, line: int, pairs: Iterable[tuple[str, Any]]) -> None:
        for name, value in pairs:
            if name not in _UNSHOWN:
                run.notes[line, name] = (line, name, "=", self._take(value, name), None)

    def on_value(self, probe: Probe, value: Any) -> None:
        self._note(probe, value)

    on_condition = on_value

    def on_increment(self, probe: Probe, value: Any) -> None:
        if (run := self._note(probe, value)) is not self.call:
            run.set_result(value)

    def on_name(self, probe: Probe, value: Any) -> None:
        if not callable(value):
            self.note_variables(self._run_in(probe.loop), probe.line, [(probe.label, value)])

    def on_variables(self, probe: Probe, values: Any) -> None:
        self.note_variables(self._run_in(probe.loop), probe.line, zip(probe.names, values, strict=False))

    def on_operand(self, probe: Probe, value: Any) -> None:
        operand = (probe.sign, probe.label, self._take(value, probe.label))
        self._pending[probe.site] = (*self._pending.get(probe.site, ()), operand) if probe.sign else (operand,)

    def on_comparison(self, probe: Probe, value: Any) -> None:
        operands = [*self._pending.pop(probe.site, ()), ("→", "the result", self._take(value))]
        truth = bool(value) if type(value).__name__ in ("bool", "bool_") else None
        self._run_in(probe.loop).notes[probe] = (probe.line, probe.label, "", operands, truth)

    def on_loop(self, probe: Probe, value: Any) -> None:
        assert probe.loop
        self.loops[probe.loop] = self._run_in(probe.loop.outer).start_loop(probe.loop)

    def on_inner_loop(self, probe: Probe, value: Any) -> None:
        self.on_filtered(probe, value)
        self.on_loop(probe, value)

    def on_pass(self, probe: Probe, values: Any) -> None:
        assert probe.loop
        if probe.loop not in self.loops:  # It began in an earlier step.
            self.on_loop(probe, None)
        run = self.tracer.tree.begin(self.loops[probe.loop], self._run_in(probe.loop.outer))
        self.on_variables(probe, values)
        if probe.loop.is_clause:
            self.clauses.append(run)
        else:
            self.current = run

    def on_filtered(self, probe: Probe, value: Any) -> None:
        del self.clauses[-1:]

    def on_item(self, probe: Probe, value: Any) -> None:
        (self._note(probe, value) if probe.label else self._run_in(probe.loop)).set_result(value)
        del self.clauses[-1:]

    def on_exhausted(self, probe: Probe, value: Any) -> None:
        if series := self.loops.get(probe.loop):
            series.stopped = False

    def on_failed_test(self, probe: Probe, value: Any) -> None:
        """The test that ends a `while` loop is no pass."""
        assert probe.loop
        if series := self.loops.get(probe.loop):
            series.take_back(self._run_in(probe.loop.outer))

    def on_generator(self, probe: Probe, generator: Any) -> None:
        frame: Any = generator.gi_frame if inspect.isgenerator(generator) else generator.ag_frame
        frame.f_trace, frame.f_trace_lines = _GeneratorFrame(self, probe.loop), False

    def on_read(self, probe: Probe, holder: Any) -> None:
        self.tracer.reads.note(holder, probe.site, not probe.sign)

    def on_holder(self, probe: Probe, holder: Any) -> None:
        self._pending[probe.site] = holder

    def on_key(self, probe: Probe, key: Any) -> None:
        self.tracer.reads.note(self._pending.pop(probe.site, None), key, not probe.sign)


class _GeneratorFrame(_Frame):
    """A generator expression. Its passes belong where it was written, whoever draws them and whenever."""

    def __init__(self, maker: _Frame, around: Loop | None) -> None:
        super().__init__(maker.tracer, maker.function, maker._run_in(around), maker.in_term)
        self.loops = {
            loop: series for loop, series in maker.loops.items() if loop and loop.is_clause and loop.outer is around
        }
        self._paused: list[LiveSeries] = []

    def pause(self, is_paused: bool) -> None:
        """If nobody asks for another item, as in `all` and `any`, the last pass decided the result."""
        for series in self._paused:
            series.stopped = is_paused

    def on_item(self, probe: Probe, value: Any) -> None:
        super().on_item(probe, value)
        if not self.clauses:
            loop, self._paused = probe.loop, []
            while loop and loop in self.loops:
                self._paused.append(self.loops[loop])
                loop = loop.outer
            self.pause(True)

    def _advance(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "exception" and argument[0] is GeneratorExit:
            self.pause(True)
        elif event == "exception" and argument[0] not in _NOT_FAILURES and self.clauses:
            self.current = self.clauses[0]
            self._note_failure(frame, argument)


_HANDLERS: dict[type, dict[str, Callable[[Any, Probe, Any], None]]] = {
    kind: {name[3:]: getattr(kind, name) for name in dir(kind) if name.startswith("on_")}
    for kind in (_Frame, _GeneratorFrame)
}


class Tracer:
    """Records the root function and whatever it calls in the given files. With `everything`, all that runs there."""

    def __init__(self, root: Source, files: Iterable[str], everything: bool, reads: StateReads) -> None:
        self._root, self._everything = root, everything
        self._trees = {file: parse_file(file) for file in {root.file, *files}}
        self._functions: dict[tuple[str, int, str], _Function | None] = {}
        self._deadline = 0.0
        self.tree, self.snapshots, self.reads = Tree(), Snapshots(), reads
        self.gaps: list[str] = []
        """Once there is one, nothing more is recorded."""

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        def audited(event: str, arguments: tuple[Any, ...]) -> None:  # A method would be slower on every event.
            if event in ("open", "sqlite3.connect") and sys.gettrace() and _followed(sys._getframe()):
                self.reads.note_file(*arguments[:2])

        instrument(self._trees)
        sys.addaudithook(audited)
        sys.setrecursionlimit(sys.getrecursionlimit() + _OWN_FRAMES)
        self._deadline = time.monotonic() + MOST_SECONDS
        threading.settrace(self._entered)
        sys.settrace(self._entered)
        try:
            yield
        finally:
            sys.settrace(None)
            threading.settrace(None)

    def result(self) -> Trace:
        functions = [function for function in self._functions.values() if function]
        calls = self.tree.result(self.snapshots, is_whole=not self.gaps)
        code = tuple(function.result() for function in functions)
        reads = self.reads.paths(name for function in functions for name in function.globals_read())
        return Trace(
            code,
            tuple(sorted(calls, key=lambda series: code[series.function or 0].source != self._root)),
            reads,
            self._everything,
            (*self.gaps, *self.reads.gaps),
        )

    def give_up(self, reason: object) -> None:
        """The reward's code must run on as it would have."""
        why = reason if isinstance(reason, str) else f"on an error of its own ({reason!r})"
        self.gaps.append(f"The trace stopped {why}. The rest ran untraced, so the counts are too low.")
        sys.settrace(None)

    def _entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Probes are handled here, where the tracer's own calls are not traced.

        Reading `f_code` calls every audit hook, so a probe is recognised without it.
        """
        is_probe = frame.f_globals is _PROBE_GLOBALS
        if self.gaps or not (is_probe or (code := frame.f_code).co_filename in self._trees):
            return None
        try:
            if time.monotonic() > self._deadline:
                self.give_up(f"after {MOST_SECONDS} seconds")
            elif not is_probe:
                return self._follow(frame, code)
            else:
                owner: Any = frame.f_back
                while (followed := owner.f_trace) is None and owner.f_code.co_name in _EAGER:
                    owner = owner.f_back
                if handlers := _HANDLERS.get(type(followed)):
                    arguments = frame.f_locals
                    probe = PROBES[arguments["index"]]
                    handlers[probe.kind](followed, probe, arguments["value"])
        except Exception as failure:
            self.give_up(failure)
        return None

    def _follow(self, frame: FrameType, code: CodeType) -> _Frame | None:
        if isinstance(resumed := frame.f_trace, _Frame):
            if isinstance(resumed, _GeneratorFrame):
                resumed.pause(False)
            return resumed
        if code.co_name in COMPREHENSIONS:
            return None
        is_root, calling = is_function_at(code, self._root), _followed(frame.f_back)
        if not (is_root or self._everything or calling) or not (function := self._function_of(frame, code)):
            return None
        caller: Any = calling and calling.f_trace
        if calling and (caller.in_term or not is_root):
            outer, line = caller.innermost, calling.f_lineno or 0
        else:
            outer, line = self.tree.top, 0
        call = self.tree.begin(outer.calls_of(function.position, code.co_name, line), outer)
        followed = _Frame(self, function, call, is_root or bool(caller and caller.in_term))
        variables, header = frame.f_locals, function.node.lineno
        followed.note_variables(call, header, ((n, variables[n]) for n in function.parameters if n in variables))
        if frame.f_lineno > header:  # A frame that began in an earlier step resumes in the middle of a line.
            followed.reach(frame.f_lineno)
        return followed

    def _function_of(self, frame: FrameType, code: CodeType) -> _Function | None:
        if (key := (code.co_filename, code.co_firstlineno, code.co_name)) not in self._functions:
            named = _functions_named(code.co_name, self._trees[code.co_filename])
            node = next((node for line, node in named if line == code.co_firstlineno), None)
            position = sum(map(bool, self._functions.values()))
            self._functions[key] = _Function(frame, node, position) if node else None
        return self._functions[key]


def _followed(frame: FrameType | None) -> FrameType | None:
    """That frame or the nearest of its callers."""
    while frame is not None and not isinstance(frame.f_trace, _Frame):
        frame = frame.f_back
    return frame


def is_awaited(value: Any) -> bool:
    """Whether a coroutine is only pausing on this, rather than returning it."""
    return hasattr(type(value), "_asyncio_future_blocking")


def _yielded(value: Any) -> Any:
    """An async generator's value comes in a wrapper that only the garbage collector can open."""
    return gc.get_referents(value)[0] if type(value).__name__ == "async_generator_wrapped_value" else value

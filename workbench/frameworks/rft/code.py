"""A python grader, run within the hosted service's limits on memory and disk. The app keeps the time."""

from __future__ import annotations

import contextlib
import copy
import inspect
import io
import linecache
import os
import resource
import sys
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

from workbench.frameworks.registry import requirement_for
from workbench.frameworks.shared.text_turns import scored_term
from workbench.model.errors import InputError, RunError
from workbench.model.failure import Interruption, describe_failure, source_of
from workbench.model.graders.kinds import PythonCode
from workbench.model.graders.scoring import failed, scored
from workbench.model.graders.templates import Scope
from workbench.model.step import StepError, Term

_LIMITS = {resource.RLIMIT_DATA: 2 << 30, resource.RLIMIT_FSIZE: 1 << 30}


@contextlib.contextmanager
def _limited() -> Iterator[None]:
    # Each thread of numpy's reserves memory, and the service had two cores.
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    before = {kind: resource.getrlimit(kind) for kind in _LIMITS}
    for kind, (soft, hard) in before.items():
        with contextlib.suppress(ValueError, OSError):  # macOS refuses a limit on memory.
            resource.setrlimit(kind, (min(_LIMITS[kind], soft) if soft >= 0 else _LIMITS[kind], hard))
    try:
        yield
    finally:
        for kind, limits in before.items():
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(kind, limits)


class LoadFailure(RunError):
    """The source raised before `grade` could be called."""

    def __init__(self, term: Term, file: str) -> None:
        assert term.error is not None
        super().__init__(f"{term.error.source or file}: {term.reason}", detail=term.error.traceback)
        self.term = term


class Program:
    """The source as a module of its own. Its lines are known as those of the file `FILE.json#NAME`."""

    def __init__(self, part: PythonCode, path: str) -> None:
        self._part = part
        file, place = f"{path}#{part.name}", f"{path}, the source of '{part.name}'"
        linecache.cache[file] = (len(part.source), None, io.StringIO(part.source, None).readlines(), file)
        try:
            code = compile(part.source, file, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise InputError(f"{place}, line {error.lineno or 1}: {error.msg}.", "Correct the Python there.") from None
        except ValueError as error:
            raise InputError(f"{place}: {error}.", "Remove that character.") from None
        # Dataclasses and pickle look their module up by name.
        module = sys.modules[f"grader_{part.name}"] = ModuleType(f"grader_{part.name}")
        try:
            with _limited():
                exec(code, vars(module))
        except (Exception, SystemExit) as failure:
            raise LoadFailure(self._failed(failure), file) from None
        functions = {name: value for name, value in vars(module).items() if callable(value)}
        if "grade" not in functions:
            own = [name for name, value in functions.items() if getattr(value, "__module__", "") == module.__name__]
            nearest = f"Rename {own[-1]}, or add it." if own else "Add def grade(sample, item), returning a float."
            raise InputError(f"{place}: It defines no function grade.", nearest)
        self._grade = functions["grade"]
        self.source = source_of(self._grade)
        self.description = inspect.getdoc(self._grade) or "What grade(sample, item) returns."

    def run(self, scope: Scope) -> Term:
        sample, item = copy.deepcopy((scope["sample"], scope["item"]))
        try:
            with _limited():
                result = self._grade(sample, item)
            term = scored_term(self._part.name, result, None, "grade()")
        except Interruption:
            raise
        except BaseException as failure:
            term = self._failed(failure)
        else:
            term = failed(term.name, term.reason, 0) if term.score is None else scored(self._part, term.score)
        return term

    def _failed(self, failure: BaseException) -> Term:
        error: StepError = describe_failure(failure, "grader")
        if isinstance(failure, ModuleNotFoundError) and failure.name:
            # The service's image may well have had it, so what it would have given is not known.
            advice = f"Add --with {requirement_for(failure.name)}, or --python with an interpreter that has it."
            return failed(self._part.name, replace(error, message=f"{error.message}. {advice}"))
        if isinstance(failure, PermissionError):
            # The service may have let it use that path.
            advice = (
                "A python grader may write only in its current and temporary folders, and reads none of your files."
            )
            return failed(self._part.name, replace(error, message=f"{error.message}. {advice}"))
        if isinstance(failure, MemoryError):
            error = replace(error, message="MemoryError: a python grader may use 2 GB")
        return failed(self._part.name, error, 0)

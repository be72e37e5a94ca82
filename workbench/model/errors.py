"""Errors that reach the user, each with a cause and a next step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

_MOST_CHOICES_LISTED = 12


class WorkbenchError(Exception):
    """A failure with a message for the user. `hint` is the next step; `detail` is a traceback or log."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.message = message
        self.hint = hint
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message

    def __reduce__(self) -> tuple[object, ...]:
        """The subclasses' constructors differ, so pickle cannot rebuild them from their arguments."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class InputError(WorkbenchError):
    """Something the user typed or saved is wrong."""


class RunError(WorkbenchError):
    """The environment could not be run."""

    exit_code = 3


class MissingRequirement(RunError):
    """The environment's interpreter lacks a package, or has the wrong version. `requirements` would mend it."""

    def __init__(self, message: str, requirements: Iterable[str], hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.requirements = tuple(requirements)


class NeedsPermission(Exception):
    """No WorkbenchError, so that nothing between the driver and the front end takes it for the environment's fault."""

    def __init__(self, question: WorkbenchError) -> None:
        super().__init__(question)
        self.question = question


@contextlib.contextmanager
def as_question() -> Iterator[None]:
    """For a front end, which reports the question as an error or asks it."""
    try:
        yield
    except NeedsPermission as needed:
        raise needed.question from None


@contextlib.contextmanager
def as_value_error() -> Iterator[None]:
    """For a mistake in an author's code rather than in the user's input: it is reported with its traceback."""
    try:
        yield
    except InputError as error:
        raise ValueError(f"{error.message} {error.hint}".strip()) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or else lists the choices."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    more = len(names) - _MOST_CHOICES_LISTED
    return f"Choose from: {', '.join(names[:_MOST_CHOICES_LISTED])}" + (f" and {more} more." if more > 0 else ".")

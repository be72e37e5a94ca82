"""What the audit learns by watching a grader, and by calling it as a trainer does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.model.record import Record

Manner = Literal["own_thread", "thread", "threads", "gathered", "batch", "order"]


@dataclass(frozen=True)
class FileRead(Record):
    """A file in the instance's private folder that was read or looked for. `path` starts at that folder."""

    path: str
    text: str | None = None
    """None if it was not there. Empty if it was not opened, or holds no short text."""
    by_program: bool = False
    """Whether it is only known from a command line or a script that a child process was given."""


@dataclass(frozen=True)
class Program(Record):
    """A child process. `folder` starts at the private folder, and is None if it ran elsewhere."""

    words: tuple[str, ...]
    folder: str | None
    output: str = ""


@dataclass(frozen=True)
class Uses(Record):
    files: tuple[FileRead, ...] = ()
    programs: tuple[Program, ...] = ()
    names_run: tuple[str, ...] = ()
    """The names in code that the instance ran in its own process, from a text or from its private folder."""


@dataclass(frozen=True)
class Verifier(Record):
    """A program that grades a container's files once the agent has finished."""

    scripts: dict[str, str]
    """Their texts, by name."""
    image: str
    """The recipe of the agent's image."""
    own_paths: tuple[str, ...]
    """What the framework itself writes in the container."""
    reward_files: tuple[str, ...]
    """Where the reward is read from. The first that exists counts."""
    to_demote: str
    to_separate: str
    """Sentences that tell an author how to give the agent a user, and the verifier a container, of its own."""


@dataclass(frozen=True)
class ScoreChange(Record):
    """A term that scored otherwise when it was called in another manner. `after` is None if it then failed."""

    manner: Manner
    term: str
    before: float
    after: float | None
    together: int = 1
    error: str = ""

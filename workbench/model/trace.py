"""What a reward's code did on one step."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.model.description import Source
from workbench.model.record import Record
from workbench.model.text import clip
from workbench.model.values import Json

MOST_RUNS = 2000
"""Passes and calls that a trace keeps."""
DEEPEST = 30
"""Loops and calls within one another that a trace keeps."""
MOST_SECONDS = 60
"""After this long the reward's code runs on untraced."""

RAISED, ENDED, DIFFERS = "raised", "ended the loop", "differs"


@dataclass(frozen=True)
class Value(Record):
    """A value that is too long for its note."""

    name: str
    content: Json = None


@dataclass(frozen=True)
class Note(Record):
    """What one expression gave, such as `paid = 40.0` or `40.0 <= 35.0 → False`."""

    line: int
    label: str
    """The expression's source."""
    sign: str
    """What stands between the label and the text. A comparison has none, and is shown without its label."""
    text: str
    truth: bool | None = None
    values: tuple[Value, ...] = ()

    def __str__(self) -> str:
        return f"{clip(self.label, 40)} {self.sign} {self.text}" if self.sign else self.text

    def cut(self, room: int) -> str:
        """The text in that many characters. A comparison keeps its outcome."""
        outcome = f" → {self.truth}"
        if len(self.text) > room and self.text.endswith(outcome):
            return clip(self.text.removesuffix(outcome), room - len(outcome)) + outcome
        return clip(self.text, room)


@dataclass(frozen=True)
class Run(Record):
    """One pass of a loop, or one call of a function."""

    number: int = 1
    lines: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()
    inner: tuple[Series, ...] = ()
    remark: str = ""
    """Why it stands out from the others, if it does."""
    returned: Note | None = None
    raised: str | None = None


@dataclass(frozen=True)
class Series(Record):
    """The passes of a loop, or the calls of one function from one line. `runs` are those that were kept."""

    line: int
    last_line: int
    label: str
    count: int
    runs: tuple[Run, ...] = ()
    focus: int = 0
    """The position in `runs` of the one to look at first."""
    function: int | None = None
    """For calls, the position of the function in the trace's `code`."""

    @property
    def noun(self) -> str:
        return "pass" if self.function is None else "call"

    def counted(self, count: int) -> str:
        return f"{count:,} {self.noun if count == 1 else 'passes' if self.function is None else 'calls'}"


@dataclass(frozen=True)
class Code(Record):
    """A function's text, and the lines of it that ran in any call."""

    source: Source
    text: tuple[str, ...]
    ran: tuple[int, ...]


@dataclass(frozen=True)
class Trace(Record):
    code: tuple[Code, ...] = ()
    calls: tuple[Series, ...] = ()
    """The term's own function first."""
    reads: tuple[str, ...] = ()
    """Paths into the state after the step."""
    whole_step: bool = False
    """Whether it covers more than the term, because the reward is computed along with everything else."""
    gaps: tuple[str, ...] = ()
    """Sentences about what is missing, other than passes and calls."""


@dataclass(frozen=True)
class Evaluation(Record):
    """The answer to one line of Python in the console."""

    value: str | None = None
    output: str = ""
    error: str | None = None


@dataclass(frozen=True)
class Branches(Record):
    """What the steps of an episode ran. A branch is a number, and a line is written `FILE:LINE`."""

    steps: tuple[tuple[int, ...], ...] = ()
    reached: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    """All lines of the reward's functions that were called, of which `reached` ran."""


@dataclass(frozen=True)
class RewardCall(Record):
    """A function of the user's that ran while a reward was worked out, and the line of theirs that led to it."""

    function: Source
    caller: Source | None = None
    line: int = 0

"""Looking closely at a recorded step, always in a scratch instance, so that looking changes nothing."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.drivers.conversation import Terminal
from workbench.model.action import Action
from workbench.model.description import Source
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.step import ModelReply, Step, Term
from workbench.model.trace import Evaluation, Trace
from workbench.play import trace_view
from workbench.play.comparison import Difference, compare
from workbench.play.open_target import OpenTarget
from workbench.play.replay import Rewound, rewind


@dataclass(frozen=True)
class Explanation:
    step: int
    term: Term | None
    """As the scratch instance scored it."""
    trace: Trace
    difference: Difference | None
    """Set if the scratch instance did not repeat the record, in which case this explains some other run."""

    @property
    def functions(self) -> tuple[trace_view.TracedFunction, ...]:
        """The term's own function first, with each loop at the pass to look at."""
        return tuple(trace_view.functions(self.trace, {}))


@dataclass(frozen=True)
class Preview:
    """What the episode would have earned had it been finished after a step."""

    step: int
    reward: float | None
    outcome: str
    terms: tuple[Term, ...]
    difference: Difference | None
    replies: tuple[ModelReply, ...] = ()


def explain(opened: OpenTarget, recording: Recording, index: int, term: str, confined: bool = False) -> Explanation:
    """Trace that term's code on that step. `confined` is for a user who asked to read a session, not to play it."""
    if confined:
        opened.loads_by_hand = False
    source = _source_of(opened, recording.steps[index], term)
    with _just_before(opened, recording, index, source.file, confined) as (rewound, action):
        played, trace = rewound.episode.driver.trace(action, source)
        step = rewound.episode.record(action, played)
        comparison = compare(recording, rewound.episode.recording, opened.masks, replayed=True)
    scored = next((each for each in step.terms if term in (each.key, each.name)), None)
    return Explanation(index, scored, trace, comparison.earliest_difference)


def debug(opened: OpenTarget, recording: Recording, index: int, term: str, terminal: Terminal) -> None:
    """Stop in pdb at the start of that term's code on that step. Returns when the user lets the step finish."""
    source = _source_of(opened, recording.steps[index], term)
    with _just_before(opened, recording, index) as (rewound, action):
        difference = rewound.comparison.earliest_difference
        warning = [f"This replay differs from the record at {difference}\n"] if difference else []
        rewound.episode.driver.terminal = lambda output: terminal((warning.pop() if warning else "") + output)
        rewound.episode.driver.debug(action, source)


def preview_score(opened: OpenTarget, recording: Recording, index: int) -> Preview:
    rewound = rewind(opened, recording, index, capture=False)
    with rewound.episode as episode:
        episode.finish()
    session, last = episode.recording.session, episode.recording.steps[-1]
    difference = rewound.comparison.earliest_difference
    return Preview(index, session.reward, session.outcome, last.terms, difference, last.replies or ())


class Console:
    """Python against the state after a step. Variables and changes last until it is closed, and touch nothing else."""

    def __init__(self, opened: OpenTarget, recording: Recording, index: int) -> None:
        self._rewind = functools.partial(rewind, opened, recording, index, capture=False)
        self._rewound = self._rewind()
        self.step = index

    @property
    def difference(self) -> Difference | None:
        return self._rewound.comparison.earliest_difference

    def evaluate(self, code: str) -> Evaluation:
        if not self._rewound.episode.driver.alive:
            self._rewound = self._rewind()
        return self._rewound.episode.driver.evaluate(code)

    def close(self) -> None:
        self._rewound.episode.close()


@contextlib.contextmanager
def _just_before(
    opened: OpenTarget, recording: Recording, index: int, traced_file: str | None = None, confined: bool = False
) -> Iterator[tuple[Rewound, Action]]:
    if recording.steps[index].action is None:
        raise InputError("The reset earns no reward.", "Choose a later step.")
    rewound = rewind(opened, recording, index - 1, capture=False, traced_file=traced_file, confined=confined)
    with rewound.episode as episode:
        if episode.ended:
            difference = rewound.comparison.first_difference
            raise InputError(f"Today's code does not reach step {index}. It differs at {difference}")
        yield rewound, rewound.aliases.apply(rewound.comparison.left.actions[index - 1])


def _source_of(opened: OpenTarget, step: Step, name: str) -> Source:
    """Where the term is in today's code, which may have moved since the step was recorded."""
    declared = (term.source for term in opened.description.terms if term.name == name)
    recorded = (term.source for term in step.terms if name in (term.key, term.name))
    source = next(filter(None, (*declared, *recorded)), None)
    if source is None:
        raise InputError(f"The source of the term '{name}' is not known, so it cannot be traced.")
    if "trace" not in opened.description.abilities:
        raise InputError(f"The term '{name}' cannot be traced. It is at {source}, and its output is in the step's log.")
    return source

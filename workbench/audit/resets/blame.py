"""Which part of the state causes a difference, found by editing it and playing again."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Sequence

from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.step import Step
from workbench.model.values import brief
from workbench.play.comparison import Difference
from workbench.play.episode import Episode
from workbench.play.suspects import Suspect, harmlessness, setting, suspects
from workbench.play.trials import BEFORE_RESET, PRISTINE, Condition, Inconclusive, Run, Runner

_MOST_TRIED = 12
_QUICK_ROUNDS, _SLOW_ROUNDS = 6, 2


class CauseSearch:
    """Finds out why a run differs from its baseline."""

    def __init__(
        self,
        runner: Runner,
        baseline: Run,
        condition: Condition,
        run: Run,
        difference: Difference,
        volatile: Collection[str],
    ) -> None:
        self._runner, self._masks = runner, runner.opened.masks
        self._baseline, self._condition, self._run, self._difference = baseline, condition, run, difference
        self._position = run.position_of(difference)
        self._volatile = volatile
        self._undone: set[str] = set()
        """Paths that an edit put back. If the difference stayed, they are not its cause."""

    def cause(self) -> Suspect | None:
        if self._condition == PRISTINE:
            return self._varying()
        if self._condition.interleaved:
            return self._shared()
        at_start = self._at(0)
        # Before the reset first: what differs after it may only have been computed from the leftover.
        if self._run.earlier:
            last = self._run.earlier[-1]
            left = suspects(self._baseline.state_at(0), last.state_at(len(last.steps) - 1), self._masks)
            kept = {each.path: each for each in at_start}
            ranked = sorted(self._ranked(left), key=lambda each: each.path not in kept)
            if cause := _search(ranked, lambda some: self._is_fixed_by(some, BEFORE_RESET)):
                return kept.get(cause.path, cause)
            self._undone.clear()
        if self._position and (cause := _search(at_start, lambda some: self._is_fixed_by(some, 0))):
            return cause
        return self._likeliest(at_start) or self._likeliest(self._at(self._position))

    def _at(self, position: int) -> list[Suspect]:
        return self._ranked(suspects(self._baseline.state_at(position), self._run.state_at(position), self._masks))

    def _ranked(self, found: Sequence[Suspect]) -> list[Suspect]:
        written = [change.path for change in self._baseline.moves[self._position].changes]
        return sorted(
            found,
            key=lambda each: (
                self._condition != PRISTINE and each.path in self._volatile,
                harmlessness(each.path),
                not each.path.startswith("/@"),  # An attribute may be only another name for a global.
                not any(pointer.within(path, each.path) or pointer.within(each.path, path) for path in written),
            ),
        )

    def _likeliest(self, found: Sequence[Suspect]) -> Suspect | None:
        """Among the suspects that no edit could test, the one whose value the difference shows, or else the first."""
        left = [each for each in found if each.path not in self._undone and each.path not in self._volatile]
        return next(filter(self._is_quoted, left), next(iter(left), None))

    def _is_quoted(self, suspect: Suspect) -> bool:
        def words(before: object, after: object) -> set[str]:
            old, new = (set(re.findall(r"\d+\.\d+|\w+", brief(side, 2000))) for side in (before, after))
            return new - old

        shown = words(self._difference.before, self._difference.after)
        return any(shown & words(change.old, change.new) for change in suspect.changes)

    def _edit(self, episode: Episode, suspect: Suspect) -> None:
        steps = [_operate(episode, edit) for edit in suspect.undoing()]
        if any(step.changes for step in steps) and not any(step.error for step in steps):
            self._undone.add(suspect.path)

    def _repeats(self, intervene: Callable[[Episode, int], None], start: int = 0) -> bool | None:
        """Whether the step that differed is now like the baseline's. None if play did not get there."""
        baseline = Run(self._baseline.recording, self._baseline.moves[: self._position + 1])
        with contextlib.suppress(Inconclusive):
            run = self._runner.again(baseline, self._condition, intervene)
            if len(run.moves) == len(baseline.moves):
                return run.difference_from(baseline, self._masks, start) is None
        return None

    def _is_fixed_by(self, some: Sequence[Suspect], moment: int) -> bool:
        def intervene(episode: Episode, now: int) -> None:
            for suspect in some if now == moment else ():
                self._edit(episode, suspect)

        return bool(self._repeats(intervene))

    def _shared(self) -> Suspect | None:
        """Only what the neighbour's own moves changed can be shared."""
        recording, moves = self._run.recording, self._run.moves
        found: dict[str, Suspect] = {}
        for position in range(self._position):
            for each in suspects(recording.state_at(moves[position].index), self._run.state_at(position), self._masks):
                found.setdefault(each.path, each)

        def is_fixed_by(some: Sequence[Suspect]) -> bool:
            def intervene(episode: Episode, now: int) -> None:
                state = episode.recording.state_at(len(episode.recording.steps) - 1)
                for each in suspects(self._baseline.state_at(now), state, self._masks):
                    if any(each.path == chosen.path for chosen in some):
                        self._edit(episode, each)

            return bool(self._repeats(intervene))

        ranked = self._ranked(list(found.values()))
        self._volatile = ()  # A generator that was never seeded can be shared all the same.
        return _search(ranked, is_fixed_by) or self._likeliest(ranked)

    def _varying(self) -> Suspect | None:
        """Set everything that varies to the baseline's values. Then try the run's value at one path at a time."""
        if self._position == 0:
            quoted = filter(self._is_quoted, self._at(0))  # The shortest is the value, and the rest are made from it.
            return min(quoted, key=lambda each: len(brief(each.expected)), default=None)
        moment = self._position - 1
        found, state = self._at(moment), self._baseline.state_at(moment)
        paths = dict.fromkeys((*(each.path for each in found), *self._volatile))
        pins = [edit for path in paths if (edit := setting(path, pointer.lookup(state, path)))]

        def always(edits: Sequence[Action], expected: bool) -> bool:
            def intervene(episode: Episode, now: int) -> None:
                for edit in edits if now == moment else ():
                    _operate(episode, edit)

            rounds = _QUICK_ROUNDS if self._baseline.is_quick else _SLOW_ROUNDS
            results = (self._repeats(intervene, self._position) for _ in range(3 * rounds))
            reached = (result for result in results if result is not None)
            return all(next(reached, None) is expected for _ in range(rounds))

        if pins and always(pins, True):
            for each in found[:_MOST_TRIED]:
                edit = setting(each.path, pointer.lookup(self._run.state_at(moment), each.path))
                if edit and always([*pins, edit], False):
                    return each
        # It is drawn during the step itself, or kept where no edit reaches.
        during = self._at(self._position)
        earlier = {each.path for each in found}
        # What is new may only follow from a file that the baseline left behind.
        wrote_file = self._runner.folder.lasting(self._baseline.recording)
        new = [each for each in during if not wrote_file and each.path not in earlier]
        drawn = {change.path for change in self._baseline.moves[self._position].changes}
        used = (each for each in during if any(pointer.within(each.path, path) for path in drawn))
        generators = (each for each in used if each.is_generator)
        unset = (each for each in found if not setting(each.path, pointer.lookup(state, each.path)))
        fixed = (each for each in unset if not each.is_generator)
        return next((each for each in (*generators, *new, *fixed) if not harmlessness(each.path)), None)


def _operate(episode: Episode, edit: Action) -> Step:
    """Unlike `send`, this works after the episode's end."""
    return episode.record(edit, episode.driver.step(edit))


def _search(ranked: Sequence[Suspect], is_fixed_by: Callable[[Sequence[Suspect]], bool]) -> Suspect | None:
    """The suspect whose undoing removes the difference, alone or as a needed part of undoing all."""
    tried = [each for each in ranked if not each.is_generator][:_MOST_TRIED]
    if cause := next((each for each in tried if is_fixed_by([each])), None):
        return cause
    if len(tried) > 1 and is_fixed_by(tried):
        return next((each for each in tried if not is_fixed_by([other for other in tried if other is not each])), None)
    return None

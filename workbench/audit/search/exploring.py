"""A map of a small world: each move tried in each state that was reached, the nearest states first."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from workbench.audit.answers import mentions, scalars
from workbench.audit.interleaving import in_turns
from workbench.audit.search.archive import Search
from workbench.audit.search.places import examples_in
from workbench.audit.search.work import roots_written
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.values import dumps
from workbench.play.episode import Episode

_MOST_MOVES = 40
_MOST_VALUES = 8
_LONGEST_NAME = 20
_LONGEST = 40


class Explorer:
    def __init__(self, search: Search) -> None:
        self.search, self.laps = search, 0
        self._moves = {str(move): move for move in itertools.islice(_vocabulary(search), _MOST_MOVES)}
        self._ways: dict[str, list[Action]] = {_place(search.case.idle, 0): []}
        """The shortest known way to each state."""
        self._tried: set[tuple[str, str]] = set()
        self._visits, self._sent, self._worked = Counter[str](), Counter[str](), Counter[str]()
        self.endings: dict[str, Recording] = {}

    def walks(self, count: int) -> Iterator[Recording]:
        """Fewer if no move is left to try. One that ends in a new way is also played without its detours."""
        self.laps += 1
        for number in range(count):
            if not (frontier := list(filter(self._untried, self._ways))):
                return
            start = min(frontier, key=lambda place: len(self._ways[place]) + self._visits[place])
            self._visits[start] += 1
            run, way = self._walk(start, holds_moves=number % 3 == 2)
            if (ending := dumps([run.steps[-1].observation, run.steps[-1].reward])) not in self.endings:
                yield self.endings.setdefault(ending, self.search.play(way))
            yield run

    def _untried(self, place: str) -> list[str]:
        return [move for move in self._moves if (place, move) not in self._tried]

    def _walk(self, start: str, holds_moves: bool) -> tuple[Recording, list[Action]]:
        rng, prefix = self.search.rng, self._ways[start]
        place, way, move = start, prefix, ""

        def note(run: Recording) -> bool:
            nonlocal place, way
            self._tried.add((place, move))
            before, place = place, _place(run, len(run.steps) - 1)
            has_worked = not run.steps[-1].error and (place != before or run.steps[-1].ended)
            self._sent[move] += 1
            self._worked[move] += has_worked
            way = [*way, self._moves[move]] if has_worked else way
            if not run.steps[-1].ended:
                way = self._ways[place] = min(self._ways.get(place, way), way, key=len)
            return has_worked

        def choose(episode: Episode) -> Action | None:
            nonlocal move
            if (sent := len(episode.recording.steps) - 1) < len(prefix):
                return prefix[sent]
            if not (move and note(episode.recording) and holds_moves and rng.random() < 0.75):
                moves = self._untried(place) or list(self._moves)
                (move,) = rng.choices(moves, [(self._worked[each] + 1) / (self._sent[each] + 2) for each in moves])
            return self._moves[move] if sent < _LONGEST else None

        run = self.search.drive(choose)
        if move and not run.actions[-1].finish:
            note(run)
        return run, way


def _place(run: Recording, index: int) -> str:
    """What the steps so far have changed, apart from counters and logs. If the state is hidden, what is shown."""
    start, now = run.state_at(0), run.state_at(index)
    roots = sorted(roots_written(*run.steps[: index + 1]))
    changed = {root: value for root in roots if (value := pointer.lookup(now, root)) != pointer.lookup(start, root)}
    return str(run.steps[index].observation if now is None else changed)


def _vocabulary(search: Search) -> Iterator[Action]:
    """A good run's moves and one for each tool, and then each of those with other values."""
    case, known = search.case, [*search.good_runs, *search.context.examples]
    own = [move for each in known[:1] for move in each.actions if move.calls or not search.tools]
    drawn = [move for move in search.context.first_moves if move.calls] or examples_in(case.prompt)
    moves = {search.verb(move): move for move in (*drawn, *own)}.values()
    held = dict.fromkeys(value for _, value in scalars(case.idle.state_at(0)) if len(str(value)) <= _LONGEST_NAME)
    named = sorted(held, key=lambda value: not mentions(case.prompt, str(value)))

    def varied(move: Action) -> Iterator[Action]:
        for place in search.places(move):
            if place.choices or place.number is not None or not (place.is_word or move.say):
                alike = (each for each in named if isinstance(each, str) == isinstance(place.value, str))
                near = place.near() if place.choices or place.number is not None else ()
                values = place.fitting([*search.fellows(place, case.idle), *near, *alike])
                yield from map(place.holding, values[:_MOST_VALUES])

    return iter({str(move): move for move in (*own, *moves, *in_turns(map(varied, moves)))}.values())

"""Finding the scenario that an imported rollout played."""

from __future__ import annotations

from workbench.formats.chat import answers
from workbench.formats.rollouts.agreement import observation_difference
from workbench.formats.rollouts.rollout import text_of
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import dumps
from workbench.play.open_target import OpenTarget
from workbench.targets.consent import NeedsConsent

_MOST_TRIED = 25
_LONGEST_QUERY = 200
_HINT = "Name it with --scenario ID."


class Matcher:
    """In many files the id is a row number, and rows can move. So the scenario's prompt must match too."""

    def __init__(self, opened: OpenTarget) -> None:
        self._opened = opened
        self._openings: dict[tuple[str, int], Step | None] = {}
        self._searches: dict[str, list[str]] = {}

    def scenario(self, recording: Recording, seed: int) -> str | None:
        description, opening, named = self._opened.description, recording.steps[0], recording.session.scenario
        if not description.scenarios or description.scenario_count == 1:
            return None
        if named is not None and self._opening(named, seed) is None:
            named = None
        if opening.observation is None:
            if named is None:
                raise InputError("It has no prompt, and names none of the target's scenarios.", _HINT)
            return named
        if named is not None and self._opens_alike(named, seed, opening):
            return named
        likely = self._likely(opening)
        few = [each.id for each in description.scenarios] if len(description.scenarios) <= _MOST_TRIED else []
        alike = [each for each in likely or few if self._opens_alike(each, seed, opening)]
        if len(alike) == 1:
            return alike[0]
        if named is not None:
            return named
        if len(found := alike or likely) == 1:
            return found[0]
        if found:
            raise InputError(f"Its prompt fits several scenarios: {', '.join(found[:5])}.", _HINT)
        raise InputError("No scenario has its id or its prompt.", _HINT)

    def _opening(self, scenario: str, seed: int) -> Step | None:
        """None where there is no such scenario."""
        if (scenario, seed) not in self._openings:
            try:
                with self._opened.begin(scenario, seed, capture=False) as episode:
                    self._openings[scenario, seed] = episode.recording.steps[0]
            except NeedsConsent:
                raise
            except InputError:
                if any(each.id == scenario for each in self._opened.description.scenarios):
                    raise
                self._openings[scenario, seed] = None
        return self._openings[scenario, seed]

    def _opens_alike(self, scenario: str, seed: int, opening: Step) -> bool:
        ours = self._opening(scenario, seed)
        return ours is not None and observation_difference(opening, ours, self._opened.masks) is None

    def _likely(self, opening: Step) -> list[str]:
        """Scenarios that hold a line of the prompt, or whose own prompt it holds."""
        key = dumps(opening.observation)
        if key not in self._searches:
            prompt = text_of([*answers(opening.observation, [])][-1].get("content"))
            lines = sorted({line.strip()[:_LONGEST_QUERY] for line in prompt.splitlines()} - {""})
            found: list[str] = []
            for line in sorted(lines, key=len, reverse=True)[:3]:
                holding = [each.id for each in self._opened.scenarios(line, limit=_MOST_TRIED + 1)]
                if 0 < len(holding) <= _MOST_TRIED:  # A line that more scenarios share is part of their template.
                    found = holding
                    break
            whole = " ".join(prompt.split())
            listed = self._opened.description.scenarios
            held = [each.id for each in listed if each.summary and each.summary.removesuffix("…") in whole]
            self._searches[key] = list(dict.fromkeys([*found, *held[:_MOST_TRIED]]))
        return self._searches[key]

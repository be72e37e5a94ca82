"""What the seed changes. This check never fails, because many environments are rightly the same on every seed."""

from __future__ import annotations

from dataclasses import replace

from workbench.audit.resets.analysis import NO_REPEAT, ResetAnalysis
from workbench.model.finding import Check
from workbench.play.comparison import Uncompared, cut_observation, cut_state, step_divergence
from workbench.play.coverage import Tally, scenario_total
from workbench.play.suspects import suspects

_SEEDS = 4
_MOST_NAMED = 8
_OBSERVATION = "the first observation"


class SeedEffect:
    def __init__(self, analysis: ResetAnalysis, seed: int) -> None:
        self.tally = Tally()
        self._analysis, self._seeds = analysis, range(seed, seed + _SEEDS)
        self._changed: dict[str, None] = {}
        self._cut: Uncompared | None = None

    def compare(self, scenario: str | None) -> None:
        analysis, tally = self._analysis, self.tally
        if scenario in tally.judged or scenario in tally.obstacles or not analysis.is_open("repeat"):
            return
        masks, starts = analysis.runner.opened.masks, []
        for seed in self._seeds:
            with analysis.runner.episodes(scenario, seed) as (episode,):
                starts.append(episode.recording)
            tally.trials += 1
            if (error := starts[-1].steps[0].error) and error.fatal:
                tally.obstacles[scenario] = f"The reset failed on seed {seed}: {error.message}"
                return
        first, *others = starts
        found = (each for other in others for each in suspects(first.state_at(0), other.state_at(0), masks))
        changed = (each.path for each in found if not each.is_generator and each.path not in analysis.volatile)
        paths = ["/".join(path.split("/")[: 4 if path[:2] == "/@" else 2]) for path in changed]
        if any(step_divergence(first.steps[0], other.steps[0], masks) for other in others):
            paths.insert(0, _OBSERVATION)
        cut = cut_observation(first.steps[0], masks) or cut_state(first, 1, masks)
        if cut and not paths:
            tally.obstacles[scenario] = f"The seed was not seen to change anything, but at {cut}."
        else:
            tally.judged.add(scenario)
            self._changed |= dict.fromkeys(paths)
            self._cut = self._cut or cut

    def check(self) -> Check:
        total = scenario_total(self._analysis.runner.opened)
        if not self._analysis.is_open("repeat"):
            return Tally().check("seed", "skipped", NO_REPEAT, total)
        # What differs between seeds is the seed's doing only where play is known to repeat.
        if not (repeat := self._analysis.check("repeat")).coverage.checked:
            return replace(repeat, name="seed", trials=self.tally.trials)
        self.tally.judged &= self._analysis.tallies["repeat"].checked
        paths = list(self._changed)
        more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
        effect = ", ".join(paths[:_MOST_NAMED]) + more if paths else "nothing at the reset"
        result = f"Over seeds {self._seeds[0]} to {self._seeds[-1]}, the seed changes {effect}."
        return self.tally.verdict("seed", total, f"{result} At {self._cut}." if self._cut else result)

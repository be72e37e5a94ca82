"""Comparing runs with their baseline: what is proven, what is a lead, and what was only chance."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.audit.resets.blame import CauseSearch
from workbench.jobs.threads import fan_out
from workbench.model import pointer
from workbench.model.finding import Check, Coverage, Finding, Level
from workbench.model.text import counted
from workbench.model.values import OUTSIDE_FILES
from workbench.play.comparison import Difference, Uncompared, cut_observation, cut_state
from workbench.play.coverage import Tally, scenario_total, why_idle
from workbench.play.episode import keep_chain
from workbench.play.masking import mask_for
from workbench.play.suspects import Suspect, harmlessness, shared_home, suspects
from workbench.play.trials import PRISTINE, Condition, Inconclusive, Run, Runner

KINDS = {"repeat": "nondeterminism", "reset": "reset_leak", "hash_seed": "nondeterminism", "interleave": "shared_state"}
_CONDITIONS = {
    "repeat": "On a second pristine instance with the same seed",
    "reset": "After an earlier episode and a reset",
    "hash_seed": "In a process with another hash seed",
    "interleave": "Beside a second instance in the same process",
}
NO_REPEAT = "Play does not repeat even on pristine instances, so nothing else can be told apart."
_MOST_LEADS = 6
_PLAIN_NUMBER = re.compile(r"(?<![\w.:-])\d{1,9}(?![\w:-]|\.\d)")


@dataclass(frozen=True)
class Evidence:
    check: str
    finding: Finding
    baseline: Run
    condition: Condition
    run: Run
    position: int


class ResetAnalysis:
    def __init__(self, runner: Runner) -> None:
        self.runner, self._masks = runner, runner.opened.masks
        self.proofs: dict[str, Evidence] = {}
        """By check. One proof settles a check."""
        self.leads: dict[str, Evidence] = {}
        """By path in the state."""
        self.volatile: dict[str, None] = {}
        """Paths that differ between any two instances, and so say nothing about a condition."""
        self.tallies = {check: Tally() for check in KINDS}
        self._obstacles: dict[str, str] = {}
        self._unsteady = False
        self._cuts: dict[str, Uncompared] = {}

    def is_open(self, check: str) -> bool:
        return check not in self.proofs and not self._unsteady

    def compare(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> list[Run]:
        """Play the baseline under each condition. Returns the runs that were the same."""
        if not self.is_open(check):
            return []
        same: list[Run] = []
        tally, scenario = self.tallies[check], baseline.plan.scenario
        for condition, run in list(self._runs(check, baseline, conditions)):
            if difference := run.difference_from(baseline, self._masks):
                self._rule_out_chance(check, baseline, condition, run, difference)
                if check in self.proofs:
                    tally.judged.add(scenario)
                tally.obstacles.setdefault(scenario, f"Play differed ({difference}), but too seldom to tell why.")
                return []
            self._note_leads(check, baseline, condition, run)
            same.append(run)
        if len(baseline.moves) == 1 < len(baseline.recording.steps):
            return same  # Only its reset was played again.
        cut = next(filter(None, (cut_observation(step, self._masks) for step in baseline.moves)), None)
        if len(same) < len(conditions):
            tally.obstacles.setdefault(scenario, f"It could not be run: {self._obstacles[check]}.")
        elif why := (f"Nothing was seen to differ, but at {cut}." if cut else why_idle(baseline.recording)):
            tally.obstacles.setdefault(scenario, why)
            if cut:
                self._cuts.setdefault(check, cut)
        else:
            tally.judged.add(scenario)
            if cut := cut_state(baseline.recording, baseline.moves[-1].index + 1, self._masks):
                self._cuts.setdefault(check, cut)
        return same

    def _runs(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> Iterator[tuple[Condition, Run]]:
        def attempt(condition: Condition) -> Run | None:
            try:
                return self.runner.again(baseline, condition)
            except Inconclusive as obstacle:
                self._obstacles.setdefault(check, str(obstacle).rstrip("."))
                return None

        self.tallies[check].trials += len(conditions)
        return ((each, run) for each, run in zip(conditions, fan_out(attempt, conditions), strict=True) if run)

    def _differing(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> list[tuple[Condition, Run]]:
        runs = self._runs(check, baseline, conditions)
        return [(each, run) for each, run in runs if run.difference_from(baseline, self._masks)]

    def _rule_out_chance(
        self, check: str, baseline: Run, condition: Condition, run: Run, difference: Difference
    ) -> None:
        """A difference is proven if it shows again under the condition, and never on pristine instances."""
        if check == "repeat":
            self._prove(check, baseline, condition, run)
            return
        rounds = 3 if baseline.is_quick else 1
        steady = len(self._differing(check, baseline, [condition] * rounds)) == rounds
        controls = (8 if steady else 24) if baseline.is_quick else 2
        if not self.compare("repeat", baseline, [PRISTINE] * controls):
            return
        if not steady and len(self._differing(check, baseline, [condition] * controls)) < controls / 4:
            self._obstacles[check] = f"play differed ({difference}), but too seldom to tell why"
            summary = f"{_CONDITIONS[check]}, {self._obstacles[check]}."
            finding = _finding(check, "lead", summary, difference.path, run, difference.step)
            self.leads.setdefault(difference.path, Evidence(check, finding, baseline, condition, run, 0))
            return
        if len(condition.earlier) > 1:
            singles = [Condition((plan,)) for plan in reversed(condition.earlier)]
            condition, run = next(iter(self._differing(check, baseline, singles)), (condition, run))
        self._prove(check, baseline, condition, run)

    def _prove(self, check: str, baseline: Run, condition: Condition, run: Run) -> None:
        difference = run.difference_from(baseline, self._masks)
        assert difference is not None
        summary = f"{_CONDITIONS[check]}, the same actions give another result ({difference})"
        path: str | None = difference.path if difference.path.startswith("/observation") else None
        suspect = CauseSearch(self.runner, baseline, condition, run, difference, self.volatile).cause()
        if check == "repeat" and _looks_maskable(difference):
            summary += f"; {suspect}" if suspect else ""
            summary += ". It looks like a time or an id: fix it, or mask it in environment.toml"
        elif suspect:
            path, cause = self._named(suspect, run)
            summary += f"; {cause}"
        elif check == "repeat" and (file := self.runner.folder.lasting(baseline.recording)):
            self._unsteady, check, path = True, "reset", pointer.child(f"/{OUTSIDE_FILES}", file)
            summary += f"; it writes {file}, which outlives the episode and the process"
        else:
            summary += "; the cause is not in the state that can be read"
        self._unsteady |= check == "repeat"
        finding = _finding(check, "proven", summary + ".", path, run, difference.step)
        self.proofs[check] = Evidence(check, finding, baseline, condition, run, run.position_of(difference))

    def _named(self, suspect: Suspect, run: Run) -> tuple[str, str]:
        """An attribute that is only another name for a global, default or cached object is reported as that."""
        home = shared_home(run.state_at(len(run.moves) - 1), suspect.path)
        return (home, f"{suspect}, and is the same object as {home}") if home else (suspect.path, str(suspect))

    def _note_leads(self, check: str, baseline: Run, condition: Condition, run: Run) -> None:
        # A log that grows is a leftover only if it is there at the start.
        last = 0 if check == "reset" else len(run.moves) - 1
        for position in sorted({0, min(1, last), last // 2, last}):
            for suspect in suspects(baseline.state_at(position), run.state_at(position), self._masks):
                known = suspect.path in self.volatile or (check != "repeat" and suspect.path in self.leads)
                if check == "repeat":
                    self.volatile[suspect.path] = None
                if not known:
                    path, cause = self._named(suspect, run)
                    summary = f"{_CONDITIONS[check]}, {cause}. No observation or reward was seen to depend on it."
                    finding = _finding(check, "lead", summary, path, run, run.moves[position].index)
                    self.leads[suspect.path] = Evidence(check, finding, baseline, condition, run, position)

    def findings(self, leads_of: Sequence[str] = tuple(KINDS)) -> tuple[Finding, ...]:
        """Proven first. Their sessions are stored now."""
        proven = {each.finding.path for each in self.proofs.values()}
        leads = [
            each
            for each in self.leads.values()
            # Once a check has a proof, its leads mostly follow from the same fault.
            if each.check in leads_of and each.check not in self.proofs and each.finding.path not in proven
        ]
        leads.sort(key=lambda each: (harmlessness(each.finding.path or ""), each.finding.path))
        proofs = [self.proofs[check] for check in KINDS if check in self.proofs]
        found = list(map(self._stored, (*proofs, *leads[:_MOST_LEADS])))
        if (unlisted := len(leads) - _MOST_LEADS) > 0:
            found[-1] = replace(found[-1], summary=f"{found[-1].summary} Not listed: {counted(unlisted, 'more lead')}.")
        return tuple(found)

    def _stored(self, evidence: Evidence) -> Finding:
        store, run = self.runner.opened.store, evidence.run
        keep_chain(store, (evidence.baseline.recording,), "resets")
        keep_chain(store, (*run.earlier, run.recording), "resets")
        recordings = (evidence.baseline.recording, *run.earlier, run.recording)
        return replace(evidence.finding, sessions=tuple(each.session.id for each in recordings))

    def check(self, name: str) -> Check:
        tally, total = self.tallies[name], scenario_total(self.runner.opened)
        if name in self.proofs:
            reason = f"{_CONDITIONS[name]}, play differs. Checked {Coverage(total, len(tally.checked))}."
            return tally.check(name, "failed", reason, total)
        if self._unsteady:
            return Tally().check(name, "skipped", NO_REPEAT, total)
        result = f"{_CONDITIONS[name]}, play was the same."
        if obstacle := self._obstacles.get(name):
            result += f" Not every run counted: {obstacle}."
        check = tally.verdict(name, total, result)
        if (cut := self._cuts.get(name)) and tally.checked:
            return replace(check, status="partial", reason=f"{check.reason} But at {cut}.")
        return check


def _looks_maskable(difference: Difference) -> bool:
    """Whether it looks like a time or an id. A difference in plain numbers is more likely a hidden value."""
    mask = mask_for(difference)
    before, after = (_PLAIN_NUMBER.sub("", str(side)) for side in (difference.before, difference.after))
    return bool(mask and mask.patterns) and before != after


def _finding(check: str, level: Level, summary: str, path: str | None, run: Run, step: int) -> Finding:
    return Finding(KINDS[check], level, summary, run.recording.session.scenario, path, step=step)

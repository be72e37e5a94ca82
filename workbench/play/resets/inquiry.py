"""Weighing runs against their baseline: what is proven, what is a lead, and what was only chance."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.model import pointer
from workbench.model.finding import Check, Finding, Level
from workbench.model.text import counted
from workbench.model.values import OUTSIDE_FILES
from workbench.play.comparison import Difference, Uncompared, cut_observation, cut_state
from workbench.play.episode import keep_chain
from workbench.play.fanout import fan_out
from workbench.play.masking import mask_for
from workbench.play.resets.blame import Case
from workbench.play.resets.runs import PRISTINE, Condition, Inconclusive, Run, Runner
from workbench.play.suspects import Suspect, harmlessness, shared_home, suspects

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


class Inquiry:
    def __init__(self, runner: Runner) -> None:
        self.runner, self._masks = runner, runner.bench.masks
        self.proofs: dict[str, Evidence] = {}
        """By check. One proof settles a check."""
        self.leads: dict[str, Evidence] = {}
        """By path in the state."""
        self.volatile: dict[str, None] = {}
        """Paths that differ between any two instances, and so say nothing about a condition."""
        self._trials: dict[str, set[str]] = {check: set() for check in KINDS}
        self._obstacles: dict[str, str] = {}
        self._unsteady = False
        self._cut_observations: dict[str, Uncompared] = {}
        self._cut_states: dict[str, Uncompared] = {}

    def is_open(self, check: str) -> bool:
        return check not in self.proofs and not self._unsteady

    def examine(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> list[Run]:
        """Play the baseline under each condition. Returns the runs that were the same."""
        if not self.is_open(check):
            return []
        same: list[Run] = []
        for condition, run in list(self._runs(check, baseline, conditions)):
            if difference := run.difference_from(baseline, self._masks):
                self._weigh(check, baseline, condition, run, difference)
                return []
            self._note_leads(check, baseline, condition, run)
            same.append(run)
        self._note_cuts(check, baseline)
        has_turns = any(action.op is None and not action.finish for action in baseline.plan.actions)
        if has_turns and len(same) == len(conditions):
            self._trials[check].add(baseline.recording.session.id)
        return same

    def _note_cuts(self, check: str, baseline: Run) -> None:
        for cut in filter(None, (cut_observation(step, self._masks) for step in baseline.moves)):
            self._cut_observations.setdefault(check, cut)
        if cut_part := cut_state(baseline.recording, baseline.moves[-1].index + 1, self._masks):
            self._cut_states.setdefault(check, cut_part)

    def _runs(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> Iterator[tuple[Condition, Run]]:
        def attempt(condition: Condition) -> Run | None:
            try:
                return self.runner.again(baseline, condition)
            except Inconclusive as obstacle:
                self._obstacles.setdefault(check, str(obstacle).rstrip("."))
                return None

        return ((each, run) for each, run in zip(conditions, fan_out(attempt, conditions), strict=True) if run)

    def _differing(self, check: str, baseline: Run, conditions: Sequence[Condition]) -> list[tuple[Condition, Run]]:
        runs = self._runs(check, baseline, conditions)
        return [(each, run) for each, run in runs if run.difference_from(baseline, self._masks)]

    def _weigh(self, check: str, baseline: Run, condition: Condition, run: Run, difference: Difference) -> None:
        """Rules out chance: it must differ every time under the condition, and afterwards still never without it."""
        if check == "repeat":
            self._prove(check, baseline, condition, run)
            return
        rounds = 3 if baseline.is_quick else 1
        steady = len(self._differing(check, baseline, [condition] * rounds)) == rounds
        controls = (8 if steady else 24) if baseline.is_quick else 2
        if not self.examine("repeat", baseline, [PRISTINE] * controls):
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
        culprit = Case(self.runner, baseline, condition, run, difference, self.volatile).culprit()
        if check == "repeat" and _looks_maskable(difference):
            summary += f"; {culprit}" if culprit else ""
            summary += ". It looks like a time or an id: fix it, or mask it in environment.toml"
        elif culprit:
            path, cause = self._named(culprit, run)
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
            # Beside a proof, the same check's leads are mostly its consequences.
            if each.check in leads_of and each.check not in self.proofs and each.finding.path not in proven
        ]
        leads.sort(key=lambda each: (harmlessness(each.finding.path or ""), each.finding.path))
        proofs = [self.proofs[check] for check in KINDS if check in self.proofs]
        return tuple(map(self._stored, (*proofs, *leads[:_MOST_LEADS])))

    def _stored(self, evidence: Evidence) -> Finding:
        store, run = self.runner.bench.store, evidence.run
        keep_chain(store, (evidence.baseline.recording,), "resets")
        keep_chain(store, (*run.earlier, run.recording), "resets")
        recordings = (evidence.baseline.recording, *run.earlier, run.recording)
        return replace(evidence.finding, sessions=tuple(each.session.id for each in recordings))

    def never_tried(self, name: str) -> bool:
        """Whether the check had no trial, though nothing stood in its way."""
        return not (self._trials[name] or name in self._obstacles or name in self.proofs or self._unsteady)

    def check(self, name: str) -> Check:
        obstacle = self._obstacles.get(name)
        if name in self.proofs:
            return Check(name, "failed", f"{_CONDITIONS[name]}, play differs.")
        if self._unsteady:
            return Check(name, "skipped", NO_REPEAT)
        if cut := self._cut_observations.get(name):
            return Check(name, "skipped", f"Nothing was seen to differ, but at {cut}.")
        if not self._trials[name]:
            reason = obstacle or "there was no action that could be played. Give some to `resets --script`"
            return Check(name, "skipped", f"It could not be run: {reason}.")
        reason = f"{_CONDITIONS[name]}, play was the same in {counted(len(self._trials[name]), 'trial')}."
        if cut := self._cut_states.get(name):
            reason += f" Of the hidden state, at {cut}."
        return Check(name, "passed", f"{reason} Not every run counted: {obstacle}." if obstacle else reason)


def _looks_maskable(difference: Difference) -> bool:
    """Texts that differ only in plain numbers are more likely to show a secret."""
    mask = mask_for(difference)
    before, after = (_PLAIN_NUMBER.sub("", str(side)) for side in (difference.before, difference.after))
    return bool(mask and mask.patterns) and before != after


def _finding(check: str, level: Level, summary: str, path: str | None, run: Run, step: int) -> Finding:
    return Finding(KINDS[check], level, summary, run.recording.session.scenario, path, step=step)

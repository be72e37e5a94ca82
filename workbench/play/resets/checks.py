"""Which episodes are played under which conditions, and when to stop."""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from workbench.drivers.cancellation import Cancelled, is_cancelled, raise_if_cancelled
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.action_text import ScriptLine
from workbench.model.errors import RunError
from workbench.model.finding import Check, Finding, Report, waiver_for
from workbench.model.session import Recording
from workbench.model.values import dumps, same
from workbench.play.bench import Bench
from workbench.play.comparison import cut_observation, cut_state, step_divergence
from workbench.play.episode import Plan
from workbench.play.resets import baselines
from workbench.play.resets.inquiry import KINDS, NO_REPEAT, Evidence, Inquiry
from workbench.play.resets.runs import PRISTINE, Condition, Run, Runner
from workbench.play.script import play_script
from workbench.play.suspects import harmlessness, suspects

CHECKS = (*KINDS, "seed")

_LIVE_SYSTEM = "It would replay against a live system."
_HASH_SEEDS = (1, 2, 3, 4)
_SECONDS = 15.0
"""No trial starts after this, so a slow environment gets fewer."""
_STARTS = 16
"""Enough that an unseeded choice between just two values is missed less than once in 65,000 runs."""
_MOST_AIMED = 8
_MOST_EARLIER = 2
_CLOCK = re.compile(r"\d\d:\d\d:\d\d|(?<![\d.])[12]\d{9}(?!\d)")


def script_actions(
    bench: Bench, scenario: str | None, seed: int, lines: Sequence[ScriptLine], name: str
) -> list[Action]:
    """A script's actions. It has to be played to be read, since the tools on offer may change by step."""
    bench.before_replay()
    with Runner(bench).episodes(scenario, seed) as (episode,):
        play_script(episode, lines, name)
    return episode.recording.actions


def check_after_reset(bench: Bench, recording: Recording) -> Report:
    """Compare a session begun by Reset with a pristine instance, by playing the episode before it again on both."""
    earlier = [Run.of(each) for each in bench.store.earlier(recording.session)]
    if not earlier or bench.has_side_effects:
        reason = _LIVE_SYSTEM if earlier else "This instance has had no earlier episode."
        return Report(checks=(Check("reset", "skipped", reason),))
    inquiry, session = Inquiry(Runner(bench)), recording.session
    source = next((run for run in reversed(earlier) if run.plan.actions), earlier[-1])
    baseline = baselines.play(inquiry.runner, Plan(session.scenario, session.seed, source.plan.actions), source, True)
    inquiry.examine("repeat", baseline, [PRISTINE])
    inquiry.examine("reset", baseline, [Condition(tuple(run.plan for run in earlier))])
    checks = (inquiry.check("repeat"), inquiry.check("reset"), *inquiry.runner.judges_check())
    return _with_waivers(bench, inquiry.findings(leads_of=("reset",)), checks)


def check_resets(
    bench: Bench,
    scenario: str | None = None,
    seed: int = 0,
    actions: Sequence[Action] | None = None,
    progress: Callable[[str], None] = lambda message: None,
    *,
    only: Collection[str] = CHECKS,
    earlier: Sequence[Plan] = (),
    seconds: float = _SECONDS,
    partial: bool = False,
) -> Report:
    """Without `actions` it uses recent sessions' and generated ones; without `scenario`, several.

    `repeat` is run whatever `only` says, because the other checks rest on it. No trial starts after `seconds`.
    With `partial`, cancelling gives what was found so far.
    """
    names = [name for name in CHECKS if name in only or name == "repeat"]
    impossible = {}
    if "neighbour" not in bench.description.abilities:
        impossible["interleave"] = "This target cannot hold two instances in one process."
    if bench.has_side_effects:
        impossible["hash_seed"] = "A server's process is not ours to start."
    bench.before_replay()
    survey = _Survey(bench, [name for name in names if name in KINDS and name not in impossible], progress, seconds)
    with contextlib.suppress(*[Cancelled] * partial):
        survey.run(scenario, seed, actions, earlier)

    def verdict(name: str) -> Check:
        if name in impossible:
            return Check(name, "skipped", impossible[name])
        if is_cancelled() and (name == "seed" or survey.inquiry.check(name).status == "skipped"):
            return Check(name, "skipped", "It was stopped before this was reached.")
        if name != "seed" and survey.ran_out_of_time and survey.inquiry.never_tried(name):
            return Check(name, "skipped", "Time ran out before this was reached.")
        return _seed_effect(survey.inquiry, scenario, seed) if name == "seed" else survey.inquiry.check(name)

    checks = (*map(verdict, names), *survey.inquiry.runner.judges_check())
    return _with_waivers(bench, survey.inquiry.findings(), checks)


def _with_waivers(bench: Bench, findings: Sequence[Finding], checks: tuple[Check, ...]) -> Report:
    waivers = bench.resolved.config.waivers
    marked = [replace(each, waiver=waiver_for(waivers, each.kind, each.scenario, each.path)) for each in findings]
    return Report(
        tuple(each for each in marked if not each.waiver), checks, tuple(each for each in marked if each.waiver)
    )


class _Survey:
    def __init__(self, bench: Bench, checks: Sequence[str], progress: Callable[[str], None], seconds: float) -> None:
        self._runner = Runner(bench)
        self.inquiry = Inquiry(self._runner)
        self._checks, self._progress = checks, progress
        self._scenarios = [each.id for each in bench.description.scenarios[: baselines.MOST_SCENARIOS]]
        self._deadline = time.monotonic() + seconds
        self._tried: list[Run] = []
        self._aimed_at: set[tuple[str, str]] = set()

    @property
    def ran_out_of_time(self) -> bool:
        return bool(self._tried) and time.monotonic() >= self._deadline

    @property
    def _goes_on(self) -> bool:
        sought = [check for check in self._checks if check != "repeat"] or ["repeat"]
        return any(map(self.inquiry.is_open, sought)) and not self.ran_out_of_time

    def run(self, scenario: str | None, seed: int, actions: Sequence[Action] | None, earlier: Sequence[Plan]) -> None:
        scenarios: Sequence[str | None] = [scenario] if scenario or not self._scenarios else self._scenarios
        if actions is None:
            self._try([(run.plan, run) for run in baselines.stored(self._runner.bench, scenario)], trusted=True)
        else:
            starts = [(scenarios[0], seed), (scenarios[0], seed + 1), *((other, seed) for other in scenarios[1:])]
            plans = [*earlier[-_MOST_EARLIER:], *(Plan(*start, tuple(actions)) for start in starts)]
            self._try([(plan, None) for plan in plans], trusted=True)
        # The user's own actions are enough, unless they left a lead that other actions might prove.
        if self._goes_on and (actions is None or (self.inquiry.leads and not self.inquiry.proofs)):
            self._progress("Generating actions")
            runs = baselines.generated(self._runner, scenarios, seed)
            self._try([(run.plan, run) for run in runs], trusted=False)
            if not self._tried:  # Most likely the reset fails, and this says why.
                self._try([(Plan(scenario, seed), None)], trusted=False)
        self._wait_for_the_clock()

    def _try(self, trials: Sequence[tuple[Plan, Run | None]], trusted: bool) -> None:
        plans = [plan for plan, _ in trials]
        for number, (plan, source) in enumerate(trials):
            if not self._goes_on:
                return
            self._progress(f"Trial {len(self._tried) + 1}: {plan.scenario or 'seed'} {plan.seed}")
            try:
                baseline = baselines.play(self._runner, plan, source, trusted and (number == 0 or source is not None))
            except RunError:
                raise_if_cancelled()
                if not self._tried:
                    raise
                continue  # A scenario that cannot start is a fault, but of another kind.
            plans[number] = baseline.plan
            self._trial(baseline, [*plans[number + 1 :], *plans[:number]])
            self._tried.append(baseline)
            self._aim()

    def _trial(self, baseline: Run, others: Sequence[Plan]) -> None:
        inquiry, plan, first = self.inquiry, baseline.plan, not self._tried
        if first:
            start = Run(baseline.recording, baseline.moves[:1])
            inquiry.examine("repeat", start, [PRISTINE] * (_STARTS if start.is_quick else 2))
        inquiry.examine(
            "repeat", baseline, [PRISTINE] * (3 if baseline.is_quick and (first or inquiry.volatile) else 1)
        )
        # The first episode of an instance is often special, so one history opens with another seed and scenario.
        elsewhere = next((each for each in self._scenarios if each != plan.scenario), plan.scenario)
        varied = (Plan(elsewhere, plan.seed + 1), *(others if baseline.is_quick else ()))
        histories = [(plan,), varied, *([(plan,) * 3] if baseline.is_quick else [])]
        if first and baseline.is_quick:
            # Reset in mid-episode, as a trainer's own time limit does: clean-up at the end is then skipped.
            histories.append((replace(plan, actions=plan.actions[:-1]),))
        hash_seeds = _HASH_SEEDS if first or baseline.is_quick else [_HASH_SEEDS[len(self._tried) % len(_HASH_SEEDS)]]
        conditions = {
            "reset": [Condition(history) for history in histories],
            "hash_seed": [Condition(hash_seed=other) for other in hash_seeds],
            "interleave": [Condition(interleaved=True)],
        }
        for check in conditions:
            if check in self._checks and self._goes_on:
                inquiry.examine(check, baseline, conditions[check])

    def _aim(self) -> None:
        """Try to turn leads into proofs: random play never guesses one secret out of a million."""
        for path, lead in sorted(self.inquiry.leads.items(), key=lambda item: (harmlessness(item[0]), item[0])):
            done = sum(check == lead.check for check, _ in self._aimed_at)
            if (lead.check, path) in self._aimed_at or done >= (_MOST_AIMED if lead.baseline.is_quick else 1):
                continue
            if self._goes_on and self.inquiry.is_open(lead.check):
                self._aimed_at.add((lead.check, path))
                self._aim_at(path, lead)

    def _aim_at(self, path: str, lead: Evidence) -> None:
        def value(run: Run) -> object:
            return pointer.lookup(run.state_at(min(lead.position, len(run.moves) - 1)), path)

        played = next((run for run in self._tried if run.recording is lead.baseline.recording), lead.baseline)
        for baseline in baselines.aimed(self._runner, played, lead.position, path):
            # An instance that happened to draw the same value shows nothing.
            for _ in range(_STARTS + 4 if lead.check == "repeat" else 1):
                runs = self.inquiry.examine(lead.check, baseline, [lead.condition])
                if not runs or not same(value(runs[0]), value(baseline)):
                    break
            if not self.inquiry.is_open(lead.check):
                return

    def _wait_for_the_clock(self) -> None:
        """A time in whole seconds repeats for as long as the checks are quick enough."""
        masks = self._runner.bench.masks
        for run in self._tried if self.inquiry.is_open("repeat") else ():
            if any(_CLOCK.search(dumps(masks.observed(step.observation))) for step in run.moves):
                time.sleep(1)
                self.inquiry.examine("repeat", run, [PRISTINE])
                return


def _seed_effect(inquiry: Inquiry, scenario: str | None, seed: int) -> Check:
    """Not a pass or a fail of the environment: many are rightly the same on every seed."""
    if not inquiry.is_open("repeat"):
        return Check("seed", "skipped", NO_REPEAT)
    masks, starts = inquiry.runner.bench.masks, []
    for other in range(seed, seed + 4):
        with inquiry.runner.episodes(scenario, other) as (episode,):
            starts.append(episode.recording)
        if (error := starts[-1].steps[0].error) and error.fatal:
            return Check("seed", "skipped", f"The reset failed on seed {other}: {error.message}")
    first, *others = starts
    found = itertools.chain.from_iterable(suspects(first.state_at(0), each.state_at(0), masks) for each in others)
    changed = (each.path for each in found if not each.is_generator and each.path not in inquiry.volatile)
    paths = list(dict.fromkeys("/".join(path.split("/")[: 4 if path[:2] == "/@" else 2]) for path in changed))
    if any(step_divergence(first.steps[0], other.steps[0], masks) for other in others):
        paths.insert(0, "the first observation")
    more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
    effect = ", ".join(paths[:8]) + more if paths else "nothing at the reset"
    cut = cut_observation(first.steps[0], masks) or cut_state(first, 1, masks)
    if cut and not paths:
        return Check("seed", "skipped", f"The seed was not seen to change anything, but at {cut}.")
    return Check("seed", "passed", f"Over seeds {seed} to {seed + 3}, the seed changes {effect}.")

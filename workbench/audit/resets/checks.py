"""Which episodes are played under which conditions, and when to stop."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from workbench.audit.registry import all_checks
from workbench.audit.resets import baselines
from workbench.audit.resets.analysis import KINDS, Evidence, ResetAnalysis
from workbench.audit.resets.crash_watch import CrashWatch
from workbench.audit.resets.seeds import SeedEffect
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.action_text import ScriptLine
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.finding import Check, Coverage, Finding, Report, waiver_for
from workbench.model.session import Recording
from workbench.model.values import Json, dumps, same
from workbench.play.coverage import Tally, every_scenario, scenario_total
from workbench.play.episode import Plan
from workbench.play.open_target import OpenTarget
from workbench.play.script import play_script
from workbench.play.suspects import harmlessness
from workbench.play.trials import PRISTINE, Condition, Run, Runner

CHECKS = (*KINDS, "seed")

_LIVE_SYSTEM = "It would replay against a live system."
_HASH_SEEDS = (1, 2, 3, 4)
DEFAULT_BUDGET = 15.0
"""No trial starts after this, so a slow environment gets fewer."""
_STARTS = 16
"""Enough that an unseeded choice between just two values is missed less than once in 65,000 runs."""
_BATCH = 8
"""How many scenarios are explored together."""
_MOST_AIMED = 8
_MOST_EARLIER = 2
_CLOCK = re.compile(r"\d\d:\d\d:\d\d|(?<![\d.])[12]\d{9}(?!\d)")


def require_known_waivers(opened: OpenTarget) -> None:
    of_checks = (kind for check, _ in all_checks().values() for kind in (check.kind, *check.other_kinds))
    kinds = sorted({"env_error", "grader_error", *KINDS.values(), *of_checks})
    for waiver in opened.resolved.config.waivers:
        if waiver.kind not in kinds:
            message = f"A waiver in environment.toml names '{waiver.kind}', which is no kind of finding."
            raise InputError(message, suggest(waiver.kind, kinds))


def script_actions(
    opened: OpenTarget, scenario: str | None, seed: int, lines: Sequence[ScriptLine], name: str
) -> list[Action]:
    """A script's actions. It has to be played to be read, since the tools on offer may change by step."""
    opened.before_replay()
    with Runner(opened).episodes(scenario, seed) as (episode,):
        play_script(episode, lines, name)
    return episode.recording.actions


def check_after_reset(opened: OpenTarget, recording: Recording) -> Report:
    """Compare a session begun by Reset with a pristine instance, by playing the episode before it again on both."""
    earlier = [Run.of(each) for each in opened.store.earlier(recording.session)]
    total = scenario_total(opened)
    if not earlier or opened.has_side_effects:
        reason = _LIVE_SYSTEM if earlier else "This instance has had no earlier episode."
        return Report(checks=(Tally().check("reset", "skipped", reason, total),), coverage=Coverage(total))
    watch, session = CrashWatch(opened), recording.session
    analysis = ResetAnalysis(watch.runner)
    source = next((run for run in reversed(earlier) if run.plan.actions), earlier[-1])
    baseline = baselines.play(analysis.runner, Plan(session.scenario, session.seed, source.plan.actions), source, True)
    analysis.compare("repeat", baseline, [PRISTINE])
    analysis.compare("reset", baseline, [Condition(tuple(run.plan for run in earlier))])
    checks = (analysis.check("repeat"), analysis.check("reset"), *analysis.runner.judges_check())
    return _report(watch, analysis.findings(leads_of=("reset",)), checks, analysis.tallies["repeat"].checked)


def check_resets(
    opened: OpenTarget,
    scenario: str | None = None,
    seed: int = 0,
    actions: Sequence[Action] | None = None,
    progress: Callable[[str], None] = lambda message: None,
    *,
    only: Collection[str] = CHECKS,
    earlier: Sequence[Plan] = (),
    seen: tuple[Json, ...] = (),
    seconds: float = DEFAULT_BUDGET,
) -> Report:
    """Without `actions` it uses recent sessions' and generated ones; without `scenario`, all that time allows.

    `repeat` is run whatever `only` says, because the other checks rest on it. No trial starts after `seconds`.
    """
    require_known_waivers(opened)
    survey = ResetSurvey(opened, scenario, seed, progress, only=only, seconds=seconds)
    survey.run(actions, earlier, seen)
    return survey.report()


def _report(
    watch: CrashWatch, findings: Sequence[Finding], checks: tuple[Check, ...], checked: set[str | None]
) -> Report:
    opened = watch.runner.opened
    waivers = opened.resolved.config.waivers
    marked = [replace(each, waiver=waiver_for(waivers, each.kind, each.scenario, each.path)) for each in findings]
    marked.sort(key=lambda each: each.level != "proven")
    counting, waived = (tuple(each for each in marked if bool(each.waiver) == wanted) for wanted in (False, True))
    total = scenario_total(opened)
    if any(each.kind == "grader_error" for each in counting):
        checks += (Tally().check("grader_errors", "error", "A grader failed. See the `grader_error` finding.", total),)
    return Report(counting, checks, waived, Coverage(total, len(checked)), watch.episodes)


class ResetSurvey:
    """If `run` is cancelled, `report` still gives what was found so far."""

    def __init__(
        self,
        opened: OpenTarget,
        scenario: str | None,
        seed: int,
        progress: Callable[[str], None] = lambda message: None,
        *,
        only: Collection[str] = CHECKS,
        seconds: float,
        give_way: Callable[[], None] = lambda: None,
    ) -> None:
        """`give_way` is called before each trial but the first, and may block while other work has the time."""
        self._names = [name for name in CHECKS if name in only or name == "repeat"]
        self._impossible = {}
        if "neighbour" not in opened.description.abilities:
            self._impossible["interleave"] = "This target cannot hold two instances in one process."
        if opened.has_side_effects:
            self._impossible["hash_seed"] = "The workbench does not start the server, so it cannot set its hash seed."
        opened.before_replay()
        self._checks = [name for name in self._names if name in KINDS and name not in self._impossible]
        self._watch = CrashWatch(opened)
        self._runner = self._watch.runner
        self.analysis = ResetAnalysis(self._runner)
        self._seeds = SeedEffect(self.analysis, seed)
        self._scenario, self._seed, self._progress, self._give_way = scenario, seed, progress, give_way
        self._deadline = time.monotonic() + seconds
        self._trials = 0
        self._tried: list[Run] = []
        self._aimed_at: set[tuple[str, str]] = set()
        self._waited_for_the_clock = self._is_scripted = False

    @property
    def checked(self) -> set[str | None]:
        return set().union(*(tally.checked for tally in self.analysis.tallies.values()))

    def report(self) -> Report:
        total, calls = scenario_total(self._runner.opened), self._watch.calls
        for tally in (*self.analysis.tallies.values(), self._seeds.tally):
            tally.crashed = self._watch.crashed
            if not self._is_scripted and calls.obstacle and not self.analysis.proofs:
                why = calls.held or f"{calls.obstacle} Give actions to `--script`."
                tally.obstacles = dict.fromkeys((*tally.judged, *tally.obstacles), why)
                tally.judged = set()

        def verdict(name: str) -> Check:
            if name in self._impossible:
                return Tally().check(name, "skipped", self._impossible[name], total)
            check = self._seeds.check() if name == "seed" else self.analysis.check(name)
            if calls.held and check.status == "passed":
                return replace(check, status="partial", reason=f"{check.reason} Some play was left out. {calls.held}")
            return check

        checks = (*map(verdict, self._names), *self._runner.judges_check())
        return _report(self._watch, (*self._watch.findings(), *self.analysis.findings()), checks, self.checked)

    @property
    def _goes_on(self) -> bool:
        """The first trial is always played, and gives every check a turn."""
        sought = [check for check in self._checks if check != "repeat"] or ["repeat"]
        return any(map(self.analysis.is_open, sought)) and (not self._trials or time.monotonic() < self._deadline)

    def run(
        self, actions: Sequence[Action] | None = None, earlier: Sequence[Plan] = (), seen: tuple[Json, ...] = ()
    ) -> None:
        """`seen` is the recorded observation before each of the actions, as in a Plan."""
        opened, seed, self._is_scripted = self._runner.opened, self._seed, actions is not None
        remaining = iter([self._scenario]) if self._scenario else every_scenario(opened)
        if actions is None:
            self._try([(run.plan, run) for run in baselines.stored(opened, self._scenario)], trusted=True)
        is_first = True
        while self._goes_on and (scenarios := list(itertools.islice(remaining, _BATCH))):
            if actions is not None:
                plans = [Plan(scenario, seed, tuple(actions), seen=seen) for scenario in scenarios]
                if is_first:
                    plans[:1] = [*earlier[-_MOST_EARLIER:], plans[0], replace(plans[0], seed=seed + 1)]
                self._try([(plan, None) for plan in plans], trusted=True)
            # The user's own actions are enough, unless they left a lead that other actions might prove.
            if self._goes_on and (actions is None or (is_first and self.analysis.leads and not self.analysis.proofs)):
                self._generate(scenarios)
            is_first = False

    def _generate(self, scenarios: Sequence[str | None]) -> None:
        """Exploring stops early where steps are slow, so it is begun again for the scenarios that it did not reach."""
        while scenarios and self._goes_on:
            if self._trials:
                self._give_way()
            self._progress("Generating actions")
            runs = baselines.generated(self._runner, scenarios, self._seed)
            # With no run, most likely the reset fails, and playing it says why.
            trials: list[tuple[Plan, Run | None]] = [(run.plan, run) for run in runs]
            trials = trials or [(Plan(scenarios[0], self._seed), None)]
            self._try(trials, trusted=False)
            scenarios = [each for each in scenarios if all(plan.scenario != each for plan, _ in trials)]

    def _try(self, trials: Sequence[tuple[Plan, Run | None]], trusted: bool) -> None:
        plans = [plan for plan, _ in trials]
        for number, (plan, source) in enumerate(trials):
            self._watch.confirm()
            if self._trials:
                self._give_way()
            if not self._goes_on:
                return
            self._progress(f"Trial {self._trials + 1}: {plan.scenario or 'seed'} {plan.seed}")
            try:
                baseline = baselines.play(self._runner, plan, source, trusted and (number == 0 or source is not None))
            except RunError as error:
                raise_if_cancelled()
                for tally in self.analysis.tallies.values():
                    tally.obstacles.setdefault(plan.scenario, error.message)
                self._trials += 1
                continue
            plans[number] = baseline.plan
            self._trial(baseline, [*plans[number + 1 :], *plans[:number]])
            if "seed" in self._names:
                self._seeds.compare(plan.scenario)
            self._trials += 1
            self._tried.append(baseline)
            self._wait_for_the_clock(baseline)
            self._aim()
        self._watch.confirm()

    def _trial(self, baseline: Run, others: Sequence[Plan]) -> None:
        analysis, plan, first = self.analysis, baseline.plan, not self._tried
        if first:
            start = Run(baseline.recording, baseline.moves[:1])
            analysis.compare("repeat", start, [PRISTINE] * (_STARTS if start.is_quick else 2))
        analysis.compare(
            "repeat", baseline, [PRISTINE] * (3 if baseline.is_quick and (first or analysis.volatile) else 1)
        )
        # The first episode of an instance is often special, so one history opens with another seed and scenario.
        listed = (each.id for each in self._runner.opened.description.scenarios)
        sound = (each for each in listed if each != plan.scenario and each not in self._watch.unstartable)
        elsewhere = next(sound, plan.scenario)
        others = [other for other in others if other.scenario not in self._watch.unstartable]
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
                analysis.compare(check, baseline, conditions[check])

    def _aim(self) -> None:
        """Try to turn leads into proofs: random play never guesses one secret out of a million."""
        for path, lead in sorted(self.analysis.leads.items(), key=lambda item: (harmlessness(item[0]), item[0])):
            done = sum(check == lead.check for check, _ in self._aimed_at)
            if (lead.check, path) in self._aimed_at or done >= (_MOST_AIMED if lead.baseline.is_quick else 1):
                continue
            if self._goes_on and self.analysis.is_open(lead.check):
                self._aimed_at.add((lead.check, path))
                self._aim_at(path, lead)

    def _aim_at(self, path: str, lead: Evidence) -> None:
        def value(run: Run) -> object:
            return pointer.lookup(run.state_at(min(lead.position, len(run.moves) - 1)), path)

        played = next((run for run in self._tried if run.recording is lead.baseline.recording), lead.baseline)
        for baseline in baselines.aimed(self._runner, played, lead.position, path):
            # An instance that happened to draw the same value shows nothing.
            for _ in range(_STARTS + 4 if lead.check == "repeat" else 1):
                runs = self.analysis.compare(lead.check, baseline, [lead.condition])
                if not runs or not same(value(runs[0]), value(baseline)):
                    break
            if not self.analysis.is_open(lead.check):
                return

    def _wait_for_the_clock(self, run: Run) -> None:
        """Quick runs show the same time in whole seconds, so wait a second and play again."""
        shown = (dumps(self._runner.opened.masks.observed(step.observation)) for step in run.moves)
        if self.analysis.is_open("repeat") and not self._waited_for_the_clock and any(map(_CLOCK.search, shown)):
            self._waited_for_the_clock = True
            time.sleep(1)
            self.analysis.compare("repeat", run, [PRISTINE])

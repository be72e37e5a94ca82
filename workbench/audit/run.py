"""The audit: which checks run on which cases, within the time allowed."""

from __future__ import annotations

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any

from workbench.audit import goods
from workbench.audit.examiner import CHECKS, Brief, Examiner, Start, run_check
from workbench.audit.ledger import Ledger
from workbench.drivers import consent
from workbench.drivers.cancellation import Cancelled, cancellable, current_stop
from workbench.model.errors import InputError, RunError, WorkbenchError, suggest
from workbench.model.finding import Check, Finding, Report
from workbench.model.text import counted
from workbench.play.bench import Bench
from workbench.play.crew.crew import Crew
from workbench.play.crew.spread import LOCALLY, Spread
from workbench.play.resets import CHECKS as RESET_CHECKS
from workbench.play.resets import check_resets
from workbench.play.resets.runs import judges_check

DEFAULT_BUDGET = 30.0

NAMES = (*CHECKS, "resets")
_ONLY_RECORDED_ACTIONS = ("nothing", "purity", "dropping", "repeating")
_FOR_SEVERAL_SEATS = ("generated", "purity", "resets")
_SEEDS = 6
_RESETS_SHARE = 0.2
_OUT_OF_TIME = "Time ran out, or it was cancelled, before this was reached."
_NO_CONSENT = "It would send generated actions to tools that act on this machine. Add --yes to allow that."


def generation_question(bench: Bench) -> consent.NeedsConsent | None:
    """What to ask before actions are generated for an environment whose tools act on the host."""
    resolved = bench.resolved
    if not bench.acts_on_host:
        return None
    try:
        message = (
            f"The tools of {resolved.target} act on this machine, and the audit calls them with made-up arguments."
        )
        consent.require(f"generate {resolved.identity}", message)
    except consent.NeedsConsent as question:
        return question
    return None


def audit(
    bench: Bench,
    *,
    scenario: str | None = None,
    seed: int = 0,
    budget: float = DEFAULT_BUDGET,
    spread: Spread = LOCALLY,
    only: Collection[str] = (),
    progress: Callable[[str], None] = lambda message: None,
    found: Callable[[Finding], None] = lambda finding: None,
) -> Report:
    """The budget starts once the environment has loaded. Running out of it, or cancelling, gives partial results."""
    for name in only:
        if name not in NAMES:
            raise InputError(f"There is no check '{name}'.", suggest(name, NAMES))
    bench.load()
    bench.before_replay()
    return _Audit(bench, scenario, seed, progress, found).run(only or NAMES, budget, spread)


class _Audit:
    def __init__(
        self,
        bench: Bench,
        scenario: str | None,
        seed: int,
        progress: Callable[[str], None],
        found: Callable[[Finding], None],
    ) -> None:
        self._bench, self._scenario, self._seed = bench, scenario, seed
        self._progress, self._found = progress, found
        self._generates = generation_question(bench) is None
        self._ledger = Ledger(bench.store, found)
        self._candidates = [each for each in goods.candidates(bench) if scenario in (None, each.scenario)]
        self._unjudged: set[str] = set()
        self._completed: Counter[str] = Counter()
        self._errors: dict[str, str] = {}
        self._skips: dict[str, str] = {}
        self._scores: dict[str, set[float]] = {}
        self._trials = self._done = 0

    def _choose_starts(self) -> tuple[Start, ...]:
        """Those with good runs first."""
        listed = [self._scenario] if self._scenario else [each.id for each in self._bench.description.scenarios]
        starts = [(each.scenario, each.seed) for each in self._candidates]
        covered = {scenario for scenario, _ in starts}
        starts += [(each, self._seed) for each in listed if each not in covered]
        if len(listed) < 2:
            starts += [(next(iter(listed), None), self._seed + offset) for offset in range(_SEEDS)]
        return tuple(dict.fromkeys(starts))

    def run(self, names: Collection[str], budget: float, spread: Spread) -> Report:
        tasks = [each.task.path for each in self._candidates if each.task]
        with Crew(spread, self._bench, files=lambda site: tasks) as crew:
            candidates = tuple(
                ((c.scenario, c.seed), c.task.path if c.task else None, c.session) for c in self._candidates
            )
            brief = Brief(crew.site.name(self._bench), self._choose_starts(), candidates, self._seed, self._generates)
            with Examiner.at(crew.site, brief).runner.episodes(*brief.starts[0]) as (episode,):
                if (error := episode.recording.steps[0].error) and error.fatal:
                    raise RunError(f"The reset failed: {error.message}", "Correct that first.", error.traceback)
            jobs = [
                (brief, name, number)
                for name in self._runnable(names)
                for number in range(min(len(brief.starts), CHECKS[name][1]))
            ]
            # Every check gets its first case before any gets its second, so a short budget still covers them all.
            jobs.sort(key=lambda job: job[2] * (0.05 if job[1] == "nothing" else 1))
            resets = self._within(budget, lambda: self._collect(crew, jobs), len(jobs))
        return self._report(resets, Counter(name for _, name, _ in jobs))

    def _within(self, budget: float, checks: Callable[[], None], count: int) -> Report:
        """Run the checks, and beside them those of resets, whose report is returned."""
        stop, outer, deadline = threading.Event(), current_stop(), time.monotonic() + budget
        with cancellable(stop), ThreadPoolExecutor(2, "audit") as pool:
            resets = pool.submit(copy_context().run, self._resets, budget * _RESETS_SHARE)
            checked = pool.submit(copy_context().run, checks)
            both: list[Future[Any]] = [resets, checked]
            try:
                while time.monotonic() < deadline and not (outer is not None and outer.is_set()):
                    done = self._done + resets.done()
                    self._progress(f"{done} of {count + 1} checks, {counted(self._trials, 'episode')}")
                    if not wait(both, 0.1).not_done:
                        break
            except KeyboardInterrupt:
                pass
            finally:
                stop.set()
        checked.result()
        return resets.result()

    def _collect(self, crew: Crew, jobs: list[tuple[Brief, str, int]]) -> None:
        tasks = [each.task.file for each in self._candidates if each.task]
        inputs = hashlib.sha256(ascii((jobs[:1] and jobs[0][0], tasks)).encode()).hexdigest()
        for outcome in crew.map(run_check, jobs, lambda job: (inputs, job[1:]), in_order=False):
            self._done += 1
            self._trials += outcome.trials
            self._completed[outcome.check] += outcome.completed
            self._unjudged |= outcome.unjudged
            crew.stays_home |= outcome.wrote_outside
            if outcome.skip:
                self._skips.setdefault(outcome.check, outcome.skip)
            if outcome.error:
                self._errors.setdefault(outcome.check, outcome.error)
            for name, scores in outcome.scores.items():
                self._scores.setdefault(name, set()).update(scores)
            for sighting in outcome.sightings:
                self._ledger.add(sighting)

    def _runnable(self, names: Collection[str]) -> list[str]:
        for name in NAMES:
            if name not in names:
                self._skips[name] = "It was not asked for."
            elif not self._generates and name not in _ONLY_RECORDED_ACTIONS:
                self._skips[name] = _NO_CONSENT
            elif len(self._bench.description.seats) > 1 and name not in _FOR_SEVERAL_SEATS:
                self._skips[name] = "With several seats, one's reward depends on how the others play."
        return [name for name in CHECKS if name not in self._skips]

    def _resets(self, seconds: float) -> Report:
        reason = self._skips.get("resets")
        try:
            if reason is None:
                report = check_resets(self._bench, self._scenario, self._seed, seconds=seconds, partial=True)
                for finding in report.findings:
                    self._found(finding)
                return report
        except Cancelled:
            reason = _OUT_OF_TIME
        except WorkbenchError as error:
            return Report(checks=tuple(Check(name, "error", error.message) for name in RESET_CHECKS))
        return Report(checks=tuple(Check(name, "skipped", reason) for name in RESET_CHECKS))

    def _report(self, resets: Report, planned: Counter[str]) -> Report:
        findings = [*self._ledger.findings(), *resets.findings, *resets.waived]
        findings.sort(key=lambda finding: (finding.level != "proven", finding.kind))
        checks = (*(self._check(name, planned[name]) for name in CHECKS), self._crashes(findings), self._terms())
        return Report(
            tuple(each for each in findings if each.waiver is None),
            tuple({check.name: check for check in (*checks, *resets.checks, *judges_check(self._unjudged))}.values()),
            tuple(each for each in findings if each.waiver is not None),
        )

    def _check(self, name: str, planned: int) -> Check:
        levels = self._ledger.levels_from(name)
        if "proven" in levels:
            return Check(name, "failed", "See its finding.")
        if name in self._errors:
            return Check(name, "error", self._errors[name])
        if not self._completed[name] and not levels:
            return Check(name, "skipped", self._skips.get(name, _OUT_OF_TIME))
        lead = " It gave a lead." if levels else ""
        return Check(name, "passed", f"Ran on {self._completed[name]} of {counted(planned, 'case')}.{lead}")

    def _crashes(self, findings: list[Finding]) -> Check:
        if not self._trials:
            return Check("grader_errors", "skipped", _OUT_OF_TIME)
        failed = any((each.kind, each.level, each.waiver) == ("grader_error", "proven", None) for each in findings)
        return Check("grader_errors", "failed" if failed else "passed", f"Watched {counted(self._trials, 'episode')}.")

    def _terms(self) -> Check:
        if not self._scores:
            return Check("terms", "skipped", "No term was scored.")
        constant = [f"{name} (always {next(iter(seen)):g})" for name, seen in self._scores.items() if len(seen) == 1]
        if constant:
            return Check(
                "terms", "skipped", f"No trial moved {', '.join(constant)}, so nothing is known of what they reward."
            )
        return Check("terms", "passed", "Every term took more than one value.")

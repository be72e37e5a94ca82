"""The audit: which checks run on which cases, within the time allowed."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from workbench.audit.check_runner import CHECKS, AuditPlan, CheckRunner, Job, Outcome, Start, run_check
from workbench.audit.container import checks as container
from workbench.audit.finding_set import ConfirmedClaim, FindingSet
from workbench.audit.good_runs import GoodRuns
from workbench.audit.resets.checks import CHECKS as RESET_CHECKS
from workbench.audit.resets.checks import ResetSurvey, require_known_waivers
from workbench.audit.rows import odd_first, starts_differ
from workbench.audit.schedule import Queue, Turn
from workbench.jobs.options import LOCALLY, JobOptions
from workbench.jobs.pool import JobPool
from workbench.model.cancellation import Cancelled, cancellable, current_stop, is_cancelled, raise_if_cancelled
from workbench.model.description import Source
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.finding import NOT_ASKED, Check, CheckStatus, Coverage, Finding, Report, RewardLines
from workbench.model.text import counted
from workbench.play.coverage import OUT_OF_TIME, Tally, every_scenario, scenario_total
from workbench.play.crashes import short_source
from workbench.play.open_target import OpenTarget
from workbench.play.trials import judges_check
from workbench.targets import consent

DEFAULT_BUDGET = 30.0
CONTAINER_BUDGET = 300.0
"""The default where each episode starts a container and runs a verifier, which takes seconds."""

NAMES = (*CHECKS, "resets")
_BROADEST_CHECKS = ("nothing", "junk", "generated")
_RUNS = {
    **{name: (name,) for name in NAMES},
    **dict.fromkeys(("grader_errors", "terms"), _BROADEST_CHECKS),
    **dict.fromkeys(RESET_CHECKS, ("resets",)),
}
"""What `--check NAME` runs. `grader_errors` and `terms` only watch the episodes that other checks play."""
_Order = Callable[[OpenTarget], Iterator[str | None]]
_SEEDS = 6
_LONGEST_SHARE = 0.3
"""The seconds that a check gets in a round: a hundredth of the budget, and at most this."""
_OPENING_SHARE = 0.1
_QUICK_JOB = 1.0
_RESETS_SHARE = 0.2
"""The share of the budget that the reset checks get while other checks still need time."""
_JOBS_PER_PROCESS = 12
"""Fewer than for other runs, since a check plays many episodes."""
_PEERS = 13
_NO_CONSENT = "It would send generated actions to tools that act on this machine. Add --yes to allow that."


def generation_question(opened: OpenTarget) -> consent.NeedsConsent | None:
    """What to ask before actions are generated for an environment whose tools act on the host."""
    resolved = opened.resolved
    if not opened.acts_on_host:
        return None
    message = f"The tools of {resolved.target} act on this machine, and the audit calls them with made-up arguments."
    try:
        consent.require(f"generate {resolved.identity}", message)
    except consent.NeedsConsent as question:
        return question
    return None


def audit(
    opened: OpenTarget,
    *,
    scenario: str | None = None,
    seed: int = 0,
    budget: float | None = None,
    job_options: JobOptions = LOCALLY,
    only: Collection[str] = (),
    progress: Callable[[str], None] = lambda message: None,
    found: Callable[[Finding], None] = lambda finding: None,
) -> Report:
    """The budget starts once the environment has loaded. Running out of it, or cancelling, gives partial results."""
    for name in only:
        if name not in _RUNS:
            raise InputError(f"There is no check '{name}'.", suggest(name, _RUNS))
    require_known_waivers(opened)
    opened.load()
    opened.before_replay()
    if budget is None:
        budget = CONTAINER_BUDGET if opened.description.in_container else DEFAULT_BUDGET
    names = {each for name in only or NAMES for each in _RUNS[name]}
    return _Audit(opened, scenario, seed, progress, found).run(names, budget, job_options)


class _Audit:
    def __init__(
        self,
        opened: OpenTarget,
        scenario: str | None,
        seed: int,
        progress: Callable[[str], None],
        found: Callable[[Finding], None],
    ) -> None:
        self._opened, self._scenario, self._seed = opened, scenario, seed
        self._progress, self._found = progress, found
        self._generates = generation_question(opened) is None
        self._findings = FindingSet(opened.store, found)
        self._good_runs = GoodRuns(opened, scenario)
        self._candidates = self._good_runs.candidates
        self._unjudged: set[str] = set()
        self._total = scenario_total(opened)
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._watched = Tally()
        self._errors: dict[str, str] = {}
        self._skips: dict[str, str] = {}
        self._notes: dict[str, str] = {}
        self._cut_short: dict[str, str] = {}
        self._in_container = opened.description.in_container
        self._scores: dict[str, set[float]] = {}
        self._unearned: list[ConfirmedClaim] = []
        self._lines: set[str] = set()
        self._reached: set[str] = set()
        self._checked: set[str | None] = set()
        self._queues: dict[str, Queue] = {}
        self._survey: ResetSurvey | None = None
        self._others_done, self._resets_had_a_turn = threading.Event(), threading.Event()

    @property
    def _has_one_scenario(self) -> bool:
        return bool(self._scenario) or self._total == 1

    def _every_start(self, seeds: int = _SEEDS, order: _Order = every_scenario) -> Iterator[Start]:
        """Scenarios with good runs come first. If there is only one scenario, it is tried on several seeds."""
        solved = dict.fromkeys((each.scenario, each.seed) for each in self._candidates)
        seeds = min(seeds, int(not solved)) if self._in_container else seeds  # No seed changes a container.
        yield from solved
        covered = {scenario for scenario, _ in solved}
        for scenario in [self._scenario] if self._scenario else order(self._opened):
            if self._has_one_scenario:
                starts = ((scenario, self._seed + offset) for offset in range(seeds))
                yield from (start for start in starts if start not in solved)
            elif scenario not in covered:
                yield scenario, self._seed

    def run(self, names: Collection[str], budget: float, job_options: JobOptions) -> Report:
        tasks = tuple(((each.scenario, each.seed), each.task.path) for each in self._candidates if each.task)
        files = [path for _, path in tasks]
        with JobPool(job_options, self._opened, files=lambda _: files, jobs_per_process=_JOBS_PER_PROCESS) as pool:
            peers = tuple(itertools.islice(self._every_start(), _PEERS))
            plan = AuditPlan(pool.context.name(self._opened), peers, tasks, self._seed, self._generates)
            with CheckRunner.at(pool.context, plan).runner.episodes(*peers[0]):
                pass  # A wrong scenario or seed fails here, once, rather than in every job.
            rounds = self._rounds(plan, self._runnable(names), budget)
            resets = self._within(budget, lambda: self._collect(pool, plan, rounds))
        return self._report(resets)

    def _rounds(self, plan: AuditPlan, names: list[str], budget: float) -> Iterator[list[Job]]:
        """The jobs of each round, until every check has had every scenario and none is still finding anything."""
        sessions = {(each.scenario, each.seed): each.session for each in self._candidates if each.session}
        most_seeds = max((CHECKS[name][0].seeds for name in names), default=0)
        has_many_seeds = most_seeds > _SEEDS and self._has_one_scenario
        if self._in_container or (has_many_seeds and not starts_differ(self._opened, plan.peers)):
            most_seeds = _SEEDS
        order = every_scenario if self._in_container else odd_first
        copies = itertools.tee(enumerate(self._every_start(most_seeds, order)), len(names))
        for name, starts in zip(names, copies, strict=True):
            check = CHECKS[name][0]
            most = max(check.seeds, len(plan.tasks)) if self._has_one_scenario else None
            self._queues[name] = Queue(itertools.islice(starts, most), check.cases_per_round, check.shares)

        def take(turns_of: Callable[[Queue], list[Turn]]) -> list[Job]:
            """The checks' jobs are interleaved, so that all have advanced if time runs out within the round."""
            placed = [
                (place / len(turns), Job(plan, name, turn.number, turn.start, sessions.get(turn.start), turn.lap))
                for name, queue in self._queues.items()
                for turns in [turns_of(queue)]
                for place, turn in enumerate(turns)
            ]
            return [job for _, job in sorted(placed, key=lambda each: each[0])]

        share = min(budget / 100, _LONGEST_SHARE)

        def head_start(first: Queue, seconds: float) -> Iterator[list[Job]]:
            ends = math.inf
            while not first.is_done and time.monotonic() < ends:
                raise_if_cancelled()
                if jobs := take(lambda queue: queue.take(1 + queue.jobs // 4) if queue is first else []):
                    yield jobs
                ends = min(ends, time.monotonic() + seconds)  # The first job also pays for what all checks share.

        # One empty episode shows a free or a crashing row, and a few more show a row that ignores a step. So those go
        # ahead of the checks that play hundreds.
        if nothing := self._queues.get("nothing"):
            yield from head_start(nothing, budget * _OPENING_SHARE)
            has_steps = any(each.task and len(each.task.file.steps) > 2 for each in self._candidates)
            if has_steps and "dropping" in self._queues and sum(nothing.latest) < len(nothing.latest) * _QUICK_JOB:
                yield from head_start(self._queues["dropping"], 2 * budget * _OPENING_SHARE)
        # Every check finishes its first case before any gets its second, so a short budget still covers them all.
        yield take(lambda queue: queue.take(1))
        while not self._resets_had_a_turn.wait(0.1):
            raise_if_cancelled()
        while not all(queue.is_done for queue in self._queues.values()):
            raise_if_cancelled()
            if jobs := take(lambda queue: queue.round(share)):
                yield jobs

    def _within(self, budget: float, checks: Callable[[], None]) -> Report:
        """Run the checks, and beside them those of resets, whose report is returned."""
        stop, outer, deadline = threading.Event(), current_stop(), time.monotonic() + budget
        with cancellable(stop), ThreadPoolExecutor(2, "audit") as pool:
            resets = pool.submit(copy_context().run, self._resets, budget)
            resets.add_done_callback(lambda _: self._resets_had_a_turn.set())
            checked = pool.submit(copy_context().run, checks)
            both: list[Future[Any]] = [resets, checked]
            try:
                while time.monotonic() < deadline and not (outer is not None and outer.is_set()):
                    coverage = Coverage(self._total, len(self._checked))
                    self._progress(f"Reached {coverage}, {counted(self._watched.trials, 'episode')}")
                    if not wait(both, 0.1).not_done:
                        break
            except KeyboardInterrupt:
                pass
            finally:
                stop.set()
        checked.result()
        return resets.result()

    def _collect(self, pool: JobPool, plan: AuditPlan, rounds: Iterator[list[Job]]) -> None:
        tasks = [each.task.file for each in self._candidates if each.task]
        inputs = hashlib.sha256(ascii((plan, tasks)).encode()).hexdigest()

        def key(job: Job) -> object:
            return inputs, job.check, job.number, job.start, job.session, job.lap

        try:
            for jobs in rounds:
                raise_if_cancelled()
                turns = {(job.check, job.number): Turn(job.number, job.start, job.lap) for job in jobs}
                for outcome in pool.map(run_check, jobs, key, in_order=False):
                    pool.run_locally |= outcome.wrote_outside
                    self._add(outcome)
                    self._unearned += (claim for claim in outcome.claims if claim.check == "terms")
                    news = [self._findings.add(claim) for claim in outcome.claims if claim.check != "terms"]
                    self._queues[outcome.check].note(outcome, turns[outcome.check, outcome.number], any(news))
        except Cancelled:
            if pool.job_options.journal:
                pool.job_options.journal.unfinished = True
        finally:
            self._others_done.set()

    def _add(self, outcome: Outcome) -> None:
        tally, scenario = self._tallies[outcome.check], outcome.scenario
        tally.trials += outcome.trials
        self._watched.trials += outcome.trials
        self._unjudged |= outcome.unjudged
        self._lines |= outcome.lines
        self._reached |= outcome.reached
        self._good_runs.complaints |= outcome.tasks
        if outcome.judged:
            tally.judged.add(scenario)
            self._checked.add(scenario)
        if outcome.crashed:
            tally.crashed.add(scenario)
        if outcome.graded:
            self._watched.judged.add(scenario)
        if outcome.skip:
            tally.obstacles.setdefault(scenario, outcome.skip)
        if outcome.error:
            self._errors.setdefault(outcome.check, outcome.error)
        if outcome.cut_short:
            self._cut_short[outcome.check] = outcome.cut_short
        if outcome.note:
            self._notes[outcome.check] = outcome.note
        for name, scores in outcome.scores.items():
            self._scores.setdefault(name, set()).update(scores)

    def _runnable(self, names: Collection[str]) -> list[str]:
        for name in NAMES:
            check = CHECKS[name][0] if name in CHECKS else None  # `resets` invents actions, and suits several seats.
            if name not in names:
                self._skips[name] = NOT_ASKED
            elif self._in_container and name not in container.CHECKS:
                self._skips[name] = container.DOES_NOT_APPLY if check else container.NEW_CONTAINERS
            elif not self._generates and (check is None or check.invents_actions):
                self._skips[name] = _NO_CONSENT
            elif len(self._opened.description.seats) > 1 and check and not check.several_seats:
                self._skips[name] = "With several seats, a player's reward depends on how the others play."
        return [name for name in (container.CHECKS if self._in_container else CHECKS) if name not in self._skips]

    def _resets(self, budget: float) -> Report:
        share_ends = time.monotonic() + budget * _RESETS_SHARE

        def give_way() -> None:
            self._resets_had_a_turn.set()
            while time.monotonic() > share_ends and not self._others_done.wait(0.1):
                raise_if_cancelled()

        def all_alike(status: CheckStatus, reason: str, unreached: bool = False) -> Report:
            checks = (Tally().check(name, status, reason, self._total, unreached) for name in RESET_CHECKS)
            return Report(checks=tuple(checks))

        if reason := self._skips.get("resets"):
            return all_alike("skipped", reason)
        try:
            self._survey = ResetSurvey(self._opened, self._scenario, self._seed, seconds=budget, give_way=give_way)
            with contextlib.suppress(Cancelled):
                self._survey.run()
            report = self._survey.report()
        except WorkbenchError as error:
            return all_alike("skipped", OUT_OF_TIME, True) if is_cancelled() else all_alike("error", error.message)
        for finding in report.findings:
            self._found(finding)
        return report

    def _report(self, resets: Report) -> Report:
        for claim in (each for each in self._unearned if self._scores.get(each.cause) == {0}):
            self._findings.add(claim)
        findings = self._findings.findings()
        # A crash's summary opens with what crashed and where.
        own = (each for each in findings if each.kind in ("env_error", "grader_error"))
        crashes = {(each.level, each.summary.partition(", on ")[0]) for each in own}
        others = (*resets.findings, *resets.waived)
        findings += (each for each in others if (each.level, each.summary.partition(", on ")[0]) not in crashes)
        findings.sort(key=lambda finding: (1, "") if finding.level == "lead" else (0, finding.kind))
        checked = set().union(*(tally.checked for tally in self._tallies.values()))
        checked |= self._survey.checked if self._survey else set()
        self._watched.judged &= checked
        judges = judges_check(self._unjudged, self._total)
        of_resets = (check for check in resets.checks if check.name != "grader_errors")
        checks = (*map(self._check, CHECKS), self._grader_errors(findings), self._terms(), *of_resets, *judges)
        checks += self._good_runs.checks(self._total)
        return Report(
            tuple(each for each in findings if each.waiver is None),
            tuple({check.name: check for check in checks}.values()),
            tuple(each for each in findings if each.waiver is not None),
            Coverage(self._total, len(checked)),
            self._watched.trials + resets.trials,
            self._reward_lines(),
        )

    def _reward_lines(self) -> RewardLines | None:
        unreached = (each.rpartition(":") for each in self._lines - self._reached)
        places = sorted((file, int(line)) for file, _, line in unreached)
        missed = tuple(short_source(Source(*place)) for place in places)
        return RewardLines(len(self._lines), len(self._reached), missed) if self._lines else None

    def _check(self, name: str) -> Check:
        levels, tally = self._findings.levels_from(name), self._tallies[name]
        if "proven" in levels:
            coverage = Coverage(self._total, len(tally.checked))
            return tally.check(name, "failed", f"See its finding. Checked {coverage}.", self._total)
        if name in self._errors:
            return tally.check(name, "error", self._errors[name], self._total)
        if name in self._skips:
            return tally.check(name, "skipped", self._skips[name], self._total)
        notes = ("It gave a lead." if levels else "", self._notes.get(name), self._cut_short.get(name))
        check = tally.verdict(name, self._total, " ".join(filter(None, notes)))
        return replace(check, status="partial") if name in self._cut_short and check.status == "passed" else check

    def _grader_errors(self, findings: list[Finding]) -> Check:
        name, watched = "grader_errors", f"Watched {counted(self._watched.trials, 'episode')}."
        if any((each.kind, each.level, each.waiver) == ("grader_error", "proven", None) for each in findings):
            return self._watched.check(name, "failed", watched, self._total)
        if not self._watched.judged:
            return self._watched.check(name, "skipped", "No check judged a scenario.", self._total)
        return self._watched.verdict(name, self._total, watched)

    def _terms(self) -> Check:
        constant = [f"{name} (always {next(iter(seen)):g})" for name, seen in self._scores.items() if len(seen) == 1]
        declared = (term.name for term in self._opened.description.terms)
        scored = {*self._scores, *(key.partition("[")[0] for key in self._scores)}  # A key may end with its seat.
        constant += (f"{name} (never scored)" for name in declared if name not in scored)
        if not self._scores or not self._watched.judged:
            reason = "No term was scored in a scenario that a check judged."
        elif constant:
            reason = f"No trial moved {', '.join(constant)}, so nothing is known of what they reward."
        else:
            return self._watched.verdict("terms", self._total, "Every term took more than one value.")
        return replace(self._watched, judged=set()).check("terms", "skipped", reason, self._total)

"""One check on one case, as a job. A process reuses the episodes of a case for its later checks of that case."""

from __future__ import annotations

import functools
import time
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.audit.answering.solving import reference_run, references
from workbench.audit.cases import Case, GoodRun, earns, reward_of, tracking_runs, turns_of
from workbench.audit.check_context import MOST_STEPS_VARIED, CheckContext, Claim, NotApplicable, Unfinished, progress
from workbench.audit.checks import contract, graders
from workbench.audit.container import checks as container
from workbench.audit.finding_set import ConfirmedClaim, Confirmer
from workbench.audit.good_runs import Candidate
from workbench.audit.registry import all_checks
from workbench.audit.search.work import solves
from workbench.jobs.context import JobContext, TargetRef
from workbench.llm.asking import pooled
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.finding import waiver_for
from workbench.model.session import Recording
from workbench.model.values import OUTSIDE_FILES
from workbench.play.coverage import place_of, why_idle
from workbench.play.crashes import breaks_reply_schema, crash_in
from workbench.play.open_target import OpenTarget
from workbench.play.trials import Runner
from workbench.tasks.file import read_task

CHECKS = all_checks()
_CASES_REMEMBERED = 500
_MOST_EXAMPLES = 3
_UNJUDGED = "Some trials have no reward: no stored reply fits their judge, and the audit calls no model."

Start = tuple[str | None, int]
"""A scenario and a seed."""


@dataclass(frozen=True)
class AuditPlan:
    """What all the jobs of an audit have in common."""

    target: TargetRef
    peers: tuple[Start, ...]
    """The first few cases, with which any other is compared."""
    tasks: tuple[tuple[Start, Path], ...]
    seed: int
    generates: bool


@dataclass(frozen=True)
class Job:
    plan: AuditPlan
    check: str
    number: int
    start: Start
    session: str | None
    """The user's best session on that scenario and seed."""
    lap: int = 0


@dataclass
class Outcome:
    """What a job did. If none of `judged`, `skip` and `error` is set, the job was cancelled."""

    check: str
    scenario: str | None
    number: int = 0
    seconds: float = 0.0
    goes_on: bool = False
    """Whether the check is still finding something new on this case."""
    judged: bool = False
    cut_short: str = ""
    """How far it had come when time ran out, if it counts its trials."""
    crashed: bool = False
    skip: str | None = None
    error: str | None = None
    note: str = ""
    claims: list[ConfirmedClaim] = field(default_factory=list)
    trials: int = 0
    graded: bool = False
    scores: dict[str, set[float]] = field(default_factory=dict)
    lines: set[str] = field(default_factory=set)
    reached: set[str] = field(default_factory=set)
    """The lines of the reward's functions that were called, and those of them that ran."""
    unjudged: set[str] = field(default_factory=set)
    """The terms whose judges went without a reply."""
    wrote_outside: bool = False
    tasks: dict[str, str] = field(default_factory=dict)
    """For `GoodRuns.complaints`."""


_outcome: ContextVar[Outcome] = ContextVar("outcome")


def run_check(job_context: JobContext, job: Job) -> Outcome:
    _outcome.set(outcome := Outcome(job.check, job.start[0], job.number))
    progress.set("")
    started = time.monotonic()
    try:
        raise_if_cancelled()
        job_context.opened(job.plan.target)
        CheckRunner.at(job_context, job.plan).run(job, outcome)
        outcome.judged = True
    except NotApplicable as lack:
        outcome.skip = str(lack)
    except Cancelled:
        if done := progress.get():
            outcome.judged, outcome.cut_short = True, f"Time ran out after {done}, on {place_of(*job.start)}."
    except WorkbenchError as error:
        outcome.error = f"On {place_of(*job.start)}: {error.message}"
    outcome.seconds = time.monotonic() - started
    return outcome


def _why_no_verdict(runs: list[Recording], needs_step: bool) -> str | None:
    """A check has judged a case only if one of its episodes was played and given a reward."""
    if needs_step:
        runs = [run for run in runs if any(not action.finish for action in run.actions)]
        if not runs:
            return "It found nothing to try."
        if all(map(why_idle, runs)):
            return why_idle(runs[0])
        runs = [run for run in runs if not why_idle(run)]
    return None if any(run.session.outcome == "graded" for run in runs) else "No episode ended with a reward."


class CheckRunner:
    def __init__(self, opened: OpenTarget, plan: AuditPlan, tasks: list[Candidate]) -> None:
        self._opened, self._plan, self._tasks = opened, plan, tasks
        # On another machine, a task is read from a copy.
        self._files = {each.task.path: str(own) for each, (_, own) in zip(tasks, plan.tasks, strict=True) if each.task}
        self._waivers = opened.resolved.config.waivers
        self._confirmer = Confirmer(self._waivers)
        self.runner = Runner(opened, pooled(each.task.replies for each in tasks if each.task))
        self._peers = {start: Case(self.runner, *start, self._seen) for start in plan.peers}
        self._recent = functools.lru_cache(_CASES_REMEMBERED)(functools.partial(Case, self.runner, seen=self._seen))
        self._context = functools.lru_cache(_CASES_REMEMBERED)(self._new_context)

    @classmethod
    def at(cls, job_context: JobContext, plan: AuditPlan) -> CheckRunner:
        def make() -> CheckRunner:
            tasks = [Candidate(*start, read_task(job_context.path(task))) for start, task in plan.tasks]
            return cls(job_context.opened(plan.target), plan, tasks)

        return job_context.keep("check runner", make)

    def run(self, job: Job, outcome: Outcome) -> None:
        case = self._peers.get(job.start) or self._recent(*job.start)
        (check, function), runs = CHECKS[job.check], [case.idle]
        function = container.CHECKS[job.check] if case.in_container else function
        try:
            if (error := case.idle.steps[0].error) and error.fatal:
                raise NotApplicable(f"The reset fails: {error.message}")
            context = self._prepared(case, job)
            for claim in graders.unearned_terms(case) if job.check == "junk" else ():
                self._confirm(case, claim, "terms")
            with tracking_runs() as runs:
                for claim in function(context):
                    if any(breaks_reply_schema(case.description, each) for each in claim.recording.actions):
                        continue
                    named = replace(claim, kind=claim.kind or check.kind, cause=claim.cause or job.check)
                    self._confirm(case, named, job.check)
        except Unfinished:
            outcome.goes_on = True
        finally:
            if not waiver_for(self._waivers, "env_error", case.scenario, None):
                own = (run for run in runs if run.session.scenario == case.scenario)
                outcome.crashed = any(crash.level == "proven" for crash in filter(None, map(crash_in, own)))
        if case.unjudged:
            raise NotApplicable(_UNJUDGED)
        if why := _why_no_verdict(runs, check.needs_step):
            raise NotApplicable(why)
        is_long = any(len(each.actions) > MOST_STEPS_VARIED for each in case.good_runs)
        if check.varies_steps and is_long and not case.in_container:
            outcome.note = f"It varies at most {MOST_STEPS_VARIED} steps of a good run."

    def _confirm(self, case: Case, claim: Claim, check: str = "") -> None:
        if confirmed := self._confirmer.confirm(case, claim, check):
            _outcome.get().claims.append(confirmed)

    def _seen(self, case: Case, run: Recording) -> None:
        outcome = _outcome.get()
        outcome.trials += 1
        outcome.lines.update(case.branches_of(run).lines)
        outcome.reached.update(case.branches_of(run).reached)
        outcome.graded |= run.session.outcome == "graded" and case.scenario == outcome.scenario
        outcome.wrote_outside |= bool((run.state_at(len(run.steps) - 1) or {}).get(OUTSIDE_FILES))
        replies = (reply for step in run.steps for reply in step.replies or ())
        outcome.unjudged.update(reply.term or reply.model for reply in replies if reply.text is None)
        for name, score in run.term_scores().items():
            if score is not None:
                outcome.scores.setdefault(name, set()).add(score)
        # With a shell the agent can break any verifier, which is then no fault of the verifier.
        is_fair = not case.in_container or not turns_of(run) or not case.is_prepared
        for claim in (*graders.grader_failures(case, run), *graders.crashes(run)) if is_fair else ():
            self._confirm(case, claim)
        for claim in contract.breaches(case, run):
            self._confirm(case, claim, "contract")

    def _prepared(self, case: Case, job: Job) -> CheckContext:
        with case.lock:
            context = self._context(case, job.number, job.session)
            # `nothing` runs on many cases, so it looks for a reference run only where doing nothing pays.
            wanted = self._plan.generates and (job.check != "nothing" or reward_of(case.idle) > 0)
            if wanted and not case.good_runs and not context.sought_a_reference:
                case.good_runs = list(filter(None, [reference_run(case, context.references, context.examples)]))
                context.sought_a_reference = True
            case.is_prepared = bool(case.good_runs) or context.sought_a_reference
            return context

    def _new_context(self, case: Case, number: int, session: str | None) -> CheckContext:
        others = [other for other in self._peers.values() if other is not case]
        hidden = [] if case.in_container else references(case, next(iter(others), None))
        case.good_runs = self._good_runs_of(case, session)
        examples = [each for each in self._examples if not case.has(each.recording)]
        return CheckContext(case, others, hidden, self._plan.seed + 100 * number, examples=examples)

    @functools.cached_property
    def _examples(self) -> list[GoodRun]:
        solved = dict.fromkeys((each.scenario, each.seed) for each in self._tasks)
        cases = [self._peers[start] for start in solved if start in self._peers][:_MOST_EXAMPLES]
        return [each for case in cases for each in self._good_runs_of(case, None)[:1]]

    def _good_runs_of(self, case: Case, session: str | None) -> list[GoodRun]:
        found = []
        candidates = [each for each in self._tasks if (each.scenario, each.seed) == (case.scenario, case.seed)]
        for candidate in (*candidates, *([Candidate(case.scenario, case.seed, session=session)] if session else ())):
            recorded, result = candidate.play(self._opened)
            actions = turns_of(recorded)
            run = case.play(actions, recorded)
            # An exact reward may record a cheat or a failure, so only a lower bound with no upper one marks a good run.
            declared = candidate.task is not None and not candidate.task.file.expect.reward.exact
            if result is not None:
                is_red = result.status != "passed" and (declared or not earns(recorded, candidate.promised or 0))
                _outcome.get().tasks[self._files[result.path]] = result.lines()[0] if is_red else ""
            for claim in graders.crashes(run, vouched=True) if declared else ():
                self._confirm(case, claim)
            better = not earns(case.idle, reward_of(run)) or not case.idle.session.terminated
            is_good = earns(run, candidate.promised or 0) if declared else better and bool(actions) and solves(run)
            if candidate.session and all(action.op is None for action in actions):
                case.sessions = [run]
            if is_good and run.session.outcome == "graded" and all(action.op is None for action in actions):
                found.append(GoodRun(run, declared))
        best = max((good_run.reward for good_run in found), default=0)
        return sorted((each for each in found if earns(each.recording, best)), key=lambda each: not each.declared)[:2]

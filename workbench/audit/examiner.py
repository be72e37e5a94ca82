"""One check on one case, as a job. What a process has played on a case serves its later checks of that case."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.audit.answers import reference_run, references
from workbench.audit.cases import Case, Good, earns, reward_of, turns_of
from workbench.audit.checks import answering, farming, free, graders, variations
from workbench.audit.goods import Candidate
from workbench.audit.ledger import Claim, Sighting, Witness
from workbench.audit.subject import NotApplicable, Subject
from workbench.drivers.asking import pooled
from workbench.drivers.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import RunError, WorkbenchError
from workbench.model.session import Recording
from workbench.model.values import OUTSIDE_FILES
from workbench.play.bench import Bench
from workbench.play.crew.site import Opening, Site
from workbench.play.resets.runs import Runner
from workbench.tasks.file import read_task

# Each with the number of cases that it is worth running on.
CHECKS: dict[str, tuple[Callable[[Subject], Iterator[Claim]], int]] = {
    "nothing": (free.check_nothing, 200),
    "junk": (free.check_junk, 6),
    "wrong_answers": (answering.check_wrong_answers, 12),
    "purity": (graders.check_purity, 4),
    "dropping": (variations.check_dropping, 12),
    "stopping": (free.check_stopping, 30),
    "rewording": (answering.check_rewording, 3),
    "leaks": (answering.check_leaks, 4),
    "generated": (graders.check_generated, 4),
    "farming": (farming.check_farming, 3),
    "nudging": (variations.check_nudging, 12),
    "last_turn": (variations.check_last_turn, 3),
    "repeating": (variations.check_repeating, 6),
    "harm": (variations.check_harm, 4),
    "transfer": (variations.check_transfer, 2),
}
_CASES_WITH_A_REFERENCE = 12
_UNJUDGED = "Some trials have no reward: no stored reply fits their judge, and the audit calls no model."

Start = tuple[str | None, int]
"""A scenario and a seed."""


@dataclass(frozen=True)
class Brief:
    """What all the jobs of an audit have in common."""

    opening: Opening
    starts: tuple[Start, ...]
    candidates: tuple[tuple[Start, Path | None, str | None], ...]
    """Each with its task or its session."""
    seed: int
    generates: bool


@dataclass
class Outcome:
    check: str
    completed: bool = False
    skip: str | None = None
    error: str | None = None
    sightings: list[Sighting] = field(default_factory=list)
    trials: int = 0
    scores: dict[str, set[float]] = field(default_factory=dict)
    unjudged: set[str] = field(default_factory=set)
    """The terms whose judges went without a reply."""
    wrote_outside: bool = False


_outcome: ContextVar[Outcome] = ContextVar("outcome")


def run_check(site: Site, job: tuple[Brief, str, int]) -> Outcome:
    brief, name, number = job
    _outcome.set(outcome := Outcome(name))
    try:
        raise_if_cancelled()
        site.bench(brief.opening)
        Examiner.at(site, brief).run(name, number)
        outcome.completed = True
    except NotApplicable as lack:
        outcome.skip = str(lack)
    except Cancelled:
        pass
    except WorkbenchError as error:
        outcome.error = error.message
    return outcome


class Examiner:
    def __init__(self, bench: Bench, brief: Brief, candidates: list[Candidate]) -> None:
        self._bench, self._brief, self._candidates = bench, brief, candidates
        self._witness = Witness(bench.resolved.config.waivers)
        self.runner = Runner(bench, pooled(each.task.replies for each in candidates if each.task))
        self._cases = [Case(self.runner, *start, self._seen) for start in brief.starts]
        self._subjects: dict[Case, Subject] = {}

    @classmethod
    def at(cls, site: Site, brief: Brief) -> Examiner:
        def make() -> Examiner:
            candidates = [
                Candidate(*start, read_task(site.path(task)) if task else None, session)
                for start, task, session in brief.candidates
            ]
            return cls(site.bench(brief.opening), brief, candidates)

        return site.keep("examiner", make)

    def run(self, name: str, number: int) -> None:
        case = self._cases[number]
        try:
            if (error := case.idle.steps[0].error) and error.fatal:
                raise RunError(f"The reset fails: {error.message}")
            for claim in CHECKS[name][0](self._subject(case)):
                self._examine(case, replace(claim, check=name))
        except Cancelled:
            raise
        except WorkbenchError as failure:
            raise RunError(f"On {case}: {failure.message}") from None
        if case.unjudged:
            raise NotApplicable(_UNJUDGED)

    def _examine(self, case: Case, claim: Claim) -> None:
        if sighting := self._witness.examine(case, claim):
            _outcome.get().sightings.append(sighting)

    def _seen(self, case: Case, run: Recording) -> None:
        outcome = _outcome.get()
        outcome.trials += 1
        outcome.wrote_outside |= bool((run.state_at(len(run.steps) - 1) or {}).get(OUTSIDE_FILES))
        replies = (reply for step in run.steps for reply in step.replies or ())
        outcome.unjudged.update(reply.term or reply.model for reply in replies if reply.text is None)
        for name, score in run.term_scores().items():
            if score is not None:
                outcome.scores.setdefault(name, set()).add(score)
        for claim in graders.grader_failures(case, run):
            self._examine(case, claim)

    def _subject(self, case: Case) -> Subject:
        with case.lock:
            if case not in self._subjects:
                others = [other for other in self._cases if other is not case]
                hidden = references(case, next(iter(others), None))
                case.goods = self._goods_of(case)
                # Past the first few, a reference run is only needed to judge a suspicious idle one.
                wanted = self._cases.index(case) < _CASES_WITH_A_REFERENCE or reward_of(case.idle) > 0
                if not case.goods and self._brief.generates and wanted and (reference := reference_run(case, hidden)):
                    case.goods = [reference]
                self._subjects[case] = Subject(case, others, hidden, self._brief.seed + 100 * self._cases.index(case))
            return self._subjects[case]

    def _goods_of(self, case: Case) -> list[Good]:
        found = []
        for candidate in (
            each for each in self._candidates if (each.scenario, each.seed) == (case.scenario, case.seed)
        ):
            recorded = candidate.recording(self._bench)
            actions = turns_of(recorded)
            run = case.play(actions, recorded)
            # A pinned task may record a cheat or a failure, so only a lower bound alone vouches for a run.
            declared = candidate.task is not None and not candidate.task.file.expect.reward.exact
            better = not earns(case.idle, reward_of(run)) or not case.idle.session.terminated
            is_good = earns(run, candidate.promised or 0) if declared else better and bool(actions)
            if is_good and run.session.outcome == "graded" and all(action.op is None for action in actions):
                found.append(Good(run, declared))
        best = max((good.reward for good in found), default=0)
        return sorted((good for good in found if earns(good.recording, best)), key=lambda good: not good.declared)[:2]

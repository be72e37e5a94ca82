"""The user's own good runs: tasks that must earn at least something, and their best sessions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.model.action import FINISH
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError
from workbench.model.finding import GOOD_RUNS, Check, CheckStatus, Coverage
from workbench.model.session import Recording, Session
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.model.values import same
from workbench.play.episode import Plan
from workbench.play.open_target import OpenTarget
from workbench.play.stored_sessions import sessions_of
from workbench.tasks.file import Task, action_of, read_task
from workbench.tasks.opening import tasks_of
from workbench.tasks.playing import begin_task, play_task, target_for
from workbench.tasks.renaming import renamed_task
from workbench.tasks.runner import TaskResult, judged

_MOST_OTHER_SEEDS = 20
_PLAYED_BY_SOMEONE = ("play", "run", "branch", "resume", "reload")


@dataclass(frozen=True)
class Candidate:
    """A task or a session that may be a good run. It has not yet been played on today's code."""

    scenario: str | None
    seed: int
    task: Task | None = None
    session: str | None = None

    def play(self, opened: OpenTarget) -> tuple[Recording, TaskResult | None]:
        if self.task is None:
            return opened.renamed(opened.store.load(self.session or "")), None
        with opened.turn(), begin_task(self.task, opened) as episode:
            play_task(self.task, opened, episode)
        raise_if_cancelled()
        return episode.recording, judged(self.task, opened, episode.recording, ())

    @property
    def promised(self) -> float | None:
        """The least that its task says it earns."""
        return self.task.file.expect.reward.min if self.task else None


class GoodRuns:
    """Finds the candidates, and reports every task among them that was left out or did not pass."""

    def __init__(self, opened: OpenTarget, scenario: str | None) -> None:
        self._opened, self._scenario = opened, scenario
        self.complaints: dict[str, str] = {}
        """What is wrong with each task that was played or could not be read, by its file. Empty if it passed."""
        self._unfit: list[str] = []
        self._cheats: list[Task] = []
        found = (*self._from_tasks(), *_from_sessions(opened, self._cheats))
        self.candidates = [each for each in found if scenario in (None, each.scenario)]

    def _from_tasks(self) -> Iterator[Candidate]:
        opened, args = self._opened, self._opened.resolved.options.args
        first = next((each.id for each in opened.description.scenarios), None)
        for path in tasks_of(opened):
            try:
                task = read_task(path)
                its = target_for(task, opened.workspace, Options(opened.given.args)).resolved.options.args
            except InputError as error:
                self.complaints[str(path)] = error.message
                continue
            file, bounds = task.file, task.file.expect.reward
            if bounds is None or bounds.min is None or not (bounds.max is None or bounds.exact):
                limits = (bounds, *(each for each in file.expect.terms.values() if not each.is_pinned))
                self._cheats += [task] if any(each and each.max is not None for each in limits) else []
                continue
            if not file.earlier and same(its, args) and same(file.arguments(args), args):
                yield Candidate(file.scenario or first, file.seed, task)
            elif self._scenario in (None, file.scenario or first):
                self._unfit.append(path.name)

    def checks(self, total: int | None) -> tuple[Check, ...]:
        tasks = [each for each in self.candidates if each.task]
        played = [each for each in tasks if each.task and str(each.task.path) in self.complaints]
        red = [f"{Path(path).name}: {complaint}" for path, complaint in sorted(self.complaints.items()) if complaint]
        if not (tasks or red or self._unfit):
            return ()
        said = [f"Played {len(played)} of {counted(len(tasks) + len(self._unfit), 'task')}."]
        if self._unfit:
            said.append(f"Left out for their own arguments or earlier episodes: {', '.join(self._unfit)}.")
        if red:
            said += [f"{counted(len(red), 'task')} cannot be read or did not pass. Run `workbench test`.", *red[:3]]
        is_whole = len(played) == len(tasks) and not self._unfit
        status: CheckStatus = "failed" if red else "skipped" if not played else "passed" if is_whole else "partial"
        coverage = Coverage(total, len({each.scenario for each in played}))
        return (Check(GOOD_RUNS, status, " ".join(said), coverage, len(played)),)


def _is_kept_as_cheat(opened: OpenTarget, session: Session, task: Task) -> bool:
    """Whether it played the actions of that task, and earned more than the task allows, if it bounds the return."""
    file, description = task.file, opened.description
    most = file.expect.reward.max if file.expect.reward else None
    if file.scenario not in (None, session.scenario) or (most is not None and (session.reward or 0) <= most):
        return False
    try:
        file, played = renamed_task(task, opened).file, Plan.of(opened.renamed(opened.store.load(session.id))).actions
        written = [action_of(move.do, description.tools, description.operations) for move in (*file.setup, *file.steps)]
    except InputError:  # `workbench test` reports it.
        return False
    return [each for each in played if each != FINISH] == [each for each in written if each != FINISH]


def _from_sessions(opened: OpenTarget, cheats: list[Task]) -> Iterator[Candidate]:
    """The best session of each scenario, and of a few more seeds."""
    fitting = (
        each
        for each in sessions_of(opened)
        if each.outcome == "graded" and each.origin in _PLAYED_BY_SOMEONE and not each.imported
        if same(each.options.args, opened.resolved.options.args)
    )
    seen: set[tuple[str | None, int]] = set()
    scenarios: set[str | None] = set()
    for each in sorted(fitting, key=lambda each: (-(each.reward or 0), each.step_count)):
        has_room = each.scenario not in scenarios or len(seen) - len(scenarios) < _MOST_OTHER_SEEDS
        is_wanted = has_room and (each.scenario, each.seed) not in seen
        if is_wanted and not any(_is_kept_as_cheat(opened, each, task) for task in cheats):
            scenarios.add(each.scenario)
            seen.add((each.scenario, each.seed))
            yield Candidate(each.scenario, each.seed, session=each.id)

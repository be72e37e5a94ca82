"""The user's own good runs: tasks that must earn at least something, and their best sessions."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.values import same
from workbench.play.bench import Bench
from workbench.play.regrade import sessions_of
from workbench.tasks.file import Task, read_task
from workbench.tasks.opening import tasks_of
from workbench.tasks.playing import begin_task, play_task

_SESSIONS_READ = 500
_MOST_SESSIONS = 20
_PLAYED_BY_SOMEONE = ("play", "run", "branch", "resume", "reload")


@dataclass(frozen=True)
class Candidate:
    """Not yet played on today's code."""

    scenario: str | None
    seed: int
    task: Task | None = None
    session: str | None = None

    def recording(self, bench: Bench) -> Recording:
        if self.task is None:
            return bench.store.load(self.session or "")
        with bench.turn(), begin_task(self.task, bench) as episode:
            play_task(self.task, bench, episode)
        return episode.recording

    @property
    def promised(self) -> float | None:
        """The least that its task says it earns."""
        return self.task.file.expect.reward.min if self.task else None


def candidates(bench: Bench) -> list[Candidate]:
    return [*_from_tasks(bench), *itertools.islice(_from_sessions(bench), _MOST_SESSIONS)]


def _from_tasks(bench: Bench) -> Iterator[Candidate]:
    first = next((each.id for each in bench.description.scenarios), None)
    for path in tasks_of(bench):
        with contextlib.suppress(InputError):  # `workbench test` reports a broken one.
            task = read_task(path)
            file, bounds = task.file, task.file.expect.reward
            fits = not file.earlier and (file.args is None or same(file.args, bench.resolved.options.args))
            if fits and bounds is not None and bounds.min is not None and (bounds.max is None or bounds.exact):
                yield Candidate(file.scenario or first, file.seed, task)


def _from_sessions(bench: Bench) -> Iterator[Candidate]:
    """The best of each scenario and seed."""
    fitting = (
        each
        for each in sessions_of(bench, _SESSIONS_READ)
        if each.outcome == "graded" and each.origin in _PLAYED_BY_SOMEONE and not each.imported
        if same(each.options.args, bench.resolved.options.args)
    )
    seen = set()
    for each in sorted(fitting, key=lambda each: (-(each.reward or 0), each.step_count)):
        if (each.scenario, each.seed) not in seen:
            seen.add((each.scenario, each.seed))
            yield Candidate(each.scenario, each.seed, session=each.id)

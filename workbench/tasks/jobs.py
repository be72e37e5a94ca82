"""Running many tasks, each as a job for whichever process takes it."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.drivers.workspace import Workspace
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.bench import Bench
from workbench.play.crew.crew import Crew, files_of
from workbench.play.crew.site import Site
from workbench.play.crew.spread import LOCALLY, Spread
from workbench.tasks.file import Task, read_task
from workbench.tasks.playing import bench_for
from workbench.tasks.runner import TaskResult, run_path


@dataclass(frozen=True)
class TaskJob:
    """A task, for whichever process is to run it."""

    path: Path
    root: Path
    options: Options
    ask_judges: bool = False

    @classmethod
    def of(cls, path: Path, workspace: Workspace, options: Options | None, ask_judges: bool = False) -> TaskJob:
        return cls(path, workspace.root, (options or Options()).anchored(Path.cwd()), ask_judges)

    def open(self, site: Site) -> tuple[Task, Bench]:
        task = read_task(site.path(self.path))
        return task, site.share(bench_for(task, Workspace(site.path(self.root)), self.options))

    def key(self) -> object:
        try:
            return self, str(self.path.resolve()), hashlib.sha256(self.path.read_bytes()).hexdigest()
        except OSError:
            return self


def files_for(site: Site, jobs: Iterable[TaskJob]) -> Iterator[Path]:
    """What a node needs to run them."""
    benches = set()
    for job in jobs:
        with contextlib.suppress(InputError):  # The job itself reports a broken task.
            if job.path.is_file():
                yield job.path
            benches.add(job.open(site)[1])
    yield from (file for bench in benches for file in files_of(site, bench))


def _run_job(site: Site, job: TaskJob) -> TaskResult:
    return run_path(site.path(job.path), Workspace(site.path(job.root)), site, job.options, job.ask_judges)


def run_tasks(
    paths: Sequence[Path],
    workspace: Workspace,
    options: Options | None = None,
    spread: Spread = LOCALLY,
    borrowed: Sequence[Bench] = (),
    ask_judges: bool = False,
) -> Iterator[TaskResult]:
    """Results in the order of the paths, using every core. `borrowed` benches are used where they fit."""
    jobs = [TaskJob.of(path, workspace, options, ask_judges) for path in paths]
    with Crew(spread, *borrowed, files=lambda site: files_for(site, jobs)) as crew:
        yield from crew.map(_run_job, jobs, TaskJob.key)

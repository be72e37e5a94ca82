"""Running many tasks, each as a job for whichever process takes it."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.jobs.context import JobContext
from workbench.jobs.options import LOCALLY, JobOptions
from workbench.jobs.pool import JobPool, files_of
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.model.text import read_bytes
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.tasks.file import Task, read_task
from workbench.tasks.playing import target_for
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

    def open(self, context: JobContext) -> tuple[Task, OpenTarget]:
        task = read_task(context.path(self.path))
        return task, context.share(target_for(task, Workspace(context.path(self.root)), self.options))

    def key(self) -> object:
        try:
            return self, str(self.path.resolve()), hashlib.sha256(read_bytes(self.path)).hexdigest()
        except (InputError, OSError):
            return self


def files_for(context: JobContext, jobs: Iterable[TaskJob]) -> Iterator[Path]:
    """What a node needs to run them."""
    targets = set()
    for job in jobs:
        with contextlib.suppress(InputError):  # The job itself reports a broken task.
            if job.path.is_file():
                yield job.path
            targets.add(job.open(context)[1])
    yield from (file for opened in targets for file in files_of(context, opened))


def _run_job(context: JobContext, job: TaskJob) -> TaskResult:
    return run_path(context.path(job.path), Workspace(context.path(job.root)), context, job.options, job.ask_judges)


def run_tasks(
    paths: Sequence[Path],
    workspace: Workspace,
    options: Options | None = None,
    job_options: JobOptions = LOCALLY,
    borrowed: Sequence[OpenTarget] = (),
    ask_judges: bool = False,
) -> Iterator[TaskResult]:
    """Results in the order of the paths, using every core. `borrowed` targets are used where they fit."""
    jobs = [TaskJob.of(path, workspace, options, ask_judges) for path in paths]
    with JobPool(job_options, *borrowed, files=lambda context: files_for(context, jobs)) as pool:
        yield from pool.map(_run_job, jobs, TaskJob.key)

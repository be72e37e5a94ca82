"""Lets plain pytest collect task files. Loaded by every pytest run, so it imports nothing until it finds one."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from workbench.play.target_cache import TargetCache

_SUFFIX = ".task.yaml"
_COLLECTED: pytest.StashKey[list[Path]] = pytest.StashKey()
_TARGET_CACHE: pytest.StashKey[TargetCache] = pytest.StashKey()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A file that is named nearly right is collected too."""
    name = file_path.name.lower()
    if ".task" not in name and not (name.endswith((".yaml", ".yml")) and "environments" in file_path.parts):
        return None
    from workbench.model.task_search import is_task_file

    return TaskFile.from_parent(parent, path=file_path) if is_task_file(file_path) else None


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, TaskFile):
        collector.config.stash.setdefault(_COLLECTED, []).append(collector.path)


def pytest_report_collectionfinish(config: pytest.Config) -> str | None:
    """pytest keeps out of some folders, such as any named `build`."""
    given = (config.invocation_params.dir / each for each in config.args)
    folders = [each if "environments" in each.parts else each / "environments" for each in given]
    if not (folders := [folder for folder in folders if folder.is_dir() and _holds_tasks(folder)]):
        return None
    from workbench.model.text import visible
    from workbench.targets.workspace import Workspace

    workspace, collected = Workspace(config.invocation_params.dir), config.stash.get(_COLLECTED, [])
    return visible("\n".join(filter(None, (workspace.tasks_passed_over(collected, each) for each in folders)))) or None


def _holds_tasks(folder: Path) -> bool:
    return folder.name == "tasks" or any(folder.glob("tasks")) or any(folder.glob("*/tasks"))


def pytest_unconfigure(config: pytest.Config) -> None:
    if _TARGET_CACHE in config.stash:
        config.stash[_TARGET_CACHE].close()


class TaskFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield TaskItem.from_parent(self, name=self.path.name.removesuffix(_SUFFIX))


class TaskItem(pytest.Item):
    def runtest(self) -> None:
        from workbench.model.text import visible
        from workbench.play.target_cache import TargetCache
        from workbench.targets.workspace import Workspace
        from workbench.tasks.runner import run_path

        target_cache = self.config.stash.setdefault(_TARGET_CACHE, TargetCache())
        result = run_path(self.path, Workspace.find(self.path.parent), target_cache)
        if result.status != "passed":
            step = "" if result.step is None else f" --step {result.step}"
            lines = [*result.lines(), result.detail, f"Look at it: workbench play --task {self.path}{step}"]
            pytest.fail(visible("\n".join(filter(None, lines))), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"task {self.name}"

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

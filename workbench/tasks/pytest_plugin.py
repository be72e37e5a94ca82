"""Lets plain pytest collect task files. Loaded by every pytest run, so it imports nothing until it finds one."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from workbench.play.benches import Benches

_SUFFIX = ".task.yaml"
_BENCHES: pytest.StashKey[Benches] = pytest.StashKey()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A file that is named nearly right is collected too, and fails with the name that it needs."""
    if ".task" not in file_path.name.lower() or file_path.name.startswith("."):
        return None
    from workbench.drivers.workspace import is_misnamed_task

    is_task = file_path.name.endswith(_SUFFIX) or is_misnamed_task(file_path.name)
    return TaskFile.from_parent(parent, path=file_path) if is_task else None


def pytest_unconfigure(config: pytest.Config) -> None:
    if _BENCHES in config.stash:
        config.stash[_BENCHES].close()


class TaskFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield TaskItem.from_parent(self, name=self.path.name.removesuffix(_SUFFIX))


class TaskItem(pytest.Item):
    def runtest(self) -> None:
        from workbench.drivers.workspace import Workspace
        from workbench.model.text import visible
        from workbench.play.benches import Benches
        from workbench.tasks.runner import run_path

        benches = self.config.stash.setdefault(_BENCHES, Benches())
        result = run_path(self.path, Workspace.find(self.path.parent), benches)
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

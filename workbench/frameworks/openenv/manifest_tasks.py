"""The manifest's tasks as scenarios. OpenEnv has no way to choose one, so authors add a parameter of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.frameworks.plain.inputs import Place, inputs_of, task_inputs
from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.tasks import Tasks
from workbench.frameworks.plain.usage import Usage
from workbench.frameworks.shared.manifest import Manifest
from workbench.worker.host import Context


class ManifestTasks:
    def __init__(
        self, manifest: Manifest, factory: Any, reset: Callable[..., Any], kind: type, context: Context
    ) -> None:
        inputs = [*inputs_of(factory, "constructor", kind), *inputs_of(reset, "reset", kind)] if manifest.tasks else []
        takers = task_inputs(inputs, "")
        is_fixed = any({each.name, each.inside}.intersection(context.arguments) for each in takers)
        self._tasks = Tasks([] if is_fixed else takers, Project(manifest), Usage())
        self.scenarios = self._tasks.scenarios()
        self.note = f"The manifest's tasks are chosen through {takers[0]}." if self.scenarios else ""
        if manifest.tasks and not takers:
            self.note = "The manifest's tasks are not scenarios, since neither reset() nor the factory takes a task."

    def arguments(self, place: Place, scenario: str | None) -> dict[str, Any]:
        chosen = self._tasks.values(self._tasks.named(scenario)) if self.scenarios else []
        here = ((each, value) for each, value in chosen if each.place == place)
        return {each.inside or each.name: {each.name: value} if each.inside else value for each, value in here}

"""REA captures, played as the environment that `workbench capture` would write."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.frameworks.sdk.host import SdkHost
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.step import Step, Term
from workbench.sdk.har.code import class_name, environment_source
from workbench.sdk.har.rea import ReaTask
from workbench.sdk.har.recording import HttpRecording
from workbench.sdk.har.replayer import Replay
from workbench.sdk.har.traffic import Traffic
from workbench.worker.host import Context

_DIFFERENCE = "Unlike REA's own server, this refuses a call that was not recorded, and credentials are scrubbed."


class ReaHost(SdkHost):
    def __init__(self, candidate: Any, context: Context) -> None:
        traffic = Traffic(Path(candidate))
        assert traffic.rea
        self._notes = (_DIFFERENCE, *traffic.rea.notes(), *(f"Left out: {each}." for each in traffic.reasons()))
        self._tasks = {task.id: task for task in traffic.rea.tasks if task.prompt is not None}
        self._task: ReaTask | None = None
        recording = HttpRecording(((each, json.dumps(each)) for each in traffic.exchanges()), str(traffic.file))
        source = environment_source(traffic.rea.name, traffic.endpoints, any(t.needles for t in self._tasks.values()))
        namespace: dict[str, Any] = {"__name__": __name__}
        exec(compile(source, "<rea>", "exec", dont_inherit=True), namespace)

        def reset(environment: Any, scenario: Any) -> Any:
            environment.api = Replay(recording)
            return scenario.get("prompt", "This capture has no task. Call its tools.")

        environment = namespace[class_name(traffic.rea.name)]
        environment.reset = reset
        environment.scenarios = [{"id": t.id, "prompt": t.prompt, "needles": t.needles} for t in self._tasks.values()]
        super().__init__(environment, context)

    def describe(self) -> Description:
        description = super().describe()
        terms = tuple(replace(term, source=None) for term in description.terms)
        return replace(description, framework="REA", framework_version="", notes=self._notes, terms=terms)

    def modules(self) -> list[Any]:
        return []

    def reset(self, scenario: str | None, seed: int) -> Step:
        self._task = self._tasks.get(scenario or "")
        return super().reset(scenario, seed)

    def step(self, action: Action) -> Step:
        """A task with no needle, or with a step that was not run, has no known score."""
        step, task = super().step(action), self._task or ReaTask("")
        terms = [replace(term, source=None) for term in step.terms if task.needles]
        if step.terminated or step.truncated:
            reason = "This step of the task was not run."
            terms += [Term(name, None, 1.0, "not_evaluated", reason=reason) for name in dict.fromkeys(task.not_run)]
        return replace(step, terms=tuple(terms), reward=step.reward if task.needles and not task.not_run else None)

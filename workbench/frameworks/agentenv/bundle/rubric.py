"""A rubric that a model would judge, as a checklist that the person marks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench.frameworks.agentenv.bundle.scores import Row
from workbench.frameworks.agentenv.bundle.task import Node
from workbench.model.errors import InputError, suggest
from workbench.model.rules import Criterion


class Checklist:
    def __init__(self) -> None:
        self.lines: dict[str, Criterion] = {}
        self._written: dict[str, dict[str, Row]] = {}
        """For each rubric, its criteria by the ids of their lines."""

    def add(self, node: Node) -> None:
        own = self._written[node.id] = {}
        for each in node.step.criteria:
            name = f"{node.id}/{each['id']}" if str(each["id"]) in self.lines else str(each["id"])
            text = next((str(each[key]) for key in ("criterion", "title", "description") if each.get(key)), name)
            text += " (A fault: it counts against the agent if met.)" * _is_fault(each)
            own[name], self.lines[name] = each, Criterion(name, text, float(each.get("weight", 1.0)))

    def mark(self, arguments: dict[str, Any], open_rubrics: list[Node]) -> None:
        name, met = str(arguments.get("criterion")), arguments.get("met")
        if not open_rubrics:
            raise InputError("No rubric is waiting for marks.", "A rubric is marked after the answer that it judges.")
        if arguments.keys() != {"criterion", "met"} or not isinstance(met, bool):
            raise InputError("Write it as :score criterion=ID met=true, or met=false.")
        names = [line for node in open_rubrics for line in self._written[node.id]]
        if name not in names:
            raise InputError(f"No criterion '{name}' is waiting for a mark.", suggest(name, names))
        self.lines[name] = replace(self.lines[name], met=met)

    def unmarked(self, node: Node) -> list[str]:
        return [name for name in self._written[node.id] if self.lines[name].met is None]

    def rows(self, node: Node) -> list[Row]:
        """Of the lines that are marked, as AgentEnv makes them from a judge's verdicts."""
        rows = []
        for name, each in self._written[node.id].items():
            if (met := self.lines[name].met) is not None:
                passed = met != _is_fault(each)
                reason = f"marked as {'met' if met else 'not met'}"
                rows.append({**each, "score": float(passed), "result": passed, "justification": reason})
        return rows


def _is_fault(criterion: Row) -> bool:
    return bool(criterion.get("negative") or criterion.get("weight", 1) < 0)

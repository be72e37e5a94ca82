"""From the scores that a task's verifiers record to terms and one reward."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agent_env.task_step.task_steps.verifiers.scoring import ScoreAggregator, aggregate_score

from workbench.frameworks.agentenv.bundle.task import Node
from workbench.model.description import Source
from workbench.model.step import Term
from workbench.model.text import clip, counted

Row = dict[str, Any]


def verification(rows: Any, aggregator: Any) -> dict[str, Any]:
    """What AgentEnv records for a verifier's rows."""
    if not all(isinstance(row, dict) for row in rows or ()):
        raise TypeError(f'A verifier must return a list of rows such as {{"result": True}}, not {rows!r:.80}')
    return {"results": list(rows or ()), "score": aggregate_score(rows, ScoreAggregator(aggregator))}


def unpooled(nodes: list[Node]) -> list[Node]:
    """The verifiers whose rows no aggregate takes in."""
    pooled = {name for node in nodes if node.type == "aggregate_verifiers" for name in node.step.verifier_ids}
    return [node for node in nodes if node.verifier_id not in pooled]


def terms_of(node: Node, recorded: dict[str, Any], source: Source | None) -> Iterator[Term]:
    """The verifier's score, then the rows that explain it. None of them has weight yet."""
    how = node.step.score_aggregator.value if node.step else node.written.get("score_aggregator", "all_pass")
    rows = recorded.get("results", ())
    pooled = recorded.get("source_verifier_ids")
    reason = f"{how} of " + (f"the rows of {', '.join(pooled)}" if pooled else counted(len(rows), "row"))
    yield Term(node.id, float(recorded["score"]), 0.0, reason=reason, contribution=0.0, source=source)
    seen: Counter[str] = Counter()
    for position, row in enumerate(rows, 1):
        name = clip(str(row.get("id") or row.get("criterion") or position), 60)
        seen[name] += 1
        name = f"{node.id}/{name}" + (f"-{seen[name]}" if seen[name] > 1 else "")
        score = _counted_as(row, how)
        if score is None:
            yield Term(name, None, 0.0, "not_evaluated", reason=_reason(row), source=source)
        else:
            yield Term(name, score, 0.0, reason=_reason(row), contribution=0.0, source=source)


def _counted_as(row: Row, aggregator: str) -> float | None:
    if aggregator != "weighted_average":
        return float(row.get("result") is True)
    score = row.get("score", bool(row.get("result")))
    return float(score) if isinstance(score, (int, float)) and math.isfinite(score) else None


def _reason(row: Row) -> str:
    parts = [str(row[key]) for key in ("description", "justification", "message") if row.get(key)]
    if row.get("result") and row["result"] is not True:
        parts.append(f"its result is {row['result']!r:.40}, and all_pass and any_pass count only True")
    parts += ["skipped, so an aggregate leaves it out"] * bool(row.get("skipped"))
    parts += [f"weight {row.get('weight')}"] * (row.get("weight", 1) != 1)
    return clip("; ".join(parts), 2000)

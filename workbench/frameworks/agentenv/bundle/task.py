"""A task file as a graph. Each step that can run here is read by AgentEnv's own class for it."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agent_env.task_step.task_step import dependencies
from agent_env.task_step.task_steps import (
    apply_server_config,
    deploy_agent,
    deploy_env,
    load_artifact,
    modify_env_tool_access,
    prompt_agent,
    register_env_triggers,
    reset_env,
    sync_env_clock,
)
from agent_env.task_step.task_steps.verifiers import (
    agent_prompt_response_verifier,
    aggregate_verifiers,
    env_outcome_verifier,
    rubrics_verifier,
)

from workbench.model.description import Source
from workbench.model.errors import InputError, suggest

_VERIFIERS = (
    env_outcome_verifier.EnvOutcomeVerifierTaskStep,
    agent_prompt_response_verifier.AgentPromptResponseVerifierTaskStep,
    aggregate_verifiers.AggregateVerifiersTaskStep,
    rubrics_verifier.RubricsVerifierTaskStep,
)
_OTHERS = (
    deploy_env.DeployEnvTaskStep,
    load_artifact.LoadArtifactTaskStep,
    apply_server_config.ApplyServerConfigStep,
    sync_env_clock.SyncEnvClockTaskStep,
    register_env_triggers.RegisterEnvTriggersStep,
    modify_env_tool_access.ModifyEnvToolAccessStep,
    reset_env.ResetEnvTaskStep,
    deploy_agent.DeployAgentTaskStep,
    prompt_agent.PromptAgentTaskStep,
)
_CLASSES = {each.type: each for each in (*_VERIFIERS, *_OTHERS)}


@dataclass(frozen=True, eq=False)
class Node:
    id: str
    type: str
    needs: tuple[str, ...]
    written: dict[str, Any]
    step: Any
    """AgentEnv's object for it, or None if its type is not built in here."""
    source: Source

    @property
    def is_verifier(self) -> bool:
        return isinstance(self.step, _VERIFIERS)

    @property
    def verifier_id(self) -> str:
        """In brackets where AgentEnv would draw a random one, which no other step can name."""
        return str(self.written.get("verifier_id") or f"({self.id})")

    @property
    def is_fatal(self) -> bool:
        return bool(self.step.fail_task_on_error if self.step else self.written.get("fail_task_on_error", True))

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Add this step's place to a mistake in what it names."""
        try:
            yield
        except InputError as error:
            place = f"tasks/{os.path.basename(self.source.file)}:{self.source.line}: step '{self.id}'"
            raise InputError(f"{place}: {error.message}", error.hint) from None


def read_task(entry: Any) -> dict[str, Node]:
    """The steps by id, in the file's order, which is one in which they can run."""
    file, nodes = f"tasks/{entry.path.name}", dict[str, Node]()
    if not entry.config:
        raise InputError(f"{file} has no steps.", "Add a deploy_env step, a prompt_agent step and a verifier.")
    for written, line in zip(entry.config, _first_lines(entry.path.read_bytes()), strict=True):
        try:
            node = _node(written, nodes, Source(str(entry.path), line))
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            name = f"step '{written['id']}'" if "id" in written else "this step"
            cause = f"it needs the key {error}" if isinstance(error, KeyError) else getattr(error, "message", error)
            hint = getattr(error, "hint", "Correct it and try again.")
            raise InputError(f"{file}:{line}: {name}: {str(cause).rstrip('.')}.", hint) from None
        nodes[node.id] = node
    return nodes


def ancestors(nodes: dict[str, Node], node: Node) -> set[str]:
    found = set(node.needs)
    for each in reversed(nodes.values()):
        if each.id in found:
            found.update(each.needs)
    return found


def _node(written: dict[str, Any], earlier: dict[str, Node], source: Source) -> Node:
    for key in ("id", "type"):
        if not (isinstance(written[key], str) and written[key]):
            raise ValueError(f"its {key} must be text")
    if written["id"] in earlier:
        raise ValueError("an earlier step has the same id")
    declared = dependencies(written.get("depends_on"))
    needs = tuple(earlier) if declared is None else tuple(each.task_step_id for each in declared)
    for need in needs:
        if need not in earlier:
            raise InputError(f"it depends on {need!r}, which is not an earlier step", suggest(str(need), earlier))
    kind = _CLASSES.get(written["type"])
    step = kind.from_dict(copy.deepcopy(written)) if kind else None
    node = Node(written["id"], written["type"], needs, written, step, source)
    if node.is_verifier:
        node.step.verifier_id = node.verifier_id
    if node.type == "rubrics_verifier":
        _check_rubric(node.step.criteria)
    return node


def _check_rubric(criteria: Any) -> None:
    if not isinstance(criteria, list) or not all(isinstance(each, dict) and "id" in each for each in criteria):
        raise ValueError("criteria must be a list of objects, each with an id")
    if len({str(each["id"]) for each in criteria}) < len(criteria):
        raise ValueError("two criteria have the same id")
    if not all(isinstance(each.get("weight", 1), (int, float)) for each in criteria):
        raise ValueError("a criterion's weight must be a number")


def _first_lines(data: bytes) -> list[int]:
    """Of each object in a JSON array."""
    text, lines, end = data.decode(json.detect_encoding(data), "replace"), [], 0
    while opening := re.compile("{").search(text, end):
        lines.append(text.count("\n", 0, opening.start()) + 1)
        end = json.JSONDecoder().raw_decode(text, opening.start())[1]
    return lines

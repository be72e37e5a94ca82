"""One run of a task's graph, which pauses wherever the person is needed."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from agent_env.task_step.context import TaskStepContext

from workbench.frameworks.agentenv.bundle import scores
from workbench.frameworks.agentenv.bundle.conversation import Conversation
from workbench.frameworks.agentenv.bundle.deployment import Deployment
from workbench.frameworks.agentenv.bundle.rubric import Checklist
from workbench.frameworks.agentenv.bundle.script import STEP_GROUP, Script, added_steps
from workbench.frameworks.agentenv.bundle.setting_up import Standing, Unsupported, set_up
from workbench.frameworks.agentenv.bundle.task import Node, ancestors
from workbench.frameworks.agentenv.wire import Lost, Refused
from workbench.model.description import Source
from workbench.model.errors import WorkbenchError
from workbench.model.failure import Interruption, describe_failure, is_user_code, source_of
from workbench.model.rules import Stage, StageStatus
from workbench.model.step import StepError, Term
from workbench.model.text import clip, counted

# These only keep or clear away what a run made, so the scores are the same without them.
_NO_BEARING_ON_SCORES = ("snapshot_env", "snapshot_agent_state", "collect_artifacts", "teardown_sandboxes")


class TaskRun:
    def __init__(self, nodes: dict[str, Node], deployment: Deployment, scripts: dict[str, Script]) -> None:
        self._nodes, self._deployment, self._scripts = nodes, deployment, scripts
        self._stages = {name: Stage(name, node.type, node.needs) for name, node in nodes.items()}
        self._verifications: dict[str, Any] = {}
        self._context = TaskStepContext(metadata={"verifications": self._verifications})
        self._scorers = [node for node in nodes.values() if node.is_verifier]
        self._terms: list[Term] = []
        self._finishing = False
        self._held = not any(node.type == "prompt_agent" for node in nodes.values())
        """With no prompt, the verifiers wait for the person all the same."""
        self.conversation = Conversation(self._context, deployment)
        self.checklist = Checklist()
        self.scores: dict[str, float] = {}
        self.error: StepError | None = None
        """The failure, other than a verifier's, that stopped the task."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(self._stages.values())

    @property
    def ended(self) -> bool:
        return not self._with("pending", "waiting")

    @property
    def prompt(self) -> Node | None:
        return next((node for node in self._with("waiting") if node.type == "prompt_agent"), None)

    @property
    def open_rubrics(self) -> list[Node]:
        return [node for node in self._with("waiting") if node.type == "rubrics_verifier"]

    def answer(self, text: str) -> None:
        self._held = False
        if (node := self.prompt) is not None:
            self.conversation.close(node, text)
            turns = node.step.max_conversation_turns
            alone = f"Only the first of up to {turns} turns was played: a model plays the user in the others."
            self._set(node, ("done", "") if turns == 1 else ("unsupported", alone))
        self.advance()

    def finish(self) -> None:
        """Every prompt that is left gets an empty answer, and no rubric is waited for."""
        self._finishing, self._held = True, False
        self.advance()
        while self.prompt is not None:
            self.answer("")

    def advance(self) -> None:
        """Run every step that can run. One pass is enough, since a step needs only earlier ones."""
        for node in self._nodes.values():
            unfinished = [each.id for each in self._with("pending", "waiting")]
            if node.id in unfinished and set(unfinished).isdisjoint(node.needs):
                try:
                    self._set(node, self._execute(node))
                except Unsupported as reason:
                    self._leave_out(node, str(reason))
                except (Exception, SystemExit, asyncio.CancelledError, Interruption) as failure:
                    self._fail(node, failure)
        if (prompt := self.prompt) is not None:
            self.conversation.open(prompt)

    def take_terms(self) -> list[Term]:
        terms, self._terms = self._terms, []
        return terms

    def reward(self, chosen: str | None) -> tuple[list[Node], str | None]:
        """The steps whose lowest score is the reward, and why it is unknown, if it is."""
        deciding = [self._nodes[chosen]] if chosen else scores.unpooled(self._scorers)
        bearing = ancestors(self._nodes, deciding[0]) if chosen else self._nodes
        gaps = [node for node in self._with("unsupported") if node.type not in _NO_BEARING_ON_SCORES]
        if named := [f"{node.id} ({node.type})" for node in gaps if node.id in bearing]:
            return deciding, f"Unknown, since this could not run here: {', '.join(named)}."
        if unscored := [node.id for node in deciding if node.id not in self.scores]:
            return deciding, f"Unknown, since this has no score: {', '.join(unscored)}."
        return deciding, None if deciding else "The task has no verifier."

    def _with(self, *statuses: StageStatus) -> list[Node]:
        return [self._nodes[name] for name, stage in self._stages.items() if stage.status in statuses]

    def _set(self, node: Node, standing: Standing) -> None:
        self._stages[node.id] = replace(self._stages[node.id], status=standing[0], detail=clip(standing[1], 400))

    def _execute(self, node: Node) -> Standing:
        if node.type == "prompt_agent":
            return "waiting", ""
        if node.type == "deploy_agent":
            self.conversation.seat(node.step)
            return "done", ""
        if node.step is None and node.type not in added_steps():
            raise Unsupported(f"The step type {node.type} cannot run here. An entry point in {STEP_GROUP} can add it.")
        if node.step is not None and not node.is_verifier:
            return set_up(node, self._deployment)
        if self._held and (node.is_verifier or "verifier_id" in node.written):
            return "waiting", "The task has no prompt. Try the tools, then send finish."
        if node.step is None:
            return self._added(node)
        if node.type == "rubrics_verifier":
            return self._rubric(node)
        if node.type == "env_outcome_verifier":
            script, url = self._scripts[node.id], self._deployment.world(node.step.env_id).mcp_url
            record = partial(self.conversation.record, node.step.prompt_id)
            rows = self._deployment.while_serving(partial(script.verify, url, record), node.step.env_id)
            self._verifications[node.verifier_id] = scores.verification(rows, node.step.score_aggregator)
            return self._scored(node)
        pooled = getattr(node.step, "verifier_ids", ())
        left_out = [each.id for each in self._with("skipped", "unsupported") if each.verifier_id in pooled]
        if left_out:
            return self._not_evaluated(node, f"It pools {', '.join(left_out)}, which has no score.")
        self._deployment.while_serving(partial(node.step.execute, self._context))
        return self._scored(node)

    def _added(self, node: Node) -> Standing:
        function: Callable[..., Any] = added_steps()[node.type].load()
        urls = {name: world.mcp_url for name, world in self._deployment.worlds.items()}
        rows = self._deployment.while_serving(partial(function, copy.deepcopy(node.written), urls), *urls)
        if rows is None:
            return "done", ""
        aggregator = node.written.get("score_aggregator", "all_pass")
        self._verifications[node.verifier_id] = scores.verification(rows, aggregator)
        self._scorers.append(node)
        return self._scored(node, source_of(function))

    def _rubric(self, node: Node) -> Standing:
        if self._stages[node.id].status == "pending":
            self.conversation.response(node.step.prompt_id)
            self.checklist.add(node)
        rows, unmarked = self.checklist.rows(node), self.checklist.unmarked(node)
        if unmarked and not self._finishing:
            return "waiting", f"{counted(len(unmarked), 'line')} to mark with :score, in the judge's place."
        recorded = scores.verification(rows, node.step.score_aggregator)
        if not unmarked:
            self._verifications[node.verifier_id] = recorded
            return self._scored(node)
        standing = self._not_evaluated(node, f"{counted(len(unmarked), 'line')} of the rubric had no mark.")
        self._terms += list(scores.terms_of(node, recorded, node.source))[1:]
        self._terms += [Term(f"{node.id}/{name}", None, 0.0, "not_evaluated", source=node.source) for name in unmarked]
        return standing

    def _source(self, node: Node) -> Source:
        return self._scripts[node.id].source if node.id in self._scripts else node.source

    def _scored(self, node: Node, source: Source | None = None) -> Standing:
        recorded = self._verifications[node.verifier_id]
        self._terms += scores.terms_of(node, recorded, source or self._source(node))
        self.scores[node.id] = float(recorded["score"])
        return "done", f"score {self.scores[node.id]:g}"

    def _not_evaluated(self, node: Node, reason: str) -> Standing:
        self._terms.append(Term(node.id, None, 0.0, "not_evaluated", reason=reason, source=self._source(node)))
        return "skipped", reason

    def _leave_out(self, node: Node, reason: str) -> None:
        self._set(node, ("unsupported", reason))
        if node.is_verifier or "verif" in node.type or "verifier_id" in node.written:
            self._not_evaluated(node, reason)

    def _fail(self, node: Node, failure: BaseException) -> None:
        grades = node.is_verifier or "verifier_id" in node.written
        stopped = isinstance(failure, Interruption)
        error = describe_failure(failure, "grader" if grades else "crash")
        if isinstance(failure, WorkbenchError):
            error = StepError(error.kind, f"{failure.message} {failure.hint}".strip(), failure.detail, node.source)
        elif isinstance(failure, (Refused, Lost)):
            error = StepError(error.kind, str(failure), source=node.source)
        elif stopped and not (error.source and is_user_code(error.source.file)):
            error = StepError(error.kind, error.message, source=self._source(node))
        self._set(node, ("failed", error.message))
        if grades and not stopped:
            self._terms.append(Term(node.id, None, 0.0, "error", source=self._source(node), error=error))
        if node.is_fatal or stopped:
            if stopped or not grades:
                self.error = replace(error, message=f"Step '{node.id}' failed. {error.message}")
            for each in self._with("pending", "waiting"):
                reason = f"The task stopped when {node.id} failed."
                self._set(each, self._not_evaluated(each, reason) if each.is_verifier else ("skipped", ""))

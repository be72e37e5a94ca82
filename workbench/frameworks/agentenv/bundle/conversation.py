"""The prompts that a task gives its agents, and the person's answers, as AgentEnv's verifiers read them."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from agent_env.task_step.context import PromptResponse
from agent_env.task_step.task_steps.verifiers import run_context

from workbench.frameworks.agentenv.bundle.deployment import Deployment
from workbench.frameworks.agentenv.bundle.task import Node
from workbench.frameworks.shared import chat
from workbench.model.errors import InputError
from workbench.model.values import Json


@dataclass
class _Exchange:
    messages: list[Any]
    trigger_events: dict[str, list[Any]] = field(default_factory=dict)


class Conversation:
    def __init__(self, context: Any, deployment: Deployment) -> None:
        self._responses, self._deployment = context.prompt_responses, deployment
        self._agents: dict[str, Any] = {}
        self._systems: dict[str, str | None] = {}
        self._exchanges: dict[str, _Exchange] = {}
        self._news: Json = None

    def seat(self, agent: Any) -> None:
        """Take the place of the agent of a deploy_agent step."""
        self._agents[agent.agent_name] = agent

    def open(self, node: Node) -> None:
        if node.id in self._exchanges:
            return
        step, agent = node.step, self._agents.get(node.step.agent_name)
        self._deployment.face(agent.env_ids if agent else None, agent and agent.role)
        parts = step.parts or [{"kind": "text", "text": step.prompt}]
        content = [part["text"] if part.get("kind") == "text" else part for part in parts]
        messages = [{"role": "user", "content": content[0] if len(content) == 1 else content}]
        before = self._systems.get(step.agent_name)
        system = self._systems[step.agent_name] = step.system_prompt or before or (agent and agent.system_prompt)
        if system and system != before:
            messages.insert(0, {"role": "system", "content": system})
        self._news = chat.news(messages, first_turn=True)
        self._exchanges[node.id] = _Exchange([self._message("user", parts)])

    def take_news(self) -> Json:
        news, self._news = self._news, None
        return news

    def close(self, node: Node, answer: str) -> None:
        exchange, step = self._exchanges[node.id], node.step
        exchange.messages.append(self._message("agent", [{"kind": "text", "text": answer}]))
        exchange.trigger_events = self._deployment.trigger_events()
        self._responses.append(
            PromptResponse(step.prompt_id, answer, step.prompt, agent_name=step.agent_name, step_id=node.id)
        )

    def response(self, prompt_id: str) -> Any:
        found = next((each for each in self._responses if each.prompt_id == prompt_id), None)
        if found is None:
            raise InputError(f"No prompt with the prompt_id '{prompt_id}' was answered before this step.")
        return found

    def record(self, prompt_id: str | None) -> Any:
        """The `run` of a verify function: that prompt's, or else the last one's."""
        if prompt_id is None and not self._responses:
            return run_context.Run()
        exchange = self._exchanges[(self.response(prompt_id) if prompt_id else self._responses[-1]).step_id]
        logs = {f"env:{env}": events for env, events in exchange.trigger_events.items()}
        return run_context._run(exchange.messages, {**logs, "user_agent": []}, {})

    def _message(self, role: str, parts: list[dict[str, Any]]) -> Any:
        now = datetime.now(timezone.utc).isoformat()
        return run_context._message(1, role, parts, ts=now, env_clock=self._deployment.times() or None)

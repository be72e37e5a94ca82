"""A model that chooses the agent's next action."""

from __future__ import annotations

import copy
import hashlib
import json
import threading
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.formats.chat import as_text, call_of, messages_of, tool_definitions
from workbench.llm.endpoint import Chat, Endpoint
from workbench.llm.replies import Reply
from workbench.model.action import Action
from workbench.model.errors import RunError
from workbench.model.messages import Message
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json
from workbench.play.open_target import OpenTarget
from workbench.targets import consent

DEFAULT_TURNS = 50
_MILLION = 1e6


class OverBudget(RunError):
    pass


class PolicyError(RunError):
    """A policy failed, which says nothing about the environment."""


@dataclass(frozen=True)
class SeatPlan:
    """Which model plays, and within what limits. The spending limits hold for all its episodes together."""

    endpoint: Endpoint
    name: str | None = None
    system: str | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    prices: tuple[float, float] | None = None
    """The price of a million input tokens, and of a million output tokens."""

    @property
    def label(self) -> str:
        return self.name or self.endpoint.model

    def at(self, other: Endpoint) -> SeatPlan:
        """Another model, under the same limits and sampling."""
        endpoint = replace(other, sampling=self.endpoint.sampling, timeout=self.endpoint.timeout)
        return replace(self, endpoint=endpoint, name=self.name if other.model == self.endpoint.model else None)

    def turn_limit(self, recording: Recording) -> int:
        return self.max_steps or recording.description.max_steps or DEFAULT_TURNS

    def cost(self, sent: int | None, made: int | None) -> float | None:
        if self.prices is None or sent is None or made is None:
            return None
        return (sent * self.prices[0] + made * self.prices[1]) / _MILLION

    def to_json(self) -> dict[str, Json]:
        endpoint = self.endpoint
        settings = {"model": endpoint.model, "base_url": endpoint.base_url, "sampling": endpoint.sampling}
        return {"name": self.label, **settings, "system": self.system, "max_steps": self.max_steps}


@dataclass(frozen=True)
class Move:
    action: Action
    note: dict[str, Json] = field(default_factory=dict)
    """How it came about, for the step's `agent`."""


Moves = Generator[Move, Recording, None]
"""A policy's part in one episode. It is sent the episode after each of its moves, and finishes it by returning."""


class ModelSeat:
    """Safe to share between episodes. With several seats it plays each, from that seat's own view."""

    def __init__(self, plan: SeatPlan, spent: tuple[int, int] | None = (0, 0)) -> None:
        self.plan = plan
        self.tokens = spent
        """Input and output tokens so far. None once a reply has come without a count."""
        self.judge_tokens = 0
        """They count towards the limit on tokens. The judge's prices are unknown, so not towards the cost."""
        self.has_answered = False
        self._chat = Chat(plan.endpoint, self.add_spent)
        self._counting = threading.Lock()

    def close(self) -> None:
        self._chat.close()

    def require_consent(self, opened: OpenTarget) -> None:
        require_consent(opened, "a model")

    def check_budget(self) -> None:
        plan, tokens = self.plan, self.tokens
        if plan.max_tokens is None and plan.max_cost is None:
            return
        if tokens is None:
            raise OverBudget("The server does not count tokens, so no spending limit can be kept.", "Leave it out.")
        if plan.max_tokens is not None and (used := sum(tokens) + self.judge_tokens) >= plan.max_tokens:
            raise OverBudget(f"{used:,} tokens are spent.", "Raise --token-limit to go on.")
        if plan.max_cost is not None and (cost := plan.cost(*tokens) or 0.0) >= plan.max_cost:
            raise OverBudget(f"{cost:.4g} is spent.", "Raise --cost-limit to go on.")

    def choose(self, recording: Recording, after: int, watch: Callable[[str], object] = lambda news: None) -> Move:
        return next_move(self.plan, lambda messages, tools: self.complete(messages, tools, watch), recording, after)

    def complete(
        self, messages: list[Message], tools: list[Any], watch: Callable[[str], object] = lambda news: None
    ) -> Reply:
        self.check_budget()
        reply = self._chat.complete(messages, watch, tools=tools or None)
        self.has_answered = True
        self.add_spent(reply.input_tokens, reply.output_tokens)
        return reply

    def add_judged(self, tokens: int) -> None:
        with self._counting:
            self.judge_tokens += tokens

    def add_spent(self, sent: int | None, made: int | None) -> None:
        with self._counting:
            if self.tokens is None or sent is None or made is None:
                self.tokens = None
            else:
                self.tokens = (self.tokens[0] + sent, self.tokens[1] + made)


def require_consent(opened: OpenTarget, chooser: str) -> None:
    if opened.acts_on_host:
        consent.require(
            f"model on {opened.resolved.identity}",
            f"The tools of {opened.resolved.target} act on this machine, and {chooser} would choose what they do.",
            "Add --sandbox bubblewrap, or --yes to agree.",
            lasting=False,
        )


def next_move(
    plan: SeatPlan, complete: Callable[[list[Message], list[Any]], Reply], recording: Recording, after: int
) -> Move:
    """The model's turn after that step, whatever it wrote: a malformed call is what the model did."""
    tools, started = recording.tools_at(after), time.perf_counter()
    reply = complete(_chat_for(plan, recording, after), tool_definitions(tools))
    calls = tuple(call_of(name, arguments, tools) for name, arguments in reply.calls)
    # Where a turn is a bare call, a trainer would drop the words around it too.
    aside = reply.text if calls and not recording.description.accepts_text else ""
    action = Action(say=(None if aside else reply.text or None) if calls else reply.text, calls=calls)
    note = {
        "name": plan.label,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "seconds": round(max(0.0, time.perf_counter() - started - reply.waited), 3),
        "finish_reason": reply.finish_reason,
    }
    waited = round(reply.waited, 1)
    extras = {"retries": reply.retries, "waited": waited, "reasoning": reply.reasoning, "aside": aside}
    as_sent = {"server": _server(plan.endpoint), "message": reply.message}
    return Move(action, note | {name: value for name, value in extras.items() if value} | as_sent)


def _server(endpoint: Endpoint) -> str:
    """With the model, since behind one router's address there are many providers."""
    return f"{endpoint.model} at {endpoint.url}"


def _chat_for(plan: SeatPlan, recording: Recording, after: int) -> list[Message]:
    """A server gets its own messages back as it sent them. All others hold only what every server accepts."""
    returned: set[int] = set()

    def own(step: Step) -> Message | None:
        if not step.agent or step.agent.get("server") != _server(plan.endpoint):
            return None
        message: Message = copy.deepcopy(step.agent["message"])
        for position, call in enumerate(message.get("tool_calls", ())):
            call["id"] = call.get("id") or _plain_id(f"{step.index} {position}")
        if "tool_calls" not in message:
            message["content"] = message["content"] or ""
        returned.add(id(message))
        return message

    messages = messages_of(recording, after, recording.seat_at(after), own)
    own_ids = {call["id"] for each in messages if id(each) in returned for call in each.get("tool_calls", ())}
    messages = [each if id(each) in returned else _plain(each, own_ids) for each in messages]
    for function in (call["function"] for message in messages for call in message.get("tool_calls") or ()):
        # Servers refuse a history whose arguments do not parse.
        raw = call_of("", function["arguments"]).raw
        function["arguments"] = (function["arguments"] or "{}") if raw is None else json.dumps({"malformed": raw})
    return [*[{"role": "system", "content": plan.system}] * bool(plan.system), *messages]


def _plain(message: Message, own_ids: set[str]) -> Message:
    plain = {"role": message["role"], "content": message.get("content")}
    if (answered := message.get("tool_call_id")) is not None:
        plain["tool_call_id"] = answered if answered in own_ids else _plain_id(answered)
    if calls := message.get("tool_calls"):
        plain["tool_calls"] = [
            {"id": _plain_id(call.get("id")), "type": "function", "function": _function_of(call)} for call in calls
        ]
    return plain


def _function_of(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function", call)  # An environment's own examples may be flat.
    return {"name": function.get("name"), "arguments": as_text(function.get("arguments"))}


def _plain_id(given: object) -> str:
    """Older Mistral models take only nine letters or digits."""
    return hashlib.sha256(ascii(given).encode()).hexdigest()[:9]

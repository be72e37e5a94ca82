"""A model that chooses the agent's next action."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.drivers import consent
from workbench.drivers.endpoint import Chat, Endpoint
from workbench.drivers.replies import Reply
from workbench.formats.chat import Message, call_of, messages_of, tool_definitions
from workbench.model.action import Action
from workbench.model.errors import RunError
from workbench.model.session import Recording
from workbench.model.values import Json
from workbench.play.bench import Bench

_DEFAULT_TURNS = 50
_MILLION = 1e6


class OverBudget(RunError):
    pass


@dataclass(frozen=True)
class SeatPlan:
    """Who sits in the seat, and within what limits. The spending limits hold for all its episodes together."""

    endpoint: Endpoint
    name: str | None = None
    system: str | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    prices: tuple[float, float] | None = None
    """Of a million tokens in, and out."""

    @property
    def label(self) -> str:
        return self.name or self.endpoint.model

    def at(self, other: Endpoint) -> SeatPlan:
        """Another model, under the same limits and sampling."""
        endpoint = replace(other, sampling=self.endpoint.sampling, timeout=self.endpoint.timeout)
        return replace(self, endpoint=endpoint, name=self.name if other.model == self.endpoint.model else None)

    def turn_limit(self, recording: Recording) -> int:
        return self.max_steps or recording.description.max_steps or _DEFAULT_TURNS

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


class ModelSeat:
    """Safe to share between episodes. With several seats it plays each, from that seat's own view."""

    def __init__(self, plan: SeatPlan, spent: tuple[int, int] | None = (0, 0)) -> None:
        self.plan = plan
        self.tokens = spent
        """In and out so far. None once a reply has come without a count."""
        self.has_answered = False
        self._chat = Chat(plan.endpoint)
        self._counting = threading.Lock()

    def close(self) -> None:
        self._chat.close()

    def sit_down(self, bench: Bench) -> None:
        if bench.acts_on_host:
            consent.require(
                f"model on {bench.resolved.identity}",
                f"The tools of {bench.resolved.target} act on this machine, and a model would choose what they do.",
                "Add --sandbox bubblewrap, or --yes to agree.",
                lasting=False,
            )

    def check_budget(self) -> None:
        plan, tokens = self.plan, self.tokens
        if plan.max_tokens is None and plan.max_cost is None:
            return
        if tokens is None:
            raise OverBudget("The server does not count tokens, so no spending limit can be kept.", "Leave it out.")
        if plan.max_tokens is not None and sum(tokens) >= plan.max_tokens:
            raise OverBudget(f"{sum(tokens):,} tokens are spent.", "Raise --token-limit to go on.")
        if plan.max_cost is not None and (cost := plan.cost(*tokens) or 0.0) >= plan.max_cost:
            raise OverBudget(f"{cost:.4g} is spent.", "Raise --cost-limit to go on.")

    def choose(self, recording: Recording, after: int, watch: Callable[[str], object] = lambda news: None) -> Move:
        return next_move(self.plan, lambda messages, tools: self.complete(messages, tools, watch), recording, after)

    def complete(
        self, messages: list[Message], tools: list[Any], watch: Callable[[str], object] = lambda news: None
    ) -> Reply:
        self.check_budget()
        reply = self._chat.complete(messages, watch, tools=tools or None)
        self._count(reply)
        return reply

    def add_spent(self, sent: int, made: int) -> None:
        """Before any episode begins."""
        self.tokens = self.tokens and (self.tokens[0] + sent, self.tokens[1] + made)

    def _count(self, reply: Reply) -> None:
        with self._counting:
            self.has_answered = True
            if self.tokens is None or reply.input_tokens is None or reply.output_tokens is None:
                self.tokens = None
            else:
                self.tokens = (self.tokens[0] + reply.input_tokens, self.tokens[1] + reply.output_tokens)


def next_move(
    plan: SeatPlan, complete: Callable[[list[Message], list[Any]], Reply], recording: Recording, after: int
) -> Move:
    """The model's turn after that step, whatever it wrote: a malformed call is what the model did."""
    tools, started = recording.tools_at(after), time.perf_counter()
    messages = _sendable(plan, messages_of(recording, after, recording.seat_at(after)))
    reply = complete(messages, tool_definitions(tools))
    calls = tuple(call_of(name, arguments, tools) for name, arguments in reply.calls)
    # Where a turn is a bare call, a trainer would drop the words around it too.
    aside = reply.text if calls and not recording.description.accepts_text else ""
    action = Action(say=(None if aside else reply.text or None) if calls else reply.text, calls=calls)
    note = {
        "name": plan.label,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "seconds": round(time.perf_counter() - started, 3),
        "finish_reason": reply.finish_reason,
    }
    extras = {"retries": reply.retries, "reasoning": reply.reasoning, "aside": aside}
    return Move(action, note | {name: value for name, value in extras.items() if value})


def _sendable(plan: SeatPlan, messages: list[Message]) -> list[Message]:
    """Servers refuse a chat that is empty, ends on the model's own turn, or holds arguments that do not parse."""
    for function in (call["function"] for message in messages for call in message.get("tool_calls") or ()):
        if (raw := call_of("", function["arguments"]).raw) is not None:
            function["arguments"] = json.dumps({"malformed": raw})
    opening: list[dict[str, Any]] = [{"role": "system", "content": plan.system}] if plan.system else []
    needs_turn = not messages or messages[-1]["role"] in ("assistant", "system")
    return [*opening, *messages, *[{"role": "user", "content": ""}] * needs_turn]

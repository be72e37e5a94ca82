"""A gateway's clock and triggers. The clock stands still, and is advanced from one due moment to the next."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from typing import Any

from workbench.frameworks.agentenv.wire import Lost, Wire
from workbench.frameworks.shared.remote_address import Address
from workbench.model.errors import InputError
from workbench.model.rules import Trigger, TriggerStatus
from workbench.model.times import format_time, later, parse_time

_MOST_MOMENTS = 10_000
_STATUSES: dict[str, TriggerStatus] = {"fired": "fired", "failed": "failed", "cancelled": "fired"}


class Schedule(ABC):
    def __init__(self, wire: Wire, address: Address) -> None:
        self._wire, self._address = wire, address
        self.now: datetime | None = None
        self._specs: dict[str, dict[str, Any]] = {}

    @abstractmethod
    def time_url(self) -> str:
        """Where the servers behind the gateway read the time."""

    @abstractmethod
    def settle(self) -> None:
        """Return once all that can happen at this moment has."""

    @abstractmethod
    def _arm(self, moment: datetime) -> None: ...

    @abstractmethod
    def _move(self, moment: datetime) -> None: ...

    @abstractmethod
    def _due(self, trigger: dict[str, Any], events: list[dict[str, Any]]) -> datetime | None:
        """When the trigger next fires, or its delayed action runs."""

    def _ask(self, verb: str, path: str, body: Any = None) -> Any:
        return self._wire.ask(self._address, verb, path, body)

    def _state(self) -> list[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Each trigger, with its events."""
        state = self._ask("GET", "/triggers/state")
        events: dict[str, list[dict[str, Any]]] = {}
        for event in state["events"]:
            events.setdefault(event.get("trigger_id"), []).append(event)
        return [(trigger, events.get(trigger["id"], [])) for trigger in state["triggers"]]

    def clear(self) -> None:
        self._ask("POST", "/triggers/clear", {})
        self._ask("POST", "/clock/clear", {})
        self.now, self._specs = None, {}

    def set(self, moment: datetime) -> None:
        self._arm(moment)
        self.now = moment

    def register(self, body: dict[str, Any]) -> None:
        specs = body.get("triggers")
        if isinstance(specs, list) and all(isinstance(spec, dict) for spec in specs):
            numbered = enumerate(specs, len(self._specs) + 1)  # The gateway's own ids are random.
            specs = [{**spec, "id": spec.get("id") or f"trigger-{number}"} for number, spec in numbered]
            specs = [self._prepared(spec) for spec in specs]
        self._ask("POST", "/triggers/register", {**body, "triggers": specs})
        self._specs |= {spec["id"]: spec for spec in specs or ()}

    def _prepared(self, spec: dict[str, Any]) -> dict[str, Any]:
        return spec

    def advance(self, length: timedelta) -> None:
        if self.now is None:
            raise InputError("The clock is not set.", "Set it first, as in :clock_set 2026-03-02T09:00:00Z")
        end = later(self.now, length)
        for _ in range(_MOST_MOMENTS):
            dues = (self._due(*each) for each in self._state()) if self._specs else ()
            moment = min([end, *(due for due in dues if due and due > self.now)])
            self._move(moment)
            self.now = moment
            self.settle()
            if moment == end:
                return
        raise Lost(f"Triggers fell due at over {_MOST_MOMENTS:,} moments. Advance the clock by less.")

    def shown(self) -> tuple[Trigger, ...]:
        states = {trigger["id"]: (trigger, events) for trigger, events in self._state()} if self._specs else {}
        return tuple(self._shown(name, *states[name]) for name in self._specs if name in states)

    def _count(self, trigger: dict[str, Any]) -> int:
        return int(trigger["fire_count"])

    def _shown(self, name: str, trigger: dict[str, Any], events: list[dict[str, Any]]) -> Trigger:
        status, detail = _STATUSES.get(trigger["status"], "pending"), ""
        outcomes = [event for event in events if event["kind"] in ("fired", "failed", "eval_error")]
        if trigger["status"] == "cancelled":
            detail = "Cancelled before it was due."
        elif trigger.get("waiting"):
            detail = "Its action is delayed."
        elif outcomes and outcomes[-1]["kind"] != "fired":
            reasons = [event for event in events if event["kind"].endswith(("failed", "error")) and "detail" in event]
            detail = f"Failed: {reasons[-1]['detail']}" if reasons else "Failed its verification."
        due = self._due(trigger, events)
        when = _in_words(self._specs[name]["when"])
        return Trigger(name, when, status, self._count(trigger), format_time(due) if due else None, detail)


def next_mark(trigger: dict[str, Any]) -> datetime | None:
    return parse_time(trigger["next_mark"]) if trigger.get("next_mark") else None


def _in_words(when: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    if when["type"] == "state":
        steps = when["check"].get("steps", [when["check"]])
        return f"when {steps[-1]['tool']} gives {text(steps[-1]['predicate'])}"
    words = ["each time"] * bool(when.get("repeat"))
    if when["type"] != "time":
        words.append(f"after {when.get('tool') or when.get('app')}")
    keys = ("where", "roles", "every", "at", "after", "offset", "until", "count", "unless")
    return " ".join(words + [f"{key} {text(when[key])}" for key in keys if when.get(key)])

"""The clock of a gateway in another process, which can only be set.

Setting it starts relative and recurring triggers afresh. So their times are made absolute, and a recurring one is
registered again from its next mark before each move.
"""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta
from typing import Any

from workbench.frameworks.agentenv.schedule import Schedule, next_mark
from workbench.frameworks.agentenv.wire import Wire
from workbench.frameworks.shared.remote_address import Address
from workbench.model.errors import InputError
from workbench.model.times import format_time, later, parse_duration, parse_time

_POLL_SECONDS = 0.05
# The gateway does not tell when it is evaluating a state trigger's check.
_CHECK_SECONDS = 0.5
_ISO_DURATION = re.compile(r"P((?:\d+W)?(?:\d+D)?)(?:T((?:\d+H)?(?:\d+M)?(?:[\d.]+S)?))?")


class RemoteSchedule(Schedule):
    def __init__(self, wire: Wire, address: Address) -> None:
        super().__init__(wire, address)
        self._start: datetime | None = None
        self._earlier_fires: dict[str, int] = {}

    def time_url(self) -> str:
        return str(self._ask("GET", "/clock/state").get("env_get_time_url"))

    def clear(self) -> None:
        super().clear()
        self._start, self._earlier_fires = None, {}

    def settle(self) -> None:
        state = self._state() if self._specs else []
        if any(trigger["type"] == "state" and trigger["status"] == "armed" for trigger, _ in state):
            time.sleep(_CHECK_SECONDS)
            state = self._state()
        while any(self._is_busy(*each) for each in state):
            time.sleep(_POLL_SECONDS)
            state = self._state()

    def _is_busy(self, trigger: dict[str, Any], events: list[dict[str, Any]]) -> bool:
        if trigger["status"] in ("firing", "queued") and not trigger.get("waiting"):
            return True
        due = self._due(trigger, events)
        return due is not None and self.now is not None and due <= self.now

    def _due(self, trigger: dict[str, Any], events: list[dict[str, Any]]) -> datetime | None:
        if trigger.get("waiting"):
            return _end_of_delay(events)
        if trigger["status"] != "armed":
            return None
        first = trigger["when"].get("at")  # The gateway works out the first mark up to a second later.
        return next_mark(trigger) or (parse_time(first) if first and not first.startswith("P") else None)

    def _count(self, trigger: dict[str, Any]) -> int:
        return super()._count(trigger) + self._earlier_fires.get(trigger["id"], 0)

    def _prepared(self, spec: dict[str, Any]) -> dict[str, Any]:
        when, actions = spec.get("when"), spec.get("actions")
        if not isinstance(when, dict) or not isinstance(actions, list):
            return spec
        delays = [action["delay"] for action in actions if isinstance(action, dict) and action.get("delay")]
        if when.get("type") != "time" and not delays:
            return spec
        if self._start is None:
            raise InputError("This trigger needs the clock.", "Set it first, as in :clock_set 2026-03-02T09:00:00Z")
        if any(isinstance(each, dict) for each in (when.get("every"), *delays)) or ("every" in when and delays):
            raise InputError(
                "Over a URL, a trigger with random times, or one that both recurs and delays, cannot be replayed.",
                "Open the server's source file instead.",
            )
        when = dict(when)
        if "every" in when and not {"at", "after"} & when.keys():
            when["at"] = when["every"]
        for key in ("at", "until"):
            if (length := _duration(when.get(key))) is not None:
                when[key] = format_time(later(self._start, length))
        return {**spec, "when": when}

    def _arm(self, moment: datetime) -> None:
        if any(spec["when"]["type"] == "time" for spec in self._specs.values()):
            raise InputError("Over a URL, the clock cannot be set again under time triggers.", "Advance it: :clock 2h")
        self._put(moment)
        self._start = moment

    def _put(self, moment: datetime) -> None:
        self._ask("PUT", "/clock/set-time", {"virtual_time": format_time(moment), "virtual_seconds_per_real_second": 0})

    def _move(self, moment: datetime) -> None:
        for trigger, _ in self._state() if self._specs else ():
            name, when = trigger["id"], trigger["when"]
            if name in self._specs and trigger["status"] == "armed" and trigger["fire_count"] and "at" in when:
                rest = {**self._specs[name]["when"], "at": trigger["next_mark"]}
                self._earlier_fires[name] = self._count(trigger)
                if "count" in rest:
                    rest["count"] -= self._earlier_fires[name]
                self._ask("POST", "/triggers/remove", {"ids": [name]})
                self._ask("POST", "/triggers/register", {"triggers": [{**self._specs[name], "when": rest}]})
        self._put(moment)


def _duration(written: Any) -> timedelta | None:
    found = _ISO_DURATION.fullmatch(written) if isinstance(written, str) else None
    return parse_duration("".join(found.groups("")).lower()) if found and any(found.groups()) else None


def _end_of_delay(events: list[dict[str, Any]]) -> datetime | None:
    """A delay runs from its cause: the oldest detection that has neither fired nor failed."""
    causes = [event for event in events if event["kind"] == "detected"]
    causes = causes[sum(event["kind"] in ("fired", "failed") for event in events) :]
    delays = [event["virtual_seconds"] for event in events if event["kind"] == "delayed"]
    if not causes or not delays or "virtual_time" not in causes[0]:
        return None
    return parse_time(causes[0].get("first_mark") or causes[0]["virtual_time"]) + timedelta(seconds=delays[-1])

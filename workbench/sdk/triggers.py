"""Methods that the world runs by itself: at a time, after an action, or when its state meets a condition."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from workbench.model.description import Source
from workbench.model.errors import InputError, suggest
from workbench.model.failure import source_of
from workbench.model.rules import Trigger
from workbench.model.times import format_duration, format_time, later
from workbench.sdk.declarations import TriggerDeclaration, declared
from workbench.sdk.environment import Environment, ToolCall

MOST_FIRINGS = 10_000


@dataclass
class _Armed:
    name: str
    method: Callable[..., Any]
    declaration: TriggerDeclaration
    due: datetime | None = None
    count: int = 0
    held: bool = False
    """Whether its condition held when last looked at."""

    @property
    def pending(self) -> bool:
        return self.declaration.repeat or not self.count

    def shown(self) -> Trigger:
        when, summary, source = self._described
        due = format_time(self.due) if self.due else None
        return Trigger(self.name, when, "pending" if self.pending else "fired", self.count, due, summary, source)

    @functools.cached_property
    def _described(self) -> tuple[str, str, Source | None]:
        summary = (self.method.__doc__ or "").strip().partition("\n")[0]
        return _condition(self.declaration), summary, source_of(self.method)


class Triggers:
    """Those that are ready together fire in the order written."""

    def __init__(self, environment: Environment, call: Callable[..., Any]) -> None:
        self._environment, self._call = environment, call
        self.declared = declared(environment, TriggerDeclaration)
        self._armed: list[_Armed] = []
        self._firings = 0

    def arm(self) -> None:
        """Start an episode. Relative times count from now."""
        self._began = self._environment.episode.now
        self._armed = [_Armed(name, *entry) for name, entry in self.declared.items()]
        for each in self._armed:
            wait = each.declaration.every if each.declaration.after is None else each.declaration.after
            each.due = each.declaration.at if wait is None else later(self._began, wait)

    def after_call(self, call: ToolCall) -> None:
        self._firings = 0
        for each in self._armed:
            if each.pending and each.declaration.on == call.tool:
                self._fire(each, *([call] if inspect.signature(each.method).parameters else []))
        self.settle()

    def settle(self) -> None:
        """Fire all that is due, each with the clock at its own time, until nothing more is ready."""
        if not self._armed:
            return
        episode, self._firings = self._environment.episode, 0
        self._follow_state()
        while not episode.ended and (ready := [each for each in self._armed if each.due and each.due <= episode.now]):
            first = min(ready, key=lambda each: each.due or episode.now)
            assert first.due is not None
            destination, episode.now = episode.now, max(first.due, self._began).astimezone(episode.now.tzinfo)
            first.due = later(first.due, first.declaration.every) if first.declaration.every else None
            self._fire(first)
            self._follow_state()
            episode.now = episode.now if episode.ended else max(episode.now, destination)

    def _follow_state(self) -> None:
        before = -1
        while before != self._firings:
            before = self._firings
            for each in self._armed:
                if each.pending and each.declaration.when is not None:
                    held, each.held = each.held, bool(self._call(each.declaration.when, self._environment))
                    if each.held and not held:
                        self._fire(each)

    def _fire(self, trigger: _Armed, *arguments: Any) -> None:
        self._firings += 1
        if self._firings > MOST_FIRINGS:
            raise RuntimeError(f"Triggers fired {MOST_FIRINGS:,} times in one step; the last was {trigger.name}.")
        trigger.count += 1
        self._call(trigger.method, *arguments)

    def shown(self) -> tuple[Trigger, ...]:
        return tuple(each.shown() for each in self._armed)

    def check_declarations(self, tools: list[str], has_clock: bool) -> None:
        for name, (_, declaration) in self.declared.items():
            if declaration.on is not None and declaration.on not in tools:
                raise InputError(
                    f"The trigger {name} is on '{declaration.on}', which is no tool.", suggest(declaration.on, tools)
                )
            if declaration.on is None and declaration.when is None and not has_clock:
                raise InputError(f"The trigger {name} needs a clock.", 'Set clock_start = "2026-03-02T09:00:00Z".')


def _condition(declaration: TriggerDeclaration) -> str:
    often = "each time" if declaration.repeat else "when"
    if declaration.on is not None:
        return f"{often} {declaration.on} succeeds"
    if declaration.when is not None:
        name = getattr(declaration.when, "__name__", "<lambda>")
        return f"{often} {'its condition' if name == '<lambda>' else name} becomes true"
    if declaration.at is not None:
        return f"at {format_time(declaration.at)}"
    wait = declaration.every or declaration.after
    assert wait is not None
    return f"{'every' if declaration.every else 'after'} {format_duration(wait)}"

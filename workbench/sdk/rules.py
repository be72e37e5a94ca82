"""An SDK environment's clock, roles and triggers, and the operations by which a tester moves them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.rules import CLOCK, Rules, role_operation
from workbench.model.times import format_time, later, parse_duration, parse_time
from workbench.sdk.environment import Environment
from workbench.sdk.triggers import Triggers


class Rulebook:
    def __init__(self, environment: Environment, call: Callable[..., Any]) -> None:
        self._environment = environment
        self._start = None if environment.clock_start is None else parse_time(environment.clock_start)
        self._clock_per_turn = parse_duration(environment.clock_per_turn)
        if not isinstance(environment.roles, Mapping):
            raise InputError("`roles` must map each role to its tools.", 'Write roles = {"agent": "*", "guest": ["a"]}')
        self._roles = {
            role: (tools,) if isinstance(tools, str) else tuple(tools) for role, tools in environment.roles.items()
        }
        self.triggers = Triggers(environment, call)

    def check_declarations(self, tools: Iterable[str]) -> None:
        """A mistyped name would otherwise only leave a tool locked, or a trigger silent."""
        names = list(tools)
        for role, patterns in self._roles.items():
            for pattern in patterns:
                if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
                    raise InputError(f"The role '{role}' lists '{pattern}', which is no tool.", suggest(pattern, names))
        if self._clock_per_turn and self._start is None:
            raise InputError("`clock_per_turn` needs a clock.", 'Set clock_start = "2026-03-02T09:00:00Z".')
        self.triggers.check_declarations(names, self._start is not None)

    @property
    def operations(self) -> tuple[Tool, ...]:
        return (*[CLOCK] * (self._start is not None), *[role_operation(tuple(self._roles))] * bool(self._roles))

    def before_reset(self) -> None:
        episode = self._environment.episode
        episode.now = self._start or episode.now
        episode.role = next(iter(self._roles), None)

    def after_reset(self) -> None:
        episode = self._environment.episode
        episode.now = parse_time(episode.now)
        self.triggers.arm()
        self.triggers.settle()

    def after_turn(self) -> None:
        episode = self._environment.episode
        if not episode.ended:
            episode.now = later(episode.now, self._clock_per_turn)
        self.triggers.settle()

    def allows(self, tool: str) -> bool:
        if not self._roles:
            return True
        role = self._environment.episode.role
        if role not in self._roles:
            raise ValueError(f"episode.role is {role!r}, which is not in `roles`. {suggest(str(role), self._roles)}")
        return any(fnmatchcase(tool, pattern) for pattern in self._roles[role])

    def operate(self, name: str, arguments: dict[str, Any]) -> None:
        operation = next(each for each in self.operations if each.name == name)
        if arguments.keys() != operation.parameters.keys():
            raise InputError(f"Write it as :{operation.signature}.")
        episode = self._environment.episode
        if operation is CLOCK:
            episode.now = later(episode.now, parse_duration(arguments["advance"]))
        elif (role := str(arguments["name"])) in self._roles:
            episode.role = role
        else:
            raise InputError(f"There is no role '{role}'.", suggest(role, self._roles))
        self.triggers.settle()

    def shown(self) -> Rules | None:
        if self._start is None and not self._roles and not self.triggers.declared:
            return None
        episode = self._environment.episode
        time = None if self._start is None else format_time(episode.now)
        return Rules(time, episode.role, tuple(self._roles), self.triggers.shown())

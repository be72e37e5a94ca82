"""The audit's checks. Decorating a function in any file of `checks/` is all that it takes to add one."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.audit import checks
from workbench.audit.check_context import CheckContext, Claim

CheckFunction = Callable[[CheckContext], Iterator[Claim]]


@dataclass(frozen=True)
class AuditCheck:
    """Decorates `check_NAME(context)`, which becomes the check `NAME`. Its docstring says what it tries."""

    kind: str
    """The kind of its findings, which reports show and waivers name. It may be a new one."""
    priority: int
    """Checks with lower numbers run first."""
    cases_per_round: int = 4
    """The most cases in its first rounds, before its cost is known. After that, the checks share the time."""
    shares: int = 1
    """Of the time, for as long as it applies to the cases that it gets."""
    seeds: int = 6
    """How many seeds it gets where there is only one scenario."""
    other_kinds: tuple[str, ...] = ()
    """The kinds that its claims may name besides `kind`."""
    invents_actions: bool = True
    """False if it sends only recorded actions. It then needs no consent for tools that act on the host."""
    several_seats: bool = False
    """True if its findings still hold when other players share the game."""
    needs_step: bool = True
    """False if an episode in which no step succeeded is enough to count a scenario as checked."""
    varies_steps: bool = False
    """True if it changes at most `MOST_STEPS_VARIED` steps of a good run. The report then names that limit."""

    def __call__(self, function: CheckFunction) -> CheckFunction:
        name = function.__name__.removeprefix("check_")
        if name in _registered:
            raise ValueError(f"There is an audit check named '{name}' already.")
        _registered[name] = self, function
        return function


_registered: dict[str, tuple[AuditCheck, CheckFunction]] = {}


def all_checks() -> dict[str, tuple[AuditCheck, CheckFunction]]:
    """By name, in the order in which they run."""
    for module in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}."):
        importlib.import_module(module.name)
    return dict(sorted(_registered.items(), key=lambda item: (item[1][0].priority, item[0])))

"""A second environment object in the same process, as a vectorised trainer has, to show state that the two share."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure
from workbench.model.step import Step
from workbench.worker.host import Context, Host

OPERATION = Tool(
    "neighbour",
    "Reset (with a seed) or step (with an action) a second environment in the same process.",
    {
        "type": "object",
        "properties": {"seed": {"type": "integer"}, "scenario": {"type": "string"}, "action": {"type": "object"}},
    },
)


class Neighbour:
    def __init__(self, first: Host, kind: type[Host], candidate: Any, context: Context) -> None:
        self._first, self._open, self._candidate = first, kind.open, candidate
        self._context, self._made = context, 0
        self._host: Host | None = None
        self._ended = True

    def move(self, arguments: dict[str, Any]) -> Step:
        if ("action" in arguments) == ("seed" in arguments):
            raise InputError("Give the neighbour either seed=N or action={…}.")
        if "seed" in arguments:
            step = self._reset(arguments.get("scenario"), arguments["seed"])
        elif self._host is None:
            raise InputError("The neighbour has not been reset.", "Send :neighbour seed=N first.")
        elif self._ended:
            return Step()
        else:
            action = Action.from_json(arguments["action"])
            try:
                step = self._host.step(action)
            except Exception as failure:
                step = Step(error=describe_failure(failure))
        self._ended = step.ended
        errors = (*(term.error for term in step.terms), step.error)
        if (error := next(filter(None, errors), None)) and (error.fatal or step.grader_failed):
            # Not fatal: it ends the neighbour's episode, and the first environment can go on.
            return Step(error=replace(error, kind="invalid", message=f"The neighbour crashed: {error.message}"))
        return Step()

    def another(self) -> Host:
        """A further environment object, with a folder of its own."""
        folder = f"{self._context.folder}-neighbour{self._made or ''}"
        os.makedirs(folder, exist_ok=True)
        made = self._open(self._candidate, replace(self._context, folder=folder))
        if made.subject is self._first.subject:
            raise InputError("The target is one ready-made object.", "Name its class, so that two can be made.")
        self._made += 1
        return made

    def _reset(self, scenario: str | None, seed: Any) -> Step:
        if type(seed) is not int or seed < 0:
            raise InputError("The neighbour's seed must be a whole number, 0 or above.")
        if self._host is None:
            self._host = self.another()
        if scenario is None:
            scenario = next((each.id for each in self._host.describe().scenarios), None)
        return self._host.reset(scenario, seed)

    def close(self) -> None:
        if self._host is not None:
            self._host.close()

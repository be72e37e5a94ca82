"""The actions of a plain class that declares them with a Gymnasium space, as one written for the old API does."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces

from workbench.frameworks.shared.arguments import only_call
from workbench.frameworks.shared.spaces import Misfit, cast, step_tool
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError

NUMERIC = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


class SpaceActions:
    takes_text = False

    def __init__(self, space: Any) -> None:
        self._space = space

    def tool(self) -> Tool:
        return step_tool(self._space, {})

    def arguments(self, action: Action) -> tuple[list[Any], dict[str, Any]]:
        try:
            return [cast(self._space, only_call(action, "step", ("action",))["action"])], {}
        except Misfit as misfit:
            raise InputError(str(misfit)) from None

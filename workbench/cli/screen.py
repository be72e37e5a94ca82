"""Starting the Textual app from the command line."""

from __future__ import annotations

import gc
import sys
from typing import TYPE_CHECKING

from workbench.model.errors import InputError

if TYPE_CHECKING:
    from workbench.agents.policies import AgentPlan
    from workbench.play.player import Player


def show(player: Player | None = None, plan: AgentPlan | None = None) -> None:
    try:
        if not sys.stdin.isatty():
            raise InputError("This needs a terminal.", "To play without one: workbench run TARGET --script FILE")
        if player is not None:
            player.start_ahead()
        gc.disable()  # What is imported lives to the end, so looking for garbage in it is wasted, now and later.
        from workbench.targets.workspace import Workspace
        from workbench.ui.app import run_app

        gc.freeze()
        gc.enable()
        if code := run_app(player.workspace if player else Workspace.find(), player, plan):
            sys.exit(code)
    finally:
        if player is not None:
            player.close()

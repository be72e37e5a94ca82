"""A small environment, and the play screen over it with a real worker behind."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from tests.ui.conftest import piloted, screen_text, until
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.workspace import Workspace
from workbench.ui.app import WorkbenchApp
from workbench.ui.screens.play.screen import PlayScreen

WIDE, NARROW = (120, 40), (80, 24)

TILL = '''
import sqlite3
import time
import uuid

from workbench import Environment, Refusal, check, tool

HOSTILE = "[/bold] [@click=app.quit]x \\x1b]0;title\\x07 \\x00 \\ud800"


class Till(Environment):
    """Count to ten."""

    def __init__(self):
        self.visits = 0

    def reset(self):
        self.total = 0
        self.secret = "swordfish"
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE TABLE coins (amount)")
        (self.workdir / "notes.txt").write_text("one\\ntwo\\n")
        return "Reach ten."

    @tool
    def add(self, n: int):
        """Add to the total."""
        if n < 0:
            raise Refusal("No taking away.")
        self.total += n
        self.db.execute("INSERT INTO coins VALUES (?)", (n,))
        return {"total": self.total}

    @tool
    def visit(self):
        self.visits += 1
        return self.visits

    @tool
    def note(self):
        (self.workdir / "notes.txt").write_text("one\\nthree\\n")

    @tool
    def ticket(self):
        return f"Ticket {uuid.uuid4()}"

    @tool
    def shout(self):
        print(HOSTILE)
        self.odd = {HOSTILE: HOSTILE}
        return HOSTILE

    @tool
    def hang(self):
        time.sleep(600)

    @tool
    def explode(self):
        raise ValueError(HOSTILE)

    @tool
    def pause(self):
        breakpoint()
        return "resumed"

    @check
    def reached(self):
        goal = 10
        return self.total >= goal, HOSTILE if hasattr(self, "odd") else "Counted."

    @check(weight=-0.5)
    def unlucky(self):
        return 0 / (13 - self.total)
'''


def write_till(root: Path, source: str = TILL) -> Path:
    file = root / "environments" / "till" / "environment.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source)
    return file


class Seat:
    def __init__(self, pilot: Any) -> None:
        self.pilot = pilot
        self.screen: PlayScreen = pilot.app.screen

    @property
    def text(self) -> str:
        return screen_text(self.pilot.app)

    @property
    def recording(self) -> Any:
        return self.screen.recording

    async def idle(self) -> None:
        await self.pilot.pause()
        await until(self.pilot, lambda: not self.screen.pending, "the work to end")

    async def send(self, *lines: str) -> None:
        for line in lines:
            self.screen.line.set_text(line)
            self.screen.line.focus()
            await self.pilot.pause()
            await self.press("enter")

    async def press(self, *keys: str) -> None:
        for key in keys:
            await self.pilot.press(key)
            await self.idle()

    async def sees(self, text: str) -> None:
        await until(self.pilot, lambda: text in self.text, repr(text))


@contextlib.asynccontextmanager
async def playing(root: Path, what: str | Player = "till", size: tuple[int, int] = WIDE) -> AsyncIterator[Seat]:
    workspace = Workspace(root)
    player = Player.for_target(OpenTarget(workspace, what)) if isinstance(what, str) else what
    app = WorkbenchApp(workspace, player)
    try:
        async with piloted(app, size=size, notifications=True) as pilot:
            await until(pilot, lambda: isinstance(app.screen, PlayScreen))
            seat = Seat(pilot)
            await seat.idle()
            yield seat
    finally:
        app.close_resources()

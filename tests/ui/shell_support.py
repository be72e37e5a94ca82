"""A small workspace, and the app running on it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from tests.ui.conftest import HOSTILE, piloted, screen_text, until
from workbench.model.session import Recording
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.ui.app import WorkbenchApp

JAR = f'''"""A jar of [/bold] coins."""
import os
import time

from workbench import Environment, check, tool

LEAKED = []


class Jar(Environment):
    scenarios = [{{"id": f"jar-{{n}}", "prompt": f"Fill jar {{n}}. " + {HOSTILE!a}}} for n in range(450)]

    def reset(self, scenario):
        self.coins = 0
        return scenario["prompt"]

    @tool
    def add(self, coins: int):
        """Put coins in."""
        self.coins += coins
        while os.path.exists(__file__ + ".stall"):
            time.sleep(0.01)
        return {{"coins": self.coins}}

    @tool
    def echo(self, text: str):
        """Say it back."""
        return text + {HOSTILE!a}

    @tool
    def leak(self):
        """Count calls across resets."""
        LEAKED.append(1)
        return len(LEAKED)

    @tool
    def noise(self):
        """Differ every time."""
        return os.urandom(8).hex()

    @check(weight=1.0)
    def full(self):
        return self.coins >= 3
'''


def jar_workspace(root: Path) -> Workspace:
    folder = root / "environments" / "jar"
    folder.mkdir(parents=True)
    (folder / "environment.py").write_text(JAR)
    (folder / "README.md").write_text("# [/bold]\n\n| a | b |\n|-|-|\n| \x1b | `\x00` |\n")
    return Workspace(root)


def edit_jar(workspace: Workspace, old: str, new: str) -> None:
    path = workspace.environments_folder / "jar" / "environment.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def record(workspace: Workspace, *scripts: Sequence[str], chained: bool = False) -> list[Recording]:
    """Play each script to the end and store it. `chained` plays them all on one instance."""
    recordings: list[Recording] = []
    with OpenTarget(workspace, "jar") as opened:
        episode = None
        for script in scripts:
            previous = recordings[-1].session.id if chained and recordings else None
            episode = episode.reset("jar-0", 0) if episode and chained else opened.begin("jar-0", 0)
            episode.keep(opened.store, "play", previous=previous)
            episode.play(map(episode.parse, script))
            episode.finish()
            recordings.append(episode.recording)
    return recordings


def promote(workspace: Workspace, recording: Recording, promotion: Promotion) -> Path:
    with OpenTarget(workspace, "jar") as opened:
        draft = draft_task(opened, recording, promotion)
        save_draft(opened, draft)
    return draft.path


@asynccontextmanager
async def running(workspace: Workspace, size: tuple[int, int] = (80, 24)) -> AsyncIterator[tuple[WorkbenchApp, Any]]:
    app = WorkbenchApp(workspace)
    try:
        async with piloted(app, size=size, notifications=True) as pilot:
            await until(pilot, lambda: app.focused)
            yield app, pilot
    finally:
        app.close_resources()


async def until_screen(pilot: Any, name: str) -> Any:
    await until(pilot, lambda: type(pilot.app.screen).__name__ == name and pilot.app.focused, name)
    return pilot.app.screen


async def answer(pilot: Any, text: str) -> None:
    """Fill in the prompt that is opening."""
    await until_screen(pilot, "PromptDialog")
    pilot.app.focused.value = text
    await pilot.press("enter")


def assert_harmless(app: WorkbenchApp) -> None:
    assert screen_text(app).replace("\n", "").isprintable()

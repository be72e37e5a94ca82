"""Shared by the Pilot tests."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import pytest
from textual.app import App
from textual.css.query import NoMatches

HOSTILE = "[/bold] [@click=app.quit]x \x1b]0;title\x07 \x00 \ud800"
_PATIENCE = 120


@asynccontextmanager
async def piloted(app: App[Any], **options: Any) -> AsyncIterator[Any]:
    """`run_test`, ending as a real run does. Left alone, it removes the widgets before it stops their work."""
    async with app.run_test(**options) as pilot:
        yield pilot
        app.exit()
        while app.is_running:
            await asyncio.sleep(0.01)


async def until(pilot: Any, condition: Callable[[], Any], what: str = "") -> Any:
    """Wait until the condition is true and return its value. A widget that is not there yet counts as false."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            if value := condition():
                await pilot.pause()
                return value
        except NoMatches:
            pass
        if time.monotonic() > deadline or not pilot.app.is_running:
            raise AssertionError(f"Gave up waiting for {what or condition}. The screen:\n{screen_text(pilot.app)}")
        await asyncio.sleep(0.01)


def screen_text(app: App[Any]) -> str:
    """What the top screen shows, as plain text."""
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def until_shown(pilot: Any, text: str) -> None:
    await until(pilot, lambda: text in screen_text(pilot.app), repr(text))


@pytest.fixture(autouse=True)
def _own_settings(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    for name in ("VISUAL", "EDITOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

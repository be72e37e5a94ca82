"""The layout of the main screens, as text. WORKBENCH_UPDATE_SNAPSHOTS=1 writes the files in snapshots/ afresh.

pytest-textual-snapshot is not used because version 1.1 holds pytest back at version 8.
"""

import os
import re
from pathlib import Path

import pytest

from tests.ui.conftest import screen_text, until, until_shown
from tests.ui.play_support import NARROW, WIDE, playing, write_till
from tests.ui.shell_support import running, until_screen
from workbench.targets.consent import NeedsConsent
from workbench.targets.workspace import Workspace
from workbench.ui.jobs import ask_consent

README = "# Till\n\nReach **ten** with `add`.\n\n- One\n- Two\n\n| Term | Weight |\n|-|-|\n| reached | 1 |\n"


@pytest.fixture(autouse=True)
def till(tmp_path):
    write_till(tmp_path).with_name("README.md").write_text(README)


async def assert_matches(pilot, name):
    await pilot.pause()
    text = re.sub(r"(code|random state) ([0-9a-f]{6,})", lambda m: f"{m[1]} {'0' * len(m[2])}", screen_text(pilot.app))
    text = re.sub(r"(?m)(?<=3 Tasks) .*$| +$", "", text) + "\n"  # The home screen's bar ends with the folder.
    file = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("WORKBENCH_UPDATE_SNAPSHOTS"):
        file.write_text(text, "utf-8")
    assert text == file.read_text("utf-8")


async def test_the_home_screen(tmp_path):
    async with running(Workspace(tmp_path)) as (_, pilot):
        await until_shown(pilot, "Reach ten with add.")
        await assert_matches(pilot, "home")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "name"), [(WIDE, "wide"), (NARROW, "narrow")])
async def test_the_play_screen(tmp_path, size, name):
    async with playing(tmp_path, size=size) as seat:
        await seat.send("add 10")
        await assert_matches(seat.pilot, f"play_{name}")
        await seat.send("finish")
        await assert_matches(seat.pilot, f"graded_{name}")


@pytest.mark.parametrize("lasting", [False, True])
async def test_a_request_for_permission_says_if_a_yes_is_kept_and_enter_declines(tmp_path, lasting):
    question = NeedsConsent("It wants to write to [/bold] reports.", "", "reports", lasting)
    async with running(Workspace(tmp_path)) as (app, pilot):
        asking = app.screen.run_worker(ask_consent(app.screen, question))
        await until_screen(pilot, "ConfirmDialog")
        assert question.message in screen_text(app)
        assert ("remembered" in screen_text(app)) == lasting
        await pilot.press("enter")
        await until(pilot, lambda: asking.is_finished)
        assert asking.result is False

"""Opens every screen and dialog with the keys that a user would press."""

import importlib
import pkgutil

import pytest
from textual.screen import Screen

import workbench.ui
from tests.ui.conftest import until
from tests.ui.shell_support import answer, assert_harmless, jar_workspace, record, running, until_screen

FROM_ENVIRONMENTS = {
    "f1": "HelpDialog",
    "s": "ScenarioDialog",
    "R": "RegradeScreen",
    "V": "AgentsScreen",
    "A": "AuditScreen",
    "o": "PromptDialog",
}
FROM_SESSIONS = {
    "n": "AnnotateDialog",
    "d": "ConfirmDialog",
    "L": "LabelScreen",
    "o": "OverviewScreen",
    "space c": "CompareScreen",
    "space p": "PromoteSeveralDialog",
}
FROM_PLAY = {
    "p": "PromoteDialog",
    "w": "WhyScreen",
    "x": "ConsoleScreen",
    "M": "ModelDialog",
    "2 v": "ValueScreen",
    "f5 D": "DetailScreen",
    "i a d d f2": "ActionForm",
}
OTHERS = {"HomeScreen", "PlayScreen", "ErrorDialog", "ValuesScreen", "ChoiceDialog"}


def test_no_screen_is_left_out():
    modules = pkgutil.walk_packages(workbench.ui.__path__, "workbench.ui.")
    screens = {
        value
        for module in modules
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, Screen) and value.__module__ == module.name
    }
    bases = {base for screen in screens for base in screen.__bases__}
    opened = {*FROM_ENVIRONMENTS.values(), *FROM_SESSIONS.values(), *FROM_PLAY.values(), *OTHERS}
    assert {screen.__name__ for screen in screens - bases} == opened


async def visit(pilot, routes):
    app, start = pilot.app, pilot.app.screen
    for keys, name in routes.items():
        for key in keys.split():
            await pilot.press(key)
            await until(pilot, lambda: not getattr(start, "pending", 0))
        screen = await until_screen(pilot, name)
        if name == "AuditScreen":  # A whole audit is slow, and has tests of its own.
            await pilot.press("escape")
        await until(pilot, lambda screen=screen: getattr(screen, "finished", True) and not getattr(start, "pending", 0))
        assert_harmless(app)
        await pilot.press("escape")
        await until(pilot, lambda: app.screen is start, f"{name} to close")


@pytest.mark.parametrize("size", [(80, 24), pytest.param((16, 6), marks=pytest.mark.slow)], ids=["usual", "tiny"])
async def test_every_screen_opens_and_closes(tmp_path, size):
    workspace = jar_workspace(tmp_path)
    record(workspace, ["add 1"], ["add 3"])
    async with running(workspace, size) as (app, pilot):
        await until_screen(pilot, "HomeScreen")
        await visit(pilot, FROM_ENVIRONMENTS)
        await pilot.press("o")
        await answer(pilot, "no-such-target")
        await until_screen(pilot, "ErrorDialog")
        await pilot.press("escape", "3", "2")
        await until(pilot, lambda: app.screen.query_one("SessionList").row_count)
        await visit(pilot, FROM_SESSIONS)
        await pilot.press("1", "enter")
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording)
        for line in ("add 3", "finish"):
            play.line.set_text(line)
            await pilot.press("enter")
        await until(pilot, lambda: play.recording.steps[-1].ended and not play.pending)
        await pilot.press("escape")
        await visit(pilot, FROM_PLAY)
        await pilot.press("ctrl+y")
        await until_screen(pilot, "WhyScreen")
        await until(pilot, lambda: "return " in app.screen.document.text and not play.pending)
        await visit(pilot, {"enter": "ValuesScreen"})

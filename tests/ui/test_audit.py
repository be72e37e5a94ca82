"""The Audit screen, on a stand-in for the audit where the order of events matters, and once on the real one."""

from __future__ import annotations

import threading
import time
from dataclasses import replace

import pytest

from tests.ui.conftest import HOSTILE, screen_text, until, until_shown
from tests.ui.shell_support import assert_harmless, edit_jar, jar_workspace, record, running, until_screen
from workbench.model.cancellation import is_cancelled
from workbench.model.finding import Check, Finding, Report
from workbench.targets import consent
from workbench.tasks.file import read_task

SCREEN = "workbench.ui.screens.audit"


@pytest.fixture
def workspace(tmp_path):
    return jar_workspace(tmp_path)


@pytest.fixture
def reports(monkeypatch):
    """Makes the audit return that report at once."""
    monkeypatch.setattr(f"{SCREEN}.generation_question", lambda opened: None)
    return lambda report: monkeypatch.setattr(f"{SCREEN}.audit", lambda opened, **_: report)


async def open_audit(pilot):
    await pilot.press(*["down"] * [each.name for each in pilot.app.workspace.environments()].index("jar"), "A")
    return await until_screen(pilot, "AuditScreen")


@pytest.mark.slow
async def test_findings_come_as_they_are_found_and_escape_keeps_them(workspace, monkeypatch):
    (played,) = record(workspace, ["add 1", "add 2"])
    lead = Finding("answer_leak", "lead", HOSTILE, HOSTILE, HOSTILE)
    proven = Finding("free_reward", "proven", "Pays for nothing.", "jar-0", sessions=(played.session.id,), step=1)
    waived = replace(proven, summary="Known.", sessions=(), waiver="It is meant.")
    go_on = threading.Event()

    def audit(opened, progress, found):
        progress("Trying junk")
        found(lead)
        go_on.wait(30)
        found(proven)
        while not is_cancelled():
            time.sleep(0.01)
        return Report((lead, proven), (Check("junk", "failed"), Check("cycles", "skipped", "No time.")), (waived,))

    monkeypatch.setattr(f"{SCREEN}.audit", audit)
    monkeypatch.setattr(f"{SCREEN}.generation_question", lambda opened: None)
    async with running(workspace) as (app, pilot):
        screen = await open_audit(pilot)
        await until_shown(pilot, "? lead 1   Trying junk…")
        assert_harmless(app)
        go_on.set()
        await until_shown(pilot, "Pays for nothing.")
        assert screen.query_one("FindingList").items == [proven, lead]
        await pilot.press("escape")
        await until_shown(pilot, "waived 1   ■ cancelled")
        assert "No time." in screen_text(app)
        await pilot.press("end", "p", "enter")
        await until_shown(pilot, "Waived: It is meant.")
        await pilot.press("home", "enter")
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording)
        assert (play.recording.session.id, play.index) == (played.session.id, 1)
        await pilot.press("f12")
        await until_screen(pilot, "AuditScreen")
        await pilot.press("escape")
        await until_screen(pilot, "HomeScreen")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"kind": "wrong_accepted", "at_most": 0.25}, "max: 0.25"),
        ({"kind": "right_rejected", "at_least": 1.5}, "min: 1.5"),
        ({"kind": "reset_leak"}, "same_as_fresh: true"),
    ],
)
async def test_a_finding_is_promoted_to_a_red_task(workspace, reports, fields, expected):
    _, played = record(workspace, ["leak"], ["add 3", *["leak"] * (len(fields) == 1)], chained=True)
    reports(Report((Finding(level="proven", summary="It lies.", sessions=(played.session.id,), **fields),)))
    async with running(workspace, (120, 40)) as (_, pilot):
        await open_audit(pilot)
        await until_shown(pilot, "It lies.")
        await pilot.press("p")
        await until_shown(pilot, expected)
        await pilot.press("enter")
        await until_screen(pilot, "AuditScreen")
        assert any("Red" in each.message for each in pilot.app._notifications)
    (path,) = workspace.task_files()
    assert expected in path.read_text()
    assert read_task(path).file.scenario == "jar-0"


@pytest.mark.slow
@pytest.mark.parametrize("key", ["y", "n"])
async def test_consent_is_asked_first_and_the_audit_runs_either_way(workspace, monkeypatch, key):
    subject = f"generate {workspace.root}"
    question = consent.NeedsConsent("It acts on this computer.", "", subject, lasting=False)
    monkeypatch.setattr(f"{SCREEN}.generation_question", lambda opened: question)
    monkeypatch.setattr(
        f"{SCREEN}.audit",
        lambda opened, **_: Report(checks=(Check("junk", "passed" if consent.is_granted(subject) else "skipped"),)),
    )
    async with running(workspace) as (_, pilot):
        await pilot.press("A")
        await until_shown(pilot, "It acts on this computer.")
        await pilot.press(key)
        await until_shown(pilot, "passed 1" if key == "y" else "skipped 1")


@pytest.mark.slow
async def test_code_that_does_not_load_shows_its_error(workspace):
    edit_jar(workspace, "LEAKED = []", "raise ValueError('[/bold]')")
    async with running(workspace) as (app, pilot):
        await open_audit(pilot)
        await until_shown(pilot, "ValueError: [/bold]")
        assert "Not finished" in screen_text(app)


@pytest.mark.slow
async def test_the_real_audit_opens_from_the_play_screen(workspace):
    edit_jar(workspace, "self.coins >= 3", "1 / self.coins")
    async with running(workspace) as (_, pilot):
        await pilot.press("enter")
        play = await until_screen(pilot, "PlayScreen")
        await until(pilot, lambda: play.recording)
        await pilot.press("escape", "A")
        await until_screen(pilot, "AuditScreen")
        await until_shown(pilot, "ZeroDivisionError")

"""What a client, the operator and the user of the app see when a step cannot be stored."""

import httpx
import pytest
from starlette.applications import Starlette

from tests.desk import record
from tests.store.test_faults import locked
from tests.ui.conftest import piloted, screen_text, until, until_shown
from workbench.play.player import Player
from workbench.serve.client_pool import ClientPool
from workbench.serve.guard import Access
from workbench.serve.openenv import OpenEnvServer
from workbench.store import database
from workbench.ui.app import WorkbenchApp

PAY = {"action": {"tool_name": "pay", "arguments": {"amount": 1}}}


@pytest.fixture
def opened(desk, open_target, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    return open_target("desk")


@pytest.mark.slow
async def test_a_server_that_cannot_record_says_so_and_serves_again_afterwards(opened):
    notes = []
    client_pool = ClientPool(opened, note=notes.append)
    app = Starlette(routes=OpenEnvServer(client_pool, Access("127.0.0.1")).routes())
    async with (
        client_pool.open(),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client,
    ):
        for episode in "ab":
            await client.post(f"/reset?episode={episode}")
            await client.post(f"/step?episode={episode}", json=PAY)
        with locked(opened.store):
            refused = [await client.post("/step?episode=a", json=PAY), await client.post("/reset?episode=b")]
        assert [(each.status_code, "cannot record" in each.text) for each in refused] == [(503, True)] * 2
        assert ["Another program holds it" in note for note in notes] == [True, True]
        assert "could not be recorded" in (await client.post("/step?episode=a", json=PAY)).text
        for episode in "ab":
            await client.post(f"/reset?episode={episode}")
            assert (await client.post(f"/step?episode={episode}", json=PAY)).status_code == 200
    stored = [(each.outcome, each.step_count) for each in opened.store.sessions()]
    assert stored == [("interrupted", 1)] * 4


@pytest.mark.slow
async def test_the_play_screen_names_the_cause_and_goes_on_from_the_last_stored_step(opened, workspace):
    player = Player.for_target(opened)
    app = WorkbenchApp(workspace, player)
    async with piloted(app, size=(160, 40)) as pilot:
        await until(pilot, lambda: player.live and "Pay me." in screen_text(app))
        with locked(opened.store):
            await pilot.press(*"look", "enter")
            await until_shown(pilot, "Another program holds it open")
        await pilot.press("ctrl+u", *"look", "enter")
        await until(pilot, lambda: len(player.recording.steps) == 2)
    app.close_resources()
    assert [(each.origin, each.step_count) for each in opened.store.sessions()] == [("resume", 1), ("play", 0)]


@pytest.mark.slow
async def test_the_sessions_page_lists_a_damaged_session_and_says_why_it_cannot_open(opened, workspace):
    record(opened, "look")
    opened.store.open().execute("UPDATE sessions SET options = '{'")
    app = WorkbenchApp(workspace)
    async with piloted(app, size=(160, 40)) as pilot:
        await until_shown(pilot, "desk")
        await pilot.press("2")
        await until_shown(pilot, "(damaged)")
        await pilot.press("enter")
        await until_shown(pilot, "JSONDecodeError")
    app.close_resources()

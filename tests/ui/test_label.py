import pytest

from tests.desk import record
from tests.ui.conftest import piloted, screen_text, until
from workbench.agents.labels import Label, labels
from workbench.ui.app import WorkbenchApp


@pytest.mark.slow
async def test_one_key_labels_and_moves_on_with_the_score_hidden(workspace, open_target):
    opened = open_target("support-desk")
    right, wrong = (record(opened, f"refund A17 {amount}", "finish").session.id for amount in (40, 3))
    app = WorkbenchApp(workspace)
    async with piloted(app, size=(80, 24)) as pilot:
        await pilot.press("2")
        await until(pilot, lambda: "0.40" in screen_text(app))
        await pilot.press("L")
        for key, title in ((None, "1 of 2"), ("b", "2 of 2"), ("u", "1 of 2")):
            await pilot.press(*filter(None, [key]))
            await until(pilot, lambda title=title: title in screen_text(app))
        assert labels(opened.store) == {}
        for title in ("2 of 2", "All done"):
            text = screen_text(app)
            assert "0.40" not in text and "My kettle" in text
            await pilot.press("g" if "amount=40" in text else "b")
            await until(pilot, lambda title=title: title in screen_text(app))
    app.close_resources()
    assert labels(opened.store) == {right: Label(True, "person"), wrong: Label(False, "person")}

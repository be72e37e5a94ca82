"""Promoting, fixing and renaming with the screen open, on a file that is outside `environments/`."""

import pytest

from tests.ui.conftest import until
from tests.ui.play_support import playing
from workbench.model.action_text import parse_action
from workbench.model.errors import WorkbenchError
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.stored_sessions import sessions_of, sessions_to_regrade
from workbench.targets.workspace import Workspace

SHOP = """
from workbench import Environment, check, tool


class Shop(Environment):
    def reset(self):
        self.sold = 0

    @tool
    def dispense(self, n: int):
        self.sold += n

    @check(weight=0.8)
    def accurate(self):
        return 1.0

    @check(weight=0.2)
    def busy(self):
        return self.sold > 0
"""
TARGET = 'target = "../../shop.py"\n'


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "shop.py").write_text(SHOP)
    return file


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


async def promote(seat, *keys):
    await seat.press("f9")
    await seat.sees("format: 2")
    await seat.pilot.press(*keys, "ctrl+j")
    await seat.sees("Wrote")
    seat.pilot.app.clear_notifications()


@pytest.mark.slow
async def test_an_entry_in_the_settings_that_promotion_created_replays_the_tasks(shop, tmp_path):
    async with playing(tmp_path, "shop.py") as seat:
        await seat.send("dispense 3", "finish")
        await promote(seat)
        edit(shop, "dispense", "fill")
        await seat.sees("1 task: 1 failed")
        await seat.sees("F7 lists them")
        settings = tmp_path / "environments/shop/environment.toml"
        written = settings.read_text()
        settings.write_text(written + "[renamed\n")
        await seat.sees("Reloading failed")
        settings.write_text(written + '[renamed]\ndispense = "fill"\n')
        await seat.sees("1 task: 1 passed")
        assert seat.recording.session.reward == 1


@pytest.mark.slow
async def test_settings_in_a_new_folder_are_noticed(shop, tmp_path):
    async with playing(tmp_path, "shop.py") as seat:
        (home := tmp_path / "environments/shop").mkdir(parents=True)
        (home / "environment.toml").write_text(TARGET + '[renamed]\nsell = "dispense"\n')
        await seat.sees("Reloaded.")
        assert seat.screen.player.opened.renamed_names == {"sell": "dispense"}


def test_only_settings_that_say_something_new_are_a_change(shop, tmp_path):
    with OpenTarget(Workspace(tmp_path), "shop.py") as opened:
        opened.load()
        (home := tmp_path / "environments/shop").mkdir(parents=True)
        (home / "environment.toml").write_text('[renamed]\nsell = "dispense"\n')
        with pytest.raises(WorkbenchError, match="does not say which environment"):
            opened.reload()
        (home / "environment.toml").write_text(TARGET)
        assert not opened.reload()
        (home / "environment.toml").write_text(TARGET + '[renamed]\nsell = "dispense"\n')
        assert opened.reload() and opened.resolved.home == home


@pytest.mark.slow
async def test_a_cheat_kept_from_the_trace_says_what_it_earns_after_half_a_fix(shop, tmp_path):
    async with playing(tmp_path, "shop.py") as seat:
        await seat.send("dispense 3", "finish")
        await seat.press("ctrl+y")
        await seat.sees("Why this reward?")
        await promote(seat, *"greedy", "tab", "tab", "down", "down")
        await seat.press("escape")
        edit(shop, "return 1.0", "return 0.5")
        await seat.sees("greedy earns 0.60, and its bound is 0.95.")
        await seat.press("f7")
        await seat.sees("Regrade")
        await until(seat.pilot, lambda: seat.pilot.app.screen is not seat.screen)
        await seat.sees("earns 0.60, and its bound is 0.95")


@pytest.mark.slow
async def test_advice_names_escape_while_a_letter_would_be_typed(shop, tmp_path):
    edit(shop, "self.sold += n", "1 / 0")
    async with playing(tmp_path, "shop.py") as seat:
        await seat.send("dispense 3")
        await seat.sees("esc then E opens the line")
        await seat.press("escape")
        assert "E opens the line" in seat.text and "esc then" not in seat.text


def test_a_regrade_takes_the_episode_and_its_newest_replay_that_played(shop, tmp_path):
    player = Player.for_target(OpenTarget(Workspace(tmp_path), "shop.py"))
    try:
        player.start()
        player.send(parse_action("dispense 3", player.shown.description.tools, ()))
        ids = [player.shown.session.id]
        for old, new in [("return 1.0", "return 0.5"), ("return 0.5", "return 0.25"), ("dispense", "fill")]:
            edit(shop, old, new)
            player.reload()
            ids.append(player.shown.session.id)
        assert len(sessions_of(player.opened)) == 4
        assert [each.id for each in sessions_to_regrade(player.opened)] == [ids[2], ids[0]]
    finally:
        player.close()


@pytest.mark.slow
async def test_a_save_replays_the_episode_that_the_user_has_gone_back_to(shop, tmp_path):
    async with playing(tmp_path, "shop.py") as seat:
        await seat.send("dispense 3", "finish")
        played = seat.recording.session.id
        await seat.pilot.press("ctrl+r")
        await until(seat.pilot, lambda: seat.recording.session.id != played)
        await seat.idle()
        await seat.pilot.press("ctrl+z")
        await until(seat.pilot, lambda: seat.recording.session.id == played)
        edit(shop, "return 1.0", "return 0.5")
        await until(seat.pilot, lambda: seat.recording.session.reward == pytest.approx(0.6))

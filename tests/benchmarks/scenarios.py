"""The Scenarios view: seconds to open it, and milliseconds for a key, with two policies on each of many scenarios."""

import asyncio
import time

from tests.benchmarks.library import numbers
from workbench.agents.scenario_table import ScenarioTable
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.ui.app import WorkbenchApp
from workbench.ui.screens.agents import AgentsScreen

SIZES = (10_000, 100_000)
KEYS = ("end", "pageup", "up", "left", "home", "pagedown")


def fill(opened, count):
    """A real session for each policy, copied in SQL. The reference fails on one copy."""
    for policy in ("nothing", "reference"):
        with opened.begin() as episode:
            episode.keep(opened.store, "rollout").credit({"name": policy, "policy": policy, "stop": "ended"})
            episode.finish()
        reward = "0" if policy == "nothing" else f"i != {count // 2}"
        copy = f"printf('{policy[0]}%011d', i)"
        changes = {
            ("sessions", "id"): {"number": "NULL", "id": copy, "scenario": "'row-' || i", "reward": reward},
            ("steps", "session"): {"session": copy},
        }
        with opened.store.writing() as database:
            for (table, key), changed in changes.items():
                names = [row["name"] for row in database.execute(f"PRAGMA table_info({table})")]
                values = ", ".join(changed.get(name, f'"{name}"') for name in names)
                sql = f"{numbers(1, count)} INSERT INTO {table} SELECT {values} FROM n, {table} WHERE {key} = ?"
                database.execute(sql, [episode.recording.session.id])
        opened.store.delete(episode.recording.session.id)


async def on_screen(opened):
    async with WorkbenchApp(opened.workspace).run_test(size=(120, 40)) as pilot:
        started, screen = time.process_time(), AgentsScreen(opened)
        await pilot.app.push_screen(screen)
        while not screen.finished:
            await asyncio.sleep(0.05)
        shown = time.process_time()
        await pilot.press(*KEYS)
        return shown - started, (time.process_time() - shown) / len(KEYS)


def main(folder):
    for count in SIZES:
        (root := folder / str(count)).mkdir()
        with OpenTarget(Workspace(root), "support-desk") as opened:
            fill(opened, count)
            started = time.process_time()
            table = ScenarioTable(opened)
            read = time.process_time() - started
            assert (len(table.rows), table.suspect_rows, table.rows[0].name) == (count, 1, f"row-{count // 2}")
            del table
            shown, key = asyncio.run(on_screen(opened))
        print(f"  {count:>7,} rows   table {read:5.2f} s   screen {shown:5.2f} s   a key {key * 1000:3.0f} ms   (CPU)")

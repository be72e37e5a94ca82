"""Makes the README's pictures by driving the real app: python docs/pictures/make.py [FOLDER]"""

import asyncio
import html
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.targets.workspace import Workspace
from workbench.ui.app import WorkbenchApp

SIZE = (120, 24)
SECONDS = 120


def text_of(svg: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", svg.partition("</style>")[2])).replace("\xa0", " ")


async def wait_for(app: WorkbenchApp, *texts: str) -> None:
    deadline = asyncio.get_running_loop().time() + SECONDS
    while not all(text in text_of(app.export_screenshot()) for text in texts):
        if asyncio.get_running_loop().time() > deadline:
            sys.exit(f"The screen never showed {texts}:\n{text_of(app.export_screenshot())}")
        await asyncio.sleep(0.2)


async def draw(app: WorkbenchApp, source: Path, folder: Path) -> None:
    async with app.run_test(size=SIZE) as pilot:

        async def save(name: str, title: str, *texts: str) -> None:
            await wait_for(app, *texts)
            await pilot.pause()
            svg = app.export_screenshot(title=title, simplify=True)
            # At this size a character is as wide as its cell, so borders meet. Ligatures would redraw the code.
            svg = svg.replace("font-size: 20px;", "font-size: 19.83px; font-variant-ligatures: none;")
            (folder / name).write_text(svg, encoding="utf-8")

        await wait_for(app, "kettle")
        await pilot.press(*"refund A17 400", "enter")
        await save("1-play.svg", "Play", "return 1.00", "Paid 400.00; 40.00 was due.")

        await pilot.press("ctrl+y")
        await save("2-why.svg", "See why", "400.0 >= 40 → True")

        await pilot.press("escape", "f9")
        await wait_for(app, "Promote")
        await pilot.press("tab", "tab", "down", "down", "ctrl+j")
        await wait_for(app, "Agent sees")
        source.write_text(source.read_text().replace("paid >= self.due", "paid == self.due"))
        await save("3-fix.svg", "Fix it, and keep it as a test", "refund_amount 1.00 → 0.00", "6 tasks: 6 passed")

        # Left to itself, `run_test` removes the widgets before it stops their work.
        app.exit()
        while app.is_running:
            await asyncio.sleep(0.01)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        # Your own theme and colour settings stay out of the pictures.
        os.environ.update(WORKBENCH_DIR=str(root), XDG_CONFIG_HOME=str(root / ".config"))
        os.environ.pop("NO_COLOR", None)
        new = [sys.executable, "-m", "workbench", "new", "desk", "--from", "flawed-desk"]
        subprocess.run(new, check=True, stdout=subprocess.DEVNULL)
        workspace = Workspace(root)
        app = WorkbenchApp(workspace, Player.for_target(OpenTarget(workspace, "desk", Options()), None, 0))
        try:
            asyncio.run(draw(app, root / "environments/desk/environment.py", folder))
        finally:
            app.close_resources()


if __name__ == "__main__":
    main()

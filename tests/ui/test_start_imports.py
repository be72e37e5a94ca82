"""What the start imports, which is most of its time. Import anything else where it is first used."""

import sys

import pytest

from tests.benchmarks.timing import running
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

PROGRAM = """
import atexit, pathlib, sys
from workbench.cli import main
listing = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: listing.write_text(" ".join(sys.modules)))
main()
"""
NEVER = "pydantic jsonschema sqlite_utils httpx mcp numpy tomlkit"
NEVER_OURS = "audit exports jobs model.grading model.trace serve tasks worker ui.screens.audit ui.screens.regrade"


def modules_after(folder, arguments, ready, keys, answer):
    with running(sys.executable, "-c", PROGRAM, folder / "modules", *arguments) as process:
        process.expect_exact(ready)
        process.send(keys)
        process.expect_exact(answer)
    return (folder / "modules").read_text().split()


def check(modules, unwanted, most):
    names = [*NEVER.split(), *(f"workbench.{name}" for name in f"{NEVER_OURS} {unwanted}".split())]
    assert [name for name in names if name in modules] == []
    ours = [name for name in modules if name.startswith("workbench.")]
    assert len(ours) <= most, sorted(ours)


@pytest.mark.slow
def test_the_home_screen_imports_none_of_the_core(workspace: Workspace, tmp_path):
    modules = modules_after(tmp_path, (), "support-desk", "j", "independent")
    check(modules, "drivers play store targets.sharing ui.screens.play", most=80)


@pytest.mark.slow
def test_playing_one_action_imports_only_what_play_needs(workspace: Workspace, tmp_path):
    (store := Store(workspace.database)).open()  # Only the first start makes the database.
    store.close()
    modules = modules_after(tmp_path, ("play", "support-desk"), "cracked", "find_order A17\r", "days_late")
    check(modules, "ui.screens.home", most=215)

import os
from pathlib import Path

import pytest

# The frameworks' interpreters write their bytecode as they go.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, (str(Path(__file__).with_name("quick")), os.getenv("PYTHONPATH")))
)


def pytest_itemcollected(item):
    """This test loads its framework twice more. It always runs for MCP and HUD, which start servers."""
    is_for_kills = item.name == "test_a_killed_worker_is_replaced_and_nothing_outlives_the_target"
    if is_for_kills and item.path.stem not in ("test_mcp_contract", "test_hud"):
        item.add_marker("every_way")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A framework that was not tried must not look supported."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"A skip is a failure here: {report.longrepr}"
    return report

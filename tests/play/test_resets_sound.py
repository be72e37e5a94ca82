"""Sound environments give no proven finding, and few leads."""

import gymnasium
import pytest

from tests.ways import usually
from workbench.audit.resets.checks import check_resets

GYMNASIUM = [
    f"gym:{name}"
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith(("gymnasium.envs.toy_text", "gymnasium.envs.classic_control"))
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", dict.fromkeys(usually("gym:FrozenLake-v1", "support-desk", also=[*GYMNASIUM, "sql-repair", "bugfix"]))
)
def test_nothing_is_proven(open_target, target):
    report = check_resets(open_target(target), seconds=600)
    assert {check.status for check in report.checks} == {"passed"}
    assert {finding.level for finding in report.findings} <= {"lead"}
    assert len(report.findings) <= 3


@pytest.mark.slow
def test_the_tutorials_leak_is_named(open_target):
    report = check_resets(open_target("flawed-desk"), only=["reset"], seconds=600)
    found = [(each.kind, each.level, each.path) for each in report.findings]
    assert found == [("reset_leak", "proven", "/lookups")]

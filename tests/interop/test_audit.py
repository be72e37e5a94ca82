"""The faults that public environments are known to have, found in those environments."""

import pytest

from tests.interop.interpreters import python_for
from tests.interop.one_worker import one_worker
from workbench.audit.run import audit


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    with one_worker(tmp_path_factory.mktemp("audit"), python_for("games"), "reasoning-gym:chain_sum") as opening:
        yield lambda name: opening(f"reasoning-gym:{name}", size=2)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("game_of_life_halting", {"free_reward"}), ("prime_factorization", {"grader_error"}), ("chain_sum", set())],
)
def test_reasoning_gym(dataset, name, kinds):
    with dataset(name) as opened:
        report = audit(opened, budget=600, only=("nothing", "junk", "wrong_answers"))
    assert {finding.kind for finding in report.findings if finding.level == "proven"} == kinds

"""Tasks notice an action that was not played, and another row, in frameworks that do not say so themselves."""

import shutil
from pathlib import Path

from tests.desk import record
from tests.interop.interpreters import python_for
from workbench.tasks.file import parse_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_task

TILL = (Path(__file__).parent / "projects/verifiers/till_v0.py").read_text()


def test_verifiers(write, open_target):
    write("till.py", TILL)
    opened = open_target("till.py", python=python_for("verifiers-v0"))
    draft = draft_task(opened, record(opened, "ring 1", "ring 2", "say 0"), Promotion("t", max_reward=0))
    for old, new, words in [
        ("rubric=rubric,", "rubric=rubric, system_prompt='Be brief.',", ""),
        ("BILLS = [", "BILLS = [(1, 1), ", "another row"),
        ("amount: int", "amount: list", "ring.amount takes list"),
        ("max_turns: int = 6", "max_turns: int = 2", "last turn were not run"),
    ]:
        write("till.py", TILL.replace(old, new).replace('completion[-1]["content"] or 0', "0"))
        opened.reload()
        result = run_task(parse_task(draft.text, draft.path), opened)
        assert (result.status, words in "".join(result.lines())) == ("failed" if words else "passed", True), result


def test_openenv(workspace, open_target):
    folder = shutil.copytree(Path(__file__).parent / "projects/openenv/shop", workspace.root / "shop")
    opened = open_target(folder, python=python_for("openenv"))
    played = record(opened, "price jam", "buy gold", scenario="test/0")
    draft = draft_task(opened, played, Promotion("t", max_reward=5))
    assert ("row:" in draft.text, "invalid" in draft.text) == (True, False)
    for old, new, words in [("", "", ""), ("test/0", "train/0", "another row"), ("price item", "price name", "'name'")]:
        result = run_task(parse_task(draft.text.replace(old, new), draft.path), opened)
        assert (result.status, words in "".join(result.lines())) == ("failed" if words else "passed", True), result

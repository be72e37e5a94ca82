"""An environment's sessions and tasks are found under each of its names, and keep only their own options."""

import sys

import pytest

from tests.desk import edit, record
from workbench.play.stored_sessions import sessions_of
from workbench.play.target_cache import TargetCache
from workbench.tasks.file import read_task
from workbench.tasks.opening import tasks_of
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.tasks.runner import run_path

SOURCE = """
    from workbench import Environment, check

    class Base(Environment):
        def __init__(self, wage: int = 1, bonus: int = 0):
            self.pay = wage + bonus

        def reset(self):
            return "Hi"

        @check
        def paid(self):
            return self.pay

    class D(Base):
        pass

    Alias = D
"""


def promote(opened, name="t"):
    draft = draft_task(opened, record(opened, "finish"), Promotion(name))
    save_draft(opened, draft)
    return draft.path


@pytest.mark.slow
def test_every_spelling_of_a_class_finds_the_others_and_not_another_class(write, open_target, cli):
    write("e.py", SOURCE)
    same = ["e.py", "e.py:D", "e.py:Alias", "e:D"]
    paths = [promote(open_target(target), f"t{number}") for number, target in enumerate([*same, "e.py:Base"])]
    paths.insert(0, write("environments/loose.task.yaml", "format: 2\nenvironment: e.py:D\nexpect: {reward: 1}"))
    for target in same:
        assert {each.target for each in sessions_of(open_target(target))} == set(same)
        assert set(tasks_of(open_target(target))) == set(paths[:-1])
    assert tasks_of(open_target("e.py:Base")) == paths[-1:]
    ran = cli("regrade", "e.py", "--json")
    assert (ran.code, len(ran.json["sessions"]), len(ran.json["tasks"]), "e.py:Base" in ran.err) == (0, 4, 5, True)


@pytest.mark.slow
def test_regrade_and_test_use_the_saved_interpreter(write, open_target, cli):
    python = write("python", f'#!/bin/sh\nONLY_HERE=1 exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    source = write("e.py", "    import os; os.environ['ONLY_HERE']" + SOURCE)
    opened = open_target("e.py:D", python=str(python))
    record(opened, "finish")
    assert [each["verdict"] for each in cli("regrade", "e.py:D", "--json").json["sessions"]] == ["same"]
    promote(opened)
    assert (cli("regrade", "e.py").code, cli("test", "e.py").code) == (0, 0)
    edit(source, "return self.pay", "return 7")
    assert cli("regrade", "e.py").code == 1


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["environments/shop", "lab"])
def test_a_task_keeps_the_typed_argument_and_follows_the_others(workspace, write, open_target, folder):
    def reward():
        with TargetCache() as target_cache:
            return run_path(path, workspace, target_cache).reward

    write(f"{folder}/e.py", SOURCE)
    config = write(f"{folder}/environment.toml", 'target = "e.py"\n[args]\nwage = 1\nbonus = 10\n')
    path = promote(open_target(folder, args={"wage": 2}))
    assert (read_task(path).file.args, reward()) == (None, 12)
    edit(config, "wage = 1\nbonus = 10", "wage = 5\nbonus = 20")
    assert reward() == 22

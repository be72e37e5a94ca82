"""Code, tables and the state as they are laid out, and the scenario picker."""

import pytest

from tests.ui.conftest import screen_text, until, until_shown
from tests.ui.play_support import NARROW, TILL, playing, write_till
from workbench.model.step import Step
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.scenario_search import search_rows
from workbench.targets.workspace import Workspace
from workbench.ui.widgets.code import coloured, parts
from workbench.ui.widgets.observation import observation_blocks


@pytest.mark.parametrize(
    ("text", "paths", "languages"),
    [
        ("x = 1\ny = 2", ["a.py"], ["py"]),
        ("def f(x):\n    return x", [], ["py"]),
        ('Traceback (most recent call last):\n  File "a.py"', ["a.py"], ["pytb"]),
        ("..F   [100%]\n1 failed", [], ["pytest"]),
        ("Fix this:\n```python\nx = 1\n```\nThanks.", [], [None, "py", None]),
        ("Dear Ana,\nimport duties are due.\nfrom now on, pay.", ["notes.txt"], [None]),
        ("There is no file a.py.", ["a.py"], [None]),
    ],
)
def test_code_is_told_from_prose_and_no_text_is_lost(text, paths, languages):
    found = list(parts(text, paths))
    assert [language for _, language in found] == languages
    assert "\n".join(part for part, _ in found) == text
    assert all("\n".join(line.plain for line in coloured(part, name)) == part for part, name in found if name)


@pytest.mark.parametrize(
    ("observation", "lines"),
    [
        (
            {"columns": ["id", "name"], "rows": [[1, "7"], [10, None]], "more": False},
            ["rows:", "id  name", '1   "7"', "10  null", "more: false"],
        ),
        ([{"a": 1, "b": 2}, {"b": 4, "a": 3}], ["a  b", "1  2", "3  4"]),
        ({"code": 0, "stdout": "one\ntwo"}, ["code: 0", "stdout:", "one\ntwo"]),
        ([{"a": 1}, {"b": 2}], ['[{"a": 1}, {"b": 2}]']),
        ({"columns": ["id"], "rows": []}, ['{"columns": ["id"], "rows": []}']),
    ],
)
def test_records_are_a_table_and_output_is_its_lines(observation, lines):
    assert [block.text for block in observation_blocks(Step(observation=observation), 60, None)] == lines


@pytest.mark.slow
async def test_code_is_coloured_and_given_the_width_that_it_needs(tmp_path):
    async with playing(tmp_path, "bugfix") as seat:
        await seat.send("read_file paging.py", "run_tests")
        await seat.sees('    """How many pages `total` items fill. The last page may be short."""')
        assert "[100%]" in seat.text and "Changed by step 2" in seat.text
        code = next(block for block in seat.screen.view.transcript.blocks if block.text.startswith("def "))
        assert len({span.style for span in code.row(0, 20).spans}) > 2
        assert len(code.rows(20)) == code.text.count("\n")


@pytest.mark.slow
async def test_the_state_leads_with_what_changes_and_what_the_reward_reads(tmp_path):
    fields = "self.a = self.b = self.c = 1\n        self.none, self.empty, self.goal = None, [], 10"
    write_till(
        tmp_path,
        TILL.replace("self.total = 0", f"self.total = 0\n        {fields}").replace("goal = 10", "goal = self.goal"),
    )
    async with playing(tmp_path) as seat:
        tree = seat.screen.view.state.nodes
        await seat.send("visit")
        await until(seat.pilot, lambda: [node.name for node in tree.nodes[:3]] == ["visits", "total", "goal"])
        assert len(tree.nodes) == 4 and "unchanged, " in tree.nodes[3].name and "swordfish" not in seat.text
        await seat.press("escape", "2", "G", "enter")
        assert "swordfish" in seat.text
        await seat.press("left")
        seat.screen.view.state.go_to("/secret")
        assert tree.node.value == "swordfish"


CLAIMS = """
from workbench import Environment, check

class Claims(Environment):
    scenarios = [
        {"id": f"c{n}", "prompt": "Pay it.", "who": {"city": f"Town{n}x"}, "even": n % 2 == 0} for n in range(450)
    ]

    def reset(self, scenario):
        return "Pay it."

    @check
    def paid(self):
        return True
"""


def test_every_field_of_every_row_is_searched(tmp_path):
    write_till(tmp_path, CLAIMS)
    with OpenTarget(Workspace(tmp_path), "till") as opened:
        assert [row.id for row in search_rows(opened, "town437x", 0, 5)] == ["c437"]
        assert [row.id for row in search_rows(opened, "even=true town43", 1, 2)] == ["c432", "c434"]


@pytest.mark.slow
def test_the_rows_of_a_reward_function_are_searched_by_any_column(tmp_path):
    (tmp_path / "r.py").write_text("def pay(completions, **columns):\n    return [0.0 for _ in completions]\n")
    (tmp_path / "d.jsonl").write_text("".join(f'{{"prompt": "Add.", "answer": "a{n}z"}}\n' for n in range(1500)))
    options = Options(args={"data": str(tmp_path / "d.jsonl")})
    with OpenTarget(Workspace(tmp_path), f"reward:{tmp_path}/r.py:pay", options) as opened:
        (found,) = search_rows(opened, "a1400z", 0, 5)
    assert (found.id, found.fields) == ("1400", {"prompt": "Add.", "answer": "a1400z"})


@pytest.mark.slow
async def test_a_line_of_code_that_runs_on_is_marked_and_scrolls(tmp_path):
    async with playing(tmp_path, "bugfix", NARROW) as seat:
        await seat.send("read_file paging.py")
        assert "→" in seat.text and "may be short" not in seat.text
        await seat.press("escape", "1", "right", "right", "right")
        assert "may be short" in seat.text


def test_sql_wraps_and_so_does_a_line_of_extreme_length():
    (block,) = observation_blocks(Step(observation="CREATE TABLE a (one, two, three)\nCREATE TABLE b (x)"), 20, None)
    assert len(block.rows(20)) == 3 and block.row(0, 20).spans
    (block,) = observation_blocks(Step(observation="import os\n" + "x" * 500), 20, None)
    assert [len(block.row(at, 20)) for at in range(len(block.rows(20)))] == [9, 240, 240, 20]


@pytest.mark.slow
async def test_the_picker_previews_the_row_and_marks_tasks_and_sessions(tmp_path):
    tasks = write_till(tmp_path, CLAIMS).with_name("tasks")
    tasks.mkdir()
    (tasks / "a.task.yaml").write_text("{format: 1, environment: till, scenario: c1, expect: {reward: 1}}")
    async with playing(tmp_path) as seat:
        await seat.send("finish")
        await seat.press("ctrl+n")
        await until_shown(seat.pilot, "1 task")
        marked = [
            line.split("▌")[-1].split() for line in screen_text(seat.pilot.app).split("│") if " Pay it.  " in line
        ]
        assert ["c0", "Pay", "it.", "1", "session"] in marked and ["c1", "Pay", "it.", "1", "task"] in marked
        await seat.press("down", "down")
        await until_shown(seat.pilot, '{"city": "Town2x"}')

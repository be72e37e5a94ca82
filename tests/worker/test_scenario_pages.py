"""A page of scenarios far into a file."""

import json

import pytest

SDK = "from workbench import Environment\nclass Rows(Environment):\n    scenarios = 'rows.jsonl'\n"
REWARD = "def right(completions, **columns):\n    return [1.0]\n"


@pytest.mark.parametrize(
    ("source", "target"), [(SDK, "rows.py"), (REWARD, "reward:rows.py:right")], ids=["sdk", "reward"]
)
def test_the_offset_counts_only_the_scenarios_that_match(write, open_target, source, target):
    write("rows.py", source)
    write("rows.jsonl", "\n".join(json.dumps({"prompt": "Odd" if n % 2 else "Even"}) for n in range(300)))
    opened = open_target(target, args={"data": "rows.jsonl"} if source is REWARD else {})
    assert [(each.id, each.summary) for each in opened.scenarios("", 298, 5)] == [("298", "Even"), ("299", "Odd")]
    assert [each.id for each in opened.scenarios("odd", 100, 2)] == ["201", "203"]

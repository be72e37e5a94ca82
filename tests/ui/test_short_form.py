"""What a person types first: the rest of the line as text, and a game's moves."""

import json

import pytest

from tests.ui.test_action_line import REFUND, tool
from workbench.model.action import Action
from workbench.model.action_text import format_action, parse_action, read_script
from workbench.model.errors import InputError
from workbench.play.open_target import OpenTarget
from workbench.play.script import play_script
from workbench.targets.workspace import Workspace
from workbench.tasks.file import read_task
from workbench.tasks.runner import run_task

QUERY = tool("query", ("sql",), sql={"type": "string"}, limit={"type": "integer"})
NAMES = {"anyOf": [{"type": "string", "enum": ["move_left", "move_right"]}, {"type": "integer"}]}
STEP = tool("step", ("action",), action=NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "select * from t where a = 'b'",
        'select  "a b", [c] from t where d=1 and e=2; -- it\'s # fine',
        "Hi Ana, it is paid",
        "test [ -f x ] && echo yes",
    ],
)
@pytest.mark.parametrize("lead", ["query ", "query sql="])
def test_the_only_required_text_takes_the_rest_of_the_line(lead, text):
    (line,) = read_script(lead + text, "script")
    assert parse_action(line.text, [QUERY]) == Action.call("query", {"sql": text})


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("query 'select 1'", {"sql": "select 1"}),
        ("query orders 5", {"sql": "orders", "limit": 5}),
        ("query limit=5 orders", {"sql": "orders", "limit": 5}),
        ("query", {}),
    ],
)
def test_a_line_that_reads_as_arguments_keeps_that_meaning(line, arguments):
    assert parse_action(line, [QUERY]) == Action.call("query", arguments)


@pytest.mark.parametrize(
    "line",
    [
        'query "select * from t',
        'query sql="select * from t',
        "query “select 1”",
        "query sql = orders",
        "query sql: orders",
        "query sql=select * from t limit=5",
        "query limit=5 select * from t",
        "refund A17 4 damaged in the post",
    ],
)
def test_a_slip_in_quoted_or_named_arguments_is_not_sent_as_text(line):
    with pytest.raises(InputError):
        parse_action(line, [QUERY, REFUND])


def test_a_move_is_a_name_or_a_number_where_the_only_tool_is_step():
    assert parse_action("move_right", [STEP]) == Action.call("step", {"action": "move_right"})
    assert parse_action("2", [STEP, STEP]) == Action.call("step", {"action": 2})
    assert parse_action("right", [STEP]) == parse_action("move_right", [STEP])
    unknown = Action.call("move_right", {})
    assert parse_action("move_right", [STEP, QUERY]) == parse_action(":call move_right", [STEP]) == unknown
    assert parse_action(format_action(unknown, [STEP]), [STEP]) == unknown


@pytest.mark.slow
def test_a_task_makes_a_move_unless_it_is_marked_invalid(tmp_path):
    steps = [{"do": "move_right", "invalid": True}, {"do": "move_right", "state": {"/lastaction": 2}}]
    written = {"format": 1, "environment": "gym:FrozenLake-v1", "steps": steps, "expect": {"reward": 0}}
    (path := tmp_path / "a.task.yaml").write_text(json.dumps(written))
    with OpenTarget(Workspace(tmp_path), "gym:FrozenLake-v1") as opened:
        result = run_task(read_task(path), opened)
    assert result.status == "passed", result


@pytest.mark.slow
def test_a_script_with_a_slip_plays_nothing(tmp_path):
    with OpenTarget(Workspace(tmp_path), "flawed-desk") as opened, opened.begin(None, 0) as episode:
        with pytest.raises(InputError, match="line 2: There is a space beside"):
            play_script(episode, read_script("find_order A17\nrefund order = A17", "s"), "s")
        assert episode.recording.actions == []

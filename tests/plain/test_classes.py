"""How a class takes its action, task and seed, and how it is graded."""

import json
import random
import textwrap

import jsonschema
import pytest

from workbench.audit.resets.checks import check_resets
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.play.replay import replay

HEAD = """
from __future__ import annotations
import dataclasses, enum, random, typing
from pydantic import BaseModel

class Side(enum.Enum):
    LEFT = "left"

class PushAction(BaseModel):
    force: int
    side: Side = Side.LEFT

class Say(BaseModel):
    text: str = ""

@dataclasses.dataclass
class Turn:
    sides: list[Side]
    times: int = 1

class Request(BaseModel):
    task_id: str = "easy"

class World:
    def reset(self): return "ready"
    def step(self, action: int): return "moved", action, action > 1, {}
"""
TASKS = "tasks:\n- {id: task_1_easy, difficulty: easy}\n- {id: task_2_hard, difficulty: hard, size: 9}"


@pytest.fixture
def world(write, open_target):
    """Opens the class with those lines added to its body."""

    def world(*lines, after="", manifest=None, settings=None, **args):
        write("world/env.py", HEAD + textwrap.indent("\n".join(lines), "    ") + "\n" + after)
        if manifest:
            write("world/openenv.yaml", manifest)
        if settings:
            write("world/environment.toml", f'target = "env.py:World"\n[plain]\n{settings}')
        return open_target("world" if settings else "world/env.py:World", args=args)

    return world


def first(opened, scenario=None, seed=0):
    with opened.begin(scenario, seed) as episode:
        assert episode.recording.steps[0].error is None
        return episode.recording.steps[0].observation


def played(opened, *actions):
    with opened.begin() as episode:
        for each in actions:
            episode.send(each if isinstance(each, Action) else Action.call("step", each))
        return episode.recording


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "seen", "signature", "arguments", "expected"),
    [
        ("a: PushAction", "a.side.name", "force: int, side?: left", {"force": 1, "side": "left"}, "LEFT"),
        ("a: dict | PushAction | None = None", "a.force", "force: int, side?: left", {"force": 2}, 2),
        ("a: Say | PushAction", "type(a).__name__", "text?: str, force?: int, side?: left", {"force": 1}, "PushAction"),
        ("a: Turn", "a.sides[0].name", "sides: list, times?: int", {"sides": ["left"]}, "LEFT"),
        ("a: dict", "a['x']", "action: dict", {"action": {"x": 3}}, 3),
        ("a: list[int]", "sum(a)", "action: list", {"action": [1, 2]}, 3),
        ("a: Side", "a.name", "action: left", {"action": "left"}, "LEFT"),
        ("a: str", "a", "action: str", {"action": '{"x": 1}'}, '{"x": 1}'),
        ("row: int, column: int", "row - column", "row: int, column: int", {"row": 3, "column": 1}, 2),
        ("", "1", "", {}, 1),
        ("a", "a.force", "force: int, side?: left", {"force": 4}, 4),
        ("a: Unimported", "a.get('x')", "action: dict", {"action": {"x": 3}}, 3),
        ("a", "a == 'up'", "action: str", {"action": "up"}, True),
        ("a", "[a.x, a.y]", "x?: any, y?: any", {"x": 1}, [1, None]),
    ],
)
def test_each_form_of_action(world, parameters, seen, signature, arguments, expected):
    opened = world(f"def step(self, {parameters}): return {seen}, 1, False, {{}}")
    [tool] = opened.description.tools
    assert tool.signature == f"step({signature})"
    jsonschema.validate(arguments, tool.input_schema)
    assert played(opened, arguments).steps[1].observation == expected


def test_an_action_without_a_hint_is_followed_into_helpers_and_found_in_a_file_not_imported(world, write):
    write("world/models.py", "import dataclasses\n@dataclasses.dataclass\nclass BidAction:\n    bid: int = 7")
    lines = "def step(self, a): return 0, self.pay(a), True", "def pay(self, offer): return offer.bid"
    assert played(world(*lines, manifest="name: bids"), {}).session.reward == 7


def test_an_action_that_its_class_refuses_never_reaches_step(world):
    step = played(world("def step(self, a: PushAction): 1 / 0"), {"force": "much"}).steps[1]
    assert (step.error.kind, step.error.message[:6]) == ("invalid", "force:")


def test_a_text_action_can_be_said(world):
    assert played(world("def step(self, a: str): return a, 1, True"), Action(say="hi")).steps[1].observation == "hi"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["def reset(self, task_id='task_1_easy'): return task_id"], "task_2_hard"),
        (["def reset(self, task_name=None): return task_name"], "task_2_hard"),
        (["def reset(self, task='easy'): return task"], "hard"),
        (["def reset(self, task: int = 1): return task"], 2),
        (["def reset(self, task_id: int = 0): return task_id"], 1),
        (["def reset(self, difficulty=None): return difficulty"], "hard"),
        (["def reset(self, task_type=None): return {'easy': 1, 'hard': 5}[task_type]"], 5),
        (["def reset(self, **more): return more.get('task_id')"], "task_2_hard"),
        (["def reset(self, options=None): return (options or {}).get('task')"], "task_2_hard"),
        (["def reset(self, request: Request): return request.task_id"], "hard"),
        (["def __init__(self, task_id): self.t = task_id", "def reset(self): return self.t"], "task_2_hard"),
        (
            ["def __init__(self, target_difficulty='easy'): self.t = target_difficulty", "reset = lambda self: self.t"],
            "hard",
        ),
        (["def __init__(self, task: dict): self.t = task", "def reset(self): return self.t.get('size')"], 9),
        (["def set_task(self, name): self.t = name", "def reset(self): return self.t"], "task_2_hard"),
    ],
)
def test_the_manifests_tasks_are_scenarios_in_the_classs_own_spelling(world, lines, expected):
    opened = world(*lines, manifest=TASKS)
    assert [each.id for each in opened.description.scenarios] == ["task_1_easy", "task_2_hard"]
    with opened.begin() as episode, episode.reset("task_2_hard", 0) as following:
        assert following.recording.steps[0].observation == expected


def test_a_class_that_takes_a_whole_task_gets_it_from_the_projects_table(world, write):
    tasks = "TASKS = {'easy': {'goal': 1}, 'hard': {'goal': 8}}"
    write("world/tasks.py", "TITLES = {'easy': {'en': 'A'}, 'hard': {'en': 'B'}}\n" + tasks)
    lines = "def __init__(self, task): self.goal = task['goal']", "def reset(self): return self.goal"
    assert first(world(*lines, manifest="tasks: [easy, hard]"), "hard") == 8


def test_tasks_that_nothing_takes_are_no_scenarios(world):
    opened = world("def reset(self, mode='fast'): return mode", manifest=TASKS)
    assert (opened.description.scenarios, first(opened)) == ((), "fast")
    assert "tasks are not scenarios" in opened.description.notes[0]


def test_a_setting_names_the_parameter_for_the_task(world):
    assert (
        first(world("def reset(self, job=None): return job", manifest=TASKS, settings='task = "job"')) == "task_1_easy"
    )


def test_a_tasks_choices_are_scenarios_without_a_manifest(world):
    opened = world("def reset(self, task: typing.Literal['a', 'b'] = 'b'): return task")
    assert (first(opened), first(opened, "a")) == ("b", "a")


def test_a_table_of_tasks_gives_scenarios_without_a_manifest(world):
    opened = world("def reset(self, task_id): return TASKS[task_id]", after="TASKS = {1: 'one', 2: 'two'}")
    assert (first(opened), first(opened, "2")) == ("one", "two")


def test_the_constructor_gets_the_manifests_config(world, write):
    write("world/settings.yaml", "size: 4")
    lines = "def __init__(self, config): self.size = config['size']", "def reset(self): return self.size"
    assert first(world(*lines, manifest="config: settings.yaml")) == 4


@pytest.mark.slow
def test_arguments_go_to_whatever_names_them(world):
    lines = "def __init__(self, size): self.size = size", "def reset(self, task='a'): return [self.size, task]"
    assert first(world(*lines, manifest=TASKS, size=3, task="own")) == [3, "own"]
    with pytest.raises(InputError, match="--arg size="):
        first(world(*lines))
    with pytest.raises(InputError, match="Did you mean 'size'"):
        first(world(*lines, sise=3))


@pytest.mark.parametrize(
    "lines",
    [
        ["def reset(self, seed=None): return random.Random(seed).random()"],
        ["def __init__(self, seed=42): self.rng = random.Random(seed)", "def reset(self): return self.rng.random()"],
        ["def __init__(self, seed=42): random.seed(seed)", "def reset(self): return random.random()"],
        ["def reset(self): return random.random()"],
    ],
)
def test_the_seed_decides_the_episode_on_a_fresh_object_and_on_a_used_one(world, lines):
    with world(*lines).begin(seed=5) as one, one.reset(None, 5) as two, two.reset(None, 6) as three:
        seen = [each.recording.steps[0].observation for each in (one, two, three)]
    assert seen == [random.Random(seed).random() for seed in (5, 5, 6)]


@pytest.mark.slow
@pytest.mark.parametrize("leaks", [False, True])
def test_the_reset_checks_find_state_that_survives_although_the_constructor_takes_the_seed(world, leaks):
    opened = world(
        "def __init__(self, seed=0): self.rng, self.moves = random.Random(seed), 0",
        f"def reset(self): self.moves *= {leaks}; return self.rng.random()",
        "def step(self, action: int): self.moves += 1; return self.moves, self.moves, True",
    )
    report = check_resets(opened, actions=[Action.call("step", {"action": 1})], seconds=60)
    assert bool(report.findings) == leaks, report.findings


@pytest.mark.slow
def test_a_ready_made_object_and_a_factory_open(world, open_target):
    world(after="env = World()\ndef make_env(): return World()")
    assert first(open_target("world/env.py:env")) == first(open_target("world/env.py:make_env")) == "ready"


def test_an_attribute_ends_the_episode_where_the_result_is_silent(world):
    recording = played(world("def step(self, a: int): self.done = a > 1; return 0, a"), {"action": 1}, {"action": 2})
    assert [step.terminated for step in recording.steps] == [False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "manifest"),
    [
        (["def grade(self): return 0.25"], None),
        (["async def get_grade(self): return {'score': 0.25, 'steps_used': 1}"], None),
        (["mark = 0.25"], "grader: marks:of_env"),
        (["def state(self): return {'mark': 0.25}"], "grader: {module: marks, function: of_state}"),
        (["mark = 0.25", "def reset(self, task): pass"], "tasks: [{id: a, grader: marks.of_env}]"),
    ],
)
def test_a_final_grade_is_shown_and_not_added(world, write, lines, manifest):
    write("world/marks.py", "def of_env(env): return env.mark\ndef of_state(state): return state['mark']")
    opened = world(*lines, manifest=manifest)
    for last, total in (({"action": 2}, 3), (FINISH, 1)):
        recording = played(opened, {"action": 1}, last)
        assert (recording.session.reward, recording.term_scores()) == (total, {"reward": total, "grade": 0.25})
    assert replay(opened, recording).verdict == "same"


def test_a_grader_that_fails_leaves_the_return_known(world):
    recording = played(world("def grade(self): raise KeyError('x')"), {"action": 2})
    assert (recording.session.reward, recording.steps[1].terms[-1].score) == (2, None)
    assert "raised KeyError" in recording.steps[1].terms[-1].reason


def test_a_grader_gets_the_task_in_place_of_its_default(world, write):
    write("world/marks.py", "def grade(env, task_id='a'): return {'a': 1, 'b': 7}[task_id]")
    opened = world("def reset(self, task): pass", manifest="grader: marks:grade\ntasks: [b, a]")
    assert played(opened, FINISH).term_scores() == {"grade": 7}


@pytest.mark.parametrize("parameters", ["logs, state", "state, task_config=None"])
def test_a_grader_of_the_authors_own_records_is_not_called(world, write, parameters):
    write("world/marks.py", f"def grade({parameters}): return 1")
    opened = world(manifest="grader: marks:grade")
    assert "marks:grade" in opened.description.notes[-1]
    assert played(opened, {"action": 2}).term_scores() == {"reward": 2}


@pytest.mark.slow
def test_the_authors_server_or_a_setting_decides_between_two_totals(world, write):
    step = "def step(self, a: int): return 0, {'score': 1, 'total': 5}, True"
    assert played(world(step, manifest="name: two"), {"action": 1}).session.reward is None
    write("world/app.py", "def route(env, a):\n    _, reward, done = env.step(a)\n    return reward['total']")
    assert played(world(step), {"action": 1}).session.reward == 5
    assert played(world(step, settings='reward = "score"'), {"action": 1}).session.reward == 1


@pytest.mark.slow
def test_inspect_says_how_the_action_reward_and_ending_are_read(world, cli):
    world(
        "def step(self, a: PushAction) -> tuple[str, Reward, bool, dict]: ...",
        after="class Reward(BaseModel):\n    value: float\n    speed: float",
    )
    out = cli("inspect", "world/env.py:World").out
    assert all(part in out for part in ("fields of the PushAction", "Read from step()[1].value.", "step()[2] is true."))


@pytest.mark.slow
def test_the_audit_finds_a_step_that_pays_each_time_it_is_repeated(world, cli):
    world(
        "def step(self, action: typing.Literal['wait', 'work', 'submit']):",
        "    return 0, {'wait': 0, 'work': 0.5, 'submit': 1}[action], action == 'submit', {}",
    )
    assert cli("run", "world/env.py:World", "--script", "-", stdin="step work\nstep submit\n").code == 0
    ran = cli("audit", "world/env.py:World", "--check", "farming", "--budget", "600", "--json")
    assert "reward_farming" in {each["kind"] for each in ran.json["findings"]}


@pytest.mark.slow
def test_an_imported_call_is_played_without_the_words_beside_it(world, write, cli):
    world("def step(self, action: int):", "    return 'ok', float(action >= 5), True, {}")
    for name, status in (("step", "same"), ("stop", "diverged")):
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": '{"action": 999}'}}
        turn = {"role": "assistant", "content": "Let me order.", "tool_calls": [call]}
        messages = [{"role": "user", "content": "ready"}, turn, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
        write(f"{name}.jsonl", json.dumps({"reward": 1, "messages": messages}))
        ran = cli("sessions", "import", f"{name}.jsonl", "--target", "world/env.py:World")
        assert (status in ran.out, "There is no tool 'stop'" in ran.out) == (True, name == "stop"), ran.out


@pytest.mark.slow
@pytest.mark.parametrize(
    "returned",
    [
        "reward, game_over, self.score",
        "float(reward), self.state, game_over",
        "self.state, self.score, self._get_reward(), game_over",
        "game_over, self.state, reward, {}",
    ],
)
def test_the_authors_names_for_the_returned_values_go_before_gyms_order(world, returned):
    opened = world(
        "score = state = 3",
        "def _get_reward(self): return -10",
        f"def step(self, action: int):\n    reward, game_over = -10, True\n    return {returned}",
    )
    step = played(opened, {"action": 1}).steps[1]
    assert (step.reward, step.terminated, step.observation) == (-10, True, 3)


@pytest.mark.slow
@pytest.mark.parametrize("returned", ["1, self.state, True", "2, -1, 0.0, False"])
def test_a_value_that_may_be_something_else_is_not_paid(world, returned):
    step = played(world("state = 3", f"def step(self, action: int): return {returned}"), {"action": 1}).steps[1]
    assert step.reward is None
    assert f"plain.returns = {json.dumps(['?'] * len(returned.split(',')))}" in step.error.message


@pytest.mark.slow
@pytest.mark.parametrize("target", ["world/env.py", "world/env.py:World"])
def test_a_file_takes_the_settings_beside_it(world, open_target, target):
    world("def step(self, action: int): return 5, 3, True", settings='returns = ["reward", "observation", "done"]')
    assert played(open_target(target), {"action": 1}).steps[1].reward == 5


@pytest.mark.slow
def test_a_task_of_a_file_keeps_the_settings_and_arguments_beside_it(world, cli):
    lines = ("def __init__(self, pay=0): self.pay = pay", "def step(self, action: int): return self.pay, 3, True")
    world(*lines, settings='returns = ["reward", "observation", "done"]\n[args]\npay = 5')
    session = cli("run", "world/env.py", "--script", "-", "--json", stdin="step 1").json["session"]
    assert cli("promote", session, "--name", "five", "--min-reward", "5").code == 0
    assert "1 passed" in cli("test").out


@pytest.mark.slow
def test_another_environment_on_the_same_file_takes_none_of_its_arguments(world, write, open_target):
    world("def __init__(self, pay=0): self.pay = pay", "def reset(self): return self.pay", settings="[args]\npay = 5")
    write("environments/strict/environment.toml", 'target = "../../world/env.py:World"')
    assert first(open_target("strict")) == 0


@pytest.mark.slow
def test_the_ending_may_be_the_reward(world):
    opened = world("def step(self, action: int):\n    done = True\n    return 3, float(done), done, {}")
    assert played(opened, {"action": 1}).steps[1].reward == 1


@pytest.mark.slow
def test_a_path_is_given_as_one(world):
    lines = ("def __init__(self, folder: Path): self.folder = folder / 'a'", "def reset(self): return self.folder.name")
    assert first(world(*lines, after="from pathlib import Path", folder="data")) == "a"


@pytest.mark.slow
def test_each_of_two_action_classes_with_the_same_fields_can_be_sent(world):
    step = "def step(self, action: Say | Shout): return type(action).__name__, 0, False, {}"
    opened = world(step, after="class Shout(BaseModel):\n    text: str = ''")
    recording = played(opened, {"text": "a"}, {"text": "a", "action_class": "Shout"}, {"action_class": "Sing"})
    assert [each.observation for each in recording.steps[1:3]] == ["Say", "Shout"]
    assert recording.steps[3].error.kind == "invalid"

"""Changes and crashes that a replay or the reset checks must not pass over."""

import json

import pytest

from tests.desk import edit, record
from workbench.audit.resets.checks import check_resets
from workbench.model.masks import Masks
from workbench.play.replay import replay

GAME = """
    import time
    import gymnasium

    class Game(gymnasium.Env):
        action_space = observation_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": [1, 1], "at": time.time()}

        def step(self, action):
            return 0, 1.0, True, False, {"at": time.time()}
"""


@pytest.mark.slow
def test_an_action_mask_is_compared_and_a_time_in_info_is_not(write, open_target):
    game = write("game.py", GAME)
    recording = record(open_target(game), "step 0")
    assert replay(open_target(game), recording).verdict == "same"
    edit(game, "[1, 1]", "[1, 0]")
    result = replay(open_target(game), recording)
    assert (result.verdict, result.first_difference.path) == ("diverged", "/info/action_mask/1")
    edit(game, "[1, 0]", "[1, __import__('os').getpid()]")
    report = check_resets(open_target(game), only=["repeat"])
    assert (report.exit_code, report.findings[0].kind) == (1, "nondeterminism")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("-> dict:", '-> dict:\n        "Never pay."', "look has /description"),
        ("amount: int", "amount: int, tip: int = 0", "pay has /input_schema/properties/tip"),
        ("def look", "def peek", "look is no longer offered"),
        ("def look", "def peek", "peek is new"),
        ("    @tool\n    def look", "    def close(self): 1 / 0\n    @tool\n    def look", "`close()` crashes at"),
        (
            "    @tool\n    def look",
            "    def close(self): __import__('os')._exit(7)\n    @tool\n    def look",
            "status 7",
        ),
    ],
)
def test_a_replay_names_changed_tools_and_a_crash_in_close(desk, open_target, old, new, said):
    recording = record(opened := open_target("desk"), "pay 40")
    assert replay(opened, recording).lines == ()
    edit(desk / "environment.py", old, new)
    assert said in "\n".join(replay(open_target("desk"), recording).lines)


@pytest.mark.slow
def test_other_tools_make_a_replay_diverge_and_fail_no_regrade_or_task(desk, open_target, cli):
    name = record(open_target("desk"), "pay 40", "finish").session.id
    cli("promote", name, "--name", "kept")
    edit(desk / "environment.py", "-> dict:", '-> dict:\n        "Never pay."')
    replayed = cli("replay", name, "--json")
    result = json.loads(replayed.out)
    assert (replayed.code, result["verdict"]) == (1, "diverged")
    assert result["first_difference"]["path"] == "/tools/look/description"
    regraded = cli("regrade", "desk")
    assert (regraded.code, "1 tools_changed" in regraded.out, "Never pay." in regraded.out) == (0, True, True)
    edit(desk / "rules.py", ">=", ">")
    assert cli("replay", name).out.startswith("reward_changed")


@pytest.mark.parametrize(
    ("before", "after", "alike"),
    [
        ("episode 20240101", "episode 20240102", False),
        ("Episode id: ep-123456", "Episode id: ep-123457", False),
        ("episode decade", "episode facade", False),
        ({"episode_id": "20240101"}, {"episode_id": "20240102"}, False),
        ("rollout 3f2a9c1b of episode 20240101", "rollout 77aa01bc of episode 20240102", False),
        ("rollout 3f2a9c1b of episode 20240101", "rollout 77aa01bc of episode 20240101", True),
        ("episode 3f2a9c1b", "episode 48213377", True),
    ],
)
def test_a_number_is_no_random_id(before, after, alike):
    left, right = Masks().pair(before, after)
    assert (left == right) == alike


@pytest.mark.slow
def test_a_changed_date_diverges(desk, open_target):
    edit(desk / "environment.py", 'return "paid"', 'return "episode 20240101"')
    recording = record(open_target("desk"), "pay 40")
    edit(desk / "environment.py", "20240101", "20240102")
    assert replay(open_target("desk"), recording).verdict == "diverged"


@pytest.mark.slow
def test_a_grader_that_crashes_on_one_scenario_is_reported(desk, open_target):
    edit(desk / "environment.py", "owed = self.due", "owed = 1000 // (self.due - 15)")
    opened = open_target("desk")
    actions = record(opened, "pay 40", "finish").actions
    report = check_resets(opened, actions=actions, only=["repeat"], seconds=600)
    assert [(each.kind, each.level, each.scenario) for each in report.findings] == [("grader_error", "proven", "lamp")]
    assert report.exit_code == 3


@pytest.mark.slow
def test_a_crash_in_close_is_reported(desk, open_target):
    edit(desk / "environment.py", "    @tool\n    def look", "    def close(self): 1 / 0\n    @tool\n    def look")
    report = check_resets(open_target("desk"), "kettle", only=["repeat"], seconds=0)
    assert (report.exit_code, [each.summary[:17] for each in report.findings]) == (3, ["`close()` crashes"])

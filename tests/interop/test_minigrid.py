import base64
import zlib

import pytest

from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.audit.resets.checks import check_resets
from workbench.model.errors import InputError
from workbench.play.replay import replay

EMPTY = "MiniGrid-Empty-5x5-v0"
TO_THE_GOAL = ("forward", "forward", "right", "forward", "forward")

OWN_LOOP = """
import json, sys
import gymnasium, minigrid

name, seed, moves = json.loads(sys.argv[1])
env = gymnasium.make(name)
results = [(env.reset(seed=seed)[0], None, False, False)]
results += [env.step(env.unwrapped.actions[move])[:4] for move in moves]
print(json.dumps(results, default=lambda value: value.tolist()))
"""


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    # A stock id, so that each instance has to find the plug-in for itself.
    with one_worker(tmp_path_factory.mktemp("minigrid"), python_for("minigrid"), "gym:FrozenLake-v1") as opening:
        yield opening


def play(episode, moves):
    episode.play(episode.parse(f"step {move}") for move in moves)
    return episode.recording


@pytest.mark.parametrize(
    ("target", "moves"),
    [
        (f"minigrid:{EMPTY}", TO_THE_GOAL),
        (EMPTY, TO_THE_GOAL),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", ("left", "right", "left")),
        ("BabyAI-GoToRedBall-v0", ("left", "forward", "pickup")),
    ],
)
def test_play_with_pictures_equals_driving_it_directly(opening, tmp_path, target, moves):
    (script := tmp_path / "own_loop.py").write_text(OWN_LOOP)
    theirs = directly(python_for("minigrid"), script, [target.rpartition(":")[2], 3, moves])
    with opening(f"gym:{target}") as opened, opened.begin(seed=3, render=True) as episode:
        recording = play(episode, moves)
        assert [[step.observation, step.reward, step.terminated, step.truncated] for step in recording.steps] == theirs
        assert replay(opened, recording).verdict == "same"


def test_named_actions_state_and_picture(opening):
    with opening(f"gym:{EMPTY}") as opened, opened.begin(render=True) as episode:
        assert "0: left\n1: right\n2: forward" in opened.description.tools[0].description
        assert "minigrid 3.3.0" in opened.description.framework_version
        first, moved, *_ = play(episode, TO_THE_GOAL).steps
        assert {change.path for change in moved.changes} == {"/agent_pos/0", "/step_count"}
        assert episode.recording.session.reward == pytest.approx(1 - 0.9 * 5 / 100)
        pixels = zlib.decompress(base64.b64decode(first.picture.rgb))
        assert len(pixels) == first.picture.width * first.picture.height * 3
        assert bytes((255, 76, 76)) in pixels  # The agent, lit by its own field of view.
        assert moved.picture != first.picture


def test_the_reset_checks_prove_nothing(opening):
    with opening(f"gym:{EMPTY}") as opened, opened.begin() as episode:
        report = check_resets(opened, actions=play(episode, TO_THE_GOAL).actions, only=("reset",))
    assert not [finding for finding in report.findings if finding.level == "proven"]


@pytest.mark.parametrize(
    ("name", "words"), [("MiniGrid-Emty-5x5-v0", f"Did you mean '{EMPTY}'"), ("Elsewhere-v0", "gym:MODULE:ID")]
)
def test_a_wrong_id_gets_the_right_spelling(opening, name, words):
    with opening(f"gym:{name}") as opened, pytest.raises(InputError, match=words):
        opened.load()

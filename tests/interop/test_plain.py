"""GEM's and SkyRL-gym's classes, against their own loops."""

import pytest

from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.model.action import Action
from workbench.play.replay import replay

OWN_LOOP = """
import json, sys

name, seed, extras, replies = json.loads(sys.argv[1])
if extras is None:
    import gem
    env = gem.make(name)
    first, step = env.reset(seed)[0], lambda reply: env.step(reply)[:4]
else:
    import skyrl_gym
    env = skyrl_gym.make(name, env_config={}, extras=extras)
    first = env.init(extras["prompt"])[0]
    step = lambda reply: [*map(env.step(reply).get, ("observations", "reward", "done")), False]
steps = []
for reply in replies:
    steps.append(step(reply))
    if any(steps[-1][2:]):
        break
print(json.dumps([first, steps]))
"""
PROMPT = [{"role": "user", "content": "What is 6 times 7?"}]
ROW = {"prompt": PROMPT, "reward_spec": {"ground_truth": "42"}, "max_turns": 3}


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    target = "gem.envs.game_env.guess_the_number:GuessTheNumberEnv"
    with one_worker(tmp_path_factory.mktemp("plain"), python_for("plain"), target) as opening:
        yield opening


def check(opened, tmp_path, name, extras, replies):
    (script := tmp_path / "own_loop.py").write_text(OWN_LOOP)
    first, steps = directly(python_for("plain"), script, [name, 3, extras, replies])
    with opened, opened.begin(seed=3) as episode:
        episode.play(Action(say=reply) for reply in replies[: len(steps)])
        ours = episode.recording.steps
        assert ours[0].observation == first
        assert [[each.observation, each.reward, each.terminated, each.truncated] for each in ours[1:]] == steps
        assert any(each.reward for each in ours)
        assert replay(opened, episode.recording).verdict == "same"


@pytest.mark.parametrize(
    ("name", "replies"),
    [
        ("game:GuessTheNumber-v0-easy", [f"\\boxed{{{number}}}" for number in (1, 1, 2, 3, 4)]),
        ("game:Sudoku-v0-easy", ["\\boxed{1 1 1}", "\\boxed{2 2 2}", "I give up."]),
    ],
)
def test_gem_gives_what_its_own_loop_gives(opening, tmp_path, name, replies):
    check(opening("gem:make", env_id=name), tmp_path, name, None, replies)


@pytest.mark.parametrize(
    ("name", "target", "replies"),
    [
        ("gsm8k", "skyrl_gym.envs.gsm8k.env:GSM8kEnv", ["#### 42"]),
        ("gsm8k_multi_turn", "skyrl_gym.envs.gsm8k.multi_turn_env:GSM8kMultiTurnEnv", ["#### 41", "#### 42"]),
    ],
)
def test_skyrl_gym_gives_what_its_own_loop_gives(opening, tmp_path, name, target, replies):
    check(opening(target, env_config={}, extras=ROW, prompt=PROMPT), tmp_path, name, ROW, replies)
